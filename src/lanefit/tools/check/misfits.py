"""Finds the vectors that do not fit a target, and tells which of them have to stay."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lanefit.intrinsics import table
from lanefit.ir import edit, opcodes
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Argument, Constant, Instruction, Symbol, Value
from lanefit.targets.target import Target

ABI, ORDERED, INTRINSIC = "ABI glue", "a volatile or atomic access", "a target's intrinsic"
_INTERNAL = re.compile(r"\b(?:internal|private)\b")


class Misfit(NamedTuple):
    type: Type
    instruction: Instruction | None  # None for a function's signature, or for a global
    excuse: str = ""  # why it has to stay; empty if it need not


class Misfits:
    def __init__(self, target: Target, data_layout: DataLayout) -> None:
        self._target, self._lane_bits = target, data_layout.lane_bits
        # Elsewhere a type that only describes memory is never put in a register.
        self.types_memory = target.family == "spirv"

    def within(self, *types: Type | None) -> list[Type]:
        vectors = dict.fromkeys(each for type_ in types if type_ for each in type_.vectors())
        return [each for each in vectors if not self._target.fits(each, self._lane_bits(each))]

    def reason(self, type_: Type) -> str:
        if not self._target.holds(type_):
            return f"there are no vectors of {type_.element}"
        if type_.count * max(self._lane_bits(type_), 8) > self._target.register_bits:
            return f"a register has {self._target.register_bits} bits"
        return f"there are no vectors of {type_.count} lane{'s' * (type_.count > 1)}"

    def of(self, function: Function) -> Iterator[Misfit]:
        """Each type once for the signature, and once for each instruction that involves it."""
        must_change = self.types_memory and _INTERNAL.search(function.prefix)
        for type_ in self.within(function.result, *(each.type for each in function.arguments)):
            yield Misfit(type_, None, "" if must_change else ABI)
        involved = {}
        for inst in function.instructions():
            subject = inst.subject if self.types_memory else None
            operands = (each.type for each in inst.operands if inst.op != "#dbg")
            if found := self.within(inst.type, subject, *operands):
                involved[inst] = found
        excuses = self._excuses(function, involved)
        for inst, found in involved.items():
            yield from (Misfit(type_, inst, excuses.get(inst, "")) for type_ in found)

    def _excuses(self, function: Function, involved: Collection[Instruction]) -> dict[Value, str]:
        """A call, a return or an ordered access needs the whole vector. So does the glue that
        cuts what they give into pieces, or joins pieces for them.
        """
        cutting: dict[Value, str] = dict.fromkeys(function.arguments, ABI)
        cutting |= {inst: excuse for inst in involved if (excuse := _needs_whole(inst, function))}
        joining, users = dict(cutting), function.users()
        glue = list(filter(_only_packs, involved))
        for inst in glue:
            whole, *others = inst.operands
            takes_a_part = inst.op == "extractvalue" or not self.within(inst.type)
            if takes_a_part and whole in cutting and all(isinstance(x, Constant) for x in others):
                cutting[inst] = cutting[whole]
        for inst in reversed(glue):
            ends = [joining.get(user, "") for user in users.get(inst, ())]
            if ends and all(ends) and self.within(inst.type):
                joining[inst] = ends[0]
        return joining | cutting


def _needs_whole(inst: Instruction, function: Function) -> str:
    if inst.op.startswith("ordered.") or inst.op in ("atomicrmw", "cmpxchg"):
        return ORDERED
    if table.belongs_to_a_target(inst.op):
        return INTRINSIC
    if inst.op == "phi" and not edit.can_split_phi(inst):  # Windows' exception dispatch
        return ABI
    if inst.op in opcodes.CALLS or inst.op in ("ret", "va_arg"):
        return ABI
    return ABI if inst.op in ("load", "store") and _is_handover(inst, function) else ""


def _is_handover(access: Instruction, function: Function) -> bool:
    """Whether it is how a thunk passes a vector between functions with different features."""
    if function.name.startswith("lanefit.call."):
        return isinstance(access.operands[-1], Argument)
    return access.operands[-1].op == "alloca" and any(
        isinstance(inst.callee, Symbol) and inst.callee.text.startswith("@lanefit.body.")
        for inst in function.blocks[0].instructions
    )


def _only_packs(inst: Instruction) -> bool:
    """Whether lanes only go into or out of a larger value, in their order and to fixed places."""
    if inst.op == "shufflevector":
        lanes = [lane for lane in inst.indices if lane >= 0]
        return lanes == sorted(set(lanes))
    if inst.op in ("extractelement", "insertelement"):
        return isinstance(inst.operands[-1], Constant)
    return inst.op in ("extractvalue", "insertvalue", "freeze")
