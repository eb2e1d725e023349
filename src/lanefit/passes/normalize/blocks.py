"""Control flow that the later steps can rely on."""

from lanefit.analysis.flow import Flow
from lanefit.ir import edit, opcodes
from lanefit.ir.function import Function
from lanefit.ir.types import void
from lanefit.ir.values import Block, Instruction, Value


def tidy_blocks(function: Function, *, merge: bool = True) -> None:
    flow = Flow(function)
    _empty_unreachable_blocks(function, flow)
    edit.gather_stack_slots(function.blocks[0])
    if merge:
        _merge_chains(function, flow)
        _drop_trivial_phis(function)
    _give_call_results_a_block(function)
    _keep_whole_for_dispatch(function)


def _empty_unreachable_blocks(function: Function, flow: Flow) -> None:
    """Unreachable code may use values before it defines them. A blockaddress may name a block."""
    if len(flow.order) == len(function.blocks):
        return
    for block in function.blocks:
        if block not in flow.position:
            block.instructions = []
            block.append(Instruction("unreachable", void))
        for phi in block.phis():
            edges = zip(phi.operands, phi.incoming, strict=True)
            kept = [(value, source) for value, source in edges if source in flow.position]
            phi.operands, phi.incoming = [value for value, _ in kept], [each for _, each in kept]


def _merge_chains(function: Function, flow: Flow) -> None:
    """Joins each block to the only one that leads to it, if that one leads nowhere else."""
    merged: dict[Block, Block] = {}
    for block in flow.order[1:]:
        source, *others = flow.predecessors[block]
        source = merged.get(source, source)
        if others or source.terminator.op != "br":
            continue
        for phi in block.phis():
            phi.replacement = phi.operands[0]
        del block.instructions[: len(block.phis())]
        if len(source.terminator.operands) == 1 and not function.module.takes_block_addresses:
            source.instructions.pop()
            for inst in block.instructions:
                source.append(inst)
            source.take_over_from(block)
            merged[block] = source
    function.blocks = [block for block in function.blocks if block not in merged]


def _drop_trivial_phis(function: Function) -> None:
    """A phi that has one value besides itself is that value. Slicing would carry it along."""
    work = [phi for block in function.blocks for phi in block.phis() if phi.type.count]
    readers: dict[Value, list[Instruction]] = {}
    for phi in work:
        for value in phi.operands:
            readers.setdefault(value.resolved(), []).append(phi)
    while work:
        phi = work.pop()
        values = {each.resolved() for each in phi.operands} - {phi}
        if len(values) == 1 and phi.block and not phi.replacement:
            phi.replacement = values.pop()
            phi.block.instructions.remove(phi)
            work += readers.get(phi, ())
            readers.setdefault(phi.replacement, []).extend(readers.pop(phi, ()))


def _give_call_results_a_block(function: Function) -> None:
    """The result of an invoke can only be taken apart on the edge to its normal destination."""
    additions: dict[Block, list[Block]] = {}
    for block in function.blocks:
        if block.terminator.type.holds_vector:
            returns = block.successors()[: 1 if block.terminator.op == "invoke" else None]
            additions[block] = [edit.split_edge(block, each, "returned") for each in returns]
    edit.insert_blocks(function, additions)


def _keep_whole_for_dispatch(function: Function) -> None:
    """A phi beside a catchswitch stays whole, and its edges may have no room to join pieces. So
    what it takes is joined where it is defined, for a `freeze` that no later step sees through.
    """
    phis = [phi for block in function.blocks for phi in block.phis() if phi.type.holds_vector]
    whole = [phi for phi in phis if not edit.can_split_phi(phi)]
    freezes: dict[Value, list[Instruction]] = {}
    for phi in whole:
        for n, value in enumerate(each.resolved() for each in phi.operands):
            if value.block and value not in whole and value.op not in opcodes.TERMINATORS:
                frozen = Instruction("whole", value.type, [value])
                frozen.template = (f"freeze {value.type} ", "")
                phi.operands[n] = freezes.setdefault(value, [frozen])[0]
    if freezes:
        edit.place_after(function, freezes)
