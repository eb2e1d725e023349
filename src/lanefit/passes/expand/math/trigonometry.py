"""sin and cos. Each is the sine of its argument less a multiple of pi, or half a pi more."""

import math

from lanefit.ir import build
from lanefit.ir.build import absolute, as_integers, resize
from lanefit.ir.types import Type, f32, f64, i32, integer
from lanefit.ir.values import Number, Value
from lanefit.passes.expand.math import coefficients
from lanefit.passes.expand.math.reals import Reals

# Up to these, the rounded x / pi finds the multiple closely enough for the polynomial's range,
# and the multiple is short enough for the terms of pi.
_LARGEST_USUAL: dict[Type, float] = {f32: 1.5 * 2.0**16, f64: 2.0**22}
_SPARE_BITS: dict[Type, int] = {f32: 7, f64: 30}  # what such a multiple leaves of a significand
_INVERSE_PI_WIDTH = 1216
_WINDOW = 192  # bits of 1 / pi: 53 meet the significand, 62 may cancel, and the rest are kept


def sin(reals: Reals, x: Value) -> Value:
    return _sine(reals, x, is_cosine=False)


def cos(reals: Reals, x: Value) -> Value:
    return _sine(reals, x, is_cosine=True)


def _sine(reals: Reals, x: Value, *, is_cosine: bool) -> Value:
    limit = _LARGEST_USUAL[x.type.element]

    def careful() -> Value:
        def exact() -> Value:
            nan_if_infinite = x - x
            reduced = _reduce_each_lane(reals, x, is_cosine) + nan_if_infinite
            return reals.select(is_large, reduced, usual)

        usual = reals.context.emit(_reduce(reals, x, is_cosine))
        is_large = reals.compare(absolute(x), "oge", limit)  # a NaN needs no slow loop
        return reals.unless_any([is_large], lambda: usual, exact)

    r = reals.unless_any([reals.reaches(x, limit)], lambda: _reduce(reals, x, is_cosine), careful)
    z = r * r
    if reals.is_fused:
        return reals.muladd(r, reals.polynomial(z, coefficients.FUSED_SIN), r)
    # Rounding can carry the peak just past 1, where a later acos or sqrt(1 - s^2) would fail.
    return reals.clamp(r * reals.muladd(z, reals.polynomial(z, coefficients.SIN), 1.0), 1.0)


def _reduce(reals: Reals, x: Value, is_cosine: bool) -> Value:
    """An angle within about pi / 2 of zero whose sine is the result."""
    multiple, sign = (_odd_quarter_turns if is_cosine else _half_turns)(reals, x)
    if reals.is_fused:
        r = reals.subtract_multiple(x, multiple, coefficients.PI[x.type.element])
    else:
        terms = coefficients.SHORT_PI[f64][: 3 if reals.is_single else None]
        wide = (build.cast("fpext", each, f64) for each in (x, multiple))
        r = reals.of(f64).subtract_multiple(next(wide), next(wide), terms)
        r = build.cast("fptrunc", r, x.type.element)
    return reals.flip_sign(r, sign)


def _half_turns(reals: Reals, x: Value) -> tuple[Value, Value]:
    """The integer nearest to x / pi, and a sign bit if it is odd."""
    n = reals.muladd(x, 1 / math.pi, reals.rounder)
    return n - reals(reals.rounder), as_integers(n) << x.type.bits - 1


def _odd_quarter_turns(reals: Reals, x: Value) -> tuple[Value, Value]:
    """The integer below x / pi and a half more, and a sign bit if that integer is even.

    The sum keeps some bits of the fraction, and clearing them rounds it down.
    """
    spare = _SPARE_BITS[x.type.element]
    rounder = reals.rounder / 2**spare + 1
    n = as_integers(reals.muladd(x, 1 / math.pi, rounder)) & -1 << spare
    return reals.from_bits(n) - reals(rounder - 0.5), n << x.type.bits - 1 - spare


def _reduce_each_lane(reals: Reals, x: Value, is_cosine: bool) -> Value:
    """A loop over the lanes in a stack slot, which keeps this rare code small."""
    context, element = reals.context, x.type.element

    def reduced(lane: Value) -> Value:
        angle = _reduce_exactly(reals, build.cast("fpext", lane, f64), is_cosine)
        return build.cast("fptrunc", angle, element)

    slot = context.slot(build.array_for(x.type))
    context.emit(build.store(build.freeze(x), slot, slot.align))

    def step(remaining: Value) -> Value:
        address, align = build.offset(slot, remaining - 1, element), element.bits // 8
        context.emit(build.store(reduced(build.load(element, address, align)), address, align))
        return remaining - 1

    context.repeat_until_zero(Number(i32, x.type.count), step)
    return context.emit(build.load(x.type, slot, slot.align))


def _reduce_exactly(reals: Reals, x: Value, is_cosine: bool) -> Value:
    """Payne and Hanek's reduction of one large double, in fixed point.

    Of 1 / pi, the bits before a window add only whole turns, and those after it too little.
    """
    bits, scalar = as_integers(x), Reals(f64, reals.context)
    significand = bits & (1 << 52) - 1 | 1 << 52
    exponent = build.umax(bits >> 52 & 0x7FF, 1023)  # a small x is not used, but must be defined
    table = Number(integer(_INVERSE_PI_WIDTH), coefficients.INVERSE_PI_BITS)
    shift = Number(bits.type, _INVERSE_PI_WIDTH - (_WINDOW - 1) + 1023 + 52) - exponent
    window = resize(table >> resize(shift, table.type.bits), _WINDOW)
    # |x| / pi modulo 2, with one bit before the point.
    turns = _product(significand, window, _WINDOW)
    half = 1 << _WINDOW - 2
    if is_cosine:
        turns += half
    # Adding a half makes the first bit that of the nearest integer. The next is the rest's sign.
    is_odd = resize(turns + half >> _WINDOW - 64, 64)
    rest = turns << 1
    is_below = build.ashr(rest, _WINDOW - 1)
    size = resize((rest ^ is_below) >> 64, 128)
    angle = _product(size, Number(bits.type, coefficients.PI_BITS), _WINDOW)
    # The angle has 190 bits after the point. Three parts of 48 bits each convert exactly.
    high, middle, low = (
        build.cast("sitofp", resize(angle >> start, 64) & (1 << 48) - 1, f64)
        * scalar(2.0 ** (start - 190))
        for start in (144, 96, 48)
    )
    sign = is_odd ^ resize(is_below, 64) ^ (0 if is_cosine else bits)
    return scalar.flip_sign(high + (middle + low), sign & scalar.sign_bit)


def _product(x: Value, y: Value, bits: int) -> Value:
    """Long multiplication in 32-bit digits, since some targets call a library for wider ones."""

    def digits(value: Value) -> list[tuple[int, Value]]:
        starts = range(0, value.type.bits, 32)
        return [(start, resize(value >> start, 64) & 0xFFFFFFFF) for start in starts]

    terms = [
        resize(one * other, bits) << start + offset
        for start, one in digits(x)
        for offset, other in digits(y)
        if start + offset < bits
    ]
    return build.tree(Value.__add__, terms)
