"""Lowers any operation that has a meaning, by computing that meaning in wider lanes."""

from lanefit.analysis.ranges import is_within
from lanefit.ir import build
from lanefit.ir.definitions import OPERATIONS
from lanefit.ir.formulas import Formula, Literal, Variable, at_width, bounds_of, limits
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_MODULAR = {"+": "add", "-": "sub", "*": "mul", "<<": "shl", "&": "and", "|": "or", "^": "xor"}


@RULES.on(*(name for name, op in OPERATIONS.items() if op.meaning and name.startswith("lane.")))
def compute_the_meaning(inst: Instruction, context: Rewriter) -> Value | None:
    return by_meaning(inst) if context.lacks(inst) else None


def by_meaning(inst: Instruction) -> Value:
    meaning = OPERATIONS[inst.op].meaning
    assert meaning
    bits = inst.type.bits
    formula, variables = at_width(meaning, bits), meaning.variables()
    ranges = {each: limits(bits, signed=each.signed) for each in variables}
    bounds = {part: bounds_of(part, ranges) for part in formula.parts()}
    signed = any(low < 0 for low, _ in bounds.values())
    wide = 2 * bits
    while not all(is_within(each, limits(wide, signed=signed)) for each in bounds.values()):
        wide *= 2
    lanes = {
        variable: build.resize(operand, wide, signed=variable.signed)
        for variable, operand in zip(variables, inst.operands, strict=True)
    }
    return build.resize(computed(formula, lanes, signed), bits)


def computed(formula: Formula, lanes: dict[Variable, Value], signed: bool) -> Value:
    """A formula for one width as IR, on lanes that are wide enough for all its parts."""
    if isinstance(formula, Variable):
        return lanes[formula]
    if isinstance(formula, Literal):
        return Number(next(iter(lanes.values())).type, formula.value)
    op, sign = formula.op, "s" if signed else "u"
    x, *others = (computed(each, lanes, signed) for each in formula.operands)
    if op == "abs":
        return build.absolute(x) if signed else x
    if op == "<":
        return build.compare(f"{sign}lt", x, *others)
    if op == "choose":
        return build.select(x, *others)
    if op == "clamp":
        return x.combine(f"llvm.{sign}max", others[0]).combine(f"llvm.{sign}min", others[1])
    if op == ">>":
        return x.combine("ashr" if signed else "lshr", *others)
    return x.combine(_MODULAR.get(op, f"llvm.{sign}{op}"), *others)
