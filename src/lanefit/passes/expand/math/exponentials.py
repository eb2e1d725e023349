"""exp and exp2."""

import math
from collections.abc import Callable

from lanefit.ir.build import as_integers
from lanefit.ir.values import Value
from lanefit.passes.expand.math import coefficients
from lanefit.passes.expand.math.reals import Reals

# A number p * 2^n, as p and a float with the integer n in its lowest bits. p is near 1.
Scaled = tuple[Value, Value]


def usual_exponent(reals: Reals) -> int:
    """Up to this size of n, p * 2^n is a normal number."""
    return reals.bias - 2


def extreme_exponent(reals: Reals) -> int:
    """From this size of n on, p * 2^n rounds to zero or to infinity."""
    return reals.bias + reals.fraction_bits + 2


def scale(reals: Reals, p: Value, n: Value) -> Value:
    """p * 2^n for a usual n, by adding to the exponent."""
    return reals.from_bits(as_integers(p) + (as_integers(n) << reals.fraction_bits))


def scale_carefully(reals: Reals, p: Value, n: Value) -> Value:
    """p * 2^n by two products, of which only the second can round or overflow."""
    biased = as_integers(n) + (2 * reals.bias - reals.bits_of(reals.rounder))
    first, second = (
        reals.from_bits(each << reals.fraction_bits) for each in (biased >> 1, biased + 1 >> 1)
    )
    return p * first * second


def _exponential(
    reals: Reals, x: Value, doubling: float, split: Callable[[Reals, Value], Scaled]
) -> Value:
    """`doubling` is the step of x that doubles the result."""
    return reals.unless_any(
        [reals.reaches(x, usual_exponent(reals) * doubling)],
        lambda: scale(reals, *split(reals, x)),
        lambda: scale_carefully(
            reals, *split(reals, reals.clamp(x, extreme_exponent(reals) * doubling))
        ),
    )


def _split_exp(reals: Reals, x: Value) -> Scaled:
    n = reals.muladd(x, 1 / math.log(2), reals.rounder)
    r = reals.subtract_multiple(x, n - reals(reals.rounder), coefficients.LN2[reals.type.element])
    return reals.muladd(reals.polynomial(r, coefficients.EXP), r, 1.0), n


def _split_exp2(reals: Reals, x: Value) -> Scaled:
    n = x + reals(reals.rounder)
    return exp2_of_fraction(reals, x - (n - reals(reals.rounder))), n


def exp2_of_fraction(reals: Reals, r: Value) -> Value:
    return reals.muladd(reals.polynomial(r, coefficients.EXP2), r, 1.0)


def exp(reals: Reals, x: Value) -> Value:
    return _exponential(reals, x, math.log(2), _split_exp)


def exp2(reals: Reals, x: Value) -> Value:
    return _exponential(reals, x, 1.0, _split_exp2)
