"""A function: its signature, and its blocks if it is defined."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import Type, pointer, void
from lanefit.ir.values import Argument, Block, Instruction, Value

if TYPE_CHECKING:
    from lanefit.ir.module import Module


@dataclass(eq=False)
class Function:
    module: Module
    name: str = ""  # as written, with its quotes if it has any
    prefix: str = "define"  # the header's text before the result type
    result: Type = void
    arguments: list[Argument] = field(default_factory=list)
    variadic: bool = False
    suffix: str = ""  # the header's text after the arguments
    blocks: list[Block] = field(default_factory=list)

    @property
    def data_layout(self) -> DataLayout:
        return self.module.data_layout

    @property
    def is_optimized_for_size(self) -> bool:
        attributes = self.module.attribute_text(self.suffix).split()
        return not {"optsize", "minsize", "optnone"}.isdisjoint(attributes)

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def users(self) -> dict[Value, list[Instruction]]:
        """Who uses each value, once for each use. Debug records do not count."""
        users: dict[Value, list[Instruction]] = {}
        for inst in self.instructions():
            if inst.op != "#dbg":
                for operand in inst.operands:
                    users.setdefault(operand, []).append(inst)
        return users

    def stack_slot(self, type_: Type, align: int) -> Instruction:
        """A new alloca at the start of the function."""
        slot = Instruction("alloca", pointer(self.data_layout.stack_space))
        slot.name, slot.subject, slot.align, slot.block = "home", type_, align, self.blocks[0]
        slot.private = True
        self.blocks[0].instructions.insert(0, slot)
        return slot
