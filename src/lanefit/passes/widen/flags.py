"""Phis of one bit, such as "inside quotes", however each iteration sets, clears or flips it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, traits
from lanefit.ir.types import i1, integer, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.graph import is_inside, sources, with_values

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

_WORD = 64


class Flag(Carried):
    """An iteration takes the bit q to `cleared ^ (q & kept)`. Two such maps make another, so the
    bits of a whole step follow from a few rounds on two words.
    """

    description = "a flag"

    def __init__(self, body: Body, phi: Value, from_zero: Value, from_one: Value) -> None:
        super().__init__(body, phi)
        self._outcomes = [_as_bit(from_zero), _as_bit(from_one)]
        body.most_iterations = min(body.most_iterations, _WORD)
        body.requirements += [build.compare("ule", self.start, 1)] * (phi.type is not i1)

    def inputs(self) -> list[Value]:
        return self._outcomes

    def _bits(self, step: Step) -> tuple[Value, Value]:
        """The flag before the step, and after each of its iterations."""
        word = integer(32 if step.width <= 32 else _WORD)
        masks = (build.freeze(step.lanes(each)) for each in self._outcomes)
        cleared, other = (
            build.resize(build.bitcast(m, integer(step.width)), word.bits) for m in masks
        )
        kept, first = cleared ^ other, build.resize(step.states[self.phi], word.bits)
        for distance in (1 << level for level in range((step.width - 1).bit_length())):
            cleared ^= kept & cleared << distance
            kept &= kept << distance | (1 << distance) - 1
        return first, cleared ^ kept & -first

    def advance(self, step: Step) -> Value:
        _, after = step.once(self, lambda: self._bits(step))
        return build.resize(after >> step.width - 1 & 1, self.phi.type.bits)

    def lanes(self, step: Step, value: Value) -> Value:
        first, after = step.once(self, lambda: self._bits(step))
        mask = build.bitcast(build.resize(after << 1 | first, step.width), vector(step.width, i1))
        return build.resize(mask, self.phi.type.bits)


def _as_bit(value: Value, depth: int = 8) -> Value:
    """As a mask, so that no lanes of the flag's own width are made."""
    value = value.resolved()
    if isinstance(value, Number):
        return Number(i1, value.value)
    if value.op == "zext":
        return _as_bit(value.operands[0], depth)
    if value.op == "select" and value.type is not i1 and depth and is_inside(value):
        condition, *sides = value.operands
        return build.select(condition, *(_as_bit(each, depth - 1) for each in sides))
    return build.resize(value, 1)


def read_flag(body: Body, phi: Value) -> Flag | None:
    if phi.type.count or not phi.type.is_int or body.layout.big_endian:
        return None
    following = body.flat.phis[phi][1].resolved()
    chain = {phi}
    for value in filter(is_inside, sources([following])):
        if not chain.isdisjoint(each.resolved() for each in value.operands):
            assert isinstance(value, Instruction)
            if not traits.is_pure(value) or traits.may_trap(value):
                return None
            chain.add(value)
    outcomes = [with_values([following], {phi: Number(phi.type, bit)})[0] for bit in (0, 1)]
    # With no input it is more likely a number that shrinks, such as `x >>= 1`.
    has_input = phi.type is i1 or not all(isinstance(each, Number) for each in outcomes)
    is_one_bit = all(unsigned_range(each)[1] <= 1 for each in outcomes)
    return Flag(body, phi, *outcomes) if is_one_bit and has_input else None
