"""Cuts a transpose whose sides are no whole registers into square tiles that overlap.

As one vector, its registers would straddle rows, and no butterfly network would serve them.
"""

from lanefit.ir import build
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import DONE, Rewriter, Rules

RULES = Rules()
_SHORTEST_SIDE = 8  # lanes; a register of fewer is as cheap to gather directly
_MOST_COVERAGE = 2  # how often the tiles may hold each lane, on average


def _starts(length: int, side: int) -> list[int]:
    return [*range(0, length - side, side), length - side]


@RULES.on("store")
def transpose_in_tiles(inst: Instruction, context: Rewriter) -> Value | None:
    value, target = inst.operands[0], context.target
    if value.op != "shufflevector" or context.is_shared(value) or not target.holds(value.type):
        return None
    count, bits, matrix = value.type.count, value.type.bits, value.operands[0]
    is_served = target.register_bits == 128 and target.stages_accesses  # a CPU without masks
    side = target.register_bits // bits if bits >= 8 and is_served else 0
    if side < _SHORTEST_SIDE or count < side**2 or matrix.type is not value.type:
        return None
    columns = value.indices[1]
    rows = count // max(1, columns)
    if min(rows, columns) < side or rows % side == columns % side == 0:
        return None
    if value.indices != tuple(r * columns + c for c in range(columns) for r in range(rows)):
        return None
    corners = [(top, left) for left in _starts(columns, side) for top in _starts(rows, side)]
    if len(corners) * side**2 > _MOST_COVERAGE * count:
        return None
    for top, left in corners:
        # A frozen row is in a register of its own, wherever it starts.
        parts = (build.subvector(matrix, (top + n) * columns + left, side) for n in range(side))
        tile = [context.emit(build.freeze(each)) for each in parts]
        for n in range(side):
            column = build.permute(tile, range(n, side**2, side))
            context.emit(build.store_part(inst, column, ((left + n) * rows + top) * bits // 8))
    return DONE
