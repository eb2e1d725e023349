"""A function: its signature, and its blocks if it is defined."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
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
    labelled: list[Block] = field(default_factory=list)  # the blocks that a blockaddress names
    # The stack slots that lanefit made, and whether each carries a value round a loop.
    slots: dict[Instruction, bool] = field(default_factory=dict)

    @property
    def data_layout(self) -> DataLayout:
        return self.module.data_layout

    @property
    def is_optimized_for_size(self) -> bool:
        attributes = self.module.attribute_text(self.suffix).split()
        return not {"optsize", "minsize", "optnone"}.isdisjoint(attributes)

    @cached_property
    def calls_setjmp(self) -> bool:
        """Whether a call may return twice, on an edge that the control-flow graph lacks."""
        twice, attributes = self.module.returning_twice, self.module.attribute_text
        return bool(twice) and any(
            getattr(call.callee, "text", "") in twice
            or "returns_twice" in attributes(call.template[-1]).split()
            for call in self.instructions()
            if call.callee and call.template
        )

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def users(self) -> dict[Value, list[Instruction]]:
        """Who uses each value, once for each use. Debug records do not count."""
        users: defaultdict[Value, list[Instruction]] = defaultdict(list)
        for block in self.blocks:
            for inst in block.instructions:
                if inst.op != "#dbg":
                    for operand in inst.operands:
                        users[operand].append(inst)
        users.default_factory = None
        return users

    def forget_names(self) -> None:
        """Those of its instructions, which tell copies of the same code apart."""
        for inst in self.instructions():
            inst.name = ""

    def fingerprint(self) -> Hashable:
        """Equal for functions that differ at most in their own names and their modules."""
        numbers: dict[Value, int] = {
            each: n for n, each in enumerate((*self.arguments, *self.blocks, *self.instructions()))
        }

        def plain(field: object) -> Hashable:
            if isinstance(field, list):
                return tuple([numbers.get(each, each) for each in field])
            return numbers.get(field, field) if isinstance(field, Value) else field

        arguments = [(each.type, each.name, each.attributes) for each in self.arguments]
        instructions = [
            (inst.type, *[(key, plain(field)) for key, field in vars(inst).items()])
            for inst in self.instructions()
        ]
        blocks = [each.name for each in self.blocks]
        return self.prefix, self.result, self.suffix, *arguments, *blocks, *instructions

    def stack_slot(self, type_: Type, align: int, *, carried: bool = False) -> Instruction:
        """A new alloca at the start of the function. Unless it is `carried`, as the home of a phi
        is, each trip of a loop around all its uses must write it before reading it.
        """
        slot = Instruction("alloca", pointer(self.data_layout.stack_space))
        slot.name, slot.subject, slot.align, slot.block = "home", type_, align, self.blocks[0]
        slot.private = not self.calls_setjmp  # to its caller, setjmp changes any memory
        self.slots[slot] = carried
        self.blocks[0].instructions.insert(0, slot)
        return slot
