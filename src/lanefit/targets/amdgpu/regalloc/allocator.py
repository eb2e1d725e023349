"""lanefit's register allocator, from a MIR function with virtual registers to one without.

SGPRs go first, since they spill into VGPRs. Then come the AGPRs that matrix instructions use.
VGPRs spill into the other AGPRs, and then into scratch.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lanefit.targets.amdgpu.record import Chip
from lanefit.targets.amdgpu.regalloc import convention, mir, writing
from lanefit.targets.amdgpu.regalloc.convention import AGPR, FILES, SGPR, VGPR
from lanefit.targets.amdgpu.regalloc.planning.checker import find_fault
from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness
from lanefit.targets.amdgpu.regalloc.planning.planner import plan_registers
from lanefit.targets.amdgpu.regalloc.planning.program import Action, Plan, Refusal
from lanefit.targets.amdgpu.regalloc.planning.slots import Slots, assign_slots, slot_count
from lanefit.targets.amdgpu.regalloc.pools import Supply
from lanefit.targets.amdgpu.regalloc.reading import Reading
from lanefit.targets.amdgpu.regalloc.spill_code import REACH, SpillCode

_ELBOW_ROOM = 8  # registers beyond the pressure, without which tuples would keep moving
_ROOMS = (0, _ELBOW_ROOM, 4 * _ELBOW_ROOM)  # tried in turn
_UNLIMITED = 1 << 20
_ADDED_BY_LLC = 2  # VGPRs: one for the saved SGPRs, one for an address. The driver checks this.
_REPLACEABLE = re.compile(r"\b(?:weak|linkonce)")  # the linker may choose another definition


class _Result(NamedTuple):
    plan: Plan
    slots: Slots


class Allocated(NamedTuple):
    function: mir.Function
    spills: int  # the dwords that it stores, counted in the code
    ceiling: int | None  # a call of it leaves the VGPRs from this one on alone; None if unknown
    trusted: Mapping[str, int]  # the ceilings of other functions that its code counts on


def allocate(function: mir.Function, chip: Chip, callees: Mapping[str, Allocated]) -> Allocated:
    """Changes the function. `callees` are the functions that were allocated before it."""
    ceilings = {name: each.ceiling for name, each in callees.items() if each.ceiling is not None}
    reading = Reading(function, ceilings, unified=chip.unified)
    spills = _Allocation(function, chip, reading).run()
    trusted: dict[str, int] = {}
    for name in reading.callees & ceilings.keys():
        trusted |= {name: ceilings[name], **callees[name].trusted}
    if reading.callees - ceilings.keys() or _REPLACEABLE.search(function.prefix):
        return Allocated(function, spills, None, trusted)
    code = "".join(map(str, function.blocks))
    used = [number for file, number in mir.numbered(code) if file == VGPR]
    unused = max(used, default=0) + 1
    if reading.calls:  # llc saves the return address in a VGPR that calls preserve
        preserved = convention.preserved(VGPR, unified=chip.unified)
        unused = min((each for each in preserved if each >= unused), default=unused)
    ceiling = max([unused + _ADDED_BY_LLC, *trusted.values()])
    return Allocated(function, spills, ceiling, trusted)


class _Allocation:
    def __init__(self, function: mir.Function, chip: Chip, reading: Reading) -> None:
        self._function, self._chip, self._reading = function, chip, reading
        self._budget = chip.budget(function.attributes)
        self._liveness = {file: Liveness(self._reading.programs[file]) for file in FILES}
        if len(self._liveness[SGPR].order) < len(self._reading.programs[SGPR].segments):
            raise Refusal("it has an unreachable block")

    def run(self) -> int:
        function, reading, wave = self._function, self._reading, self._chip.wave
        scalars, sgprs, spare = self._scalars()
        rows, is_staged = self._rows_of_lanes(scalars)
        results = {SGPR: self._checked(SGPR, scalars, sgprs, rows * wave)}
        results[AGPR], agprs_used = self._accumulators()

        agprs = self._supply(AGPR, self._budget.agprs)
        spare_agprs = agprs.lasting(agprs.registers[agprs_used:])
        pinned = max((each.stop for each in reading.whole_wave.values()), default=0)
        for has_offset_vgpr in (False, True):
            count = pinned + rows + is_staged + has_offset_vgpr
            vectors, vgprs, aside = self._vectors(count, pinned, agprs_used)
            results[VGPR] = self._checked(VGPR, vectors, vgprs, len(spare_agprs))
            sgpr_area = 4 * slot_count(results[VGPR].slots, near=False)
            if spare or sgpr_area <= REACH:
                break
        offset_vgpr = aside.pop() if has_offset_vgpr else None

        sgpr_bytes = 4 * -(-slot_count(results[SGPR].slots, near=False) // wave)
        code = SpillCode(
            wave=wave,
            even_tuples=self._chip.unified,
            descriptor=function.setting("scratchRSrcReg") * (not self._chip.scratch_instructions),
            area=writing.add_spill_area(function, sgpr_area + sgpr_bytes),
            spare={**spare, AGPR: agprs_used - 1},
            offset_vgpr=offset_vgpr,
            lane_vgprs=aside[pinned:],
            agprs=spare_agprs,
            sgpr_area=sgpr_area,
            slots={file: result.slots for file, result in results.items()},
            constants=reading.constants,
        )
        plans = {file: result.plan for file, result in results.items()}
        writing.write_code(reading, plans, code, aside)
        writing.write_live_ins(reading, reading.reserved | {(VGPR, each) for each in aside})
        tuples = {(aside[each.start], len(each)) for each in reading.whole_wave.values()}
        writing.write_header(function, [*sorted(tuples), *((each, 1) for each in aside[pinned:])])
        return sum(s.action is Action.STORE for plan in plans.values() for _, s in plan.transfers())

    def _supply(self, file: str, count: int) -> Supply:
        reading = self._reading
        return Supply(
            [number for number in range(count) if (file, number) not in reading.reserved],
            convention.clobbered(file, unified=self._chip.unified),
            self._function.is_kernel,
            frozenset[int]().union(*(reading.clobbers(call, file) for call in reading.calls)),
        )

    def _scalars(self) -> tuple[Plan, list[int], dict[str, int]]:
        """The plan, its pool, and a spare SGPR for swaps and offsets.

        A kernel does without the spare if it then spills no SGPR. That frees a VGPR of spill
        lanes, and so pays for the one that its offsets may need.
        """
        liveness, (*pool, spare) = self._liveness[SGPR], self._sgpr_pool()
        if self._function.is_kernel and liveness.pressure == len(pool) + 1:
            tight = plan_registers(liveness, [*pool, spare])
            if not tight.has(Action.STORE, Action.SWAP):
                return tight, [*pool, spare], {}
        return plan_registers(liveness, pool), pool, {SGPR: spare}

    def _sgpr_pool(self) -> list[int]:
        """The spare one comes last. The budget ends with the pair that llc keeps for exec."""
        *_, (_, last) = mir.numbered(self._function.setting("sgprForEXECCopy"))
        supply = self._supply(SGPR, last + 1)
        needed = supply.needed(self._liveness[SGPR], _ELBOW_ROOM)
        limit = self._chip.sgprs_at(self._chip.waves_with_sgprs(max(needed) + 1))
        pool = supply.pool(needed, limit)
        spare = max(supply.clobbered.intersection(pool))
        return [*(register for register in pool if register != spare), spare]

    def _rows_of_lanes(self, scalars: Plan) -> tuple[int, bool]:
        """How many VGPRs hold spilled SGPRs, and whether the rest are staged through one more.

        A VGPR that is given up costs one dword of spills, and saves a wave's worth of them. So
        SGPRs go to scratch only if the widest instruction would otherwise lack registers.
        """
        _, slots = assign_slots(scalars, self._liveness[SGPR], _UNLIMITED)
        rows = -(-slot_count(slots, near=True) // self._chip.wave)
        room = self._budget.vgprs - self._reading.programs[VGPR].widest_operation() - _ELBOW_ROOM
        if rows <= max(1, room) or not self._function.is_kernel:
            return rows, False
        return max(0, room - 1), True

    def _accumulators(self) -> tuple[_Result, int]:
        """The plan for the AGPRs, and how many it takes, with a last one for swaps if needed."""
        liveness, supply = self._liveness[AGPR], self._supply(AGPR, self._budget.agprs)
        for pool in (sorted(supply.needed(liveness, 0)), supply.registers):
            plan = plan_registers(liveness, pool)
            if not plan.has(Action.MOVE, Action.SWAP, Action.LOAD):
                break
        used = max(plan.registers_used(), default=-1) + 1 + plan.has(Action.SWAP)
        if any(plan.transfers()) or used > self._budget.agprs:
            raise Refusal("its matrices need more AGPRs than its budget has")
        return self._checked(AGPR, plan, pool, 0), used

    def _vectors(self, count: int, pinned: int, agprs: int) -> tuple[Plan, list[int], list[int]]:
        """The plan, its pool, and `count` VGPRs beside it. It starts at the best occupancy that
        the pressure allows, and takes more registers only if alignment then forces a spill.
        """
        chip, liveness = self._chip, self._liveness[VGPR]
        supply, shared = self._supply(VGPR, self._budget.vgprs), agprs * chip.unified
        pools: dict[tuple[int, ...], None] = {}
        for room in _ROOMS:
            needed = supply.needed(liveness, count + room, count + (pinned > 1))
            waves = chip.waves_with(max(needed, default=0) + 1 + shared)
            pools[tuple(supply.pool(needed, (chip.registers_at(waves) - shared) // 4 * 4))] = None
        for attempts_left, whole in zip(reversed(range(len(pools))), pools, strict=True):
            aside = supply.set_aside(whole[::-1], count, pinned)
            pool = [register for register in whole if register not in aside]
            try:
                plan = plan_registers(liveness, pool)
            except Refusal:
                if not attempts_left:
                    raise
            else:
                if not any(plan.transfers()):
                    break
        used = {*plan.registers_used(), *liveness.program.arguments.values()}
        return plan, pool, supply.set_aside([r for r in whole if r not in used], count, pinned)

    def _checked(self, file: str, plan: Plan, pool: Sequence[int], near_slots: int) -> _Result:
        liveness = self._liveness[file]
        plan, slots = assign_slots(plan, liveness, near_slots)
        if fault := find_fault(liveness.program, plan, slots, pool):
            raise Refusal(f"its allocation failed the check ({fault})")
        return _Result(plan, slots)
