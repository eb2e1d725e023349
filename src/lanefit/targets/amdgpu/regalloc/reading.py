"""Turns a MIR function into a program for the planner, one for each register file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from lanefit.targets.amdgpu.regalloc import mir
from lanefit.targets.amdgpu.regalloc.planning.program import (
    Dword,
    Operand,
    Operation,
    Program,
    Refusal,
    Segment,
    dword,
    register_of,
)

SGPR, VGPR = FILES = "sgpr", "vgpr"
_ARGUMENTS = 1 << 24  # from here on, virtual registers stand for those that a wave starts with
_CLASS = re.compile(r"(sgpr|sreg|vgpr|vreg|av)_(\d+)(?:_(?:align2|xm0|xexec|hi|xnull|lo256))*")
_TERMINATOR = re.compile(r"S_C?BRANCH|S_ENDPGM|SI_WATERFALL_LOOP|.*_term$")
_CONSTANT = re.compile(r"= (?:S|A?V)_MOV_B(32|64)(?:_e32|_e64|_IMM_PSEUDO|_PSEUDO)? (-?\d+)(?:,|$)")
_REFUSED = {
    r"SI_CALL|SI_TCRETURN|ADJCALLSTACK|S_S(WAP|ET)PC": "it makes a call",
    r"INLINEASM": "it has inline assembly",
    r"V_S?MFMA|V_SWMMAC|V_WMMA": "its matrix instructions ignore which lanes are active",
    r"V_WRITELANE|V_SET_INACTIVE|.*_(WWM|WQM)|SI_INIT_|SI_KILL": "it writes to inactive lanes",
    r"BUNDLE": "it has a bundle of instructions",
}


@dataclass(eq=False)
class Line:
    """An instruction, and what it does in each file."""

    instruction: mir.Instruction
    operands: dict[mir.Mention, tuple[str, range]]
    operations: dict[str, Operation]


@dataclass(eq=False)
class Stretch:
    """Part of a block, and its segment in each file's program."""

    body: list[Line] = field(default_factory=list)
    tail: list[Line] = field(default_factory=list)
    segments: dict[str, Segment] = field(default_factory=lambda: {f: Segment() for f in FILES})


class Reading:
    def __init__(self, function: mir.Function, *, even_tuples: bool) -> None:
        if function.setting("isEntryFunction") != "true":
            raise Refusal("it is not a kernel")
        if "type: variable-sized" in function.header:
            raise Refusal("its stack has no fixed size")
        self._classes, self._even_tuples = function.register_classes(), even_tuples
        self._given = {each for name in function.blocks[0].live_in for each in mir.numbered(name)}
        self._descriptor = function.setting("scratchRSrcReg")
        self.programs = {file: Program([], {}, set(), {}) for file in FILES}
        self.constants: dict[Dword, int] = {}
        self.stretches = {block: self._split(block) for block in function.blocks}
        self._connect()
        self._find_constants()

    def _alignment(self, file: str, width: int) -> int:
        if file == VGPR:
            return 2 if width > 1 and self._even_tuples else 1
        return 4 if width > 2 else width

    def _dwords(self, mention: mir.Mention) -> tuple[str, range] | None:
        """None for a register that is not allocated, such as exec or vcc."""
        if mention.virtual is None:
            return self._argument(mention)
        name = self._classes[mention.virtual]
        match, *others = map(_CLASS.fullmatch, name.split("_and_"))
        if (
            not match
            or not all(others)
            or int(match[2]) % 32
            or "16" in re.sub(r"sub\d+", "", mention.subregister)
        ):
            raise Refusal(f"it needs a register of the class {name}")
        file, width = SGPR if name[0] == "s" else VGPR, int(match[2]) // 32
        self.programs[file].shapes[mention.virtual] = width, self._alignment(file, width)
        indices = [int(each) for each in re.findall(r"\d+", mention.subregister)] or [0, width - 1]
        return file, range(
            dword(mention.virtual, indices[0]), dword(mention.virtual, indices[-1]) + 1
        )

    def _argument(self, mention: mir.Mention) -> tuple[str, range] | None:
        registers = list(mir.numbered(mention.physical))
        if not registers or f"${mention.physical}" == self._descriptor:
            return None
        if mention.is_result or mention.is_implicit or not self._given.issuperset(registers):
            raise Refusal(f"it names the register {mention.physical}")
        program = self.programs[registers[0][0]]
        for _, number in registers:
            program.arguments[dword(_ARGUMENTS, number)] = number
            program.shapes[register_of(dword(_ARGUMENTS, number))] = 0, 1
        first = dword(_ARGUMENTS, registers[0][1])
        return registers[0][0], range(first, first + len(registers))

    def _line(self, instruction: mir.Instruction) -> Line:
        operands = {m: found for m in instruction.mentions if (found := self._dwords(m))}
        operations = {file: Operation([]) for file in FILES}
        for mention, (file, values) in operands.items():
            operation = operations[file]
            if mention.is_result and "undef" in mention.flags and mention.virtual is not None:
                width, _ = self.programs[file].shapes[mention.virtual]
                whole = range(dword(mention.virtual, 0), dword(mention.virtual, width))
                operation.undefines += [value for value in whole if value not in values]
            if instruction.opcode == "IMPLICIT_DEF":
                operation.undefines += values
                continue
            reads = not mention.is_result and "undef" not in mention.flags
            align, early = self._alignment(file, len(values)), "early-clobber" in mention.flags
            operation.operands.append(Operand(values, align, reads, mention.is_result, early))
        for operation in operations.values():
            operation.is_copy = instruction.opcode == "COPY" and len(operation.operands) == 2
        return Line(instruction, operands, operations)

    def _lines(self, block: mir.Block) -> Iterator[Line]:
        for text in block.lines:
            instruction = mir.Instruction(text)
            for pattern, reason in _REFUSED.items():
                if re.match(pattern, instruction.opcode):
                    raise Refusal(reason)
            is_note = instruction.opcode == "KILL" and " = " not in instruction.text
            if not is_note and not instruction.opcode.startswith("DBG_"):
                yield from self._by_dwords(self._line(instruction))

    def _by_dwords(self, line: Line) -> list[Line]:
        """A copy of a tuple needs no tuple. Only a pair of SGPRs is better moved whole."""
        if line.instruction.opcode != "COPY" or len(line.operands) != 2:
            return [line]
        (result, (file, copies)), (source, (_, sources)) = line.operands.items()
        is_pair = file == SGPR and len(copies) == 2 and not (copies[0] | sources[0]) % 2
        if len(copies) == 1 or is_pair:
            return [line]

        def part(mention: mir.Mention, index: int) -> str:
            value = line.operands[mention][1][index]
            if mention.virtual is None:
                return f"${mention.physical.split('_')[index]}"
            undefined = "undef " * (mention is source and "undef" in source.flags)
            return f"{undefined}%{mention.virtual}.sub{value - dword(mention.virtual, 0)}"

        order = range(len(copies))[:: -1 if sources[0] < copies[0] < sources.stop else 1]
        texts = (
            f"{part(result, n)} = COPY {part(source, n)}{line.instruction.rest}" for n in order
        )
        parts = [self._line(mir.Instruction(text)) for text in texts]
        parts[-1].operations[file].undefines = line.operations[file].undefines
        return parts

    def _split(self, block: mir.Block) -> list[Stretch]:
        """The first stretch is empty: it is where lanes that were off before the block wait."""
        stretches, is_ending = [Stretch(), Stretch()], False
        for line in self._lines(block):
            is_ending |= bool(_TERMINATOR.match(line.instruction.opcode))
            changes_lanes = _writes_exec(line.instruction)
            (stretches[-1].tail if is_ending or changes_lanes else stretches[-1].body).append(line)
            if changes_lanes and not is_ending:
                stretches.append(Stretch())
        return stretches if any(map(_wakes_lanes, stretches)) else stretches[1:]

    def _connect(self) -> None:
        """Besides the wave's own edges, VGPRs have those that sleeping lanes seem to take."""
        firsts = {block.number: stretches[0] for block, stretches in self.stretches.items()}
        for block, stretches in self.stretches.items():
            beyond = [firsts[number] for number in block.successors]
            for stretch, following in zip(
                stretches, [*([s] for s in stretches[1:]), beyond], strict=True
            ):
                for file, segment in stretch.segments.items():
                    segment.body = [line.operations[file] for line in stretch.body]
                    segment.tail = [line.operations[file] for line in stretch.tail]
                    segment.successors += [each.segments[file] for each in following]
                    self.programs[file].segments.append(segment)
                if _wakes_lanes(stretch):
                    stretches[0].segments[VGPR].successors += [s.segments[VGPR] for s in following]
                elif stretch.tail and following is not beyond:  # they sleep until the block's end
                    stretch.segments[VGPR].successors += [each.segments[VGPR] for each in beyond]

    def _find_constants(self) -> None:
        lines = [line for each in self.stretches.values() for s in each for line in s.body + s.tail]
        for file, program in self.programs.items():
            writes = Counter(value for line in lines for value in line.operations[file].written)
            for line in lines:
                if match := _CONSTANT.search(line.instruction.text):
                    for n, value in enumerate(line.operations[file].written):
                        if writes[value] == 1:
                            program.constants.add(value)
                            self.constants[value] = int(match[2]) >> 32 * n & 0xFFFFFFFF


def _writes_exec(instruction: mir.Instruction) -> bool:
    """A copy of exec claims to write it too, only so that the scheduler leaves it in place."""
    return any(
        each.is_result
        and each.physical.startswith("exec")
        and not (each.is_implicit and instruction.opcode == "COPY")
        for each in instruction.mentions
    )


def _wakes_lanes(stretch: Stretch) -> bool:
    """Whether it ends by switching on lanes that were off before its block."""
    return any(
        _writes_exec(line.instruction)
        and re.match(r"S_OR_|(S_MOV_B\d+|COPY)$", line.instruction.opcode)
        for line in stretch.tail
    )
