"""Addresses, loads, stores and the intrinsics that touch memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanefit.ir.types import StructType, Type, i1, i8, vector
from lanefit.reference.faults import UndefinedBehaviour, Unsupported
from lanefit.reference.lanes import Array, Datum, Lanes, any_poison, joined, splat, wrapped
from lanefit.reference.memory import READ, WRITTEN, Region
from lanefit.reference.steps import State, Step, defines
from lanefit.reference.transfer import load, read_lanes, store, track_slack, write_lanes
from lanefit.reference.vectors import REDUCERS


@defines("getelementptr")
def _address(step: Step, base: Lanes, *indices: Lanes) -> Lanes:
    layout, memory, count = step.state.layout, step.state.memory, step.type.count or 1
    assert step.subject
    if "vscale" in step.subject.text:
        raise Unsupported("scalable vectors")
    subject, offset = step.subject, np.zeros(count, object if count == 1 else np.float64)
    moved = base.bits
    for depth, index in enumerate(indices):
        if depth and isinstance(subject, StructType):
            field = int(index.bits[0])
            numbers, size = np.ones(1, np.int64), layout.member_offset(subject, field)
            subject = subject.fields[field]
        else:
            if depth:
                subject = subject.element if subject.count else subject.members()[0]
            numbers, size = index.signed(), layout.size(subject)
        moved = moved + wrapped(numbers, 64) * np.uint64(size)
        offset = offset + numbers.astype(offset.dtype) * size
    bits = wrapped(
        np.resize(moved, count) if len(moved) < count else moved, layout.lane_bits(base.type)
    )
    result = Lanes(step.type, bits, any_poison((base, *indices), count))
    origin, reached = memory.places(base.bits), memory.places(bits)
    if step.flags:
        wraps = abs(offset) >= 2.0 ** (layout.index_type(base.type).bits - 1)
        if "nuw" in step.flags:
            wraps |= offset < 0
        if "inbounds" in step.flags:
            wraps |= (reached != origin) | (origin == 0) & (offset != 0)
        elif "nusw" in step.flags:
            wraps |= base.bits.astype(offset.dtype) + offset < 0
        result = result.spoiled(wraps)
    # A pointer that strays into another allocation still may not access it.
    return step.left_open(result, (reached != origin) & (reached != 0) & (origin != 0))


@defines("ptrmask")
def _mask_address(step: Step, pointer: Lanes, mask: Lanes) -> Lanes:
    bits = pointer.bits & (mask.bits | ~np.uint64((1 << mask.type.bits) - 1))
    result = Lanes(step.type, bits, any_poison((pointer, mask), len(bits)))
    return step.left_open(result, step.state.memory.expose(pointer.bits))


def undefine(state: State, region: Region) -> None:
    region.poison[:] = 0 if state.concrete else 0xFF


@defines("alloca")
def _allocate(step: Step, count: Lanes | None = None) -> Lanes:
    assert step.subject
    if "vscale" in step.subject.text:
        raise Unsupported("scalable vectors")
    size = step.state.layout.size(step.subject) * (1 if count is None else step.number(count))
    region = step.state.memory.push(size, step.align or 1)
    undefine(step.state, region)
    return splat(step.type, region.address)


@defines("lifetime.start lifetime.end")
def _lifetime(step: Step, pointer: Lanes) -> None:
    if region := step.state.memory.find(int(pointer.bits[0])):
        undefine(step.state, region)


@defines("stacksave")
def _save_stack(step: Step) -> Lanes:
    return splat(step.type, step.state.memory.push(0, 1).address)


@defines("stackrestore")
def _restore_stack(step: Step, mark: Lanes) -> None:
    memory, address = step.state.memory, step.number(mark)
    memory.pop_to(sum(region.address <= address for region in memory.locals))


@defines("donothing sideeffect prefetch fence experimental.noalias.scope.decl fake.use")
@defines("invariant.end var.annotation pseudoprobe dbg. amdgcn.sched.barrier")
def _nothing(step: Step, *operands: object) -> None:
    return None


@defines("load ordered.load")
def _load(step: Step, pointer: Lanes) -> Datum:
    return load(step.state, step.number(pointer, "address"), step.type, step.align)


@defines("store ordered.store")
def _store(step: Step, value: Datum, pointer: Lanes) -> None:
    assert step.subject
    store(step.state, step.number(pointer, "address"), step.subject, value, step.align)


_UPDATES = {"max": "smax", "min": "smin", "usub_sat": "usub.sat", **REDUCERS}


@defines("atomicrmw")
def _update(step: Step, pointer: Lanes, x: Lanes) -> Datum:
    address, op = step.number(pointer, "address"), step.predicate
    old = load(step.state, address, x.type, step.align)
    if op == "nand":
        ones = splat(x.type, (1 << x.type.bits) - 1)
        x = step.do("xor", x.type, step.do("and", x.type, old, x), ones)
    elif op != "xchg":
        x = step.do(_UPDATES.get(op, op), x.type, old, x)
    store(step.state, address, x.type, x)
    return old


@defines("cmpxchg")
def _exchange(step: Step, pointer: Lanes, expected: Lanes, new: Lanes) -> Datum:
    address = step.number(pointer, "address")
    old: Any = load(step.state, address, new.type, step.align)
    equal = step.number(old) == step.number(expected)
    store(step.state, address, new.type, new if equal else old)
    return old, splat(i1, equal)


def copy_bytes(state: State, target: int, source: int, size: int) -> None:
    origin, start = state.memory.locate(source, size, 1)
    places = slice(start, start + size)
    origin.note(places, READ, i8)
    names = ("data", "poison") if origin.tags is None else ("data", "poison", "tags", "slack")
    copies = {name: getattr(origin, name)[places].copy() for name in names}
    region, start = state.memory.locate(target, size, 1)
    places = slice(start, start + size)
    region.note(places, WRITTEN, i8)
    if "tags" in copies:
        track_slack(region)
    elif region.tags is not None:
        region.tags[places] = 0
    for name, copy in copies.items():
        getattr(region, name)[places] = copy


@defines("memcpy memcpy.inline memmove")
def _copy(step: Step, target: Lanes, source: Lanes, length: Lanes, *volatile: Lanes) -> Lanes:
    if size := step.number(length, "length"):
        to, origin = step.number(target, "address"), step.number(source, "address")
        if step.op != "memmove" and 0 < abs(to - origin) < size:
            raise UndefinedBehaviour("the two sides of a memcpy overlap")
        copy_bytes(step.state, to, origin, size)
    return target


@defines("memset memset.inline")
def _fill(step: Step, target: Lanes, byte: Lanes, length: Lanes, *volatile: Lanes) -> Lanes:
    if size := step.number(length, "length"):
        region, start = step.state.memory.locate(step.number(target, "address"), size, 1)
        repeated = Lanes(i8, byte.bits & 0xFF, byte.poison).pick(i8, np.zeros(size, np.intp))
        write_lanes(step.state, region, slice(start, start + size), repeated)
    return target


def enabled(step: Step, mask: Lanes) -> Array:
    return np.flatnonzero(step.defined(mask, "mask"))


def _groups(
    step: Step, addresses: Array, element: Type, align: int
) -> list[tuple[Region, Array, Array]]:
    """For each region that lanes lie in: which lanes, and the places of their bytes."""
    memory, size = step.state.memory, step.state.layout.store_size(element)
    if align > 1 and np.count_nonzero(addresses % align):
        raise UndefinedBehaviour(f"a lane of {step.op} lacks its alignment {align}")
    groups, regions = [], memory.places(addresses)
    for each in set(regions.tolist()):
        lanes = np.flatnonzero(regions == each)
        own = addresses[lanes]
        low = int(own.min())
        region, _ = memory.locate(low, int(own.max()) - low + size, align)
        places = (own.astype(np.intp) - region.start)[:, None] + np.arange(size)
        groups.append((region, lanes, places.ravel()))
    return groups


def gather(step: Step, addresses: Array, lanes: Array, rest: Lanes, align: int) -> Lanes:
    """`rest`, with these lanes loaded from an address each."""
    element, sources = rest.type.element, np.arange(len(rest))
    parts: list[Any] = [rest]
    if step.state.layout.lane_bits(element) % 8:
        parts += [load(step.state, address, element, align) for address in addresses.tolist()]
        sources[lanes] = len(rest) + np.arange(len(lanes))
    elif len(lanes):
        addresses, copies = np.unique(addresses, return_inverse=True)
        found = np.zeros(len(addresses), np.intp)
        for region, own, places in _groups(step, addresses, element, align):
            found[own] = sum(map(len, parts)) + np.arange(len(own))
            parts.append(read_lanes(step.state, region, places, vector(len(own), element)))
        sources[lanes] = found[copies]
    return joined(rest.type, parts).pick(rest.type, sources)


def scatter(step: Step, addresses: Array, lanes: Array, x: Lanes, align: int) -> None:
    """Stores these lanes in order, to an address each."""
    element, layout = x.type.element, step.state.layout
    overlapping = np.any(np.diff(np.sort(addresses)) < layout.store_size(element))
    if layout.lane_bits(element) % 8 or overlapping:
        for address, lane in zip(addresses.tolist(), lanes.tolist(), strict=True):
            store(step.state, address, element, x.pick(element, slice(lane, lane + 1)), align)
    elif len(lanes):
        for region, own, places in _groups(step, addresses, element, align):
            write_lanes(step.state, region, places, x.pick(x.type, lanes[own]))


def strided(step: Step, pointer: Lanes, places: Array, stride: int) -> Array:
    """The addresses of some lanes. The pointer has the stated alignment if any is accessed."""
    if not len(places):
        return places.astype(np.uint64)
    base = step.number(pointer, "address")
    addresses = wrapped(
        places.astype(object) * stride + base, step.state.layout.lane_bits(pointer.type)
    )
    region = step.state.memory.find(int(addresses[0]))
    if not region or addresses.min() < region.low or addresses.max() > region.high:
        raise UndefinedBehaviour(f"{step.op} reaches outside its allocation")
    if base % max(step.align, 1):
        raise UndefinedBehaviour(f"{step.op} lacks its alignment {step.align}")
    region.alignment = max(region.alignment, step.align)
    return addresses


def _consecutive(step: Step, pointer: Lanes, places: Array, type_: Type) -> Array:
    width = step.state.layout.lane_bits(type_)
    if width % 8:
        raise Unsupported(f"llvm.{step.op} of {type_.element}, whose lanes share bytes")
    return strided(step, pointer, places, width // 8)


@defines("masked.load masked.expandload")
def _masked_load(step: Step, pointer: Lanes, mask: Lanes, rest: Lanes) -> Lanes:
    lanes = enabled(step, mask)
    places = lanes if step.op == "masked.load" else np.arange(len(lanes))
    return gather(step, _consecutive(step, pointer, places, rest.type), lanes, rest, 1)


@defines("masked.store masked.compressstore")
def _masked_store(step: Step, x: Lanes, pointer: Lanes, mask: Lanes) -> None:
    lanes = enabled(step, mask)
    places = lanes if step.op == "masked.store" else np.arange(len(lanes))
    scatter(step, _consecutive(step, pointer, places, x.type), lanes, x, 1)


def _pointed_to(step: Step, pointers: Lanes, lanes: Array) -> Array:
    return step.defined(pointers.pick(pointers.type, lanes), "address")


@defines("masked.gather")
def _gather(step: Step, pointers: Lanes, mask: Lanes, rest: Lanes) -> Lanes:
    lanes = enabled(step, mask)
    return gather(step, _pointed_to(step, pointers, lanes), lanes, rest, step.align)


@defines("masked.scatter")
def _scatter(step: Step, x: Lanes, pointers: Lanes, mask: Lanes) -> None:
    lanes = enabled(step, mask)
    scatter(step, _pointed_to(step, pointers, lanes), lanes, x, step.align)


@defines("experimental.vector.histogram.")
def _histogram(step: Step, pointers: Lanes, amount: Lanes, mask: Lanes) -> None:
    op, type_ = step.op.removeprefix("experimental.vector.histogram."), amount.type
    for address in _pointed_to(step, pointers, enabled(step, mask)).tolist():
        old = load(step.state, address, type_)
        store(step.state, address, type_, step.do(op, type_, old, amount))


def _matrix_addresses(step: Step, pointer: Lanes, type_: Type, stride: Lanes, rows: Lanes) -> Array:
    height, distance = step.number(rows), step.number(stride, "stride")
    if not height <= distance < 1 << 32:
        raise UndefinedBehaviour("a matrix's stride is less than its rows, or enormous")
    column, row = np.divmod(np.arange(type_.count), height)
    step.align = step.align or step.state.layout.alignment(type_.element)
    return _consecutive(step, pointer, column * distance + row, type_)


@defines("matrix.column.major.load")
def _load_matrix(step: Step, pointer: Lanes, stride: Lanes, *shape: Lanes) -> Lanes:
    addresses = _matrix_addresses(step, pointer, step.type, stride, shape[1])
    return gather(step, addresses, np.arange(len(addresses)), splat(step.type, 0), 1)


@defines("matrix.column.major.store")
def _store_matrix(step: Step, x: Lanes, pointer: Lanes, stride: Lanes, *shape: Lanes) -> None:
    addresses = _matrix_addresses(step, pointer, x.type, stride, shape[1])
    scatter(step, addresses, np.arange(len(x)), x, 1)
