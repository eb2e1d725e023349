"""A shader has no pointer casts: an access names a member of a variable, and has its type.

Each address is traced back to its variable, as a sum of bytes, and spelt again as a path through
the variable's type. An access that meets other types there is cut or recast until it matches.

LLVM's optimizer turns `s.table[i - 1]` into a byte offset that lies in the member before `table`.
So unless an address names its member, the member is found at run time.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import gcd
from typing import NoReturn

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.analysis.ranges import signed_range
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
    # How much of the offset was added to an address that names its members. None if none does.
    drift: int | None

    def __add__(self, distance: int) -> _Place:
        drift = None if self.drift is None else self.drift + distance
        return replace(self, offset=self.offset + distance, drift=drift)

    def stays_in(self, part_at: Callable[[int], int]) -> bool:
        """Whether it is in the part that its address names, and so its indices are too."""
        return self.drift is not None and part_at(self.offset - self.drift) == part_at(self.offset)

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


def _has_scalar(type_: Type, bits: int) -> bool:
    return type_.bits == bits or any(_has_scalar(each, bits) for each in type_.members())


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
        elif inst.op in _ATOMIC and inst.block and (readdressed := self._readdressed(inst)):
            self.replace(inst, readdressed)
        else:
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

    def _readdressed(self, atomic: Instruction) -> Value | None:
        """An atomic access cannot be cut, so only a member of its own type will do."""
        position = int(atomic.op == "ordered.store")
        type_ = atomic.type if atomic.op == "ordered.load" else atomic.operands[1 - position].type
        pointer = atomic.operands[position]
        base, terms, offset = self._traced(pointer, (), 0)
        if not (declared := self._variables.declared_type(base)):
            return None

        def access(found: _Place) -> Value:
            if found.type is not type_ or found.terms or found.offset:
                raise LanefitError(
                    f"in @{self.function.name}, a shader cannot reach an atomic {type_}"
                    f" at this place in {declared}"
                )
            copy = atomic.clone()
            copy.operands[position] = found.address()
            return self.emit(copy)

        drift = self._variables.drift(pointer)
        place = _Place(base, declared, (), declared, terms, offset, drift)
        return self._in_any_member(place, type_, access, is_exact=True)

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
        drift = None if terms or offset else self._variables.drift(pointer)
        base, terms, offset = self._traced(pointer, terms, offset)
        if declared := self._variables.declared_type(base):
            place = _Place(base, declared, (), declared, terms, offset, drift)
            return self._access(inst, self._aligned(place, inst.align))
        condition, *arms = base.operands
        taken, otherwise = (partial(self._through, inst, arm, terms, offset) for arm in arms)
        return self.branch(condition, taken, otherwise)

    def _aligned(self, place: _Place, align: int) -> _Place:
        """An index may count bytes, and only the access tell that it steps over whole words."""
        unit = min(align, self.data_layout.alignment(place.declared))
        if all(scale % unit == 0 for _, scale in place.terms):
            return place
        units = build.ashr(_total(place.terms, place.offset, 1), unit.bit_length() - 1)
        return replace(place, terms=((self.emit(units), unit),), offset=0, drift=None)

    def _refuse(self, inst: Instruction, place: _Place, why: str = "") -> NoReturn:
        raise LanefitError(
            f"in @{self.function.name}, a shader cannot {inst.op} {accessed_value(inst).type}"
            f" at this place in {place.declared}{why}"
        )

    def _descend(self, place: _Place, wanted: Type) -> _Place:
        """Down to a member of the wanted type that starts right there, or else to a scalar,
        or to a struct whose member is known only at run time.
        """
        while place.type is not wanted or place.terms or place.offset:
            if self._has_open_member(place):
                break
            if isinstance(place.type, StructType) and place.type.fields:
                place = self._into_member(place, self._member_at(place.type, place.offset))
            elif isinstance(place.type, ArrayType) or place.type.count:
                place = self._into_item(place)
            else:
                break
        return place

    def _member_at(self, struct: StructType, offset: int) -> int:
        return max(0, bisect_right(self.data_layout.field_offsets(struct)[:-1], offset) - 1)

    def _has_open_member(self, place: _Place) -> bool:
        if not (isinstance(place.type, StructType) and place.type.fields and place.terms):
            return False
        return not place.stays_in(partial(self._member_at, place.type))

    def _into_member(self, place: _Place, n: int) -> _Place:
        offset = place.offset - self.data_layout.member_offset(place.type, n)
        path = *place.path, build.word(n)
        return replace(place, path=path, type=member(place.type, n), offset=offset)

    def _in_any_member(
        self, place: _Place, type_: Type, access: Callable[[_Place], Value], *, is_exact: bool
    ) -> Value:
        """Makes the access in whichever member the place turns out to be.

        An exact access, which cannot touch the rest of a word, skips members without such a scalar.
        """
        place = self._descend(place, type_)
        if not self._has_open_member(place):
            return access(place)
        struct = place.type
        assert isinstance(struct, StructType)
        unit = gcd(*(scale for _, scale in place.terms))
        units = self.emit(_total(place.terms, place.offset // unit, unit))
        path, offset = tuple(map(self.emit, place.path)), place.offset % unit
        place = replace(place, path=path, terms=((units, unit),), offset=offset, drift=None)
        low, high = signed_range(units)
        starts = self.data_layout.field_offsets(struct)[:-1]
        firsts = [-((place.offset - start) // unit) for start in starts]  # in units
        spans = enumerate(zip(firsts, [*firsts[1:], high + 1], strict=True))
        choices = [n for n, (first, stop) in spans if max(first, low) < min(stop, high + 1)]
        if is_exact:
            choices = [n for n in choices if _has_scalar(struct.fields[n], type_.bits)] or choices

        def among(members: Sequence[int]) -> Value:
            if middle := len(members) // 2:
                is_before = build.compare("slt", units, firsts[members[middle]])
                halves = (partial(among, each) for each in (members[:middle], members[middle:]))
                return self.branch(is_before, *halves)
            inner = self._into_member(place, n := members[0])
            if 0 < self.data_layout.size(inner.type) <= unit:  # only one step lands in it
                inner = replace(inner, terms=(), offset=inner.offset + firsts[n] * unit)
            return self._in_any_member(inner, type_, access, is_exact=is_exact)

        return among(choices or [0])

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
        drift = place.drift
        if terms and not (holds_struct(item) and place.stays_in(lambda at: at // size)):
            drift = None
            unit = gcd(size, *(scale for _, scale in terms))
            units = self.emit(_total(place.terms, place.offset // unit, unit))
            index = units.combine("udiv", size // unit)
            terms, offset = ((units.combine("urem", size // unit), unit),), place.offset % unit
        return replace(
            place, path=(*place.path, index), type=item, terms=terms, offset=offset, drift=drift
        )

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
        space = start.variable.type
        assert isinstance(space, PointerType)
        is_exact = stored is not None and space.space not in _UNSHARED_SPACES
        access = partial(self._scalar_in, inst, start, type_, stored and self.emit(stored), at)
        return self._in_any_member(start + at, type_, access, is_exact=is_exact)

    def _scalar_in(
        self,
        inst: Instruction,
        start: _Place,
        type_: Type,
        stored: Value | None,
        at: int,
        place: _Place,
    ) -> Value:
        size, room = type_.bits // 8, self.data_layout.store_size(place.type)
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
