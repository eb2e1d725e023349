"""Sizes, alignments and byte order, from a module's `target datalayout`."""

from __future__ import annotations

from lanefit.ir.types import (
    ArrayType,
    IntType,
    PointerType,
    StructType,
    Type,
    ceil_power_of_two,
    integer,
)

_DEFAULTS = "e-p:64:64-i1:8-i8:8-i16:16-i32:32-i64:32-f16:16-f32:32-f64:64-f128:128-v64:64-v128:128"


class DataLayout:
    def __init__(self, text: str = "") -> None:
        self.big_endian = False
        self.stack_space = 0
        self._pointers: dict[int, tuple[int, int, int]] = {}  # bits, alignment, index bits
        self._alignments: dict[str, dict[int, int]] = {"i": {}, "f": {}, "v": {}}
        self._aggregate_alignment = 1
        self._sizes: dict[Type, int] = {}
        for entry in f"{_DEFAULTS}-{text}".split("-"):
            self._read(*entry.split(":"))

    def _read(self, head: str, *fields: str) -> None:
        kind, number = head[:1], int("".join(filter(str.isdigit, head)) or 0)
        if head in ("e", "E"):
            self.big_endian = head == "E"
        elif kind == "A":
            self.stack_space = number
        elif kind == "a":
            self._aggregate_alignment = max(1, int(fields[0]) // 8)
        elif kind == "p":
            index_bits = fields[3] if len(fields) > 3 else fields[0]
            self._pointers[number] = int(fields[0]), int(fields[1]) // 8, int(index_bits)
        elif kind in self._alignments:
            self._alignments[kind][number] = int(fields[0]) // 8

    def _pointer(self, type_: Type) -> tuple[int, int, int]:
        assert isinstance(type_.element, PointerType)
        return self._pointers.get(type_.element.space, self._pointers[0])

    def index_type(self, pointer: Type) -> IntType:
        return integer(self._pointer(pointer)[2])

    def lane_bits(self, type_: Type) -> int:
        """The width of a scalar, or of one lane."""
        return self._pointer(type_)[0] if type_.is_pointer else type_.bits

    def bits(self, type_: Type) -> int:
        """The width of a scalar or a whole vector."""
        return self.lane_bits(type_) * (type_.count or 1)

    def store_size(self, type_: Type) -> int:
        """The bytes that a store writes; 0 for a type without a fixed size."""
        if isinstance(type_, ArrayType):
            return type_.length * self.size(type_.item)
        if isinstance(type_, StructType):
            return align_up(self.field_offsets(type_)[-1], self.alignment(type_))
        return (self.bits(type_) + 7) // 8

    def size(self, type_: Type) -> int:
        """The distance between two items of an array."""
        if type_ not in self._sizes:
            self._sizes[type_] = align_up(self.store_size(type_), self.alignment(type_))
        return self._sizes[type_]

    def alignment(self, type_: Type) -> int:
        if isinstance(type_, ArrayType):
            return self.alignment(type_.item)
        if isinstance(type_, StructType):
            fields = map(self.alignment, type_.fields)
            return 1 if type_.packed else max([self._aggregate_alignment, *fields])
        if isinstance(type_, PointerType):
            return self._pointer(type_)[1]
        bits = self.bits(type_)
        if isinstance(type_, IntType):
            known = self._alignments["i"]
            if bits not in known:  # it takes that of the next wider integer, or of the widest
                bits = min((width for width in known if width >= bits), default=max(known))
            return known[bits]
        natural = ceil_power_of_two(max(1, (bits + 7) // 8))
        return self._alignments["v" if type_.count else "f"].get(bits, natural)

    def field_offsets(self, struct: StructType) -> list[int]:
        """Where each field starts, then where the last one ends."""
        offsets, end = [], 0
        for field in struct.fields:
            offsets.append(align_up(end, 1 if struct.packed else self.alignment(field)))
            end = offsets[-1] + self.size(field)
        return [*offsets, end]

    def member_offset(self, aggregate: Type, index: int) -> int:
        if isinstance(aggregate, StructType):
            return self.field_offsets(aggregate)[index]
        return index * self.size(aggregate.members()[0])


def align_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def alignment_at(alignment: int, offset: int) -> int:
    """What is known of an address `offset` bytes past one with that alignment."""
    combined = max(alignment, 1) | abs(offset)
    return combined & -combined
