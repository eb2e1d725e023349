"""Cuts or recasts a shader's load or store until each part has the type of its member."""

from __future__ import annotations

from functools import partial
from typing import NoReturn

from lanefit.analysis.memory import accessed_value
from lanefit.errors import LanefitError
from lanefit.ir import build
from lanefit.ir.build import as_integers, bitcast, resize
from lanefit.ir.constants import item_of, zero
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.pieces import join
from lanefit.ir.types import (
    PointerType,
    Type,
    i1,
    i8,
    integer,
    member,
    member_count,
)
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import DONE, Rewriter
from lanefit.targets.spirv import volatile
from lanefit.targets.spirv.places import Paths, Place, total

_UNSHARED_SPACES = (0, 10)  # the Function and Private storage classes


def _is_shared(place: Place) -> bool:
    pointer = place.variable.type
    assert isinstance(pointer, PointerType)
    return pointer.space not in _UNSHARED_SPACES


class Recaster:
    def __init__(self, context: Rewriter, paths: Paths) -> None:
        self._context, self._paths, self._layout = context, paths, context.data_layout

    def access(self, inst: Instruction, place: Place) -> Value:
        """What a load gives, or DONE for a store."""
        type_, stored = accessed_value(inst).type, inst.operands[0] if inst.op == "store" else None
        found = self._paths.descend(place, type_)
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

    def _members(self, inst: Instruction, place: Place, stored: Value | None) -> Value:
        type_, results = accessed_value(inst).type, []
        for n in range(member_count(type_)):
            at = self._layout.member_offset(type_, n)
            if stored:
                part = build.store_part(
                    inst, item_of(stored, n) or build.extract_value(stored, n), at
                )
            else:
                part = build.load_part(inst, member(type_, n), at)
            results.append(self.access(part, place + at))
        return DONE if stored else build.aggregate_of(type_, results)

    def _remade(self, inst: Instruction, place: Place, stored: Value | None, at: int) -> Value:
        if stored:
            access = build.store(stored, place.address(), alignment_at(inst.align, at))
        else:
            access = build.load(place.type, place.address(), alignment_at(inst.align, at))
        if place.terms or place.offset:  # it starts before the lane that it is for
            access.align = 1
        else:
            access.name, access.metadata = inst.name, inst.remade(inst.type, ()).metadata
        is_volatile = volatile.as_plain(self._context.origin)
        return self._context.emit(volatile.make_volatile(access) if is_volatile else access)

    def _scalar(
        self, inst: Instruction, start: Place, type_: Type, stored: Value | None, at: int
    ) -> Value:
        """The part of an access that is `at` bytes into it."""
        is_exact = stored is not None and _is_shared(start)
        access = partial(
            self._scalar_in, inst, start, type_, stored and self._context.emit(stored), at
        )
        return self._paths.in_any_member(start + at, type_, access, is_exact=is_exact)

    def _scalar_in(
        self,
        inst: Instruction,
        start: Place,
        type_: Type,
        stored: Value | None,
        at: int,
        place: Place,
    ) -> Value:
        size, room = type_.bits // 8, self._layout.store_size(place.type)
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
        self, inst: Instruction, place: Place, type_: Type, stored: Value | None, at: int
    ) -> Value:
        """Part of a wider scalar. Storing it writes the rest again, so memory must be private."""
        if stored and _is_shared(place):
            self._refuse(inst, place, ": other invocations may write the rest of the word")
        bits = place.type.bits
        shift = self._context.emit(resize(total(place.terms, place.offset, 1) * 8, bits))
        word = as_integers(self._remade(inst, place, None, at))
        if not stored:
            return bitcast(resize(word >> shift, type_.bits), type_)
        field = resize(as_integers(build.freeze(stored)), bits) << shift
        others = build.freeze(word) & ~(Number(word.type, (1 << type_.bits) - 1) << shift)
        self._remade(inst, place, bitcast(others | field, place.type), at)
        return DONE

    def _refuse(self, inst: Instruction, place: Place, why: str = "") -> NoReturn:
        name = self._context.function.name
        raise LanefitError(
            f"in @{name}, a shader cannot {inst.op} {accessed_value(inst).type}"
            f" at this place in {place.declared}{why}"
        )
