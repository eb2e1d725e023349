"""Counters that only fall short of their stride at their limit.

Rust's `0..=n` adds `i < n`, and its `chunks(4)` takes `min(left, 4)`. The steps assume the full
stride, and are bounded by the test that gives it.
"""

from lanefit.ir import build
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.exits import alternatives, bound_while


def assume_full_strides(body: Body) -> None:
    evolution = body.evolution
    for phi, (_, following) in body.flat.phis.items():
        if phi in evolution.counters or following.op not in ("add", "sub"):
            continue
        terms = [each.resolved() for each in following.operands if each.resolved() is not phi]
        if len(terms) != 1 or not (found := _full_stride(terms[0], phi)):
            continue
        stride, test, holds = found
        (term,) = terms
        assert isinstance(term, Instruction)
        term.replacement = stride
        evolution.find_counters()
        if bound := bound_while(body, test, holds=holds):
            body.bounds.append(bound)
        else:
            term.replacement = None
            evolution.find_counters()


def _full_stride(term: Value, phi: Value) -> tuple[Value, Value, bool] | None:
    """The stride, with a test on the phi and the outcome that it needs."""
    operands = [each.resolved() for each in term.operands]
    if term.op in ("llvm.umin", "llvm.smin") and operands[0] is phi:
        test = build.compare(f"{term.op[-4]}ge", *operands)
        return (operands[1], test, True) if isinstance(operands[1], Number) else None
    if term.op == "zext" and operands[0].type is i1:
        (test, stops_if), *others = alternatives(operands[0], False)
        if not others and phi in (each.resolved() for each in test.operands):
            return Number(term.type, 1), test, not stops_if
    return None
