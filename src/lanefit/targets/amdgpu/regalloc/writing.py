"""Writes an allocation back into a MIR function."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from lanefit.targets.amdgpu.regalloc import mir
from lanefit.targets.amdgpu.regalloc.convention import FILES, SGPR, VGPR, Register
from lanefit.targets.amdgpu.regalloc.planning.program import Plan
from lanefit.targets.amdgpu.regalloc.reading import Line, Reading
from lanefit.targets.amdgpu.regalloc.spill_code import KERNEL_AREA, SpillCode


def write_code(
    reading: Reading, plans: Mapping[str, Plan], code: SpillCode, whole_wave: Sequence[int]
) -> None:
    def name(line: Line, mention: mir.Mention) -> str:
        if mention in line.operands:
            file, values = line.operands[mention]
            operation = (line.region if line.region and file != SGPR else line).operations[file]
            whole = mir.tuple_name(file, plans[file].registers[operation][values[0]], len(values))
        elif mention.virtual in reading.whole_wave:
            span, place = reading.span(mention), reading.whole_wave[mention.virtual]
            whole = mir.tuple_name(VGPR, whole_wave[place[span.start]], len(span))
        else:
            return ""
        return f"{whole}_{half}" if (half := reading.half(mention)) else whole

    def allocated(line: Line) -> list[str]:
        instruction = line.instruction
        if instruction.opcode == "IMPLICIT_DEF" and line.operands:
            return []
        names = {mention: name(line, mention) for mention in instruction.mentions}
        if instruction.opcode == "COPY" and len({*names.values()}) == 1 and all(names.values()):
            return []
        return [instruction.with_registers(names.__getitem__)]

    for block, stretches in reading.stretches.items():
        block.lines = []
        for stretch in stretches:
            for position, lines in enumerate([*([line] for line in stretch.body), stretch.tail]):
                for file in FILES:
                    steps = plans[file].steps[stretch.segments[file]][position]
                    block.lines += code.lines(file, steps)
                block.lines += [text for line in lines for text in allocated(line)]


def write_live_ins(reading: Reading, reserved: set[Register]) -> None:
    """The later passes take the registers that a block does not list to be free."""
    blocks = {block.number: block for block in reading.stretches}
    code = {number: list(map(mir.Instruction, block.lines)) for number, block in blocks.items()}
    effects = {number: list(map(_effects, each)) for number, each in code.items()}
    clobbered = {(file, each) for file in FILES for each in reading.clobbered[file]} - reserved
    live_in: dict[int, set[Register]] = {number: set() for number in blocks}

    def walk(number: int) -> tuple[set[Register], dict[int, set[Register]]]:
        """What is live at the start, and at each call what is live against the convention."""
        live = set[Register]().union(*(live_in[each] for each in blocks[number].successors))
        across = {}
        for position, (reads, writes) in reversed(list(enumerate(effects[number]))):
            live -= writes
            if (instruction := code[number][position]).opcode == "SI_CALL":
                across[position] = live & clobbered
                live -= {(f, each) for f in FILES for each in reading.clobbers(instruction, f)}
            live |= reads
        return live - reserved, across

    changed = True
    while changed:
        changed = False
        for number in reversed(blocks):
            live, _ = walk(number)
            changed |= live != live_in[number]
            live_in[number] = live
    for number, block in blocks.items():
        special = [name for name in block.live_in if not any(mir.numbered(name))]
        block.live_in = special + [mir.tuple_name(*each) for each in sorted(live_in[number])]
        for position, registers in walk(number)[1].items():
            block.lines[position] = _passing_on(code[number][position], registers, reading)


def _effects(instruction: mir.Instruction) -> tuple[set[Register], set[Register]]:
    """What it reads, and what it overwrites."""
    reads, writes = set[Register](), set[Register]()
    for mention in instruction.mentions:
        is_written = mention.is_result and not mention.half
        (writes if is_written else reads).update(mir.numbered(mention.physical))
    return reads, writes


def _passing_on(call: mir.Instruction, registers: set[Register], reading: Reading) -> str:
    """llc takes these to be lost in the call, unless the call is said to give them back.

    Those that really are lost hold undefined values, and so need not be given to it.
    """
    operands = []
    for file, number in sorted(registers):
        name = mir.tuple_name(file, number)
        if number not in reading.clobbers(call, file):
            operands.append(f"implicit {name}")
        operands.append(f"implicit-def {name}")
    return ", ".join([call.text, *operands]) + call.rest


def add_spill_area(function: mir.Function, size: int) -> str:
    """Returns the name of the stack object."""
    fields = f"type: spill-slot, offset: 0, size: {size}, alignment: 4"
    if function.is_kernel:
        if size:
            function.append("fixedStack", f"{{ id: 0, {fields} }}")
        return KERNEL_AREA
    number = 1 + max(map(int, re.findall(r"- \{ id: (\d+), name:", function.header)), default=-1)
    if size:
        function.append("stack", f"{{ id: {number}, {fields} }}")
    return f"%stack.{number}"


def write_header(function: mir.Function, whole_wave: Iterable[tuple[int, int]]) -> None:
    """llc saves all lanes of the whole-wave VGPRs, each given by its first number and its width."""
    function.set("noVRegs", "true")
    function.set("registers", "[]")
    function.header = re.sub(r", virtual-reg: '%?\d*'", "", function.header)
    names = ", ".join(f"'{mir.tuple_name(VGPR, *each)}'" for each in whole_wave)
    function.set("sgprForEXECCopy", f"''\n  wwmReservedRegs: [{names}]")
