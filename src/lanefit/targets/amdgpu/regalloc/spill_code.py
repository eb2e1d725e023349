"""The instructions for a plan's steps. None of them changes SCC, and exec is always put back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lanefit.targets.amdgpu.regalloc.convention import AGPR, SGPR, VGPR
from lanefit.targets.amdgpu.regalloc.mir import tuple_name
from lanefit.targets.amdgpu.regalloc.planning.program import Action, Dword, Refusal, Step
from lanefit.targets.amdgpu.regalloc.planning.slots import Slot

REACH = 4096  # of the immediate offset, in bytes: 12 bits for buffers, 13 signed for scratch
_EXEC = "implicit $exec"
KERNEL_AREA = "%fixed-stack.0"  # at the bottom of scratch, so its offsets are final


@dataclass(frozen=True)
class Run:
    """Steps of one kind on consecutive registers and consecutive slots."""

    step: Step
    slot: Slot | None
    count: int = 1


def _literal(bits: int) -> int:
    return (bits & 0xFFFFFFFF ^ 1 << 31) - (1 << 31)


@dataclass(frozen=True)
class SpillCode:
    wave: int
    even_tuples: bool
    descriptor: str  # of the scratch buffer; empty if the chip has scratch instructions
    area: str  # the stack object that holds the far slots
    spare: Mapping[str, int]  # by file, a register for swaps; the SGPR also serves other steps
    offset_vgpr: int | None  # holds far offsets in a kernel that has no spare SGPR
    lane_vgprs: Sequence[int]  # their lanes are the near slots of SGPRs; the last stages far ones
    agprs: Sequence[int]  # the near slots of VGPRs
    sgpr_area: int  # the offset in scratch of the far slots of SGPRs, a dword for `wave` of them
    slots: Mapping[str, Mapping[Dword, Slot]]
    constants: Mapping[Dword, int]

    def lines(self, file: str, steps: Sequence[Step]) -> Iterator[str]:
        for run in self._runs(file, steps):
            if run.slot is None:
                yield from self._among_registers(file, run.step)
            elif file == SGPR:
                yield from self._sgprs(run, run.slot)
            elif run.slot.near:
                yield _agpr_transfer(run.step, self.agprs[run.slot.number])
            else:
                yield from self._scratch(run.step, run.count, 4 * run.slot.number)

    def _runs(self, file: str, steps: Sequence[Step]) -> list[Run]:
        runs: list[Run] = []
        for step in steps:
            is_transfer = step.action in (Action.STORE, Action.LOAD)
            slot = self.slots[file][step.other] if is_transfer else None
            if slot and not slot.near and runs and self._continues(file, runs[-1], step, slot):
                runs[-1] = Run(runs[-1].step, runs[-1].slot, runs[-1].count + 1)
            else:
                runs.append(Run(step, slot))
        return runs

    def _continues(self, file: str, run: Run, step: Step, slot: Slot) -> bool:
        follows = (
            step.action is run.step.action
            and step.register == run.step.register + run.count
            and run.slot == Slot(False, slot.number - run.count)
        )
        if file == SGPR:
            return follows and slot.number % self.wave > 0 and run.count < self.wave // 2
        is_aligned = not (self.even_tuples and run.step.register % 2)
        return follows and is_aligned and run.count < 4 and not self.descriptor

    def _among_registers(self, file: str, step: Step) -> list[str]:
        def move(to: str, source: str | int) -> str:
            if file == SGPR:
                return f"{to} = S_MOV_B32 {source}"
            if file == AGPR:
                return f"{to} = COPY {source}"
            return f"{to} = V_MOV_B32_e32 {source}, {_EXEC}"

        one = tuple_name(file, step.register)
        if step.action is Action.REMAKE:
            return [move(one, _literal(self.constants[step.other]))]
        other = tuple_name(file, step.other)
        if step.action is Action.MOVE:
            return [move(one, other)]
        if file == VGPR:
            return [f"{one}, {other} = V_SWAP_B32 {other}, {one}, {_EXEC}"]
        spare = tuple_name(file, self.spare[file])
        return [move(spare, one), move(one, other), move(other, spare)]

    def _sgprs(self, run: Run, slot: Slot) -> list[str]:
        """Far slots are lanes of a dword in scratch, reached through the staging VGPR."""
        row, first = divmod(slot.number, self.wave)
        vgpr = tuple_name(VGPR, self.lane_vgprs[row if slot.near else -1])
        lanes = [(tuple_name(SGPR, run.step.register + n), first + n) for n in range(run.count)]
        through_memory = [] if slot.near else list(self._staged(run, row, first))
        if run.step.action is Action.LOAD:
            return through_memory + [f"{sgpr} = V_READLANE_B32 {vgpr}, {n}" for sgpr, n in lanes]
        writes = [f"{vgpr} = V_WRITELANE_B32 {sgpr}, {n}, {vgpr}" for sgpr, n in lanes]
        return writes + through_memory

    def _staged(self, run: Run, row: int, first: int) -> Iterator[str]:
        """exec waits in lanes of the staging VGPR that the transfer leaves out. So it needs no
        free SGPRs, and unlike an inversion of exec it leaves SCC alone.
        """
        mask, spare = (1 << run.count) - 1 << first, tuple_name(SGPR, self.spare[SGPR])
        vgpr = tuple_name(VGPR, self.lane_vgprs[-1])
        halves = [
            (name, (first + run.count + n) % self.wave, _literal(mask >> 32 * n))
            for n, name in enumerate(("$exec_lo", "$exec_hi")[: self.wave // 32])
        ]
        for name, lane, bits in halves:
            yield f"{vgpr} = V_WRITELANE_B32 {name}, {lane}, {vgpr}"
            yield f"{name} = S_MOV_B32 {bits}"
        step = run.step._replace(register=self.lane_vgprs[-1])
        yield from self._scratch(step, 1, self.sgpr_area + 4 * row, keeps_lanes=True)
        for name, lane, _ in halves:
            yield f"{spare} = V_READLANE_B32 {vgpr}, {lane}"
            yield f"{name} = S_MOV_B32 {spare}"

    def _scratch(
        self, step: Step, count: int, offset: int, *, keeps_lanes: bool = False
    ) -> Iterator[str]:
        """In a kernel, what the immediate cannot hold goes in a register. Another function's
        frame is not laid out yet, so llc finishes the address.
        """
        near = offset % REACH
        scalar = vector = ""
        if self.area != KERNEL_AREA:
            if offset >= REACH:
                raise Refusal("it spills more than an offset can reach")
            scalar, vector = ("", self.area) if self.descriptor else (self.area, "")
        elif offset >= REACH and self.offset_vgpr is not None:
            vector = tuple_name(VGPR, self.offset_vgpr)
            yield f"{vector} = V_MOV_B32_e32 {offset - near}, {_EXEC}"
        elif offset >= REACH:  # a buffer's scalar offset counts the bytes of all lanes
            scalar = tuple_name(SGPR, self.spare[SGPR])
            yield f"{scalar} = S_MOV_B32 {(offset - near) * (self.wave if self.descriptor else 1)}"
        verb, vgprs = step.action.name, tuple_name(VGPR, step.register, count)
        if self.descriptor:
            opcode = f"BUFFER_{verb}_DWORD_{'OFFEN' if vector else 'OFFSET'}"
            operands = [vector, self.descriptor, scalar or "0", f"{near}, 0, 0", _EXEC]
        else:
            width = f"X{count}" if count > 1 else ""
            form = "_SADDR" if scalar else "" if vector else "_ST"
            opcode = f"SCRATCH_{verb}_DWORD{width}{form}"
            operands = [vector, scalar, f"{near}, 0", _EXEC, "implicit $flat_scr"]
        address = ", ".join(filter(None, operands))
        direction = "into" if step.action is Action.STORE else "from"
        what = f"{verb.lower()} (s{32 * count}) {direction} {self.area} + {offset}"
        memory = f":: ({what}, align 4, addrspace 5)"
        if step.action is Action.STORE:
            yield f"{opcode} {vgprs}, {address} {memory}"
        else:
            yield f"{vgprs} = {opcode} {address}{f', implicit {vgprs}' * keeps_lanes} {memory}"


def _agpr_transfer(step: Step, number: int) -> str:
    vgpr, agpr = tuple_name(VGPR, step.register), tuple_name(AGPR, number)
    if step.action is Action.STORE:
        return f"{agpr} = V_ACCVGPR_WRITE_B32_e64 {vgpr}, {_EXEC}"
    return f"{vgpr} = V_ACCVGPR_READ_B32_e64 {agpr}, {_EXEC}"
