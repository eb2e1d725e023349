"""log and log2, of x = m * 2^e with m between sqrt(1/2) and sqrt(2)."""

import math

from lanefit.ir import build
from lanefit.ir.build import as_integers
from lanefit.ir.values import Value
from lanefit.passes.expand.math import coefficients
from lanefit.passes.expand.math.coefficients import Table
from lanefit.passes.expand.math.reals import Reals


class Binade:
    """The power of two that is nearest to x, if x is positive and of a usual size."""

    def __init__(self, reals: Reals, x: Value) -> None:
        self._reals, self._x = reals, x
        # The least usual e is minus this, so that x - 2^e is never a denormal. It is a power of
        # two, so that a product with it is exact.
        self._offset = (reals.bias + 1) // 2
        least = reals.bits_of(math.sqrt(0.5) * 2.0**-self._offset)
        # This is e + offset, in the place of a float's exponent.
        self._place = as_integers(x) - least & -1 << reals.fraction_bits

    @property
    def power(self) -> Value:
        return self._reals.from_bits(self._place + self._reals.bits_of(2.0**-self._offset))

    def is_unusual(self) -> Value:
        """For `unless_any`. The sum of a usual x and 2^e does not overflow."""
        reals = self._reals
        return reals.bits_reach(self._place, reals.bias + self._offset - 1 << reals.fraction_bits)

    def exponent_times(self, factor: float) -> Value:
        reals, shift = self._reals, self._reals.fraction_bits
        if reals.is_single:
            place = build.cast("sitofp", self._place, reals.type.element)
            if reals.is_fused:
                return reals.muladd(place, factor / 2**shift, -factor * self._offset)
            return (place - reals(self._offset << shift)) * reals(factor / 2**shift)
        # Few targets can convert 64-bit lanes.
        e = reals.from_bits(self._place >> shift | reals.bits_of(reals.rounder))
        e -= reals(reals.rounder + self._offset)
        return e if factor == 1 else e * reals(factor)

    def significand(self) -> Value:
        reals = self._reals
        return reals.from_bits(as_integers(self._x) - as_integers(self.power) + reals.bits_of(1.0))


def split_carefully(reals: Reals, x: Value) -> tuple[Value, Value]:
    """m and e of any x but a negative one. 0, infinity and NaN get their logarithm as e."""
    is_small, shift = reals.compare(x, "olt", 1.0), reals.bias * 3 // 4
    # The product lifts a small x, even a denormal, to where `Binade` can read its exponent.
    binade = Binade(reals, x * reals.select(is_small, 2.0**shift, 1.0))
    e = binade.exponent_times(1) + reals.select(is_small, -shift, 0.0)
    e = reals.select(reals.compare(x, "olt", math.inf), e, x)
    return binade.significand(), reals.select(reals.compare(x, "oeq", 0.0), -math.inf, e)


def add_logarithm(reals: Reals, total: Value, x: Value, power: Value, series: Table) -> Value:
    """total + log(x / power), by the series of 2 atanh((x - power) / (x + power))."""
    s = (x - power) / (x + power)
    return reals.muladd(s, reals.polynomial(s * s, series), total)


def _logarithm(reals: Reals, x: Value, of_two: float, series: Table) -> Value:
    def usual() -> Value:
        return add_logarithm(reals, binade.exponent_times(of_two), x, binade.power, series)

    def careful() -> Value:
        m, e = split_carefully(reals, x)
        result = add_logarithm(reals, e * reals(of_two), m, reals(1.0), series)
        return reals.select(reals.compare(x, "olt", 0.0), math.nan, result)

    binade = Binade(reals, x)
    return reals.unless_any([binade.is_unusual()], usual, careful)


def log(reals: Reals, x: Value) -> Value:
    return _logarithm(reals, x, math.log(2), coefficients.LOG)


def log2(reals: Reals, x: Value) -> Value:
    return _logarithm(reals, x, 1.0, coefficients.LOG2)
