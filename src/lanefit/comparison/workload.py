"""Chooses the one call that is measured."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from lanefit.errors import UsageError
from lanefit.ir.function import Function
from lanefit.ir.types import i8
from lanefit.ir.values import Argument
from lanefit.reference import Datum, Fault, Interpreter, Lanes, OutOfSteps, UndefinedBehaviour
from lanefit.reference.memory import END, FIRST_BUFFER, READ, WRITTEN
from lanefit.verifier.cases import Case, extent, observe
from lanefit.verifier.differences import spelled
from lanefit.verifier.inputs import Inputs, Style
from lanefit.verifier.search import Search, may_count, why_uncallable

_COUNTS = (1, 3, 16, 64, 256, 1024, 4096)  # tried in turn for integers that are not given
_STYLES = [Style("few", kind, "positive") for kind in ("random", "nonzero", "small", "few", "tiny")]
_SPAN = 15 << 10  # bytes between a pointer and its end pointer: a multiple of most strides
_CACHE_BYTES = 32 << 10
_LONGEST_CHECK = 1_000_000  # interpreted instructions


@dataclass
class Workload:
    case: Case
    entered: set[str] | None  # the functions that it runs, if the reference got to the end
    steps: int = 0
    unchecked: str = ""  # why the reference has no results for it

    def footprint(self) -> int:
        return sum(high - low for low, high in map(extent, self.case.memory.buffers))

    def description(self, function: Function) -> str:
        words = []
        for place, parameter in enumerate(function.arguments):
            x = self.case.arguments[place]
            value = parameter.type.text
            if isinstance(x, Lanes) and not x.type.count:
                value = spelled(x.type, int(x.bits[0]))
                if x.type.is_pointer and (region := self.case.memory.find(int(x.bits[0]))):
                    low, high = extent(region)
                    offset = int(x.bits[0]) - region.address
                    value = f"{region.name}+{offset}" if offset else f"{high - low} bytes"
            words.append(f"{place if parameter.name.isdigit() else parameter.name}={value}")
        return ", ".join(words)


def by_place(function: Function, settings: Mapping[str, Any]) -> dict[int, Any]:
    places = {str(n): n for n in range(len(function.arguments))}
    places |= {
        each.name.strip('"'): n
        for n, each in enumerate(function.arguments)
        if not each.name.isdigit()
    }
    named = ((key.removeprefix("%"), value) for key, value in settings.items())
    return {places[key]: value for key, value in named if key in places}


class Chooser:
    def __init__(
        self,
        interpreter: Interpreter,
        name: str,
        arguments: Mapping[str, Any],
        sizes: Mapping[str, int],
    ) -> None:
        self._interpreter, self._name = interpreter, name
        self._search = Search(interpreter, name, 0)
        self._function = function = self._search.function
        self._values, self._sizes = by_place(function, arguments), by_place(function, sizes)

    def choose(self, most_steps: int) -> Workload:
        """Integers that may be counts grow until the data outgrows the first cache.

        Raises the reference's `Fault` if no call is well defined.
        """
        if obstacle := why_uncallable(self._function):
            raise Fault(obstacle)
        parameters = enumerate(self._function.arguments)
        free = [n for n, each in parameters if may_count(each) and n not in self._values]
        best, faults = None, []
        for count in _COUNTS if free else _COUNTS[:1]:
            try:
                found = self._first_defined(dict.fromkeys(free, count))
            except Fault as fault:
                faults.append(fault)
                if best or not isinstance(fault, UndefinedBehaviour):
                    break
                continue
            if best and (found.footprint() > _CACHE_BYTES or found.steps > most_steps):
                break
            grew, best = not best or found.steps > best.steps, found
            if found.unchecked or (count >= 64 and not grew):
                break
        if best is None:
            raise faults[0]
        return best

    def _first_defined(self, counts: Mapping[int, int]) -> Workload:
        for style in _STYLES[:-1]:
            try:
                return self._attempt(style, counts)
            except UndefinedBehaviour:
                continue
        return self._attempt(_STYLES[-1], counts)

    def _attempt(self, style: Style, counts: Mapping[int, int]) -> Workload:
        inputs, parameters = self._search.inputs(style), self._function.arguments
        given = {
            n: self._given(inputs, parameters[n], x) for n, x in {**counts, **self._values}.items()
        }
        starts = self._search.hints.ends.values()
        span = min((self._sizes[n] for n in starts if n in self._sizes), default=_SPAN)
        given |= {n: self._sized(inputs, parameters[n], size) for n, size in self._sizes.items()}
        arguments, interpreter = self._search.arguments(inputs, given, span), self._interpreter
        try:
            case = observe(interpreter, self._name, arguments, inputs.memory, _LONGEST_CHECK)
        except Fault as fault:
            bounded = all(region.promised for region in inputs.memory.buffers)
            if isinstance(fault, UndefinedBehaviour) or not bounded:
                raise
            for region in inputs.memory.buffers:
                element = (region.first_type or i8).element
                element = element if element.bits in (8, 16, 32, 64) else i8
                region.note(slice(len(region.data) // 8 * 8), READ, element)
                region.use |= WRITTEN
            return Workload(Case(arguments, inputs.memory, None), None, unchecked=reason(fault))
        return Workload(case, interpreter.entered, _LONGEST_CHECK - interpreter.steps_left)

    def _given(self, inputs: Inputs, parameter: Argument, x: Any) -> Datum:
        type_ = parameter.type
        if type_.is_pointer and not type_.count and isinstance(x, np.ndarray):
            region = inputs.memory.add(x, f"%{parameter.name}")
            region.promised += (region.low, region.high)
            return self._interpreter.datum(type_, region.address)
        lanes = list(x) if type_.count and isinstance(x, list | tuple | np.ndarray) else [x]
        if not type_.bits or len(lanes) not in (1, type_.count):
            advice = "; give it a size" if type_.is_pointer else ""
            raise UsageError(f"{type_} %{parameter.name} cannot be {x}{advice}")
        for lane in lanes:
            fits = (
                isinstance(lane, Integral) and -(1 << type_.bits - 1) <= int(lane) < 1 << type_.bits
            )
            if not (isinstance(lane, Real) if type_.is_float else fits):
                raise UsageError(f"{type_} %{parameter.name} cannot hold {lane}")
        with np.errstate(all="ignore"):
            return self._interpreter.datum(type_, lanes)

    def _sized(self, inputs: Inputs, parameter: Argument, size: int) -> Datum:
        if not parameter.type.is_pointer or parameter.type.count:
            raise UsageError(f"{parameter.type} %{parameter.name} is no pointer, so it has no size")
        if not 0 <= size <= (most := (END - FIRST_BUFFER) // 8):
            raise UsageError(f"a buffer holds 0 to {most} bytes, not {size}")
        pointer = self._given(inputs, parameter, np.zeros(size, np.uint8))
        region = inputs.memory.buffers[-1]
        region.use[:], region.fill = 0, inputs.fill
        return pointer


def reason(fault: Fault) -> str:
    if isinstance(fault, UndefinedBehaviour) or type(fault) is Fault:
        return str(fault)
    if isinstance(fault, OutOfSteps):
        return "it runs for too long to interpret"
    return f"the reference cannot interpret {fault}"
