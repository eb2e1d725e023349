"""The registers that one kernel may use, in the engine's terms."""

from dataclasses import replace
from functools import cache

from lanefit.ir.function import Function
from lanefit.ir.values import Instruction
from lanefit.targets.amdgpu.record import AGPR_ATTRIBUTE, Budget, chip_for
from lanefit.targets.target import Target

_WORTH_THE_STACK = 1.5  # budgets; below that, spilling the excess takes less scratch than a home
_MOST_PIECES = 32  # registers beyond these would cost more occupancy than they save work


def budget_of(function: Function, target: Target) -> Budget:
    attributes = function.module.string_attributes(function.suffix)
    return chip_for(target.cpu, target.features).budget(attributes)


def within_budget(function: Function, target: Target) -> Target:
    _give_up_agprs(function, target)
    return _with_registers(target, budget_of(function, target))


@cache
def _with_registers(target: Target, budget: Budget) -> Target:
    """A quarter is left for addresses and temporaries. The stack is scratch, the last resort."""
    pieces = max(4, min(_MOST_PIECES, budget.vgprs // 4))
    return replace(
        target,
        registers=pieces,
        spare_registers=max(2, pieces // 4),
        slice_registers=1 + (pieces >= 16),
        spill_threshold=int(_WORTH_THE_STACK * (budget.vgprs + budget.agprs) / 4),
    )


def _give_up_agprs(function: Function, target: Target) -> None:
    """LLVM keeps half of a unified file for AGPRs unless it is told that a kernel needs none.

    `amdgpu-num-vgpr` counts that half alone, so a kernel that states it stays as it is.
    """
    module = function.module
    stated = module.string_attributes(function.suffix).keys() & {AGPR_ATTRIBUTE, "amdgpu-num-vgpr"}
    is_kernel = "amdgpu_kernel" in function.prefix
    if stated or not is_kernel or not chip_for(target.cpu, target.features).unified:
        return
    if not any(map(_may_need_agprs, function.instructions())):
        function.suffix = module.with_attributes(function.suffix, {AGPR_ATTRIBUTE: "0"})


def _may_need_agprs(inst: Instruction) -> bool:
    is_call = inst.op in ("call", "invoke", "callbr")
    return is_call or "mfma" in inst.op or "_register" in inst.op
