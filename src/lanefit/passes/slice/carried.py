"""Slices a cluster together with the loop that carries it.

    for step:                      for slice:
        for all lanes: ...   ->        for step: ...

Each slice then keeps its state in registers from the first step to the last. The loop's scalar
work is repeated for each slice, so it must have no effects and must not depend on the lanes.

A loop over slices can reach other vectors only in memory. Where the stack is slow, each slice gets
a copy of the loop instead, and the register allocator decides which lanes wait there.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import gcd

from lanefit.analysis.dependence import Span, distances
from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.memory import Address, access_of
from lanefit.ir import build, edit, portable, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.slice import sizing
from lanefit.passes.slice.grains import FOLDS, Cluster, Period
from lanefit.passes.slice.homes import Homes, same_pace
from lanefit.passes.slice.loop import Region, emit_copies, emit_slices
from lanefit.targets.target import Target

_MOST_ACCESSES = 256


class Round:
    """Slices as many loops as one look at the function allows, so that the time stays linear.

    Slicing makes the flow, the clusters and the users stale, but only around the loop. A loop that
    lies there waits for the next round.
    """

    def __init__(self, function: Function, target: Target, flow: Flow) -> None:
        self.function, self.target, self.flow = function, target, flow
        self.users = function.users()
        self.additions: dict[Block, list[Block]] = {}
        self._stale: set[Value] = set()  # blocks and instructions
        self._replaced: set[Block] = set()
        self._waiting: set[Block] = set()
        self._inputs: dict[int, set[Value]] = {}

    @cached_property
    def homes(self) -> Homes:
        return Homes(self.function, self.target)

    def inputs_of(self, cluster: Cluster) -> set[Value]:
        if id(cluster) not in self._inputs:
            operands = map(cluster.sliced_operands, cluster.members)
            self._inputs[id(cluster)] = {each for sliced in operands for each in sliced}
        return self._inputs[id(cluster)]

    def postpones(self, loop: Loop) -> bool:
        """The loops that are in one nest with a waiting one wait too, to keep their order."""
        if not self._stale:
            return False
        is_free = self._waiting.isdisjoint(loop.blocks) and self._stale.isdisjoint(loop.blocks)
        if is_free and self._stale.isdisjoint(self._surroundings(loop)):
            return False
        self._waiting.update(loop.blocks)
        return True

    def _surroundings(self, loop: Loop) -> Iterator[Value]:
        exits = (beyond for _, beyond in loop.exits())
        for block in {*self.flow.predecessors[loop.header], *loop.blocks, *exits}:
            yield block
            for inst in block.instructions:
                yield from inst.operands
                yield from self.users.get(inst, ())

    def can_repeat(self, block: Block, cluster: Cluster) -> bool:
        if block in self._replaced:
            return False
        interchange = _Interchange(self, cluster, Loop(block))
        return all(interchange.can_repeat(i) and i.op not in FOLDS for i in block.instructions)

    def slice_with_loop(self, cluster: Cluster, loop: Loop) -> bool:
        """Returns whether it was done."""
        flow = self.flow
        entering, exits = flow.entering_block(loop), loop.exits()
        if not entering or len(exits) != 1 or exits[0][0].terminator.op != "br":
            return False
        inside = [inst for block in loop.blocks for inst in block.instructions]
        interchange = _Interchange(self, cluster, loop)
        if not all(self.can_repeat(block, cluster) for block in loop.blocks):
            return False
        leaving, beyond = exits[0]
        before = interchange.lead_in(entering) if len(entering.successors()) == 1 else []
        after = interchange.lead_out(beyond) if len(flow.predecessors[beyond]) == 1 else []
        for head, tail in ((before, after), (before, []), ([], after), ([], [])):
            region = [*head, *inside, *tail]
            if interchange.keeps_memory_order(region):
                is_short = sizing.fits_without_stack(cluster, self.target)
                as_copies = is_short and interchange.needs_homes(region)
                interchange.apply(entering, head, leaving, beyond, tail, as_copies=as_copies)
                self._stale.update(region, loop.blocks, (entering, beyond))
                self._replaced.update(loop.blocks)
                return True
        return False

    def finish(self) -> bool:
        """Returns whether any loop was sliced."""
        if not self.additions:
            return False
        function = self.function
        edit.insert_blocks(function, self.additions)
        function.blocks = [block for block in function.blocks if block not in self._replaced]
        self.homes.finish()
        return True


class _Interchange:
    def __init__(self, round_: Round, cluster: Cluster, loop: Loop) -> None:
        self._round, self._cluster, self._loop = round_, cluster, loop
        self._function, self._target = round_.function, round_.target
        self._layout, self._inputs = round_.function.data_layout, round_.inputs_of(cluster)

    def _is_lanes(self, value: Value) -> bool:
        return value in self._cluster.grain and value.op not in FOLDS

    def can_repeat(self, inst: Instruction) -> bool:
        if inst.op == "#dbg":
            return True
        if inst in self._cluster.grain:
            pairs = zip(inst.operands, self._cluster.grain[inst].operands, strict=True)
            return not any(self._is_lanes(each) and not lanes for each, lanes in pairs)
        if inst in self._inputs:  # it is made whole, so a slice of it needs a home outside
            return False
        if traits.may_write(inst) or inst.op == "alloca" or any(map(self._is_lanes, inst.operands)):
            return False
        is_wide = self._target.registers_for(inst.type) > max(2, self._target.registers // 8)
        return not is_wide or inst.op in (portable.SPLAT, "load")

    def lead_in(self, block: Block) -> list[Instruction]:
        """The end of the block before the loop, from the cluster's first operation there."""
        run: list[Instruction] = []
        for inst in reversed(block.instructions[edit.first_free_position(block) : -1]):
            if not self.can_repeat(inst) or inst.op in FOLDS:
                break
            run.append(inst)
        while run and run[-1] not in self._cluster.grain:
            run.pop()
        return run[::-1]

    def lead_out(self, block: Block) -> list[Instruction]:
        """The start of the block after the loop, up to the cluster's last operation there."""
        run: list[Instruction] = []
        folds: set[Value] = set()
        for inst in block.instructions[:-1]:
            starts_from_inside = inst.op in FOLDS and (
                inst.op not in traits.REDUCTIONS or traits.is_ordered(inst)
            )
            if (
                not self.can_repeat(inst)
                or inst.op == "phi"
                or starts_from_inside
                or not folds.isdisjoint(inst.operands)
            ):
                break
            if inst.op in FOLDS:
                folds.add(inst)
            run.append(inst)
        while run and run[-1] not in self._cluster.grain:
            run.pop()
        return run

    def needs_homes(self, instructions: Sequence[Instruction]) -> bool:
        """Whether lanes would have to enter or leave these instructions through the stack."""
        inside, users = set[Value](instructions), self._round.users
        homes, members = self._round.homes, inside & self._cluster.grain.keys()
        for inst in (each for each in instructions if each in members):
            entering = (each for each in self._cluster.sliced_operands(inst) if each not in inside)
            leaves = self._is_lanes(inst) and not inside.issuperset(users.get(inst, ()))
            if leaves or not all(map(homes.reads_in_place, entering)):
                return True
        return False

    def keeps_memory_order(self, instructions: Sequence[Instruction]) -> bool:
        """Whether no slice can touch what another one writes."""
        accesses = [inst for inst in instructions if traits.touches_memory(inst)]
        writes = [inst for inst in accesses if inst.op in traits.WRITES]
        if len(writes) * len(accesses) > _MOST_ACCESSES**2:
            return False
        return all(self._independent(write, other) for write in writes for other in accesses)

    def _independent(self, write: Instruction, other: Instruction) -> bool:
        first, second = access_of(write, self._layout), access_of(other, self._layout)
        assert first
        assert second
        if not (first.address and second.address):
            return write is not other and not first.overlaps(second)
        strides = [self._stride(first.address), self._stride(second.address)]
        if not first.overlaps(second) and (
            strides == [0, 0] or first.address.base != second.address.base
        ):
            return True
        distance = first.address.distance_to(second.address)
        stride = strides[0]
        if distance is None or other not in self._cluster.grain or stride is None:
            return False
        other_bytes = Span(distance, distance + second.size)
        if stride and distance % stride:
            return not distances(Span(0, first.size), other_bytes, stride)
        # They start at the same byte, so each slice meets only itself if they keep the same pace.
        are_level = max(first.size, second.size) <= stride if stride else distance == 0
        return are_level and same_pace(write, other, self._cluster, self._function)

    def _stride(self, address: Address) -> int | None:
        """What the address moves by a multiple of from step to step: 0 for not at all."""
        if self._loop.defines(address.base):
            return None
        return gcd(*(scale for index, scale in address.terms if self._loop.defines(index)))

    def apply(
        self,
        entering: Block,
        head: list[Instruction],
        leaving: Block,
        beyond: Block,
        tail: list[Instruction],
        *,
        as_copies: bool,
    ) -> None:
        function, cluster, loop = self._function, self._cluster, self._loop
        homes, users = self._round.homes, self._round.users
        first, last = (
            edit.split_edge(entering, loop.header, "start"),
            edit.split_edge(leaving, beyond, "end"),
        )
        del entering.instructions[len(entering.instructions) - 1 - len(head) : -1]
        del beyond.instructions[: len(tail)]
        first.instructions[:0] = head
        last.instructions = list(tail)
        blocks = [first, *loop.blocks, last]
        inside = {inst: None for block in blocks for inst in block.instructions}
        region = Region(
            blocks,
            {inst: cluster.grain[inst] for inst in inside if inst in cluster.grain},
            cluster.grains,
        )
        for inst in region.grain:
            region.stand_ins |= {
                each: homes.load(each)
                for each in cluster.sliced_operands(inst)
                if each not in inside and (not as_copies or homes.reads_in_place(each))
            }
        escaping = [
            inst for inst in inside if any(user not in inside for user in users.get(inst, ()))
        ]
        vectors = list(filter(self._is_lanes, escaping))
        for inst in () if as_copies else vectors:
            last.instructions.append(store := homes.store(inst))
            region.grain[store] = Period(0, (cluster.grain[inst].result, 0))

        in_loop = [
            inst for block in loop.blocks for inst in block.instructions if inst in cluster.grain
        ]
        target = self._target
        if as_copies:  # the lanes that wait for their copy should keep some registers too
            target = replace(target, spare_registers=target.registers // 2)
        step = sizing.grains_per_carried_slice(cluster, in_loop, target)
        before = Block("sliced")
        edit.redirect(entering, first, before)
        if as_copies:
            added, results = emit_copies(function, region, step, before, vectors)
        else:
            added, results = emit_slices(function, region, step, before)
            results |= {inst: edit.place(homes.load(inst), added[-1], inst) for inst in vectors}
        for inst in escaping:
            inst.replacement = results[inst]
        added[-1].append(build.jump(beyond))
        added[-1].take_over_from(last)
        self._round.additions[entering] = [before, *added]
