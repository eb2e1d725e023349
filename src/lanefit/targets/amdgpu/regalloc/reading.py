"""Turns a MIR function into a program for the planner, one for each register file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lanefit.targets.amdgpu.regalloc import convention, mir, whole_wave
from lanefit.targets.amdgpu.regalloc.convention import AGPR, FILES, SGPR, VGPR, Register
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

_NAMED = 1 << 24  # from here on, virtual registers stand for arguments and results of calls
_CLASS = re.compile(
    r"(?:ccr_)?(sgpr|sreg|vgpr|vreg|av|agpr|areg)_(\d+)(?:_(?:align2|xm0|xexec|hi|xnull|lo256))*"
)
_FILE_OF = {"sgpr": SGPR, "sreg": SGPR, "agpr": AGPR, "areg": AGPR}
_SUBREGISTER = re.compile(r"(?:sub\d+_?)*|(?:sub\d+_)?(?:lo|hi)16|(?:(sub\d+_|)lo16_\1hi16_?)+")
_CALLS = ("SI_CALL", "SI_TCRETURN")
_RESERVING = ("scratchRSrcReg", "stackPtrOffsetReg", "frameOffsetReg", "vgprForAGPRCopy")
_TERMINATOR = re.compile(r"S_C?BRANCH|S_ENDPGM|SI_WATERFALL_LOOP|.*_term$")
_CONSTANT = re.compile(r"= (?:S|A?V)_MOV_B(32|64)(?:_e32|_e64|_IMM_PSEUDO|_PSEUDO)? (-?\d+)(?:,|$)")
_REFUSED = {
    r"INLINEASM": "it has inline assembly",
    r".*_WQM|SI_INIT_|SI_KILL|SI_DEMOTE|SI_EARLY_TERM": "it switches lanes as a graphics shader",
    r"BUNDLE": "it has a bundle of instructions",
}


@dataclass(eq=False)
class Line:
    """An instruction, and what it does in each file."""

    instruction: mir.Instruction
    operands: dict[mir.Mention, tuple[str, range]]
    operations: dict[str, Operation]
    region: Line | None = None  # the start of its whole-wave region, which reads its vectors for it


@dataclass(eq=False)
class Stretch:
    """Part of a block, and its segment in each file's program."""

    body: list[Line] = field(default_factory=list)
    tail: list[Line] = field(default_factory=list)
    segments: dict[str, Segment] = field(default_factory=lambda: {f: Segment() for f in FILES})


class Reading:
    def __init__(
        self, function: mir.Function, ceilings: Mapping[str, int], *, unified: bool
    ) -> None:
        """A call of a function that has a ceiling leaves the VGPRs from there on alone."""
        if "type: variable-sized" in function.header:
            raise Refusal("its stack has no fixed size")
        if not function.is_kernel and re.search(r"\b(amdgpu_\w+|cc ?\d+) ", function.prefix):
            raise Refusal("it has a graphics calling convention")
        self._classes, self._unified = function.register_classes(), unified
        self.clobbered = {file: convention.clobbered(file, unified=unified) for file in FILES}
        code = {block: list(_instructions(block)) for block in function.blocks}
        calls = [
            each for block in code.values() for each in block if each.opcode.startswith(_CALLS)
        ]
        self.calls = [each for each in calls if each.opcode == "SI_CALL"]  # those that return
        self.callees, self._ceilings = {each.symbol for each in calls}, ceilings
        self.reserved: set[Register] = {
            each for name in _RESERVING for each in mir.numbered(function.setting(name))
        }
        if self.calls or not function.is_kernel:
            self.reserved |= convention.LINKAGE
        self._given = {each for name in function.blocks[0].live_in for each in mir.numbered(name)}
        self.whole_wave = self._place_whole_wave_values(list(code.values()))
        self.programs = {file: Program([], {}, set(), {}) for file in FILES}
        self.constants: dict[Dword, int] = {}
        self.stretches = {block: self._split(each) for block, each in code.items()}
        self._connect()
        self._find_constants()

    def _class_of(self, virtual: int) -> tuple[str, int]:
        """Its file and its bits. What may lie in a VGPR or an AGPR is given a VGPR."""
        name = self._classes[virtual]
        match, *others = map(_CLASS.fullmatch, name.split("_and_"))
        if not match or not all(others) or int(match[2]) % 16:
            raise Refusal(f"it needs a register of the class {name}")
        return _FILE_OF.get(match[1], VGPR), int(match[2])

    def _place_whole_wave_values(self, code: whole_wave.Code) -> dict[int, range]:
        classes = {virtual: self._class_of(virtual) for virtual in whole_wave.find(code)}
        if any(file == AGPR for file, _ in classes.values()):
            raise Refusal("it writes AGPRs in inactive lanes")
        widths = {each: -(-bits // 32) for each, (file, bits) in classes.items() if file == VGPR}
        return whole_wave.place(code, widths)

    def _alignment(self, file: str, width: int) -> int:
        if file != SGPR:
            return 2 if width > 1 and self._unified else 1
        return 4 if width > 2 else width

    def span(self, mention: mir.Mention) -> range:
        """Which dwords of a virtual register are meant."""
        assert mention.virtual is not None
        if not _SUBREGISTER.fullmatch(mention.subregister):
            raise Refusal(f"it needs the subregister {mention.subregister}")
        if not mention.subregister:
            return range(-(-self._class_of(mention.virtual)[1] // 32))
        indices = [
            int(each or 0) for each in re.findall(r"(?:^lo|^hi|sub(\d+))", mention.subregister)
        ]
        return range(indices[0], indices[-1] + 1)

    def half(self, mention: mir.Mention) -> str:
        """A 16-bit virtual register lies in the low half of a dword of its own."""
        is_short = mention.virtual is not None and self._class_of(mention.virtual)[1] == 16
        return "lo16" if is_short else mention.half

    def _dwords(self, mention: mir.Mention) -> tuple[str, range] | None:
        """None for a register that the planner does not place, such as exec or vcc."""
        if mention.virtual is None:
            return self._named(mention)
        if mention.virtual in self.whole_wave:
            return None
        (file, bits), span = self._class_of(mention.virtual), self.span(mention)
        width = -(-bits // 32)
        self.programs[file].shapes[mention.virtual] = width, self._alignment(file, width)
        return file, range(dword(mention.virtual, span.start), dword(mention.virtual, span.stop))

    def _named(self, mention: mir.Mention) -> tuple[str, range] | None:
        """A physical argument or result is a value too, fixed only where it is handed over."""
        registers = list(mir.numbered(mention.physical))
        if self.reserved.issuperset(registers):
            return None
        if not self.reserved.isdisjoint(registers):
            raise Refusal(f"it names the register {mention.physical}")
        file, first = registers[0]
        for _, number in registers:
            self.programs[file].shapes[register_of(dword(_NAMED, number))] = 0, 1
            if (file, number) in self._given:
                self.programs[file].arguments[dword(_NAMED, number)] = number
        return file, range(dword(_NAMED, first), dword(_NAMED, first + len(registers)))

    def _fixed(self, instruction: mir.Instruction, mention: mir.Mention) -> int | None:
        if mention.virtual is None:
            return next(mir.numbered(mention.physical))[1] if mention.is_implicit else None
        if not instruction.opcode.startswith("SI_TCRETURN"):
            return None
        taken = {each for m in instruction.mentions for each in mir.numbered(m.physical)}
        for first in convention.TAIL_CALL_TARGETS:
            if taken.isdisjoint([(SGPR, first), (SGPR, first + 1)]):
                return first
        raise Refusal("its tail call has no register left for the target")

    def _line(self, instruction: mir.Instruction) -> Line:
        operands = {m: found for m in instruction.mentions if (found := self._dwords(m))}
        operations = {file: Operation([]) for file in FILES}
        for mention, (file, values) in operands.items():
            operation, is_undefined = operations[file], "undef" in mention.flags
            if mention.is_result and is_undefined and mention.virtual is not None:
                width, _ = self.programs[file].shapes[mention.virtual]
                whole = range(dword(mention.virtual, 0), dword(mention.virtual, width))
                operation.undefines += [value for value in whole if value not in values]
            if instruction.opcode == "IMPLICIT_DEF":
                operation.undefines += () if mention.half else values
                continue
            # Writing half of a dword keeps the other half.
            reads = (not mention.is_result or bool(mention.half)) and not is_undefined
            align, early = self._alignment(file, len(values)), "early-clobber" in mention.flags
            fixed = self._fixed(instruction, mention)
            operation.operands.append(
                Operand(values, align, reads, mention.is_result, early, fixed)
            )
        for file, operation in operations.items():
            operation.is_copy = instruction.opcode == "COPY" and len(operation.operands) == 2
            if instruction.opcode == "SI_CALL":
                operation.clobbers = self.clobbers(instruction, file)
        return Line(instruction, operands, operations)

    def clobbers(self, call: mir.Instruction, file: str) -> frozenset[int]:
        if file != VGPR or call.symbol not in self._ceilings:
            return self.clobbered[file]
        return self.clobbered[file].intersection(range(self._ceilings[call.symbol]))

    def _lines(self, block: Sequence[mir.Instruction]) -> Iterator[Line]:
        """No vector may move while all lanes are on, so such a region is one operation to them."""
        start = None
        for instruction, is_inside in whole_wave.in_regions(block):
            line = self._line(instruction)
            if not is_inside or start is None:
                start = line
                yield from self._by_dwords(line)
                continue
            for file in (VGPR, AGPR):
                operands = line.operations[file].operands
                if line.operations[file].clobbers or any(each.writes for each in operands):
                    raise Refusal("it makes a call with all lanes on")
                start.operations[file].operands += operands
                line.operations[file] = Operation([])
            line.region = start
            yield line

    def _by_dwords(self, line: Line) -> list[Line]:
        """Splits a tuple's copy, so that its dwords need not be adjacent. SGPR pairs stay whole."""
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

    def _split(self, block: Sequence[mir.Instruction]) -> list[Stretch]:
        stretches, is_ending = [Stretch()], False
        for line in self._lines(block):
            is_ending |= bool(_TERMINATOR.match(line.instruction.opcode))
            changes_lanes = _writes_exec(line.instruction)
            (stretches[-1].tail if is_ending or changes_lanes else stretches[-1].body).append(line)
            if changes_lanes and not is_ending:
                stretches.append(Stretch())
        return stretches

    def _connect(self) -> None:
        """Adds the wave's edges. A sleeping lane skips code, so the vector files also get an
        edge from where lanes are switched off to where they are switched on again.
        """
        firsts = {block.number: stretches[0] for block, stretches in self.stretches.items()}
        woken: dict[Stretch, list[Stretch]] = {}  # by a block's start, where its sleepers go on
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
                    woken.setdefault(stretches[0], []).extend(following)
                elif stretch.tail and following is not beyond:  # they sleep until the block's end
                    _add_sleeping_edges(stretch, beyond)
        for file in (VGPR, AGPR):
            _bypass(self.programs[file], file, woken)

    def _find_constants(self) -> None:
        lines = [line for each in self.stretches.values() for s in each for line in s.body + s.tail]
        for file in (SGPR, VGPR):
            program = self.programs[file]
            writes = Counter(value for line in lines for value in line.operations[file].written)
            for line in lines:
                if match := _CONSTANT.search(line.instruction.text):
                    for n, value in enumerate(line.operations[file].written):
                        if writes[value] == 1 and register_of(value) < _NAMED:
                            program.constants.add(value)
                            self.constants[value] = int(match[2]) >> 32 * n & 0xFFFFFFFF


def _instructions(block: mir.Block) -> Iterator[mir.Instruction]:
    """Without those that only carry notes."""
    for instruction in map(mir.Instruction, block.lines):
        for pattern, reason in _REFUSED.items():
            if re.match(pattern, instruction.opcode):
                raise Refusal(reason)
        is_call = instruction.opcode.startswith(_CALLS)
        if is_call and not set(instruction.text.split(", ")).intersection(convention.MASKS):
            raise Refusal("it calls a function of another calling convention")
        is_note = instruction.opcode == "KILL" and " = " not in instruction.text
        if not is_note and not instruction.opcode.startswith("DBG_"):
            yield instruction


def _add_sleeping_edges(source: Stretch, targets: Sequence[Stretch]) -> None:
    for file in (VGPR, AGPR):
        source.segments[file].successors += [each.segments[file] for each in targets]


def _bypass(program: Program, file: str, woken: Mapping[Stretch, Sequence[Stretch]]) -> None:
    """Lanes that enter a block asleep skip all of its code up to where they are woken."""
    targets = {
        start.segments[file]: [each.segments[file] for each in later]
        for start, later in woken.items()
    }
    for segment in program.segments:
        for successor in segment.successors:  # this also visits those that are added
            added = [each for each in targets.get(successor, ()) if each not in segment.successors]
            segment.successors += added


def _writes_exec(instruction: mir.Instruction) -> bool:
    """A copy of exec claims to write it too, only so that the scheduler leaves it in place."""
    return instruction.opcode not in (whole_wave.ENTER, whole_wave.EXIT) and any(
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
