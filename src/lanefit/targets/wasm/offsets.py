"""Lets loads and stores use the offset that is part of their instruction.

That offset never wraps, so LLVM only folds an addition that is marked not to. Its strength
reduction drops the marks, unless the address that they start from is frozen.
"""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.memory import address_of, pointer_of
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import ptr
from lanefit.ir.values import Block, Instruction, Value
from lanefit.targets.target import Target


def fold_offsets(function: Function, target: Target) -> None:
    for block in function.blocks:
        _fold_in(block, function)
    remove_dead_code(function)


def _fold_in(block: Block, function: Function) -> None:
    """No addition wraps on the way from the lowest byte that a block touches to another."""
    if any(each.op == "call" for each in block.instructions):  # it may never return
        return
    accesses = [each for each in block.instructions if each.op in ("load", "store")]
    places = {each: address_of(pointer_of(each), function.data_layout) for each in accesses}
    groups: dict[object, list[Instruction]] = {}
    for access, place in places.items():
        if pointer_of(access).type is ptr and place.base.op != "alloca":
            groups.setdefault((place.base, place.terms), []).append(access)
    pointers: dict[Value, Value] = {}
    for first, *others in (each for each in groups.values() if len(each) > 1):
        lowest = min(places[each].offset for each in (first, *others))
        anchor = build.freeze(build.offset(pointer_of(first), lowest - places[first].offset))
        for access in (first, *others):
            pointers[access] = pointer = build.offset(anchor, places[access].offset - lowest)
            if pointer is not anchor and isinstance(pointer, Instruction):
                pointer.flags = ("nuw",)
    instructions, block.instructions = block.instructions, []
    for inst in instructions:
        if inst in pointers:
            inst.operands = [*inst.operands[:-1], edit.place(pointers[inst], block, inst)]
        block.append(inst)
