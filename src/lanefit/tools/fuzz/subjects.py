"""What programs are checked on: compiled code that runs, or IR that the reference interprets.

Only running shows what LLVM makes of fitted IR. Only interpreting shows poison, and serves data
layouts that no machine here has.
"""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from lanefit.errors import LanefitError
from lanefit.ir.function import Function
from lanefit.llvm import client
from lanefit.llvm.machine import Machine, Options
from lanefit.pipeline import fit_module, read_module
from lanefit.targets.target import Target
from lanefit.tools.check.misfits import Misfits
from lanefit.tools.fuzz.generate import generate
from lanefit.tools.fuzz.program import Program
from lanefit.tools.scalarize import scalarize
from lanefit.verifier import Status, Suite, Verdict

_SECONDS_AT_LEAST, _CHARACTERS_A_SECOND = 60, 5000
_WIDEST_IN_SCALARS = 37
_LAYOUTS = {"big-endian": "E-i64:64", "32-bit": "e-p:32:32-i64:64"}


@contextmanager
def _deadline(seconds: int) -> Iterator[None]:
    """A compiler that hangs is a finding too."""

    def give_up(*_: object) -> None:
        raise LanefitError(f"it takes over {seconds} seconds")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)


def _require_fit(step: str, function: Function, target: Target) -> None:
    if step == "finish":
        for type_, inst, excuse in Misfits(target, function.data_layout).of(function):
            if not excuse:
                raise LanefitError(f"{type_} does not fit, in {inst}")


def _fitted(target: str, text: str) -> tuple[Machine, str, str]:
    name, _, features = target.partition(",")
    machine = Machine(Options(name, features=features))
    module = read_module(text, machine.default_triple)
    return machine, fit_module(module, machine, _require_fit), module.triple


def _compiled(target: str, text: str) -> bytes:
    with _deadline(_SECONDS_AT_LEAST + len(text) // _CHARACTERS_A_SECOND):
        machine, fitted, triple = _fitted(target, text)
        return machine.emit(fitted, triple)


def _legalized(target: str, text: str) -> str:
    return _fitted(target, text)[1]


INTERPRETED: dict[str, Callable[[str], str]] = {
    "scalarizer": partial(scalarize, load_store=True),
    "scalarizer64": partial(scalarize, min_bits=64, variable_insert_extract=False),
    **{name: partial(_legalized, name) for name in ("generic128", "generic256", "generic512")},
    **dict.fromkeys(_LAYOUTS, partial(_legalized, "generic128")),
}


def _narrow(seed: int) -> Program:
    return generate(seed, _WIDEST_IN_SCALARS)


def _narrow_floats(seed: int) -> Program:
    program = generate(seed)
    return _narrow(seed) if any(line.type.is_float for line in program.lines) else program


def generator_for(subject: str) -> Callable[[int], Program]:
    """Lanes that all become scalars show nothing new in their thousands, and take minutes."""
    if subject.startswith("scalarizer"):
        return _narrow
    return _narrow_floats if subject.startswith("hvx") else generate


class Batch:
    """Programs, by the name of their function, in one module, which is built and started once."""

    def __init__(self, programs: Mapping[str, str], cases: int, *, optimize: bool = False) -> None:
        self._programs, self._cases, self._optimize = programs, cases, optimize
        self._suites: dict[str, Suite] = {}

    def _text(self, layout: str) -> str:
        head = f'target datalayout = "{layout}"\n' if layout else ""
        return head + "\n".join(self._programs.values())

    def _suite(self, layout: str = "") -> Suite:
        if layout not in self._suites:
            names = list(self._programs)
            self._suites[layout] = Suite(self._text(layout), functions=names, cases=self._cases)
        return self._suites[layout]

    def check(self, subject: str) -> list[Verdict]:
        """One verdict for each program, on a key of `INTERPRETED` or a target: `neon,+dotprod`."""
        if subject not in INTERPRETED:
            (name, _, features), build = subject.partition(","), partial(self._built, subject)
            return self._suite().run(name, features=features, witness=False, build=build).verdicts
        layout = _LAYOUTS.get(subject, "")
        suite = self._suite(layout)
        try:
            output = INTERPRETED[subject](self._as_given(self._text(layout)))
            client.write(output)
        except Exception as error:  # a fault in the compiler is a finding like any other
            if len(self._programs) == 1:
                reason = f"it does not compile: {error!r}"
                return [Verdict(name, Status.FAILED, reason) for name in self._programs]
            alone = (
                Batch({name: text}, self._cases, optimize=self._optimize)
                for name, text in self._programs.items()
            )
            return [verdict for each in alone for verdict in each.check(subject)]
        return suite.against(output).verdicts

    def compiles(self, target: str) -> bool:
        """A shortcut past linking and running."""
        try:
            self._built(target, self._text(""))
        except Exception:
            return False
        return True

    def _built(self, target: str, text: str) -> bytes:
        return _compiled(target, self._as_given(text))

    def _as_given(self, text: str) -> str:
        """LLVM's optimizer writes the same programs in the forms that front ends hand over."""
        return client.optimize(text, client.host()[0], "", "") if self._optimize else text
