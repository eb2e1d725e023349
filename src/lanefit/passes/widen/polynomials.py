"""Phis that are multiplied by a constant before a term is added: hashes, and random numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.ir import build
from lanefit.ir.constants import number, numbers
from lanefit.ir.types import vector
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.graph import sources

if TYPE_CHECKING:
    from lanefit.passes.widen.entry import Entry
    from lanefit.passes.widen.step import Step


class Horner(Carried):
    """`following = phi * factor + term`, as in a hash. Each lane takes every width-th term."""

    description, has_lanes = "a polynomial", False

    def __init__(self, body: Body, phi: Value, factor: int, term: Value) -> None:
        super().__init__(body, phi)
        self._factor, self._term = factor, term

    def inputs(self) -> list[Value]:
        return [self._term]

    def _power(self, exponent: int) -> int:
        return pow(self._factor, exponent, 1 << self.phi.type.bits)

    def enter(self, scalar: Value, width: int) -> Value:
        return build.insert(Number(vector(width, scalar.type), 0), scalar, width - 1)

    def advance(self, step: Step) -> Value:
        return step.states[self.phi] * self._power(step.width) + step.lanes(self._term)

    def leave(self, scalar: Value, state: Value) -> Value:
        weights = numbers(scalar.type, map(self._power, reversed(range(state.type.count))))
        return build.reduce("add", state * weights)


class Generator(Horner):
    """With a term that never changes, each lane can leap over a whole step at once."""

    description, has_lanes = "a generator", True

    def inputs(self) -> list[Value]:
        return []

    def _series(self, length: int) -> int:
        """How often the term has been added after so many iterations."""
        return sum(map(self._power, range(length)))

    def initial(self, entry: Entry) -> Value:
        self._term = entry.first(self._term)
        return super().initial(entry)

    def enter(self, scalar: Value, width: int) -> Value:
        factors, series = (
            numbers(scalar.type, map(f, range(width))) for f in (self._power, self._series)
        )
        return build.splat(scalar, width) * factors + build.splat(self._term, width) * series

    def advance(self, step: Step) -> Value:
        leap = step.spread(self._term * self._series(step.width))
        return step.states[self.phi] * self._power(step.width) + leap

    def leave(self, scalar: Value, state: Value) -> Value:
        return build.extract(state, 0)

    def lanes(self, step: Step, value: Value) -> Value:
        return step.states[self.phi]


def read_horner(body: Body, phi: Value) -> Horner | None:
    if phi.type.count or not 8 <= phi.type.bits <= 64 or not phi.type.is_int:
        return None
    following = body.flat.phis[phi][1].resolved()
    parts: dict[Value, tuple[int, Value]] = {phi: (1, Number(phi.type, 0))}
    for value in sources([following]):
        operands = [each.resolved() for each in value.operands]
        if not any(each in parts for each in operands):
            continue
        if value.op in ("add", "sub"):
            (a, x), (b, y) = (parts.get(each, (0, each)) for each in operands)
            parts[value] = a + b if value.op == "add" else a - b, x.combine(value.op, y)
        elif value.op in ("mul", "shl") and (amount := number(operands[1])) is not None:
            factor = amount if value.op == "mul" else 1 << min(amount, phi.type.bits)
            parts[value] = parts[operands[0]][0] * factor, parts[operands[0]][1] * factor
        else:
            return None
    if following not in parts:
        return None
    factor, term = parts[following]
    return (Generator if body.is_invariant(term) else Horner)(body, phi, factor, term)
