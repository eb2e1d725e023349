"""Evaluates integer operations on constants."""

import operator
from collections.abc import Callable

from lanefit.ir import opcodes
from lanefit.ir.constants import is_poison, is_undefined, lanes_of, number, poison, vector_of
from lanefit.ir.edit import is_detached
from lanefit.ir.types import Type
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()

_UNSIGNED: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "udiv": operator.floordiv,
    "urem": operator.mod,
    "llvm.umin": min,
    "llvm.umax": max,
    "zext": int,
    "trunc": int,
    "lane.any_extend": int,
    "eq": operator.eq,
    "ne": operator.ne,
    **{f"u{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}
_SIGNED: dict[str, Callable[..., int]] = {
    "ashr": operator.rshift,
    "llvm.smin": min,
    "llvm.smax": max,
    "sext": int,
    **{f"s{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}


def _evaluate(op: str, type_: Type, operands: tuple[Value, ...]) -> Constant | None:
    if any(map(is_poison, operands)):
        return poison(type_)
    if len(operands) == 1 and is_undefined(operands[0]):
        return Number(type_, 0)
    known = [each for each in operands if isinstance(each, Number)]
    if len(known) < len(operands):
        return None
    if op in opcodes.SHIFTS and known[1].value >= type_.bits:
        return None
    if op in opcodes.DIVISIONS and not known[1].value:
        return None
    if op in _SIGNED:
        return Number(type_, _SIGNED[op](*(each.signed for each in known)))
    return Number(type_, _UNSIGNED[op](*(each.value for each in known)))


@RULES.on("icmp", *_UNSIGNED, *_SIGNED)
def fold_constants(inst: Instruction, context: Rewriter) -> Value | None:
    return folded(inst)


def evaluated(value: Value) -> Number | None:
    """The number that a short detached expression comes to, if it is made of numbers."""
    if not isinstance(value, Instruction) or not is_detached(value):
        return value if isinstance(value, Number) else None
    operands: list[Value] = []
    for each in map(evaluated, value.operands):
        if not each:
            return None
        operands.append(each)
    if value.op == "select":
        return evaluated(operands[1] if number(operands[0]) else operands[2])
    result = folded(value.remade(value.type, operands))
    return result if isinstance(result, Number) else None


def folded(inst: Instruction) -> Constant | None:
    if inst.op != "icmp" and inst.op not in _UNSIGNED and inst.op not in _SIGNED:
        return None
    if not all(isinstance(operand, Constant) for operand in inst.operands):
        return None
    if not inst.type.bits:  # a scalable vector
        return None
    op = inst.predicate if inst.op == "icmp" else inst.op
    if (uniform := _evaluate(op, inst.type, tuple(inst.operands))) or not inst.type.count:
        return uniform
    columns = zip(*(lanes_of(operand) or () for operand in inst.operands), strict=False)
    lanes = [lane for each in columns if (lane := _evaluate(op, inst.type.element, each))]
    return vector_of(lanes) if len(lanes) == inst.type.count else None
