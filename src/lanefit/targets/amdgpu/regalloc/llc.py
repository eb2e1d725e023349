"""Runs llc up to its register allocator, and again from there. llvmlite has no MIR."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

from lanefit.errors import LanefitError

VERSION = "22"  # MIR changes from one release to the next
_BEFORE_ALLOCATION = "si-form-memory-clauses"
_RESUMED = "amdgpu-pre-ra-long-branch-reg"  # the next pass; llc cannot start at that one
# Each divergent region keeps its own end, so that lanes are switched on where their branch leads.
_KEEP_ENDS = "-amdgpu-remove-redundant-endcf=false"


class LlcError(LanefitError):
    def __init__(self, output: str) -> None:
        lines = output.strip().splitlines()
        telling = [
            each for each in lines if re.search(r"error|ERROR|Running pass|^\*{3}|^- ", each)
        ]
        super().__init__("llc stopped: " + "\n".join((telling or lines)[:6]))
        self.output = output


@cache
def _checked(path: str) -> str:
    stated = re.search(r"LLVM version (\d+)", _run([path, "--version"], "").decode())
    if not stated or stated[1] != VERSION:
        found = f"is of LLVM {stated[1]}" if stated else "states no version"
        raise LanefitError(f"--regalloc lanefit needs the llc of LLVM {VERSION}; {path} {found}")
    return path


def _program() -> str:
    if path := shutil.which(f"llc-{VERSION}") or shutil.which("llc"):
        return _checked(path)
    raise LanefitError(f"--regalloc lanefit needs llc-{VERSION}, which is not on the PATH")


def _run(command: list[str], text: str) -> bytes:
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    except OSError as error:
        raise LanefitError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise LlcError(done.stderr.decode(errors="replace"))
    return done.stdout


@dataclass(frozen=True)
class Llc:
    cpu: str
    features: str

    def run(self, text: str, *options: str) -> bytes:
        machine = [f"-mcpu={self.cpu}", f"-mattr={self.features}", "-relocation-model=pic"]
        return _run([_program(), "-O3", *machine, *options, "-o", "-"], text)

    def run_as_for_lanefit(self, text: str, *options: str) -> bytes:
        return self.run(text, _KEEP_ENDS, *options)

    def select(self, text: str) -> str:
        """MIR with virtual registers."""
        selected = self.run_as_for_lanefit(text, f"-stop-before={_BEFORE_ALLOCATION}")
        return selected.decode(errors="replace")

    def finish(self, mir: str, *, assembly: bool) -> bytes:
        """Allocates what is still virtual, lays out the frames, and adds waits, the nops for
        hazards and the kernel descriptors.
        """
        # In wave32 llc prints vcc_lo where it will only read vcc, and narrows that again itself.
        mir = re.sub(r"(implicit[-a-z ]* \$vcc)_lo\b", r"\1", mir)
        return self.run(
            mir,
            "-x=mir",
            f"-start-before={_RESUMED}",
            # Or an internal function would stop saving registers that its callers count on.
            "-enable-ipra=false",
            # Hoisted above a change of exec, a write would reach lanes that hold something else.
            "-disable-postra-machine-licm",
            "-verify-machineinstrs",
            f"-filetype={'asm' if assembly else 'obj'}",
        )
