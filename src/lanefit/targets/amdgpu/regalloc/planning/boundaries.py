"""Where each value lies on the edges between segments.

No code goes on an edge, so all the edges that leave one segment, or enter one, must agree. A
value's place at a boundary is settled by the first segment that brings it there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from lanefit.targets.amdgpu.regalloc.planning.liveness import Distances, Liveness, Loop
from lanefit.targets.amdgpu.regalloc.planning.program import (
    WIDEST,
    Dword,
    Operand,
    Refusal,
    Segment,
    register_of,
)

MEMORY = -1


class Boundary:
    def __init__(self, liveness: Liveness, pool: Sequence[int]) -> None:
        self._program, self._pool, self._allowed = liveness.program, pool, frozenset(pool)
        self._clobbers = liveness.clobbers
        self.places: dict[Dword, int] = {}
        self.loops: list[Loop] = []  # those that start here
        self.unwelcome: set[Dword] = set()  # these stay in memory if they can
        self.in_tails: list[Operand] = []  # these must be in registers
        self._points = 0
        # Two values can share a register unless both are live at one end of one edge. These are
        # sets of such ends, with a bit for each.
        self._live_at: dict[Dword, int] = defaultdict(int)
        self._taken_at: dict[int, int] = defaultdict(int)

    def add_point(self, values: Iterable[Dword]) -> None:
        for value in values:
            self._live_at[value] |= 1 << self._points
        self._points += 1

    def assign(self, value: Dword, register: int) -> None:
        self.places[value] = register
        self._taken_at[register] |= self._live_at[value]

    def settle(
        self,
        live: Distances,
        current: Mapping[Dword, int],
        hints: Mapping[Dword, int],
    ) -> None:
        """Gives a place to each live value that has none. Those in `current` prefer to stay."""
        while self.in_tails:
            self._settle_operand(self.in_tails.pop(), current)
        undecided = [value for value in live if value not in self.places]
        room = len(self._pool) - sum(self.places.get(value, MEMORY) != MEMORY for value in live)
        wanted = [
            value
            for value in undecided
            if value not in self.unwelcome
            and (value in current or any(value in loop.read for loop in self.loops))
        ]
        wanted.sort(key=lambda value: (self._rank(value), live[value], value))
        del wanted[room:]
        if any(loop.has_calls for loop in self.loops):
            outliving = sorted(value for value in wanted if value in self._clobbers)
            for _, siblings in groupby(outliving, register_of):
                self._settle_beyond_calls(list(siblings), current)
        for preferences in (current, hints):
            for value in wanted:
                if value not in self.places and self._fits([value], preferences.get(value, MEMORY)):
                    self.assign(value, preferences[value])
        for _, siblings in groupby(sorted(set(wanted) - self.places.keys()), register_of):
            self._settle_siblings(list(siblings))
        for value in undecided:
            self.places.setdefault(value, MEMORY)

    def _rank(self, value: Dword) -> int:
        """In memory, a value that a loop changes costs a load and a store in every iteration."""
        if not any(value in loop.read for loop in self.loops):
            return 3
        if value in self._program.constants:
            return 2
        return not any(value in loop.written for loop in self.loops)

    def _fits(self, values: Sequence[Dword], start: int) -> bool:
        for value in values:
            register = start + value - values[0]
            is_taken = (
                register not in self._allowed or self._taken_at[register] & self._live_at[value]
            )
            if self.places.get(value, register) != register or (
                is_taken and value not in self.places
            ):
                return False
        return True

    def _take_first(self, values: Sequence[Dword], starts: Iterable[int]) -> bool:
        start = next((each for each in starts if self._fits(values, each)), None)
        for value in values if start is not None else ():
            self.assign(value, (start or 0) + value - values[0])
        return start is not None

    def _settle_operand(self, operand: Operand, current: Mapping[Dword, int]) -> None:
        occupied = set(current.values())
        starts = sorted(
            self._pool, key=lambda r: (r != current.get(operand.values[0]), r in occupied)
        )
        if not self._take_first(operand.values, (r for r in starts if r % operand.align == 0)):
            raise Refusal("its branches need more registers than its budget has")

    def _settle_beyond_calls(self, values: list[Dword], current: Mapping[Dword, int]) -> None:
        """Where a loop's calls leave them alone, or else in memory; any other place means moves."""
        _, align = self._program.shapes[register_of(values[0])]
        for group in (values, *([value] for value in values)):
            starts = (
                start
                for start in (current.get(group[0], MEMORY), *self._pool)
                if (len(group) == 1 or (start - group[0] % WIDEST) % align == 0)
                and all(start + v - group[0] not in self._clobbers[v] for v in group)
            )
            if group[0] not in self.places:
                self._take_first(group, starts)
        for value in values:
            self.places.setdefault(value, MEMORY)

    def _settle_siblings(self, values: list[Dword]) -> None:
        """Side by side if there is such a gap, so that no moves are needed later."""
        _, align = self._program.shapes[register_of(values[0])]
        starts = (r for r in self._pool if (r - values[0] % WIDEST) % align == 0)
        if not self._take_first(values, starts):
            for value in values:
                self._take_first([value], self._pool)


def find_boundaries(
    liveness: Liveness, pool: Sequence[int]
) -> tuple[dict[Segment, Boundary], dict[Segment, Boundary]]:
    """The boundary at each segment's start, and that at its end."""
    starts: dict[Segment, Boundary] = {}
    ends: dict[Segment, Boundary] = {}
    for first in liveness.order:
        boundary, entered = Boundary(liveness, pool), [first]
        while entered:
            if (segment := entered.pop()) in starts:
                continue
            starts[segment] = boundary
            boundary.add_point(liveness.at_start[segment])
            boundary.loops += [
                each for each in liveness.loops_of[segment] if each.header is segment
            ]
            for predecessor in liveness.predecessors[segment]:
                ends[predecessor] = boundary
                entered += predecessor.successors
    for segment in liveness.order:
        boundary = ends.setdefault(segment, Boundary(liveness, pool))
        operands = [window for operation in segment.tail for window in operation.windows]
        boundary.add_point([*liveness.at_tail[segment], *(v for o in operands for v in o.values)])
        boundary.in_tails = sorted(boundary.in_tails + operands, key=lambda o: len(o.values))
    return starts, ends
