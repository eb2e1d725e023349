"""The arithmetic that the math functions are written in."""

from collections.abc import Callable, Sequence
from functools import reduce

from lanefit.ir import build
from lanefit.ir.constants import real
from lanefit.ir.types import Type, f32, i32, precision
from lanefit.ir.values import Value
from lanefit.passes.expand.math.coefficients import Table
from lanefit.rules.rewriter import Rewriter

Real = Value | float


class Reals:
    """Builds operations on one type of floats or doubles, with Python's floats as constants.

    Nothing carries a fast-math flag, since the functions rely on how each step rounds.
    """

    def __init__(self, type_: Type, context: Rewriter) -> None:
        self.type, self.context = type_, context
        self.is_single = type_.element is f32
        # A generic target has no family, and claims a fused multiply-add that its CPU may lack.
        self.is_fused = context.target.has("llvm.fma", type_) and bool(context.target.family)
        self.fraction_bits = precision(type_) - 1
        self.bias = (1 << type_.bits - self.fraction_bits - 2) - 1
        self.sign_bit = 1 << type_.bits - 1
        # Adding this rounds a number to an integer, which the sum has in its lowest bits.
        self.rounder = 1.5 * 2.0**self.fraction_bits

    def of(self, element: Type) -> "Reals":
        return Reals(self.type.of(element), self.context)

    def __call__(self, x: Real) -> Value:
        return x if isinstance(x, Value) else real(self.type, x)

    def bits_of(self, x: float) -> int:
        return real(self.type, x).value

    def from_bits(self, bits: Value) -> Value:
        return build.bitcast(bits, self.type)

    def compare(self, x: Value, predicate: str, y: Real) -> Value:
        return build.compare(predicate, x, self(y))

    def select(self, condition: Value, chosen: Real, otherwise: Real) -> Value:
        return build.select(condition, self(chosen), self(otherwise))

    def at_most(self, x: Value, limit: float) -> Value:
        """A NaN stays."""
        return self.select(self.compare(x, "ogt", limit), limit, x)

    def clamp(self, x: Value, limit: float) -> Value:
        """Between -limit and limit. A NaN stays."""
        return self.at_most(self.select(self.compare(x, "olt", -limit), -limit, x), limit)

    def flip_sign(self, x: Value, sign: Value) -> Value:
        return self.from_bits(build.as_integers(x) ^ sign)

    def muladd(self, x: Real, y: Real, z: Real) -> Value:
        """x * y + z, rounded once where the target can, and else twice."""
        if self.is_fused:
            return build.call("llvm.fma", self.type, self(x), self(y), self(z))
        return self(x) * self(y) + self(z)

    def product_minus(self, x: Real, y: Real, near: Value) -> Value:
        """x * y - near, where these are so close that rounding the product would lose it all."""
        if self.is_fused:
            return self.muladd(x, y, -near)
        (x_high, x_low), (y_high, y_low) = self._halves(self(x)), self._halves(self(y))
        return x_high * y_high - near + x_high * y_low + x_low * y_high + x_low * y_low

    def _halves(self, x: Value) -> tuple[Value, Value]:
        """Dekker's split into two terms, short enough that their products are exact."""
        high = self.from_bits(build.as_integers(x) & -1 << self.fraction_bits // 2 + 1)
        return high, x - high

    def subtract_multiple(self, x: Value, n: Value, terms: Sequence[float]) -> Value:
        """Cody and Waite's x - n * sum(terms), in which the steps that cancel are exact."""
        return reduce(lambda rest, term: self.muladd(n, -term, rest), terms, x)

    def polynomial(self, x: Value, table: Table) -> Value:
        coefficients = map(self, reversed(table[self.type.element]))
        return reduce(lambda high, low: self.muladd(high, x, low), coefficients)

    def reaches(self, x: Value, limit: float) -> Value:
        """For `unless_any`: whether x is a NaN, or as far from zero as the limit."""
        high_half = (1 << 31) - 1 << self.type.bits - 32
        return self.bits_reach(build.as_integers(x) & high_half, self.bits_of(limit), "sge")

    def bits_reach(self, bits: Value, limit: int, predicate: str = "uge") -> Value:
        """For `unless_any`. Only the high 32 bits of a lane count, and the rest must be zero.

        LLVM merges 32-bit comparisons of several registers into one, of their maximum.
        """
        return build.compare(predicate, build.as_lanes(bits, i32), limit >> self.type.bits - 32)

    def unless_any(
        self, tests: Sequence[Value], usual: Callable[[], Value], careful: Callable[[], Value]
    ) -> Value:
        """Branches to `careful` if any test holds in any lane.

        Both must give the same in the usual lanes, so that no result depends on its neighbours.
        """
        any_lane = build.tree(Value.__or__, [build.reduce("or", build.freeze(t)) for t in tests])
        return self.context.branch(any_lane, careful, usual, rarely=True)
