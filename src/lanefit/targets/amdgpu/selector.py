"""AMDGPU: a register budget for each kernel, exact pieces, and an order that lasts."""

from functools import lru_cache

from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import array, void
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.layout.layout import Layout, Policy
from lanefit.passes.loops.hoist import hoist_invariants
from lanefit.passes.select.common import Selector
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.amdgpu.budget import within_budget
from lanefit.targets.amdgpu.indexing import index_in_registers
from lanefit.targets.amdgpu.packed_bytes import pack_bytes
from lanefit.targets.target import Target

RULES = Rules()
_COORDINATES = ("llvm.amdgcn.workitem.id.", "llvm.amdgcn.workgroup.id.")


class ExactPieces(Policy):
    """Each dword is computed on its own, so a padded or a repeated lane would be extra work."""

    @lru_cache(maxsize=1024)  # noqa: B019 - policies are few and small
    def plain(self, count: int, bits: int) -> Layout:
        if bits < 32:
            return super().plain(count, bits)
        return Layout(tuple(self.exact_runs(0, count, bits)), bits)


@RULES.on(traits.COMPRESS)
def compress_lane_by_lane(inst: Instruction, context: Rewriter) -> Value | None:
    """A compressing store cannot reach scratch. The lanes not chosen go to one past the end."""
    (value, mask, rest), type_, layout = inst.operands, inst.type, context.data_layout
    if type_.count <= 4 or layout.lane_bits(type_) != 8 * layout.size(type_.element):
        return None  # the portable rule uses selects for these
    slot = context.slot(array(type_.count + 1, type_.element))
    context.emit(build.store(rest, slot, slot.align))
    cursor: Value = build.word(0)
    choices = build.scalars_of(build.freeze(mask))
    for lane, is_chosen in zip(build.scalars_of(value), choices, strict=True):
        place = build.offset(slot, build.select(is_chosen, cursor, type_.count), type_.element)
        context.emit(build.store(lane, place, min(slot.align, layout.alignment(type_.element))))
        cursor = context.emit(cursor + build.resize(is_chosen, 32))
    return build.load(type_, slot, slot.align)


def _refine(function: Function, target: Target) -> Target:
    for inst in function.instructions():
        if inst.op.startswith(_COORDINATES):
            inst.template = inst.callee = None  # as a call that was read, it might write memory
    return within_budget(function, target)


def _lower(function: Function, target: Target) -> None:
    index_in_registers(function, target)
    # A loop can be sliced once no rotation or lane of an unchanging vector is left in it.
    hoist_invariants(function, target)


def _keep_order(block: Block, target: Target) -> None:
    """Puts scheduling barriers in a block that loads more than the registers hold.

    LLVM's scheduler would otherwise lift the loads above the work that frees their registers.
    """
    sizes = [target.registers_for(i.type) * (i.op == "load") for i in block.instructions]
    if sum(sizes) <= target.registers // 2:
        return
    instructions, block.instructions = block.instructions, []
    in_flight = 0.0
    for inst, size in zip(instructions, sizes, strict=True):
        if size and in_flight >= max(1, target.spare_registers // 2):
            edit.place(build.call("llvm.amdgcn.sched.barrier", void, build.word(0)), block, inst)
            in_flight = 0
        in_flight += size
        block.append(inst)


def _finish(function: Function, target: Target) -> None:
    pack_bytes(function, target)
    for block in function.blocks:
        _keep_order(block, target)


SELECTOR = Selector(policy=ExactPieces, whole=RULES, refine=_refine, lower=_lower, finish=_finish)
