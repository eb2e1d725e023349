"""Moves what a loop does not change out of it."""

from lanefit.analysis.cost import is_part_of_its_user
from lanefit.analysis.dependence import Writes
from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.memory import access_of
from lanefit.ir import edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import i1
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.loops import toolkit
from lanefit.targets.target import Target


def hoist_invariants(function: Function, target: Target) -> None:
    flow, additions = Flow(function), dict[Block, list[Block]]()
    for loop in flow.loops:
        entering = flow.entering_block(loop)
        if not (entering and (invariant := _invariants(loop, function, target))):
            continue
        before = toolkit.preheader(loop, entering, additions)
        for block in loop.blocks:
            block.instructions = [inst for inst in block.instructions if inst not in invariant]
        jump = before.instructions.pop()
        for inst in (*invariant, jump):
            before.append(inst)
    edit.insert_blocks(function, additions)


def _invariants(loop: Loop, function: Function, target: Target) -> dict[Instruction, None]:
    instructions = [inst for block in loop.blocks for inst in block.instructions]
    layout = function.data_layout
    writes = Writes(instructions, layout)
    found: dict[Instruction, None] = {}
    always_runs = True  # on entering the loop; only then may something that can trap move
    for inst in instructions:
        access = access_of(inst, layout)
        always_runs &= inst.block is loop.header and bool(not access or access.objects)
        if any(loop.defines(each) and each not in found for each in inst.operands):
            continue
        if access and not access.writes and (inst.op == "load" or inst.type.members()):
            movable = always_runs and not writes.may_change(access)
        else:
            movable = traits.is_pure(inst) and (always_runs or not traits.may_trap(inst))
        # Across blocks LLVM keeps a mask in lanes of a width of its own choosing.
        is_mask = inst.type.count and inst.type.element is i1 and not target.mask_registers
        if movable and not is_mask:
            found[inst] = None
    return _without_free_operands(found, target)


def _without_free_operands(
    found: dict[Instruction, None], target: Target
) -> dict[Instruction, None]:
    """LLVM only folds an operation into its user if it sees them side by side."""
    needed: set[Value] = set()
    for inst in reversed(found):
        if inst in needed or not is_part_of_its_user(inst, target):
            needed.update((inst, *inst.operands))
    return {inst: None for inst in found if inst in needed}
