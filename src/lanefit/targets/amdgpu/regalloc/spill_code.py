"""The instructions for a plan's steps. None of them changes SCC, and exec is always put back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lanefit.targets.amdgpu.regalloc.mir import tuple_name
from lanefit.targets.amdgpu.regalloc.planning.program import Action, Dword, Step
from lanefit.targets.amdgpu.regalloc.planning.slots import Slot
from lanefit.targets.amdgpu.regalloc.reading import SGPR, VGPR

_REACH = 4096  # of the immediate offset, in bytes: 12 bits for buffers, 13 signed for scratch
_EXEC = "implicit $exec"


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
    spare_sgpr: str
    exec_copy: str
    lane_vgprs: int  # the first of those whose lanes are the near slots of SGPRs
    staging_vgpr: int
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
                yield _agpr_transfer(run.step, run.slot)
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
            return follows and slot.number % self.wave > 0
        is_aligned = not (self.even_tuples and run.step.register % 2)
        return follows and is_aligned and run.count < 4 and not self.descriptor

    def _among_registers(self, file: str, step: Step) -> list[str]:
        def move(to: str, source: str | int) -> str:
            if file == SGPR:
                return f"{to} = S_MOV_B32 {source}"
            return f"{to} = V_MOV_B32_e32 {source}, {_EXEC}"

        one = tuple_name(file, step.register)
        if step.action is Action.REMAKE:
            return [move(one, _literal(self.constants[step.other]))]
        other = tuple_name(file, step.other)
        if step.action is Action.MOVE:
            return [move(one, other)]
        if file == VGPR:
            return [f"{one}, {other} = V_SWAP_B32 {other}, {one}, {_EXEC}"]
        return [move(self.spare_sgpr, one), move(one, other), move(other, self.spare_sgpr)]

    def _sgprs(self, run: Run, slot: Slot) -> list[str]:
        """Far slots are lanes of a dword in scratch, reached through the staging VGPR."""
        row, first = divmod(slot.number, self.wave)
        vgpr = tuple_name(VGPR, self.lane_vgprs + row if slot.near else self.staging_vgpr)
        lanes = [(tuple_name(SGPR, run.step.register + n), first + n) for n in range(run.count)]
        through_memory = [] if slot.near else self._staged(run, row, first)
        if run.step.action is Action.LOAD:
            return through_memory + [f"{sgpr} = V_READLANE_B32 {vgpr}, {n}" for sgpr, n in lanes]
        writes = [f"{vgpr} = V_WRITELANE_B32 {sgpr}, {n}, {vgpr}" for sgpr, n in lanes]
        return writes + through_memory

    def _staged(self, run: Run, row: int, first: int) -> list[str]:
        mask = (1 << run.count) - 1 << first
        whole, halves = ("$exec", ("lo", "hi")) if self.wave == 64 else ("$exec_lo", ("lo",))
        step = run.step._replace(register=self.staging_vgpr)
        return [
            f"{self.exec_copy} = S_MOV_B{self.wave} {whole}",
            *(f"$exec_{h} = S_MOV_B32 {_literal(mask >> 32 * n)}" for n, h in enumerate(halves)),
            *self._scratch(step, 1, self.sgpr_area + 4 * row),
            f"{whole} = S_MOV_B{self.wave} {self.exec_copy}",
        ]

    def _scratch(self, step: Step, count: int, offset: int) -> Iterator[str]:
        """What the immediate cannot hold goes in an SGPR, which for a buffer counts all lanes."""
        far, near = offset // _REACH * _REACH, offset % _REACH
        if far:
            yield f"{self.spare_sgpr} = S_MOV_B32 {far * (self.wave if self.descriptor else 1)}"
        verb = step.action.name
        if self.descriptor:
            opcode = f"BUFFER_{verb}_DWORD_OFFSET"
            address = f"{self.descriptor}, {self.spare_sgpr if far else 0}, {near}, 0, 0, {_EXEC}"
        else:
            opcode = f"SCRATCH_{verb}_DWORD{f'X{count}' * (count > 1)}_{'SADDR' if far else 'ST'}"
            address = f"{f'{self.spare_sgpr}, ' * bool(far)}{near}, 0, {_EXEC}, implicit $flat_scr"
        vgprs, place = tuple_name(VGPR, step.register, count), f"%fixed-stack.0 + {offset}"
        what = f"(s{32 * count}) {'into' if step.action is Action.STORE else 'from'} {place}"
        memory = f":: ({verb.lower()} {what}, align 4, addrspace 5)"
        if step.action is Action.STORE:
            yield f"{opcode} {vgprs}, {address} {memory}"
        else:
            yield f"{vgprs} = {opcode} {address} {memory}"


def _agpr_transfer(step: Step, slot: Slot) -> str:
    vgpr, agpr = tuple_name(VGPR, step.register), tuple_name("agpr", slot.number)
    if step.action is Action.STORE:
        return f"{agpr} = V_ACCVGPR_WRITE_B32_e64 {vgpr}, {_EXEC}"
    return f"{vgpr} = V_ACCVGPR_READ_B32_e64 {agpr}, {_EXEC}"
