"""Finds the values that were not worth a register at a boundary.

A walk settles each boundary before it has seen what follows, so it may load a value only to evict
it again. Afterwards each value's best places are a minimum cut through the boundaries. Only
registers are given up here, so every value can choose by itself.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache

from lanefit.targets.amdgpu.regalloc.planning.boundaries import MEMORY, Boundary
from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness
from lanefit.targets.amdgpu.regalloc.planning.program import Dword, Segment

_IN_REGISTER, _IN_MEMORY = "register", "memory"
# The loads and stores if the value has a register at the first but not at the second.
_Costs = Counter[tuple[Hashable, Hashable]]


@dataclass
class Passage:
    """What a walk did with the values in one segment."""

    start: Boundary
    end: Boundary
    used: set[Dword] = field(default_factory=set)  # read from the registers that they came in
    evicted: set[Dword] = field(default_factory=set)  # before they were read
    untouched: set[Dword] = field(default_factory=set)
    resident: set[Dword] = field(default_factory=set)  # before the moves to the end's places


def find_regrets(
    passages: Mapping[Segment, Passage], liveness: Liveness
) -> dict[Boundary, set[Dword]]:
    """By boundary, the values that have a register there and would be better off in memory."""
    spilled = {value for each in passages.values() for value in each.evicted}
    for segment, passage in passages.items():
        spilled |= liveness.at_tail[segment].keys() - passage.resident
    costs: dict[Dword, _Costs] = defaultdict(Counter)
    for segment, passage in passages.items():
        written = {value for operation in segment.body for value in operation.written}
        live = liveness.at_start[segment].keys() | liveness.at_tail[segment].keys()
        for value in live & spilled:
            start, end = _node(passage.start, value), _node(passage.end, value)
            own, weight = costs[value], liveness.weight(segment)
            if value in passage.used:
                own[_IN_REGISTER, start] += weight
            elif value in passage.evicted:
                own[start, _IN_MEMORY] += weight
            if value not in liveness.at_tail[segment]:
                continue
            if value not in passage.resident:
                own[end, _IN_MEMORY] += weight
            elif value in passage.untouched:
                own[end, start] += weight
                own[start, end] += weight
            elif value in written:
                own[_IN_REGISTER, end] += weight
    cut = cache(_memory_side)  # the dwords of a vector mostly fare alike
    regrets: dict[Boundary, set[Dword]] = defaultdict(set)
    for value, own in costs.items():
        for boundary in cut(frozenset(own.items())):
            regrets[boundary].add(value)
    return regrets


def _node(boundary: Boundary, value: Dword) -> Hashable:
    return _IN_MEMORY if boundary.places.get(value, MEMORY) == MEMORY else boundary


def _memory_side(costs: frozenset[tuple[tuple[Hashable, Hashable], int]]) -> list[Boundary]:
    """The boundaries that a maximum flow cuts off from the registers."""
    room: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for (one, other), cost in costs:
        room[one][other] += cost
        room[other][one] += 0
    while True:
        reached_from: dict[Hashable, Hashable] = {_IN_REGISTER: None}
        queue: list[Hashable] = [_IN_REGISTER]
        for node in queue:
            for following, left in room[node].items():
                if left and following not in reached_from:
                    reached_from[following] = node
                    queue.append(following)
        if _IN_MEMORY not in reached_from:
            return [n for n in room if isinstance(n, Boundary) and n not in reached_from]
        path: list[tuple[Hashable, Hashable]] = []
        node = _IN_MEMORY
        while node != _IN_REGISTER:
            path.append((reached_from[node], node))
            node = reached_from[node]
        flow = min(room[one][other] for one, other in path)
        for one, other in path:
            room[one][other] -= flow
            room[other][one] += flow
