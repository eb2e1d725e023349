"""Generates a kernel's own part of its wrapper: the checks of its arguments, and the call.

Both work on the slots that runtime.ll fills.
"""

from __future__ import annotations

import ctypes
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from lanefit.analysis.memory import Address, address_of
from lanefit.ir import build, edit
from lanefit.ir.build import compare
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.types import Type, f32, f64, half, i1, i8, i16, i32, i64, ptr, void
from lanefit.ir.values import Argument, Block, Instruction, Number, Symbol, Value
from lanefit.llvm.jit.accesses import ALWAYS, Access, foreseen
from lanefit.llvm.jit.uses import Callees, Use, Uses

CHECK, CALL, KERNEL = "lanefit.check", "lanefit.call", "lanefit.kernel"
# The codes that runtime.ll gives to elements.
_ANY, _OBJECTS, _FLOAT, _SWAPPED = 0, -1, 256, 512
_ELEMENT_CODES: dict[Type, int] = {
    **{each: each.bits // 8 for each in (i8, i16, i32, i64)},
    **{each: each.bits // 8 + _FLOAT for each in (half, f32, f64)},
}


class Slot(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("value", "size", "element", "is_read_only")),
        ("view_and_argument", ctypes.c_void_p * 11),
    )


class Check(NamedTuple):
    place: int  # of the argument that is blamed
    fails: Value
    reason: str  # a format with the fields of `describe`
    detail: Value | None = None


def describe(slot: Slot, detail: int) -> dict[str, object]:
    kind = "floats" if slot.element & _FLOAT else "integers"
    order = "big-endian " if slot.element & _SWAPPED else ""
    return {
        "value": slot.value,
        "size": f"has {slot.size} bytes" if slot.value else "is None",
        "elements": f"{order}{slot.element % _FLOAT * 8}-bit {kind}",
        "detail": detail,
    }


class _Given(NamedTuple):
    """The fields of one slot, as values in the checking function."""

    value: Value
    size: Value
    element: Value
    is_read_only: Value


class Wrapper:
    def __init__(self, function: Function, callees: Callees) -> None:
        self._function, self._callees = function, callees
        self._slots = Argument(ptr, "slots")
        self._given = [self._slot(place) for place in range(len(function.arguments))]
        self.checks = [*self._integer_checks(), *self._pointer_checks()]

    def _slot(self, place: int) -> _Given:
        starts = (place * ctypes.sizeof(Slot) + getattr(Slot, f).offset for f in _Given._fields)
        return _Given(*(build.load(i64, build.offset(self._slots, start), 8) for start in starts))

    def _integer_checks(self) -> Iterator[Check]:
        """An integer may be signed or unsigned."""
        for place, parameter in enumerate(self._function.arguments):
            if parameter.type.is_int and parameter.type is not i64:
                half_range = 1 << parameter.type.bits - 1
                fails = compare("uge", self._given[place].value + half_range, 3 * half_range)
                yield Check(place, fails, "cannot hold {value}")

    def _pointer_checks(self) -> Iterator[Check]:
        parameters, layout = self._function.arguments, self._function.data_layout
        arguments = [
            None if parameter.type.is_float else _as(given.value, parameter.type)
            for given, parameter in zip(self._given, parameters, strict=True)
        ]
        reached = defaultdict[Value | None, list[tuple[Address, Access]]](list)
        for access in foreseen(self._function, arguments, self._callees):
            address = address_of(access.pointer, layout)
            reached[address.base].append((address, access))
        analysis = Uses(self._callees)
        uses = {
            n: analysis.of(self._function, n) for n, p in enumerate(parameters) if p.type is ptr
        }
        for place, use in uses.items():
            yield from self._content_checks(place, use)
            yield from self._attribute_checks(place)
            yield from self._extent_checks(place, reached[arguments[place]])
            yield from self._alignment_checks(place, reached[arguments[place]])
        for one, other in combinations(uses, 2):
            is_promised = any("noalias" in parameters[n].attributes.split() for n in (one, other))
            if is_promised and (uses[one].may_write or uses[other].may_write):
                (low, high), (start, end) = (self._span(n, uses[n]) for n in (one, other))
                meet = compare("ult", build.umax(low, start), build.umin(high, end))
                yield Check(other, meet, f"overlaps argument {one + 1}, which noalias forbids")

    def _span(self, place: int, use: Use) -> tuple[Value, Value]:
        """The addresses that the function may touch."""
        given = self._given[place]
        size = given.size if use.end is None else build.umin(given.size, use.end)
        return given.value, given.value + size

    def _content_checks(self, place: int, use: Use) -> Iterator[Check]:
        given = self._given[place]
        holds_objects = compare("eq", given.element, _OBJECTS)
        yield Check(place, holds_objects, "holds Python objects or pointers, not numbers")
        if use.may_write:
            reason = "is read-only, and the IR neither shows nor says that it is only read"
            yield Check(place, compare("ne", given.is_read_only, 0), reason)
        # Several elements mean a struct, or a reinterpretation.
        element = next(iter(use.elements)) if len(use.elements) == 1 else void
        if code := _ELEMENT_CODES.get(element):
            differs = compare("ne", given.element, code) & compare("ne", given.element, _ANY)
            reason = f"holds {{elements}}, but is used as {element}; only bytes fit any type"
            yield Check(place, differs, reason)

    def _attribute_checks(self, place: int) -> Iterator[Check]:
        given, attributes = self._given[place], self._function.arguments[place].attributes
        if "nonnull" in attributes.split():
            yield Check(place, compare("eq", given.value, 0), "is None, but is marked nonnull")
        if stated := re.search(r"\bdereferenceable(_or_null)?\((\d+)\)", attributes):
            is_short = compare("ult", given.size, int(stated[2]))
            fails = is_short & compare("ne", given.value, 0) if stated[1] else is_short
            yield Check(place, fails, f"{{size}}, but is marked {stated[0]}")
        if stated := re.search(r"\balign (\d+)", attributes):
            fails = compare("ne", given.value & int(stated[1]) - 1, 0)
            yield Check(place, fails, f"is not aligned to {stated[1]} bytes, as it is marked")

    def _extent_checks(
        self, place: int, found: Sequence[tuple[Address, Access]]
    ) -> Iterator[Check]:
        """Accesses at a constant distance from each other make one check."""
        groups = defaultdict[tuple[Value, frozenset[tuple[Value, int]]], list[int]](list)
        for address, access in found:
            if access.is_certain:
                ends = address.offset, address.offset + access.size
                groups[access.condition, address.terms] += ends
        for (condition, terms), offsets in reversed(groups.items()):
            low, high = _sum(terms, min(offsets)), _sum(terms, max(offsets))
            is_short = compare("sgt", high, self._given[place].size)
            reason = "{size}, but the function would access the first {detail}"
            yield Check(place, _both(condition, is_short), reason, high)
            if terms or min(offsets) < 0:
                reason = "would be accessed {detail} bytes before its start"
                yield Check(place, _both(condition, compare("slt", low, 0)), reason, -low)

    def _alignment_checks(
        self, place: int, found: Sequence[tuple[Address, Access]]
    ) -> Iterator[Check]:
        demands = dict.fromkeys(
            (access.condition, address.terms, address.offset % access.align, access.align)
            for address, access in found
            if access.align > 1
        )
        for condition, terms, offset, align in demands:
            address = self._given[place].value + _sum(terms, offset)
            reason = (
                f"is not aligned for an access with `align {align}`;"
                " align the array, or state a smaller alignment in the IR"
            )
            yield Check(place, _both(condition, compare("ne", address & align - 1, 0)), reason)

    def text(self) -> str:
        """A module with both functions."""
        module = Module("")
        detail, call = Argument(ptr, "detail"), self._call(module)
        for name, result, steps in ((CHECK, i64, self._checking(detail)), (CALL, void, call)):
            block = Block("start")
            for step in steps:
                edit.place(step, block)
            module.add(
                Function(module, name, "define", result, [self._slots, detail], blocks=[block])
            )
        return str(module)

    def _checking(self, detail: Value) -> list[Value]:
        first_failure: Value = Number(i64, 0)
        figure: Value = Number(i64, 0)
        for number, check in reversed(list(enumerate(self.checks, 1))):
            first_failure = build.select(check.fails, Number(i64, number), first_failure)
            if check.detail:
                figure = build.select(check.fails, check.detail, figure)
        return [build.store(figure, detail, 8), Instruction("ret", void, [first_failure])]

    def _call(self, module: Module) -> list[Value]:
        """Narrow integers go as words, extended as their parameters' attributes ask."""
        arguments = []
        for place, parameter in enumerate(self._function.arguments):
            held, type_ = self._slot(place).value, parameter.type
            if type_.is_float:
                arguments.append(build.cast("fptrunc", build.bitcast(held, f64), type_))
            elif type_.is_int:
                is_signed = "signext" in parameter.attributes.split()
                arguments.append(build.resize(_as(held, type_), 64, signed=is_signed))
            else:
                arguments.append(held)
        type_ = self._function.result
        types = ", ".join(each.type.text for each in arguments)
        module.declare(f"declare {type_} @{KERNEL}({types})")
        result: Value = Instruction("call", type_, [Symbol(ptr, f"@{KERNEL}"), *arguments])
        if type_.is_float:
            result = build.cast("fpext", result, f64)
        elif type_.is_int:
            result = build.resize(result, 64, signed=not has_unsigned_result(self._function))
        kept = result if type_ is void else build.store(result, self._slots, 8)
        return [kept, Instruction("ret", void)]


def has_unsigned_result(function: Function) -> bool:
    return function.result is i1 or "zeroext" in function.prefix.split()


def _as(word: Value, type_: Type) -> Value:
    """An integer or a pointer from the word in its slot."""
    return build.cast("inttoptr" if type_ is ptr else "trunc", word, type_)


def _sum(terms: frozenset[tuple[Value, int]], offset: int) -> Value:
    products = (build.resize(index, 64, signed=True) * scale for index, scale in terms)
    return build.tree(Value.__add__, [*products, Number(i64, offset)])


def _both(condition: Value, fails: Value) -> Value:
    return fails if condition is ALWAYS else condition & fails
