"""Running sums that start again, or that stop at a limit.

`column = c == '\\n' ? 0 : column + 1` is a scan within segments. `best = max(best + x, 0)` is the
plain running sum, raised by the most that any earlier iteration has lacked of its limit.
"""

from __future__ import annotations

from itertools import permutations
from typing import TYPE_CHECKING

from lanefit.analysis.ranges import is_within, limits, signed_range
from lanefit.ir import build
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.folds import Fold, folded_term, scanned
from lanefit.passes.widen.graph import negation, sources
from lanefit.passes.widen.running import Running, scanned_in_segments

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

_MOST_LANES = 64  # in a step, which bounds its sums
_BEATING = {"llvm.smax": "sgt", "llvm.smin": "slt"}


def read_sum(body: Body, phi: Value) -> Carried | None:
    following = body.flat.phis[phi][1].resolved()
    if phi.type.count or not phi.type.is_int or phi.type.bits not in (8, 16, 32, 64):
        return None
    operands = [each.resolved() for each in following.operands]
    for total, other in permutations(operands[-2:], 2):
        fold = phi not in sources([other, *operands[:-2]]) and folded_term(body, phi, total)
        if not fold or fold[0] != "add":
            continue
        if following.op == "select":
            starts = operands[0] if other is operands[1] else negation(operands[0])
            return _Restarting(body, phi, build.select(starts, other, fold[1]), starts)
        if _cannot_wrap(body, phi, total, fold[1], other):
            return _Limited(body, phi, fold[1], other)
    return None


def read_peak(body: Body, phi: Value) -> Fold | None:
    """LLVM holds the sum against its peak ahead of the limit: `x > peak ? max(x, 0) : peak`."""
    start, following = body.flat.phis[phi]
    if following.op != "select" or phi.type.count:
        return None
    test, limited, otherwise = (each.resolved() for each in following.operands)
    if test.op != "icmp" or _BEATING.get(limited.op) != test.predicate or otherwise is not phi:
        return None
    x, limit = limited.operands
    if list(test.operands) != [x, phi] or not isinstance(limit, Number) or phi in sources([x]):
        return None
    body.requirements.append(build.compare(test.predicate[:2] + "e", start, limit))
    return Fold(body, phi, limited.op, limited)


def _range_of_sums(term: Value) -> tuple[int, int]:
    low, high = signed_range(term)
    return min(0, low) * _MOST_LANES, max(0, high) * _MOST_LANES


def _cannot_wrap(body: Body, phi: Value, total: Value, term: Value, limit: Value) -> bool:
    """Neither the loop's own sum, nor the distance from a step's sums to the limit."""
    start, following = body.flat.phis[phi]
    op, ranges = following.resolved().op, (_range_of_sums(term), signed_range(limit))
    room = limits(phi.type.bits - 1, signed=True)
    if not all(is_within(each, room) for each in ranges):
        return False
    if op in ("llvm.smin", "llvm.smax"):
        return total.op in ("add", "sub") and "nsw" in total.flags and phi in total.operands
    if op != "llvm.umin" or min(ranges)[0] < 0:
        return False
    body.requirements.append(build.compare("ule", start, room[1]))
    return True


class _Sums(Running):
    def __init__(self, body: Body, phi: Value, *inputs: Value) -> None:
        super().__init__(body, phi, *inputs)
        body.carried[self.following.resolved()] = self
        body.most_iterations = min(body.most_iterations, _MOST_LANES)


class _Restarting(_Sums):
    description = "a sum that starts again"

    def _scanned(self, values: Value, starts: Value, before: Value, step: Step) -> Value:
        """A step's own sums take the narrowest lanes. What came before it is added last."""
        sums = _range_of_sums(self.inputs()[0])
        widths = (bits for bits in (8, 16, 32) if is_within(sums, limits(bits, signed=True)))
        bits = min(next(widths, 64), values.type.bits)
        within, has = build.resize(values, bits), build.resize(starts, bits, signed=True)
        within, has = scanned_in_segments(within, has, "add", step)
        within, has = (build.resize(x, values.type.bits, signed=True) for x in (within, has))
        return within + (before & ~has)


class _Limited(_Sums):
    description = "a sum with a limit"

    def _scanned(self, values: Value, limits_: Value, before: Value, step: Step) -> Value:
        op = "llvm.smax" if self.following.resolved().op == "llvm.smax" else "llvm.smin"
        sums = scanned(values, "add", step)
        return sums + scanned(limits_ - sums, op, step).combine(op, before)
