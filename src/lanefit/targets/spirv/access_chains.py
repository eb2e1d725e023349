"""A shader has no pointer casts: an access names a member of a variable, and has its type.

Each address is traced back to its variable, as a sum of bytes, and spelt again as a path through
the variable's type. An access that meets other types there is cut or recast until it matches.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import partial
from math import gcd
from typing import NoReturn

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.errors import LanefitError
from lanefit.ir import build
from lanefit.ir.build import as_integers, bitcast, resize
from lanefit.ir.constants import item_of, number, zero
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.function import Function
from lanefit.ir.pieces import join
from lanefit.ir.types import (
    ArrayType,
    PointerType,
    StructType,
    Type,
    array,
    i1,
    i8,
    i32,
    integer,
    member,
    member_count,
)
from lanefit.ir.values import Instruction, Items, Number, Value
from lanefit.passes.expand.arithmetic import COMPOSITES
from lanefit.passes.normalize import algebra
from lanefit.passes.select import scalarizing
from lanefit.rules.rewriter import DONE, Rewriter
from lanefit.targets.spirv import volatile
from lanefit.targets.spirv.pointers import Variables, count_pointer_phis, holds_struct
from lanefit.targets.target import Target

_RULES = (
    algebra.RULES + scalarizing.RULES.only(["extractelement"]) + COMPOSITES.only(["extractvalue"])
)
_BLOCK_MOVES = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
_LONGEST_MOVE = 4096  # bytes
_ATOMIC = ("ordered.load", "ordered.store", "atomicrmw", "cmpxchg")
_UNSHARED_SPACES = (0, 10)  # the Function and Private storage classes
Terms = tuple[tuple[Value, int], ...]  # 32-bit indices, each with the bytes that one step moves


@dataclass(frozen=True)
class _Place:
    """A distance from the start of one member of a variable."""

    variable: Value
    declared: Type
    path: tuple[Value, ...]
    type: Type  # of the member that the path leads to
    terms: Terms
    offset: int

    def __add__(self, distance: int) -> _Place:
        return replace(self, offset=self.offset + distance)

    def address(self) -> Value:
        if not self.path:
            return self.variable
        operands = [self.variable, build.word(0), *self.path]
        address = Instruction("getelementptr", self.variable.type, operands)
        address.subject = self.declared
        return address


def _total(terms: Terms, constant: int, unit: int) -> Value:
    parts = [index * (scale // unit) for index, scale in terms]
    return build.tree(Value.__add__, [*parts, build.word(constant)])


class _Chains(Rewriter):
    def __init__(self, function: Function, target: Target, variables: Variables) -> None:
        super().__init__(function, target, _RULES)
        self._variables = variables

    def visit(self, inst: Instruction) -> None:
        inst.operands = [each.resolved() for each in inst.operands]
        access = volatile.as_plain(inst) or inst
        if inst.block and access.op in ("load", "store") and self._is_traced(pointer_of(access)):
            self.replace(inst, self._follow(access))
        elif inst.op in _BLOCK_MOVES and (words := self._moved_words(inst)):
            self.replace(inst, self._follow(build.store(words, inst.operands[0], 1)))
        else:
            if inst.op in _ATOMIC and inst.block:
                self._readdress(inst)
            super().visit(inst)

    @property
    def _is_volatile(self) -> bool:
        return bool(volatile.as_plain(self.origin))

    def _is_traced(self, pointer: Value) -> bool:
        return bool(self._variables.behind(pointer))

    def _follow(self, access: Instruction) -> Value:
        return self.emit(self._through(access, pointer_of(access), (), 0))

    def _moved_words(self, call: Instruction) -> Value | None:
        """What a short memcpy, memmove or memset of constants stores."""
        destination, source, length, is_volatile = call.operands
        size = number(length) or 0
        if not (0 < size <= _LONGEST_MOVE and self._is_traced(destination)) or number(is_volatile):
            return None
        words = array(size, i8) if size % 4 else array(size // 4, i32)
        if isinstance(source, Number):
            return Items(words, [Number(words.item, source.value * 0x01010101)] * words.length)
        if source.type.is_pointer and self._is_traced(source):
            return self._follow(build.load(words, source, 1))
        return None

    def _readdress(self, atomic: Instruction) -> None:
        """An atomic access cannot be cut, so only a member of its own type will do."""
        position = int(atomic.op == "ordered.store")
        type_ = atomic.type if atomic.op == "ordered.load" else atomic.operands[1 - position].type
        base, terms, offset = self._traced(atomic.operands[position], (), 0)
        if declared := self._variables.declared_type(base):
            found = self._descend(_Place(base, declared, (), declared, terms, offset), type_)
            if found.type is type_ and not (found.terms or found.offset):
                atomic.operands[position] = self.emit(found.address())

    def _traced(self, pointer: Value, terms: Terms, offset: int) -> tuple[Value, Terms, int]:
        base, steps = self._variables.unwound(pointer)
        for index, scale in steps:
            if isinstance(index, Number):
                offset += index.signed * scale
            elif scale:
                terms += ((self.emit(resize(index, 32, signed=True)), scale),)
        return base, terms, offset

    def _through(self, inst: Instruction, pointer: Value, terms: Terms, offset: int) -> Value:
        """The access, at a distance from a pointer. A choice of pointers becomes a branch."""
        base, terms, offset = self._traced(pointer, terms, offset)
        if declared := self._variables.declared_type(base):
            return self._access(inst, _Place(base, declared, (), declared, terms, offset))
        condition, *arms = base.operands
        taken, otherwise = (partial(self._through, inst, arm, terms, offset) for arm in arms)
        return self.branch(condition, taken, otherwise)

    def _refuse(self, inst: Instruction, place: _Place, why: str = "") -> NoReturn:
        raise LanefitError(
            f"in @{self.function.name}, a shader cannot {inst.op} {accessed_value(inst).type}"
            f" at this place in {place.declared}{why}"
        )

    def _descend(self, place: _Place, wanted: Type) -> _Place:
        """Down to a member of the wanted type that starts right there, or else to a scalar."""
        while place.type is not wanted or place.terms or place.offset:
            if isinstance(place.type, StructType) and place.type.fields:
                starts = self.data_layout.field_offsets(place.type)[:-1]
                n = max(0, bisect_right(starts, place.offset) - 1)
                place = replace(place, path=(*place.path, build.word(n)), type=place.type.fields[n])
                place += -starts[n]
            elif isinstance(place.type, ArrayType) or place.type.count:
                place = self._into_item(place)
            else:
                break
        return place

    def _into_item(self, place: _Place) -> _Place:
        """Steps that are not whole items belong to a struct's own arrays, or need a division."""
        outer = place.type
        item, length = (
            (outer.item, outer.length)
            if isinstance(outer, ArrayType)
            else (outer.element, outer.count)
        )
        size = max(1, self.data_layout.size(item))
        whole = tuple(term for term in place.terms if term[1] % size == 0)
        terms = tuple(term for term in place.terms if term[1] % size)
        items, offset = divmod(place.offset, size)
        if length and not place.terms and items >= length:  # in the padding after it
            items, offset = length - 1, offset + size
        index = _total(whole, items, size)
        if terms and not holds_struct(item):
            unit = gcd(size, *(scale for _, scale in terms))
            units = self.emit(_total(place.terms, place.offset // unit, unit))
            index = units.combine("udiv", size // unit)
            terms, offset = ((units.combine("urem", size // unit), unit),), place.offset % unit
        return _Place(place.variable, place.declared, (*place.path, index), item, terms, offset)

    def _access(self, inst: Instruction, place: _Place) -> Value:
        """What a load gives, or DONE for a store."""
        type_, stored = accessed_value(inst).type, inst.operands[0] if inst.op == "store" else None
        found = self._descend(place, type_)
        if found.type is type_ and not (found.terms or found.offset):
            return self._remade(inst, found, stored, 0)
        if type_.members():
            return self._members(inst, place, stored)
        if type_ is i1:  # a byte
            byte = self._scalar(inst, place, i8, stored and resize(stored, 8), 0)
            return DONE if stored else resize(byte, 1)
        if type_.bits < 8:
            self._refuse(inst, place)
        if not type_.count:
            return self._scalar(inst, place, type_, stored, 0)
        lanes = [
            self._scalar(
                inst, place, type_.element, stored and build.extract(stored, n), n * type_.bits // 8
            )
            for n in range(type_.count)
        ]
        return DONE if stored else join(type_, lanes, inst)

    def _members(self, inst: Instruction, place: _Place, stored: Value | None) -> Value:
        type_, results = accessed_value(inst).type, []
        for n in range(member_count(type_)):
            at = self.data_layout.member_offset(type_, n)
            if stored:
                part = build.store_part(
                    inst, item_of(stored, n) or build.extract_value(stored, n), at
                )
            else:
                part = build.load_part(inst, member(type_, n), at)
            results.append(self._access(part, place + at))
        return DONE if stored else build.aggregate_of(type_, results)

    def _remade(self, inst: Instruction, place: _Place, stored: Value | None, at: int) -> Value:
        if stored:
            access = build.store(stored, place.address(), alignment_at(inst.align, at))
        else:
            access = build.load(place.type, place.address(), alignment_at(inst.align, at))
        if place.terms or place.offset:  # it starts before the lane that it is for
            access.align = 1
        else:
            access.name, access.metadata = inst.name, inst.remade(inst.type, ()).metadata
        return self.emit(volatile.make_volatile(access) if self._is_volatile else access)

    def _scalar(
        self, inst: Instruction, start: _Place, type_: Type, stored: Value | None, at: int
    ) -> Value:
        """The part of an access that is `at` bytes into it."""
        place, size = self._descend(start + at, type_), type_.bits // 8
        room = self.data_layout.store_size(place.type)
        is_aligned = all(scale % size == 0 for _, scale in place.terms) and place.offset % size == 0
        if not place.terms and place.offset >= room:  # padding, which nothing else can reach
            return DONE if stored else zero(type_)
        if place.type.bits < 8 or any(scale >= room for _, scale in place.terms):
            self._refuse(inst, place)
        if place.offset + size > room or (place.terms and not is_aligned):
            half = integer(type_.bits // 2)
            parts = [
                self._scalar(
                    inst,
                    start,
                    half,
                    stored and resize(as_integers(stored) >> n * half.bits, half.bits),
                    at + n * size // 2,
                )
                for n in (0, 1)
            ]
            if stored:
                return DONE
            low, high = (resize(part, type_.bits) for part in parts)
            return bitcast(low | high << half.bits, type_)
        if size == room:
            result = self._remade(inst, place, stored and bitcast(stored, place.type), at)
            return DONE if stored else bitcast(result, type_)
        return self._field(inst, place, type_, stored, at)

    def _field(
        self, inst: Instruction, place: _Place, type_: Type, stored: Value | None, at: int
    ) -> Value:
        """Part of a wider scalar. Storing it writes the rest again, which none else may see."""
        space = place.variable.type
        assert isinstance(space, PointerType)
        if stored and space.space not in _UNSHARED_SPACES:
            self._refuse(inst, place, ": other invocations may write the rest of the word")
        bits = place.type.bits
        shift = self.emit(resize(_total(place.terms, place.offset, 1) * 8, bits))
        word = as_integers(self._remade(inst, place, None, at))
        if not stored:
            return bitcast(resize(word >> shift, type_.bits), type_)
        field = resize(as_integers(build.freeze(stored)), bits) << shift
        others = build.freeze(word) & ~(Number(word.type, (1 << type_.bits) - 1) << shift)
        self._remade(inst, place, bitcast(others | field, place.type), at)
        return DONE


def follow_declared_types(function: Function, target: Target) -> None:
    variables = Variables(function.module, target)
    count_pointer_phis(function, variables)
    _Chains(function, target, variables).run()
