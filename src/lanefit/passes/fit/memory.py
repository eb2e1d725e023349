"""Fits loads and stores. No piece touches a byte that the whole access does not."""

from collections.abc import Sequence

from lanefit.analysis.memory import access_of, address_of
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import numbers
from lanefit.ir.types import Type, floor_power_of_two, i1, i8, integer, struct, void
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit import bits
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted, Lane, Memory, sources_of
from lanefit.passes.layout.layout import PADDING, Layout, is_run, piece_type, scalars
from lanefit.rules.rewriter import DONE

HANDLERS = Handlers()
_MOST_SHARED_LOADS = 64
_WORD_BITS = 64


def lane_bytes(type_: Type, fitter: Fitter) -> int:
    """0 for lanes that are packed across bytes."""
    whole, rest = divmod(fitter.data_layout.lane_bits(type_), 8)
    return 0 if rest else whole


def _memory_for(load: Instruction, element: Type, count: int, fitter: Fitter) -> tuple[Memory, int]:
    """The memory that holds a load's lanes, and where they start in it."""
    size, address = lane_bytes(element, fitter), address_of(load.operands[0], fitter.data_layout)
    start, phase = divmod(address.offset, size)
    key, anchor = (address.base, address.terms, element, phase), fitter.anchor()
    memory = fitter.memories.get(key)
    if not memory or len(memory.loads) >= _MOST_SHARED_LOADS:
        memory = fitter.memories[key] = Memory(element, size, anchor)
    memory.add(start, count, load, anchor)
    return memory, start


def _in_memory(type_: Type, memory: Memory, start: int) -> Fitted:
    return Fitted(type_, lane_map=[(memory, start + n) for n in range(type_.count)])


@HANDLERS.on("load")
def load(inst: Instruction, fitter: Fitter) -> Result | None:
    """Emits nothing yet: each user loads the windows that suit it."""
    type_ = inst.type
    if not type_.count:
        return None
    if lane_bytes(type_, fitter):
        return _in_memory(type_, *_memory_for(inst, type_.element, type_.count, fitter))
    if fitter.data_layout.big_endian:
        whole = fitter.emit(build.load_part(inst, integer(type_.count * type_.bits)))
        return bits.from_bits(fitter, bits.bits_of(fitter, whole), type_)
    memory, origin = _memory_for(inst, i8, fitter.data_layout.store_size(type_), fitter)

    def field(start: int, width: int) -> Value:
        first, end = start // 8, (start + width + 7) // 8
        covering = memory.window(integer(8 * (end - first)), origin + first)
        return build.resize(covering >> start % 8, width)

    return bits.from_bits(fitter, field, type_)


def reloaded_as(source: Value, type_: Type, fitter: Fitter) -> Fitted | None:
    """A loaded vector as lanes of another width, read from the same place at the same time."""
    if not isinstance(source, Instruction) or source.op != "load":
        return None
    first = fitter.fitted(source).lanes[0]
    if not first or not isinstance(first[0], Memory):
        return None
    memory = Memory(type_.element, lane_bytes(type_, fitter), first[0].anchor)
    memory.add(0, type_.count, source, memory.anchor)
    return _in_memory(type_, memory, 0)


@HANDLERS.on("store")
def store(inst: Instruction, fitter: Fitter) -> Result | None:
    value = inst.operands[0]
    type_, size = value.type, lane_bytes(value.type, fitter)
    if not type_.count:
        return None
    if not size:
        return _store_packed(inst, fitter)
    layout = scalars(type_.count)
    if fitter.policy.holds(type_) and not _is_best_stored_as_scalars(inst, fitter):
        layout = fitter.policy.natural(type_.count, 8 * size)
    if dealt := _store_dealt(inst, fitter):
        return dealt
    if overlapping := _overlapping_stores(value, layout, fitter):
        layout = overlapping
        pieces = zip(layout.groups, fitter.take(value, layout), strict=True)
        return fitter.emit_all(
            build.store_part(inst, piece, group[0] * size) for group, piece in pieces
        )
    *full, last = layout.groups
    piece = piece_type(type_.element, last)
    if PADDING in last and fitter.policy.masks_short_access(type_.count, piece):
        mask = numbers(i1, (lane != PADDING for lane in last))
        masked = inst.remade(void, [*fitter.take(value, layout), inst.operands[1], mask])
        masked.op = traits.MASKED_STORE
        return masked
    if PADDING in last:
        layout = Layout((*full, *fitter.policy.exact_runs(0, type_.count, 8 * size)), layout.bits)
    elif not is_run(last):
        layout = Layout((last[: len(last) // 2], last[len(last) // 2 :]), layout.bits)
    return fitter.emit_all(
        build.store_part(inst, piece, group[0] * size)
        for group, piece in zip(layout.groups, fitter.take(value, layout), strict=True)
    )


def _is_best_stored_as_scalars(store: Instruction, fitter: Fitter) -> bool:
    """Quotients that were computed in general registers would have to cross to vector ones."""
    (value, address), layout = store.operands, fitter.data_layout
    pieces = fitter.fitted(value).pieces
    if not pieces or any(each.type.count or each.op not in opcodes.DIVISIONS for each in pieces):
        return False
    if value.type.bits < 32 or not fitter.target.gathers_by_scalars or fitter.is_shared(value):
        return False
    # A stack slot is soon read as vectors, and such a load would wait for the narrower stores.
    if address_of(address, layout).base.op == "alloca":
        return False
    # Where the loads must all go first, there are too few general registers to hold the lanes.
    write = access_of(store, layout)
    reads = (access_of(load, layout) for each in fitter.memories.values() for load in each.loads)
    return not any(write and read and write.overlaps(read) for read in reads)


def _overlapping_stores(value: Value, natural: Layout, fitter: Fitter) -> Layout | None:
    """Where a shuffle drops lanes, each store can take one register's lanes and leave its end to
    be overwritten by the next. That trades merging registers for a few more stores.
    """
    if (
        value.op != "shufflevector"
        or len(natural.groups) < 3
        or natural.bits < 8
        or value.type.element is i1
    ):
        return None
    fitted, width, count = fitter.fitted(value), len(natural.groups[0]), value.type.count
    shuffler = fitter.planner(value.type.element).shuffler
    if fitted.layout or not shuffler.block_lanes or shuffler.permutes_freely:
        return None

    def reach(lanes: Sequence[Lane]) -> int:
        """How many of these lanes one register or window supplies."""
        first = lanes[0]
        low = high = first[1] if first else 0
        for n, lane in enumerate(lanes):
            if not (first and lane and lane[0] == first[0]):
                return n
            low, high = min(low, lane[1]), max(high, lane[1])
            if high - low >= width:
                return n
        return len(lanes)

    groups, start = [], 0
    while count - start > width:
        taken = reach(fitted.lanes[start : start + width]) // 4 * 4
        if not width // 2 < taken < width:
            return None
        groups.append((*range(start, start + taken), *[PADDING] * (width - taken)))
        start += taken
    layout = Layout((*groups, tuple(range(count - width, count))), natural.bits)
    planner = fitter.planner(value.type.element)

    def cost(each: Layout) -> float:
        return planner.shuffler.cost(planner.plan(fitted.wants(each.groups))) + len(each.groups)

    return layout if cost(layout) < cost(natural) else None


def _store_dealt(inst: Instruction, fitter: Fitter) -> Value | None:
    """Lanes that come from a few vectors in turn are interleaved by the store itself."""
    value, element = inst.operands[0], inst.operands[0].type.element
    is_mixed = value.op == "shufflevector" or fitter.layouts.is_by_channel(value)
    if not is_mixed or not fitter.policy.holds(element):
        return None
    planner, count = fitter.planner(element), value.type.count
    shuffler, fitted = planner.shuffler, fitter.fitted(value)
    for ways in range(2, shuffler.costs.interleaved_accesses + 1):
        lanes = min(shuffler.dealt_lanes(ways), floor_power_of_two(max(1, count // ways)))
        if count % ways or not shuffler.can_deal(lanes, ways):
            continue
        size = ways * lanes
        starts = list(dict.fromkeys([*range(0, count - size, size), count - size]))
        wants = fitted.wants(
            tuple(range(n + way, n + size, ways)) for n in starts for way in range(ways)
        )
        if any(len(sources_of(want)) > 2 for want in wants):
            continue
        cost, allowance = shuffler.cost(planner.plan(wants[:ways])), shuffler.costs.part_for_store
        if cost > ways * allowance:  # it may still pay, as zips before a store of threes do
            in_order = fitted.wants(tuple(range(n, n + lanes)) for n in range(0, size, lanes))
            if ways != 3 or cost + 2 * ways * allowance >= shuffler.cost(planner.plan(in_order)):
                continue
        registers = fitter.gather(wants, element)
        for n, start in enumerate(starts):
            own = registers[n * ways : (n + 1) * ways]
            part = build.store_part(
                inst,
                build.aggregate_of(struct(*(r.type for r in own)), own),
                start * element.bits // 8,
            )
            part.op = portable.STORE_DEALT
            fitter.emit(part)
        return DONE
    return None


def _store_packed(inst: Instruction, fitter: Fitter) -> Value:
    value = inst.operands[0]
    total, field = value.type.count * value.type.bits, bits.bits_of(fitter, value, frozen=True)
    step = total if fitter.data_layout.big_endian else _WORD_BITS
    words = {n // 8: fitter.emit(field(n, min(step, total - n))) for n in range(0, total, step)}
    return fitter.emit_all(build.store_part(inst, word, at) for at, word in words.items())
