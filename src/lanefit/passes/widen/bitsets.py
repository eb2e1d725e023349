"""Takes a set of bits by bytes, whatever words it is kept in.

words[i / 64] >> i % 64 & 1   =   bytes[i / 8] >> i % 8 & 1

A counter then has a short period, and other indices look up a table of narrow lanes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lanefit.analysis.flow import Loop
from lanefit.analysis.ranges import fits_in
from lanefit.ir import build, traits
from lanefit.ir.constants import number, signed_number
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import i8, is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.loops.toolkit import Users
from lanefit.passes.widen.graph import is_inside, sources

# What is done instead of an instruction. The last of them has its value, if that is still used.
StandIns = dict[Value, list[Instruction]]
_EXTENSIONS = ("zext", "sext")
_DEEPEST = 4  # operations between a word and what is stored for it


class _Bytes(NamedTuple):
    """A word that is computed from the loaded one."""

    own: Value  # the byte that has the bit
    rest: tuple[int, int]  # each bit of its other bytes, where the loaded one has a 0 and a 1


def by_bytes(loop: Loop, layout: DataLayout, users: Users) -> StandIns:
    found: StandIns = {}
    code = [inst for block in loop.blocks for inst in block.instructions]
    for position, inst in enumerate(() if layout.big_endian else code):
        if (place := _divided_place(inst)) and loop.defines(place):
            found |= _Word(inst, place, users).stand_ins(code[position + 1 :])
    return found


def _divided_place(load: Instruction) -> Value | None:
    """The `i` of `words[i / 64]`. The quotient may be extended, or cut to its low bits."""
    if load.op != "load" or load.type.count or not load.type.is_int:
        return None
    address, bits = load.operands[0], load.type.bits
    if bits not in (16, 32, 64) or address.op != "getelementptr" or len(address.operands) != 2:
        return None
    assert isinstance(address, Instruction)
    index = address.operands[1]
    is_cut = index.op == "and" and is_power_of_two((number(index.operands[1]) or 2) + 1)
    index = index.operands[0] if is_cut or index.op in _EXTENSIONS else index
    is_quotient = index.op == "lshr" and number(index.operands[1]) == bits.bit_length() - 1
    return index.operands[0] if is_quotient and address.subject is load.type else None


class _Word:
    """A load of the word that has the bit at `place`."""

    def __init__(self, word: Instruction, place: Value, users: Users) -> None:
        self._word, self._place, self._users = word, place, users
        base, index = word.operands[0].operands
        offset = build.resize(place >> 3, max(index.type.bits, 32))
        if index.op == "and" and (mask := number(index.operands[1])) is not None:
            offset &= (mask + 1) * word.type.bits // 8 - 1
        self._address, self._shift = build.offset(base, offset), build.resize(place & 7, 8)
        self._byte = build.load(i8, self._address, 1)

    def stand_ins(self, later: list[Instruction]) -> StandIns:
        """Nothing, unless that one bit is all that the loop wants of the word."""
        is_set = build.compare("ne", self._byte & Number(i8, 1) << self._shift, 0)
        tests = (each for each in self._uses(self._word) if self._is_a_test(each))
        new: dict[Value, Value] = {x: build.resize(is_set, x.type.bits) for x in tests}
        for store in filter(traits.may_write, later):
            # A store to the word would undo any other write to it since the load.
            is_own = store.op == "store" and store.operands[1] is self._word.operands[0]
            stored = self._bytes(store.operands[0]) if is_own else None
            if not stored or stored.rest != (0, 1):
                break
            new[store] = build.store(stored.own, self._address, 1)

        @cache
        def is_unused(value: Value, depth: int = 0) -> bool:
            return depth <= _DEEPEST and all(
                each in new or (self._is_idle(each, later) and is_unused(each, depth + 1))
                for each in self._uses(value)
            )

        if not (new and is_unused(self._word) and all(each in later for each in new)):
            return {}
        loading = _new_in(self._byte)
        rest = {old: [x for x in _new_in(value) if x not in loading] for old, value in new.items()}
        return {self._word: loading, **rest}

    @staticmethod
    def _is_idle(inst: Instruction, later: list[Instruction]) -> bool:
        return traits.is_pure(inst) and not traits.may_trap(inst) and inst in later

    def _bytes(self, value: Value, depth: int = _DEEPEST) -> _Bytes | None:
        if value is self._word:
            return _Bytes(self._byte, (0, 1))
        if (constant := signed_number(value)) in (0, -1):
            return _Bytes(Number(i8, constant), (constant & 1,) * 2)
        if bit := self._shifted_bit(value):
            return _Bytes(build.resize(bit, 8) << self._shift, (0, 0))
        is_rotated = value.op == "llvm.fshl" and self._is_remainder(value.operands[2])
        if is_rotated and [*map(signed_number, value.operands[:2])] == [-2, -2]:
            return _Bytes(~(Number(i8, 1) << self._shift), (1, 1))
        if not depth or value.op not in ("and", "or", "xor", "select"):
            return None
        x, y = (self._bytes(each, depth - 1) for each in value.operands[-2:])
        if not (x and y):
            return None
        if value.op == "select":
            chosen = build.select(value.operands[0], x.own, y.own)
            return _Bytes(chosen, x.rest) if x.rest == y.rest else None
        logic = getattr(int, f"__{value.op}__")
        return _Bytes(x.own.combine(value.op, y.own), (*map(logic, x.rest, y.rest),))

    def _shifted_bit(self, value: Value) -> Value | None:
        """The `b` of `b << i % 64`, if that is 0 or 1."""
        is_shift = value.op == "shl" and self._is_remainder(value.operands[1])
        return (
            value.operands[0] if is_shift and fits_in(value.operands[0], 1, signed=False) else None
        )

    def _is_remainder(self, shift: Value) -> bool:
        """A rotation takes the remainder itself, and a longer shift would be poison."""
        shift = _uncast(shift)
        is_cut = shift.op == "and" and number(shift.operands[1]) == self._word.type.bits - 1
        return _uncast(shift.operands[0] if is_cut else shift) is _uncast(self._place)

    def _is_a_test(self, use: Instruction) -> bool:
        """Whether only the lowest bit of `word >> n` counts, or whether `word & 1 << n` is 0."""
        if use.op == "lshr" and use.operands[0] is self._word:
            is_own = self._is_remainder(use.operands[1])
            return is_own and all(self._takes_lowest_bit(use))
        bit = use.op == "and" and self._shifted_bit(use.operands[use.operands[0] is self._word])
        return bool(bit and number(bit) == 1) and all(
            each.op == "icmp" and each.predicate in ("eq", "ne") and number(each.operands[1]) == 0
            for each in self._uses(use)
        )

    def _takes_lowest_bit(self, value: Value) -> Iterator[bool]:
        for use in self._uses(value):
            if use.op == "trunc" and use.type.bits > 1:
                yield from self._takes_lowest_bit(use)
            else:
                yield use.op == "trunc" or (use.op == "and" and number(use.operands[1]) == 1)

    def _uses(self, value: Value) -> list[Instruction]:
        return [each for each in self._users.get(value, ()) if each.op != "#dbg"]


def _new_in(value: Value) -> list[Instruction]:
    return [x for x in sources([value]) if isinstance(x, Instruction) and is_inside(x)]


def _uncast(value: Value) -> Value:
    """A value with the same lowest byte."""
    while (
        value.op in (*_EXTENSIONS, "trunc")
        and min(value.type.bits, value.operands[0].type.bits) >= 8
    ):
        value = value.operands[0]
    return value
