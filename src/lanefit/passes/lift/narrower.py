"""Does arithmetic in the narrowest lanes that its values, or the bits that are used, allow."""

from lanefit.analysis.ranges import fits_in, unsigned_range
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import number
from lanefit.ir.types import integer
from lanefit.ir.values import Instruction, Value
from lanefit.passes.lift.views import truncates_for_free
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_MODULAR = ("add", "sub", "mul", "and", "or", "xor")
_READS_VALUES = (*traits.INTEGER_EXTREMES, "llvm.abs", "lshr", "ashr", "udiv", "urem", "icmp")
_DEEPEST = 24


def _widths(inst: Instruction, wide: int, context: Rewriter) -> list[int]:
    """Bytes are no gain for operations that targets do in pairs of them."""
    narrowest = 16 if inst.op in ("mul", "shl", "ashr") else 8
    return [
        bits
        for bits in (8, 16, 32)
        if narrowest <= bits < wide and context.target.holds(integer(bits))
    ]


def _reading(inst: Instruction, bits: int) -> bool | None:
    """Whether all that the operation needs fits in `bits` as signed lanes, or unsigned, or not."""
    values = [
        each
        for each in inst.operands
        if each.type is inst.operands[-inst.op.startswith("sel")].type
    ]
    if inst.op in opcodes.SHIFTS and unsigned_range(values.pop())[1] >= bits:
        return None
    checked = [*values] if inst.op in _READS_VALUES else []
    checked += [inst] if inst.op not in ("icmp", "llvm.abs") else []
    for signed in (False, True):
        if signed and inst.op in ("lshr", "udiv", "urem"):
            continue
        if all(fits_in(each, bits, signed=signed) for each in checked):
            return signed
    return None


@RULES.on(*_MODULAR, *_READS_VALUES, "shl", "select")
def compute_narrow_then_extend(inst: Instruction, context: Rewriter) -> Value | None:
    wide = inst.operands[-inst.op.startswith("sel")].type
    values = [each for each in inst.operands if each.type is wide]
    if not (wide.count and wide.is_int and any(each.op in ("zext", "sext") for each in values)):
        return None
    for bits in _widths(inst, wide.bits, context):
        if not all(truncates_for_free(each, bits, 0) for each in values):
            continue
        if (signed := _reading(inst, bits)) is None:
            continue
        operands = [
            build.resize(each, bits) if each.type is wide else each for each in inst.operands
        ]
        if inst.op == "icmp":
            predicate = (
                inst.predicate if signed or len(inst.predicate) == 2 else f"u{inst.predicate[1:]}"
            )
            return build.compare(predicate, *operands)
        if inst.op == "llvm.abs":
            return build.resize(build.absolute(operands[0]) if signed else operands[0], wide.bits)
        unsigned = {"ashr": "lshr", "llvm.smin": "llvm.umin", "llvm.smax": "llvm.umax"}
        op = inst.op if signed else unsigned.get(inst.op, inst.op)
        return build.resize(
            Instruction(op, wide.with_bits(bits), operands), wide.bits, signed=signed
        )
    return None


def _low_bits(x: Value, bits: int, context: Rewriter, depth: int) -> Value | None:
    """The low bits of `x`, computed from narrow values alone."""
    if truncates_for_free(x, bits, 0):
        return build.resize(x, bits)
    is_short_shift = x.op == "shl" and unsigned_range(x.operands[1])[1] < bits
    if not depth or context.is_shared(x) or not (x.op in (*_MODULAR, "select") or is_short_shift):
        return None
    kept = x.operands[: x.op == "select"]
    operands = []
    for each in x.operands[len(kept) :]:
        if not (narrow := _low_bits(each, bits, context, depth - 1)):
            return None
        operands.append(narrow)
    return Instruction(x.op, x.type.with_bits(bits), [*kept, *operands])


@RULES.on("trunc")
def compute_only_the_kept_bits(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if not inst.type.count or not x.op:
        return None
    if x.op == portable.SPLAT:
        return build.splat(build.resize(x.operands[0], inst.type.bits), inst.type.count)
    shift = number(x.operands[1]) if x.op in ("lshr", "ashr") and not context.is_shared(x) else None
    source = x if shift is None else x.operands[0]
    for bits in (8, 16, 32):
        if inst.type.bits + (shift or 0) <= bits < x.type.bits and context.target.holds(
            integer(bits)
        ):
            depth = _DEEPEST if context.users(inst) else 3
            if source.op in (*_MODULAR, "select", "shl") and (
                low := _low_bits(source, bits, context, depth)
            ):
                return build.resize(low >> (shift or 0), inst.type.bits)
    return None
