"""Several sums along lanes, each wanted in one lane of a vector, share their shuffles."""

from lanefit.ir import build, portable
from lanefit.ir.types import is_power_of_two
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_TOTAL = "llvm.vector.reduce.add"


@RULES.on(portable.BUILD)
def sum_side_by_side(inst: Instruction, context: Rewriter) -> Value | None:
    """Each round adds the lanes of two vectors in pairs, and so halves the number of vectors."""
    if inst.type.count < 2 or any(each.op != _TOTAL for each in inst.operands):
        return None
    parts = [each.operands[0] for each in inst.operands]
    lanes = parts[0].type.count
    if len({each.type for each in parts}) > 1 or not is_power_of_two(lanes * len(parts)):
        return None
    block = min(lanes, max(2, context.target.shuffles.block_bits // inst.type.bits or lanes))
    owners = [[n] * lanes for n in range(len(parts))]  # the sum that each lane belongs to
    while len(set(owners[0])) < len(owners[0]):
        count, first = len(owners[0]), owners[0]
        span = first.index(first[0], 1)
        paired = len(parts) > 1
        low = _lower_lanes(count, span, block, paired=paired)
        pairs = [(n, n + paired) for n in range(0, len(parts), 2)]
        parts = [
            build.shuffle(parts[a], low, parts[b])
            + build.shuffle(parts[a], (n + span for n in low), parts[b])
            for a, b in pairs
        ]
        owners = [[(owners[a] + owners[b])[n] for n in low] for a, b in pairs]
    places = [owner for each in owners for owner in each]
    return build.permute(parts, map(places.index, range(inst.type.count)))


def _lower_lanes(count: int, span: int, block: int, *, paired: bool) -> list[int]:
    """The lanes whose partner is `span` further on. They stay within blocks while they can."""
    size = min(count, block if span < block else 2 * span)
    return [
        source + lane
        for start in range(0, count, size)
        for source in ((0, count) if paired else (0,))
        for lane in range(start, start + size)
        if not lane & span
    ]
