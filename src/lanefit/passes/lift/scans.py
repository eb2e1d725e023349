"""Finds scans that are written as steps of doubling distance, and does their long steps in turn.

From the distance of one register on, each step touches nearly every register. It is less work to
combine each register with the finished one before it.
"""

from itertools import accumulate

from lanefit.ir import build, traits
from lanefit.ir.constants import item_of
from lanefit.ir.values import Instruction, Value
from lanefit.passes.normalize.shapes import picks_of
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_EXACT = ("add", "mul", "and", "or", "xor", *traits.INTEGER_EXTREMES)  # in any grouping


def _step(value: Value, op: str) -> tuple[Value, int] | None:
    """For a vector combined with itself moved up: that vector, and the distance."""
    for x, moved in (value.operands, value.operands[::-1]) if value.op == op else ():
        if moved.op != "shufflevector" or x not in moved.operands:
            continue
        picks, identity = picks_of(moved), traits.identity(op, x.type.element)
        distance = picks.index((x, 0)) if (x, 0) in picks else 0
        is_moved = picks[distance:] == [(x, lane) for lane in range(len(picks) - distance)]
        if distance and is_moved and all(p and item_of(*p) == identity for p in picks[:distance]):
            return x, distance
    return None


@RULES.on(*_EXACT)
def long_steps_in_turn(inst: Instruction, context: Rewriter) -> Value | None:
    count, step = inst.type.count, _step(inst, inst.op)
    if not step or 2 * step[1] < count or not context.target.holds(inst.type):
        return None
    (x, distance), lanes = step, context.target.register_bits // max(8, inst.type.bits)
    while len(context.users(x)) == 2 and (earlier := _step(x, inst.op)):
        if 2 * earlier[1] != distance or earlier[1] < lanes:
            break
        x, distance = earlier
    if distance == step[1]:
        return None
    rows = (build.subvector(x, n, min(distance, count - n)) for n in range(0, count, distance))

    def continued(before: Value, row: Value) -> Value:
        return row.combine(inst.op, build.subvector(before, 0, row.type.count))

    return build.concat(*accumulate(rows, continued))
