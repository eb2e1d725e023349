"""Finds inputs on which a function is well defined."""

from __future__ import annotations

import random
import re
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lanefit.ir.function import Function
from lanefit.ir.values import Argument
from lanefit.reference import (
    Datum,
    Fault,
    Interpreter,
    Lanes,
    OutOfSteps,
    UndefinedBehaviour,
    Unsupported,
)
from lanefit.reference.interpreter import LANES_A_STEP
from lanefit.reference.lanes import splat
from lanefit.reference.memory import BUFFER_LEAD
from lanefit.reference.promises import Promises
from lanefit.verifier.cases import Case, Cases, extent, observe, shift_to_page_end
from lanefit.verifier.hints import Hints
from lanefit.verifier.inputs import FLOATS, INTEGERS, SCALARS, Inputs, Style

_ATTEMPTS_A_CASE = 4
_STEPS_A_CASE = 2_000  # besides a few passes over the function
_LONG_RUN = 300_000  # allowed when no input ends sooner
_SPANS = (0, 7, 64, 100, 192, 960, 3072)  # of bytes; the longer ones suit many strides
_MANY_TRIPS = 1100  # past where an 8-bit counter wraps, and past the blocks that sums are kept in
_FEW_TRIPS = 4  # as many as the other integers can cause
_LARGE_COUNT, _LARGE_SPAN = 1280, 61440  # multiples of most steps, so that the loops still end
_FEWEST_FOR_LONG_RUNS = 16  # cases; one long run takes about as long as that many others
_SPARSE = 1 << 20
_UNCALLABLE = re.compile(
    r"\b(?:inalloca|preallocated|swifterror|available_externally|x86_intrcc)\b"
)


def why_uncallable(function: Function) -> str:
    words = " ".join([function.prefix, *(each.attributes for each in function.arguments)])
    if function.variadic:
        return "it has variable arguments"
    return f"it uses {special[0]}" if (special := _UNCALLABLE.search(words)) else ""


class Search:
    """Tries styles of input in turn, and soon gives up those that the function is undefined on."""

    def __init__(self, interpreter: Interpreter, name: str, seed: int) -> None:
        self._interpreter, self._name = interpreter, name
        self.function = function = interpreter.function(name)
        self._seed = [seed % (1 << 64), zlib.crc32(name.encode())]
        self._random = random.Random(str(self._seed))
        self._promises = [Promises.of(each.attributes) for each in function.arguments]
        self.hints = Hints.of(function, interpreter.definitions)
        self._alignment, self._reach = 1, 0  # the greatest so far, to choose overlaps by
        self._doubts: Counter[tuple[int, str]] = Counter()
        size = sum(1 + inst.type.count // LANES_A_STEP for inst in function.instructions())
        self._steps = _STEPS_A_CASE + 6 * size

    def _style(self, attempt: int) -> Style:
        kinds = []
        for axis, choices in enumerate((SCALARS, INTEGERS, FLOATS)):
            kind = choices[attempt % len(choices)]
            if self._doubts[axis, kind]:
                weights = [0.2 ** min(self._doubts[axis, each], 6) for each in choices]
                kind = self._random.choices(choices, weights)[0]
            kinds.append(kind)
        return Style(*kinds)

    def inputs(self, style: Style, attempt: int = 0) -> Inputs:
        return Inputs(self.function.data_layout, style, [*self._seed, attempt], self.hints)

    def arguments(
        self, inputs: Inputs, given: Mapping[int, Datum], span: int, *, overlap: bool = False
    ) -> list[Datum]:
        """`span` is the distance from a pointer to one that seems to end its range."""
        values, parameters, sharers = dict(given), self.function.arguments, self.hints.sharers
        if overlap and len(sharers) > 1:
            choice = random.Random(int(inputs.random.integers(1 << 32)))
            group = choice.sample(sharers, choice.randint(2, len(sharers)))
            address = inputs.buffer(f"%{parameters[group[0]].name}").address
            for place in group:
                offset = self._overlap(choice) if place != group[0] else 0
                values[place] = splat(parameters[place].type, address + offset)
        for place, each in enumerate(parameters):
            start = values.get(self.hints.ends.get(place, -1))
            if isinstance(start, Lanes) and place not in given:
                values[place] = splat(each.type, int(start.bits[0]) + span)
            elif place not in values:
                values[place] = inputs.argument(each.type, f"%{each.name}", self._promises[place])
        return [values[place] for place in range(len(parameters))]

    def _overlap(self, choice: random.Random) -> int:
        """Zero, a few elements, or anything up to the size of the buffers, either way."""
        most = max(1, min(self._reach, BUFFER_LEAD // 4) // self._alignment)
        steps = choice.choice([0, 1, choice.randint(1, min(most, 16)), choice.randint(1, most)])
        steps = steps if self._reach else choice.choice(_SPANS)  # perhaps a range's two ends
        return choice.choice([-1, 1]) * steps * self._alignment

    def _observe(self, style: Style, attempt: int, shifts: Sequence[int] = ()) -> Case:
        inputs = self.inputs(style, attempt)
        inputs.shifts = iter(shifts)
        with np.errstate(all="ignore"):
            span = int(inputs.random.choice(_SPANS))
            arguments = self.arguments(inputs, {}, span, overlap=attempt % 3 == 2)
        return observe(self._interpreter, self._name, arguments, inputs.memory, self._steps)

    def _attempt(self, style: Style, attempt: int) -> Case:
        case = self._observe(style, attempt)
        if case.memory.addresses_matter and attempt % 2:
            # Its buffers cannot be moved to a guard page afterwards, so it runs again there.
            case = self._observe(style, attempt, list(map(shift_to_page_end, case.memory.buffers)))
        _require_dense(case)
        for region in case.memory.buffers:
            low, high = extent(region)
            self._alignment = max(self._alignment, region.alignment)
            self._reach = max(self._reach, high - low)
        return case

    def run(self, wanted: int, on_case: Callable[[int], None]) -> Cases:
        cases = Cases(self._name, self.function, obstacle=why_uncallable(self.function))
        if cases.obstacle:
            return cases
        faults: list[Fault] = []
        budget, spent = wanted * self._steps, 0
        for attempt in range(max(32, wanted * _ATTEMPTS_A_CASE)):
            style, kinds = self._style(attempt), Counter(map(type, faults))
            if not cases.found and kinds[OutOfSteps] >= 3:
                self._steps, style = max(self._steps, _LONG_RUN), Style("few", "few", "ordinary")
            self._try(cases, style, attempt, faults)
            spent += self._steps - self._interpreter.steps_left
            on_case(found := len(cases.found))
            if found == wanted or spent > budget + (found < 3) * _LONG_RUN:
                break
            if not found and kinds[Unsupported] >= 5:
                break
        if not cases.found:
            cases.obstacle = _explanation(faults)
        elif wanted >= _FEWEST_FOR_LONG_RUNS:
            self._add_long_runs(cases, wanted)
        return cases

    def _add_long_runs(self, cases: Cases, wanted: int) -> None:
        """Each integer in turn, and the length of ranges, grows until a loop makes many trips."""
        parameters = enumerate(self.function.arguments)
        places: list[int | None] = [n for n, each in parameters if may_count(each)]
        long_runs = []
        for place in [None] * bool(self.hints.ends) + places:
            try:
                case = self._long_run(place)
            except OutOfSteps:
                break
            if case:
                long_runs.append(case)
                self._note_coverage(cases)
            if len(long_runs) == wanted // 8:
                break
        cases.found[wanted - len(long_runs) :] = long_runs

    def _long_run(self, place: int | None) -> Case | None:
        """`place` is that of the large integer; None makes the ranges long instead."""
        for kind in ("random", "nonzero", "few"):  # the later suit divisors and indices
            style = Style("few", kind, "ordinary")
            try:
                case, trips = self._scaled(style, place, 1)
                if _FEW_TRIPS < trips < _MANY_TRIPS:
                    case, trips = self._scaled(style, place, -(-_MANY_TRIPS // (trips - 1)))
            except (UndefinedBehaviour, Unsupported):
                continue
            return case if trips > _FEW_TRIPS else None
        return None

    def _scaled(self, style: Style, place: int | None, factor: int) -> tuple[Case, int]:
        """A case, and the most times that it ran a block."""
        inputs, given, span = self.inputs(style), {}, factor * _LARGE_SPAN
        if place is not None:
            type_ = self.function.arguments[place].type
            count = min(factor * _LARGE_COUNT, (1 << type_.bits - 1) - 256)
            given[place], span = self._interpreter.datum(type_, count), _SPANS[4]
        with np.errstate(all="ignore"):
            arguments = self.arguments(inputs, given, span)
        case = observe(self._interpreter, self._name, arguments, inputs.memory, _LONG_RUN)
        _require_dense(case)
        return case, max(self._interpreter.visited.values())

    def _note_coverage(self, cases: Cases) -> None:
        cases.blocks.update(self._interpreter.visited)
        cases.entered |= self._interpreter.entered

    def _try(self, cases: Cases, style: Style, attempt: int, faults: list[Fault]) -> None:
        kinds = list(enumerate((style.scalars, style.integers, style.floats)))
        try:
            case = self._attempt(style, attempt)
        except Fault as fault:
            faults.append(fault.with_traceback(None))
            self._doubts.update(kinds + kinds[:1] * 2 * isinstance(fault, OutOfSteps))
            return
        if not case.shows_something():
            self._doubts.update(kinds)
            if not cases.found or attempt % 2:  # a few are kept: they must not write or fault
                return
        else:
            for kind in kinds:
                self._doubts[kind] = 0
        cases.found.append(case)
        self._note_coverage(cases)


def may_count(parameter: Argument) -> bool:
    return parameter.type.is_int and not parameter.type.count and parameter.type.bits >= 16


def _require_dense(case: Case) -> None:
    for region in case.memory.buffers:
        low, high = extent(region)
        if high - low > _SPARSE and np.count_nonzero(region.use) < (high - low) // 16:
            raise UndefinedBehaviour("its accesses are spread over megabytes")


def _explanation(faults: list[Fault]) -> str:
    if unsupported := [fault for fault in faults if isinstance(fault, Unsupported)]:
        return f"the reference cannot interpret {unsupported[0]}"
    if not faults:
        return "it returns and stores nothing that is defined"
    commonest = Counter(map(str, faults)).most_common(1)[0][0]
    return f"no input was found on which it has a defined result; mostly, {commonest}"
