"""Conversions between integers, floats and pointers."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from lanefit.ir.types import f64
from lanefit.reference import rationals
from lanefit.reference.floats import ROUNDINGS
from lanefit.reference.formats import encode, nearest, reals, to_odd, ulp
from lanefit.reference.integers import limits, outside
from lanefit.reference.lanes import Array, Lanes, integers, packed, packed_flags, unpacked, wrapped
from lanefit.reference.slack import computed, corners
from lanefit.reference.steps import Step, defines


@defines("trunc")
def _truncate(step: Step, x: Lanes) -> Lanes:
    if x.type.is_float:  # llvm.trunc
        result: Lanes = step.do("ftrunc", step.type, x)
        return result
    result = integers(step.type, x.bits, x)
    for flag in step.flags:
        signed = flag == "nsw"
        result = result.spoiled(outside(x.signed() if signed else x.bits, step.type, signed))
    return result


def _unless_negative(step: Step, x: Lanes, result: Lanes) -> Lanes:
    return result.spoiled(x.signed() < 0) if "nneg" in step.flags else result


@defines("zext sext")
def _extend(step: Step, x: Lanes) -> Lanes:
    numbers = x.signed() if step.op == "sext" else x.bits
    return _unless_negative(step, x, integers(step.type, numbers, x))


@defines("fpext fptrunc")
def _resize_float(step: Step, x: Lanes) -> Lanes:
    if max(x.type.bits, step.type.bits) > 64:
        return rationals.rounded(step, rationals.values_of(x), x)
    return computed(step, lambda values: values, (x,))


@defines("fptrunc.round")
def _directed(step: Step, x: Lanes, mode: str) -> Lanes:
    element, name = step.type.element, mode.strip('!"').removeprefix("round.")
    rounding = ROUNDINGS[
        {"upward": "ceil", "downward": "floor", "towardzero": "ftrunc", "tonearestaway": "round"}
        .get(name, "rint")
    ]  # fmt: skip

    def formula(values: Array) -> Array:
        unit = ulp(element, values)
        result = np.where(np.isfinite(values), rounding(values / unit) * unit, values)
        inward = {"upward": values < 0, "downward": values > 0}.get(name, name == "towardzero")
        stays_finite = np.isinf(nearest(element, result)) & np.isfinite(values) & inward
        largest = reals(Lanes(element, encode(element, np.array([np.inf])) - 1))
        return np.where(stays_finite, np.copysign(largest, values), result)

    return computed(step, formula, (x,))


@defines("sitofp uitofp")
def _to_float(step: Step, x: Lanes) -> Lanes:
    numbers, element = x.signed() if step.op == "sitofp" else x.bits, step.type.element
    if max(x.type.bits, element.bits) > 64:
        result = rationals.rounded(step, [Fraction(n) for n in numbers.tolist()], x)
        return _unless_negative(step, x, result)
    values = numbers.astype(np.float64)
    if x.type.bits > 53 and element is not f64:
        high, low = (numbers >> 32).astype(np.float64), (numbers & 0xFFFFFFFF).astype(np.float64)
        values = to_odd(values, high * 2.0**32 - values + low)
    return _unless_negative(step, x, Lanes(step.type, encode(element, values), x.poison))


def _as_integers(step: Step, values: Array, signed: bool) -> tuple[Array, Array]:
    """Whole floats as saturated integers, and the lanes that did not fit."""
    low, high = limits(step.type, signed)
    if step.type.bits <= 52 and values.dtype != object:
        fits = (values >= low) & (values <= high)
        return np.clip(np.nan_to_num(values), low, high).astype(np.int64), ~fits
    exact = values.tolist()
    numbers = [int(max(low, min(high, each))) if each <= math.inf else 0 for each in exact]
    return np.array(numbers, object), np.array([not low <= each <= high for each in exact])


@defines("fptosi fptoui fptosi.sat fptoui.sat lround llround lrint llrint")
def _to_integer(step: Step, x: Lanes) -> Lanes:
    signed = not step.op.startswith("fptoui")
    rounding = ROUNDINGS.get(step.op.lstrip("l"), np.trunc)
    if x.type.bits > 64 and rounding is np.trunc:
        exact = rationals.values_of(x)
        whole = np.array([v if isinstance(v, float) else int(v) for v in exact], object)
        uncertain = np.zeros(len(x), bool)
    else:
        values = reals(x)
        whole, uncertain = rounding(values), np.zeros(len(x), bool)
        for (end,) in corners((x,), (values,)):
            uncertain |= (rounding(end) != whole) & ~np.isnan(values)
    numbers, unfit = _as_integers(step, whole, signed)
    result = step.left_open(integers(step.type, numbers, x), uncertain)
    if step.op.endswith(".sat"):
        return result
    return result.spoiled(unfit) if step.op.startswith("fpto") else step.left_open(result, unfit)


@defines("ptrtoint ptrtoaddr")
def _to_address(step: Step, x: Lanes) -> Lanes:
    return step.left_open(integers(step.type, x.bits, x), step.state.memory.expose(x.bits))


@defines("inttoptr addrspacecast")
def _to_pointer(step: Step, x: Lanes) -> Lanes:
    """All address spaces are views of one memory."""
    if step.op == "inttoptr":
        step.state.memory.addresses_matter = True
    return Lanes(step.type, wrapped(x.bits, step.state.layout.lane_bits(step.type)), x.poison)


@defines("bitcast")
def _reinterpret(step: Step, x: Lanes) -> Lanes:
    if x.type.element is step.type.element:
        return Lanes(step.type, x.bits, x.poison, x.slack)
    if x.slack is not None:
        x = x.spoiled(x.slack > 0)
    old, new, count = x.type.bits, step.type.bits, step.type.count or 1
    if old == new:
        return Lanes(step.type, x.bits, x.poison)
    order = step.state.layout.big_endian
    result = Lanes(step.type, unpacked(packed(x.bits, old, order), new, count, order))
    if x.poison is not None:
        result.poison = unpacked(packed_flags(x.poison, old, order), new, count, order) != 0
    return result
