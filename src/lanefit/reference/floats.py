"""Floating-point instructions and intrinsics, in the default environment."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from functools import partial

import numpy as np

from lanefit.ir.types import Type, f64, member, precision
from lanefit.reference import rationals
from lanefit.reference.formats import encode, format_of, is_signalling, nearest, reals, to_odd
from lanefit.reference.integers import RELATIONS
from lanefit.reference.lanes import Array, Lanes, any_poison, integers
from lanefit.reference.slack import (
    LEAST,
    Formula,
    computed,
    corners,
    distance,
    excluded,
    flagged,
    spread,
    ulps,
    unless_moderate,
)
from lanefit.reference.steps import REWRITES, Step, defines

LIBRARY_ULPS = 4  # what vector math libraries promise
_ARITHMETIC: dict[str, Formula] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
}
ROUNDINGS: dict[str, Formula] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "ftrunc": np.trunc,
    "round": lambda x: np.copysign(np.trunc(abs(x)) + (abs(x - np.trunc(x)) >= 0.5), x),
    **dict.fromkeys(("rint", "nearbyint", "roundeven"), np.rint),
}
_LIBRARY: dict[str, Formula] = {
    **{name: getattr(np, name) for name in "sin cos tan sinh cosh tanh exp exp2".split()},
    **{name: getattr(np, name) for name in "log log2 log10 asin acos atan atan2".split()},
    "exp10": lambda x: np.power(10.0, x),
    "pow": np.power,
}


def _rewriting(step: Step, result: Array, *values: Array) -> Array:
    """The slack that fast-math flags give one operation."""
    flags, op = step.flags, step.op
    if op in ("fadd", "fsub"):
        sizes = sum(abs(np.nan_to_num(each, posinf=0, neginf=0)) for each in values)
        overflows = sizes > format_of(step.type.element).largest / 4
        error = np.where(overflows, np.inf, ulps(step, 4, np.asarray(sizes)))
        return error if "reassoc" in flags else np.zeros(len(result))
    if "afn" in flags and op != "fmul":  # an estimate, with at least half of the digits
        count = 2.0 ** (format_of(step.type.element).precision // 2)
    elif "reassoc" in flags or ("arcp" in flags and op == "fdiv"):
        count = 2
    elif "contract" in flags and op == "fmul":  # the product may go on unrounded
        return ulps(step, 0.5, result) + np.where(np.isinf(result), np.inf, 0)
    else:
        return np.zeros(len(result))
    return ulps(step, count, result) + unless_moderate(step, *values)


def _freedom(step: Step) -> Formula | None:
    return None if REWRITES.isdisjoint(step.flags) else partial(_rewriting, step)


def _uncertain(x: Lanes) -> Array:
    """The lanes whose number is not known exactly."""
    return np.asarray((x.slacks() > 0) & ~np.isnan(reals(x)))


def _uncertain_sign(step: Step, x: Lanes) -> Array:
    values = reals(x)
    straddles = ~(abs(values) >= x.slacks()) & (x.slacks() > 0)
    return np.asarray(straddles | (values == 0) & ("nsz" in step.flags))


@defines("fadd fsub fmul fdiv")
def _arithmetic(step: Step, x: Lanes, y: Lanes) -> Lanes:
    formula = _ARITHMETIC[step.op]
    if x.type.bits > 64:
        pairs = zip(rationals.values_of(x), rationals.values_of(y), strict=True)
        if step.op in ("fmul", "fdiv"):
            return rationals.rounded(step, [rationals.scaled(formula, *p) for p in pairs], x, y)
        sums = [rationals.total(a, b if step.op == "fadd" else -b) for a, b in pairs]
        return rationals.rounded(step, sums, x, y)
    result = computed(step, formula, (x, y), _freedom(step))
    if step.op == "fdiv" and (y.slack is not None or step.flags):
        return step.left_open(result, _uncertain_sign(step, y) & ~np.isnan(reals(y)))
    return result


@defines("frem")
def _remainder(step: Step, x: Lanes, y: Lanes) -> Lanes:
    return step.left_open(computed(step, np.fmod, (x, y)), _uncertain(x) | _uncertain(y))


def _fused_double(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    (an, ad), (bn, bd), (cn, cd) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    numerator = an * bn * cd + cn * ad * bd
    try:
        return numerator / (ad * bd * cd)  # Python rounds a quotient of integers correctly
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def _fused(element: Type, a: Array, b: Array, c: Array) -> Array:
    if element is f64:
        return np.array(list(map(_fused_double, a.tolist(), b.tolist(), c.tolist())))
    product = a * b  # exact; what follows finds the rounding error of the sum
    total = product + c
    part = total - product
    return to_odd(total, (product - (total - part)) + (c - part))


@defines("fma fmuladd")
def _multiply_add(step: Step, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    element = step.type.element
    if element.bits > 64:
        triples = zip(*map(rationals.values_of, (x, y, z)), strict=True)
        sums = [rationals.total(rationals.scaled(operator.mul, a, b), c) for a, b, c in triples]
        result = rationals.rounded(step, sums, x, y, z)
        return step.left_open(result, np.full(len(x), step.op == "fmuladd"))
    inexact = any(spread(each, reals(each)) is not None for each in (x, y, z))
    if "reassoc" in step.flags or (step.op == "fmuladd" and inexact):
        loose = replace(step, flags=step.flags | {"contract"})
        product = _arithmetic(replace(loose, op="fmul"), x, y)
        return _arithmetic(replace(loose, op="fadd"), product, z)

    def unfused(fused: Array, a: Array, b: Array, c: Array) -> Array:
        return distance(fused, nearest(element, nearest(element, a * b) + c))

    freedom = unfused if step.op == "fmuladd" else None
    return computed(step, partial(_fused, element), (x, y, z), freedom)


@defines("sqrt")
def _root(step: Step, x: Lanes) -> Lanes:
    return computed(step, np.sqrt, (x,), _freedom(step))


@defines(" ".join(ROUNDINGS))
def _rounding(step: Step, x: Lanes) -> Lanes:
    return computed(step, ROUNDINGS[step.op], (x,))


@defines("canonicalize")
def _canonical(step: Step, x: Lanes) -> Lanes:
    return computed(step, lambda values: values * 1.0, (x,))


@defines(" ".join(_LIBRARY))
def _library(step: Step, *operands: Lanes) -> Lanes:
    def freedom(result: Array, *values: Array) -> Array:
        return ulps(step, LIBRARY_ULPS, result) + _rewriting(step, result, *values)

    result = computed(step, _LIBRARY[step.op], operands, freedom)
    for x in operands:  # between the ends of a wide range these are not monotonic
        result = step.left_open(result, (x.slacks() > 2.0**-12) | is_signalling(x))
    return result


@defines("sincos")
def _sine_and_cosine(step: Step, x: Lanes) -> tuple[Lanes, Lanes]:
    return step.do("sin", x.type, x), step.do("cos", x.type, x)


def _sine_of_half_turns(turns: Array) -> Array:
    """Whole turns are taken out first, exactly, so that zeros come out as zeros."""
    whole = np.rint(turns)
    return np.asarray(np.sin(np.pi * (turns - whole)) * (1 - 2 * abs(np.fmod(whole, 2))))


@defines("sincospi")
def _sine_and_cosine_of_half_turns(step: Step, x: Lanes) -> tuple[Lanes, ...]:
    step = replace(step, type=x.type)
    formulas = _sine_of_half_turns, lambda turns: _sine_of_half_turns(0.5 - abs(np.fmod(turns, 2)))
    results = (
        computed(step, formula, (x,), lambda result, _: ulps(step, LIBRARY_ULPS, result))
        for formula in formulas
    )
    return tuple(step.left_open(result, _uncertain(x)) for result in results)


@defines("powi")
def _integer_power(step: Step, x: Lanes, exponent: Lanes) -> Lanes:
    """The order of the multiplications is open, and each of them rounds."""
    power = exponent.signed().astype(np.float64)

    def freedom(result: Array, base: Array) -> Array:
        return ulps(step, 2 * float(abs(power).max()), result) + unless_moderate(step, result, base)

    result = computed(step, lambda base: np.power(base, power), (x,), freedom)
    result = step.left_open(result, (reals(result) == 0) | _uncertain_sign(step, x))
    return result.spoiled(any_poison([exponent], len(x)))


@defines("ldexp")
def _scale(step: Step, x: Lanes, exponent: Lanes) -> Lanes:
    power = np.clip(exponent.signed(), -4096, 4096).astype(np.int32)
    return computed(step, lambda values: np.ldexp(values, power), (x,)).spoiled(exponent.poison)


@defines("frexp")
def _fraction_and_exponent(step: Step, x: Lanes) -> tuple[Lanes, Lanes]:
    values, uncertain = reals(x), _uncertain(x)
    fraction = computed(replace(step, type=x.type), lambda each: np.frexp(each)[0], (x,))
    exponent = integers(member(step.type, 1), np.frexp(values)[1], x)
    unspecified = uncertain | ~np.isfinite(values)
    return step.left_open(fraction, uncertain), step.left_open(exponent, unspecified)


@defines("modf")
def _fraction_and_whole(step: Step, x: Lanes) -> tuple[Lanes, Lanes]:
    fraction = computed(replace(step, type=x.type), lambda values: np.modf(values)[0], (x,))
    return step.left_open(fraction, _uncertain(x)), step.do("ftrunc", x.type, x)


@defines("fneg fabs")
def _sign(step: Step, x: Lanes) -> Lanes:
    sign = 1 << x.type.bits - 1
    bits = x.bits ^ sign if step.op == "fneg" else x.bits & sign - 1
    return flagged(step, Lanes(x.type, bits, x.poison, x.slack))


@defines("copysign")
def _copy_sign(step: Step, x: Lanes, y: Lanes) -> Lanes:
    sign = 1 << x.type.bits - 1
    result = Lanes(x.type, x.bits & sign - 1 | y.bits & sign, any_poison((x, y), len(x)), x.slack)
    if y.slack is None and not step.flags:
        return result
    result = flagged(step, result).spoiled(excluded(step, reals(y)))
    return step.left_open(result, _uncertain_sign(step, y))


@defines("minnum maxnum minimum maximum minimumnum maximumnum")
def _extreme(step: Step, x: Lanes, y: Lanes) -> Lanes:
    least, ignores_nan = step.op.startswith("min"), step.op.endswith("num")
    either_way = step.op in ("minnum", "maxnum")  # with zeros of both signs, or a signalling NaN

    if x.type.bits > 64:
        pairs = zip(rationals.values_of(x), rationals.values_of(y), strict=True)
        chosen = [(min if least else max)(pair) for pair in pairs]
        special = rationals.is_special(x) | rationals.is_special(y)
        return step.left_open(rationals.rounded(step, chosen, x, y), special)

    def formula(a: Array, b: Array) -> Array:
        first = np.where(a == b, np.signbit(a) == least, a < b if least else a > b)
        return np.where(first | np.isnan(b if ignores_nan else a), a, b)

    def zeros(result: Array, a: Array, b: Array) -> Array:
        return np.asarray(((a == b) & (np.signbit(a) != np.signbit(b))) * LEAST)

    result = computed(step, formula, (x, y), zeros if either_way else None)
    return step.left_open(result, is_signalling(x) | is_signalling(y)) if either_way else result


def _holds(predicate: str, a: Array, b: Array) -> Array:
    unordered = (a != a) | (b != b)  # fractions have no isnan
    if predicate in ("true", "false"):
        return np.full(len(a), predicate == "true")
    if predicate in ("ord", "uno"):
        return np.asarray(unordered == (predicate == "uno"))
    return np.where(unordered, predicate[0] == "u", RELATIONS[predicate[1:]](a, b))


@defines("fcmp")
def _compare(step: Step, x: Lanes, y: Lanes) -> Lanes:
    if x.type.bits > 64:
        a, b = (np.array(rationals.values_of(each), object) for each in (x, y))
        result = integers(step.type, _holds(step.predicate, a, b), x, y)
        return step.left_open(
            result, (rationals.is_special(x) | rationals.is_special(y)) & bool(step.flags)
        )
    a, b = reals(x), reals(y)
    result = integers(step.type, _holds(step.predicate, a, b), x, y).spoiled(excluded(step, a, b))
    for c, d in corners((x, y), (a, b)):
        result = step.left_open(result, ((c < d) != (a < b)) | ((c > d) != (a > b)))
    return result


def classes(x: Lanes) -> Array:
    """Each lane's class, as its bit in the mask of `llvm.is.fpclass`."""
    if x.type.bits > 64:
        quiet = x.bits >> precision(x.type) - 2 & 1 != 0
        stand_ins = Lanes(f64, encode(f64, rationals.doubles_of_the_same_class(x)))
        return np.where(np.isnan(reals(stand_ins)), 1 + quiet, classes(stand_ins))
    format_, values = format_of(x.type.element), reals(x)
    normal = format_.smallest / format_.epsilon
    rank = (values != 0).astype(np.int64) + (abs(values) >= normal) + np.isinf(values)
    place = np.where(np.signbit(values), 5 - rank, 6 + rank)
    return 1 << np.where(np.isnan(values), 1 - is_signalling(x), place)


@defines("is.fpclass")
def _classify(step: Step, x: Lanes, tested: Lanes) -> Lanes:
    mask = step.number(tested)
    result = integers(step.type, classes(x) & mask != 0, x)
    if x.slack is None:
        return result
    return step.left_open(result, x.slacks() > 0 if mask & 3 in (1, 2) else _uncertain(x))
