"""Takes the extreme of a rectangle down its columns first, so that only one row is shifted.

There is one permuter. A 3x3 maximum then needs it twice, and not six times.
"""

from functools import partial

from lanefit.ir import build
from lanefit.ir.constants import number
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.unit import Unit

RULES = Rules()
_LANE_BYTES = {"b": 1, "ub": 1, "h": 2, "uh": 2, "w": 4}
_EXTREMES = {
    f"v{end}{lanes}": size for end in ("min", "max") for lanes, size in _LANE_BYTES.items()
}
_CASTS = ("bitcast", "ptrtoint", "inttoptr")


def _register(value: Value) -> Value:
    """What a register was before it went through other types."""
    source = found = value
    while source.op in _CASTS:
        source = source.operands[0]
        found = source if source.type is value.type else found
    return found


def _terms(root: Instruction, context: Rewriter) -> list[Value]:
    terms, work = [], list(root.operands)
    while work:
        term = _register(work.pop())
        if term.op == root.op and not context.is_shared(term):
            work += term.operands
        else:
            terms.append(term)
    return terms


@RULES.on(*(f"llvm.hexagon.V6.{name}{mode}" for name in _EXTREMES for mode in ("", ".128B")))
def columns_first(inst: Instruction, context: Rewriter) -> Value | None:
    users = context.users(inst)
    if not users or (len(users) == 1 and users[0].op == inst.op):
        return None
    columns: dict[int, dict[tuple[Value, Value], None]] = {}  # by shift, each row's two registers
    others = []
    for term in _terms(inst, context):
        shift = number(term.operands[2]) if term.predicate == "valignbi" else None
        if shift and shift % _EXTREMES[inst.predicate] == 0:
            high, low = map(_register, term.operands[:2])
            columns.setdefault(shift, {})[low, high] = None
        else:
            others.append(term)
    rows = next(iter(columns.values()), {})
    if len(rows) < 2 or any(each.keys() != rows.keys() for each in columns.values()):
        return None
    unit = Unit(context)
    extreme = partial(build.tree, partial(unit.vector, inst.predicate))
    lows, highs = zip(*rows, strict=True)
    low, high = extreme(lows), extreme(highs)
    if set(lows) <= set(others):
        others = [low, *(each for each in others if each not in lows)]
    elif len(columns) < 2:
        return None
    return extreme([*others, *(unit.window(low, high, shift) for shift in columns)])
