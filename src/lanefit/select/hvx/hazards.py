"""Keeps LLVM from reordering accesses that it does not know to depend on each other."""

from lanefit.analysis.flow import Flow
from lanefit.analysis.memory import Access, access_of
from lanefit.intrinsics import traits
from lanefit.ir import build
from lanefit.ir.function import Function
from lanefit.ir.types import ptr, void
from lanefit.ir.values import Argument, Block, Instruction, Symbol, Value
from lanefit.rewrite import Rewriter, Rules
from lanefit.select.hvx.memory import BLOCK
from lanefit.select.hvx.unit import Unit

OPAQUE_BLOCKS = Rules()
_END_OF_PACKET = Symbol(ptr, 'asm sideeffect "", "~{memory}"')


def has_small_objects(function: Function) -> bool:
    """LLVM takes an access that is longer than a variable to be apart from that variable."""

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
    """A volatile load stays in its place, and so does a store of which LLVM knows no size."""
    if inst.name != BLOCK:
        return None
    if inst.op == "load":
        inst.flags = ("volatile",)
        return None
    (data, pointer, where), unit = inst.operands, Unit(context)
    words = build.bitcast(data, unit.register_type)
    return unit.call("vS32b_qpred_ai", void, where, pointer, words)


def separate_stores(function: Function) -> None:
    """LLVM packs a vector store with a later scalar one, which in a packet goes first."""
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
                pending.add(Access(True, writes[inst].objects))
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
