"""Floats of up to 64 bits, as doubles and back.

A double has more than twice the precision of each narrower format, so a sum, product, quotient
or root that is computed as a double and rounded again is still correctly rounded.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from lanefit.ir.types import Type, bfloat, f32, f64, half, precision
from lanefit.reference.faults import Unsupported
from lanefit.reference.lanes import Array, Lanes


class Format(NamedTuple):
    precision: int
    bias: int
    epsilon: float  # the distance from 1 to the next float
    smallest: float  # the least denormal
    largest: float


@cache
def format_of(element: Type) -> Format:
    if element.bits > 64:
        raise Unsupported(f"this operation on {element}")
    digits = precision(element)
    bias, epsilon = (1 << element.bits - digits - 1) - 1, 2.0 ** (1 - digits)
    return Format(digits, bias, epsilon, epsilon * 2.0 ** (1 - bias), (2 - epsilon) * 2.0**bias)


def decode(element: Type, bits: Array) -> Array:
    if element is f32:
        return bits.astype(np.uint32).view(np.float32).astype(np.float64)
    if element is f64:
        return np.ascontiguousarray(bits).view(np.float64)
    if element is half:
        return bits.astype(np.uint16).view(np.float16).astype(np.float64)
    if element is bfloat:
        return decode(f32, bits << 16)
    raise Unsupported(f"this operation on {element}")


def reals(lanes: Lanes) -> Array:
    return decode(lanes.type.element, lanes.bits)


def encode(element: Type, values: Array) -> Array:
    """Rounds to nearest, ties to even."""
    if element is f32:
        return values.astype(np.float32).view(np.uint32).astype(np.uint64)
    if element is f64:
        return np.ascontiguousarray(values).view(np.uint64)
    if element is half:
        return values.astype(np.float16).view(np.uint16).astype(np.uint64)
    unit = ulp(element, values)
    return encode(f32, np.where(np.isfinite(values), np.rint(values / unit) * unit, values)) >> 16


def nearest(element: Type, values: Array) -> Array:
    return decode(element, encode(element, values))


def ulp(element: Type, values: Array) -> Array:
    """The spacing of the format's floats around each value."""
    format_ = format_of(element)
    spacing = np.ldexp(format_.epsilon / 2, np.frexp(values)[1]) * (values != 0)
    return np.asarray(np.maximum(spacing, format_.smallest))


def to_odd(value: Array, error: Array) -> Array:
    """`value + error` as a double whose last bit says if it is inexact: safe to round again."""
    moves = (error != 0) & np.isfinite(error) & (value.view(np.uint64) & 1 == 0)
    return np.where(moves, np.nextafter(value, np.copysign(np.inf, error)), value)


def is_signalling(lanes: Lanes) -> Array:
    quiet_bit = 1 << precision(lanes.type) - 2
    return np.asarray(np.isnan(reals(lanes)) & (lanes.bits & quiet_bit == 0))
