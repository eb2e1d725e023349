"""A case is an input to a function, with all that the reference allows it to do on that input."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.types import StructType, Type, void
from lanefit.ir.values import Block, Instruction
from lanefit.reference import Datum, Interpreter, Lanes, Memory, Region, UndefinedBehaviour
from lanefit.verifier.programs import PAGE


@dataclass
class Case:
    arguments: list[Datum]
    memory: Memory  # as the reference left it; each region also knows its initial bytes
    result: Datum | None
    steps: int = 0  # that the reference took

    def variables(self) -> list[Region]:
        return [each for each in self.memory.globals.values() if each.fill or not each.constant]

    def regions(self) -> list[Region]:
        return self.memory.buffers + self.variables()

    def shows_something(self) -> bool:
        """Whether any bit of the results is settled, so that a run could be wrong."""
        if self.memory.events or any(not each.poisoned().all() for each in leaves(self.result)):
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


def shift_to_page_end(region: Region) -> int:
    """How far to move a buffer so that it ends as near a page's end as its alignment allows."""
    return -extent(region)[1] % PAGE // region.alignment * region.alignment


def observe(
    interpreter: Interpreter, name: str, arguments: list[Datum], memory: Memory, steps: int
) -> Case:
    result = interpreter.call(name, arguments, memory, steps=steps)
    case = Case(
        arguments, memory, _without_local_addresses(result, memory), steps - interpreter.steps_left
    )
    attributes = interpreter.module.attribute_text(interpreter.function(name).suffix)
    effects = re.search(r"\bmemory\((.*?)\)", attributes)
    if effects and "write" not in effects[1] and any(r.written.any() for r in case.regions()):
        raise UndefinedBehaviour(f"it stores, although it is marked {effects[0]}")
    return case


def _without_local_addresses(result: Datum | None, memory: Memory) -> Datum | None:
    if isinstance(result, tuple):
        return tuple(_without_local_addresses(each, memory) or () for each in result)
    if result and result.type.is_pointer:
        return result.spoiled(memory.expose(result.bits))
    return result
