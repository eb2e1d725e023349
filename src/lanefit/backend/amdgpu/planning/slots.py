"""Gives each spilled dword a slot. Dwords share one unless they need it at the same time."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import count, groupby
from typing import NamedTuple

from lanefit.backend.amdgpu.planning.liveness import Liveness, until_stable
from lanefit.backend.amdgpu.planning.program import Action, Dword, Plan, Segment, Step, register_of

Lifetimes = dict[Dword, int]  # a bit for each load or store at which the slot is in use


class Slot(NamedTuple):
    """A near slot is in another register file: an AGPR, or a lane of a VGPR."""

    near: bool
    number: int


def assign_slots(plan: Plan, liveness: Liveness, near_slots: int) -> dict[Dword, Slot]:
    """The near slots go to the dwords with the most traffic for the time that they hold one."""
    lifetimes, traffic = _lifetimes(plan, liveness), Counter[Dword]()
    for segment, step in plan.transfers():
        traffic[step.other] += liveness.weight(segment)
    slots: dict[Dword, Slot] = {}
    busy: dict[Slot, int] = defaultdict(int)

    def is_free(value: Dword, slot: Slot) -> bool:
        return not busy[slot] & lifetimes[value]

    def take(value: Dword, slot: Slot) -> None:
        slots[value] = slot
        busy[slot] |= lifetimes[value]

    for value in sorted(traffic, key=lambda v: (lifetimes[v].bit_count() / traffic[v], v)):
        near = (Slot(True, number) for number in range(near_slots))
        if slot := next((each for each in near if is_free(value, each)), None):
            take(value, slot)
    # What is left of one register lies side by side, so that one access can move it.
    groups = [list(each) for _, each in groupby(sorted(traffic.keys() - slots.keys()), register_of)]
    for values in sorted(groups, key=lambda each: -len(each)):
        start = next(
            start
            for start in count()
            if all(is_free(value, Slot(False, n)) for n, value in enumerate(values, start))
        )
        for number, value in enumerate(values, start):
            take(value, Slot(False, number))
    return slots


def slot_count(slots: dict[Dword, Slot], *, near: bool) -> int:
    return 1 + max((slot.number for slot in slots.values() if slot.near == near), default=-1)


def _lifetimes(plan: Plan, liveness: Liveness) -> Lifetimes:
    transfers: dict[Segment, list[Step]] = {segment: [] for segment in liveness.order}
    for segment, step in plan.transfers():
        transfers[segment].append(step)
    loaded_later: dict[Segment, set[Dword]] = {}

    def at_end(segment: Segment) -> set[Dword]:
        return set[Dword]().union(*(loaded_later.get(each, ()) for each in segment.successors))

    def at_start(segment: Segment) -> set[Dword]:
        values = at_end(segment)
        for step in reversed(transfers[segment]):
            (values.add if step.action is Action.LOAD else values.discard)(step.other)
        return values & liveness.at_start[segment].keys()

    until_stable(liveness.order[::-1], loaded_later, at_start)
    lifetimes: Lifetimes = defaultdict(int)
    start = 0
    for segment in liveness.order:
        end = start + len(transfers[segment]) + 1
        needed_until = dict.fromkeys(at_end(segment), end)
        for position, step in reversed(list(enumerate(transfers[segment], start + 1))):
            needed_until.setdefault(step.other, position)
            if step.action is Action.STORE:
                lifetimes[step.other] |= (2 << needed_until.pop(step.other)) - (1 << position)
        for value, last in needed_until.items():
            lifetimes[value] |= (2 << last) - (1 << start)
        start = end + 1
    return lifetimes
