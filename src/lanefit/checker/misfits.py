"""Finds the vectors that do not fit a target, and tells which of them have to stay."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lanefit.intrinsics import table
from lanefit.ir import edit, opcodes
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Argument, Constant, Instruction, Value
from lanefit.layout.layout import Policy

ABI, ORDERED, INTRINSIC = "ABI glue", "a volatile or atomic access", "a target's intrinsic"
_PACKING = frozenset({"extractelement", "insertelement", "extractvalue", "insertvalue"})


class Misfit(NamedTuple):
    type: Type
    instruction: Instruction | None  # None for the function's signature
    excuse: str  # why it has to stay; empty if it need not


def why_not(type_: Type, policy: Policy, lane_bits: int) -> str:
    if not policy.holds(type_):
        return f"there are no vectors of {type_.element}"
    if type_.count * max(lane_bits, 8) > policy.target.register_bits:
        return f"a register has {policy.target.register_bits} bits"
    return f"there are no vectors of {type_.count} lanes"


def find_misfits(function: Function, policy: Policy) -> Iterator[Misfit]:
    """Each type once for the signature, and once for each instruction that makes or takes it."""

    @cache
    def unfit(type_: Type) -> tuple[Type, ...]:
        lane_bits = function.data_layout.lane_bits
        return tuple(each for each in type_.vectors() if not policy.fits(each, lane_bits(each)))

    def among(*types: Type) -> list[Type]:
        return list(dict.fromkeys(each for type_ in types for each in unfit(type_)))

    for type_ in among(function.result, *(each.type for each in function.arguments)):
        yield Misfit(type_, None, ABI)
    involved = {
        inst: found
        for inst in function.instructions()
        if inst.op != "#dbg" and (found := among(inst.type, *(x.type for x in inst.operands)))
    }
    excuses = _excuses(function, involved, {x for x in involved if unfit(x.type)})
    for inst, found in involved.items():
        yield from (Misfit(type_, inst, excuses.get(inst, "")) for type_ in found)


def _excuses(
    function: Function, involved: dict[Instruction, list[Type]], wide: set[Instruction]
) -> dict[Value, str]:
    """A call, a return or an ordered access needs the whole vector. So does the glue that cuts
    what they give into pieces, or joins pieces for them.
    """
    users = function.users()
    given: dict[Value, str] = dict.fromkeys(function.arguments, ABI)
    given |= {inst: excuse for inst in involved if (excuse := _needs_whole(inst, function))}
    needed = dict(given)
    glue = [inst for inst in involved if _only_packs(inst)]
    for inst in glue:
        if inst.op != "shufflevector" or inst not in wide:
            whole = inst.operands[0]
            alone = all(isinstance(each, Constant) for each in inst.operands[1:])
            if alone and whole in given and not inst.op.startswith("insert"):
                given[inst] = given[whole]
    for inst in reversed(glue):
        ends = [needed.get(user, "") for user in users.get(inst, ())]
        if inst in wide and ends and all(ends):
            needed[inst] = ends[0]
    return needed | given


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
    block = function.blocks[0]
    calls = (inst.operands[0] for inst in block.instructions if inst.op == "call")
    return any(getattr(callee, "text", "").startswith("@lanefit.body.") for callee in calls)


def _only_packs(inst: Instruction) -> bool:
    """Whether lanes only go into or out of a larger value, in their order and to fixed places."""
    if inst.op == "freeze":
        return True
    if inst.op == "shufflevector":
        lanes = [lane for lane in inst.indices if lane >= 0]
        return lanes == sorted(set(lanes))
    return inst.op in _PACKING and ("value" in inst.op or isinstance(inst.operands[-1], Constant))
