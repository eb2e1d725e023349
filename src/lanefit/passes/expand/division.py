"""Exact integer division without a division instruction.

A quotient is found unsigned or through floats; remainders and signs follow from it.
"""

from lanefit.analysis.ranges import fits_in, signed_range, unsigned_range, value_range
from lanefit.ir import build, edit, opcodes, portable
from lanefit.ir.build import ashr, compare, resize
from lanefit.ir.constants import lane_numbers, number, numbers, real
from lanefit.ir.types import Type, f32, f64, i16, i32, i64, is_power_of_two, precision
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.passes.expand.arithmetic import high_product
from lanefit.passes.expand.conversions import as_doubles, converts_longs
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_FEWEST_LANES_FOR_A_RECIPROCAL = 8  # it costs one scalar division


def _is_ours(inst: Instruction, context: Rewriter) -> bool:
    return inst.type.count > 1 and context.target.holds(inst.type) and context.lacks(inst)


def _is_signed(inst: Instruction) -> bool:
    return inst.op[0] == "s"


def _finish(inst: Instruction, quotient: Value) -> Value:
    x, y = inst.operands
    return quotient if inst.op.endswith("div") else x - quotient * y


def _may_use(float_: Type, context: Rewriter) -> bool:
    """Whether floats may do the work: not if the program watches the floating-point flags."""
    function = context.function
    strict = "strictfp" in function.module.attribute_text(function.suffix)
    return context.target.has("fdiv", float_) and context.target.holds(float_) and not strict


def _float_divisor(op: str, y: Value, float_: Type, context: Rewriter) -> Value:
    """A short vector may be padded, and a zero there would raise a floating-point exception."""
    count = y.type.count
    if count and count < context.target.register_bits // 8 and not is_power_of_two(count):
        y = build.umax(y, 1)
    return build.cast(op, y, float_)


def _has_long_lanes(context: Rewriter) -> bool:
    return context.target.has("sitofp", i64) and context.target.has("mul", i64)


def _multiplies_well(type_: Type, context: Rewriter) -> bool:
    """Four partial products a lane beat a scalar multiplier only in wide registers."""
    lanes = min(type_.count, (context.target.unit_bits or context.target.register_bits) // 64)
    return type_.bits < 64 or lanes >= 4


@RULES.on("sdiv", "srem")
def unsigned_where_nothing_is_negative(inst: Instruction, context: Rewriter) -> Value | None:
    if _is_ours(inst, context) and all(signed_range(each)[0] >= 0 for each in inst.operands):
        return Instruction(f"u{inst.op[1:]}", inst.type, inst.operands)
    return None


@RULES.on(*opcodes.DIVISIONS)
def by_powers_of_two(inst: Instruction, context: Rewriter) -> Value | None:
    (x, y), bits = inst.operands, inst.type.bits
    divisors = lane_numbers(y) if _is_ours(inst, context) else None
    if not divisors or not all(map(is_power_of_two, divisors)):
        return None
    shifts = numbers(inst.type.element, (each.bit_length() - 1 for each in divisors))
    if not _is_signed(inst):
        return x >> shifts if inst.op == "udiv" else x & y - 1
    if 1 << bits - 1 in divisors:
        return None
    toward_zero = x + (ashr(x, bits - 1) & y - 1)
    return ashr(toward_zero, shifts) if inst.op == "sdiv" else x - (toward_zero & -y)


def shift_for_all_ones(inst: Instruction) -> int:
    """The n for which this `udiv` is `(x + 1) + ((x + 1) >> n) >> n` without wrapping, or 0.

    1 / 255 is 1 / 256 + 1 / 256**2 + ..., and two terms do for a dividend below 65,535.
    """
    divisor = number(inst.operands[1]) or 0
    if not inst.type.count or divisor < 3 or divisor & divisor + 1:
        return 0
    shift, above = divisor.bit_length(), unsigned_range(inst.operands[0])[1] + 1
    return 0 if above >> 2 * shift or above + (above >> shift) >> inst.type.bits else shift


def _estimates_pay(inst: Instruction, context: Rewriter) -> bool:
    """Whether to estimate, for lanes too wide to divide exactly in floats of their width."""
    (x, y), target = inst.operands, context.target
    if inst.type.bits == 64:
        return _may_use(f64, context) and _has_long_lanes(context)
    if inst.type.bits != 32 or isinstance(y, Constant) or y.op == portable.SPLAT:
        return False
    is_long = max(map(abs, value_range(x, signed=_is_signed(inst)))) >= 1 << 23
    is_cheap = (
        target.has("uitofp", i32) or target.register_bits == 128 or fits_in(y, 29, signed=False)
    )
    fills = target.registers_for(inst.type) >= 1
    return is_long and is_cheap and fills and target.slow_divider and _may_use(f32, context)


def _estimate(x: Value, reciprocal: Value, context: Rewriter) -> Value:
    """Without unsigned conversions, half of a long dividend is divided instead."""
    float_, element = reciprocal.type.element, x.type.element
    if context.target.has("fptoui", float_):
        return build.cast("fptoui", build.cast("uitofp", x, float_) * reciprocal, element)
    return build.cast("fptosi", build.cast("sitofp", x >> 1, float_) * reciprocal, element) << 1


@RULES.on("udiv", "urem")
def by_estimates(inst: Instruction, context: Rewriter) -> Value | None:
    """A reciprocal that is 8 units too small outweighs four roundings, so an estimate is never too
    large, and is right to all but five of the float's bits. What it leaves is divided likewise.
    The last estimate misses by at most one, which a compare puts right.
    """
    if not (_is_ours(inst, context) and _estimates_pay(inst, context)):
        return None
    (x, y), element = inst.operands, inst.type.element
    float_ = f64 if element is i64 else f32
    nearly_one = 1 - 2.0 ** (3 - float_.precision)
    if isinstance(y, Constant) and (divisors := lane_numbers(y)) and all(divisors):
        reciprocal: Value = numbers(f64, (real(f64, nearly_one / each).value for each in divisors))
    else:
        uniform = y.operands[0] if y.op == portable.SPLAT else y
        divisor = _float_divisor("uitofp", uniform, float_, context)
        reciprocal = real(divisor.type, nearly_one) / divisor
        reciprocal = reciprocal if reciprocal.type.count else build.splat(reciprocal, x.type.count)
    quotient: Value = Number(x.type, 0)
    is_short = unsigned_range(x)[1] // max(1, unsigned_range(y)[0]) < 1 << float_.precision - 5
    if not is_short:
        quotient = _estimate(x, reciprocal, context)
        x = context.emit(x - quotient * y)
        if element is i32 and fits_in(y, 29, signed=False) and isinstance(x, Instruction):
            x.bounds = 0, (1 << 31) - 1  # it is less than 2**13 and three divisors
    last = build.cast("fptosi", build.cast("uitofp", x, float_) * reciprocal, element)
    quotient, x = last + quotient, x - last * y
    return _corrected(inst, quotient, x)


def _corrected(inst: Instruction, quotient: Value, remainder: Value) -> Value:
    """The result, from a quotient that may be one too small and its remainder."""
    y = inst.operands[1]
    if inst.op == "urem":
        return build.umin(remainder, remainder - y)
    return quotient - resize(compare("uge", remainder, y), y.type.bits, signed=True)


@RULES.on(*opcodes.DIVISIONS)
def by_a_constant_in_floats(inst: Instruction, context: Rewriter) -> Value | None:
    """A reciprocal that is rounded up never gives too little. It and the product each err by less
    than 2**-23, which cannot carry a dividend of 21 bits to the next multiple of the divisor.
    """
    (x, y), signed = inst.operands, _is_signed(inst)
    if inst.type.element is not i32 or not isinstance(y, Number) or y.signed < 3:
        return None
    low, high = value_range(x, signed=signed)
    if max(-low, high) >> 21 or not (_is_ours(inst, context) and _may_use(f32, context)):
        return None
    product = build.cast("sitofp", x, f32) * _reciprocal_rounded_up(y.value, f32)
    return _finish(inst, _truncated(product, inst))


def _reciprocal_rounded_up(divisor: int, float_: Type) -> float:
    scale: int = 1 << precision(float_) - 1 + divisor.bit_length()
    return -(-scale // divisor) / scale


def _truncated(quotient: Value, inst: Instruction) -> Value:
    """As integers, with the range of that division by a constant."""
    low, high = value_range(inst.operands[0], signed=_is_signed(inst))
    result, divisor = build.cast("fptosi", quotient, inst.type.element), number(inst.operands[1])
    assert divisor
    return _bounded(result, (-(max(-low, 0) // divisor), max(high, 0) // divisor))


def _bounded(quotient: Value, bounds: tuple[int, int]) -> Value:
    """No range can be read off a conversion from floats."""
    assert isinstance(quotient, Instruction)
    quotient.bounds = bounds
    return quotient


@RULES.on(*opcodes.DIVISIONS)
def by_a_constant_in_doubles(inst: Instruction, context: Rewriter) -> Value | None:
    """Likewise for a dividend of 51 bits. A longer one may shed the twos that the divisor has."""
    (x, y), signed = inst.operands, _is_signed(inst)
    if inst.type.element is not i64 or not isinstance(y, Number) or y.signed < 3:
        return None
    low, high = value_range(x, signed=signed)
    twos = max(0, max(~low, high).bit_length() - 51)
    if y.value % (1 << twos) or not (_is_ours(inst, context) and _may_use(f64, context)):
        return None
    if not converts_longs(context):
        return None
    if low < 0 and twos:
        x += ashr(x, 63) >> 64 - twos  # so that the shift rounds toward zero
    if context.target.has("sitofp", i64):
        dividend = build.cast("sitofp", ashr(x, twos) if signed else x >> twos, f64)
    else:
        dividend = as_doubles(x >> twos, signed=low < 0)
    product = dividend * _reciprocal_rounded_up(y.value >> twos, f64)
    return _finish(inst, _truncated(product, inst))


@RULES.on(*opcodes.DIVISIONS)
def by_a_long_constant(inst: Instruction, context: Rewriter) -> Value | None:
    """Without 64-bit conversions, the top 52 bits of the dividend are made a double's fraction.

    With a divisor of over 15 bits, the bits left out and the roundings err by a quarter at most.
    So the nearest integer is the quotient rounded down, or one more. The sign of the remainder
    tells which, and its low word has that sign once enough twos are cancelled.
    """
    (x, y), signed = inst.operands, _is_signed(inst)
    if inst.type.element is not i64 or not isinstance(y, Number) or y.signed < 1 << 15:
        return None
    twos = max(0, y.value.bit_length() - 31)
    if y.value % (1 << twos) or context.target.has("sitofp", i64):
        return None
    if not (_is_ours(inst, context) and _may_use(f64, context)):
        return None
    if not _multiplies_well(inst.type, context):
        return None
    if signed:
        x += ashr(x, 63) & y.value - 1  # so that rounding down goes toward zero
    top = as_doubles(x >> 12, signed=signed)
    zero = real(top.type, 1.5 * 2.0**52)  # its last place is 1, for either sign of what is added
    nearest = build.as_integers(top * ((1 << 12) / y.value) + zero)
    remainder = (x >> twos) - (nearest & 0xFFFFFFFF) * (y.value >> twos)
    return _finish(inst, nearest - build.as_integers(zero) - (remainder << 32 >> 63))


def _multiplier(divisor: int, largest: int, bits: int) -> tuple[int, int]:
    """The smallest shift s >= 0, and its m, with x // divisor == x * m >> bits + s up to `largest`.

    m is 2**(bits + s) / divisor rounded up. Its excess, times x, must stay below 2**(bits + s).
    """
    shift = 0
    while (-(1 << bits + shift) % divisor) * largest >= 1 << bits + shift:
        shift += 1
    return -(-(1 << bits + shift) // divisor), shift


@RULES.on("udiv", "urem")
def by_a_constant(inst: Instruction, context: Rewriter) -> Value | None:
    (x, y), bits = inst.operands, inst.type.bits
    if not (isinstance(y, Number) and y.value > 1 and _is_ours(inst, context)):
        return None
    if not _multiplies_well(inst.type, context):
        return None
    largest = unsigned_range(x)[1]
    if bits == 8 and not context.target.has(portable.UMULH, inst.type):
        # A 16-bit multiplier needs neither a shift nor a correction.
        wide = resize(x, 16)
        factor = Number(wide.type, _multiplier(y.value, largest, 16)[0])
        return _finish(inst, resize(high_product(wide, factor, signed=False), 8))
    factor_, shift = _multiplier(y.value, largest, bits)
    if factor_ >> bits and (zeros := (y.value & -y.value).bit_length() - 1):
        x, (factor_, shift) = x >> zeros, _multiplier(y.value >> zeros, largest >> zeros, bits)
    high = high_product(x, Number(x.type, factor_), signed=False)
    if factor_ >> bits:  # the multiplier's top bit stands for adding x, done without overflow
        return _finish(inst, (x - high >> 1) + high >> shift - 1)
    return _finish(inst, high >> shift)


@RULES.on("sdiv", "srem")
def by_a_signed_constant(inst: Instruction, context: Rewriter) -> Value | None:
    """The product rounds down, so a negative dividend's quotient is one more."""
    (x, y), bits = inst.operands, inst.type.bits
    if not (isinstance(y, Number) and abs(y.signed) > 1 and _is_ours(inst, context)):
        return None
    if bits == 8 and not context.target.has(portable.SMULH, inst.type):
        return _in_wider_lanes(inst, i16)
    if not context.target.has(portable.SMULH, inst.type) or is_power_of_two(abs(y.signed)):
        return None
    factor, shift = _multiplier(abs(y.signed), max(map(abs, signed_range(x))), bits)
    high = high_product(x, Number(x.type, factor), signed=True)
    rounded_down = ashr(high + x if factor >> bits - 1 else high, shift)
    quotient = rounded_down + (rounded_down >> bits - 1)
    return _finish(inst, quotient if y.signed > 0 else -quotient)


def _in_wider_lanes(inst: Instruction, element: Type) -> Value:
    operands = [_resized(each, element.bits, signed=_is_signed(inst)) for each in inst.operands]
    return resize(Instruction(inst.op, operands[0].type, operands), inst.type.bits)


def _resized(x: Value, bits: int, *, signed: bool) -> Value:
    if x.op == portable.SPLAT:
        return build.splat(resize(x.operands[0], bits, signed=signed), x.type.count)
    return resize(x, bits, signed=signed)


def _is_invariant(divisor: Value, context: Rewriter) -> bool:
    """In a loop of one block, whose reciprocal is then worked out before it."""
    block = context.block
    return block.repeats and divisor.block is not block and not edit.is_detached(divisor)


def _has_cheap_reciprocal(inst: Instruction, context: Rewriter) -> bool:
    y = inst.operands[1]
    is_long = inst.type.count >= _FEWEST_LANES_FOR_A_RECIPROCAL
    uniform = y.op == portable.SPLAT and (is_long or _is_invariant(y.operands[0], context))
    return (uniform or all(lane_numbers(y) or [0])) and _multiplies_well(inst.type, context)


@RULES.on("udiv", "urem")
def by_a_reciprocal(inst: Instruction, context: Rewriter) -> Value | None:
    """With m = (2**bits - 1) // y, x * m >> bits is the quotient or one less."""
    if not (_is_ours(inst, context) and _has_cheap_reciprocal(inst, context)):
        return None
    if inst.type.bits == 8 and not context.target.has(portable.UMULH, inst.type):
        return _in_wider_lanes(inst, i16)
    x, y = inst.operands
    divisor = y.operands[0] if y.op == portable.SPLAT else y
    reciprocal = Number(divisor.type, -1).combine("udiv", divisor)
    factor = reciprocal if reciprocal.type.count else build.splat(reciprocal, x.type.count)
    quotient = high_product(x, factor, signed=False)
    return _corrected(inst, quotient, x - quotient * y)


@RULES.on("sdiv", "srem")
def by_magnitudes(inst: Instruction, context: Rewriter) -> Value | None:
    """Divides the magnitudes where that is fast. Even the least number's fits as unsigned."""
    if not _is_ours(inst, context):
        return None
    by_estimating = _estimates_pay(inst, context) and (
        inst.type.bits == 64 or context.target.has("uitofp", i32)
    )
    has_floats = _may_use(f32, context) or _may_use(f64, context)
    if has_floats and not (by_estimating or _has_cheap_reciprocal(inst, context)):
        return None
    (x, y), top = inst.operands, inst.type.bits - 1
    unsigned = Instruction(f"u{inst.op[1:]}", x.type, [build.absolute(x), _magnitude(y)])
    sign = ashr(x ^ y if inst.op == "sdiv" else x, top)
    return (unsigned ^ sign) - sign


def _magnitude(x: Value) -> Value:
    if x.op == portable.SPLAT:
        return build.splat(build.absolute(x.operands[0]), x.type.count)
    if lanes := lane_numbers(x):
        return numbers(x.type.element, (abs(Number(x.type, lane).signed) for lane in lanes))
    return build.absolute(x)


@RULES.on(*opcodes.DIVISIONS)
def through_floats(inst: Instruction, context: Rewriter) -> Value | None:
    """x / y is at least 1 / (x + 1) of itself below the next integer, so while x has fewer bits
    than the float, rounding cannot reach that integer.
    """
    if not _is_ours(inst, context) or isinstance(inst.operands[1], Number):
        return None
    (x, y), signed = inst.operands, _is_signed(inst)
    are_words = all(fits_in(each, 32, signed=signed) for each in (x, y))
    are_exact = all(fits_in(each, 51, signed=signed) for each in (x, y))
    if not (are_words or (are_exact and converts_longs(context))):
        return None
    largest = max(map(abs, value_range(x, signed=signed)))
    float_ = f32 if largest < 1 << 23 and are_words else f64
    if not _may_use(float_, context):
        return None
    op = "sitofp" if signed else "uitofp"
    dividend, divisor = build.cast(op, x, float_), _float_divisor(op, y, float_, context)
    largest //= 1 if signed else max(1, unsigned_range(y)[0])
    bounds = -largest if signed else 0, largest
    if inst.type.bits == 64 and largest >> 31:  # even the smallest i32 over -1 needs a 33rd bit
        return _finish(inst, _bounded(build.cast("fptosi", dividend / divisor, i64), bounds))
    quotient = build.cast(
        "fptosi" if signed or largest < 1 << 31 else "fptoui", dividend / divisor, i32
    )
    quotient = _bounded(quotient, bounds) if largest < 1 << 31 else quotient
    return _finish(inst, resize(quotient, inst.type.bits, signed=signed))
