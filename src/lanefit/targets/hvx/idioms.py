"""Finds, in whole vectors, what HVX does in one instruction. Value ranges are still known here."""

from lanefit.analysis.ranges import fits_in, limits, signed_range, unsigned_range, value_range
from lanefit.analysis.widths import narrow_views
from lanefit.ir import build, portable
from lanefit.ir.constants import number
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.division import shift_for_all_ones
from lanefit.rules.rewriter import Rewriter, Rules

RULES, PRODUCTS = Rules(), Rules()


def own(name: str, *operands: Value) -> Value:
    return build.portable(portable.OWN, operands[0].type, *operands, kind=name)


def is_held(x: Value, context: Rewriter) -> bool:
    return x.type.count > 1 and context.target.holds(x.type)


def _without_rounding(x: Value, shift: int, *, signed: bool) -> Value | None:
    """The instructions round without wrapping, so the sum must not have wrapped either."""
    if x.op != "add" or number(x.operands[1]) != 1 << shift - 1:
        return None
    greatest = value_range(x.operands[0], signed=signed)[1] + (1 << shift - 1)
    is_exact = greatest <= limits(x.type.bits, signed=signed)[1]
    return x.operands[0] if is_exact or ("nsw" if signed else "nuw") in x.flags else None


@RULES.on(portable.NARROW)
def fractional_product(inst: Instruction, context: Rewriter) -> Value | None:
    """The saturating Q31 product, rounded or not."""
    (x,) = inst.operands
    if inst.type.bits != 32 or x.op != "ashr" or number(x.operands[1]) != 31:
        return None
    unrounded = _without_rounding(x.operands[0], 31, signed=True)
    product = unrounded or x.operands[0]
    views = product.op == "mul" and narrow_views(product.operands[0], product.operands[1], 32, "ss")
    if not views:
        return None
    return own("vmpyowh_rnd_sacc" if unrounded else "vmpyowh_sacc", own("vmpyewuh", *views), *views)


@RULES.on(portable.NARROW)
def shift_while_narrowing(inst: Instruction, context: Rewriter) -> Value | None:
    """The NARROW keeps the shift, and whether it rounds, in its `indices`."""
    (x,), bits, kind = inst.operands, inst.type.bits, inst.predicate
    if inst.indices or bits > 16 or x.op not in ("lshr", "ashr") or inst.type.count < 2:
        return None
    source, shift = x.operands[0], number(x.operands[1]) or 0
    if not 0 < shift <= bits:
        return None
    if x.op == "lshr" and (kind[1] == "u" or fits_in(x, bits, signed=True)):
        kind = "uu"
    elif signed_range(source)[0] < 0 and (x.op == "lshr" or kind == "uu"):
        return None
    unrounded = _without_rounding(source, shift, signed=kind[0] == "s")
    if shift == bits and kind == "su" and not unrounded:
        return None
    indices = shift, int(bool(unrounded))
    return Instruction(inst.op, inst.type, [unrounded or source], predicate=kind, indices=indices)


@RULES.on("udiv")
def divide_by_all_ones(inst: Instruction, context: Rewriter) -> Value | None:
    """Each shift narrows, and rounds too if the quotient does, as in a blend of pixels."""
    x, bits = inst.operands[0], inst.type.bits
    shift = shift_for_all_ones(inst) if is_held(x, context) else 0
    if bits not in (16, 32) or bits != 2 * shift:
        return None
    half = (1 << shift - 1) - 1
    rounds = x.op == "add" and number(x.operands[1]) == half and unsigned_range(x)[0] >= half

    def high(wide: Value) -> Value:
        type_, indices = wide.type.with_bits(shift), (shift, int(rounds))
        narrow = Instruction(portable.NARROW, type_, [wide], predicate="uu", indices=indices)
        return build.resize(narrow, bits)

    start = x.operands[0] if rounds else x + 1
    return high(start + high(start))


@PRODUCTS.on(portable.UMULH)
def unsigned_high_words(inst: Instruction, context: Rewriter) -> Value | None:
    """Reading a factor as negative takes the other factor from the high half."""
    if inst.type.bits != 32 or not inst.type.count:
        return None
    x, y = inst.operands
    high = build.portable(portable.SMULH, inst.type, x, y)
    for factor, other in ((x, y), (y, x)):
        if isinstance(factor, Number) and factor.signed < 0:
            high += other
        elif signed_range(factor)[0] < 0:
            high += build.select(build.compare("slt", factor, 0), other, 0)
    return high
