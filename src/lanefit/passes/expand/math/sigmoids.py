"""tanh and erf. Both flatten to 1, so a limit on the argument leaves no unusual case."""

import math

from lanefit.ir import build
from lanefit.ir.build import absolute, as_integers
from lanefit.ir.values import Value
from lanefit.passes.expand.math import coefficients
from lanefit.passes.expand.math.reals import Reals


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
