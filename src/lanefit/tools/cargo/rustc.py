"""Stands in front of each call of rustc that cargo makes."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import NoReturn

import lanefit
from lanefit.children import stopping_cleanly
from lanefit.errors import LanefitError, warn
from lanefit.llvm.raw import is_bitcode
from lanefit.tools.cargo import INNER_WRAPPER, REMARKS, status_of
from lanefit.tools.cargo.linker import LINKER, MESSAGES, reporting_errors
from lanefit.tools.cc import compiler
from lanefit.tools.cc.listing import VERSIONS

_LINKED = {"bin", "cdylib"}
_FOR_RUST = {"lib", "rlib"}
_ARCHIVED = {"lib": "rlib", "rlib": "rlib", "staticlib": "a"}  # with the suffix of each one's file
# With LTO, rustc runs its whole optimizer before lanefit sees the program.
_KEEP_LOOPS = (
    "-Cno-vectorize-loops",
    "-Cno-vectorize-slp",
    "-Cllvm-args=-unroll-runtime=false -unroll-allow-partial=false",
)
# Each of these needs passes of rustc's, or options of its code generator, that lanefit lacks.
_OBSTACLES = ("instrument-coverage", "profile-generate", "profile-use", "linker-flavor")


class Call:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.codegen = dict(each.partition("=")[::2] for each in self.values("-C"))
        self.types = set(self.values("--crate-type")) or {"bin"}
        self.name = "".join(self.values("--crate-name"))

    def values(self, option: str) -> list[str]:
        joined = option if len(option) == 2 else f"{option}="
        pairs = zip(["", *self.words], self.words, strict=False)
        return [
            word.removeprefix(joined)
            for before, word in pairs
            if before == option or (word.startswith(joined) and word != option)
        ]

    @property
    def makes_fast_code(self) -> bool:
        """Under LTO a library is only bitcode, which is fitted as a part of the program."""
        links = any("link" in each.split(",") for each in self.values("--emit"))
        is_for_speed = self.codegen.get("opt-level") in ("2", "3")
        is_deferred = "linker-plugin-lto" in self.codegen or "proc-macro" in self.types
        return links and is_for_speed and not is_deferred

    @property
    def uses_lto(self) -> bool:
        return self.codegen.get("lto", "off") not in ("off", "no", "n", "false")

    @property
    def obstacle(self) -> str:
        target = "".join(self.values("--target"))
        if re.search(r"windows|wasm|uefi|none|nvptx|bpf|\.json$", target):
            return f"the target {target}"
        if others := self.types.difference(_LINKED, _ARCHIVED):
            return f"the crate type {min(others)}"
        if self.codegen.get("split-debuginfo", "off") != "off":
            return "-C split-debuginfo"
        if any(each.startswith("sanitizer") for each in self.values("-Z")):
            return "-Z sanitizer"
        return next((f"-C {each}" for each in _OBSTACLES if each in self.codegen), "")


def wrap(words: Sequence[str]) -> int:
    inner = os.environ.get(INNER_WRAPPER)
    call = Call([inner, *words] if inner else words)
    if "-vV" in words:
        return _describe_version(call)
    if not call.makes_fast_code:
        _become(call)
    if call.obstacle:
        warn(f"crate '{call.name}' is not widened or fitted, because of {call.obstacle}")
        _become(call)
    if not os.environ.get("CARGO_PRIMARY_PACKAGE"):
        os.environ[REMARKS] = ""
    with stopping_cleanly():
        return _compile(call)


def _become(call: Call) -> NoReturn:
    os.execvp(call.words[0], call.words)


def _describe_version(call: Call) -> int:
    """cargo hashes this answer into its files' names, so lanefit's lie beside those of rustc."""
    answer = subprocess.run(call.words, stdout=subprocess.PIPE, text=True, check=False)
    stated = re.search(r"LLVM version: (\d+)", answer.stdout)
    if stated and int(stated[1]) > VERSIONS[-1]:
        raise LanefitError(
            f"this rustc has LLVM {stated[1]}, which is too new: lanefit reads the IR of LLVM"
            f" {VERSIONS[-1]} and older"
        )
    sources = hashlib.blake2b(os.environ.get(REMARKS, "").encode(), digest_size=8)
    for file in sorted(Path(lanefit.__file__).parent.rglob("*.py")):
        sources.update(file.read_bytes())
    print(f"{answer.stdout}lanefit: {lanefit.__version__} {sources.hexdigest()}")
    return answer.returncode


def _compile(call: Call) -> int:
    words = [each for each in _joined(call.words) if not each.startswith("-Cincremental=")]
    words += ["-Clinker-plugin-lto", "-Ccodegen-units=1"]
    if call.uses_lto:  # thin LTO would be left to the linker
        words = [each for each in words if not re.match(r"-Clto\b", each)]
        words += ["-Clto=fat", *_KEEP_LOOPS]
    # A library without this option may be read by a later LTO, so it must keep rustc's bitcode.
    elif call.codegen.get("embed-bitcode") != "no" and call.types & _FOR_RUST:
        if call.types - _FOR_RUST:
            warn(f"crate '{call.name}' is not widened or fitted, because LTO needs it as an rlib")
        _become(call)
    words = [each for each in words if each != "-Cembed-bitcode=no"]
    words += [f"-Clinker={os.environ['LANEFIT_SCRIPTS']}/lanefit-linker"]
    os.environ[LINKER] = call.codegen.get("linker", "cc")
    with tempfile.NamedTemporaryFile("r", errors="replace") as messages:
        os.environ[MESSAGES] = messages.name  # rustc shows nothing that a linker says, if it works
        status = status_of(words)
        print(messages.read(), end="", file=sys.stderr)
    if not status and "--test" not in words:
        for suffix in {_ARCHIVED[each] for each in call.types if each in _ARCHIVED}:
            name = f"lib{call.name}{call.codegen.get('extra-filename', '')}.{suffix}"
            _finish_archive(Path(call.values("--out-dir")[-1], name).absolute())
    return status


def _joined(words: Sequence[str]) -> list[str]:
    """With each `-C` and its value as one word."""
    joined: list[str] = []
    for word in words:
        if joined[-1:] == ["-C"]:
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _finish_archive(archive: Path) -> None:
    from lanefit.tools.cargo.crates import machine_code

    with tempfile.TemporaryDirectory(prefix="lanefit-") as folder, chdir(folder):
        compiler.run(["ar"], ["x", os.fspath(archive)])
        members = [
            each for each in sorted(Path().glob("*.rcgu.o")) if is_bitcode(each.read_bytes())
        ]
        for each in members:
            each.write_bytes(machine_code(each.read_bytes(), each.name))
        if members:
            compiler.run(
                ["ar"],
                [
                    *_naming_the_format(members[0]),
                    "rs",
                    os.fspath(archive),
                    *map(os.fspath, members),
                ],
            )


def _naming_the_format(member: Path) -> list[str]:
    """Else GNU ar takes the standard library for bitcode, and leaves it out of the index."""
    start = member.read_bytes()[:6]
    if sys.platform != "linux" or not start.startswith(b"\x7fELF"):
        return []
    return [f"--target=elf{32 * start[4]}-{'little' if start[5] == 1 else 'big'}"]


if __name__ == "__main__":
    with reporting_errors():
        sys.exit(wrap(sys.argv[1:]))
