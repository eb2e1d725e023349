"""Holds one run's volatile and atomic accesses, and their order, against the input's."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from lanefit.reference.memory import READ, WRITTEN, Event, Memory
from lanefit.verifier.differences import Difference

_ACQUIRING = ("acquire", "acq_rel", "seq_cst")
_RELEASING = ("release", "acq_rel", "seq_cst")
# By ordering, those that are at least as strong.
_AT_LEAST = {
    "monotonic": ("monotonic", *_ACQUIRING, *_RELEASING),
    "acquire": _ACQUIRING,
    "release": _RELEASING,
    "acq_rel": ("acq_rel", "seq_cst"),
    "seq_cst": ("seq_cst",),
}
# For a use of a byte, each number of the input's events that came before such a use, in order.
Times = dict[tuple[int, str, int], list[int]]


def in_order(expected: Memory, got: Memory) -> Difference | None:
    """Each event must be there, in its turn, and no plain access may cross one that orders it."""
    if not expected.events:
        return None
    passed, waiting = [0], list(reversed(got.events))  # the input's events before each of `got`
    for number, event in enumerate(expected.events):
        while waiting and not _starts(event, waiting[-1]) and _is_harmless(waiting[-1]):
            waiting.pop()
            passed.append(number)
        before = len(waiting)
        if difference := _take(event, waiting):
            return difference
        passed += [number] * (before - len(waiting) - 1) + [number + 1]
    if extra := [event for event in waiting if not _is_harmless(event)]:
        return Difference(f"it makes {_described(extra[-1])}, and the input does not")
    passed += [len(expected.events)] * len(waiting)
    ours, theirs = _times(expected, range(len(expected.events) + 1)), _times(got, passed)
    return next(_crossings(expected.events, ours, theirs), None)


def _is_harmless(event: Event) -> bool:
    """Expanding an atomic operation may add loads and fences."""
    return not event.is_volatile and event.kind in ("load", "fence")


def _starts(event: Event, other: Event) -> bool:
    is_there = (other.kind, other.region) == (event.kind, event.region)
    is_strong = not event.ordering or (
        other.ordering in _AT_LEAST[event.ordering] and other.scope in ("", event.scope)
    )
    is_inside = 0 <= other.offset - event.offset <= len(event.data) - len(other.data)
    is_whole = not event.ordering or len(other.data) == len(event.data)
    return (
        is_there and is_strong and is_inside and is_whole and other.is_volatile >= event.is_volatile
    )


def _take(event: Event, waiting: list[Event]) -> Difference | None:
    """Takes the events that do the work of one. A volatile access may come in pieces."""
    covered = np.zeros(len(event.data), bool)
    while True:
        if not waiting:
            return Difference(f"it lacks {_described(event)}")
        other = waiting.pop()
        places = slice(other.offset - event.offset, other.offset - event.offset + len(other.data))
        if not _starts(event, other) or covered[places].any():
            return Difference(f"it makes {_described(other)} in place of {_described(event)}")
        if np.any((other.data ^ event.data[places] | other.unknown) & ~event.unknown[places]):
            expected, got = (
                each.tobytes().hex(" ")[:47] for each in (event.data[places], other.data)
            )
            return Difference(
                f"after {_described(other)}: expected the bytes {expected}, got {got}"
            )
        covered[places] = True
        if covered.all():
            return None


def _described(event: Event) -> str:
    words = (
        ["volatile"] * event.is_volatile + [event.ordering] * bool(event.ordering) + [event.kind]
    )
    scope = f" in the scope {event.scope}" if event.scope else ""
    place = f" of {len(event.data)} bytes at {_place(event.region, event.offset)}"
    return f"the {' '.join(words)}{place if event.region else ''}{scope}"


def _place(region: str, offset: int) -> str:
    return f"{region}{offset:+}" if offset else region


def _times(memory: Memory, passed: Sequence[int]) -> Times:
    times: Times = defaultdict(list)
    for interval in memory.intervals:
        for offset in interval.offsets:
            times[interval.use, interval.region, offset].append(passed[interval.events_before])
    return dict(times)


def _crossings(events: Sequence[Event], ours: Times, theirs: Times) -> Iterator[Difference]:
    """A plain access may move up to just after an acquire, and down to just before a release."""
    acquires = (n + 1 if each.ordering in _ACQUIRING else 0 for n, each in enumerate(events))
    releases = [n if each.ordering in _RELEASING else len(events) for n, each in enumerate(events)]
    earliest = [0, *accumulate(acquires, max)]
    latest = [*accumulate([len(events), *reversed(releases)], min)][::-1]
    for (use, region, offset), times in ours.items():
        moved = theirs.get((use, region, offset), [])
        for time in times if moved else ():
            place = bisect_left(moved, earliest[time])
            if place < len(moved) and moved[place] <= latest[time]:
                continue
            # A load may also be gone, because its value was known or was not needed.
            if use == READ and all(_explains(times, each, earliest, latest) for each in moved):
                continue
            is_late = place < len(moved)
            event = events[latest[time] if is_late else earliest[time] - 1]
            access = f"{'store to' if use == WRITTEN else 'load of'} {_place(region, offset)}"
            yield Difference(
                f"the {access} moves {'after' if is_late else 'before'} {_described(event)}"
            )


def _explains(times: list[int], moved: int, earliest: list[int], latest: list[int]) -> bool:
    """Whether an access at one of these times may have moved there. Only the nearest two can."""
    place = bisect_left(times, moved)
    return any(
        earliest[time] <= moved <= latest[time] for time in times[max(0, place - 1) : place + 1]
    )
