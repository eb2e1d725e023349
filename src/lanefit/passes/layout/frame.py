"""Lets stack slots share space when their live ranges are apart.

A live range is an interval of the instructions in reverse post-order: from a slot's first access
to its last, and over every loop round which its contents must survive.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import Flow
from lanefit.analysis.memory import pointer_of
from lanefit.ir import traits
from lanefit.ir.function import Function
from lanefit.ir.types import void
from lanefit.ir.values import Block, Instruction, Value
from lanefit.targets.target import RestrictedTarget, Target

PAGE = 4096  # the smallest guard area under a stack
# Sharing orders accesses that were independent, which costs more than a few registers' room.
_SMALL_SLOT = 256


@dataclass
class _Range:
    slot: Instruction
    start: int
    end: int


def slot_size(function: Function, slot: Instruction) -> int:
    assert slot.subject
    return function.data_layout.size(slot.subject)


def own_slots(function: Function) -> list[Instruction]:
    """Those of the slots that lanefit made that are still there."""
    return [inst for inst in function.blocks[0].instructions if inst in function.slots]


def share_slots(function: Function, target: Target) -> None:
    sizes = {slot: slot_size(function, slot) for slot in own_slots(function) if slot.private}
    if sum(size for size in sizes.values() if size <= _SMALL_SLOT) <= PAGE:
        sizes = {slot: size for slot, size in sizes.items() if size > _SMALL_SLOT}
    if len(sizes) < 2:
        return
    is_typed = isinstance(target, RestrictedTarget)  # a shader cannot recast its variables
    ranges = sorted(_Liveness(function).ranges(list(sizes)), key=lambda each: each.start)
    hosts: list[_Range] = []
    for guest in ranges:
        slot = guest.slot
        free = [
            host
            for host in hosts
            if host.end < guest.start and not (is_typed and host.slot.subject is not slot.subject)
        ]
        if not free:
            hosts.append(guest)
            continue
        host = min(free, key=lambda each: abs(sizes[each.slot] - sizes[slot]))
        if sizes[slot] > sizes[host.slot]:
            sizes[host.slot], host.slot.subject = sizes[slot], slot.subject
        host.slot.align, host.end = max(host.slot.align, slot.align), guest.end
        slot.replacement = host.slot
    remove_dead_code(function)


class _Liveness:
    def __init__(self, function: Function) -> None:
        self._function, self._users = function, function.users()
        self._flow = flow = Flow(function)
        in_order = (inst for block in flow.order for inst in block.instructions)
        self._position = {inst: n for n, inst in enumerate(in_order)}
        # Each edge that leads back, which in an irreducible graph need not close a natural loop.
        self._cycles = [
            (header, self._position[header.instructions[0]], self._position[latch.terminator])
            for latch in flow.order
            for header in latch.successors()
            if flow.position[header] <= flow.position[latch]
        ]

    def ranges(self, slots: list[Instruction]) -> Iterator[_Range]:
        for slot in slots:
            derived, accesses = self._follow(slot)
            escapes = any(
                inst.op in traits.WRITES
                and inst.operands[0].type.is_pointer
                and inst.operands[0] in derived
                for inst in accesses
            )
            if accesses and not escapes:
                yield self._range(slot, accesses)

    def _follow(self, slot: Instruction) -> tuple[set[Value], list[Instruction]]:
        """The values that are computed from a slot's address, and the accesses that take them."""
        derived: set[Value] = {slot}
        work, accesses = [slot], []
        while work:
            for user in self._users.get(work.pop(), ()):
                if traits.touches_memory(user):
                    accesses += [user] if user in self._position else []
                elif user not in derived:
                    derived.add(user)
                    work.append(user)
        return derived, accesses

    def _range(self, slot: Instruction, accesses: list[Instruction]) -> _Range:
        positions = [self._position[inst] for inst in accesses]
        live = _Range(slot, min(positions), max(positions))
        blocks = {inst.block for inst in accesses if inst.block}
        filling = self._filling_loops(accesses)

        def is_dead_at(header: Block) -> bool:
            dominates = self._flow.dominates
            return (
                not self._function.slots[slot]
                and all(dominates(header, each) for each in blocks)
                and not any(dominates(each, header) for each in filling)
            )

        while crossed := [
            (first, last)
            for header, first, last in self._cycles
            if first <= live.end
            and live.start <= last
            and (first < live.start or live.end < last)
            and not is_dead_at(header)
        ]:
            live.start = min(live.start, *(first for first, _ in crossed))
            live.end = max(live.end, *(last for _, last in crossed))
        return live

    def _filling_loops(self, accesses: list[Instruction]) -> set[Block]:
        """The blocks whose phis say where a write goes. Such a loop writes a part in each trip."""
        work: list[Value] = []
        for inst in accesses:
            if inst.op in traits.WRITES:
                work.append(pointer_of(inst))
            elif inst.type is void:
                work += (each for each in inst.operands if each.type.is_pointer)
        seen = set(work)
        while work:
            unseen = [each for each in work.pop().operands if each not in seen]
            seen.update(unseen)
            work += unseen
        return {each.block for each in seen if each.op == "phi" and each.block}
