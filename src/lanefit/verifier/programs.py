"""Object code as a program that runs jobs, in a process that may die.

A driver reads jobs from one file and writes replies to another, all numbers 32-bit little-endian:

    job:    function, repeats, seconds allowed, segment count, then for each segment:
            address, size, whether it is writable, its bytes
    reply:  the nanoseconds taken (64 bits), then the bytes of each writable segment

The first segment is the frame. No other memory near the segments is mapped.
"""

from __future__ import annotations

import io
import re
import signal
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from lanefit.errors import LanefitError

PAGE = 1 << 16  # the largest of any runner
_DRIVER_FAILED = 99  # its exit status when it cannot load the code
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

    def trace(self, folder: Path) -> int:
        """Runs it likewise, and counts what it executes. Only an emulator can."""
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
