"""Keeps LLVM from reordering accesses that it does not know to depend on each other."""

from lanefit.analysis.flow import Flow
from lanefit.analysis.memory import Access, access_of, pointer_of
from lanefit.ir import build, traits
from lanefit.ir.function import Function
from lanefit.ir.types import i1, ptr, void
from lanefit.ir.values import Argument, Block, Instruction, Number, Symbol, Value
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.memory import BLOCK
from lanefit.targets.hvx.unit import Unit

FENCES, OPAQUE_BLOCKS, WORD_INDICES = Rules(), Rules(), Rules()
_END_OF_PACKET = Symbol(ptr, 'asm sideeffect "", "~{memory}"')


def has_small_objects(function: Function) -> bool:
    """LLVM 22 takes an access that is longer than a variable to be apart from that variable."""

    def has_known_size(value: Value) -> bool:
        if isinstance(value, Argument):
            return "byval(" in value.attributes
        if isinstance(value, Instruction):
            return value.op in ("alloca", "call") and not value.private
        return isinstance(value, Symbol) and not value.text.startswith("@lanefit.table")

    accesses = (access_of(inst, function.data_layout) for inst in function.instructions())
    return any(has_known_size(each) for access in accesses if access for each in access.objects)


@OPAQUE_BLOCKS.on("load", traits.MASKED_STORE)
def keep_in_order(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM does not know how much these intrinsics touch, so it moves no access past them."""
    if inst.name != BLOCK:
        return None
    unit, pointer = Unit(context), pointer_of(inst)
    pointer = pointer.operands[0] if pointer.op == "llvm.ptrmask" else pointer
    if inst.op == "load":
        return build.cast("inttoptr", unit.vector("vL32b_pred_ai", Number(i1, 1), pointer, 0), ptr)
    words = build.bitcast(inst.operands[0], unit.register_type)
    return unit.call("vS32b_qpred_ai", void, inst.operands[2], pointer, words)


@WORD_INDICES.on("getelementptr")
def index_by_words(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM 22 subtracts the indices of nearby accesses, and crashes if their widths differ."""
    base, *indices = inst.operands
    if inst.type.count or all(each.type.bits == 32 for each in indices):
        return None
    return inst.remade(inst.type, [base, *(build.resize(x, 32, signed=True) for x in indices)])


def separate_stores(function: Function) -> None:
    """LLVM 22 packs a vector store with a later scalar one, which in a packet goes first."""
    flow = Flow(function)
    writes = {
        inst: access
        for inst in function.instructions()
        if (inst.op in traits.WRITES or inst.predicate.startswith("vS32b"))
        and (access := access_of(inst, function.data_layout))
    }
    if len({bool(inst.operands[0].type.count) for inst in writes}) < 2:
        return
    at_exit: dict[Block, set[Access]] = {}
    fenced: set[Instruction] = set()
    for block in (*flow.order, *flow.order):  # the second round sees what loops carry
        pending = set[Access]().union(*(at_exit.get(each, ()) for each in flow.predecessors[block]))
        for inst in filter(writes.__contains__, block.instructions):
            if inst.operands[0].type.count:
                pending.add(writes[inst].anywhere())
            elif inst in fenced or any(map(writes[inst].overlaps, pending)):
                fenced.add(inst)
                pending = set()
        at_exit[block] = pending
    for block in function.blocks:
        instructions, block.instructions = block.instructions, []
        for inst in instructions:
            if inst in fenced:
                block.append(Instruction("call", void, [_END_OF_PACKET]))
            block.append(inst)


@FENCES.on("llvm.arithmetic.fence")
def fence_through_memory(inst: Instruction, context: Rewriter) -> Value:
    """LLVM 22's Hexagon back end never finishes a function that has the intrinsic."""
    slot = context.slot(inst.type)
    context.emit(build.store(inst.operands[0], slot, slot.align))
    load = Instruction("ordered.load", inst.type, [slot])
    load.template = (f"load volatile {inst.type}, ptr ", f", align {slot.align}")
    return load
