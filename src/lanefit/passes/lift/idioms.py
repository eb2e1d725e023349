"""Idioms that are written through wider lanes or through a bitmask, but need neither."""

from lanefit.analysis.ranges import fits_in
from lanefit.ir import build, portable
from lanefit.ir.constants import is_all_ones, lane_numbers, number
from lanefit.ir.types import i1, i32, integer
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.narrowing import without_clamps
from lanefit.passes.lift.views import narrow_view, narrow_views
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_NARROW_WIDTHS = (8, 16, 32)


@RULES.on("select")
def extreme_from_compare(inst: Instruction, context: Rewriter) -> Value | None:
    test, x, y = inst.operands
    if (
        test.op != "icmp"
        or not (inst.type.count and inst.type.is_int)
        or test.predicate in ("eq", "ne")
    ):
        return None
    if list(test.operands) not in ([x, y], [y, x]):
        return None
    takes_less = (test.predicate[1] == "l") == (test.operands[0] == x)
    return x.combine(f"llvm.{test.predicate[0]}{'min' if takes_less else 'max'}", y)


@RULES.on("llvm.abs")
def absolute_difference(inst: Instruction, context: Rewriter) -> Value | None:
    difference = inst.operands[0]
    if not inst.type.count or difference.op != "sub":
        return None
    x, y = difference.operands
    for bits in _NARROW_WIDTHS:
        views = narrow_views(x, y, bits, "uu")
        if views and context.target.has(portable.ABSOLUTE_DIFFERENCE, integer(bits)):
            narrow = build.portable(portable.ABSOLUTE_DIFFERENCE, views[0].type, *views)
            return build.resize(narrow, inst.type.bits)
    return None


@RULES.on("sub")
def larger_less_smaller(inst: Instruction, context: Rewriter) -> Value | None:
    larger, smaller = inst.operands
    if (larger.op, smaller.op) != ("llvm.umax", "llvm.umin") or not inst.type.count:
        return None
    if set(larger.operands) != set(smaller.operands):
        return None
    if not context.target.has(portable.ABSOLUTE_DIFFERENCE, inst.type):
        return None
    return build.portable(portable.ABSOLUTE_DIFFERENCE, inst.type, *larger.operands)


def _addends(x: Value, depth: int = 2) -> list[Value]:
    if x.op != "add" or not depth:
        return [x]
    return [term for each in x.operands for term in _addends(each, depth - 1)]


@RULES.on("lshr", "ashr")
def rounding_average(inst: Instruction, context: Rewriter) -> Value | None:
    total, amount = inst.operands
    if not inst.type.count or number(amount) != 1:
        return None
    terms = sorted(_addends(total), key=lambda term: isinstance(term, Number))
    if len(terms) != 3 or number(terms[2]) != 1:
        return None
    for bits in _NARROW_WIDTHS:
        views = narrow_views(terms[0], terms[1], bits, "uu")
        if views and context.target.has(portable.AVERAGE, integer(bits)):
            return build.resize(
                build.portable(portable.AVERAGE, views[0].type, *views), inst.type.bits
            )
    return None


@RULES.on("lshr", "ashr")
def high_product(inst: Instruction, context: Rewriter) -> Value | None:
    product, shift = inst.operands[0], number(inst.operands[1])
    if not inst.type.count or product.op != "mul" or shift is None or context.is_shared(product):
        return None
    for bits in (16, 32):
        if not bits <= shift < 2 * bits <= inst.type.bits:
            continue
        for op, signed in ((portable.UMULH, False), (portable.SMULH, True)):
            views = narrow_views(
                product.operands[0], product.operands[1], bits, "ss" if signed else "uu"
            )
            if not (views and context.target.has(op, integer(bits))):
                continue
            # In lanes of just twice the width, the shift alone says how the top bit is read.
            exact = inst.type.bits == 2 * bits
            if exact or inst.op == "ashr" or not signed:
                extends_sign = inst.op == "ashr" and (exact or signed)
                high = build.portable(op, views[0].type, *views)
                shifted = high.combine("ashr" if extends_sign else "lshr", shift - bits)
                return build.resize(shifted, inst.type.bits, signed=extends_sign)
    return None


def _rounded_factors(shifted: Value) -> tuple[Value, Value] | None:
    """The narrow x and y of `(x * y + half) >> (bits - 1)`."""
    total, bits = shifted.operands[0], (number(shifted.operands[1]) or 0) + 1
    if not shifted.type.count or total.op != "add" or 2 * bits > shifted.type.bits or bits < 8:
        return None
    product, half = total.operands
    if product.op != "mul" or number(half) != 1 << bits - 2:
        return None
    return narrow_views(product.operands[0], product.operands[1], bits, "ss")


@RULES.on("trunc")
def saturating_arithmetic(inst: Instruction, context: Rewriter) -> Value | None:
    """A sum, difference or Q15 product that is clamped to the lanes that its operands came in."""
    (x,), bits, target = inst.operands, inst.type.bits, context.target
    if not (inst.type.count and target.holds(inst.type)) or bits < 8:
        return None
    for kind in ("ss", "su", "uu"):
        if (exact := without_clamps(x, bits, kind)) is None or exact is x:
            continue
        if exact.op in ("add", "sub") and (exact.op, kind) != ("sub", "uu"):
            first, second = (
                narrow_view(each, bits, signed=kind == "ss") for each in exact.operands
            )
            if first and second:
                return first.combine(f"llvm.{kind[1]}{exact.op}.sat", second)
        if (exact.op, kind) == ("ashr", "ss") and target.has(portable.SATURATED_MULH, inst.type):
            factors = _rounded_factors(exact)
            if factors and factors[0].type is inst.type:
                return build.portable(portable.SATURATED_MULH, inst.type, *factors)
    return None


@RULES.on("lshr", "ashr")
def rounded_high_product(inst: Instruction, context: Rewriter) -> Value | None:
    """The Q15 product. Only the square of the smallest number leaves the narrow range."""
    views = _rounded_factors(inst)
    if not (views and context.target.has(portable.ROUNDED_MULH, views[0].type)):
        return None
    bits = views[0].type.bits
    narrow = build.portable(portable.ROUNDED_MULH, views[0].type, *views)
    users = context.users(inst)
    only_low_bits = users and all(user.op == "trunc" and user.type.bits <= bits for user in users)
    if only_low_bits or (inst.op == "ashr" and fits_in(inst, bits, signed=True)):
        return build.resize(narrow, inst.type.bits, signed=True)
    if inst.op == "lshr":
        return None
    # One below, the wrapped square is the largest number, so it extends to the right value.
    return build.resize(narrow - 1, inst.type.bits, signed=True) + 1


def mask_behind(bits: Value) -> Value | None:
    """The mask that an integer is the bits of."""
    bits = bits.operands[0] if bits.op == "zext" else bits
    source = bits.operands[0] if bits.op == "bitcast" and not bits.type.count else bits
    is_computed_mask = source is not bits and source.type.element is i1 and source.op != "load"
    return source if is_computed_mask and source.type.count > 1 else None


def _count_true(mask: Value, bits: int) -> Value:
    return build.resize(build.portable(portable.COUNT_TRUE, i32, mask), bits)


@RULES.on("llvm.ctpop")
def count_mask_bits(inst: Instruction, context: Rewriter) -> Value | None:
    mask = mask_behind(inst.operands[0])
    return mask and _count_true(mask, inst.type.bits)


@RULES.on("llvm.vector.reduce.add")
def sum_of_flags(inst: Instruction, context: Rewriter) -> Value | None:
    (lanes,) = inst.operands
    if lanes.op not in ("zext", "sext") or lanes.operands[0].type.element is not i1:
        return None
    count = _count_true(lanes.operands[0], inst.type.bits)
    return count if lanes.op == "zext" else -count


@RULES.on("llvm.vector.reduce.umin")
def least_chosen_constant(inst: Instruction, context: Rewriter) -> Value | None:
    """The first lane that passes a test. Inverted, the others are zero: a plain `and`."""
    (lanes,) = inst.operands
    if lanes.op != "select" or context.target.mask_registers or context.is_shared(lanes):
        return None
    mask, chosen, otherwise = lanes.operands
    if not (is_all_ones(otherwise) and lane_numbers(chosen) and lanes.type.bits > 1):
        return None
    return ~build.reduce("umax", build.select(mask, ~chosen, 0))


@RULES.on("icmp")
def any_or_all(inst: Instruction, context: Rewriter) -> Value | None:
    bits, other = inst.operands
    mask = mask_behind(bits) if inst.predicate in ("eq", "ne") else None
    if mask and number(other) == 0:
        return build.reduce("or", mask) ^ (inst.predicate == "eq")
    if mask and is_all_ones(other) and bits.op == "bitcast":
        return build.reduce("and", mask) ^ (inst.predicate == "ne")
    return None


@RULES.on(
    "llvm.vector.reduce.umin",
    "llvm.vector.reduce.umax",
    "llvm.vector.reduce.smin",
    "llvm.vector.reduce.smax",
)
def extreme_of_narrow_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    (lanes,), op = inst.operands, inst.op.rsplit(".", 1)[1]
    for bits in _NARROW_WIDTHS if lanes.op in ("zext", "sext") else ():
        if context.target.holds(integer(bits)) and (
            view := narrow_view(lanes, bits, signed=lanes.op == "sext")
        ):
            narrow_op = op if lanes.op == "sext" else f"u{op[1:]}"
            return build.resize(
                build.reduce(narrow_op, view), inst.type.bits, signed=lanes.op == "sext"
            )
    return None
