"""Loads each register's worth of memory once, for stencils.

An unaligned load takes a packet to itself. Where another access tells how the row is aligned, the
windows of a row are instead cut from aligned loads, which they share. And what one iteration of a
loop loads ahead, the next need not load again.
"""

from collections.abc import Hashable

from lanefit.analysis.dependence import Writes
from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import CountedLoop, counted_loop
from lanefit.analysis.memory import Address, access_of
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import i32, ptr
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.loops import toolkit
from lanefit.rules.rewriter import Rewriter, Rules, rewrite
from lanefit.targets.hvx import stencils
from lanefit.targets.hvx.packets import fewest_packets
from lanefit.targets.hvx.unit import Unit
from lanefit.targets.target import Target

_MOST_CARRIED = 8


def reuse_loads(function: Function, target: Target) -> None:
    unit, flow = Unit(Rewriter(function, target, Rules())), Flow(function)
    counted = (counted_loop(each, flow, function.data_layout) for each in flow.loops)
    loops = {loop.block: loop for loop in counted if loop}
    changed = [_cut_windows(block, loops.get(block), unit) for block in function.blocks]
    for loop in loops.values():
        changed.append(
            _carry(function, loop, _ahead(loop, _steady_loads(loop.block.instructions, unit)))
        )
    if any(changed):
        rewrite(function, target, stencils.RULES)


def _steady_loads(block: list[Instruction], unit: Unit) -> dict[Instruction, Address]:
    """The loads of whole registers that run whenever the block does, and that it cannot change."""
    layout = unit.context.data_layout
    accesses = {inst: access for inst in block if (access := access_of(inst, layout))}
    if any(inst.op not in traits.READS | traits.WRITES for inst in accesses):
        return {}
    writes = Writes(accesses, layout)
    return {
        inst: access.address
        for inst, access in accesses.items()
        if inst.op == "load" and inst.type.count and inst.type.element is ptr and access.address
        if access.size == unit.size and not writes.may_change(access)
    }


def _row(address: Address) -> Hashable:
    return address.base, address.terms


def _ahead(loop: CountedLoop, loads: dict[Instruction, Address]) -> dict[Instruction, Instruction]:
    """The loads that repeat one of the iteration before, each with that one."""
    at = {(_row(address), address.offset): load for load, address in loads.items()}
    ahead = {
        load: later
        for load, address in loads.items()
        if (stride := loop.stride(load.operands[0], set()))
        and (later := at.get((_row(address), address.offset + stride)))
    }
    return ahead if len(ahead) <= _MOST_CARRIED else {}


def _cut_windows(block: Block, loop: CountedLoop | None, unit: Unit) -> bool:
    size, loads = unit.size, _steady_loads(block.instructions, unit)
    phases = {_row(at): at.offset % size for load, at in loads.items() if load.align >= size}
    if not any(load.align < size and _row(at) in phases for load, at in loads.items()):
        return False
    aligned: dict[tuple[Hashable, int], Value] = {}
    order: list[Instruction] = []
    replacements: dict[Instruction, Value] = {}

    def added(value: Value) -> Value:
        assert isinstance(value, Instruction)
        order.append(value)
        return value

    def register_at(load: Instruction, distance: int) -> Value:
        key = _row(loads[load]), loads[load].offset + distance
        if key not in aligned:
            address = (
                added(build.offset(load.operands[0], distance)) if distance else load.operands[0]
            )
            whole = added(build.load(load.type, address, size))
            aligned[key] = added(build.cast("ptrtoint", whole, i32))
        return aligned[key]

    for inst in block.instructions:
        if inst not in loads or _row(loads[inst]) not in phases:
            order.append(inst)
            continue
        start = (loads[inst].offset - phases[_row(loads[inst])]) % size
        window = register_at(inst, -start)
        if start:
            window = added(unit.window(window, register_at(inst, size - start), start))
        replacements[inst] = added(build.cast("inttoptr", window, ptr))
    carried = _ahead(loop, _steady_loads(order, unit)) if loop else {}
    remaining = (inst for inst in order if inst not in carried)
    if fewest_packets(remaining, size) > fewest_packets(block.instructions, size):
        return False
    block.instructions = []
    for inst in order:
        block.append(inst)
    for load, window in replacements.items():
        load.replacement = window
    return True


def _carry(function: Function, loop: CountedLoop, ahead: dict[Instruction, Instruction]) -> bool:
    """The first iteration's load moves in front of the loop."""
    if not ahead:
        return False
    additions: dict[Block, list[Block]] = {}
    before = toolkit.preheader(loop.natural, loop.entering, additions)
    edit.insert_blocks(function, additions)

    def at_first(value: Value) -> Value:
        if value in loop.counters:
            return loop.counters[value].start
        if not (isinstance(value, Instruction) and loop.varies(value)):
            return value
        copy = value.clone()
        copy.operands = list(map(at_first, value.operands))
        return copy

    phis = {}
    for load in ahead:
        first = build.cast("ptrtoint", edit.place_at(at_first(load), before, -1), i32)
        start = edit.place_at(first, before, -1)
        phis[load] = loop.block.prepend(build.phi(start.type, (start, before)))
    for load, phi in phis.items():
        later = phis.get(ahead[load]) or build.cast("ptrtoint", ahead[load], i32)
        phi.add_incoming(edit.place_at(later, loop.block, -1), loop.block)
    for load, phi in phis.items():
        pointers = build.cast("inttoptr", phi, ptr)
        load.replacement = edit.place_at(pointers, loop.block, len(loop.block.phis()))
    return True
