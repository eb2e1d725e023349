"""Finds, in whole vectors, what HVX does in one instruction. Value ranges are still known here."""

from lanefit.analysis.ranges import fits_in, limits, signed_range, value_range
from lanefit.ir import build, portable
from lanefit.ir.constants import number
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.unit import LETTERS

RULES, PRODUCTS = Rules(), Rules()


def own(name: str, *operands: Value) -> Value:
    return build.portable(portable.OWN, operands[0].type, *operands, kind=name)


def is_held(x: Value, context: Rewriter) -> bool:
    return x.type.count > 1 and context.target.holds(x.type)


def _narrowed(inst: Value, bits: int, *, signed: bool) -> list[Value] | None:
    """The lanes of this width that an operation's operands are extensions of."""
    for each in inst.operands:
        is_extended = each.op in ("zext", "sext") and 1 < each.operands[0].type.bits <= bits
        is_free = is_extended or each.op == portable.SPLAT or isinstance(each, Constant)
        if not (is_free and bits < each.type.bits and fits_in(each, bits, signed=signed)):
            return None
    return [build.resize(each, bits) for each in inst.operands]


def _without_rounding(x: Value, shift: int, *, signed: bool) -> Value | None:
    """The instructions round without wrapping, so the sum must not have wrapped either."""
    if x.op != "add" or number(x.operands[1]) != 1 << shift - 1:
        return None
    greatest = value_range(x.operands[0], signed=signed)[1] + (1 << shift - 1)
    is_exact = greatest <= limits(x.type.bits, signed=signed)[1]
    return x.operands[0] if is_exact or ("nsw" if signed else "nuw") in x.flags else None


@RULES.on(portable.NARROW)
def saturating_sum(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), sign = inst.operands, inst.predicate[1]
    if x.op not in ("add", "sub") or inst.indices or (x.op, inst.predicate) == ("sub", "uu"):
        return None
    views = _narrowed(x, inst.type.bits, signed=sign == "s")
    return views[0].combine(f"llvm.{sign}{x.op}.sat", views[1]) if views else None


@RULES.on(portable.NARROW)
def fractional_product(inst: Instruction, context: Rewriter) -> Value | None:
    """The saturating Q31 product, rounded or not."""
    (x,) = inst.operands
    if inst.type.bits != 32 or x.op != "ashr" or number(x.operands[1]) != 31:
        return None
    unrounded = _without_rounding(x.operands[0], 31, signed=True)
    product = unrounded or x.operands[0]
    if product.op != "mul" or not (views := _narrowed(product, 32, signed=True)):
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


@RULES.on("lshr", "ashr")
def average(inst: Instruction, context: Rewriter) -> Value | None:
    total, bits = inst.operands[0], inst.type.bits // 2
    if not is_held(inst, context) or number(inst.operands[1]) != 1 or bits not in LETTERS:
        return None
    rounds = total.op == "add" and number(total.operands[1]) == 1
    total = total.operands[0] if rounds else total
    users = context.users(inst)
    keeps_sign = inst.op == "ashr" or (
        users and all(u.op == "trunc" and u.type.bits <= bits for u in users)
    )
    for sign in ("us" if keeps_sign else "u") if total.op == "add" else ():
        if views := _narrowed(total, bits, signed=sign == "s"):
            name = f"vavg{'u' * (sign == 'u')}{LETTERS[bits]}{'rnd' * rounds}"
            return build.resize(own(name, *views), 2 * bits, signed=sign == "s")
    return None


@RULES.on("llvm.abs")
def signed_difference(inst: Instruction, context: Rewriter) -> Value | None:
    difference = inst.operands[0]
    for bits in (16, 32) if is_held(inst, context) and difference.op == "sub" else ():
        if views := _narrowed(difference, bits, signed=True):
            return build.resize(own(f"vabsdiff{LETTERS[bits]}", *views), inst.type.bits)
    return None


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
