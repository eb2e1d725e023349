"""What kernels and shaders share: their cases, and the process that holds the driver."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import Pipe
from operator import itemgetter
from subprocess import DEVNULL, Popen
from typing import Any, NamedTuple, Self

import numpy as np

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.module import Module
from lanefit.reference import Interpreter, Lanes, Region, Step
from lanefit.reference.lanes import Array
from lanefit.reference.steps import Meaning
from lanefit.verifier.cases import Case, Cases
from lanefit.verifier.differences import Difference, image, in_memory
from lanefit.verifier.search import Search

POSITION = (3, 2, 1)  # of the work-item in the grid; not 0, so that its indices matter
_SECONDS = 60  # for the driver to compile one entry point and run its cases
_SERVE = "from lanefit.verifier.devices.server import serve; serve()"


class Unrunnable(Exception):
    """Why an entry point or a case cannot be given to the driver."""


class Death(Unrunnable):
    """The driver crashed or hung, which a right module should never make it do."""


class Argument(NamedTuple):
    kind: str  # "buffer", "value" or "local"
    data: bytes
    place: tuple[int, int] = (0, 0)  # a shader's set and binding; for a kernel, which buffer it is


@dataclass
class Trial:
    case: Case
    arguments: list[Argument] = field(default_factory=list)
    # For each region, how to get its bytes from what the arguments hold after the run.
    readers: dict[Region, Callable[[Sequence[Array]], Array]] = field(default_factory=dict)

    def add_buffer(self, region: Region, size: int, place: tuple[int, int]) -> None:
        self.readers[region] = itemgetter(len(self.arguments))
        self.arguments.append(
            Argument("buffer", image(region, region.address, size).tobytes(), place)
        )

    def difference(self, layout: DataLayout, reply: Sequence[bytes]) -> Difference | None:
        after = [np.frombuffer(each, np.uint8) for each in reply]
        for region, read in self.readers.items():
            if difference := in_memory(layout, region, region.address, read(after)):
                return difference
        return None


class Entries:
    """The entry points of a module, in one environment."""

    api = ""
    environment = ""  # as spirv-val calls it
    search = Search

    def __init__(self, module: Module, seen: Module, builtins: Mapping[str, Sequence[int]]) -> None:
        """`seen` is the module as the reference runs it. `builtins` has, by a pattern for their
        names, what functions give for each axis; those that give nothing do nothing.
        """
        self.module, self.layout = module, module.data_layout
        externals: dict[str, Meaning] = {
            declared[1]: partial(_builtin, values)
            for declared in seen.lines(r"declare [^@\n]*@([\w.]+?)(?:\.i\d+)?\(")
            for pattern, values in builtins.items()
            if re.search(pattern, declared[1])
        }
        self.interpreter = Interpreter(seen, externals=externals)

    def cases(self, name: str, wanted: int, seed: int) -> Cases:
        return self.search(self.interpreter, name, seed).run(wanted, lambda found: None)

    def is_entry(self, name: str) -> bool:
        raise NotImplementedError

    def prepare(self, cases: Cases) -> tuple[str, str, list[Trial]]:
        """The IR to compile, the name of its entry point, and the cases that can run."""
        raise NotImplementedError


def _builtin(values: Sequence[int], step: Step, *axis: Lanes) -> int | None:
    return values[min(int(axis[0].bits[0]), 2) if axis else 0] if values else None


class Device:
    """The first device of an API. Its driver is in another process, since it may crash or hang."""

    def __init__(self, api: str) -> None:
        self._api, self.name, self.obstacle = api, "", ""

    def __enter__(self) -> Self:
        try:
            self.name = self._start()
        except Unrunnable as reason:
            self.obstacle = f"no {self._api} driver: {reason}"
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()

    def _start(self) -> Any:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-c", _SERVE, self._api, str(theirs.fileno())]
            self._process = Popen(
                command,
                pass_fds=[theirs.fileno()],
                stdin=DEVNULL,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        return self._reply()

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()

    def _reply(self) -> Any:
        try:
            if not self._pipe.poll(_SECONDS):
                raise Death(f"it does not end within {_SECONDS} s")
            try:
                is_done, reply = self._pipe.recv()
            except (EOFError, OSError):
                raise Death("the driver crashes") from None
            if not is_done:
                raise Unrunnable(reply)
        except Unrunnable:
            self._stop()
            raise
        return reply

    def run(self, code: bytes, entry: str, runs: list[list[Argument]]) -> list[list[bytes]]:
        """For each run, what each argument holds afterwards."""
        if self._pipe.closed:
            self._start()
        self._pipe.send((code, entry, [list(map(tuple, each)) for each in runs], POSITION))
        return list(self._reply())
