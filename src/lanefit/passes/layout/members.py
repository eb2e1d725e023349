"""How an instruction takes part in a web."""

from lanefit.ir import portable, traits
from lanefit.ir.values import Instruction, Value

NARROWING = ("trunc", portable.NARROW, portable.HIGH_HALF)
ALIGNED = (traits.READS | traits.WRITES) - {"load"} | {"phi"}


def lane_operands(inst: Instruction) -> list[Value]:
    """The operands whose lanes line up with the instruction's own."""
    if inst.op == portable.LOOKUP:
        return inst.operands[:1]
    if inst.op == "extractvalue" or inst.op in ALIGNED or traits.is_lanewise(inst):
        return [each for each in inst.operands if each.type.holds_vector]
    return inst.operands[:1] if inst.op == "insertelement" else []


def takes_in_order(user: Instruction) -> bool:
    """Whether lanes leave their web here, for an operation that minds where each one is."""
    return not lane_operands(user) and (user.op not in traits.REDUCTIONS or traits.is_ordered(user))
