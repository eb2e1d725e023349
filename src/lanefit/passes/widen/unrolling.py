"""Which inner loops are written out in their outer loop's graph.

A compiler unrolls a short loop of fixed length only if its body is small. Unrolled, its addresses
and shifts are constants, and its scalars are packed together with those around it.
"""

from collections.abc import Sequence

from lanefit.analysis.flow import Loop
from lanefit.analysis.induction import counter_of, fixed_trips
from lanefit.ir import traits
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.values import Instruction

_MOST_TRIPS, _LONGEST_UNROLLED = 128, 1600  # the latter in instructions, which bounds the time
_MUCH_AROUND = 32  # instructions of the outer loop's own


def size(loop: Loop) -> int:
    return sum(len(each.instructions) + len(each.terminator.operands) for each in loop.blocks)


def are_unrolled(loop: Loop, inner: Sequence[Loop], layout: DataLayout) -> bool:
    """All of them or none. Unless they sum a block, or much surrounds them, they gain nothing."""
    trips = {each: fixed_trips(each, layout) for each in inner}
    if not all(0 < trips[each] <= _MOST_TRIPS and each.parent is loop for each in inner):
        return False
    own = size(loop) - sum(map(size, inner))
    if own + sum(trips[each] * _work(each) for each in inner) > _LONGEST_UNROLLED:
        return False
    is_block = own >= _MUCH_AROUND or any(_sums_integers(each, layout) for each in inner)
    return is_block and any(map(_touches_arrays, inner))


def _sums_integers(loop: Loop, layout: DataLayout) -> bool:
    phis = (each for each in loop.header.phis() if not counter_of(each, loop, layout))
    users = [[x.op for x in _instructions(loop) if phi in x.operands] for phi in phis]
    return bool(users) and all(each in (["add"], ["or"]) for each in users)


def _instructions(loop: Loop) -> list[Instruction]:
    return [inst for block in loop.blocks for inst in block.instructions]


def _work(loop: Loop) -> int:
    return sum(
        each.op not in ("phi", "br", "getelementptr", "#dbg") for each in _instructions(loop)
    )


def _touches_arrays(loop: Loop) -> bool:
    return any(map(traits.touches_memory, _instructions(loop)))
