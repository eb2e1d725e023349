"""Puts the operands that may be swapped into one order, so that the spelling cannot matter."""

from lanefit.ir import opcodes, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Constant, Instruction, Value

_SWAPPABLE = traits.SWAPPABLE | opcodes.COMPARES


def order_operands(function: Function) -> None:
    ranks: dict[Value, int] = {
        value: rank for rank, value in enumerate((*function.arguments, *function.instructions()))
    }
    for inst in function.instructions():
        if inst.op in _SWAPPABLE and _is_reversed(inst, ranks):
            inst.operands.reverse()
            inst.predicate = opcodes.mirrored(inst.predicate)


def _is_reversed(inst: Instruction, ranks: dict[Value, int]) -> bool:
    """A constant goes last, and an ordering of vectors is a less-than.

    The later value goes first in a scalar compare, where it is a loop's counter, and on floats,
    where it is the one that SSE can overwrite. Elsewhere the earlier one does.
    """
    x, y = inst.operands
    if isinstance(x, Constant) or isinstance(y, Constant):
        return not isinstance(y, Constant)
    if inst.type.count and inst.predicate.endswith(("lt", "le", "gt", "ge")):
        return inst.predicate.endswith(("gt", "ge"))
    first, second = ranks.get(x, 0), ranks.get(y, 0)
    is_scalar_compare = inst.op in opcodes.COMPARES and not inst.type.count
    return first < second if is_scalar_compare or inst.type.is_float else first > second
