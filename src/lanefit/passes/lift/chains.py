"""Rebuilds vector operations from a vector that is assembled lane by lane.

The languages that users write in have no run-time shuffle, so a table lookup arrives as one
extract and one insert for each lane, often with a little arithmetic on each index.
"""

from collections.abc import Sequence

from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import is_poison, poison, vector_of
from lanefit.ir.types import i1, vector
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_DEEPEST = 32
_SAFE = opcodes.BINARY - opcodes.DIVISIONS - {"frem"} | traits.INTEGER_EXTREMES
_SAFE |= {"zext", "sext", "trunc", "select", "icmp", "freeze"}
_WITH_A_FLAG = frozenset({"llvm.abs", "llvm.ctlz", "llvm.cttz"})  # their last operand stays scalar
_OF_REAL_LANES = _SAFE.union(
    opcodes.DIVISIONS | traits.SATURATING | traits.FLOAT_EXTREMES | traits.ROUNDINGS | _WITH_A_FLAG,
    "fneg fcmp bitcast fptrunc fpext fptoui fptosi uitofp sitofp".split(),
    map(
        "llvm.{}".format, "fabs sqrt copysign fma fmuladd ctpop bswap bitreverse fshl fshr".split()
    ),
)


@RULES.on(portable.BUILD)
def lookup_from_extracts(inst: Instruction, context: Rewriter) -> Value | None:
    if inst.type.count < 2 or not _reaches_a_lookup(inst.operands):
        return None
    return Columns().vector_of(inst.operands)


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


class Columns:
    """Finds the vector operations of which some scalar expressions are the lanes."""

    def __init__(self, *, every_lane_runs: bool = False) -> None:
        self._ops = _OF_REAL_LANES if every_lane_runs else _SAFE
        self._known: dict[tuple[Value, ...], Value | None] = {}

    def vector_of(self, scalars: Sequence[Value], depth: int = _DEEPEST) -> Value | None:
        """A vector of these scalars that costs less than inserting each, if there is one."""
        if (key := tuple(scalars)) not in self._known:
            self._known[key] = self._search(scalars, depth)
        return self._known[key]

    def _search(self, scalars: Sequence[Value], depth: int) -> Value | None:
        real = [each for each in scalars if not is_poison(each)]
        if len(constants := [x for x in scalars if isinstance(x, Constant)]) == len(scalars):
            return vector_of(constants)
        first, type_ = real[0], vector(len(scalars), real[0].type)
        if real.count(first) == len(real):
            return build.splat(first, len(scalars))
        if not (depth and isinstance(first, Instruction) and all(_alike(first, x) for x in real)):
            return None

        def column(position: int) -> Value | None:
            missing = poison(first.operands[position].type)
            operands = [each.operands[position] if each.op else missing for each in scalars]
            return self.vector_of(operands, depth - 1)

        if first.op == "extractelement" and first.operands[0].type.count:
            if all(isinstance(each.operands[1], Number) for each in real):
                return build.from_scalars(scalars)  # which becomes a shuffle
            table = first.operands[0]
            indices = column(1) if all(each.operands[0] == table for each in real) else None
            return indices and build.portable(portable.LOOKUP, type_, indices, table)
        if first.op not in self._ops or not first.type.bits or first.operands[0].type.count:
            return None
        if traits.may_trap(first) and len(real) < len(scalars):
            return None
        operands = []
        for position in range(1 if first.op in _WITH_A_FLAG else len(first.operands)):
            if not (operand := column(position)):
                return None
            operands.append(operand)
        operands += [Number(i1, 0)] * (first.op in _WITH_A_FLAG)
        return Instruction(first.op, type_, operands, predicate=first.predicate)


def _alike(one: Value, other: Value) -> bool:
    if (one.op, one.predicate) != (other.op, other.predicate):
        return False
    constant_lanes = one.op == "extractelement" and isinstance(one.operands[1], Number)
    return constant_lanes or all(
        x.type is y.type for x, y in zip(one.operands, other.operands, strict=True)
    )
