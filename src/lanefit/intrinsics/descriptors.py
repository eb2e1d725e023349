"""What an intrinsic requires of one type: its result, a member of its result, or a parameter.

An overloaded intrinsic has numbered *slots*. One descriptor binds each slot to whatever type is
found there, and the others derive their types from the slots.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from lanefit.ir import types
from lanefit.ir.types import ScalableType, Type

Slots = Mapping[int, Type]


def lane_count(type_: Type) -> int:
    """Of a fixed vector, or the least of a scalable one; 0 for anything else."""
    return type_.minimum if isinstance(type_, ScalableType) else type_.count


def lane_type(type_: Type) -> Type:
    return type_.item if isinstance(type_, ScalableType) else type_.element


def _resized(vector: Type, count: int, lane: Type) -> Type:
    return (types.scalable if isinstance(vector, ScalableType) else types.vector)(count, lane)


class Descriptor:
    source: int | None = None  # the slot that it depends on

    def type(self, slots: Slots) -> Type | None:
        """None if no type can be derived from what the source slot holds."""
        raise NotImplementedError

    def admits(self, type_: Type, slots: Slots) -> bool:
        return type_ is self.type(slots)

    def expectation(self, slots: Slots, origin: str) -> str:
        """What it admits, in words. `origin` says where the source slot was bound."""
        raise NotImplementedError


class Fixed(Descriptor):
    def __init__(self, type_: Type) -> None:
        self._type = type_

    def type(self, slots: Slots) -> Type:
        return self._type

    def expectation(self, slots: Slots, origin: str) -> str:
        return self._type.text


KINDS: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "any": ("any type", lambda _: True),
    "int": ("an integer or a vector of integers", lambda each: lane_type(each).is_int),
    "float": ("a float or a vector of floats", lambda each: lane_type(each).is_float),
    "vector": ("a vector", lambda each: lane_count(each) > 0),
    "pointer": ("a pointer", lambda each: each.is_pointer and not each.count),
}


class Overload(Descriptor):
    """Binds a slot to any type of one kind."""

    def __init__(self, kind: str, slot: int) -> None:
        self.kind, self.slot = kind, slot

    def type(self, slots: Slots) -> Type:
        return slots[self.slot]

    def admits(self, type_: Type, slots: Slots) -> bool:
        return KINDS[self.kind][1](type_)

    def expectation(self, slots: Slots, origin: str) -> str:
        return KINDS[self.kind][0]


class Pointers(Overload):
    """Binds a slot to a vector with a pointer, of any address space, for each lane of another."""

    source: int

    def __init__(self, slot: int, source: int) -> None:
        super().__init__("vector", slot)
        self.source = source

    def admits(self, type_: Type, slots: Slots) -> bool:
        lane, shape = lane_type(type_), slots[self.source]
        return lane.is_pointer and lane_count(shape) > 0 and type_ is shape.of(lane)

    def expectation(self, slots: Slots, origin: str) -> str:
        return f"{slots[self.source].of(types.ptr)} (a pointer for each lane of {origin})"


class Derived(Descriptor):
    source: int

    def __init__(self, source: int, derive: Callable[[Type], Type | None], phrase: str) -> None:
        self.source, self._derive, self._phrase = source, derive, phrase

    def type(self, slots: Slots) -> Type | None:
        return self._derive(slots[self.source])

    def expectation(self, slots: Slots, origin: str) -> str:
        phrase = self._phrase.format(origin)
        if type_ := self.type(slots):
            return f"{type_} ({phrase})"
        return f"{phrase}, and {slots[self.source]} has no such form"


def same(source: int) -> Derived:
    return Derived(source, lambda type_: type_, "the type of {}")


def extended(source: int) -> Derived:
    def derive(type_: Type) -> Type | None:
        lane = lane_type(type_)
        return type_.with_bits(2 * lane.bits) if lane.is_int else None

    return Derived(source, derive, "{} with integers twice as wide")


def _halved(lane: Type) -> Type | None:
    if lane.is_int:
        return None if lane.bits % 2 else types.integer(lane.bits // 2)
    return types.f32 if lane is types.f64 else types.half if lane is types.f32 else None


def truncated(source: int) -> Derived:
    def derive(type_: Type) -> Type | None:
        lane = _halved(lane_type(type_)) if lane_count(type_) or type_.is_int else None
        return lane and type_.of(lane)

    return Derived(source, derive, "{} with elements half as wide")


def part(source: int, parts: int) -> Derived:
    def derive(type_: Type) -> Type | None:
        count, left_over = divmod(lane_count(type_), parts)
        return _resized(type_, count, lane_type(type_)) if count and not left_over else None

    return Derived(source, derive, f"1/{parts} of the lanes of {{}}")


def subdivided(source: int, parts: int) -> Derived:
    def derive(type_: Type) -> Type | None:
        lane = _halved(lane_type(type_)) if lane_count(type_) else None
        lane = lane and (_halved(lane) if parts == 4 else lane)
        return lane and _resized(type_, parts * lane_count(type_), lane)

    return Derived(source, derive, f"{{}} with each lane cut in {parts}")


def element(source: int) -> Derived:
    return Derived(
        source, lambda type_: lane_type(type_) if lane_count(type_) else None, "the element of {}"
    )


def as_integers(source: int) -> Derived:
    def derive(type_: Type) -> Type | None:
        bits = lane_type(type_).bits
        return type_.with_bits(bits) if lane_count(type_) and bits else None

    return Derived(source, derive, "{} as a vector of integers")


def shaped(source: int, lane: Descriptor) -> Derived:
    """`lane` as many times as the source has lanes; a scalar if the source is one."""

    def derive(type_: Type) -> Type | None:
        item = lane.type({source: type_})
        return item and type_.of(item)

    return Derived(source, derive, "in the shape of {}")
