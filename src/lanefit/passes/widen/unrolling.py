"""Which inner loops are written out in their outer loop's graph.

A compiler unrolls a short loop of fixed length only if its body is small. Unrolled, its addresses
and shifts are constants, and its scalars are packed together with those around it.
"""

from collections.abc import Sequence

from lanefit.analysis.flow import Loop
from lanefit.analysis.induction import fixed_trips
from lanefit.ir import traits
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.values import Instruction

_MOST_TRIPS, _LONGEST_UNROLLED = 128, 1600  # the latter in instructions, which bounds the time
_MUCH_AROUND = 32  # instructions of the outer loop's own


def size(loop: Loop) -> int:
    return sum(len(each.instructions) + len(each.terminator.operands) for each in loop.blocks)


def are_unrolled(loop: Loop, inner: Sequence[Loop], layout: DataLayout) -> bool:
    """All of them or none. If nothing surrounds them, they are as well widened by themselves."""
    trips = {each: fixed_trips(each, layout) for each in inner}
    if not all(0 < trips[each] <= _MOST_TRIPS and each.parent is loop for each in inner):
        return False
    own = size(loop) - sum(map(size, inner))
    if own + sum(trips[each] * _work(each) for each in inner) > _LONGEST_UNROLLED:
        return False
    return own >= _MUCH_AROUND and any(map(_touches_arrays, inner))


def _instructions(loop: Loop) -> list[Instruction]:
    return [inst for block in loop.blocks for inst in block.instructions]


def _work(loop: Loop) -> int:
    return sum(
        each.op not in ("phi", "br", "getelementptr", "#dbg") for each in _instructions(loop)
    )


def _touches_arrays(loop: Loop) -> bool:
    return any(map(traits.touches_memory, _instructions(loop)))
