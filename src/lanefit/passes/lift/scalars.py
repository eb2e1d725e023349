"""Keeps lanes narrow beside a wide scalar, such as any integer argument in Python.

Beyond some limit, a larger scalar changes nothing. So it is limited once, outside the loop.
"""

from lanefit.analysis.ranges import is_within, limits, signed_range, value_range
from lanefit.analysis.widths import WIDTHS, narrow_view
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import number, signed_number
from lanefit.ir.formulas import Bounds
from lanefit.ir.types import f32, f64, i1, i32, i64, precision
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.rules.patterns import after_extremes, without_extremes
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def _narrow_reading(x: Value, *, may_be_signed: bool) -> tuple[int, Bounds] | None:
    """The narrowest lanes that `x` can be had in, and their limits."""
    if x.op == portable.SPLAT or isinstance(x, Constant):
        return None
    for bits in WIDTHS:
        for signed in (False, True) if may_be_signed else (False,):
            if narrow_view(x, bits, signed=signed):
                return bits, limits(bits, signed=signed)
    return None


def _limited(scalar: Value, bounds: Bounds, *, signed: bool = True) -> Value:
    """An unsigned scalar has no lower limit but zero."""
    if signed:
        return build.smax(build.smin(scalar, bounds[1]), bounds[0])
    return build.umin(scalar, bounds[1])


def _lanes_and_scalar(inst: Value) -> tuple[Value, Value] | None:
    """The operands of a commutative operation, if one of them is a splat."""
    for lanes, other in (inst.operands, reversed(inst.operands)):
        if other.op == portable.SPLAT:
            return lanes, other.operands[0]
    return None


@RULES.on("icmp")
def limit_the_threshold(inst: Instruction, context: Rewriter) -> Value | None:
    (x, y), predicate = inst.operands, inst.predicate
    if x.op == portable.SPLAT:
        x, y, predicate = y, x, opcodes.mirrored(predicate)
    if y.op != portable.SPLAT or not x.type.is_int:
        return None
    (threshold,), signed = y.operands, not predicate.startswith("u")
    if not (narrow := _narrow_reading(x, may_be_signed=signed)):
        return None
    bits, bounds = narrow
    if is_within(value_range(threshold, signed=signed), bounds):
        return None
    limited = _limited(threshold, bounds, signed=signed)
    test = build.compare(predicate, x, build.splat(limited, x.type.count))
    # Moving the threshold can only change the result of lanes that equal the limit.
    at_limit = _for_all_lanes(build.compare(predicate, limited, threshold), x.type.count, bits)
    return test & at_limit if predicate[-2:] in ("eq", "le", "ge") else test | at_limit


def _for_all_lanes(flag: Value, count: int, bits: int) -> Value:
    """As a compare, a mask gets lanes of the right width, and can be made before a loop."""
    return build.compare("slt", build.splat(build.resize(flag, bits, signed=True), count), 0)


@RULES.on(*traits.INTEGER_EXTREMES)
def limit_the_bound(inst: Instruction, context: Rewriter) -> Value | None:
    """A bound that all lanes are beyond is the limit plus an excess, which is added afterwards."""
    if not (operands := _lanes_and_scalar(inst)):
        return None
    (x, bound), signed = operands, inst.op.startswith("llvm.s")
    narrow = _narrow_reading(x, may_be_signed=signed)
    if not narrow or is_within(value_range(bound, signed=signed), narrow[1]):
        return None
    limited = _limited(bound, narrow[1], signed=signed)
    excess = bound.combine(inst.op, limited) - limited
    return x.combine(inst.op, build.splat(limited, x.type.count)) + build.splat(
        excess, x.type.count
    )


def _clamp(inst: Instruction) -> tuple[Value, Bounds] | None:
    """For a signed clamp at both ends: what it clamps, and to which range."""
    x, extremes = without_extremes(inst)
    if len(extremes) < 2 or not inst.type.count:
        return None
    everything = limits(inst.type.bits, signed=True)
    bounds = after_extremes(everything, extremes)
    return (
        (x, bounds) if bounds and everything[0] < bounds[0] <= bounds[1] < everything[1] else None
    )


@RULES.on(*traits.INTEGER_EXTREMES)
def limit_the_offset(inst: Instruction, context: Rewriter) -> Value | None:
    """In clamp(x + k), a k that takes every lane past one end is as good as any larger one."""
    if not (clamp := _clamp(inst)):
        return None
    total, (low, high) = clamp
    if total.op not in ("add", "sub") or "nsw" not in total.flags:
        return None
    x, y = total.operands
    if total.op == "add" and x.op == portable.SPLAT:
        x, y = y, x
    if y.op != portable.SPLAT:
        return None
    least, greatest = signed_range(x)
    useful = low - greatest, high - least
    useful = useful if total.op == "add" else (-useful[1], -useful[0])
    reach = max(map(abs, (*useful, least, greatest)))
    if reach >> inst.type.bits // 2 - 2 or is_within(signed_range(y), useful):
        return None
    offset = build.splat(_limited(y.operands[0], useful), x.type.count)
    return _limited(x.combine(total.op, offset), (low, high))


@RULES.on(*traits.INTEGER_EXTREMES)
def limit_the_factor(inst: Instruction, context: Rewriter) -> Value | None:
    """In clamp(x * k + c >> s), all products beyond some size give an end of the range. So k is
    limited to that size, and x to about that size over k. Their product then fits half the lanes.
    """
    if inst.type.element is not i64 or not (clamp := _clamp(inst)):
        return None
    (product, bounds), shift, addend = clamp, 0, 0
    if product.op == "ashr" and isinstance(amount := product.operands[1], Number):
        product, shift = product.operands[0], min(amount.value, 64)
    if product.op == "add" and "nsw" in product.flags and number(product.operands[1]):
        product, addend = product.operands[0], signed_number(product.operands[1]) or 0
    if product.op != "mul" or "nsw" not in product.flags or context.is_shared(product):
        return None
    if not (operands := _lanes_and_scalar(product)):
        return None
    (x, factor), size = operands, (max(map(abs, bounds)) + 1 << shift) + abs(addend)
    narrow = _narrow_reading(x, may_be_signed=True)
    largest = max(map(abs, signed_range(x))) * max(map(abs, signed_range(factor)))
    if not narrow or size >> 28 or not largest >> 31:
        return None
    factor = build.resize(_limited(factor, (-size, size)), 32)
    # A power of two, so that no division is needed. Times k it lies between the size and 4 times.
    leading_zeros = build.call("llvm.ctlz", i32, build.absolute(factor) | 1, Number(i1, 0))
    most = build.resize(build.word(1) << leading_zeros + (size.bit_length() - 31), 64)
    count, (low, high) = x.type.count, narrow[1]
    x = build.smin(x, build.splat(_limited(most, (0, high)), count))
    x = build.smax(x, build.splat(_limited(-most, (low, 0)), count))
    scaled = build.ashr(build.resize(x, 32) * build.splat(factor, count) + addend, shift)
    return build.resize(_limited(scaled, bounds), 64, signed=True)


@RULES.on(*traits.INTEGER_EXTREMES)
def clamp_before_converting(inst: Instruction, context: Rewriter) -> Value | None:
    """Few targets convert floats to i64 lanes. Clamped first, they fit i32 lanes."""
    if inst.type.element is not i64 or not (clamp := _clamp(inst)):
        return None
    converted, (low, high) = clamp
    if converted.op != "fptosi" or context.is_shared(converted):
        return None
    (x,) = converted.operands
    if x.type.element not in (f32, f64) or max(-low, high) >> min(precision(x.type), 31):
        return None
    x = build.select(build.compare("ogt", x, low), x, low)
    x = build.select(build.compare("olt", x, high), x, high)
    words = _limited(build.cast("fptosi", x, i32), (low, high))  # this clamp only gives the range
    return build.resize(words, 64, signed=True)
