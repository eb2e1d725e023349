"""Spares the additions that AArch64's addressing modes would need.

LLVM folds every constant into one offset from one base. But `ld3` takes no offset, and an access
that is not a multiple of 16 from its base reaches only 256 bytes and cannot be half of a pair.
"""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.memory import address_of
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import ptr
from lanefit.ir.values import Block, Instruction, Value

_REGISTER = 16  # bytes
_DEALING = {f"llvm.aarch64.neon.{op}{ways}": ways for op in ("ld", "st") for ways in (2, 3, 4)}
_FEWEST_NEIGHBOURS = 3  # that is two pairs, which pay for a base
_MOST_BASES = 10  # each takes a general register
Offsets = dict[Instruction, int]


def spare_additions(function: Function) -> None:
    blocks = [block for block in function.blocks if block.repeats]
    for block in blocks:
        pointers: dict[Instruction, Value] = {}
        for offsets in _groups(block, function):
            dealing = {each: at for each, at in offsets.items() if each.op in _DEALING}
            pointers |= _in_a_chain(dealing)
            pointers |= _by_phase({x: at for x, at in offsets.items() if x not in dealing})
        instructions, block.instructions = block.instructions, []
        for inst in instructions:
            if inst in pointers:
                inst.operands = [*inst.operands[:-1], edit.place(pointers[inst], block, inst)]
            block.append(inst)
    if blocks:
        remove_dead_code(function)


def _sealed(pointer: Value) -> Value:
    """The same pointer. Alias analysis sees through this, but strength reduction does not."""
    return build.call("llvm.strip.invariant.group", ptr, pointer)


def _data(access: Instruction) -> Value:
    return access if len(access.operands) == 1 else access.operands[0]


def _groups(block: Block, function: Function) -> list[Offsets]:
    """The accesses to whole registers, by what their addresses have in common."""
    groups: dict[object, Offsets] = {}
    for inst in block.instructions:
        if inst.op not in ("load", "store", *_DEALING) or inst.operands[-1].type is not ptr:
            continue
        types = list(_data(inst).type.vectors())
        place = address_of(inst.operands[-1], function.data_layout)
        if types and types[0].count * types[0].bits == 8 * _REGISTER and place.base.op != "alloca":
            groups.setdefault((place.base, place.terms), {})[inst] = place.offset
    return list(groups.values())


def _in_a_chain(offsets: Offsets) -> dict[Instruction, Value]:
    """Each access moves its address on to the next one's, by a distance in a register."""
    pointers: dict[Instruction, Value] = {}
    previous = None
    for inst, offset in offsets.items() if len(offsets) > 2 else ():
        if previous and offset - offsets[previous] == _DEALING[inst.op] * _REGISTER:
            step = build.unseen(offset - offsets[previous])
            pointers[inst] = build.offset(pointers[previous], step)
        else:
            pointers[inst] = _sealed(inst.operands[-1])
        previous = inst
    return pointers


def _by_phase(offsets: Offsets) -> dict[Instruction, Value]:
    """Accesses that are multiples of 16 apart get a base of their own."""
    phases: dict[int, list[Instruction]] = {}
    for inst, offset in offsets.items():
        phases.setdefault(offset % _REGISTER, []).append(inst)
    places = set(offsets.values())
    many = [
        accesses
        for accesses in phases.values()
        if sum(offsets[each] + _REGISTER in places for each in accesses) >= _FEWEST_NEIGHBOURS
    ]
    if len(many) < 2:
        return {}
    pointers, origin = dict[Instruction, Value](), next(iter(offsets))
    start = _sealed(origin.operands[-1])
    for accesses in many[:_MOST_BASES]:
        lowest = min(offsets[each] for each in accesses)
        shift = lowest - offsets[origin]
        base = build.offset(start, build.unseen(shift) if shift % _REGISTER else shift)
        pointers |= {each: build.offset(base, offsets[each] - lowest) for each in accesses}
    return pointers
