"""Rejoins a store that an optimizer took apart.

Zig assigns a vector to an array a lane at a time, and LLVM then regroups those stores by register.
Left so, they hide the one wide store that lets a region slice and its tail overlap.
"""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.memory import Address, address_of
from lanefit.ir import build, traits
from lanefit.ir.constants import number
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Value


def rejoin_stores(function: Function) -> None:
    if [block for block in function.blocks if _rejoin_in(block, function.data_layout)]:
        remove_dead_code(function)


def _stretch(value: Value) -> tuple[Value, range] | None:
    """The vector that a value is consecutive lanes of, and those lanes."""
    if value.op == "extractelement" and (lane := number(value.operands[1])) is not None:
        lanes = range(lane, lane + 1)
    elif value.op == "shufflevector":
        lanes = range(value.indices[0], value.indices[0] + value.type.count)
        if value.indices != tuple(lanes):
            return None
    else:
        return None
    source = value.operands[0]
    is_inside = lanes.start >= 0 and lanes.stop <= source.type.count
    return (source, lanes) if is_inside and source.type.bits in (8, 16, 32, 64) else None


def _rejoin_in(block: Block, layout: DataLayout) -> bool:
    """A run stores all of one vector's lanes in order, with no other access in between."""
    joined: dict[Instruction, Instruction | None] = {}
    run: list[Instruction] = []
    expected: tuple[Value, int, Address] | None = None  # a vector, its next lane and their place
    for inst in block.instructions:
        if not (stretch := _stretch(inst.operands[0]) if inst.op == "store" else None):
            expected = None if traits.touches_memory(inst) else expected
            continue
        (source, lanes), at = stretch, address_of(inst.operands[1], layout)
        if lanes.start and (source, lanes.start, at) != expected:
            expected = None
            continue
        run = run if lanes.start else []
        run.append(inst)
        end = Address(at.base, at.terms, at.offset + len(lanes) * source.type.bits // 8)
        expected = source, lanes.stop, end
        if lanes.stop == source.type.count:
            whole = build.store(source, run[0].operands[1], run[0].align)
            whole.block, whole.metadata = block, tuple(m for m in inst.metadata if m[0] == "dbg")
            joined |= {**dict.fromkeys(run), inst: whole}
    if joined:
        block.instructions = [kept for i in block.instructions if (kept := joined.get(i, i))]
    return bool(joined)
