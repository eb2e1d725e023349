"""Counting and reordering the bits of each lane, with shifts, masks and additions."""

from lanefit.ir import build
from lanefit.ir.build import ashr, compare, select
from lanefit.ir.types import i8, is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def _is_ours(inst: Instruction, context: Rewriter, *needs: str) -> bool:
    type_, target = inst.type, context.target
    usual = target.holds(type_) and type_.bits >= 8 and is_power_of_two(type_.bits)
    return usual and context.lacks(inst) and all(target.has(op, type_) for op in needs)


def _low_fields(bits: int, width: int) -> int:
    """The low `width` bits of every `2 * width`: 0x5555, 0x3333, 0x0f0f, 0x00ff."""
    return ((1 << bits) - 1) // ((1 << width) + 1)


def _powers_of_two(first: int, end: int) -> list[int]:
    return [1 << n for n in range(first.bit_length() - 1, end.bit_length() - 1)]


def _population(x: Value) -> Value:
    return build.call("llvm.ctpop", x.type, x)


@RULES.on("llvm.ctpop")
def add_neighbouring_fields(inst: Instruction, context: Rewriter) -> Value | None:
    """From four bits on, a field has room for the sum, so one mask after adding is enough."""
    if not _is_ours(inst, context, "lshr", "and", "add", "sub"):
        return None
    (x,), bits = inst.operands, inst.type.bits
    x -= x >> 1 & _low_fields(bits, 1)
    x = (x & _low_fields(bits, 2)) + (x >> 2 & _low_fields(bits, 2))
    x = x + (x >> 4) & _low_fields(bits, 4)
    for width in _powers_of_two(8, bits):
        x += x >> width
    return x & 0xFF


@RULES.on("llvm.ctlz")
def count_above_smeared_bits(inst: Instruction, context: Rewriter) -> Value | None:
    """Copying the highest set bit into all below it leaves only the leading zeros."""
    if not _is_ours(inst, context, "lshr", "or", "xor"):
        return None
    x = inst.operands[0]
    for width in _powers_of_two(1, inst.type.bits):
        x |= x >> width
    return _population(~x)


@RULES.on("llvm.cttz")
def count_below_lowest_bit(inst: Instruction, context: Rewriter) -> Value | None:
    """Subtracting one sets exactly the trailing zeros."""
    if not _is_ours(inst, context, "sub", "and", "xor"):
        return None
    x, type_, target = inst.operands[0], inst.type, context.target
    trailing = ~x & x - 1
    if target.has("llvm.ctlz", type_) and not target.has("llvm.ctpop", type_):
        zero_is_poison = Number(inst.operands[1].type, 0)
        return Number(type_, type_.bits) - build.call("llvm.ctlz", type_, trailing, zero_is_poison)
    return _population(trailing)


def _swap_fields(x: Value, widths: list[int]) -> Value:
    for width in widths:
        mask = _low_fields(x.type.bits, width)
        halves = 2 * width == x.type.bits
        x = x >> width | x << width if halves else x >> width & mask | (x & mask) << width
    return x


@RULES.on("llvm.bswap")
def swap_bytes(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), size = inst.operands, inst.type.bits // 8
    if _is_ours(inst, context, "shl", "lshr", "and", "or"):
        return _swap_fields(x, _powers_of_two(8, inst.type.bits))
    if _is_ours(inst, context) and inst.type.count and context.target.holds(i8):
        mask = (byte ^ size - 1 for byte in range(size * inst.type.count))
        return build.bitcast(build.shuffle(build.as_lanes(x, i8), mask), inst.type)
    return None


@RULES.on("llvm.bitreverse")
def swap_ever_larger_fields(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_ours(inst, context, "shl", "lshr", "and", "or"):
        return None
    in_bytes = _swap_fields(inst.operands[0], [1, 2, 4])
    return build.call("llvm.bswap", inst.type, in_bytes) if inst.type.bits > 8 else in_bytes


@RULES.on("llvm.ushl.sat", "llvm.sshl.sat")
def shift_back_to_compare(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_ours(inst, context, "shl", "icmp"):
        return None
    (x, amount), top = inst.operands, inst.type.bits - 1
    shifted = x << amount
    if inst.op == "llvm.ushl.sat":
        return select(compare("eq", shifted >> amount, x), shifted, -1)
    return select(compare("eq", ashr(shifted, amount), x), shifted, ashr(x, top) ^ (1 << top) - 1)
