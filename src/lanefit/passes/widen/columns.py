"""Inner loops that store down a column, as in `for x: for y: out[y][x] = ...`.

Lanes are neighbouring columns, so each access is part of a row. Such a step has effects long before
its end: it cannot give up, and all its tests are made ahead of the steps. Two accesses are harmless
if they keep to the lane's own column, where the order is the loop's, or if they never meet.
"""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, NamedTuple

from lanefit.analysis.dependence import Span
from lanefit.analysis.evolution import ITERATION, Evolution, Polynomial, is_short
from lanefit.analysis.flow import Loop
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import ptr, void
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Access, Body, Check, Stream
from lanefit.passes.widen.exits import alternatives
from lanefit.passes.widen.graph import ALWAYS, DeclinedError, Nest, operands_first
from lanefit.passes.widen.streams import may_meet

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

_SHORTEST_PITCH = 32  # bytes; an inner loop with a shorter stride is widened by itself


def goes_down_columns(inner: Loop, stores: list[Instruction], layout: DataLayout) -> bool:
    """A first look at the inner loop alone: whether each store moves far in each iteration."""
    phis = inner.header.phis()
    if any(len(each.operands) != 2 for each in phis):
        return False
    ends: dict[Value, tuple[Value, Value]] = {
        phi: (phi.operands[phi.incoming[0] in inner], phi.operands[phi.incoming[0] not in inner])
        for phi in phis
    }
    evolution = Evolution(layout, ends, lambda value: not any(map(inner.defines, _stem(value))))
    evolution.find_counters()
    addresses = [evolution.of(pointer_of(each)) for each in stores]
    steps = (each.factor_of(ITERATION).number for each in addresses)
    is_far = all(each is None or abs(each) >= _SHORTEST_PITCH for each in steps)
    return is_far and not any(map(evolution.changing, addresses))


def _stem(value: Value) -> list[Value]:
    """An atom may be an extension that belongs to no block."""
    return [value] if value.block or not value.operands else list(value.operands)


class _Place(NamedTuple):
    """An access of an inner loop, or a stream of the outer one."""

    address: Polynomial
    accesses: list[Access]
    nest: Nest | None = None
    stream: Stream | None = None

    @property
    def writes(self) -> bool:
        return any(each.writes for each in self.accesses)


def read_columns(body: Body) -> None:
    """Takes the place of the tests that each step would make on its inner loops' loads."""
    order = {inst: position for position, inst in enumerate(body.flat.guards)}
    places = [_Place(x.origin + x.span.start, x.accesses, stream=x) for x in body.streams]
    for nest in body.flat.nests.values():
        if any(each in body.flat.nests for each in nest.pinned):
            raise DeclinedError("it stores down columns, and its inner loops hold others")
        for inst in nest.pinned:
            if inst.op == "store":
                body.columns[inst] = _address_of_store(body, inst)
            if address := body.columns.get(inst) or body.gathers.get(inst):
                access = Access(inst, Span(0, body.size(inst)), ALWAYS, order[inst])
                places.append(_Place(address, [access], nest))
    checks: dict[object, Check] = {}
    for pair in combinations_with_replacement(places, 2):
        one, other = pair if pair[0].writes else pair[::-1]
        if not (one.nest or other.nest) or not one.writes:
            continue
        if not may_meet(body, one.accesses, other.accesses):
            continue
        if pitch := _shared_pitch(body, one, other):
            body.overwrites_input |= one is not other
            _check_order(body, one, other, order)
            body.pitches[pitch] = max(body.pitches.get(pitch, 0), body.size(one.accesses[0].inst))
        elif (one.address - other.address).number is not None:
            raise DeclinedError("its columns depend on each other")
        else:
            swept = _swept(body, one), _swept(body, other)
            checks.setdefault(
                (one.address, other.address, id(one.nest), id(other.nest)), Check(*swept)
            )
    body.checks += checks.values()
    _check_outer_gathers(body, places)


def _check_outer_gathers(body: Body, places: list[_Place]) -> None:
    """Their addresses are only known within a step, which is too late for a test."""
    inner = {each.accesses[0].inst for each in places if each.nest}
    for gather in (each for each in body.gathers if each not in inner):
        assert isinstance(gather, Instruction)
        reads = [Access(gather, Span(0, 0), ALWAYS, 0)]
        if any(each.writes and may_meet(body, each.accesses, reads) for each in places):
            raise DeclinedError("a store may change a table of unknown size")


def check_that_steps_finish(body: Body) -> None:
    if body.restarts or body.may_give_up:
        raise DeclinedError("it stores down columns, and may have to stop within a step")
    loads: list[Value] = [x for x in body.data() if x in body.windows and x not in body.stores]
    if any(each in body.flat.nests for each in operands_first(loads, body.inputs)):
        raise DeclinedError("it stores down columns, and a load waits for an inner loop")


def _address_of_store(body: Body, store: Instruction) -> Polynomial:
    pointer, type_ = pointer_of(store), store.operands[0].type
    address = body.rely_on(body.evolution.of(pointer))
    is_plain = pointer.type is ptr and type_.bits in (8, 16, 32, 64) and not type_.count
    is_dense = address.factor_of(ITERATION).number == body.size(store)
    if not (is_plain and is_dense) or body.varying(address):
        raise DeclinedError("an inner loop stores to many places")
    return address


def _trip(body: Body, nest: Nest) -> int:
    (atom,) = body.evolution.of(nest.trip).atoms
    return atom


def _shared_pitch(body: Body, one: _Place, other: _Place) -> Polynomial | None:
    """The bytes from one row to the next, if both keep to the same column."""
    inner, size = (one if one.nest else other), body.size(one.accesses[0].inst)
    assert inner.nest
    pitch = inner.address.factor_of(_trip(body, inner.nest))
    if not pitch.terms or ITERATION in pitch.atoms or body.evolution.changing(pitch):
        return None
    columns = set[Polynomial]()
    for place in (one, other):
        stream = place.stream
        stride = place.address.factor_of(ITERATION).number
        if stream:
            stride = None if stream.cursor or stream.pitch or stream.period > 1 else stream.stride
        if stride != size or {x.span.end - x.span.start for x in place.accesses} != {size}:
            return None
        for access in place.accesses:
            start = stream.origin + access.span.start if stream else place.address
            columns.add(start.without([ITERATION]).modulo(pitch))
    column, *others = columns
    return None if others or body.evolution.changing(column) else pitch


def _check_order(body: Body, one: _Place, other: _Place, order: dict[Value, int]) -> None:
    """A step makes the early accesses, the inner loops and the late stores in turn. An inner
    iteration loads before it stores.
    """
    nests = body.flat.nests.values()
    first, last = (bound(order[each.node] for each in nests) for bound in (min, max))
    if stream := one.stream or other.stream:
        times = {order.get(each.inst, last) for each in stream.accesses}
        originals = (body.flat.originals.get(each.inst) for each in stream.accesses)
        is_moved = any(x and n.loop.defines(x) for x in originals for n in nests)
        is_late = min(times) > last and all(each.writes for each in stream.accesses)
        is_right = not is_moved and (max(times) < first or is_late)
        body.early.update([stream] * (not is_late))
    else:
        load_follows = not other.writes and other.accesses[0].order > one.accesses[0].order
        is_right = one.nest is not other.nest or not load_follows
    if not is_right:
        raise DeclinedError("it reads a column just after storing to it")


def _swept(body: Body, place: _Place) -> Stream:
    """All that it touches, as a stream that each iteration of the inner loop moves."""
    if place.stream:
        return place.stream
    assert place.nest
    evolution, trip = body.evolution, _trip(body, place.nest)
    start, pitch = place.address.without([trip]), place.address.factor_of(trip)
    stride = evolution.step(start)
    tests = alternatives(place.nest.goes_on.resolved(), False)
    counts = (evolution.last_value(trip, x.resolved(), holds=not stops) for x, stops in tests)
    count = next(filter(None, counts), None)
    if stride is None or not count or evolution.changing(pitch) or ITERATION in pitch.atoms:
        raise DeclinedError("its pointers may overlap, and the length of a column is not known")
    step = evolution.evaluate(pitch, evolution.index_type, evolution.atoms.__getitem__)
    body.requirements += count.is_sure, is_short(step)
    return Stream(start.without([ITERATION]), stride, None, place.accesses, sweep=step * count.last)


def run_in_order(step: Step) -> None:
    """Call this before anything else of the step is asked for."""
    body, data = step.body, step.body.data()
    loads = [each for each in data if each in body.windows and each not in body.stores]
    stores = [each for each in body.stores if body.windows[each].stream in body.early]
    needed = [each for store in stores for each in body.inputs(store)]
    nests = [each for each in body.flat.nests if each in data]
    for value in (*loads, *needed, *stores, *nests):
        step.lanes(value)


def widened(store: Instruction, step: Step) -> Value:
    lanes, address = step.lanes(store.operands[0]), step.at(step.body.columns[store])
    if mask := step.running(store):
        return build.aligned(
            Instruction(traits.MASKED_STORE, void, [lanes, address, mask]), store.align
        )
    return build.store(lanes, address, store.align)
