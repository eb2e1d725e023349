"""Sums whose terms can be added as integers, in any order, and joined to the first value last.

A sum of doubles that are all whole numbers, as in the mean of some bytes, is not rounded before it
reaches 2**53. A sum that is reduced modulo some number in each iteration need only be at the end.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.analysis.evolution import ITERATION, variable
from lanefit.analysis.ranges import limits, signed_range, unsigned_range
from lanefit.ir import build
from lanefit.ir.constants import signed_number
from lanefit.ir.types import f64, i64, precision
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.folds import Fold, Reduction, folded_term
from lanefit.passes.widen.graph import sources

if TYPE_CHECKING:
    from lanefit.passes.widen.entry import Entry
    from lanefit.passes.widen.step import Step

_HALF = 1 << 52  # of the exact range, for the first value; the other half is for the terms
_LARGEST_TERM = 1 << 32  # which leaves room for a million iterations
_DEEPEST = 4
_ON_INTEGERS = {"fadd": "add", "fsub": "sub", "fmul": "mul"}


class _InIntegers(Carried):
    has_lanes = False

    def __init__(self, body: Body, phi: Value, term: Value) -> None:
        super().__init__(body, phi)
        total = build.phi(i64)
        body.flat.phis[total] = Number(i64, 0), total + term
        self._sum = Reduction(Fold(body, total, "add", term))
        del body.flat.phis[total]
        largest = max(1, *map(abs, signed_range(term)))
        most = limits(body.evolution.index_type.bits, signed=True)[1]
        body.rely_on(variable(ITERATION).given(0, min(most, _HALF // largest - 1)))

    def inputs(self) -> list[Value]:
        return self._sum.inputs()

    def most_iterations(self, width: int) -> int:
        return self._sum.most_iterations(width)

    def initial(self, entry: Entry) -> Value:
        return Number(i64, 0)

    def enter(self, scalar: Value, width: int) -> Value:
        return self._sum.enter(scalar, width)

    def leave(self, scalar: Value, state: Value) -> Value:
        return self._sum.leave(scalar, state)

    def advance(self, step: Step) -> Value:
        return self._sum.combine(step.states[self.phi], step.lanes(self.inputs()[0]))


class ExactSum(_InIntegers):
    description = "an exact sum"

    def __init__(self, body: Body, phi: Value, term: Value) -> None:
        super().__init__(body, phi, term)
        is_small = build.compare("olt", build.absolute(self.start), _HALF)
        whole = build.cast("fptosi", build.select(is_small, self.start, 1), i64)
        again = build.as_integers(build.cast("sitofp", whole, f64))  # -0 does not come back
        body.requirements.append(build.compare("eq", again, build.as_integers(self.start)))

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        return entry.first(self.start) + build.cast("sitofp", scalar, f64)


class ModularSum(_InIntegers):
    description = "a modular sum"

    def __init__(self, body: Body, phi: Value, term: Value, modulus: int) -> None:
        super().__init__(body, phi, build.resize(term, 64))
        self._modulus = modulus
        body.requirements.append(build.compare("ult", self.start, modulus))

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        total = build.resize(entry.first(self.start), 64) + scalar
        return build.resize(total.combine("urem", self._modulus), self.phi.type.bits)


def read_modular_sum(body: Body, phi: Value) -> ModularSum | None:
    following = body.flat.phis[phi][1].resolved()
    if following.op not in ("srem", "urem") or phi.type.count or phi.type.bits > 64:
        return None
    total, modulus = following.operands[0].resolved(), signed_number(following.operands[1]) or 0
    fold = 0 < modulus <= _HALF and folded_term(body, phi, total)
    if not fold or fold[0] != "add":
        return None
    largest = unsigned_range(fold[1])[1]
    cannot_wrap = modulus - 1 + largest <= limits(phi.type.bits, signed=following.op == "srem")[1]
    is_short = cannot_wrap and largest <= _LARGEST_TERM
    return ModularSum(body, phi, fold[1], modulus) if is_short else None


def read_exact_sum(body: Body, phi: Value) -> ExactSum | None:
    if phi.type is not f64 or body.evolution.index_type is not i64:
        return None
    following, test = body.flat.phis[phi][1].resolved(), None
    if following.op == "select" and phi in following.operands[1:]:
        test, *arms = (each.resolved() for each in following.operands)
        test, following = (~test, arms[1]) if arms[0] is phi else (test, arms[0])
    operands = [each.resolved() for each in following.operands]
    if following.op == "fadd" and phi in operands:
        term = _as_integer(operands[operands[0] is phi])
    elif following.op == "llvm.fmuladd" and operands[2] is phi:
        term = _as_integer(operands[0] * operands[1])
    else:
        return None
    if not term or phi in sources([term, *filter(None, [test])]):
        return None
    return ExactSum(body, phi, build.select(test, term, 0) if test else term)


def _as_integer(value: Value, depth: int = _DEEPEST) -> Value | None:
    """The same number as an i64, if it is a small whole one and nothing was rounded."""
    operands, found = [each.resolved() for each in value.operands], None
    if value.op in ("sitofp", "uitofp") and operands[0].type.bits <= 64 - (value.op == "uitofp"):
        found = build.resize(operands[0], 64, signed=value.op == "sitofp")
    elif value.op == "uitofp" and signed_range(operands[0])[0] >= 0:
        found = operands[0]
    elif value.op == "fpext" and depth:
        return _as_integer(operands[0], depth - 1)
    elif value.op in _ON_INTEGERS and depth:
        x, y = (_as_integer(each, depth - 1) for each in operands)
        found = x and y and x.combine(_ON_INTEGERS[value.op], y)
    largest = min(_LARGEST_TERM, 1 << precision(value.type))
    return found if found and max(map(abs, signed_range(found))) <= largest else None
