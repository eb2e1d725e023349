"""Conversions between integers and floats, in steps that keep the lane width."""

from lanefit.analysis.ranges import fits_in, limits
from lanefit.ir import build, portable
from lanefit.ir.build import compare, resize, select
from lanefit.ir.constants import real
from lanefit.ir.types import f32, f64, i1, i32, i64, integer, precision
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.odd_integers import clamped
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def _in_registers(inst: Instruction, context: Rewriter) -> bool:
    types = inst.type, inst.operands[0].type
    usual = not {f32, f64}.isdisjoint(each.element for each in types)
    return bool(inst.type.count) and usual and all(map(context.target.holds, (*types, i32)))


@RULES.on("sitofp", "uitofp")
def from_signed_words(inst: Instruction, context: Rewriter) -> Value | None:
    """A signed i32 is what every target converts best."""
    (x,), signed = inst.operands, inst.op == "sitofp"
    if not _in_registers(inst, context) or (signed and x.type.bits == 32):
        return None
    small = fits_in(x, 32, signed=True) if signed else fits_in(x, 31, signed=False)
    is_direct = inst.type.bits == x.type.bits == 64 and context.target.has("sitofp", x.type)
    if small and not is_direct:
        return build.cast("sitofp", resize(x, 32, signed=signed), inst.type.element)
    return None


def as_doubles(x: Value, *, signed: bool) -> Value:
    """The low 52 bits, made the fraction of a double whose last place is 1."""
    zero = real(x.type.of(f64), (1.5 if signed else 1) * 2.0**52)
    fraction = x if fits_in(x, 52, signed=False) else x & (1 << 52) - 1
    return build.bitcast(fraction ^ build.as_integers(zero), zero.type) - zero


def converts_longs(context: Rewriter) -> bool:
    """Whether lanes of 52 bits go to doubles and back in a few instructions."""
    return context.target.has("sitofp", i64) or context.target.has("llvm.trunc", f64)


@RULES.on("sitofp", "uitofp")
def from_short_longs(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), signed = inst.operands, inst.op == "sitofp"
    if x.type.element is not i64 or inst.type.element is not f64:
        return None
    if not _in_registers(inst, context) or context.target.has("sitofp", i64):
        return None
    return as_doubles(x, signed=signed) if fits_in(x, 52, signed=signed) else None


@RULES.on("fptosi")
def to_short_longs(inst: Instruction, context: Rewriter) -> Value | None:
    """Adding 1.5 * 2**52 to a whole number of either sign leaves it in the low bits of the sum."""
    (x,) = inst.operands
    if x.type.element is not f64 or inst.type.element is not i64:
        return None
    if not _in_registers(inst, context) or context.target.has("sitofp", i64):
        return None
    if fits_in(inst, 32, signed=True):
        return resize(build.cast("fptosi", x, i32), 64, signed=True)
    if not (fits_in(inst, 52, signed=True) and converts_longs(context)):
        return None
    zero = real(x.type, 1.5 * 2.0**52)
    return build.as_integers(build.call("llvm.trunc", x.type, x) + zero) - build.as_integers(zero)


@RULES.on("fptosi", "fptoui")
def to_signed_words(inst: Instruction, context: Rewriter) -> Value | None:
    """Any result that the narrow type cannot hold is poison, so saturating is as good."""
    if not _in_registers(inst, context) or inst.type.bits >= 32:
        return None
    words, signed = build.cast("fptosi", inst.operands[0], i32), inst.op == "fptosi"
    if context.target.packs_to_truncate and inst.type.element is not i1:
        words = _clamped_signed(words, inst.type.bits, signed=signed)
    return resize(words, inst.type.bits)


@RULES.on("fptoui")
def to_unsigned_words(inst: Instruction, context: Rewriter) -> Value | None:
    """Adding 2**52 to a whole number leaves it in the low bits of the double."""
    (x,) = inst.operands
    if not (
        _in_registers(inst, context)
        and context.lacks(inst)
        and context.target.has("llvm.trunc", x.type)
    ):
        return None
    if x.type.element is not f64 or inst.type.bits != 32:
        return None
    return resize(
        build.as_integers(build.call("llvm.trunc", x.type, x) + real(x.type, 2.0**52)), 32
    )


def _clamped_signed(x: Value, bits: int, *, signed: bool) -> Value:
    low, high = limits(bits, signed=signed)
    return build.smax(build.smin(x, high), low)


@RULES.on("llvm.fptosi.sat", "llvm.fptoui.sat")
def saturating_cast(inst: Instruction, context: Rewriter) -> Value | None:
    if not _in_registers(inst, context):
        return None
    (x,), bits, signed = inst.operands, inst.type.bits, "fptosi" in inst.op
    if not context.lacks(inst):
        direct = x.type.bits if context.target.has("sitofp", i64) else 32
        if bits >= direct:
            return None
        whole = inst.remade(x.type.with_bits(direct), [x])
        return resize(clamped(whole, bits, signed=signed), bits)
    low, high = limits(bits, signed=signed)
    is_number = compare("ord", x, x)
    if signed and bits <= 32 and context.target.has(portable.CONVERT, x.type):
        return _through_wrapping_conversion(x, bits, is_number)
    floor = real(x.type, low)
    above_floor = select(compare("ogt", x, floor), x, floor)  # a NaN becomes the floor
    if bits < precision(x.type):
        ceiling = real(x.type, high)
        inside = select(compare("olt", above_floor, ceiling), above_floor, ceiling)
        op = "fptosi" if signed or bits < 32 else "fptoui"
        result = build.cast(
            op, select(is_number, inside, 0) if signed else inside, integer(max(bits, 32))
        )
        return resize(result if bits >= 32 else _clamped_signed(result, bits, signed=signed), bits)
    converted = build.cast("fptosi" if signed else "fptoui", above_floor, inst.type.element)
    result = select(compare("oge", x, real(x.type, high + 1)), Number(inst.type, high), converted)
    return select(is_number, result, 0) if signed else result


def _through_wrapping_conversion(x: Value, bits: int, is_number: Value) -> Value:
    """The conversion gives the smallest i32 for all that is out of range: right at the low end."""

    def convert(value: Value) -> Value:
        return build.portable(portable.CONVERT, x.type.of(i32), value)

    if bits == 32:
        too_large = resize(compare("oge", x, real(x.type, 2.0**31)), 32, signed=True)
        return select(is_number, convert(x) ^ too_large, 0)
    ceiling = real(x.type, 2.0**30)
    words = select(is_number, convert(select(compare("olt", x, ceiling), x, ceiling)), 0)
    return resize(clamped(words, bits, signed=True), bits)
