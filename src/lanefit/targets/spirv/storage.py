"""Takes unfit vectors out of the types of globals and stack slots. Every byte stays in its place.

<7 x i32>             [8 x i32]
{ i32, <5 x i16> }    { i32, [3 x i32], [8 x i16] }
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from lanefit.analysis.memory import steps_of
from lanefit.errors import LanefitError
from lanefit.ir import build, edit
from lanefit.ir.constants import lanes_of, number, zero
from lanefit.ir.data_layout import DataLayout, align_up
from lanefit.ir.function import Function
from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import NAME, Scanner
from lanefit.ir.types import ArrayType, StructType, Type, array, i8, i32, i64, struct
from lanefit.ir.values import Constant, Instruction, Items, Number, Symbol, Value
from lanefit.ir.writer import write_constant
from lanefit.targets.target import Target

_GLOBAL = re.compile(rf"^@{NAME} = (?:[\w()]+ )*?(?:global|constant|alias) ", re.MULTILINE)
_ADDRESS = re.compile(r"getelementptr (?:[a-z]+ |inrange\([^)]*\) )*\(")
_POINTEE = re.compile(r'\b(?:byval|byref|sret)\(|target\("spirv\.VulkanBuffer", ')


@dataclass(frozen=True)
class Storage:
    target: Target
    layout: DataLayout

    def is_unfit(self, type_: Type) -> bool:
        lane_bits = self.layout.lane_bits
        return any(not self.target.fits(v, lane_bits(v)) or v.bits == 1 for v in type_.vectors())

    def type_for(self, type_: Type) -> Type:
        """A type of the same size, whose alignment may be less."""
        if not self.is_unfit(type_):
            return type_
        if isinstance(type_, ArrayType):
            return array(type_.length, self.type_for(type_.item))
        if isinstance(type_, StructType):
            fields = [field for field, _ in self._padded_fields(type_)]
            return struct(*fields, packed=type_.packed)
        unit = type_.element if type_.is_pointer or self.has_own_bytes(type_) else i8
        return array(self.layout.size(type_) // self.layout.size(unit), unit)

    def has_own_bytes(self, vector: Type) -> bool:
        return vector.bits >= 8 and self.target.holds(vector)

    def _padded_fields(self, old: StructType) -> list[tuple[Type, int | None]]:
        """The new fields, each with the index that it had; padding had none."""
        fields: list[tuple[Type, int | None]] = []
        end, strictest = 0, 1

        def pad(start: int, alignment: int) -> None:
            if align_up(end, alignment) < start:
                gap = start - end
                words = end % 4 == gap % 4 == 0
                fields.append((array(gap // 4, i32) if words else array(gap, i8), None))

        offsets = self.layout.field_offsets(old)
        for index, field in enumerate(map(self.type_for, old.fields)):
            alignment = 1 if old.packed else self.layout.alignment(field)
            pad(offsets[index], alignment)
            fields.append((field, index))
            end, strictest = offsets[index] + self.layout.size(field), max(strictest, alignment)
        pad(self.layout.size(old), strictest)
        return fields

    def constant_for(self, constant: Constant) -> Constant:
        old, new = constant.type, self.type_for(constant.type)
        if new is old:
            return constant
        if constant == zero(old):
            return zero(new)
        if isinstance(constant, Symbol) and constant.text in ("poison", "undef"):
            return Symbol(new, constant.text)
        if old.count:
            return self._array_of_lanes(constant, new)
        assert isinstance(constant, Items)
        items = [self.constant_for(item) for item in constant.items]
        if isinstance(old, StructType):
            items = [zero(t) if n is None else items[n] for t, n in self._padded_fields(old)]
        return Items(new, items)

    def _array_of_lanes(self, vector: Constant, new: Type) -> Constant:
        assert isinstance(new, ArrayType)
        if (lanes := lanes_of(vector)) is None:
            raise LanefitError(f"a global's {vector.type} is a constant expression")
        if new.item is vector.type.element:
            return Items(new, [*lanes, *[zero(new.item)] * (new.length - len(lanes))])
        bits = sum((number(lane) or 0) << n * vector.type.bits for n, lane in enumerate(lanes))
        return Items(new, (Number(i8, byte) for byte in bits.to_bytes(new.length, "little")))


def constant_address(scanner: Scanner) -> Instruction:
    """Reads the operands of a constant getelementptr, and its closing parenthesis."""
    subject, operands = scanner.type(), []
    while scanner.accept(", "):
        operands.append(scanner.typed_constant())
    scanner.expect(")")
    address = Instruction("getelementptr", operands[0].type, operands)
    address.subject = subject
    return address


def as_instruction(pointer: Value, module: Module) -> Value:
    """A constant getelementptr as a detached instruction; any other pointer as it is."""
    if isinstance(pointer, Symbol) and (head := _ADDRESS.match(pointer.text)):
        return constant_address(module.scanner(pointer.text[head.end() :]))
    return pointer


def byte_steps(pointer: Value, layout: DataLayout) -> list[tuple[Value, int]] | None:
    """A getelementptr's indices with their steps in bytes; overlong ones are cut, as it does."""
    if not isinstance(pointer, Instruction) or pointer.op != "getelementptr":
        return None
    (base, *indices), longest = pointer.operands, layout.index_type(pointer.type)
    for n, index in enumerate(indices):
        if index.type.bits > longest.bits:
            known = isinstance(index, Number) and Number(longest, index.value)
            indices[n] = known or build.resize(index, longest.bits)
    return steps_of(pointer.remade(pointer.type, [base, *indices]), layout)


def global_types(module: Module, storage: Storage) -> dict[str, Type]:
    """By the name of each global, what it holds once the module is retyped."""
    heads = module.lines(rf"(@{NAME}) = (?:[\w()]+ )*?(?:global|constant) (.*)")
    return {head[1]: storage.type_for(module.scanner(head[2]).type()) for head in heads}


def retype_module(module: Module, target: Target) -> None:
    storage = Storage(target, module.data_layout)

    def byte_address(scanner: Scanner) -> str | None:
        address = constant_address(scanner)
        subject = address.subject
        assert subject
        if not storage.is_unfit(subject) or any(x.type.count for x in address.operands):
            return None
        _spell_out(address, storage.layout)
        base, at = address.operands
        if not isinstance(base, Constant):
            raise LanefitError(f"an index into {subject} is a constant expression")
        return f"i8, {base.type} {write_constant(base)}, i64 {write_constant(at)})"

    def pointee(scanner: Scanner) -> str | None:
        return storage.type_for(scanner.type()).text

    def variable(scanner: Scanner) -> str | None:
        if not storage.is_unfit(old := scanner.type()):
            return None
        text, line = storage.type_for(old).text, scanner.text[scanner.at :].partition("\n")[0]
        if scanner.text.endswith("alias ", 0, scanner.at - len(old.text)):
            return text
        if not line.startswith(" #") and scanner.accept(" "):
            text += f" {write_constant(storage.constant_for(scanner.constant(old)))}"
        return (
            text
            if re.search(r", align \d", line)
            else f"{text}, align {storage.layout.alignment(old)}"
        )

    for n, part in enumerate(module.parts):
        text = part.text if isinstance(part, Definition) else part
        for head, edit_ in ((_ADDRESS, byte_address), (_POINTEE, pointee), (_GLOBAL, variable)):
            text = _edited(text, head, edit_, module)
        if isinstance(part, Definition):
            part.text = text
        else:
            module.parts[n] = text


def _edited(
    text: str, head: re.Pattern[str], edit_: Callable[[Scanner], str | None], module: Module
) -> str:
    """Replaces what `edit_` reads after each head. Inner ones go first, and strings are skipped."""
    outside_strings = re.compile(rf'({head.pattern})|"[^"]*"', head.flags)
    starts = [match.end() for match in outside_strings.finditer(text) if match[1]]
    for start in reversed(starts):
        scanner = module.scanner(text)
        scanner.at = start
        if (replacement := edit_(scanner)) is not None:
            text = text[:start] + replacement + text[scanner.at :]
    return text


def retype_slots(function: Function, target: Target) -> None:
    storage = Storage(target, function.data_layout)
    for inst in function.instructions():
        if inst.op == "alloca" and inst.subject:
            if inst.operands and (count := number(inst.operands[0])):
                inst.subject, inst.operands = array(count, inst.subject), []
            inst.subject = storage.type_for(inst.subject)


def retype_addresses(function: Function, target: Target) -> None:
    """Indices stay right in arrays. In a struct, padding moves them, so its steps are spelt out."""
    storage = Storage(target, function.data_layout)
    for block in function.blocks:
        instructions, block.instructions = block.instructions, []
        for inst in instructions:
            if inst.op == "getelementptr" and inst.subject and storage.is_unfit(inst.subject):
                if not _keeps_indices(inst.subject, len(inst.operands) - 2, storage):
                    _spell_out(inst, storage.layout)
                    edit.place(inst.operands[0], block, inst)
                else:
                    inst.subject = storage.type_for(inst.subject)
            block.append(inst)


def _keeps_indices(type_: Type, depth: int, storage: Storage) -> bool:
    while depth and isinstance(type_, ArrayType):
        type_, depth = type_.item, depth - 1
    return not depth or (bool(type_.count) and storage.has_own_bytes(type_))


def _spell_out(address: Instruction, layout: DataLayout) -> None:
    pointer, at = address.operands[0], 0
    for index, scale in byte_steps(address, layout) or ():
        if isinstance(index, Number):
            at += index.signed * scale
        else:
            pointer = build.offset(pointer, index, array(scale, i8))
    address.subject, address.operands, address.flags = i8, [pointer, Number(i64, at)], ()
