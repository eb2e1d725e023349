"""Spells a distance in bytes from a variable as a path through the variable's type.

LLVM's optimizer turns `s.table[i - 1]` into a byte offset that lies in the member before `table`.
So unless an address names its member, the member is found at run time.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import gcd

from lanefit.analysis.ranges import signed_range
from lanefit.ir import build
from lanefit.ir.types import (
    ArrayType,
    StructType,
    Type,
    member,
)
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter
from lanefit.targets.spirv.pointers import holds_struct

Terms = tuple[tuple[Value, int], ...]  # 32-bit indices, each with the bytes that one step moves


@dataclass(frozen=True)
class Place:
    """A distance from the start of one member of a variable."""

    variable: Value
    declared: Type
    path: tuple[Value, ...]
    type: Type  # of the member that the path leads to
    terms: Terms
    offset: int
    # How much of the offset was added to an address that names its members. None if none does.
    drift: int | None

    def __add__(self, distance: int) -> Place:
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


def total(terms: Terms, constant: int, unit: int) -> Value:
    parts = [index * (scale // unit) for index, scale in terms]
    return build.tree(Value.__add__, [*parts, build.word(constant)])


def _has_scalar(type_: Type, bits: int) -> bool:
    return type_.bits == bits or any(_has_scalar(each, bits) for each in type_.members())


class Paths:
    """Emits the arithmetic and the branches that a path needs."""

    def __init__(self, context: Rewriter) -> None:
        self._context, self._layout = context, context.data_layout

    def aligned(self, place: Place, align: int) -> Place:
        """An index may count bytes, and only the access tell that it steps over whole words."""
        unit = min(align, self._layout.alignment(place.declared))
        if all(scale % unit == 0 for _, scale in place.terms):
            return place
        units = build.ashr(total(place.terms, place.offset, 1), unit.bit_length() - 1)
        return replace(place, terms=((self._context.emit(units), unit),), offset=0, drift=None)

    def descend(self, place: Place, wanted: Type) -> Place:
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
        return max(0, bisect_right(self._layout.field_offsets(struct)[:-1], offset) - 1)

    def _has_open_member(self, place: Place) -> bool:
        if not (isinstance(place.type, StructType) and place.type.fields and place.terms):
            return False
        return not place.stays_in(partial(self._member_at, place.type))

    def _into_member(self, place: Place, n: int) -> Place:
        offset = place.offset - self._layout.member_offset(place.type, n)
        path = *place.path, build.word(n)
        return replace(place, path=path, type=member(place.type, n), offset=offset)

    def in_any_member(
        self, place: Place, type_: Type, access: Callable[[Place], Value], *, is_exact: bool
    ) -> Value:
        """Makes the access in whichever member the place turns out to be.

        An exact access, which cannot touch the rest of a word, skips members without such a scalar.
        """
        place = self.descend(place, type_)
        if not self._has_open_member(place):
            return access(place)
        struct = place.type
        assert isinstance(struct, StructType)
        unit = gcd(*(scale for _, scale in place.terms))
        units = self._context.emit(total(place.terms, place.offset // unit, unit))
        path, offset = tuple(map(self._context.emit, place.path)), place.offset % unit
        place = replace(place, path=path, terms=((units, unit),), offset=offset, drift=None)
        low, high = signed_range(units)
        starts = self._layout.field_offsets(struct)[:-1]
        firsts = [-((place.offset - start) // unit) for start in starts]  # in units
        spans = enumerate(zip(firsts, [*firsts[1:], high + 1], strict=True))
        choices = [n for n, (first, stop) in spans if max(first, low) < min(stop, high + 1)]
        if is_exact:
            choices = [n for n in choices if _has_scalar(struct.fields[n], type_.bits)] or choices

        def among(members: Sequence[int]) -> Value:
            if middle := len(members) // 2:
                is_before = build.compare("slt", units, firsts[members[middle]])
                halves = (partial(among, each) for each in (members[:middle], members[middle:]))
                return self._context.branch(is_before, *halves)
            inner = self._into_member(place, n := members[0])
            if 0 < self._layout.size(inner.type) <= unit:  # only one step lands in it
                inner = replace(inner, terms=(), offset=inner.offset + firsts[n] * unit)
            return self.in_any_member(inner, type_, access, is_exact=is_exact)

        return among(choices or [0])

    def _into_item(self, place: Place) -> Place:
        """Steps that are not whole items belong to a struct's own arrays, or need a division."""
        outer = place.type
        item, length = (
            (outer.item, outer.length)
            if isinstance(outer, ArrayType)
            else (outer.element, outer.count)
        )
        size = max(1, self._layout.size(item))
        whole = tuple(term for term in place.terms if term[1] % size == 0)
        terms = tuple(term for term in place.terms if term[1] % size)
        items, offset = divmod(place.offset, size)
        if length and not place.terms and items >= length:  # in the padding after it
            items, offset = length - 1, offset + size
        index = total(whole, items, size)
        drift = place.drift
        if terms and not (holds_struct(item) and place.stays_in(lambda at: at // size)):
            drift = None
            unit = gcd(size, *(scale for _, scale in terms))
            units = self._context.emit(total(place.terms, place.offset // unit, unit))
            index = units.combine("udiv", size // unit)
            terms, offset = ((units.combine("urem", size // unit), unit),), place.offset % unit
        return replace(
            place, path=(*place.path, index), type=item, terms=terms, offset=offset, drift=drift
        )
