"""Simplifications by range, and the forms in which idioms and narrowing expect whole vectors."""

from lanefit.analysis.ranges import fits_in, unsigned_range, value_range
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import number
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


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


@RULES.on("freeze")
def freeze_before_extending(inst: Instruction, context: Rewriter) -> Value | None:
    """Nothing is known about a frozen value, so this keeps the extension's range."""
    (x,) = inst.operands
    if not inst.type.count or x.op not in ("zext", "sext"):
        return None
    return build.cast(x.op, build.freeze(x.operands[0]), inst.type.element)


@RULES.on("trunc")
def truncate_before_splatting(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if x.op != portable.SPLAT:
        return None
    return build.splat(build.resize(x.operands[0], inst.type.bits), inst.type.count)
