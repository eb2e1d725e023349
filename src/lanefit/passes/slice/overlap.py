"""Slices a region in which a store may reach lanes that a later slice has still to load.

As in memmove, a store that runs ahead of a load harms nothing if the slices go from last to first.
Only a load that the chosen direction does not protect is read from a copy.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanefit.analysis.memory import accessed_value, address_of, pointer_of
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.slice.grains import FOLDS, Cluster
from lanefit.passes.slice.homes import Homes, same_pace
from lanefit.passes.slice.loop import Region, emit_slices

Hazard = tuple[Instruction, Instruction]  # a load, and a store that may overlap it


class GuardedSlices:
    def __init__(
        self, function: Function, cluster: Cluster, homes: Homes, region: Region, step: int
    ) -> None:
        self._function, self._cluster, self._homes = function, cluster, homes
        self._region, self._step, self._layout = region, step, function.data_layout
        self._added: list[Block] = []
        self._writes: dict[Instruction, list[Instruction]] = {}

    def emit(
        self, hazards: Sequence[Hazard], before: Block
    ) -> tuple[list[Block], dict[Value, Value]]:
        """Continues the open block `before`, and returns what `emit_slices` does."""
        leads = [self._known_lead(*hazard) for hazard in hazards]
        can_reverse = not any(inst.op in FOLDS for inst in self._region.grain)
        if all(lead < 0 for lead in leads):
            return self._loop(before, {})
        if can_reverse and all(lead > 0 for lead in leads):
            return self._loop(before, {}, backward=True)
        for load, write in hazards:
            self._writes.setdefault(load, []).append(write)
        steering = [
            load
            for load, writes in self._writes.items()
            if can_reverse and len(writes) == 1 and self._keeps_pace(load, writes[0])
        ]
        if steering:
            return self._either_way(steering[0], before), {}
        dangers = {load: self._is_endangered(load) for load in self._writes}
        ready, addresses = self._copy_where(dangers, before)
        blocks, results = self._loop(ready, addresses)
        return [*self._added, *blocks], results

    def _either_way(self, steering: Instruction, before: Block) -> list[Block]:
        """Goes forward if that is safe, and else backward unless that endangers `steering`."""
        overlap, forward, backward, done = map(Block, ("overlap", "forward", "backward", "done"))
        ahead = {load: self._is_endangered(load) for load in self._writes}
        any_ahead = build.tree(Value.__or__, list(ahead.values()))
        edit.place(build.branch(any_ahead, overlap, forward), before, steering)
        self._added.append(overlap)
        goes_forward = self._is_endangered(steering, backward=True)
        dangers = {
            load: build.select(goes_forward, danger, self._is_endangered(load, backward=True))
            for load, danger in ahead.items()
            if load is not steering
        }
        ready, copies = self._copy_where(dangers, overlap)
        choice = build.branch(goes_forward, forward, backward) if copies else build.jump(backward)
        edit.place(choice, ready, steering)
        either: dict[Instruction, Value] = {
            load: forward.append(build.phi(copy.type, (load.operands[0], before), (copy, ready)))
            for load, copy in copies.items()
        }
        for start, addresses in ((backward, copies), (forward, either)):
            blocks = self._loop(start, addresses, backward=start is backward)[0]
            blocks[-1].append(build.jump(done))
            self._added += [start, *blocks]
        return [*self._added, done]

    def _copy_where(
        self, dangers: dict[Instruction, Value], block: Block
    ) -> tuple[Block, dict[Instruction, Value]]:
        """Returns the block that follows the copies, and where each load finds its lanes."""
        addresses: dict[Instruction, Value] = {}
        for load, danger in dangers.items():
            copying, ready, slot = Block("copy"), Block("apart"), self._homes.slot(load.type)
            edit.place(build.branch(danger, copying, ready), block, load)
            size = build.word(self._layout.store_size(load.type))
            edit.place(build.copy_bytes(slot, load.operands[0], size), copying, load)
            copying.append(build.jump(ready))
            edges = (slot, copying), (load.operands[0], block)
            addresses[load] = ready.append(build.phi(slot.type, *edges))
            load.align = min(load.align, slot.align)
            load.metadata = tuple(item for item in load.metadata if item[0] == "dbg")
            self._added += [copying, block := ready]
        return block, addresses

    def _loop(
        self, before: Block, addresses: dict[Instruction, Value], *, backward: bool = False
    ) -> tuple[list[Block], dict[Value, Value]]:
        """A later loop may repeat these loads, so each gets its own address back."""
        originals = {load: load.operands[0] for load in addresses}
        for load, address in addresses.items():
            load.operands[0] = address
        emitted = emit_slices(self._function, self._region, self._step, before, backward=backward)
        for load, address in originals.items():
            load.operands[0] = address
        return emitted

    def _keeps_pace(self, load: Instruction, write: Instruction) -> bool:
        return write.op != traits.COMPRESS_STORE and same_pace(
            write, load, self._cluster, self._function
        )

    def _known_lead(self, load: Instruction, write: Instruction) -> int:
        """The bytes by which the store stays ahead of the load; 0 if that is not known."""
        read, written = (address_of(pointer_of(each), self._layout) for each in (load, write))
        return (read.distance_to(written) or 0) if self._keeps_pace(load, write) else 0

    def _is_endangered(self, load: Instruction, *, backward: bool = False) -> Value:
        tests = [self._overtakes(write, load, backward) for write in self._writes[load]]
        return build.tree(Value.__or__, tests)

    def _overtakes(self, write: Instruction, load: Instruction, backward: bool) -> Value:
        """A store that moves as fast as the load harms nothing while it stays behind."""
        index = self._layout.index_type(load.operands[0].type)
        written, read = (Instruction("ptrtoint", index, [pointer_of(x)]) for x in (write, load))
        for address in (written, read):
            edit.inherit_location(address, load)
        stored, loaded = (self._layout.store_size(accessed_value(x).type) for x in (write, load))
        if not self._keeps_pace(load, write):
            return build.compare("ult", written - read + (stored - 1), stored + loaded - 1)
        if backward:
            return build.compare("ult", read - written - 1, stored - 1)
        return build.compare("ult", written - read - 1, loaded - 1)
