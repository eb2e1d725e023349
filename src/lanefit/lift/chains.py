"""Rebuilds vector operations from a vector that is assembled lane by lane.

The languages that users write in have no run-time shuffle, so a table lookup arrives as one
extract and one insert for each lane, often with a little arithmetic on each index.
"""

from collections.abc import Sequence

from lanefit.intrinsics import portable, traits
from lanefit.ir import build, opcodes
from lanefit.ir.constants import is_poison, poison, vector_of
from lanefit.ir.types import vector
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.rewrite import Rewriter, Rules

RULES = Rules()
_DEEPEST = 8
_SAFE = opcodes.BINARY - opcodes.DIVISIONS - {"frem"} | traits.INTEGER_EXTREMES
_SAFE |= {"zext", "sext", "trunc", "select", "icmp", "freeze"}


@RULES.on(portable.BUILD)
def lookup_from_extracts(inst: Instruction, context: Rewriter) -> Value | None:
    if inst.type.count < 2 or not _reaches_a_lookup(inst.operands):
        return None
    return _as_vector(inst.operands, _DEEPEST)


def _is_indexed(scalar: Value) -> bool:
    is_extract = scalar.op == "extractelement" and scalar.operands[0].type.count > 0
    return is_extract and not isinstance(scalar.operands[1], Constant)


def _reaches_a_lookup(scalars: Sequence[Value]) -> bool:
    level = [next((each for each in scalars if not is_poison(each)), scalars[0])]
    for _ in range(3):
        if any(map(_is_indexed, level)):
            return True
        level = [operand for each in level if each.op in _SAFE for operand in each.operands]
    return False


def _as_vector(scalars: Sequence[Value], depth: int) -> Value | None:
    """A vector of these scalars that costs less than inserting each, if there is one."""
    real = [each for each in scalars if not is_poison(each)]
    if len(constants := [each for each in scalars if isinstance(each, Constant)]) == len(scalars):
        return vector_of(constants)
    first, type_ = real[0], vector(len(scalars), real[0].type)
    if real.count(first) == len(real):
        return build.splat(first, len(scalars))
    if not (depth and isinstance(first, Instruction) and all(_alike(first, each) for each in real)):
        return None

    def column(position: int) -> Value | None:
        missing = poison(first.operands[position].type)
        return _as_vector(
            [each.operands[position] if each.op else missing for each in scalars], depth - 1
        )

    if first.op == "extractelement" and first.operands[0].type.count:
        if all(isinstance(each.operands[1], Number) for each in real):
            return build.from_scalars(scalars)  # which becomes a shuffle
        table = first.operands[0]
        indices = column(1) if all(each.operands[0] == table for each in real) else None
        return indices and build.portable(portable.LOOKUP, type_, indices, table)
    if first.op not in _SAFE or not first.type.bits:
        return None
    operands = []
    for position in range(len(first.operands)):
        if not (operand := column(position)):
            return None
        operands.append(operand)
    return Instruction(first.op, type_, operands, predicate=first.predicate)


def _alike(one: Value, other: Value) -> bool:
    if (one.op, one.predicate) != (other.op, other.predicate):
        return False
    constant_lanes = one.op == "extractelement" and isinstance(one.operands[1], Number)
    return constant_lanes or all(
        x.type is y.type for x, y in zip(one.operands, other.operands, strict=True)
    )
