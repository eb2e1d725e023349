"""The loads and stores of a wide step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import number, zero
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import Type, i1, i8, i32, vector, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Stream, Window
from lanefit.passes.widen.graph import ALWAYS, DeclinedError
from lanefit.passes.widen.records import in_lane
from lanefit.passes.widen.skips import by_its_mask

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

_FEWEST_LOOKUPS, _ENTRIES_A_SHUFFLE = 4, 16  # fewer lanes are loaded one by one
_SPARSEST = 8  # a stride of more windows than this takes an access for each iteration


@dataclass
class Memory:
    """What the steps share."""

    origins: dict[Stream, Value] = field(default_factory=dict)
    tables: dict[Value, Value] = field(default_factory=dict)  # the entries, by the lookup


def widened(access: Instruction, step: Step) -> Value:
    body = step.body
    if table := body.tables.get(access):
        indices = step.lanes(table.index)
        fewest = max(_FEWEST_LOOKUPS, table.count // _ENTRIES_A_SHUFFLE + 1)
        # The lanes of its guard are no input, and may depend on what it finds.
        is_guarded = step.active or body.flat.guards.get(access, ALWAYS) is not ALWAYS
        if indices.type.count < fewest and not (body.exits or is_guarded):
            origin = step.memory.origins[table.stream]
            scalars = build.scalars_of(indices)
            if not access.type.count:
                scalars = [in_lane(table.index.resolved(), n, step) for n in range(step.width)]
            places = (build.offset(origin, each * table.stride) for each in scalars)
            return build.from_scalars(
                [build.load(access.type.element, at, access.align) for at in places]
            )
        entries = step.memory.tables[access]
        return build.portable(portable.LOOKUP, step.type(access.type), indices, entries)
    window = body.windows[access]
    if window.stream.cursor:
        return _at_cursor(access, window, step)
    if (period := window.stream.period) > 1:
        count = max(1, access.type.count)
        shared = strided_load(access, window, step.slowed(period))
        lanes = range(count * step.width)
        return build.shuffle(shared, (n // (count * period) * count + n % count for n in lanes))
    if not window.stream.stride:
        return _invariant(access, window, step)
    if window.stream.pitch:
        return _in_rows(access, window, step)
    if access.op not in ("load", "store"):
        operands = [step.lanes(each) for each in access.operands if each is not pointer_of(access)]
        operands.insert(access.op in traits.WRITES, _lowest_address(window, step))
        return _like(access, access.op, operands, window, step)
    return (strided_load if access.op == "load" else _store)(access, window, step)


def _lowest_address(window: Window, step: Step) -> Value:
    stride = window.stream.stride
    position = step.position + (step.width - 1) if stride < 0 else step.position
    start = build.offset(
        step.memory.origins[window.stream], position * (stride // step.iterations.denominator)
    )
    return build.offset(start, window.offset)


def _addresses(window: Window, step: Step) -> list[Value]:
    """Of the window in each iteration."""
    stream = window.stream
    if not stream.pitch:
        lowest = _lowest_address(window, step)
        return [build.offset(lowest, at) for at in _places(1, stream.stride, step.width)]
    pitch = step.entry.place(step.entry.at(stream.pitch, step.position.type))
    first = build.offset(step.memory.origins[stream], step.position * pitch)
    rows = [first, *(build.offset(first, pitch * n) for n in range(1, step.width))]
    return [build.offset(each, window.offset) for each in rows]


def _one_by_one(load: Instruction, addresses: list[Value], window: Window, step: Step) -> Value:
    part = vector(max(1, load.type.count), load.type.element)
    return build.concat(*(_like(load, "load", [at], window, step, part) for at in addresses))


def _in_rows(access: Instruction, window: Window, step: Step) -> Value:
    if access.op == "load":
        assert not window.guard
        return _one_by_one(access, _addresses(window, step), window, step)
    count = max(1, access.operands[0].type.count)
    if written := _constant_mask(window.guard, count):
        return _in_runs(access, window, step, written)
    assert window.guard
    whole = step.lanes(access.operands[0]), step.lanes_like(window.guard, count)
    for row, address in enumerate(_addresses(window, step)):
        lanes, mask = (build.subvector(each, row * count, count) for each in whole)
        last = step.place(_like(access, traits.MASKED_STORE, [lanes, address, mask], window, step))
    return last


def _like(
    access: Instruction,
    op: str,
    operands: list[Value],
    window: Window,
    step: Step,
    type_: Type | None = None,
) -> Instruction:
    result = void if op in traits.WRITES else type_ or step.type(access.type)
    made = Instruction(op, result, operands)
    steps = step.multiple if not window.stream.pitch else 1
    made.align = alignment_at(
        access.align, window.stream.stride // step.iterations.denominator * steps
    )
    # Scopes may be declared anew in each iteration, so they say nothing across them.
    is_dense = window.stream.stride == step.body.size(access)
    kept = ("dbg", "nontemporal", *["tbaa"] * is_dense)
    made.metadata = tuple(each for each in access.metadata if each[0] in kept)
    return made


def _places(count: int, stride: int, width: int) -> list[int]:
    """The lane of memory that holds each lane of the step, where a stride counts lanes."""
    first = 0 if stride > 0 else -stride * (width - 1)
    return [first + n * stride + lane for n in range(width) for lane in range(count)]


def is_dense_enough(stride: int, size: int) -> bool:
    return abs(stride) <= _SPARSEST * size


def strided_load(load: Instruction, window: Window, step: Step) -> Value:
    stride, size, wide = window.stream.stride, step.body.size(load), step.type(load.type)
    address = _lowest_address(window, step)
    if window.guard and not window.stream.is_read_ahead:
        mask = step.lanes_like(window.guard, load.type.count)
        return _like(load, traits.MASKED_LOAD, [address, mask, zero(wide)], window, step)
    extent = abs(stride) * (step.width - 1) + size
    if window.guard:  # one lane that reads shows that the page is there
        blank = step.body.module.constant_table(zero(vector(extent, i8)))
        address = build.select(build.reduce("or", step.lanes(window.guard)), address, blank)
    if stride == size:
        return _like(load, "load", [address], window, step)
    if not is_dense_enough(stride, size) or (size >= 16 and abs(stride) != size):
        places = _places(1, stride, step.width)
        return _one_by_one(load, [build.offset(address, at) for at in places], window, step)
    element = load.type.element if stride * 8 % load.type.bits == 0 else i8
    unit = element.bits // 8
    if step.body.fills_gaps and load in step.body.windows and step.body.may_fill(load):
        extent = stride * step.width
    memory = _like(load, "load", [address], window, step, vector(extent // unit, element))
    return build.bitcast(
        build.shuffle(memory, _places(size // unit, stride // unit, step.width)), wide
    )


def _store(store: Instruction, window: Window, step: Step) -> Value:
    value, stride, size = store.operands[0], window.stream.stride, step.body.size(store)
    lanes, count, address = (
        step.lanes(value),
        max(1, value.type.count),
        _lowest_address(window, step),
    )
    mask = step.lanes_like(window.guard, count) if window.guard else None
    written = _constant_mask(window.guard, count)
    is_masked_well = step.body.target.mask_registers and step.body.target.has(
        traits.MASKED_STORE, lanes.type
    )
    is_whole = stride * 8 % lanes.type.bits == 0 and is_dense_enough(stride, size)
    has_gaps = abs(stride) != size or not all(written or [True])
    if has_gaps and written and not (is_masked_well and is_whole):
        return _in_runs(store, window, step, written)
    if stride != size:
        if not is_whole:
            raise DeclinedError("it has a guarded store with wide gaps")
        places = _places(count, stride * 8 // lanes.type.bits, step.width)
        source = {place: lane for lane, place in enumerate(places)}
        order = [source.get(place, len(places)) for place in range(max(places) + 1)]
        lanes = build.shuffle(lanes, order)
        if mask or has_gaps:
            enabled = mask or Number(vector(len(places), i1), 1)
            mask = build.shuffle(enabled, order, zero(enabled.type))
    plain = _like(store, "store", [lanes, address], window, step)
    if not mask:
        return plain
    masked = _like(store, traits.MASKED_STORE, [lanes, address, mask], window, step)
    return masked if has_gaps else by_its_mask(store, plain, masked, step)


def _constant_mask(guard: Value | None, count: int) -> list[bool] | None:
    if not guard:
        return [True] * count
    flags: Sequence[Value] = guard.operands if guard.op == portable.BUILD else [guard]
    known = all(isinstance(each, Number) for each in flags)
    return [bool(number(each)) for each in flags] if known else None


def _in_runs(store: Instruction, window: Window, step: Step, written: list[bool]) -> Value:
    """The bytes in the gaps must not be written, so each iteration stores its own."""
    lanes = step.lanes(store.operands[0])
    starts = [n for n, is_set in enumerate(written) if is_set and not (n and written[n - 1])]
    last = lanes
    for iteration, address in enumerate(_addresses(window, step)):
        for start in starts:
            length = [*written, False].index(False, start) - start
            part = build.subvector(lanes, iteration * len(written) + start, length)
            offset = start * lanes.type.bits // 8
            last = _like(store, "store", [part, build.offset(address, offset)], window, step)
            last.align = alignment_at(last.align, offset)
            step.place(last)
    return last


def _at_cursor(access: Instruction, window: Window, step: Step) -> Value:
    stream, type_ = window.stream, step.type(accessed_value(access).type)
    assert stream.cursor
    assert window.guard
    start = build.offset(step.memory.origins[stream], window.offset)
    address, mask = (
        build.offset(start, step.states[stream.cursor] * step.body.bytes_a_move(stream)),
        step.lanes_like(window.guard, accessed_value(access).type.count),
    )
    if access.op == "load":
        return build.call(traits.EXPAND_LOAD, type_, address, mask, zero(type_))
    lanes = step.lanes(access.operands[0])
    if window.always_stores:  # whatever else is stored in passing, a later iteration overwrites
        last = step.width - 1
        mask |= build.compare("eq", build.lane_indices(step.width, i32), last)
    return build.call(traits.COMPRESS_STORE, void, lanes, address, mask)


def _invariant(load: Instruction, window: Window, step: Step) -> Value:
    assert window.guard
    if load.type.count:
        raise DeclinedError("it has a guarded load of a vector")
    address = build.offset(step.memory.origins[window.stream], window.offset)
    blank = step.body.module.constant_table(zero(vector(8, i8)))
    is_used = build.reduce("or", step.lanes(window.guard))
    return step.spread(build.load(load.type, build.select(is_used, address, blank), load.align))
