"""exp, exp2, tanh and erf."""

import math
from collections.abc import Callable

from lanefit.ir import build
from lanefit.ir.build import absolute, as_integers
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


def tanh(reals: Reals, x: Value) -> Value:
    """q / (q + 1), for q = (e^2x - 1) / 2, which is computed without cancellation."""
    size = reals.at_most(absolute(x), 10.0 if reals.is_single else 20.0)  # tanh rounds to 1 there
    rounder = reals.rounder + reals.bias
    n = reals.muladd(size, 2 / math.log(2), rounder)
    # One term of ln 2 is enough, since tanh flattens faster than the error grows with n.
    h = reals.muladd(n - reals(rounder), -math.log(2) / 2, size)
    # The sign of x waits in that of 2^n, which saves a register across the polynomial.
    signed = as_integers(n) << reals.fraction_bits | as_integers(x) & reals.sign_bit
    signed = reals.context.emit(build.freeze(signed))
    small = reals.context.emit(reals.muladd(h * reals.polynomial(h, coefficients.TANH), h, h))
    power = reals.from_bits(signed & reals.sign_bit - 1)
    q = reals.muladd(power, small, reals.muladd(power, 0.5, -0.5))
    return reals.flip_sign(q / (q + reals(1.0)), signed ^ as_integers(power))


def erf(reals: Reals, x: Value) -> Value:
    """y / sqrt(1 + y^2) flattens as erf does, so one odd function y serves the whole range.

    For floats y is a polynomial. For doubles it is a quotient of two, which needs fewer terms.
    """
    x = reals.clamp(x, 4.25 if reals.is_single else 6.25)  # the result rounds to 1 there
    z = x * x
    y = reals.muladd(x, reals.polynomial(z, coefficients.ERF), x)
    if reals.is_single:
        squares = reals.muladd(y, y, 1.0)
    else:
        divisor = reals.polynomial(z, coefficients.ERF_DIVISOR)
        squares = reals.muladd(divisor, divisor, y * y)
    return y / build.call("llvm.sqrt", y.type, squares)
