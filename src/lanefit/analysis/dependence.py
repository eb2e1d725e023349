"""Whether two accesses meet across the iterations of a loop."""

from collections.abc import Iterable
from typing import NamedTuple

from lanefit.analysis.memory import Access, access_of
from lanefit.ir import traits
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.values import Instruction


class Span(NamedTuple):
    """The bytes of an access in the first iteration, from some origin that both accesses share."""

    start: int
    end: int

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


class Writes:
    """The objects that some code may write, however often it runs and whatever its indices are."""

    def __init__(self, instructions: Iterable[Instruction], layout: DataLayout) -> None:
        accesses = (access_of(inst, layout) for inst in instructions if traits.may_write(inst))
        self._written = {access.anywhere() for access in accesses if access and access.writes}

    def may_change(self, read: Access) -> bool:
        return any(map(read.overlaps, self._written))


def distances(first: Span, second: Span, stride: int) -> range:
    """Each d for which `first`, in some iteration, meets `second` d iterations later.

    Both move by `stride` bytes an iteration, which is not zero.
    """
    if stride < 0:
        mirrored = distances(first, second, -stride)
        return range(1 - mirrored.stop, 1 - mirrored.start)
    # They meet if first.start - second.end < d * stride < first.end - second.start.
    return range((first.start - second.end) // stride + 1, -((second.start - first.end) // stride))


def nearest(meetings: range, least: int) -> int | None:
    """The smallest of these distances that is at least `least`."""
    distance = max(least, meetings.start)
    return distance if distance in meetings else None
