"""Finds inputs on which a function is well defined, and what it may do on them."""

from __future__ import annotations

import random
import re
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.types import StructType, Type, void
from lanefit.ir.values import Block, Instruction, Number
from lanefit.reference import (
    Datum,
    Fault,
    Interpreter,
    Lanes,
    Memory,
    OutOfSteps,
    Region,
    UndefinedBehaviour,
    Unsupported,
)
from lanefit.reference.lanes import splat
from lanefit.reference.memory import BUFFER_LEAD
from lanefit.reference.promises import Promises
from lanefit.verifier.inputs import FLOATS, INTEGERS, SCALARS, Inputs, Style

_ATTEMPTS_A_CASE = 4
_STEPS_A_CASE = 2_000  # besides a few passes over the function
_LONG_RUN = 1_000_000  # allowed when no input ends sooner
_SPARSE = 1 << 20
_UNIQUE = re.compile(r"\b(?:noalias|sret|byval)\b")
_UNCALLABLE = re.compile(
    r"\b(?:inalloca|preallocated|swifterror|available_externally|x86_intrcc)\b"
)


@dataclass
class Case:
    arguments: list[Datum]
    memory: Memory  # as the reference left it; each region also knows its initial bytes
    result: Datum | None

    def variables(self) -> list[Region]:
        return [each for each in self.memory.globals.values() if each.fill or not each.constant]

    def regions(self) -> list[Region]:
        return self.memory.buffers + self.variables()

    def shows_something(self) -> bool:
        """Whether any bit of the results is settled, so that a run could be wrong."""
        if any(not lanes.poisoned().all() for lanes in leaves(self.result)):
            return True
        return any((each.poison[each.written] != 0xFF).any() for each in self.regions())


@dataclass
class Cases:
    """A function's cases, or why it has none."""

    name: str
    function: Function
    found: list[Case] = field(default_factory=list)
    obstacle: str = ""
    blocks: set[Block] = field(default_factory=set)  # those that some case ran, callees' too
    entered: set[str] = field(default_factory=set)  # the functions that some case ran

    def instructions(self) -> Iterator[Instruction]:
        return (inst for block in self.blocks for inst in block.instructions)

    def hold_in(self, layout: DataLayout) -> bool:
        """Whether the cases would come out the same under that data layout."""
        own = self.function.data_layout
        if own is layout:
            return True
        if not self.found or own.big_endian != layout.big_endian:
            return False
        if any(case.memory.globals or case.memory.addresses_matter for case in self.found):
            return False
        if any("byval" in each.attributes for each in self.function.arguments):
            return False
        types = {_laid_out(inst) for inst in self.instructions()}
        return all(_shape(own, each) == _shape(layout, each) for each in types)


def _laid_out(inst: Instruction) -> Type:
    """The type whose size matters to an instruction."""
    if "store" in inst.op or "scatter" in inst.op:
        return inst.operands[0].type
    return inst.subject or (inst.type if "load" in inst.op or "gather" in inst.op else void)


def _shape(layout: DataLayout, type_: Type) -> Hashable:
    offsets = tuple(layout.field_offsets(type_)) if isinstance(type_, StructType) else ()
    return layout.size(type_), offsets, tuple(_shape(layout, each) for each in type_.members())


def leaves(datum: Datum | None) -> Iterator[Lanes]:
    if isinstance(datum, Lanes):
        yield datum
    else:
        for each in datum or ():
            yield from leaves(each)


def extent(region: Region) -> tuple[int, int]:
    """The addresses from the first to the last byte that a machine may access."""
    used = np.flatnonzero(region.use)
    ends = [region.start + int(used[0]), region.start + int(used[-1]) + 1] if len(used) else []
    ends += region.promised
    return (min(ends), max(ends)) if ends else (region.address, region.address)


def why_uncallable(function: Function) -> str:
    words = " ".join([function.prefix, *(each.attributes for each in function.arguments)])
    if function.variadic:
        return "it has variable arguments"
    return f"it uses {special[0]}" if (special := _UNCALLABLE.search(words)) else ""


def observe(
    interpreter: Interpreter, name: str, arguments: list[Datum], memory: Memory, steps: int
) -> Case:
    result = interpreter.call(name, arguments, memory, steps=steps)
    return Case(arguments, memory, _without_local_addresses(result, memory))


def _without_local_addresses(result: Datum | None, memory: Memory) -> Datum | None:
    if isinstance(result, tuple):
        return tuple(_without_local_addresses(each, memory) or () for each in result)
    if result and result.type.is_pointer:
        return result.spoiled(memory.expose(result.bits))
    return result


class Search:
    """Tries styles of input in turn, and soon gives up those that the function is undefined on."""

    def __init__(self, interpreter: Interpreter, name: str, seed: int) -> None:
        self._interpreter, self._name = interpreter, name
        self.function = function = interpreter.function(name)
        self._seed = [seed % (1 << 64), zlib.crc32(name.encode())]
        self._random = random.Random(str(self._seed))
        self._promises = [Promises.of(each.attributes) for each in function.arguments]
        numbers = {
            operand.value
            for inst in function.instructions()
            for operand in inst.operands
            if isinstance(operand, Number) and operand.type.is_int
        }
        self._constants = sorted({n + step for n in numbers for step in (-1, 0, 1)})
        self._sharers = self._pointers_that_may_overlap()
        self._alignment, self._reach = 1, 0  # the greatest so far, to choose overlaps by
        self._doubts: Counter[tuple[int, str]] = Counter()
        size = sum(1 + inst.type.count // 512 for inst in function.instructions())
        self._steps = _STEPS_A_CASE + 6 * size

    def _pointers_that_may_overlap(self) -> list[int]:
        """None if alias metadata, or a callee's parameters, might promise otherwise."""
        texts = {name: each.text for name, each in self._interpreter.definitions.items()}
        own = texts[self._name]
        callees = [text for name, text in texts.items() if name != self._name and name in own]
        text = "".join([own, *callees])
        if len(set(re.findall(r"!tbaa !\d+", text))) > 1 or re.search("!noalias|!invariant", text):
            return []
        if any(_UNIQUE.search(callee.partition("\n")[0]) for callee in callees):
            return []
        return [
            place
            for place, each in enumerate(self.function.arguments)
            if each.type.is_pointer and not each.type.count and not _UNIQUE.search(each.attributes)
        ]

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
        return Inputs(self.function.data_layout, style, [*self._seed, attempt], self._constants)

    def arguments(
        self, inputs: Inputs, given: Mapping[int, Datum] | None = None, *, overlap: bool = False
    ) -> list[Datum]:
        values = dict(given or {})
        if overlap and len(self._sharers) > 1:
            group = self._random.sample(self._sharers, self._random.randint(2, len(self._sharers)))
            address = inputs.buffer(f"%{self.function.arguments[group[0]].name}").address
            for place in group:
                offset = self._overlap() if place != group[0] else 0
                values[place] = splat(self.function.arguments[place].type, address + offset)
        return [
            values[n] if n in values else inputs.argument(each.type, f"%{each.name}", promises)
            for n, (each, promises) in enumerate(
                zip(self.function.arguments, self._promises, strict=True)
            )
        ]

    def _overlap(self) -> int:
        """Zero, a few elements, or anything up to the size of the buffers, either way."""
        most = max(1, min(self._reach, BUFFER_LEAD // 4) // self._alignment)
        steps = self._random.choice(
            [0, 1, self._random.randint(1, min(most, 16)), self._random.randint(1, most)]
        )
        return self._random.choice([-1, 1]) * steps * self._alignment

    def _attempt(self, style: Style, attempt: int, steps: int) -> Case:
        inputs = self.inputs(style, attempt)
        with np.errstate(all="ignore"):
            arguments = self.arguments(inputs, overlap=attempt % 3 == 2)
        case = observe(self._interpreter, self._name, arguments, inputs.memory, steps)
        for region in case.memory.buffers:
            low, high = extent(region)
            if high - low > _SPARSE and np.count_nonzero(region.use) < (high - low) // 16:
                raise UndefinedBehaviour("its accesses are spread over megabytes")
            self._alignment = max(self._alignment, region.alignment)
            self._reach = max(self._reach, high - low)
        return case

    def run(self, wanted: int, on_case: Callable[[int], None]) -> Cases:
        cases = Cases(self._name, self.function, obstacle=why_uncallable(self.function))
        if cases.obstacle:
            return cases
        faults: list[Fault] = []
        budget = wanted * self._steps
        for attempt in count():
            found = len(cases.found)
            if found == wanted or attempt >= max(32, wanted * _ATTEMPTS_A_CASE):
                break
            timeouts = sum(isinstance(fault, OutOfSteps) for fault in faults)
            if not found and (timeouts > 4 or sum(isinstance(f, Unsupported) for f in faults) > 5):
                break
            if budget < 0 and found >= 3:
                break
            style = self._style(attempt)
            if not found and timeouts >= 3:
                self._steps, style = _LONG_RUN, Style("few", "few", "ordinary")
            self._try(cases, style, attempt, faults)
            budget -= self._steps - self._interpreter.steps_left
            on_case(len(cases.found))
        if not cases.found:
            cases.obstacle = _explanation(faults)
        return cases

    def _try(self, cases: Cases, style: Style, attempt: int, faults: list[Fault]) -> None:
        kinds = list(enumerate((style.scalars, style.integers, style.floats)))
        try:
            case = self._attempt(style, attempt, self._steps)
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
        cases.blocks |= self._interpreter.visited
        cases.entered |= self._interpreter.entered


def _explanation(faults: list[Fault]) -> str:
    if unsupported := [fault for fault in faults if isinstance(fault, Unsupported)]:
        return f"the reference cannot interpret {unsupported[0]}"
    if not faults:
        return "it returns and stores nothing that is defined"
    commonest = Counter(map(str, faults)).most_common(1)[0][0]
    return f"no input was found on which it has a defined result; mostly, {commonest}"
