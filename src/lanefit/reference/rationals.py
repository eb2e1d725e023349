"""Floats as exact fractions: slow, and right where doubles have too few digits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from lanefit.ir.types import Type, precision
from lanefit.reference.faults import Unsupported
from lanefit.reference.lanes import Array, Lanes, any_poison, storage
from lanefit.reference.steps import REWRITES, Step

Real = Fraction | float  # a float only for zeros, infinities and NaNs


def _fields(element: Type) -> tuple[int, int, int]:
    """The precision, the stored bits of the significand, and the greatest exponent field."""
    if element.text == "ppc_fp128":
        raise Unsupported("arithmetic on ppc_fp128")
    digits = precision(element)
    stored = digits if element.text == "x86_fp80" else digits - 1
    return digits, stored, (1 << element.bits - 1 - stored) - 1


def value_of(element: Type, bits: int) -> Real:
    digits, stored, top = _fields(element)
    sign, exponent = -1 if bits >> element.bits - 1 else 1, bits >> stored & top
    fraction = bits & (1 << digits - 1) - 1
    if exponent == top:
        return math.nan if fraction else sign * math.inf
    significand = fraction | bool(exponent) << digits - 1
    scale = Fraction(2) ** (max(exponent, 1) - top // 2 - digits + 1)
    return sign * significand * scale if significand else sign * 0.0


def bits_of(element: Type, value: Real) -> int:
    """Rounds to nearest, ties to even."""
    digits, stored, top = _fields(element)
    one = 1 << digits - 1
    negative = math.copysign(1, value) < 0 if isinstance(value, float) else value < 0
    if isinstance(value, float) and not math.isfinite(value):
        exponent, significand = top, one | math.isnan(value) * one >> 1
    else:
        size = abs(Fraction(value))
        power = size.numerator.bit_length() - size.denominator.bit_length()
        power = max(power - (size < Fraction(2) ** power), 1 - top // 2)
        significand = round(size / Fraction(2) ** (power - digits + 1))
        if significand == 2 * one:
            power, significand = power + 1, one
        exponent = power + top // 2 if significand >= one else 0
        if exponent >= top:
            exponent, significand = top, one
    return negative << element.bits - 1 | exponent << stored | significand & (1 << stored) - 1


def values_of(lanes: Lanes) -> list[Real]:
    return [value_of(lanes.type.element, bits) for bits in lanes.bits.tolist()]


def is_special(lanes: Lanes) -> Array:
    """Zeros, infinities and NaNs."""
    return np.array([isinstance(value, float) for value in values_of(lanes)])


def doubles_of_the_same_class(lanes: Lanes) -> Array:
    least_normal = Fraction(2) ** (1 - _fields(lanes.type.element)[2] // 2)
    values = values_of(lanes)
    scales = [5e-324 if -least_normal < value < least_normal else 1 for value in values]
    return np.asarray(np.array(list(map(_stand_in, values))) * scales)


def rounded(step: Step, values: Sequence[Real], *operands: Lanes) -> Lanes:
    """Nothing here tracks slack, so a lane that would have some is left open."""
    element = step.type.element
    bits = np.array([bits_of(element, value) for value in values], storage(element.bits))
    result = Lanes(step.type, bits, any_poison(operands, len(bits)))
    loose = np.array([isinstance(value, float) and math.isnan(value) for value in values])
    for x in (result, *operands):
        loose |= x.slacks() > 0
        if step.flags and x.type.is_float:
            loose |= is_special(x) | (not REWRITES.isdisjoint(step.flags))
    return step.left_open(result, loose)


def _stand_in(value: Real) -> Any:
    """Beside a zero, an infinity or a NaN, only a number's sign matters."""
    return np.float64(value if isinstance(value, float) else 1 if value > 0 else -1)


def total(a: Real, b: Real) -> Real:
    if isinstance(a, Fraction) and isinstance(b, Fraction):
        return a + b or 0.0
    if isinstance(a, Fraction) or isinstance(b, Fraction):
        number, special = (a, b) if isinstance(a, Fraction) else (b, a)
        return number if special == 0 else special
    return a + b


def scaled(op: Callable[[Any, Any], Any], a: Real, b: Real) -> Real:
    """A product or a quotient."""
    if isinstance(a, Fraction) and isinstance(b, Fraction):
        return Fraction(op(a, b))
    return float(op(_stand_in(a), _stand_in(b)))
