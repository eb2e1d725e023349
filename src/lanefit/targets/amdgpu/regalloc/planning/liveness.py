"""Loops, and for each dword whether and how soon it is needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from lanefit.targets.amdgpu.regalloc.planning.program import Dword, Operation, Program, Segment

Distances = dict[Dword, float]  # operations until the next use; absent if there is none
_TRIPS = 8  # what a loop is taken to repeat
_LEAVING_A_LOOP = 100_000
State = TypeVar("State")


@dataclass(eq=False)
class Loop:
    header: Segment
    segments: set[Segment]
    read: set[Dword] = field(default_factory=set)
    written: set[Dword] = field(default_factory=set)
    has_calls: bool = False


def until_stable(
    order: Sequence[Segment], table: dict[Segment, State], update: Callable[[Segment], State]
) -> None:
    """Iterates a data-flow equation."""
    changed = True
    while changed:
        changed = False
        for segment in order:
            state = update(segment)
            changed |= table.get(segment) != state
            table[segment] = state


class Liveness:
    """A dword is live where it may have been written and may still be read."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.order = _reverse_post_order(program.segments[0])
        self.predecessors: dict[Segment, list[Segment]] = {each: [] for each in self.order}
        for segment in self.order:
            for successor in segment.successors:
                self.predecessors[successor].append(segment)
        self._loops = self._find_loops()
        self.loops_of = {
            s: [loop for loop in self._loops if s in loop.segments] for s in self.order
        }
        self.at_start: dict[Segment, Distances] = {}
        self.at_tail: dict[Segment, Distances] = {}
        until_stable(self.order[::-1], self.at_start, self._needed_at_start)
        self._drop_undefined()
        self.pressure = 0  # the most dwords that are live at once, with those being written
        self.pressure_at_calls = 0  # the most that outlive one call
        self.clobbers: dict[Dword, frozenset[int]] = {}  # by the calls that a value outlives
        self._measure()

    def weight(self, segment: Segment) -> int:
        return int(_TRIPS ** len(self.loops_of[segment]))

    def _measure(self) -> None:
        for segment in self.order:
            live = set(self.at_tail[segment])
            self.pressure = max(self.pressure, len(live))
            for operation in reversed(segment.body):
                after = len(live) + sum(value not in live for value in operation.written)
                live.difference_update(operation.written, operation.undefines)
                if operation.clobbers:
                    self.pressure_at_calls = max(self.pressure_at_calls, len(live))
                    for value in live:
                        self.clobbers[value] = operation.clobbers.union(
                            self.clobbers.get(value, ())
                        )
                live.update(operation.read)
                early = sum(len(w.values) for w in operation.windows if w.early and not w.reads)
                self.pressure = max(self.pressure, after, len(live) + early)

    def _find_loops(self) -> list[Loop]:
        """Outer loops come before those in them."""
        position, loops = {segment: n for n, segment in enumerate(self.order)}, []
        for header in self.order:
            work = [
                each for each in self.predecessors[header] if position[each] >= position[header]
            ]
            if not work:
                continue
            loops.append(loop := Loop(header, {header}))
            while work:
                segment = work.pop()
                if segment not in loop.segments and position[segment] > position[header]:
                    loop.segments.add(segment)
                    work += self.predecessors[segment]
            for operation in (op for each in loop.segments for op in (*each.body, *each.tail)):
                loop.read.update(operation.read)
                loop.written.update(operation.written)
                loop.has_calls |= bool(operation.clobbers)
        return loops

    def _needed_at_start(self, segment: Segment) -> Distances:
        after: Distances = {}
        for successor in segment.successors:
            left = sum(successor not in loop.segments for loop in self.loops_of[segment])
            for value, distance in self.at_start.get(successor, {}).items():
                far = distance + left * _LEAVING_A_LOOP
                after[value] = min(far, after.get(value, far))
        self.at_tail[segment] = _before(segment.tail, after)
        return _before(segment.body, self.at_tail[segment])

    def _drop_undefined(self) -> None:
        at_end: dict[Segment, set[Dword]] = {}

        def at_start(segment: Segment) -> set[Dword]:
            given = set(self.program.arguments if segment is self.order[0] else ())
            incoming = given.union(*(at_end.get(each, ()) for each in self.predecessors[segment]))
            return incoming & self.at_start[segment].keys()

        until_stable(self.order, at_end, lambda s: _defined((*s.body, *s.tail), at_start(s)))
        for segment in self.order:
            first = at_start(segment)
            last = _defined(segment.body, set(first))
            self.at_start[segment] = {v: d for v, d in self.at_start[segment].items() if v in first}
            self.at_tail[segment] = {v: d for v, d in self.at_tail[segment].items() if v in last}


def _before(operations: Sequence[Operation], after: Distances) -> Distances:
    distances = {value: distance + len(operations) for value, distance in after.items()}
    for position, operation in reversed(list(enumerate(operations))):
        for value in (*operation.written, *operation.undefines):
            distances.pop(value, None)
        distances.update(dict.fromkeys(operation.read, position))
    return distances


def _defined(operations: Iterable[Operation], values: set[Dword]) -> set[Dword]:
    for operation in operations:
        values.difference_update(operation.undefines)
        values.update(operation.written)
    return values


def _reverse_post_order(entry: Segment) -> list[Segment]:
    seen, finished, stack = {entry}, [], [(entry, list(entry.successors))]
    while stack:
        if not stack[-1][1]:
            finished.append(stack.pop()[0])
        elif (successor := stack[-1][1].pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(successor.successors)))
    return finished[::-1]
