"""Lets a loop over vectors of an odd length reach each of them with one access.

Seven words take two loads and a shuffle. But if the next iteration goes on where this one ends,
it reads the eighth word anyway, and overwrites whatever is stored there.
"""

from collections.abc import Collection

from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import CountedLoop, counted_loop
from lanefit.analysis.memory import access_of, accessed_value, pointer_of
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import ceil_power_of_two, is_power_of_two, vector
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.loops.unroll import body_of, copy_ahead
from lanefit.targets.target import Target

_LONGEST_BODY = 64  # instructions; a longer one gains too little for a second copy


def pad_accesses(function: Function, target: Target, headers: Collection[Block]) -> bool:
    """All iterations but the last go to a padded copy. Returns whether any loop got one."""
    if not headers or target.masked_tails or not target.timings:
        return False
    flow, additions = Flow(function), dict[Block, list[Block]]()
    for natural in (each for each in flow.loops if each.header in headers):
        loop = counted_loop(natural, flow, function.data_layout)
        if loop and loop.entering not in additions and (accesses := _paddable(loop, target)):
            additions[loop.entering], copies = copy_ahead(loop, 1)
            for access in accesses:
                _pad(copies[access])
    edit.insert_blocks(function, additions)
    return bool(additions)


def _paddable(loop: CountedLoop, target: Target) -> list[Instruction]:
    body = body_of(loop)
    accesses = [inst for inst in body if not traits.is_pure(inst)]
    if not loop.tests_next or len(body) > _LONGEST_BODY:
        return []
    if any(each.op not in ("load", "store") for each in accesses):
        return []
    return [
        each
        for each in accesses
        if _is_odd_and_dense(each, loop, target)
        and (each.op == "load" or _is_apart(each, accesses, loop))
    ]


def _is_odd_and_dense(access: Instruction, loop: CountedLoop, target: Target) -> bool:
    type_ = accessed_value(access).type
    if is_power_of_two(max(1, type_.count)) or type_.bits < 8 or not target.holds(type_):
        return False
    is_dense = loop.stride(pointer_of(access), set()) == type_.count * type_.bits // 8
    return is_dense and target.registers_for(type_) < 1


def _is_apart(store: Instruction, accesses: list[Instruction], loop: CountedLoop) -> bool:
    """Nothing else may see or set the bytes that are stored too early."""
    own = access_of(store, loop.layout)
    others = (access_of(each, loop.layout) for each in accesses if each is not store)
    return own is not None and not any(own.anywhere().overlaps(each) for each in others if each)


def _pad(access: Value) -> None:
    assert isinstance(access, Instruction)
    assert access.block
    type_, block = accessed_value(access).type, access.block
    lanes, position = ceil_power_of_two(type_.count), block.instructions.index(access)
    access.metadata = tuple(each for each in access.metadata if each[0] == "dbg")
    if access.op == "store":
        padded = build.subvector(access.operands[0], 0, lanes)
        access.operands[0] = edit.place_at(padded, block, position, access)
    else:
        load = access.remade(vector(lanes, type_.element), access.operands)
        own = build.subvector(load, 0, type_.count)
        access.replacement = edit.place_at(own, block, position, access)
