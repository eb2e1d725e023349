"""Runs object code in a process that may die: on this machine, under qemu-user or in wasmtime.

A driver reads jobs from one file and writes replies to another, all numbers 32-bit little-endian:

    job:    function, repeats, seconds allowed, segment count, then for each segment:
            address, size, whether it is writable, its bytes
    reply:  the nanoseconds taken (64 bits), then the bytes of each writable segment

The first segment is the frame. No other memory near the segments is mapped.
"""

from __future__ import annotations

import atexit
import importlib.util
import io
import os
import pickle
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from lanefit.errors import LanefitError
from lanefit.llvm import client
from lanefit.targets import registry
from lanefit.targets.target import Target
from lanefit.verifier.harness import ENTRY

PAGE = 1 << 16  # the largest of any runner
_DRIVER_FAILED = 99  # its exit status when it cannot load the code
_LINK_SECONDS = 900  # the first link builds a C library, which can take minutes
_HERE = Path(__file__).parent
_DEATHS = {
    signal.SIGSEGV: "accesses memory that it may not, or with an alignment that it lacks",
    signal.SIGBUS: "accesses memory with an alignment that it lacks",
    signal.SIGILL: "runs an illegal instruction",
    signal.SIGFPE: "traps in a division",
    signal.SIGPROF: "does not end",
    signal.SIGALRM: "does not end",
}
ILLEGAL_INSTRUCTION = _DEATHS[signal.SIGILL]


class LinkError(LanefitError):
    """The code could not be made into a program, such as for want of a library function."""


class HostLacksError(LanefitError):
    """The target is this machine's architecture, with extensions that its CPU does not have."""


class EmulatorError(LanefitError):
    """The emulator itself failed, which says nothing of the code."""


class Segment(NamedTuple):
    address: int
    data: bytes
    writable: bool


@dataclass(frozen=True)
class Job:
    function: int
    segments: Sequence[Segment]
    repeats: int = 1
    seconds: int = 5  # of processor time; the drivers allow ten times that on the clock

    def encoded(self) -> bytes:
        parts = [struct.pack("<4I", self.function, self.repeats, self.seconds, len(self.segments))]
        for address, data, writable in self.segments:
            parts += [struct.pack("<3I", address, len(data), writable), data]
        return b"".join(parts)


@dataclass(frozen=True)
class Reply:
    segments: list[bytes] = field(default_factory=list)  # empty for those not writable
    nanoseconds: int = 0
    death: str = ""  # what the code did instead of returning


class Runner:
    """A way to run code for one triple."""

    triple = ""
    place = ""  # for messages
    unit = "ns"  # of cost

    def link(self, folder: Path) -> None:
        """Makes a program of code.o."""

    def start(self, folder: Path) -> tuple[int, str]:
        """Runs the program on the file `jobs`; gives the exit status and what it printed."""
        raise NotImplementedError

    @contextmanager
    def program(self, code: bytes) -> Iterator[Program]:
        with tempfile.TemporaryDirectory(prefix="lanefit-") as name:
            Path(name, "code.o").write_bytes(code)
            self.link(Path(name))
            yield Program(self, Path(name))


@dataclass(frozen=True)
class Program:
    runner: Runner
    folder: Path

    def run(self, jobs: Sequence[Job]) -> list[Reply]:
        """When a job dies, the function's other jobs share its reply, and the rest run anew."""
        replies: dict[int, Reply] = {}
        while waiting := [n for n in range(len(jobs)) if n not in replies]:
            (self.folder / "jobs").write_bytes(b"".join(jobs[n].encoded() for n in waiting))
            (self.folder / "replies").write_bytes(b"")
            status, words = self.runner.start(self.folder)
            stream = io.BytesIO((self.folder / "replies").read_bytes())
            for n in waiting:
                if not (time := stream.read(8)):
                    death = Reply(death=_death(status, words))
                    same = (m for m in waiting if jobs[m].function == jobs[n].function)
                    replies |= {m: death for m in same if m >= n}
                    break
                segments = [stream.read(len(s.data) * s.writable) for s in jobs[n].segments]
                replies[n] = Reply(segments, int.from_bytes(time, "little"))
        return [replies[n] for n in range(len(jobs))]

    def count(self, job: Job) -> int:
        """The instructions, or packets, that one call executes under qemu."""
        assert isinstance(self.runner, Qemu)
        totals = []
        for repeats in (0, 1):
            (self.folder / "jobs").write_bytes(replace(job, repeats=repeats, seconds=600).encoded())
            totals.append(self.runner.trace(self.folder))
        return totals[1] - totals[0]


def _death(status: int, words: str) -> str:
    if re.match(r"qemu-\w+: .*Assertion", words):  # as 7.2 does on some of RISC-V's conversions
        raise EmulatorError(words.strip())
    if status < 0:
        return _DEATHS.get(signal.Signals(-status), f"dies of {signal.Signals(-status).name}")
    if words.startswith("trap: "):
        return f"traps: {words.removeprefix('trap: ')}"
    if status == _DRIVER_FAILED:
        raise LinkError(words.strip())
    return f"ends the process with status {status}: {words.strip()[:200]}"


class _Server:
    """The process that forks a driver for each run on this machine."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(_HERE / "driver.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the caller to handle
        )
        atexit.register(self.stop)

    def stop(self) -> None:
        if self.owner == os.getpid() and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()


_server: _Server | None = None
_lock = threading.Lock()


def _forked(kind: str, folder: Path) -> tuple[int, str]:
    global _server
    with _lock:
        if not _server or _server.owner != os.getpid() or _server.process.poll() is not None:
            _server = _Server()
        requests, answers = _server.process.stdin, _server.process.stdout
        assert requests
        assert answers
        try:
            pickle.dump((kind, ENTRY, str(folder)), requests)
            requests.flush()
            status: int = pickle.load(answers)
        except BaseException:  # an interrupted server would answer the wrong request
            _server.stop()
            raise
    return status, (folder / "errors").read_text(errors="replace")


class Host(Runner):
    place = "on this machine"

    def __init__(self) -> None:
        self.triple = client.host()[0]

    def start(self, folder: Path) -> tuple[int, str]:
        return _forked("native", folder)


def _need_module(name: str, purpose: str) -> None:
    if not importlib.util.find_spec(name):
        raise LanefitError(f"{purpose} needs the {name} package: pip install {name}")


def _link_with_zig(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "ziglang", "cc", "-O1", "-s", *arguments, "code.o", "-lm"]
    command += ["-o", "program"]
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, check=False, timeout=_LINK_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise LinkError(f"zig did not finish within {_LINK_SECONDS} seconds") from None
    if done.returncode:
        errors = done.stderr.decode(errors="replace").splitlines()
        raise LinkError(next((line for line in errors if "error" in line), "the linker failed"))


class Wasmtime(Runner):
    triple, place = "wasm32-unknown-unknown", "in wasmtime"

    def __init__(self) -> None:
        _need_module("wasmtime", "running WebAssembly")
        _need_module("ziglang", "linking WebAssembly")

    def link(self, folder: Path) -> None:
        exports = f"-Wl,--export={ENTRY}"
        _link_with_zig(folder, "-target", "wasm32-wasi", "-mexec-model=reactor", exports)

    def start(self, folder: Path) -> tuple[int, str]:
        return _forked("wasm", folder)


class Qemu(Runner):
    def __init__(self, triple: str, emulator: str, linking: str, unit: str) -> None:
        self.triple, self.unit = triple, unit
        self._command, self._linking = emulator.split(), linking.split()
        self.place = f"under {self._command[0]}"
        purpose = f"code for {registry.architecture(triple)}"
        if not shutil.which(self._command[0]):
            raise LanefitError(f"running {purpose} needs {self._command[0]}: install qemu-user")
        _need_module("ziglang", f"linking {purpose}")

    def link(self, folder: Path) -> None:
        _link_with_zig(folder, *self._linking, str(_HERE / "driver.c"))

    def start(self, folder: Path) -> tuple[int, str]:
        command = [*self._command, "./program"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        return done.returncode, done.stderr.decode(errors="replace")

    def trace(self, folder: Path) -> int:
        """With one instruction in each translated block, qemu logs a line for each that runs."""
        usage = subprocess.run([self._command[0], "-h"], capture_output=True, check=False).stdout
        single = "-one-insn-per-tb" if b"one-insn-per-tb" in usage else "-singlestep"
        command = [*self._command, single, "-d", "exec,nochain", "./program"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as process:
            assert process.stderr
            return sum(line.startswith(b"Trace") for line in process.stderr)


def runner_for(target: Target, triple: str, stated: Sequence[str] = ()) -> Runner | None:
    """None if nothing runs the code; an error if a tool for it is missing.

    `stated` are the CPUs, features and ranges of `vscale` that the module's functions name.
    """
    is_32_bit_x86 = re.match(r"i[3-6]86", triple)  # which shares its targets with x86-64
    triple = target.triple or triple or client.host()[0]
    architecture = registry.architecture(triple)
    if is_32_bit_x86:
        linking = "-target x86-linux-musl"
        return Qemu("i686-unknown-linux-gnu", "qemu-i386 -cpu max", linking, "instructions")
    if registry.same_architecture(triple, client.host()[0]):
        if reason := registry.why_host_cannot_run(target):
            raise HostLacksError(reason)
        return Host()
    if triple.startswith("wasm32"):
        return Wasmtime()
    machines = ",".join([target.cpu, target.features, *stated])
    vscale = max(map(int, re.findall(r"vscale_range\((\d+)", machines)), default=1)
    if architecture == "aarch64":
        emulator = f"qemu-aarch64 -cpu max,sve-default-vector-length={16 * vscale}"
        linking = "-target aarch64-linux-musl"
        return Qemu("aarch64-unknown-linux-gnu", emulator, linking, "instructions")
    if architecture == "arm":
        linking = "-target arm-linux-musleabihf -mcpu=cortex_a15"
        return Qemu("armv7a-unknown-linux-gnueabihf", "qemu-arm -cpu max", linking, "instructions")
    if triple.startswith("riscv64"):
        lengths = map(int, re.findall(r"\+zvl(\d+)b", machines))
        bits = max(target.register_bits, 64 * vscale, *lengths)
        emulator = f"qemu-riscv64 -cpu rv64,v=true,vlen={bits},vext_spec=v1.0"
        linking = "-target riscv64-linux-musl"
        return Qemu("riscv64-unknown-linux-gnu", emulator, linking, "instructions")
    # qemu has neither HVX's 64-byte mode nor the instructions after v67, and may ignore them.
    too_new = re.search(r"length64b|v(?:6[89]|[7-9]\d)", machines)
    if architecture == "hexagon" and not too_new:
        linking = "-target hexagon-linux-musl -mcpu=hexagonv66"
        return Qemu("hexagon-unknown-linux-musl", "qemu-hexagon -cpu v67", linking, "packets")
    return None
