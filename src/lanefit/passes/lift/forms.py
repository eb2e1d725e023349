"""Simplifications by range, and the forms in which idioms and narrowing expect whole vectors."""

from lanefit.analysis.ranges import (
    assuming,
    fits_in,
    signed_range,
    unsigned_range,
    value_range,
)
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import number, signed_number
from lanefit.ir.types import is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_DEEPEST_FREEZE = 12  # enough for the sum of a three by three window


@RULES.on("select")
def extreme_from_compare(inst: Instruction, context: Rewriter) -> Value | None:
    test, x, y = inst.operands
    if test.op != "icmp" or test.predicate in ("eq", "ne") or not inst.type.is_int:
        return None
    if not inst.type.count or list(test.operands) not in ([x, y], [y, x]):
        return None
    sign, order = test.predicate[0], test.predicate[1]
    takes_less = (order == "l") == (test.operands[0] == x)
    return x.combine(f"llvm.{sign}{'min' if takes_less else 'max'}", y)


@RULES.on("select")
def magnitude_from_compare(inst: Instruction, context: Rewriter) -> Value | None:
    """Zero is its own negative, so the test may put it on either side."""
    test, chosen, otherwise = inst.operands
    if test.op != "icmp" or not test.type.count or inst.type.bits < 2:
        return None
    x, relation = test.operands[0], (test.predicate, signed_number(test.operands[1]))
    if relation in (("sgt", -1), ("sgt", 0), ("sge", 0), ("sge", 1)):
        kept, negated = chosen, otherwise
    elif relation in (("slt", 0), ("slt", 1), ("sle", -1), ("sle", 0)):
        kept, negated = otherwise, chosen
    else:
        return None
    if kept is x and negated.op == "sub" and list(negated.operands) == [Number(x.type, 0), x]:
        return build.absolute(x)
    return None


@RULES.on("select")
def add_zero_instead(inst: Instruction, context: Rewriter) -> Value | None:
    """A sum that only some lanes add to is a plain sum of the chosen terms."""
    test, chosen, otherwise = inst.operands
    for longer, total in ((chosen, otherwise), (otherwise, chosen)):
        if total.op != "phi" or longer.op != "add" or total not in longer.operands:
            continue
        if test.type.count and not context.is_shared(longer):
            term = longer.operands[1] if longer.operands[0] is total else longer.operands[0]
            if number(term) == 1:
                return total + build.resize(test if longer is chosen else ~test, inst.type.bits)
            arms = [term, Number(term.type, 0)]
            return total + build.select(test, *(arms if longer is chosen else reversed(arms)))
    return None


@RULES.on(*traits.INTEGER_EXTREMES)
def decided_extreme(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    signed = inst.op.startswith("llvm.s")
    for less, greater in (inst.operands, reversed(inst.operands)):
        if value_range(less, signed=signed)[1] <= value_range(greater, signed=signed)[0]:
            return less if inst.op.endswith("min") else greater
    return None


@RULES.on("icmp")
def decided_compare(inst: Instruction, context: Rewriter) -> Value | None:
    """Such as the tests for negative operands in Python's division."""
    (x, y), predicate = inst.operands, inst.predicate
    if not (x.type.count and x.type.is_int) or predicate in ("eq", "ne"):
        return None
    if predicate[1] == "g":
        x, y, predicate = y, x, opcodes.mirrored(predicate)
    first, second = (value_range(each, signed=predicate[0] == "s") for each in (x, y))
    gap = int(predicate.endswith("t"))  # x < y is x + 1 <= y
    if first[1] + gap <= second[0]:
        return Number(inst.type, 1)
    return Number(inst.type, 0) if first[0] + gap > second[1] else None


@RULES.on("llvm.abs")
def magnitude_of_natural(inst: Instruction, context: Rewriter) -> Value | None:
    x = inst.operands[0]
    return x if x.type.count and fits_in(x, x.type.bits - 1, signed=False) else None


@RULES.on("llvm.usub.sat")
def subtract_at_most_all(inst: Instruction, context: Rewriter) -> Value | None:
    """Taking away more than the largest narrow number gives zero as well."""
    x, y = inst.operands
    if not inst.type.count or x.op != "zext" or x.operands[0].type.bits < 8:
        return None
    narrow = x.operands[0]
    if unsigned_range(y)[1] >> narrow.type.bits:
        y = build.umin(y, (1 << narrow.type.bits) - 1)
    return build.resize(narrow.combine(inst.op, build.resize(y, narrow.type.bits)), x.type.bits)


@RULES.on("select")
def subtract_wider_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    """`y < x ? x - y : 0`, with the compare in wider lanes than the result."""
    test, difference, otherwise = inst.operands
    if test.op != "icmp" or test.predicate not in ("ult", "ule") or number(otherwise) != 0:
        return None
    (y, x), exact = test.operands, _without_truncation(difference)
    if x.op != "zext" or exact.op != "sub" or not test.type.count or x.type.bits <= inst.type.bits:
        return None
    minuend, subtrahend = exact.operands
    if minuend not in (x, x.operands[0]) or y not in (subtrahend, _without_truncation(subtrahend)):
        return None
    return build.resize(x.combine("llvm.usub.sat", y), inst.type.bits)


def _without_truncation(value: Value) -> Value:
    return value.operands[0] if value.op == "trunc" else value


@RULES.on("add")
def add_constant_last(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM adds a rounding constant first, but the instructions that round add it last."""
    if not inst.type.count or not context.users(inst):
        return None
    for inner, other in (inst.operands, reversed(inst.operands)):
        if inner.op != "add" or not isinstance(constant := inner.operands[1], Number):
            continue
        x = inner.operands[0]
        # A phi's chain would get longer, and a sum with a splat could no longer be hoisted.
        if context.is_shared(inner) or not {x.op, other.op}.isdisjoint(("phi", portable.SPLAT)):
            continue
        if isinstance(other, Number):
            return x + (other + constant)
        return x + other + constant
    return None


@RULES.on("sub")
def remainder_from_quotient(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM writes x - x / c * c where it has the quotient, which hides the range."""
    x, product = inst.operands
    if not inst.type.count or product.op != "mul" or not isinstance(product.operands[1], Number):
        return None
    quotient, divisor = product.operands
    if quotient.op not in ("udiv", "sdiv") or list(quotient.operands) != [x, divisor]:
        return None
    return x.combine("urem" if quotient.op == "udiv" else "srem", divisor)


@RULES.on("add")
def floor_division(inst: Instruction, context: Rewriter) -> Value | None:
    """Python's x // d takes one from the quotient where the remainder is negative. With a multiple
    of d added that makes x natural, an unsigned division rounds the same way.
    """
    for quotient, correction in (inst.operands, reversed(inst.operands)):
        division = _without_signed_cast(quotient)
        if division.op != "sdiv" or not inst.type.count:
            continue
        x, divisor = division.operands[0], signed_number(division.operands[1]) or 0
        if divisor < 2 or not _is_negative_remainder(_without_signed_cast(correction), x, divisor):
            continue
        low, high = signed_range(x)
        bias = max(0, -(low // divisor))
        if is_power_of_two(divisor):
            floor = build.ashr(x, divisor.bit_length() - 1)
        elif high + bias * divisor < 1 << x.type.bits:
            floor = (x + bias * divisor).combine("udiv", divisor) - bias
        else:
            continue
        return build.resize(floor, inst.type.bits, signed=True)
    return None


@RULES.on("sdiv")
def round_away_by_shifting(inst: Instruction, context: Rewriter) -> Value | None:
    """`(x + (x < 0 ? -k : k)) / 2**n` has tested the sign that a division would test again."""
    total, divisor = inst.operands[0], signed_number(inst.operands[1]) or 0
    if not (inst.type.count and total.op == "add" and divisor > 1 and is_power_of_two(divisor)):
        return None
    for x, nudge in (total.operands, reversed(total.operands)):
        if nudge.op != "select" or not all(isinstance(k, Number) for k in nudge.operands[1:]):
            continue
        test, terms = nudge.operands[0], []
        for term, holds in zip(nudge.operands[1:], (True, False), strict=True):
            low, high = signed_range(assuming(x + term, test, holds=holds))
            if low < 0 < high:
                return None
            terms.append(term.matching((number(term) or 0) + (divisor - 1) * (low < 0)))
        term = terms[0] if terms[0] == terms[1] else build.select(test, *terms)
        return build.ashr(x + term, divisor.bit_length() - 1)
    return None


def _without_signed_cast(value: Value) -> Value:
    return value.operands[0] if value.op in ("sext", "trunc") else value


def _is_negative_remainder(value: Value, x: Value, divisor: int) -> bool:
    """Whether the value is all ones where x % divisor is negative, and else zero."""
    if value.op not in ("ashr", "icmp"):
        return False
    tested, constant = value.operands[0], number(value.operands[1])
    if tested.op == "srem" and list(tested.operands) == [x, Number(x.type, divisor)]:
        return (value.predicate, constant) in (("", x.type.bits - 1), ("slt", 0))
    # For a power of two, LLVM tests the sign and the low bits, perhaps of x before a truncation.
    sign = 1 << x.type.bits - 1
    if tested.op != "and" or not is_power_of_two(divisor):
        return False
    source, mask = tested.operands
    is_x = source is x or (x.op == "trunc" and x.operands[0] is source)
    tests = [("ugt", sign), ("eq", sign + 1)] if divisor == 2 else [("ugt", sign)]
    return is_x and number(mask) == sign + divisor - 1 and (value.predicate, constant) in tests


@RULES.on("sub")
def count_by_adding(inst: Instruction, context: Rewriter) -> Value | None:
    total, flags = inst.operands
    if total.op == "phi" and flags.op == "sext" and flags.operands[0].type.bits == 1:
        return total + build.resize(flags.operands[0], inst.type.bits) if inst.type.count else None
    return None


@RULES.on("select")
def choose_before_converting(inst: Instruction, context: Rewriter) -> Value | None:
    """A clamp of floats is then done in their lanes, and its mask need not be packed."""
    test, *arms = inst.operands
    for position, (limit, converted) in enumerate((arms, arms[::-1])):
        if not (isinstance(limit, Number) and converted.op in ("fptosi", "fptoui")):
            continue
        (x,) = converted.operands
        is_narrower = test.op == "fcmp" and test.type.count and inst.type.bits <= 16 < x.type.bits
        if is_narrower and test.operands[0].type is x.type and not context.is_shared(converted):
            floats = [x, x.matching(limit.signed if converted.op == "fptosi" else limit.value)]
            chosen = build.select(test, floats[1 - position], floats[position])
            return build.cast(converted.op, chosen, inst.type.element)
    return None


@RULES.on("xor")
def subtract_the_bias(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM writes `(int8_t)(x - 128)` as the sign of the low byte, extended and then flipped."""
    extended, flip = inst.operands[0], signed_number(inst.operands[1]) or 0
    if not (inst.type.count and extended.op == "ashr" and flip < 0 and is_power_of_two(-flip)):
        return None
    moved, shift = extended.operands[0], inst.type.bits - (-flip).bit_length()
    if moved.op != "shl" or not number(moved.operands[1]) == number(extended.operands[1]) == shift:
        return None
    return (moved.operands[0] & -2 * flip - 1) + flip


@RULES.on("freeze")
def freeze_before_extending(inst: Instruction, context: Rewriter) -> Value | None:
    """Nothing is known about a frozen value, so the narrow lanes behind it are frozen instead."""
    return _from_frozen_lanes(inst.operands[0], _DEEPEST_FREEZE, {}) if inst.type.count else None


def _from_frozen_lanes(x: Value, depth: int, known: dict[Value, Value | None]) -> Value | None:
    """The value again, from frozen extensions by operations that cannot make poison."""
    if isinstance(x, Number):
        return x
    if x.op in ("zext", "sext"):
        return build.cast(x.op, build.freeze(x.operands[0]), x.type.element)
    is_total = x.op in traits.MODULAR or x.op in traits.INTEGER_EXTREMES
    if x.op in opcodes.SHIFTS:
        is_total = isinstance(amount := x.operands[1], Number) and amount.value < x.type.bits
    if x not in known and depth and is_total:
        first, second = (_from_frozen_lanes(each, depth - 1, known) for each in x.operands)
        known[x] = first and second and first.combine(x.op, second)
    return known.get(x)


@RULES.on("trunc")
def truncate_the_scalars(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if x.op != portable.SPLAT and (x.op != portable.BUILD or context.is_shared(x)):
        return None
    return Instruction(x.op, inst.type, [build.resize(each, inst.type.bits) for each in x.operands])


@RULES.on(portable.BUILD)
def build_before_extending(inst: Instruction, context: Rewriter) -> Value | None:
    """Narrow scalars go into their lanes straight from memory, and neighbours in one load."""
    first = inst.operands[0]
    if first.op not in ("zext", "sext") or not context.target.holds(
        narrow := first.operands[0].type
    ):
        return None
    if narrow.bits < 8 or any(
        x.op != first.op or x.operands[0].type is not narrow for x in inst.operands
    ):
        return None
    lanes = build.from_scalars([each.operands[0] for each in inst.operands])
    return build.cast(first.op, lanes, inst.type.element)


@RULES.on("select")
def clamp_from_zero(inst: Instruction, context: Rewriter) -> Value | None:
    """`x < 0 ? 0 : umin(x, high)`, which is how LLVM 19 leaves a clamp."""
    test, below, above = inst.operands
    limited = above.operands[0] if above.op == "trunc" else above
    if test.op != "icmp" or test.predicate != "slt" or limited.op != "llvm.umin":
        return None
    x, high = limited.operands
    is_floor = test.operands[0] is x and number(test.operands[1]) == number(below) == 0
    if not (is_floor and isinstance(high, Number) and high.signed >= 0):
        return None
    return build.resize(build.smax(build.smin(x, high), 0), inst.type.bits)
