"""Writes an allocation back into a MIR function."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from lanefit.targets.amdgpu.regalloc import mir
from lanefit.targets.amdgpu.regalloc.planning.program import Plan
from lanefit.targets.amdgpu.regalloc.reading import FILES, Line, Reading, Stretch
from lanefit.targets.amdgpu.regalloc.spill_code import SpillCode

Register = tuple[str, int]


def write_code(reading: Reading, plans: Mapping[str, Plan], code: SpillCode) -> None:
    for block, stretches in reading.stretches.items():
        block.lines = [text for each in stretches for text in _stretch(each, plans, code)]


def _stretch(stretch: Stretch, plans: Mapping[str, Plan], code: SpillCode) -> Iterator[str]:
    for position, lines in enumerate([*([line] for line in stretch.body), stretch.tail]):
        for file in FILES:
            yield from code.lines(file, plans[file].steps[stretch.segments[file]][position])
        for line in lines:
            yield from _allocated(line, plans)


def _allocated(line: Line, plans: Mapping[str, Plan]) -> list[str]:
    instruction = line.instruction
    if instruction.opcode == "IMPLICIT_DEF" and line.operands:
        return []
    names = {
        mention: mir.tuple_name(
            file, plans[file].registers[line.operations[file]][values[0]], len(values)
        )
        for mention, (file, values) in line.operands.items()
    }
    if instruction.opcode == "COPY" and len(names) == 2 and len(set(names.values())) == 1:
        return []
    return [instruction.with_registers(lambda mention: names.get(mention, ""))]


def write_live_ins(function: mir.Function, reserved: set[Register]) -> None:
    """The later passes take the registers that a block does not list to be free."""
    read: dict[int, set[Register]] = {}
    written: dict[int, set[Register]] = {}
    for block in function.blocks:
        reads, writes = (
            read.setdefault(block.number, set()),
            written.setdefault(block.number, set()),
        )
        for instruction in map(mir.Instruction, block.lines):
            for mention in sorted(instruction.mentions, key=lambda each: each.is_result):
                registers = set(mir.numbered(mention.physical)) - writes
                (writes if mention.is_result else reads).update(registers)
    changed = True
    while changed:
        changed = False
        for block in reversed(function.blocks):
            later = set[Register]().union(*(read[number] for number in block.successors))
            passing = later - written[block.number] - read[block.number]
            read[block.number] |= passing
            changed |= bool(passing)
    for block in function.blocks:
        special = [name for name in block.live_in if not any(mir.numbered(name))]
        block.live_in = special + [
            mir.tuple_name(*r) for r in sorted(read[block.number] - reserved)
        ]


def write_header(function: mir.Function, spill_bytes: int) -> None:
    """The spill area is a fixed object at the bottom of the frame, so its offsets are final."""
    function.set("noVRegs", "true")
    function.set("registers", "[]")
    function.header = re.sub(r", virtual-reg: '%?\d*'", "", function.header)
    if spill_bytes:
        area = f"id: 0, type: spill-slot, offset: 0, size: {spill_bytes}, alignment: 4"
        function.set("fixedStack", f"[{{ {area} }}]")
    # Code may reach one local from another, so their block must move as a whole.
    first_local = r"alignment: \d+(?=,[^}]*local-offset: 0,)"
    alignment = f"alignment: {function.setting('maxAlignment')}"
    function.header = re.sub(first_local, alignment, function.header)
