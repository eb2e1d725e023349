"""Whether two accesses meet across the iterations of a loop."""

from typing import NamedTuple


class Span(NamedTuple):
    """The bytes of an access in the first iteration, from some origin that both accesses share."""

    start: int
    end: int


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
