"""Moves typed values to and from the bytes of a region."""

from __future__ import annotations

import numpy as np

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import Type, bfloat, f32, f64, half, member, member_count, ptr
from lanefit.reference.faults import Unsupported
from lanefit.reference.lanes import Array, Datum, Lanes, packed, packed_flags, some, unpacked
from lanefit.reference.memory import READ, WRITTEN, Region
from lanefit.reference.steps import State

# A tag is one of these numbers plus the byte's place in its lane.
TAGS: dict[Type, int] = {half: 8, bfloat: 16, f32: 24, f64: 32, ptr: 40}


def is_aggregate(type_: Type) -> bool:
    if type_.bits or type_.is_pointer:
        return False
    if not type_.text.startswith(("{", "<{", "[", "%")):
        raise Unsupported("scalable vectors" if "vscale" in type_.text else f"the type {type_}")
    return True


def members(layout: DataLayout, type_: Type) -> list[tuple[Type, int]]:
    """The type and offset of each member of an aggregate."""
    return [(member(type_, n), layout.member_offset(type_, n)) for n in range(member_count(type_))]


def _lane_tags(type_: Type, width: int) -> Array:
    base = TAGS.get(ptr if type_.is_pointer else type_.element, 0)
    return (base + np.arange(width // 8)).astype(np.uint8)


def _padding(bits: int, big_endian: bool) -> tuple[int, int]:
    """Which byte of a value has bits left over, and their mask."""
    return 0 if big_endian else bits // 8, 0xFF << bits % 8 & 0xFF


def read_lanes(state: State, region: Region, places: slice | Array, type_: Type) -> Lanes:
    width, count, order = state.layout.lane_bits(type_), type_.count or 1, state.layout.big_endian
    region.note(places, READ, type_)
    data, poison = region.data[places], region.poison[places]
    lanes = Lanes(type_, unpacked(data, width, count, order))
    if np.count_nonzero(poison):
        lanes.poison = some(unpacked(poison, width, count, order) != 0)
    if width * count % 8 and not state.concrete:
        # Only a store of the same type defines such a value, and LLVM's stores pad with zeros.
        byte, mask = _padding(width * count, order)
        lanes = lanes.spoiled(np.array([data[byte] & mask != 0]))
    if type_.is_pointer:
        state.memory.addresses_matter |= region.fill is not None
    if region.tags is not None and np.count_nonzero(tags := region.tags[places]):
        assert region.slack is not None
        loose = unpacked((tags != 0) * np.uint8(255), width, count, order) != 0
        if width % 8 == 0:
            intact = (tags.reshape(count, -1) == _lane_tags(type_, width)).all(axis=1)
            loose &= ~intact
            if type_.is_float:
                lanes.slack = some(region.slack[places][:: width // 8] * intact)
        lanes = lanes.spoiled(loose)
    return lanes


def write_lanes(state: State, region: Region, places: slice | Array, lanes: Lanes) -> None:
    width, order = state.layout.lane_bits(lanes.type), state.layout.big_endian
    region.note(places, WRITTEN, lanes.type)
    region.data[places] = packed(lanes.bits, width, order)
    region.poison[places] = 0 if lanes.poison is None else packed_flags(lanes.poison, width, order)
    if width * len(lanes) % 8 and not state.concrete:
        assert isinstance(places, slice)
        byte, mask = _padding(width * len(lanes), order)
        region.poison[places.start + byte] |= mask
    slack = lanes.slack
    if lanes.type.is_pointer and not state.concrete:
        slack = some(state.memory.expose(lanes.bits).astype(np.float64))
    if slack is not None:
        track_slack(region)
    if region.tags is not None and region.slack is not None:
        if slack is None:
            region.tags[places] = 0
        else:
            region.tags[places] = np.outer(slack > 0, _lane_tags(lanes.type, width)).ravel()
            region.slack[places] = np.repeat(slack, width // 8)


def track_slack(region: Region) -> None:
    if region.tags is None:
        region.tags, region.slack = np.zeros_like(region.data), np.zeros(len(region.data))


def load(state: State, address: int, type_: Type, align: int = 1) -> Datum:
    size = state.layout.store_size(type_)
    if is_aggregate(type_):
        state.memory.locate(address, size, align)
        return tuple(load(state, address + at, each) for each, at in members(state.layout, type_))
    region, start = state.memory.locate(address, size, align)
    return read_lanes(state, region, slice(start, start + size), type_)


def store(state: State, address: int, type_: Type, value: Datum, align: int = 1) -> None:
    size = state.layout.store_size(type_)
    region, start = state.memory.locate(address, size, align)
    places = slice(start, start + size)
    if isinstance(value, Lanes):
        write_lanes(state, region, places, value)
        region.stores.append((address, type_))
        return
    region.note(places, WRITTEN, type_)
    region.poison[places] = 0 if state.concrete else 0xFF  # the padding becomes undefined
    for (each, at), item in zip(members(state.layout, type_), value, strict=True):
        store(state, address + at, each, item)
