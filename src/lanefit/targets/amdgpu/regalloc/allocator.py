"""lanefit's register allocator, from MIR with virtual registers to MIR without.

SGPRs go first, since they spill into VGPRs. VGPRs spill into AGPRs, and then into scratch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lanefit.errors import LanefitError
from lanefit.targets.amdgpu.record import CHIPS, Budget, Chip, chip_for
from lanefit.targets.amdgpu.regalloc import mir, writing
from lanefit.targets.amdgpu.regalloc.planning.checker import find_fault
from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness
from lanefit.targets.amdgpu.regalloc.planning.planner import plan_registers
from lanefit.targets.amdgpu.regalloc.planning.program import Action, Plan, Refusal
from lanefit.targets.amdgpu.regalloc.planning.slots import Slots, assign_slots, slot_count
from lanefit.targets.amdgpu.regalloc.reading import SGPR, VGPR, Reading
from lanefit.targets.amdgpu.regalloc.spill_code import SpillCode

_FRAME = ("scratchRSrcReg", "stackPtrOffsetReg", "frameOffsetReg")
_SGPRS_AT_FULL_OCCUPANCY = 88  # on gfx9, with room for vcc and a scratch descriptor
_ELBOW_ROOM = 4  # registers beyond the pressure, without which tuples would keep moving
_VGPRS_FOR_A_LANE_REGISTER = 12  # the share of a full budget that spilled SGPRs may take
_UNLIMITED = 1 << 20


@dataclass(frozen=True)
class Allocated:
    mir: str
    spills: dict[str, int]  # the dwords that each function stores, counted in the code


def allocate(text: str, cpu: str, features: str) -> Allocated:
    spills = {}

    def edit(function: mir.Function, attributes: dict[str, str]) -> None:
        name, all_features = function.setting("name"), attributes.get("target-features", features)
        try:
            if attributes.get("target-cpu", cpu) not in CHIPS:
                raise Refusal(f"its chip is none of {', '.join(CHIPS)}")
            chip = chip_for(attributes.get("target-cpu", cpu), all_features)
            if not chip.scratch_instructions and "+enable-flat-scratch" in all_features:
                raise Refusal("it asks for flat scratch")
            spills[name] = _allocate(function, chip, chip.budget(attributes))
        except Refusal as reason:
            raise LanefitError(
                f"--regalloc lanefit cannot allocate @{name}: {reason}; use --regalloc llvm"
            ) from None

    return Allocated(mir.edit_functions(text, edit), spills)


def _allocate(function: mir.Function, chip: Chip, budget: Budget) -> int:
    reading = Reading(function, even_tuples=chip.unified)
    scalars, vectors = Liveness(reading.programs[SGPR]), Liveness(reading.programs[VGPR])
    if len(scalars.order) < len(scalars.program.segments):
        raise Refusal("it has an unreachable block")
    reserved = {each for name in _FRAME for each in mir.numbered(function.setting(name))}

    sgprs, spare_sgpr, exec_copy = _sgprs(function, scalars.pressure())
    sgpr_plan, pressure = plan_registers(scalars, sgprs), vectors.pressure()
    rows = -(-slot_count(assign_slots(sgpr_plan, scalars, _UNLIMITED)[1], near=True) // chip.wave)
    share = max(1, budget.vgprs // _VGPRS_FOR_A_LANE_REGISTER)
    is_staged = rows > max(share + 1, budget.vgprs - pressure)  # staging takes a VGPR too
    rows = share if is_staged else rows
    sgpr_plan, sgpr_slots = _checked(sgpr_plan, scalars, sgprs, rows * chip.wave)

    set_aside = rows + is_staged
    roomy = chip.registers_at(chip.waves_with(pressure + set_aside))
    vgprs = range(min(budget.vgprs, roomy) - set_aside)
    vgpr_plan = plan_registers(vectors, vgprs)
    if any(vgpr_plan.transfers()) and roomy < budget.vgprs:  # alignment can waste a few
        vgprs = range(min(budget.vgprs, roomy + 2 * _ELBOW_ROOM) - set_aside)
        vgpr_plan = plan_registers(vectors, vgprs)
    vgpr_plan, vgpr_slots = _checked(vgpr_plan, vectors, vgprs, budget.agprs)

    first_unused, sgpr_area = (
        max(1, vgpr_plan.registers_used()),
        4 * slot_count(vgpr_slots, near=False),
    )
    code = SpillCode(
        wave=chip.wave,
        even_tuples=chip.unified,
        descriptor="" if chip.scratch_instructions else function.setting("scratchRSrcReg"),
        spare_sgpr=mir.tuple_name(SGPR, spare_sgpr),
        exec_copy=mir.tuple_name(SGPR, exec_copy, chip.wave // 32),
        lane_vgprs=first_unused,
        staging_vgpr=first_unused + rows,
        sgpr_area=sgpr_area,
        slots={SGPR: sgpr_slots, VGPR: vgpr_slots},
        constants=reading.constants,
    )
    plans: Mapping[str, Plan] = {SGPR: sgpr_plan, VGPR: vgpr_plan}
    writing.write_code(reading, plans, code)
    writing.write_live_ins(function, reserved)
    sgpr_bytes = 4 * -(-slot_count(sgpr_slots, near=False) // chip.wave)
    writing.write_header(function, sgpr_area + sgpr_bytes)
    return sum(s.action is Action.STORE for plan in plans.values() for _, s in plan.transfers())


def _sgprs(function: mir.Function, pressure: int) -> tuple[list[int], int, int]:
    """Those to allocate, one for swaps and offsets, and the first of a pair for saving exec.

    LLVM's own copy of exec marks the end of the budget, but may overlap the scratch descriptor.
    """
    *_, (_, last) = mir.numbered(function.setting("sgprForEXECCopy"))
    if pressure + 2 * _ELBOW_ROOM <= _SGPRS_AT_FULL_OCCUPANCY:
        last = min(last, _SGPRS_AT_FULL_OCCUPANCY - 1)
    taken = {number for name in _FRAME for _, number in mir.numbered(function.setting(name))}
    pair = max(first for first in range(0, last, 2) if taken.isdisjoint((first, first + 1)))
    *pool, spare = (number for number in range(pair) if number not in taken)
    return pool, spare, pair


def _checked(
    plan: Plan, liveness: Liveness, pool: Sequence[int], near_slots: int
) -> tuple[Plan, Slots]:
    plan, slots = assign_slots(plan, liveness, near_slots)
    if fault := find_fault(liveness.program, plan, slots, pool):
        raise Refusal(f"its allocation failed the check ({fault})")
    return plan, slots
