"""Integer operations in terms of simpler ones."""

from typing import NamedTuple

from lanefit.analysis.ranges import fits_in
from lanefit.analysis.widths import compare_behind
from lanefit.ir import build, portable, traits
from lanefit.ir.build import ashr, compare, resize, select, umax, umin
from lanefit.ir.constants import number, zero
from lanefit.ir.types import Type, ceil_power_of_two, i32, integer, is_power_of_two, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.meanings import by_meaning
from lanefit.passes.expand.odd_integers import clamped
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

COMPOSITES = Rules()  # always taken apart: no target has them as one vector instruction
RULES = Rules()


def high_product(x: Value, y: Value, *, signed: bool) -> Value:
    return build.portable(portable.SMULH if signed else portable.UMULH, x.type, x, y)


def _doubled(*operands: Value, signed: bool) -> list[Value]:
    return [resize(each, 2 * each.type.bits, signed=signed) for each in operands]


@COMPOSITES.on(*traits.OVERFLOWING)
def result_and_overflow(inst: Instruction, context: Rewriter) -> Value | None:
    type_ = inst.operands[0].type
    if not type_.count or type_.bits > 64:
        return None
    pair = with_overflow(inst, by_high_product=context.target.holds(type_) and type_.bits > 1)
    return build.aggregate_of(inst.type, pair)


def with_overflow(call: Value, *, by_high_product: bool) -> tuple[Value, Value]:
    (x, y), signed, op = call.operands, call.op[len("llvm.")] == "s", call.op.split(".")[1][1:]
    result = x.combine(op, y)
    if op == "mul" and by_high_product:
        expected = ashr(result, x.type.bits - 1) if signed else Number(x.type, 0)
        overflow = compare("ne", high_product(x, y, signed=signed), expected)
    elif op == "mul":
        wide, other = _doubled(x, y, signed=signed)
        overflow = compare("ne", wide * other, *_doubled(result, signed=signed))
    elif signed:  # the sign is wrong
        overflow = compare("slt", (result ^ x) & (result ^ y if op == "add" else x ^ y), 0)
    else:
        overflow = compare("ult", result, x) if op == "add" else compare("ult", x, y)
    return result, overflow


@COMPOSITES.on("extractvalue")
def member_of_pair(inst: Instruction, context: Rewriter) -> Value | None:
    source = inst.operands[0]
    while source.op == "insertvalue" and len(source.indices) == len(inst.indices) == 1:
        if source.indices == inst.indices:
            return source.operands[1]
        source = source.operands[0]
    return None


@COMPOSITES.on(*(op for op in traits.FIXED_POINT if "mul" in op))
def fixed_point_product(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count or inst.type.bits > 32:
        return None
    signed, scale = inst.op.startswith("llvm.s"), number(inst.operands[2]) or 0
    x, y = _doubled(*inst.operands[:2], signed=signed)
    scaled = ashr(x * y, scale) if signed else x * y >> scale
    if inst.op.endswith(".sat"):
        scaled = clamped(scaled, inst.type.bits, signed=signed)
    return resize(scaled, inst.type.bits)


@COMPOSITES.on("llvm.scmp", "llvm.ucmp")
def three_way_compare(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    sign, (x, y) = inst.op[len("llvm.")], inst.operands
    less, greater = (
        resize(compare(sign + order, x, y), inst.type.bits, signed=True) for order in ("lt", "gt")
    )
    return less - greater


@COMPOSITES.on("llvm.fshl", "llvm.fshr")
def funnel_shift(inst: Instruction, context: Rewriter) -> Value | None:
    """Shifting by one first keeps the other amount below the width."""
    # LLVM 22 does an i128 well, but crashes on an odd width such as i130.
    is_left_to_llvm = inst.type.bits > 64 and is_power_of_two(inst.type.bits)
    if not (inst.type.count and context.lacks(inst)) or is_left_to_llvm:
        return None
    (high, low, amount), bits = inst.operands, inst.type.bits
    if bits == 1:
        return high if inst.op == "llvm.fshl" else low
    amount = amount & bits - 1 if is_power_of_two(bits) else amount.combine("urem", bits)
    rest = Number(inst.type, bits - 1) - amount
    if inst.op == "llvm.fshl":
        return high << amount | low >> 1 >> rest
    return high << 1 << rest | low >> amount


@COMPOSITES.on("llvm.ssa.copy", "llvm.expect", "llvm.expect.with.probability")
def hint(inst: Instruction, context: Rewriter) -> Value | None:
    return inst.operands[0] if inst.type.count else None


@RULES.on(portable.UMULH, portable.SMULH)
def high_half_of_product(inst: Instruction, context: Rewriter) -> Value | None:
    if not context.lacks(inst):
        return None
    (x, y), bits, signed = inst.operands, inst.type.bits, inst.op == portable.SMULH
    if not inst.type.count or context.target.holds(integer(2 * bits)):
        return by_meaning(inst)
    if signed:  # reading a negative factor as unsigned adds the other factor to the high half
        excess = (ashr(x, bits - 1) & y) + (ashr(y, bits - 1) & x)
        return high_product(x, y, signed=False) - excess
    half, low = bits // 2, (1 << bits // 2) - 1
    x0, x1, y0, y1 = x & low, x >> half, y & low, y >> half
    middle = x1 * y0 + (x0 * y0 >> half)
    return x1 * y1 + (middle >> half) + (x0 * y1 + (middle & low) >> half)


@RULES.lowers(portable.SATURATED_MULH)
def saturated_product(x: Value, y: Value) -> Value:
    """Subtracting one turns the product that wrapped into the largest, which then saturates."""
    return (build.portable(portable.ROUNDED_MULH, x.type, x, y) - 1).combine("llvm.sadd.sat", 1)


@RULES.lowers(portable.AVERAGE)
def average_without_carry(x: Value, y: Value) -> Value:
    """x + y is 2 * (x | y) - (x ^ y)."""
    return (x | y) - ((x ^ y) >> 1)


@RULES.lowers(portable.ABSOLUTE_DIFFERENCE)
def larger_less_smaller(x: Value, y: Value) -> Value:
    return umax(x, y) - umin(x, y)


@RULES.lowers(portable.SIGNED_DIFFERENCE)
def signed_larger_less_smaller(x: Value, y: Value) -> Value:
    return build.smax(x, y) - build.smin(x, y)


@RULES.lowers(portable.HALVING_ADD, needs=[portable.AVERAGE])
def average_less_rounding(x: Value, y: Value) -> Value:
    return x.combine(portable.AVERAGE, y) - ((x ^ y) & 1)


@RULES.lowers(portable.HALVING_ADD)
def halve_without_carry(x: Value, y: Value) -> Value:
    """x + y is 2 * (x & y) + (x ^ y)."""
    return (x & y) + ((x ^ y) >> 1)


@RULES.lowers(portable.SIGNED_AVERAGE, needs=[portable.AVERAGE])
def average_of_biased_lanes(x: Value, y: Value) -> Value:
    """Flipping the sign bit adds half the range, which makes a signed lane unsigned."""
    sign = 1 << x.type.bits - 1
    return (x ^ sign).combine(portable.AVERAGE, y ^ sign) ^ sign


@RULES.lowers(portable.SIGNED_AVERAGE)
def signed_average_without_carry(x: Value, y: Value) -> Value:
    return (x | y) - ashr(x ^ y, 1)


@RULES.lowers(portable.SIGNED_HALVING_ADD, needs=[portable.AVERAGE])
def halve_biased_lanes(x: Value, y: Value) -> Value | None:
    """Inverting the operands and the result turns rounding up into rounding down."""
    if x.type.bits > 8:  # an arithmetic shift is as cheap
        return None
    return (x ^ 0x7F).combine(portable.AVERAGE, y ^ 0x7F) ^ 0x7F


@RULES.lowers(portable.SIGNED_HALVING_ADD)
def signed_halve_without_carry(x: Value, y: Value) -> Value:
    return (x & y) + ashr(x ^ y, 1)


@RULES.on(portable.NARROW)
def clamp_then_truncate(inst: Instruction, context: Rewriter) -> Value | None:
    if not context.lacks(inst):
        return None
    (x,), bits = inst.operands, inst.type.bits
    if inst.predicate == portable.WRAPPING:
        return resize(x, bits)
    if inst.predicate == "su":
        x = build.smax(x, 0)
    return resize(clamped(x, bits, signed=inst.predicate == "ss"), bits)


@RULES.on(portable.COUNT_TRUE)
def count_in_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    """A compare gives -1 in each true lane, so counting takes one addition for each register."""
    (mask,), target = inst.operands, context.target
    maker = compare_behind(mask)
    bits = maker.operands[0].type.bits if maker else 0
    if not bits or not target.holds(integer(bits)):
        return None
    registers = mask.type.count * bits / target.register_bits
    is_few = registers <= 2 or (registers == 4 and bits in (16, 32) and target.packs_to_truncate)
    if target.has(inst.op, mask.type) and (target.mask_registers or is_few):
        return None
    if mask.type.count < 1 << bits:
        return resize(-build.reduce("add", resize(mask, bits, signed=True)), 32)
    if target.has(portable.ACCUMULATE, integer(bits), portable.DIFFERENCES):
        ones = resize(mask, bits)
        return Products(ones, zero(ones.type), portable.DIFFERENCES).total(target)
    return build.reduce("add", resize(mask, 32))


class Products(NamedTuple):
    """What an ACCUMULATE adds up."""

    x: Value
    y: Value
    kind: str

    def added_to(self, sums: Value) -> Value:
        return build.portable(portable.ACCUMULATE, sums.type, sums, self.x, self.y, kind=self.kind)

    def total(self, target: Target) -> Value:
        return build.reduce("add", self.added_to(zero(self.sums_type(target))))

    def sums_type(self, target: Target) -> Type:
        """Enough registers of i32 lanes to hide the instruction's latency."""
        filled = target.registers_for(self.x.type)
        registers = 1 if filled < 4 else 2 if filled < 16 else 4
        bits = ceil_power_of_two(self.x.type.count) * self.x.type.bits
        bits = max(target.smallest_register_bits, min(bits, target.register_bits * registers))
        return vector(bits // 32, i32)


@RULES.on("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax")
def compare_and_select(inst: Instruction, context: Rewriter) -> Value | None:
    if not (inst.type.count and context.target.holds(inst.type) and context.lacks(inst)):
        return None
    (x, y), sign = inst.operands, inst.op[len("llvm.")]
    return select(compare(sign + ("lt" if inst.op.endswith("min") else "gt"), x, y), x, y)


@RULES.lowers("llvm.uadd.sat", needs=("add", "xor"))
def add_what_fits(x: Value, y: Value) -> Value:
    """~x is the room left above x, so adding at most that cannot wrap."""
    return x + umin(y, ~x)


@RULES.lowers("llvm.usub.sat", needs=("sub",))
def subtract_what_is_there(x: Value, y: Value) -> Value:
    return x - umin(x, y)


@RULES.on("llvm.sadd.sat", "llvm.ssub.sat")
def limit_on_overflow(inst: Instruction, context: Rewriter) -> Value | None:
    """After an overflow the sign is wrong, so its inverse picks the limit."""
    if not (inst.type.count and context.target.holds(inst.type) and context.lacks(inst)):
        return None
    (x, y), top = inst.operands, inst.type.bits - 1
    wrapped = x + y if "add" in inst.op else x - y
    overflow = compare("slt", (wrapped ^ x) & (wrapped ^ y if "add" in inst.op else x ^ y), 0)
    return select(overflow, ashr(wrapped, top) ^ 1 << top, wrapped)


@RULES.lowers("llvm.abs", needs=("sub",))
def larger_of_both_signs(x: Value, _: Value) -> Value:
    return x if fits_in(x, x.type.bits - 1, signed=False) else build.smax(x, -x)
