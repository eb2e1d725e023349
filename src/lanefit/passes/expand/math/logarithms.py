"""log and log2."""

import math
from collections.abc import Callable

from lanefit.ir import build
from lanefit.ir.build import as_integers
from lanefit.ir.values import Value
from lanefit.passes.expand.math import coefficients
from lanefit.passes.expand.math.coefficients import Table
from lanefit.passes.expand.math.reals import Reals


def is_special(reals: Reals, x: Value) -> Value:
    """Whether x is anything but a positive normal number."""
    largest = (2 - 2.0**-reals.fraction_bits) * 2.0**reals.bias
    return reals.is_outside(x, 2.0 ** (1 - reals.bias), largest)


def split(reals: Reals, x: Value) -> tuple[Value, Value]:
    """m and e of a positive normal x = m * 2^e, with m between sqrt(1/2) and sqrt(2)."""
    least, shift = reals.bits_of(math.sqrt(0.5)), reals.fraction_bits
    if reals.is_single:
        moved = as_integers(x) - least
        e = build.cast("sitofp", build.ashr(moved, shift), x.type.element)
    else:  # few targets can shift signed 64-bit lanes, or convert them
        moved = as_integers(x) + (reals.bits_of(1.0) - least)
        e = reals.from_bits(moved >> shift | reals.bits_of(reals.rounder))
        e -= reals(reals.rounder + reals.bias)
    return reals.from_bits((moved & (1 << shift) - 1) + least), e


def split_carefully(reals: Reals, x: Value) -> tuple[Value, Value]:
    """Likewise for any x but a negative one: 0, infinity and NaN get their logarithm as e."""
    is_denormal = reals.compare(x, "olt", 2.0 ** (1 - reals.bias))
    m, e = split(reals, x * reals.select(is_denormal, 2.0**reals.fraction_bits, 1.0))
    e -= reals.select(is_denormal, reals.fraction_bits, 0.0)
    e = reals.select(reals.compare(x, "olt", math.inf), e, x)
    return m, reals.select(reals.compare(x, "oeq", 0.0), -math.inf, e)


def near_one(reals: Reals, m: Value, base: float, series: Table) -> Value:
    """The series of 2 atanh((m - 1) / (m + 1)), with the base folded into the divisor."""
    half = math.log(base) / 2
    f = m - reals(1.0)
    s = f / reals.muladd(f, half, 2 * half)
    z = s * s
    return reals.muladd(s * z, reals.polynomial(z, series), s)


def _logarithm(reals: Reals, x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    def careful() -> Value:
        result = combine(*split_carefully(reals, x))
        return reals.select(reals.compare(x, "olt", 0.0), math.nan, result)

    return reals.unless_any(is_special(reals, x), lambda: combine(*split(reals, x)), careful)


def log(reals: Reals, x: Value) -> Value:
    def combine(m: Value, e: Value) -> Value:
        return reals.muladd(e, math.log(2), near_one(reals, m, math.e, coefficients.LOG))

    return _logarithm(reals, x, combine)


def log2(reals: Reals, x: Value) -> Value:
    return _logarithm(reals, x, lambda m, e: e + near_one(reals, m, 2, coefficients.LOG2))
