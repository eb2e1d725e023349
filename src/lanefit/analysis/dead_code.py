"""Removes what no effect depends on."""

from lanefit.ir import traits
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction, Value


def remove_dead_code(function: Function) -> None:
    """Also points every operand at its replacement. Debug records keep nothing alive."""
    work = [inst for inst in function.instructions() if not traits.is_removable(inst)]
    live: set[Value] = set(work)
    while work:
        inst = work.pop()
        if inst.op == "#dbg":
            continue
        for position, operand in enumerate(inst.operands):
            if operand.replacement is not None:
                operand = inst.operands[position] = operand.resolved()  # noqa: PLW2901
            if isinstance(operand, Instruction) and operand not in live:
                live.add(operand)
                work.append(operand)
    for block in function.blocks:
        block.instructions = [inst for inst in block.instructions if inst in live]
