"""Joins the accesses of a stream into windows: short vectors that an iteration loads or stores.

Three loads of `rgb[3 * i + c]` become lanes of one `<3 x i8>`. Widened, the windows of all the
iterations are one access.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import combinations

from lanefit.analysis.dependence import Span, distances, nearest
from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, traits
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import Type, i8, i32, integer, vector
from lanefit.ir.values import Value
from lanefit.passes.widen.body import Access, Body, Stream, Window, span_of
from lanefit.passes.widen.conditions import is_same_condition
from lanefit.passes.widen.graph import ALWAYS, DeclinedError, either
from lanefit.passes.widen.overlays import overlaid

LONGEST_STRIDE = 1024  # bytes; a gap within a step must stay far below a page
_WORD = 4  # bytes
_LONGEST_GAP = 16  # elements that a window passes over


def find_windows(body: Body) -> None:
    for stream in body.streams:
        if stream.cursor:
            _at_cursor(body, stream)
        elif not stream.stride:
            loads = (each for each in stream.accesses if not each.writes)
            for load in (
                a for a in loads if a.inst not in body.hoisted and a.inst not in body.tables
            ):
                _invariant_under_guard(body, stream, load)
        elif stream.stride > LONGEST_STRIDE:
            raise DeclinedError("its accesses lie too far apart")
        else:
            _take_odd_words_apart(body, stream)
            _read_fields_as_words(body, stream)
            for group in _groups(stream, [each for each in stream.accesses if not each.writes]):
                _load(body, stream, group)
            _stores(body, stream)
            if stream.pitch and stream.is_read_ahead:
                raise DeclinedError("a load is only known to be safe in some iterations")
    if body.exits and body.flat.nests:
        raise DeclinedError("it has both an exit and an inner loop")
    if body.exits and body.gathers:
        raise DeclinedError("an exit guards a load whose address depends on data")


def _take_odd_words_apart(body: Body, stream: Stream) -> None:
    """Three bytes may come as an `i24`, which is only a lane where all lie end to end."""
    for access in list(stream.accesses):
        inst, size = access.inst, access.span.end - access.span.start
        is_odd = inst.op in ("load", "store") and accessed_value(inst).type is integer(8 * size)
        if not is_odd or size not in (3, 5, 6, 7) or _is_dense(stream, access):
            continue
        shifts = range(0, 8 * size, 8)[:: -1 if body.layout.big_endian else 1]
        places = [build.offset(pointer_of(inst), at) for at in range(size)]
        if access.writes:
            values = (build.resize(inst.operands[0] >> each, 8) for each in shifts)
            parts = [build.store(x, at, 1) for x, at in zip(values, places, strict=True)]
        else:
            parts = [build.load(i8, each, 1) for each in places]
            fields = (build.resize(x, 32 if size < 4 else 64) for x in parts)
            word = reduce(Value.__or__, map(Value.__lshift__, fields, shifts))
            inst.replacement = build.resize(word, 8 * size)
        stream.accesses.remove(access)
        for at, part in enumerate(parts, access.span.start):
            body.flat.guards[part] = body.flat.guards[inst]
            body.flat.originals[part] = body.flat.originals[inst]
            stream.accesses.append(Access(part, Span(at, at + 1), access.guard, access.order))


def _read_fields_as_words(body: Body, stream: Stream) -> None:
    """The fields of a structure are then one window, which is taken apart once for all of them.

    An aligned word lies in the page of any of its bytes.
    """
    aligned = [each for each in (*stream.certain, *stream.accesses) if each.inst.align >= _WORD]
    types = {each.inst.type for each in stream.accesses}
    is_plain = all(each.inst.op == "load" and not each.inst.type.count for each in stream.accesses)
    is_plain &= stream.stride % _WORD == 0 and stream.period == 1 and not stream.pitch
    if not (aligned and stream.certain and is_plain and len(types) > 1):
        return
    if aligned[0] not in stream.certain:  # its alignment is then only likely
        evolution, first = body.evolution, stream.origin + aligned[0].span.start
        address = evolution.evaluate(first, evolution.index_type, evolution.atoms.__getitem__)
        body.requirements.append(build.compare("eq", address & _WORD - 1, 0))
    for access in stream.accesses:
        field, (start, end) = access.inst, access.span
        within = (start - aligned[0].span.start) % _WORD
        if field.type is i32 or field.type.bits not in (8, 16, 32) or within + end - start > _WORD:
            continue
        word = build.load(i32, build.offset(pointer_of(field), -within), _WORD)
        body.flat.guards[word] = body.flat.guards[field]
        body.flat.originals[word] = body.flat.originals[field]
        below = _WORD - within - (end - start) if body.layout.big_endian else within
        bits = build.resize(word >> 8 * below, field.type.bits)
        field.replacement = build.bitcast(bits, field.type)
        access.inst, access.span = word, Span(start - within, start - within + _WORD)


def _invariant_under_guard(body: Body, stream: Stream, load: Access) -> None:
    if body.exits:
        raise DeclinedError("an exit guards a load that does not move")
    body.windows[load.inst] = Window(stream, load.span.start, load.guard.value)


def _at_cursor(body: Body, stream: Stream) -> None:
    assert stream.cursor
    moves = body.carried[stream.cursor].inputs()[0]
    for access in stream.accesses:
        is_in_step = is_same_condition(access.guard.value, moves)
        slots = accessed_value(access.inst).type.count
        is_whole = slots == moves.type.count or (access.writes and is_in_step)
        is_plain = access.inst.op in ("load", "store") and is_whole
        if not is_plain or body.size(access.inst) != stream.stride:
            raise DeclinedError("a cursor moves by more or less than one element")
        if not (is_in_step or (access.writes and access.guard is ALWAYS)):
            raise DeclinedError("a cursor does not move with its access")
        if body.exits and not access.writes:
            raise DeclinedError("an exit guards a load at a cursor")
        body.windows[access.inst] = Window(stream, access.span.start, moves, not is_in_step)
        body.stores += [access.inst] * access.writes


def _stands_alone(access: Access) -> bool:
    type_ = accessed_value(access.inst).type
    return access.inst.op not in ("load", "store") or type_.bits not in (8, 16, 32, 64)


def _groups(stream: Stream, accesses: list[Access]) -> Iterator[list[Access]]:
    """Each lies within one stride. Loads also have one element, and lie on its lanes."""
    groups: list[list[Access]] = []
    for access in sorted(accesses, key=lambda each: (each.span, each.order)):
        if group := next((each for each in groups[::-1] if _joins(access, each, stream)), None):
            group.append(access)
        else:
            groups.append([access])
    yield from groups


def _joins(access: Access, group: list[Access], stream: Stream) -> bool:
    first, element = group[0], accessed_value(access.inst).type.element
    if _stands_alone(access) or _stands_alone(first):
        return False
    size = element.bits // 8
    is_near = access.span.start - group[-1].span.end <= _LONGEST_GAP * size
    if not is_near or access.span.end - first.span.start > abs(stream.stride):
        return access.span == first.span and element is accessed_value(first.inst).type.element
    is_on_lane = (access.span.start - first.span.start) % size == 0
    return access.writes or (is_on_lane and element is first.inst.type.element)


def _shape(count: int, element: Type) -> Type:
    return vector(count, element) if count > 1 else element


def _alignment(body: Body, group: list[Access], start: int, guard: Value | None) -> int:
    """A guarded access says nothing of a step that skips it, unless that step is guarded too."""
    known = {each: alignment_at(each.inst.align, each.span.start - start) for each in group}
    certain = (known[each] for each in group if body.flat.guards[each.inst] is ALWAYS)
    return max(certain, default=min(known.values()) if guard else 1)


def _load(body: Body, stream: Stream, group: list[Access]) -> None:
    first, span = group[0].inst, span_of(group)
    guard = _guard_of_load(body, stream, group) if first.op == "load" or body.exits else None
    if _stands_alone(group[0]):
        _require_dense(stream, group[0])
        body.windows[first] = Window(stream, span.start)
        return
    element, size = first.type.element, first.type.bits // 8
    type_ = _shape((span.end - span.start) // size, element)
    type_ = first.type if first.type.count == 1 and not type_.count else type_
    window = build.load(type_, pointer_of(first), _alignment(body, group, span.start, guard))
    window.metadata = first.metadata if len(group) == 1 else ()
    body.windows[window] = Window(stream, span.start, guard)
    for access in group:
        lane, count = (access.span.start - span.start) // size, access.inst.type.count
        if access.inst.type is type_:
            access.inst.replacement = window
        elif count:
            access.inst.replacement = build.subvector(window, lane, count)
        else:
            access.inst.replacement = build.extract(window, lane)


def _is_dense(stream: Stream, access: Access) -> bool:
    is_whole = stream.stride == access.span.end - access.span.start and not stream.pitch
    return is_whole and access.guard is ALWAYS


def _require_dense(stream: Stream, access: Access) -> None:
    type_ = accessed_value(access.inst).type
    is_whole_bytes = type_.bits and max(1, type_.count) * type_.bits % 8 == 0
    if not (is_whole_bytes and _is_dense(stream, access)):
        raise DeclinedError(f"it accesses {type_}, which does not go into lanes")


def _guard_of_load(body: Body, stream: Stream, group: list[Access]) -> Value | None:
    """None if every iteration can be read. What is read ahead is kept within pages in use."""
    span, guard = span_of(group), either(each.guard for each in group)
    for access in group:
        same_place = (each.guard for each in stream.accesses if each.span == access.span)
        if access.guard is not ALWAYS and either(same_place) is ALWAYS:
            access.guard = ALWAYS
    if stream.certain:
        known, whole = span_of(stream.certain), stream.span
        if whole.end - whole.start <= LONGEST_STRIDE:
            is_covered = known.start <= span.start and span.end <= known.end
            stream.is_read_ahead |= bool(body.exits) or not is_covered
            return None
        if not body.exits and all(each.guard is ALWAYS for each in group):
            return None
    if body.exits or (guard is ALWAYS and stream.certain):
        raise DeclinedError("a load is only known to be safe in some iterations")
    is_dense = {each.span for each in group} == {span} and stream.stride == span.end - span.start
    is_masked = body.flat.turns > 1 or body.target.has(traits.MASKED_LOAD, group[0].inst.type)
    if not (is_dense and is_masked):
        if stream.certain:
            raise DeclinedError("a load is only known to be safe in some iterations")
        stream.is_read_ahead = True
    return guard.value


def _stores(body: Body, stream: Stream) -> None:
    groups = list(_groups(stream, [each for each in stream.accesses if each.writes]))
    for one, other in combinations(groups, 2):
        for first, second in ((one, other), (other, one)):
            meetings = distances(span_of(first), span_of(second), stream.stride)
            if (distance := nearest(meetings, 0)) is not None:
                body.most_iterations = min(body.most_iterations, distance)
                body.overwrites_input = True  # a repeated step would undo the later store
    for group in groups:
        span = span_of(group)
        if body.most_iterations < 2 or span.end - span.start > abs(stream.stride):
            raise DeclinedError("the stores of different iterations overlap")
        if _stands_alone(group[0]):
            _require_dense(stream, group[0])
            body.windows[group[0].inst] = Window(stream, span.start)
            body.stores.append(group[0].inst)
        else:
            _store(body, stream, group, span)


def _store(body: Body, stream: Stream, group: list[Access], span: Span) -> None:
    whole, mask = overlaid(group)
    store = build.store(whole, pointer_of(group[0].inst), _alignment(body, group, span.start, mask))
    store.metadata = group[0].inst.metadata if len(group) == 1 else ()
    body.windows[store] = Window(stream, span.start, mask)
    body.stores.append(store)
