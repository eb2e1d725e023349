"""Drops what Python does about negative remainders and indices, where nothing is negative."""

from collections.abc import Collection

from lanefit.analysis.ranges import signed_range
from lanefit.ir.constants import number, signed_number, zero
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import sources


def drop_sign_fixes(body: Body, roots: list[Value], naturals: Collection[Value]) -> None:
    """On the way to the roots from these values, which the steps are held to keep at 0 or more."""
    known = set(naturals)
    for value in list(sources(roots)):
        if not isinstance(value, Instruction) or value.replacement or body.is_invariant(value):
            continue
        if value not in known and not known.isdisjoint(x.resolved() for x in value.operands):
            value.replacement, value.bounds = _simpler(value, naturals), None
            known.add(value.resolved())
    body.evolution.forget()


def _simpler(inst: Instruction, naturals: Collection[Value]) -> Value | None:
    def is_natural(value: Value) -> bool:
        if value.op == "xor":
            return all(is_natural(each.resolved()) for each in value.operands)
        return value in naturals or signed_range(value)[0] >= 0

    def is_zero(value: Value) -> bool:
        is_floor = value.op == "llvm.smin" and value.operands[0] in naturals
        return number(value.operands[1] if is_floor else value) == 0

    x, *others = inst.operands = [each.resolved() for each in inst.operands]
    if inst.op == "icmp" and (inst.predicate, signed_number(others[0])) == ("slt", 0):
        return zero(inst.type) if is_natural(x) else None
    if inst.op == "select" and (number(x) == 0 or all(map(is_zero, others))):
        return zero(inst.type) if is_zero(others[1]) else others[1]
    if inst.op == "and" and 0 in map(number, inst.operands):
        return zero(inst.type)
    if inst.op == "add" and 0 in map(number, inst.operands):
        return others[0] if number(x) == 0 else x
    return x if inst.op == "freeze" and x.op == "zext" and x in naturals else None
