"""Keeps a vector where it is about to be stored, in place of a stack slot and a copy from there."""

from collections.abc import Iterable

from lanefit.analysis.memory import access_of, pointer_of
from lanefit.ir import traits
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction, Value

Users = dict[Value, list[Instruction]]


def work_in_destinations(function: Function, slots: Iterable[Value]) -> None:
    """Each slot must be written whole before any other use, and only be loaded and stored."""
    users = function.users()
    for slot in slots:
        uses = [each for user in users.get(slot, ()) for each in _with_users(user, users)]
        block = uses[0].block if uses else None
        if not block or any(each.block is not block for each in uses):
            continue
        first, *_, last = uses = sorted(uses, key=block.instructions.index)
        is_filled = first.op == "store" and first.operands[1] is slot
        match users.get(last, ()):
            case [copy] if is_filled and last.op == "load" and last.operands[0] is slot:
                if _can_take_place(copy, first, set(uses), function):
                    _move(slot, uses, copy)


def _with_users(user: Instruction, users: Users) -> list[Instruction]:
    return [user, *users.get(user, ())] if user.op == "getelementptr" else [user]


def _can_take_place(
    copy: Instruction, fill: Instruction, uses: set[Instruction], function: Function
) -> bool:
    """Whether nothing can see the destination from the slot's first use until the copy."""
    block, layout = fill.block, function.data_layout
    if not block or copy.op != "store" or copy.block is not block:
        return False
    is_whole = copy.operands[0].type is fill.operands[0].type and copy.operands[0].type.count
    between = block.instructions[block.instructions.index(fill) : block.instructions.index(copy)]
    address, write = pointer_of(copy), access_of(copy, layout)
    others = (access_of(each, layout) for each in between if each not in uses)
    return (
        bool(is_whole and write)
        and address.type is pointer_of(fill).type
        and address not in between
        and not any(not each.objects or each.overlaps(write) for each in others if each and write)
    )


def _move(slot: Value, uses: list[Instruction], copy: Instruction) -> None:
    assert copy.block
    for inst in uses:
        inst.operands = [pointer_of(copy) if each is slot else each for each in inst.operands]
        if traits.touches_memory(inst):
            inst.align = min(inst.align, copy.align)
    copy.block.instructions.remove(copy)
