"""The integer idioms. X and Y are unsigned lanes, S and T signed ones."""

from lanefit.analysis.ranges import fits_in
from lanefit.analysis.widths import narrow_view, narrow_views
from lanefit.ir import build, operations, portable
from lanefit.ir.constants import number, signed_number
from lanefit.ir.formulas import S, T, X, Y, choose, maximum, minimum
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.patterns import Idioms
from lanefit.rules.rewriter import Rewriter, Rules

IDIOMS = Idioms()

# Each of these is cheaper than wider lanes even where the target has no instruction for it.
IDIOMS.recognize(portable.AVERAGE)
IDIOMS.recognize(portable.HALVING_ADD)
IDIOMS.recognize(portable.SIGNED_AVERAGE)
IDIOMS.recognize(portable.SIGNED_HALVING_ADD)
IDIOMS.recognize(portable.ABSOLUTE_DIFFERENCE)
IDIOMS.recognize(portable.SIGNED_DIFFERENCE)
IDIOMS.recognize(operations.UADD_SAT)
IDIOMS.recognize(operations.USUB_SAT)
IDIOMS.recognize(operations.SADD_SAT)
IDIOMS.recognize(operations.SSUB_SAT)

# No target has an instruction for the high product of bytes.
IDIOMS.recognize(portable.UMULH, widths=(16, 32, 64), only_native=True)
IDIOMS.recognize(portable.SMULH, widths=(16, 32, 64), only_native=True)

# Without an instruction, these are no cheaper than wider lanes.
IDIOMS.recognize(portable.SATURATED_MULH, only_native=True)
IDIOMS.recognize(portable.HALVING_SUBTRACT, only_native=True)

# The ways to write them without wider lanes.
IDIOMS.rewrite((X | Y) - ((X ^ Y) >> 1), portable.AVERAGE)
IDIOMS.rewrite((S | T) - ((S ^ T) >> 1), portable.SIGNED_AVERAGE, only_native=True)
IDIOMS.rewrite((X & Y) + ((X ^ Y) >> 1), portable.HALVING_ADD)
IDIOMS.rewrite((S & T) + ((S ^ T) >> 1), portable.SIGNED_HALVING_ADD, only_native=True)
IDIOMS.rewrite((X >> 1) + (Y >> 1) + ((X | Y) & 1), portable.AVERAGE)
IDIOMS.rewrite(maximum(X, Y) - minimum(X, Y), portable.ABSOLUTE_DIFFERENCE)
IDIOMS.rewrite(maximum(S, T) - minimum(S, T), portable.SIGNED_DIFFERENCE)
IDIOMS.rewrite(choose(X < Y, Y - X, X - Y), portable.ABSOLUTE_DIFFERENCE)
IDIOMS.rewrite(choose(S < T, T - S, S - T), portable.SIGNED_DIFFERENCE)
IDIOMS.rewrite(choose(Y < X, X - Y, 0), operations.USUB_SAT)
IDIOMS.rewrite(choose(X < Y, 0, X - Y), operations.USUB_SAT)
IDIOMS.rewrite(maximum(X, Y) - Y, operations.USUB_SAT, only_native=True)
IDIOMS.rewrite(X - minimum(X, Y), operations.USUB_SAT, only_native=True)

_WRAPPING = Rules()


@_WRAPPING.on("lshr", "ashr")
def rounded_high_product(inst: Instruction, context: Rewriter) -> Value | None:
    """The Q15 product. It is no pattern, since the square of the least number wraps."""
    total, bits = inst.operands[0], (number(inst.operands[1]) or 0) + 1
    if not inst.type.count or total.op != "add" or not 16 <= 2 * bits <= inst.type.bits:
        return None
    product, half = total.operands
    if product.op != "mul" or number(half) != 1 << bits - 2:
        return None
    views = narrow_views(product.operands[0], product.operands[1], bits, "ss")
    if not (views and context.target.has(portable.ROUNDED_MULH, views[0].type)):
        return None
    narrow = build.portable(portable.ROUNDED_MULH, views[0].type, *views)
    users = context.users(inst)
    only_low_bits = users and all(user.op == "trunc" and user.type.bits <= bits for user in users)
    if only_low_bits or (inst.op == "ashr" and fits_in(inst, bits, signed=True)):
        return build.resize(narrow, inst.type.bits, signed=True)
    if inst.op == "lshr":
        return None
    # One below, the wrapped square is the largest number, so it extends to the right value.
    return build.resize(narrow - 1, inst.type.bits, signed=True) + 1


@_WRAPPING.on("lshr", "ashr")
def product_with_a_fraction(inst: Instruction, context: Rewriter) -> Value | None:
    """`x * 181 >> 12` is the high half of `x * 2896`, so shorts need no wider lanes for it."""
    product, shift = inst.operands[0], number(inst.operands[1]) or 0
    if not inst.type.count or inst.type.bits < 32 or not 0 < shift < 16:
        return None
    rounds = product.op == "add" and number(product.operands[1]) == 1 << shift - 1
    product = product.operands[0] if rounds else product
    factor = signed_number(product.operands[1]) if product.op == "mul" else None
    if not factor or (rounds and context.is_shared(product)):
        return None
    if any(each.op not in ("lshr", "ashr") for each in context.users(inst.operands[0])):
        return None
    if fits_in(product, 16, signed=True) or fits_in(product, 16, signed=False):
        return None
    rounding = portable.ROUNDED_MULH, portable.SATURATED_MULH  # alike, since no factor is the least
    for op in rounding if rounds else (portable.SMULH, portable.UMULH):
        signed, scaled = op != portable.UMULH, factor << 16 - rounds - shift
        x = narrow_view(product.operands[0], 16, signed=signed)
        is_short = abs(scaled) < 1 << 15 if signed else 0 < scaled < 1 << 16
        if not (x and is_short and context.target.has(op, x.type)):
            continue
        high = build.portable(op, x.type, x, Number(x.type, scaled))
        wide = build.resize(high, inst.type.bits, signed=signed)
        # A logical shift of a negative product leaves zeros where its sign would be.
        return wide & (1 << inst.type.bits - shift) - 1 if inst.op == "lshr" and signed else wide
    return None


RULES = _WRAPPING + IDIOMS.rules
