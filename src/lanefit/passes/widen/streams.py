"""Finds the stream of each access, and which streams may meet."""

from __future__ import annotations

from collections.abc import Hashable
from functools import reduce
from itertools import combinations, product

from lanefit.analysis.dependence import Span, distances, nearest
from lanefit.analysis.evolution import ITERATION, Polynomial, variable
from lanefit.analysis.induction import fixed_trips
from lanefit.analysis.memory import Access as Footprint
from lanefit.analysis.memory import objects_behind, pointer_of
from lanefit.analysis.ranges import limits
from lanefit.ir import build, traits
from lanefit.ir.constants import zero
from lanefit.ir.types import i8, ptr, vector
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import UNLIMITED, Access, Body, Check, Stream
from lanefit.passes.widen.exits import read_exit
from lanefit.passes.widen.graph import ALWAYS, DeclinedError, Exit, Flat, both, negation, sources
from lanefit.passes.widen.periods import slow_stream
from lanefit.passes.widen.records import read_indexed_loads
from lanefit.passes.widen.tables import constant_object
from lanefit.passes.widen.windows import LONGEST_STRIDE

_MOST_CHECKS = 16  # each costs about four instructions on every entry to the loop
_LONGEST_GUESS = 64  # bytes
_FEWEST_IN_A_ROW = 4  # accesses; fewer are a walk down a column, which vectors do no faster
_MOST_ROWS = 64  # of a block whose height is fixed
_MOST_IN_A_RECORD = 7  # accesses, such as the channels of a pixel; more are a row of a block


def read_events(body: Body) -> None:
    """Goes through the accesses and exits in order, since each may rest on those before it."""
    streams: dict[Polynomial, Stream] = {}
    indexed: dict[Polynomial, list[Access]] = {}
    for order, event in enumerate(body.flat.events):
        if isinstance(event, Exit):
            read_exit(body, event)
            continue
        if event.replacement:
            continue
        if event in body.hoisted and constant_object(body, pointer_of(event), event):
            continue
        address = body.rely_on(body.evolution.of(pointer_of(event)))
        if body.hoisted.get(event) and body.steady_exits:
            _divert_unless_required(body, event)
        span = Span(address.offset, address.offset + body.size(event))
        access = Access(event, span, body.flat.guards[event], order)
        stream = streams.get(key := address - address.offset)
        if not stream or stream.period > 1:  # each access of a slow one must qualify
            stream = _stream(body, key, access)
        if stream and (stored := _just_stored(body.flat, streams.get(key), access)):
            event.replacement = stored
        elif stream:
            streams.setdefault(key, stream).accesses.append(access)
        else:
            indexed.setdefault(key, []).append(access)
    read_indexed_loads(body, indexed)
    body.streams += streams.values()
    _settle_rows(body)


def _settle_rows(body: Body) -> None:
    """Rows that lie apart are taken as if they were end to end, so none may reach the next."""
    rows = [each for each in body.streams if each.pitch]
    if rows and (body.exits or max(len(each.accesses) for each in rows) < _FEWEST_IN_A_ROW):
        raise DeclinedError("an address moves by a distance that is large or not known")
    for stream in rows:
        assert stream.pitch
        stream.stride = length = stream.span.end - stream.span.start
        if not stream.certain:
            raise DeclinedError("it may skip a whole row")
        if stream.writes:
            pitch = body.evolution.evaluate(
                stream.pitch, body.evolution.index_type, body.evolution.atoms.__getitem__
            )
            body.requirements.append(build.compare("uge", pitch + (length - 1), 2 * length - 1))


def _just_stored(flat: Flat, stream: Stream | None, load: Access) -> Value | None:
    """What this iteration has put where it now loads, if the streams are found to be apart."""
    if not stream or not stream.stride or stream.cursor or load.inst.op != "load":
        return None
    if flat.has_columns:
        return None
    stores = [x for x in stream.accesses if x.writes and x.span.overlaps(load.span)]
    for store in stores:
        value = store.inst.operands[0]
        if store.inst.op != "store" or store.span != load.span or value.type is not load.inst.type:
            return None
    sure = [n for n, store in enumerate(stores) if store.guard in (ALWAYS, load.guard)]
    if sure:
        value, stores = stores[sure[-1]].inst.operands[0], stores[sure[-1] + 1 :]
    elif stores:  # what was there before is loaded ahead of them
        value = load.inst.remade(load.inst.type, load.inst.operands)
        flat.guards[value], flat.originals[value] = load.guard, flat.originals[load.inst]
        stream.accesses.append(Access(value, load.span, load.guard, stores[0].order - 1))
    else:
        return None
    for store in stores:
        value = build.select(store.guard.value, store.inst.operands[0], value)
    return value


def _divert_unless_required(body: Body, load: Instruction) -> None:
    """An exit that never changes may be all that guards a load, which is done beside its test."""
    blank = body.module.constant_table(zero(vector(body.size(load), i8)))
    is_reached = build.freeze(reduce(both, map(negation, body.steady_exits)))
    load.operands[0], load.align = build.select(is_reached, load.operands[0], blank), 1


def _stream(body: Body, address: Polynomial, access: Access) -> Stream | None:
    evolution = body.evolution
    if (stride := evolution.step(address)) is not None and abs(stride) <= LONGEST_STRIDE:
        return Stream(address.without([ITERATION]), stride)
    if not (changing := evolution.changing(address)):
        if ITERATION in (pitch := address.factor_of(ITERATION)).atoms:
            raise DeclinedError("an address moves by a distance that is large or not known")
        return Stream(address.without([ITERATION]), body.size(access.inst), pitch=pitch)
    atom, factor = changing[0], address.factor_of(changing[0]).number
    cursor = body.carried.get(phi := evolution.atoms[atom])
    if len(changing) == 1 and cursor and cursor.step and factor and ITERATION not in address.atoms:
        if phi.type.is_int and phi.type.bits < 32:  # a wider one has its premise already
            body.rely_on(variable(atom).given(*limits(phi.type.bits, signed=True)))
        origin = address.without([atom]) + evolution.of(body.flat.phis[phi][0]) * factor
        return Stream(body.rely_on(origin), factor * cursor.step, phi)
    if access.writes:
        raise DeclinedError("the address of a store depends on data")
    return slow_stream(body, address, access)


def hoist_loads(body: Body) -> None:
    """A load whose address is invariant is done once. The streams' checks make that right."""
    first: dict[object, Instruction] = {}
    doubtful: set[Value] = set()  # a store before it may have changed it
    after_store, after_exit = body.flat.has_columns, False
    for event in body.flat.events:
        if isinstance(event, Exit):
            after_exit = True
            continue
        pointer = pointer_of(event)
        if pointer.type is not ptr:
            raise DeclinedError("it uses another address space")
        after_store |= event.op in traits.WRITES
        if event.op != "load" or not body.is_invariant(pointer):
            continue
        key = body.evolution.of(pointer), event.type
        if key in first:
            _substitute(body, event, first[key])
        elif body.flat.guards[event] is ALWAYS or constant_object(body, pointer, event):
            if doubtful and not doubtful.isdisjoint(sources([pointer])):
                raise DeclinedError("a store may change the pointer that a load goes through")
            first[key] = event
            body.hoist(event, is_late=after_exit)
            doubtful.update([event] * after_store)


def _substitute(body: Body, load: Instruction, earlier: Instruction) -> None:
    """A compiler reads a field again after each store that might have changed it."""
    load.replacement = earlier
    body.hoist(load, is_late=body.hoisted[earlier])


def guess_strides(body: Body) -> None:
    """A stride that is only known at run time most likely leaves no gaps, except in a block."""
    evolution, spans = body.evolution, dict[Polynomial, list[int]]()
    limits: set[int] = set()
    for event in body.flat.events:
        if isinstance(event, Instruction):
            address = evolution.of(pointer_of(event))
            ends = spans.setdefault(address - address.offset, [])
            ends += address.offset, address.offset + body.size(event)
        elif event.condition.op == "icmp":
            limits |= {n for x in event.condition.operands for n in _limit_atoms(body, x)}
    guesses: dict[int, int] = {}
    is_block = 0 < fixed_trips(body.flat.loop, body.layout) <= _MOST_ROWS
    most = _FEWEST_IN_A_ROW - 1 if is_block else _MOST_IN_A_RECORD
    for address, ends in spans.items():
        step = address.factor_of(ITERATION)
        if len(step.terms) == 1 and len(step.terms[0][0]) == 1 and not evolution.changing(address):
            ((atom,), factor), size = step.terms[0], max(ends) - min(ends)
            if len(set(ends[::2])) > most:
                return
            # A stride that also ends the loop is the length of a row, as in a walk down a column.
            if atom not in limits and size % factor == 0 and size <= _LONGEST_GUESS:
                guesses[atom] = max(guesses.get(atom, 0), size // abs(factor))
    for atom, value in guesses.items():
        evolution.guess(atom, value)


def _limit_atoms(body: Body, value: Value) -> set[int]:
    is_plain = value.type.is_int and not value.type.count and body.is_invariant(value)
    return body.evolution.of(value).atoms if is_plain else set()


def find_overlaps(body: Body) -> None:
    """A step does all its loads before its stores, so it is wrong where a load follows a store."""
    for stream in body.streams:
        if stream.writes and stream.cursor and len(stream.accesses) > 1:
            raise DeclinedError("a cursor is used by several accesses")
        if stream.writes and not stream.stride:
            _leave_stores_to_scalar_loop(body, stream)
        elif stream.writes and not stream.cursor:
            width, meets = _safe_width(stream, stream)
            body.most_iterations = min(body.most_iterations, width)
            body.overwrites_input |= meets
    if body.most_iterations < 2:
        raise DeclinedError("an iteration reads what the one before it has stored")
    checks: dict[Hashable, Check] = {}
    for pair in combinations(body.streams, 2):
        written, other = pair if pair[0].writes else pair[::-1]
        if written.writes and may_meet(body, written.accesses, other.accesses):
            is_alike = written.stride == other.stride != 0 and other.period == 1
            is_alike &= not (other.writes or other.cursor or other.pitch or written.pitch)
            in_place = is_alike and _safe_width(written, other)[0]
            check = Check(written, other, in_place, _may_trail(written, other))
            checks.setdefault(_what_is_tested(check), check)
    body.checks += checks.values()
    for gather, address in () if body.columns else body.gathers.items():
        assert isinstance(gather, Instruction)
        reads = [Access(gather, Span(0, 0), ALWAYS, 0)]
        for stream in (s for s in body.streams if s.writes and may_meet(body, s.accesses, reads)):
            if address.without([ITERATION]) - address.offset == stream.origin:
                raise DeclinedError("an inner loop reads what the outer one stores")
            if stream.pitch or (not stream.stride and body.leaves_last):
                raise DeclinedError("a store may change a table of unknown size")
            body.watched.setdefault(gather, []).append(stream)
    if len(body.checks) > _MOST_CHECKS:
        raise DeclinedError("too many of its pointers may overlap")


def _what_is_tested(check: Check) -> Hashable:
    """The rows of a filter lie at few distances from each other, however many pairs they make."""
    pair = check.written, check.other
    shapes = ((x.span, x.stride, x.period, x.cursor, x.pitch) for x in pair)
    return check.written.origin - check.other.origin, check.width_in_place, check.may_trail, *shapes


def _may_trail(written: Stream, read: Stream) -> bool:
    is_plain = not (read.writes or read.cursor or read.pitch or written.pitch) and read.period == 1
    first_store = min(each.order for each in written.accesses if each.writes)
    is_read_first = all(each.order < first_store for each in read.accesses)
    return is_plain and is_read_first and 0 < written.stride <= read.stride


def _leave_stores_to_scalar_loop(body: Body, stream: Stream) -> None:
    """Only the last store to one place counts, if nothing reads it and no iteration skips it."""
    for store in (each for each in stream.accesses if each.writes):
        others = [x for x in stream.accesses if x is not store and x.span.overlaps(store.span)]
        if store.inst in body.tallies:
            is_right = all(_are_both_added(body, store, each) for each in others)
        else:
            is_sure = store in stream.certain and not body.flat.has_exit_before(store.order)
            is_right, body.leaves_last = is_sure and all(each.writes for each in others), True
        if not is_right:
            raise DeclinedError("every iteration stores to the same place")


def _are_both_added(body: Body, one: Access, other: Access) -> bool:
    tallies = (body.tallies.get(each.inst) for each in (one, other))
    return one.span == other.span and all(each and each.is_added for each in tallies)


def _safe_width(written: Stream, read: Stream) -> tuple[int, bool]:
    """If the two had one origin: the most iterations at once, and whether they meet at all."""
    width, meets = UNLIMITED, False
    for store, load in product(written.accesses, read.accesses):
        if store.writes and not load.writes:
            meetings = distances(store.span, load.span, written.stride)
            distance = nearest(meetings, 0 if store.order < load.order else 1)
            width, meets = (
                min(width, UNLIMITED if distance is None else distance),
                meets or bool(meetings),
            )
    return width, meets


def may_meet(body: Body, some: list[Access], others: list[Access]) -> bool:
    def footprint(accesses: list[Access]) -> Footprint:
        original = body.flat.originals[accesses[0].inst]
        if original.op == "call":  # it compares two runs of bytes
            pointers = original.operands[1:3]
        elif original.op.startswith("llvm.mem"):
            pointers = [original.operands[0 if accesses[0].writes else 1]]
        else:
            pointers = [pointer_of(original)]
        return Footprint(True, frozenset().union(*map(objects_behind, pointers)))

    if constant_object(body, pointer_of(others[0].inst)):
        return False
    return footprint(some).overlaps(footprint(others))
