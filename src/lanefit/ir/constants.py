"""Making constants and looking inside them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lanefit.ir.types import Type, member, vector
from lanefit.ir.values import Constant, Items, Number, Symbol, Value, literal


def poison(type_: Type) -> Constant:
    return Symbol(type_, "poison")


def zero(type_: Type) -> Constant:
    if type_.bits:
        return Number(type_, 0)
    return Symbol(type_, "null" if type_.is_pointer and not type_.count else "zeroinitializer")


def real(type_: Type, value: float) -> Number:
    """A float, or a splat of it."""
    return literal(type_, value)


def vector_of(items: Sequence[Constant]) -> Constant:
    """A constant vector in its simplest form."""
    first, type_ = items[0], vector(len(items), items[0].type)
    if items.count(first) == len(items):
        if isinstance(first, Number):
            return Number(type_, first.value)
        if is_undefined(first) and isinstance(first, Symbol):
            return Symbol(type_, first.text)
    return Items(type_, items)


def numbers(element: Type, values: Iterable[int]) -> Constant:
    return vector_of([Number(element, value) for value in values])


def is_poison(value: Value) -> bool:
    return isinstance(value, Symbol) and value.text == "poison"


def is_undefined(value: Value) -> bool:
    return isinstance(value, Symbol) and value.text in ("poison", "undef")


def number(value: Value) -> int | None:
    """The unsigned value of a number or a splat of one."""
    return value.value if isinstance(value, Number) else None


def signed_number(value: Value) -> int | None:
    return value.signed if isinstance(value, Number) else None


def is_all_ones(value: Value) -> bool:
    return signed_number(value) == -1


def item_of(value: Value, index: int) -> Constant | None:
    """One lane or member of a constant; None if it is no constant, or an expression."""
    if isinstance(value, Items):
        return value.items[index]
    type_ = value.type.element if value.type.count else member(value.type, index)
    if isinstance(value, Number):
        return Number(type_, value.value)
    if isinstance(value, Symbol):
        if value.text == "zeroinitializer":
            return zero(type_)
        if is_undefined(value):
            return Symbol(type_, value.text)
    return None


def lanes_of(value: Value) -> Sequence[Constant] | None:
    """The lanes of a constant vector."""
    if isinstance(value, Items):
        return value.items
    first = item_of(value, 0)
    return None if first is None else [first] * value.type.count


def lane_numbers(value: Value) -> list[int] | None:
    """The lanes of a constant as unsigned numbers, undefined ones as 0."""
    if isinstance(value, Number):
        return [value.value] * max(1, value.type.count)
    if isinstance(value, Items) and all(
        isinstance(item, Number) or is_undefined(item) for item in value.items
    ):
        return [number(item) or 0 for item in value.items]
    return None
