"""Gives each spilled dword a slot. Dwords share one unless they need it at the same time."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import count, groupby
from typing import NamedTuple

from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness, until_stable
from lanefit.targets.amdgpu.regalloc.planning.program import (
    Action,
    Dword,
    Plan,
    Segment,
    Step,
    register_of,
)
from lanefit.targets.amdgpu.regalloc.planning.stores import place_stores

Lifetimes = dict[Dword, int]  # a bit for each load or store at which the slot is in use


class Slot(NamedTuple):
    """A near slot is in another register file: an AGPR, or a lane of a VGPR."""

    near: bool
    number: int


Slots = dict[Dword, Slot]


def assign_slots(plan: Plan, liveness: Liveness, near_slots: int) -> tuple[Plan, Slots]:
    """Places the stores too. A slot that is kept after a load saves the next store, but when near
    slots run short it may be better to free them at each load. Both ways are tried.
    """
    keeping = place_stores(plan, liveness)
    options = [(keeping, _with_far_slots(keeping, liveness, _near(keeping, liveness, near_slots)))]
    if near_slots and slot_count(options[0][1], near=False):
        near = _near(plan, liveness, near_slots)
        freeing = place_stores(plan, liveness, fixed=near)
        options.append((freeing, _with_far_slots(freeing, liveness, near)))

    def far_traffic(option: tuple[Plan, Slots]) -> int:
        traffic = _traffic(option[0], liveness)
        return sum(traffic[value] for value, slot in option[1].items() if not slot.near)

    return min(options, key=far_traffic)


def _traffic(plan: Plan, liveness: Liveness) -> Counter[Dword]:
    traffic = Counter[Dword]()
    for segment, step in plan.transfers():
        traffic[step.other] += liveness.weight(segment)
    return traffic


def _near(plan: Plan, liveness: Liveness, available: int) -> Slots:
    """Near slots go to the dwords with the most traffic for the time that they hold one."""
    lifetimes, traffic = _lifetimes(plan, liveness), _traffic(plan, liveness)
    slots: Slots = {}
    busy: dict[int, int] = defaultdict(int)
    for value in sorted(traffic, key=lambda v: (lifetimes[v].bit_count() / traffic[v], v)):
        for number in range(available):
            if not busy[number] & lifetimes[value]:
                slots[value] = Slot(True, number)
                busy[number] |= lifetimes[value]
                break
    return slots


def _with_far_slots(plan: Plan, liveness: Liveness, near: Slots) -> Slots:
    """What is left of one register lies side by side, so that one access can move it."""
    lifetimes, slots = _lifetimes(plan, liveness), dict(near)
    busy: dict[int, int] = defaultdict(int)
    far = sorted({step.other for _, step in plan.transfers()} - near.keys())
    for values in sorted((list(each) for _, each in groupby(far, register_of)), key=len)[::-1]:
        start = next(
            start
            for start in count()
            if not any(busy[n] & lifetimes[value] for n, value in enumerate(values, start))
        )
        for number, value in enumerate(values, start):
            slots[value] = Slot(False, number)
            busy[number] |= lifetimes[value]
    return slots


def slot_count(slots: Slots, *, near: bool) -> int:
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
