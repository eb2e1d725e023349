"""The module under test, as it is on the machine that will run it, and its two builds."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict

from lanefit import api
from lanefit.errors import LanefitError, UsageError
from lanefit.intrinsics import table
from lanefit.ir.module import Module
from lanefit.llvm import client
from lanefit.llvm.machine import Machine, Options
from lanefit.reference import Interpreter
from lanefit.reference.steps import Meaning
from lanefit.source import Source
from lanefit.targets.target import Target
from lanefit.tools import check
from lanefit.verifier.cases import Case
from lanefit.verifier.harness import Frame, Variable
from lanefit.verifier.programs import Runner
from lanefit.verifier.runners import runner_for

_SETTINGS = re.compile(r'\ntarget (?:triple|datalayout) = ".*"')
_INTRINSIC = re.compile(r'@"?(llvm\.[^"(\s]+)"?\(')


class TimeLimitError(LanefitError):
    """LLVM was stopped, since its code generator never ends on some inputs."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    timer = threading.Timer(seconds, client.start().process.kill)
    timer.start()
    try:
        yield
    except LanefitError:
        if time.monotonic() < deadline:
            raise
        raise TimeLimitError(f"LLVM did not finish within {seconds:.0f} seconds") from None
    finally:
        timer.cancel()


def read(source: Source, triple: str = "") -> Module:
    with source.reporting():
        return check.read(source, triple, opaque=True)


def settled_target(source: Source, original: Module, options: Options) -> Target:
    with source.reporting():
        machine, header = Machine(options), Module(f'\ntarget triple = "{original.triple}"')
        header.triple = header.triple or machine.default_triple
        machine.retarget(header)  # settles the target, and refuses one of another architecture
        return machine.target


def choose_runner(source: Source, original: Module, options: Options) -> Runner | None:
    cpus, features = (
        [match[1] for match in original.lines(f'attributes .*"target-{kind}"="([^"]+)"')]
        for kind in ("cpu", "features")
    )
    lengths = [match[1] for match in original.lines(r"attributes .*(vscale_range\(\d+)")]
    target = settled_target(source, original, options)
    runner = runner_for(target, original.triple, cpus + features + lengths)
    if runner is None:
        return None
    for cpu in dict.fromkeys(cpus):
        try:
            client.check_machine(runner.triple, cpu, "")
        except LanefitError as error:
            raise source.located(LanefitError(str(error))) from None
    return runner


class Subject:
    def __init__(
        self, original: Module, triple: str, externals: Mapping[str, Meaning] | None = None
    ) -> None:
        """A triple replaces the module's own, which may be for another system on the same CPU."""
        self._stated = original.triple_was_stated
        self.module = original
        if triple:
            self.module = Module(client.read(_SETTINGS.sub("", _text(original)), triple)[0])
        self.interpreter = Interpreter(self.module, externals=externals)

    def names(self, wanted: Iterable[str] = ()) -> list[str]:
        """The functions asked for, or all."""
        defined, names = self.interpreter.definitions, [name.removeprefix("@") for name in wanted]
        for name in names:
            if name not in defined:
                known = ", ".join(defined) or "none"
                raise UsageError(f"no function is named '{name}'; the module defines: {known}")
        return names or list(defined)

    def unknown_intrinsic(self, functions: Iterable[str]) -> str:
        """An `llvm.*` name that one of these functions calls, and that LLVM does not have."""
        texts = (self.interpreter.definitions[name].text for name in functions)
        called = (name for text in texts for name in _INTRINSIC.findall(text))
        return next((name for name in called if not table.lookup(name)), "")

    def frame(self, name: str, cases: Iterable[Case], *, public_only: bool = False) -> Frame:
        regions = {each.name: each for case in cases for each in case.variables()}
        variables = [
            Variable(symbol, known.pointer, region.high - region.low, bool(region.fill))
            for symbol, region in regions.items()
            if (known := self.interpreter.constants.variable(symbol)).public or not public_only
        ]
        return Frame(
            self.module.parse_function(self.interpreter.definitions[name].header), variables
        )

    def _as_given(self, text: str, options: Options) -> str:
        """With neither a triple nor a target, functions are compiled for this very machine."""
        return text if self._stated or options.target else _SETTINGS.sub("", text)

    def by_lanefit(self, text: str, options: Options) -> bytes:
        return api.compile(self._as_given(text, options), **asdict(options))

    def fitted(self, text: str, options: Options) -> str:
        return api.write_legalized(self._as_given(text, options), options).decode()

    def retargeted(self, text: str, options: Options) -> tuple[str, tuple[str, str, str]]:
        """For plain LLVM: the text with the target's features; its triple, CPU and features."""
        machine, module = Machine(options), Module(client.read(text)[0])
        module.triple_was_stated = self._stated
        machine.retarget(module)
        return str(module), (module.triple, machine.target.cpu, machine.target.features)

    def by_llvm(self, text: str, options: Options, level: int) -> bytes:
        text, machine = self.retargeted(text, options)
        return client.emit(text, *machine, level=level)


def _text(module: Module) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in module.parts)
