"""Checks that a function is well formed. With LANEFIT_CHECK_IR set, it runs after every step."""

import os
from collections import Counter

from lanefit.analysis.flow import Flow
from lanefit.errors import BrokenIRError
from lanefit.ir import opcodes
from lanefit.ir.definitions import fault_in
from lanefit.ir.function import Function
from lanefit.ir.values import Argument, Block, Instruction, Value

ENABLED = bool(os.environ.get("LANEFIT_CHECK_IR"))


def check_function(function: Function) -> None:
    """Blocks that cannot be reached are not looked at, since no step rewrites them."""
    flow, blocks = Flow(function), set(function.blocks)
    places: dict[Value, tuple[Block, int]] = {}
    for block in flow.order:
        if block not in blocks:
            raise BrokenIRError(f"{block} is branched to, but is not in the function")
        for position, inst in enumerate(block.instructions):
            if places.setdefault(inst, (block, position)) != (block, position):
                raise BrokenIRError(f"{inst} is placed twice")
    for block in flow.order:
        for position, inst in enumerate(block.instructions):
            fault = (
                _placement_fault(inst, block, position, flow)
                or _operand_fault(inst, function, places, flow)
                or fault_in(inst)
            )
            if fault:
                raise BrokenIRError(f"{inst} in {block} {fault}")


def _placement_fault(inst: Instruction, block: Block, position: int, flow: Flow) -> str:
    if inst.block is not block:
        return f"claims to be in {inst.block}"
    if (inst.op in opcodes.TERMINATORS) != (inst is block.terminator):
        return "is out of place: a block has one terminator, at its end"
    if inst.op != "phi":
        return ""
    if position and block.instructions[position - 1].op != "phi":
        return "comes after an instruction that is no phi"
    edges = Counter(source for source in inst.incoming if source in flow.position)
    if len(inst.incoming) != len(inst.operands) or edges != Counter(flow.predecessors[block]):
        return "does not have one value for each edge into its block"
    return ""


def _operand_fault(
    inst: Instruction, function: Function, places: dict[Value, tuple[Block, int]], flow: Flow
) -> str:
    """A phi uses each operand at the end of the block that it comes from."""
    for n, operand in enumerate(inst.operands if inst.op != "#dbg" else ()):
        block, position = places[inst]
        if inst.op == "phi":
            block, position = inst.incoming[n], len(inst.incoming[n].instructions)
        if isinstance(operand, Argument) and operand not in function.arguments:
            return f"uses %{operand.name}, an argument of another function"
        if not isinstance(operand, Instruction) or block not in flow.position:
            continue
        if operand not in places:
            return f"uses {operand}, which is in no block"
        home, defined_at = places[operand]
        if not (defined_at < position if home is block else flow.dominates(home, block)):
            return f"uses {operand}, which does not dominate it"
    return ""
