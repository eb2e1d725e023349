"""The arithmetic that the math functions are written in."""

from collections.abc import Callable, Sequence
from functools import reduce

from lanefit.ir import build
from lanefit.ir.constants import real
from lanefit.ir.types import Type, f32, precision
from lanefit.ir.values import Number, Value
from lanefit.passes.expand.math.coefficients import Table
from lanefit.rules.rewriter import Rewriter

Real = Value | float
# A longer polynomial is split in two chains. That costs one product, and halves the latency.
_LONGEST_CHAIN = 12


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
        coefficients = table[self.type.element]
        if len(coefficients) <= _LONGEST_CHAIN:
            return self._horner(x, coefficients)
        # The last steps decide the rounding error, so they stay in the more accurate form.
        square = x * x
        even, odd = (self._horner(square, coefficients[start::2]) for start in (2, 3))
        return self._horner(x, [*coefficients[:2], self.muladd(odd, x, even)])

    def _horner(self, x: Value, coefficients: Sequence[Real]) -> Value:
        return self(reduce(lambda high, low: self.muladd(high, x, low), reversed(coefficients)))

    def exceeds(self, x: Value, limit: float) -> Value:
        """Whether x is a NaN, or further from zero than the limit."""
        size = build.absolute(x)
        if self.is_single:  # LLVM merges the integer comparisons of several registers into one
            return build.compare("sgt", build.as_integers(size), self.bits_of(limit))
        return self.compare(size, "ugt", limit)

    def is_outside(self, x: Value, low: float, high: float) -> Value:
        """Whether x is a NaN, or not between two positive bounds, by one signed comparison."""
        bits, start = build.as_integers(x), self.bits_of(low)
        span = Number(bits.type, self.bits_of(high) - start + self.sign_bit)
        return build.compare("sgt", bits + (self.sign_bit - start), span)

    def unless_any(
        self, is_unusual: Value, usual: Callable[[], Value], careful: Callable[[], Value]
    ) -> Value:
        """Branches to `careful` if any lane is unusual.

        Both must give the same in the usual lanes, so that no result depends on its neighbours.
        """
        mask = build.freeze(is_unusual)
        any_lane = build.reduce("or", mask) if mask.type.count else mask
        return self.context.branch(any_lane, careful, usual, rarely=True)
