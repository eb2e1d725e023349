"""Loads that belong to no stream: their address depends on data, or on an inner loop.

What they read is not known ahead of the loop. So where a store may reach it, each step tests for
itself that it has read nothing that it is yet to store, and else leaves to the scalar loop.
"""

from __future__ import annotations

from functools import reduce
from itertools import product
from typing import TYPE_CHECKING

from lanefit.analysis.dependence import Span
from lanefit.analysis.evolution import ITERATION, Polynomial
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.constants import poison, zero
from lanefit.ir.types import i8, ptr, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen import accesses, records
from lanefit.passes.widen.body import Access, Body, Stream, Window
from lanefit.passes.widen.graph import ALWAYS, FALSE, DeclinedError, Nest
from lanefit.passes.widen.tables import read_lookup

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

Extent = tuple[Value, Value]  # the first address, and the one after the last, as integers


def read_inner_load(body: Body, load: Instruction) -> None:
    if pointer_of(load).type is not ptr:
        raise DeclinedError("it uses another address space")
    address = body.rely_on(body.evolution.of(pointer_of(load)))
    if body.varying(address):  # no entry of a table is sure to be read
        perhaps = ALWAYS.side(FALSE, taken=True)
        read_lookup(body, address, Access(load, Span(0, body.size(load)), perhaps, 0))
    else:
        body.gathers[load] = address


def widened(load: Instruction, step: Step) -> Value:
    body, address, mask = step.body, step.body.gathers[load], step.running(load)
    if body.varying(address):
        return _gather(load, step, *_indexed(load, step))
    _check_now(load, step)
    first, stride = step.at(address), address.factor_of(ITERATION)
    if ITERATION in stride.atoms:
        raise DeclinedError("an address moves by a distance that is not known")
    if not stride.terms:
        if mask and body.flat.guards[load] is not ALWAYS:
            blank = body.module.constant_table(zero(vector(8, i8)))
            first = build.select(build.reduce("or", mask), first, blank)
        return step.spread(build.load(load.type, first, load.align))
    if stride.number == body.size(load) and mask:
        type_ = step.type(load.type)
        return build.aligned(
            build.call(traits.MASKED_LOAD, type_, first, mask, zero(type_)), load.align
        )
    distance = step.place(step.at(stride, body.evolution.index_type))
    if mask:
        offsets = step.spread(distance) * build.lane_indices(step.width, distance.type)
        return _masked(load, step, build.offset(first, offsets))
    if stride.number and accesses.is_dense_enough(stride.number, body.size(load)):
        stream = Stream(address, stride.number)
        step.memory.origins[stream] = step.at(address.without([ITERATION]))
        return accesses.strided_load(load, Window(stream, 0), step)
    places = (build.offset(first, distance * lane) for lane in range(step.width))
    return build.from_scalars([build.load(load.type, each, load.align) for each in places])


def scalar(load: Instruction, step: Step) -> Value:
    """A uniform load."""
    _check_now(load, step)
    return build.load(load.type, step.at(step.body.gathers[load]), load.align)


def _indexed(load: Instruction, step: Step) -> tuple[Value, Value, int]:
    """A base, the index of each lane, and the bytes that an index counts."""
    body, address = step.body, step.body.gathers[load]
    evolution, varying = body.evolution, body.varying(address)
    index_type, size = evolution.index_type, body.size(load)
    factors = {atom: address.factor_of(atom) for atom in (*varying, ITERATION)}
    if any(body.varying(each) or ITERATION in each.atoms for each in factors.values()):
        raise DeclinedError("the address of a load depends on data")
    is_whole = all(factor % size == 0 for each in factors.values() for _, factor in each.terms)
    unit, terms = size if is_whole else 1, []
    for atom, factor in (each for each in factors.items() if each[1].terms):
        if not evolution.atoms[atom].type.is_int:
            raise DeclinedError("the address of a load depends on data")
        index = build.lane_indices(step.width, index_type)
        if atom != ITERATION:
            index = build.resize(step.lanes(evolution.atoms[atom]), index_type.bits, signed=True)
        scale = Polynomial.of((monomial, each // unit) for monomial, each in factor.terms)
        terms.append(index * step.spread(step.at(scale, index_type)))
    return step.at(address.without(varying)), build.tree(Value.__add__, terms), unit


def _gather(load: Instruction, step: Step, base: Value, indices: Value, unit: int) -> Value:
    body = step.body
    for stream in body.watched.get(load, ()):
        start, end = _stored_extent(stream, step)
        start -= body.size(load) - 1
        distances = indices * unit + step.spread(_as_number(base, step) - start)
        meets = build.compare("ult", distances, step.spread(end - start))
        step.leave_if(build.reduce("or", build.freeze(meets)))
    is_native = body.target.has(traits.GATHER, step.type(load.type)) and not load.type.count
    if not (is_native or step.running(load)):
        return records.each_apart(load, step)
    return _masked(load, step, build.offset(base, indices, load.type if unit > 1 else i8))


def _masked(load: Instruction, step: Step, addresses: Value) -> Value:
    mask, type_ = step.running(load) or step.lanes(ALWAYS.value), step.type(load.type)
    return build.aligned(
        build.call(traits.GATHER, type_, addresses, mask, poison(type_)), load.align
    )


def _as_number(pointer: Value, step: Step) -> Value:
    return build.cast("ptrtoint", pointer, step.body.evolution.index_type)


def _stored_extent(stream: Stream, step: Step) -> Extent:
    first = _as_number(step.entry.origin(stream), step)
    if stream.cursor:
        first += step.states[stream.cursor] * step.body.bytes_a_move(stream)
    else:
        first += step.position * stream.stride
    travel = (step.width - 1) * stream.stride
    return first + (stream.span.start + min(0, travel)), first + (stream.span.end + max(0, travel))


def _is_checked_after(load: Instruction, nest: Nest | None, body: Body) -> bool:
    """Whether stale values do no harm until the inner loop ends, and its ends bound the reads."""
    if not nest or nest.is_steered_by_loads or body.varying(address := body.gathers[load]):
        return False
    atoms = body.evolution.atoms
    moving = ([atoms[n] for n in each if atoms[n] in nest.members] for each, _ in address.terms)
    return all(each in ([], [nest.trip]) for each in moving)


def _check_now(load: Instruction, step: Step) -> None:
    if not _is_checked_after(load, step.nest, step.body):
        _check(load, step, [{}])


def check_after(nest: Nest, step: Step) -> None:
    for load in (each for each in nest.pinned if each in step.body.watched):
        if _is_checked_after(load, nest, step.body):
            _check(load, step, [{}, {nest.trip: Number(nest.trip.type, 0)}])


def _check(load: Instruction, step: Step, ends: list[dict[Value, Value]]) -> None:
    """The reads lie between those of the first and last lanes, at these ends of an inner loop."""
    body, address = step.body, step.body.gathers[load]
    stride = address.factor_of(ITERATION)
    for stream in body.watched.get(load, ()):
        corners = [
            build.freeze(step.at(each, body.evolution.index_type, given))
            for each, given in product({address: 0, address + stride * (step.width - 1): 0}, ends)
        ]
        low, high = reduce(build.umin, corners), reduce(build.umax, corners) + body.size(load)
        start, end = _stored_extent(stream, step)
        step.leave_if(build.compare("ult", low, end) & build.compare("ult", start, high))
