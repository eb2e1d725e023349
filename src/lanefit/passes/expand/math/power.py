"""pow, as exp(y log x).

The exponential multiplies the error of the product by its size, up to 100 for floats and 750 for
doubles. So floats take their logarithm in doubles, and doubles in pairs of doubles.
"""

import math
from collections.abc import Callable

from lanefit.ir import build
from lanefit.ir.build import absolute, as_integers
from lanefit.ir.types import f32, f64
from lanefit.ir.values import Value
from lanefit.passes.expand.math import coefficients, exponentials, logarithms
from lanefit.passes.expand.math.exponentials import Scaled
from lanefit.passes.expand.math.reals import Reals

_HUGE = 2.0**70  # to this power, any base but 1 overflows or underflows


def power(reals: Reals, x: Value, y: Value) -> Value:
    split = _split_float if reals.is_single else _split_double
    binade = logarithms.Binade(reals, x)
    m, e = binade.significand(), binade.exponent_times(1)
    p, n = map(reals.context.emit, split(reals, m, e, y, None))
    is_extreme = reals.reaches(n - reals(reals.rounder), exponentials.usual_exponent(reals))
    return reals.unless_any(
        [binade.is_unusual(), is_extreme],
        lambda: exponentials.scale(reals, p, n),
        lambda: _carefully(reals, x, y, split),
    )


def _carefully(reals: Reals, x: Value, y: Value, split: Callable[..., Scaled]) -> Value:
    """The special cases are those of the C standard's Annex F."""
    m, e = logarithms.split_carefully(reals, absolute(x))
    y = reals.clamp(y, _HUGE)
    p, n = split(reals, m, e, y, exponentials.extreme_exponent(reals))
    result = exponentials.scale_carefully(reals, p, n)
    is_whole = _is_whole(reals, y)
    is_odd = is_whole & ~_is_whole(reals, y * reals(0.5))
    result = reals.flip_sign(result, build.select(is_odd, as_integers(x) & reals.sign_bit, 0))
    is_negative = reals.compare(x, "olt", 0.0) & reals.compare(x, "ogt", -math.inf)
    result = reals.select(is_negative & ~is_whole, math.nan, result)
    return reals.select(reals.compare(x, "oeq", 1.0) | reals.compare(y, "oeq", 0.0), 1.0, result)


def _is_whole(reals: Reals, y: Value) -> Value:
    rounder = 2.0**reals.fraction_bits
    size = reals.at_most(absolute(y), rounder)
    return reals.compare(size + reals(rounder) - reals(rounder), "oeq", size)


def _split_float(reals: Reals, m: Value, e: Value, y: Value, limit: int | None) -> Scaled:
    """(m * 2^e)^y, with a binary exponent of at most `limit`."""
    wide = reals.of(f64)
    m, e, y = (build.cast("fpext", each, f64) for each in (m, e, y))
    t = y * logarithms.add_logarithm(wide, e, m, wide(1.0), coefficients.SHORT_LOG2)
    if limit:
        t = wide.clamp(t, limit)
    whole = t + wide(wide.rounder) - wide(wide.rounder)
    r, n = (build.cast("fptrunc", each, f32) for each in (t - whole, whole))
    return exponentials.exp2_of_fraction(reals, r), n + reals(reals.rounder)


def _split_double(reals: Reals, m: Value, e: Value, y: Value, limit: int | None) -> Scaled:
    """Likewise. Logarithms are to the base e^(2/3), whose series starts with exact coefficients."""
    doubling = [1.5 * term for term in coefficients.LN2[f64]]
    high, low = _logarithm_near_one(reals, m)
    if limit:  # an infinite e must reach only the product's high part
        infinite, e = e, reals.clamp(e, 2 * limit)
    total = reals.muladd(e, doubling[0], high)
    low += reals.muladd(e, doubling[1], reals.muladd(e, doubling[0], -total) + high)
    high = total + low
    low += total - high

    t = y * high
    t_low = reals.muladd(y, low, reals.product_minus(y, high, t))
    if limit:
        t = reals.select(reals.compare(e, "oeq", infinite), t, y * infinite)
        t_low = reals.select(reals.compare(absolute(t), "olt", limit * doubling[0]), t_low, 0.0)
        t = reals.clamp(t, limit * doubling[0])
    n = reals.muladd(t, 1 / sum(doubling), reals.rounder)
    r = reals.subtract_multiple(t, n - reals(reals.rounder), doubling) + t_low
    return reals.muladd(reals.polynomial(r, coefficients.POW_EXP), r, 1.0), n


def _logarithm_near_one(reals: Reals, m: Value) -> tuple[Value, Value]:
    """3 s + s^3 + ... for s = (m - 1) / (m + 1), as a sum of two doubles that is good to 2^-64."""
    f = m - reals(1.0)
    inverse = reals(1.0) / (m + reals(1.0))
    s = f * inverse
    # What s is too large by. Its remainder, s (2 + f) - f, is computed without rounding.
    excess = reals.product_minus(s, f, reals.muladd(s, -2.0, f)) * inverse
    z = s * s
    cube = s * z
    cube_low = reals.muladd(s, reals.product_minus(s, s, z), reals.product_minus(s, z, cube))
    high = reals.muladd(s, 3.0, cube)
    low = reals.muladd(s, 2.0, -high) + s + cube + cube_low
    slope = reals.muladd(reals.muladd(z, z, z), -3.0, -3.0)
    low = reals.muladd(excess, slope, low)
    return high, reals.muladd(cube * z, reals.polynomial(z, coefficients.POW_LOG), low)
