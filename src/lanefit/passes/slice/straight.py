"""Slices clusters within one block.

Pure operations and loads wait until a store or a fold needs them. Stores and folds queue up, and
become one loop when something depends on them. A value that a later loop needs too is computed
again if that is cheap and its loads still hold; otherwise it goes to a home on the stack.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from lanefit.analysis.memory import Access, access_of, pointer_of
from lanefit.ir import edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import pointer, void
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.slice import sizing
from lanefit.passes.slice.grains import FOLDS, Cluster, Period
from lanefit.passes.slice.homes import Homes, in_step
from lanefit.passes.slice.loop import Region
from lanefit.passes.slice.overlap import GuardedSlices, Hazard
from lanefit.targets.target import Target

_CHEAP = 2  # operations that are better repeated than stored
_MOST_WAITING_LOADS = 64  # keeps the overlap tests linear
_MOST_GUARDS = 12


class BlockSlicer:
    def __init__(
        self,
        function: Function,
        target: Target,
        clusters: dict[Instruction, Cluster],
        homes: Homes,
        block: Block,
    ) -> None:
        self._function, self._target, self._clusters, self._homes = (
            function,
            target,
            clusters,
            homes,
        )
        self._original = self._block = block
        self.added: list[Block] = []
        self._position = {inst: n for n, inst in enumerate(block.instructions)}
        self._uses_left = Counter({inst: homes.use_count(inst) for inst in block.instructions})
        self._waiting: dict[Value, frozenset[Instruction]] = {}  # each with the loads it needs
        self._needed: dict[Instruction, None] = {}  # those that have uses left
        self._cost: dict[Value, int] = {}
        self._queue: list[Instruction] = []
        self._queued_loads: dict[Instruction, None] = {}
        self._guards: list[Hazard] = []
        self._folding: set[Value] = set()

    def run(self) -> None:
        instructions, self._block.instructions = self._block.instructions, []
        for inst in instructions:
            if inst is instructions[-1]:
                self._save(list(self._needed))
                self._flush()
            if inst.op == "#dbg":
                self._block.append(inst)
            elif inst in self._clusters:
                self._member(inst)
            else:
                self._other(inst)
        self._block.take_over_from(self._original)

    def _access(self, inst: Instruction) -> Access | None:
        return access_of(inst, self._function.data_layout)

    def _conflicts(self, inst: Instruction, others: list[Instruction]) -> list[Instruction]:
        if not (access := self._access(inst)):
            return []
        return [
            other
            for other in others
            if (theirs := self._access(other)) and access.conflicts_with(theirs)
        ]

    def _consume(self, operands: Sequence[Value]) -> None:
        for operand in operands:
            if operand in self._needed:
                assert isinstance(operand, Instruction)
                self._uses_left[operand] -= 1
                if not self._uses_left[operand]:
                    del self._needed[operand]

    def _whole_operands(self, inst: Instruction, sliced: Sequence[int]) -> None:
        """Makes ready the operands that an instruction needs in one piece."""
        for n, operand in enumerate(inst.operands):
            if operand in self._folding:
                self._flush()
            is_lanes = operand in self._clusters and operand.type.count and operand.op not in FOLDS
            if is_lanes and not (sliced and sliced[n]):
                if operand in self._waiting:
                    self._save([operand])
                    self._flush()
                self._consume([operand])
                inst.operands[n] = edit.place(self._homes.load(operand), self._block, inst)

    def _other(self, inst: Instruction) -> None:
        if inst.op != "phi":
            self._whole_operands(inst, ())
        self._before_write(inst)
        if self._conflicts(inst, [*self._queue, *self._queued_loads]):
            self._flush()
        self._block.append(inst)

    def _member(self, inst: Instruction) -> None:
        cluster = self._clusters[inst]
        sliced = cluster.sliced_operands(inst)
        self._whole_operands(inst, cluster.grain[inst].operands)
        loads = frozenset[Instruction]().union(*(self._waiting.get(each, ()) for each in sliced))
        if inst.type is void or inst.op in FOLDS:
            self._enqueue(inst)
            return
        if inst.op in traits.READS:
            if any(not self._in_step(inst, write) for write in self._conflicts(inst, self._queue)):
                self._flush()
            loads |= {inst}
        self._consume(inst.operands)
        self._waiting[inst] = loads
        self._cost[inst] = (inst.op != "load") + sum(
            self._cost.get(each, 0) for each in set(sliced)
        )
        if self._uses_left[inst]:
            self._needed[inst] = None
        # A freeze that is repeated may choose another value.
        if inst.op == "freeze":
            self._cost[inst] += _CHEAP
        if len(loads) > _MOST_WAITING_LOADS:
            self._save([inst])

    def _in_step(self, one: Instruction, other: Instruction) -> bool:
        return self._clusters[one] is self._clusters[other] and in_step(
            one, other, self._clusters[one], self._function
        )

    def _before_write(self, inst: Instruction) -> None:
        """What is still needed must not be recomputed from memory that is about to change."""
        if traits.may_write(inst):
            loads = {load: None for value in self._needed for load in self._waiting[value]}
            if stale := set(self._conflicts(inst, list(loads))):
                self._save([value for value in self._needed if stale & self._waiting[value]])

    def _enqueue(self, sink: Instruction) -> None:
        cluster = self._clusters[sink]
        self._consume(sink.operands)
        self._before_write(sink)
        is_long = len(self._queue) + len(self._queued_loads) > 2 * _MOST_WAITING_LOADS
        other_cluster = self._queue and self._clusters[self._queue[0]] is not cluster
        if (
            is_long
            or other_cluster
            or any(not self._in_step(sink, each) for each in self._conflicts(sink, self._queue))
        ):
            self._flush()
        operands = cluster.sliced_operands(sink)
        own = sorted(self._loads_under(operands), key=self._position.__getitem__)
        endangered = self._conflicts(sink, list({**self._queued_loads, **dict.fromkeys(own)}))
        endangered = [load for load in endangered if not self._in_step(load, sink)]
        if len(self._guards) + len(endangered) <= _MOST_GUARDS and all(
            self._can_guard(each, sink) for each in endangered
        ):
            self._guards += [(load, sink) for load in endangered]
        else:
            self._save([each for each in operands if each in self._waiting])
            self._flush()
            own = []
        self._queue.append(sink)
        self._queued_loads |= dict.fromkeys(own)
        if sink.type is not void:
            self._folding.add(sink)

    def _loads_under(self, values: list[Value]) -> set[Instruction]:
        return {inst for inst in self._cone(values) if inst.op in traits.READS}

    def _can_guard(self, load: Instruction, write: Instruction) -> bool:
        stack = pointer(self._function.data_layout.stack_space)
        return load.op == "load" and pointer_of(load).type is pointer_of(write).type is stack

    def _save(self, values: Sequence[Value]) -> None:
        """Queues stores that give these waiting values a home."""
        for value in dict.fromkeys(values):
            assert isinstance(value, Instruction)
            if self._homes.has(value) or self._homes.reads_in_place(value):
                continue
            cluster = self._clusters[value]
            if self._queue and self._clusters[self._queue[0]] is not cluster:
                self._flush()
                if self._homes.has(value):
                    continue
            self._queued_loads |= dict.fromkeys(
                sorted(self._loads_under([value]), key=self._position.__getitem__)
            )
            self._queue.append(self._home_store(value))

    def _home_store(self, value: Instruction) -> Instruction:
        store, cluster = self._homes.store(value), self._clusters[value]
        self._clusters[store], cluster.grain[store] = (
            cluster,
            Period(0, (cluster.grain[value].result, 0)),
        )
        self._position[store] = self._position[value]
        self._needed.pop(value, None)
        return store

    def _cone(self, roots: list[Value]) -> list[Instruction]:
        """The waiting operations that these values need."""
        found: dict[Instruction, None] = {}
        work = list(roots)
        while work:
            value = work.pop()
            if value in self._waiting and value not in found:
                assert isinstance(value, Instruction)
                found[value] = None
                work += self._clusters[value].sliced_operands(value)
        return list(found)

    def _flush(self) -> None:
        if not self._queue:
            return
        cluster = self._clusters[self._queue[0]]
        cone = self._cone([each for sink in self._queue for each in cluster.sliced_operands(sink)])
        dear = [each for each in cone if each in self._needed and self._cost[each] > _CHEAP]
        sinks = [*self._queue, *map(self._home_store, dear)]
        body = Block("pattern")
        body.instructions = sorted([*cone, *sinks], key=self._position.__getitem__)
        region = Region(
            [body], {inst: cluster.grain[inst] for inst in body.instructions}, cluster.grains
        )
        for inst in body.instructions:
            outside = (each for each in cluster.sliced_operands(inst) if each not in region.grain)
            region.stand_ins |= {each: self._homes.load(each) for each in outside}
            inst.operands = [each.resolved() for each in inst.operands]
        step = min(
            cluster.grains, sizing.grains_per_slice(cluster, body.instructions, self._target)
        )
        slices = GuardedSlices(self._function, cluster, self._homes, region, step)
        blocks, results = slices.emit(self._guards, self._block)
        self.added += blocks
        self._block = blocks[-1]
        for sink in sinks:
            if sink.op in FOLDS and sink.type is not void:
                sink.replacement = results[sink]
            elif self._homes.is_store(sink):
                self._waiting.pop(sink.operands[0], None)
                self._cost[sink.operands[0]] = 0
        self._queue, self._queued_loads, self._guards, self._folding = [], {}, [], set()
