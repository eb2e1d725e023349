"""Run-time values. A scalar is a vector of one lane, and an aggregate is a tuple."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lanefit.ir.types import Type

Array: TypeAlias = NDArray[Any]


class Lanes:
    """The bits of each lane, unsigned: uint64 up to 64 bits, and Python integers above.

    Where `slack` is not zero a float may be any that lies nearer than that, and a NaN any NaN.
    `poison` and `slack` are None if no lane has any. The arrays are never changed.
    """

    __slots__ = ("bits", "poison", "slack", "type")

    def __init__(
        self, type_: Type, bits: Array, poison: Array | None = None, slack: Array | None = None
    ) -> None:
        self.type, self.bits, self.poison, self.slack = type_, bits, poison, slack

    def __len__(self) -> int:
        return len(self.bits)

    def __repr__(self) -> str:
        return f"{self.type} {self.numbers()}"

    def numbers(self) -> list[int | None]:
        """The bits of each lane, or None for poison."""
        pairs = zip(self.bits.tolist(), self.poisoned().tolist(), strict=True)
        return [None if poison else bits for bits, poison in pairs]

    def poisoned(self) -> Array:
        return np.zeros(len(self.bits), bool) if self.poison is None else self.poison

    def slacks(self) -> Array:
        return np.zeros(len(self.bits)) if self.slack is None else self.slack

    def spoiled(self, where: Array | None) -> Lanes:
        """With these lanes poison too."""
        if where is None or not np.count_nonzero(where):
            return self
        return Lanes(self.type, self.bits, self.poisoned() | where, self.slack)

    def pick(self, type_: Type, places: Array | slice) -> Lanes:
        poison = None if self.poison is None else some(self.poison[places])
        slack = None if self.slack is None else some(self.slack[places])
        return Lanes(type_, self.bits[places], poison, slack)

    def signed(self) -> Array:
        width = self.type.bits
        if width > 64:
            return np.asarray(self.bits - (self.bits >> width - 1 << width))
        return (self.bits << 64 - width).view(np.int64) >> 64 - width

    def whole(self, signed: bool, room: int) -> Array:
        """The lanes as numbers on which arithmetic is exact up to `room` bits and a sign."""
        numbers = self.signed() if signed else self.bits
        return numbers.astype(np.int64 if room < 64 else object, copy=False)


Datum: TypeAlias = Lanes | tuple["Datum", ...]


def some(array: Array) -> Array | None:
    return array if np.count_nonzero(array) else None


def storage(width: int) -> Any:
    return np.uint64 if width <= 64 else object


def wrapped(numbers: Array, width: int) -> Array:
    """Any integers, modulo two to the width, as lanes hold them."""
    mask = (1 << width) - 1
    if width > 64 or numbers.dtype == object:
        return np.asarray(numbers.astype(object) & mask, storage(width))
    return numbers.astype(np.uint64, copy=False) & np.uint64(mask)


def any_poison(operands: Sequence[Lanes], count: int) -> Array | None:
    """The lanes in which some operand is poison; a scalar counts for every lane."""
    poison = None
    for operand in operands:
        if operand.poison is not None:
            poison = operand.poison if poison is None else poison | operand.poison
    return poison if poison is None or len(poison) == count else np.repeat(poison, count)


def integers(type_: Type, numbers: Array, *operands: Lanes) -> Lanes:
    """The result of a lane-wise operation, poison wherever an operand is."""
    return Lanes(type_, wrapped(numbers, type_.bits), any_poison(operands, len(numbers)))


def splat(type_: Type, bits: int) -> Lanes:
    return Lanes(type_, np.full(type_.count or 1, bits, storage(type_.bits)))


def all_poison(type_: Type) -> Lanes:
    return Lanes(type_, splat(type_, 0).bits, np.ones(type_.count or 1, bool))


def joined(type_: Type, parts: Sequence[Lanes]) -> Lanes:
    result = Lanes(type_, np.concatenate([part.bits for part in parts]))
    if any(part.poison is not None for part in parts):
        result.poison = np.concatenate([part.poisoned() for part in parts])
    if any(part.slack is not None for part in parts):
        result.slack = np.concatenate([part.slacks() for part in parts])
    return result


def blended(where: Array, chosen: Lanes, other: Lanes) -> Lanes:
    result = Lanes(other.type, np.where(where, chosen.bits, other.bits))
    if chosen.poison is not None or other.poison is not None:
        result.poison = some(np.where(where, chosen.poisoned(), other.poisoned()))
    if chosen.slack is not None or other.slack is not None:
        result.slack = some(np.where(where, chosen.slacks(), other.slacks()))
    return result


def bit_matrix(bits: Array, width: int) -> Array:
    """A row of zeros and ones for each lane, lowest bit first."""
    if width <= 64:
        rows = bits.astype("<u8").view(np.uint8)
    else:
        size = (width + 7) // 8
        rows = np.frombuffer(b"".join(n.to_bytes(size, "little") for n in bits), np.uint8)
    return np.unpackbits(rows.reshape(len(bits), -1), axis=1, count=width, bitorder="little")


def from_bit_matrix(matrix: Array) -> Array:
    rows = np.packbits(matrix, axis=1, bitorder="little")
    if matrix.shape[1] > 64:
        return np.array([int.from_bytes(row.tobytes(), "little") for row in rows], object)
    words = np.zeros((len(rows), 8), np.uint8)
    words[:, : rows.shape[1]] = rows
    return words.view("<u8")[:, 0].astype(np.uint64)


_WORDS = {bits: np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)}


def packed(bits: Array, width: int, big_endian: bool = False) -> Array:
    """The bytes that a store of these lanes writes; bits left over in a byte are zero."""
    if big_endian:  # one long integer with the first lane on top, written top byte first
        return packed(bits[::-1], width)[::-1].copy()
    if width in _WORDS:
        return bits.astype(_WORDS[width]).view(np.uint8)
    return np.packbits(bit_matrix(bits, width).ravel(), bitorder="little")


def unpacked(data: Array, width: int, count: int, big_endian: bool = False) -> Array:
    if big_endian:
        return unpacked(data[::-1].copy(), width, count)[::-1]
    if width in _WORDS:
        return data.view(_WORDS[width]).astype(np.uint64)
    matrix = np.unpackbits(data, count=width * count, bitorder="little")
    return from_bit_matrix(matrix.reshape(count, width))


def packed_flags(flags: Array, width: int, big_endian: bool = False) -> Array:
    """Bytes in which all the bits of each flagged lane are set."""
    if width % 8 == 0:
        return np.repeat(flags.view(np.uint8) * np.uint8(255), width // 8)
    return packed(wrapped(-flags.astype(np.int64), width), width, big_endian)
