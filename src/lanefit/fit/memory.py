"""Fits loads and stores. No piece touches a byte that the whole access does not."""

from collections.abc import Sequence

from lanefit.analysis.memory import accessed_value, address_of, pointer_of
from lanefit.fit import bits, masks
from lanefit.fit.fitter import Fitter, Handlers, Result
from lanefit.fit.lanes import Fitted, Memory
from lanefit.intrinsics import portable, traits
from lanefit.ir import build
from lanefit.ir.constants import numbers
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import Type, i1, i8, integer, void
from lanefit.ir.values import Instruction, Value
from lanefit.layout.layout import PADDING, Group, Layout, is_run, piece_type, scalars

HANDLERS = Handlers()
_MOST_SHARED_LOADS = 64
_MOST_TABLE_LANES = 8  # a table has a row for every mask
_WORD_BITS = 64


def _lane_bytes(type_: Type, fitter: Fitter) -> int:
    """0 for lanes that are packed across bytes."""
    whole, rest = divmod(fitter.data_layout.lane_bits(type_), 8)
    return 0 if rest else whole


def _memory_for(load: Instruction, element: Type, count: int, fitter: Fitter) -> tuple[Memory, int]:
    """The memory that holds a load's lanes, and where they start in it."""
    size, address = _lane_bytes(element, fitter), address_of(load.operands[0], fitter.data_layout)
    start, phase = divmod(address.offset, size)
    key, anchor = (address.base, address.terms, element, phase), fitter.anchor()
    memory = fitter.memories.get(key)
    if not memory or memory.load_count >= _MOST_SHARED_LOADS:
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
    if _lane_bytes(type_, fitter):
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
    memory = Memory(type_.element, _lane_bytes(type_, fitter), first[0].anchor)
    memory.add(0, type_.count, source, memory.anchor)
    return _in_memory(type_, memory, 0)


@HANDLERS.on("store")
def store(inst: Instruction, fitter: Fitter) -> Result | None:
    value = inst.operands[0]
    type_, size = value.type, _lane_bytes(value.type, fitter)
    if not type_.count:
        return None
    if not size:
        return _store_packed(inst, fitter)
    layout = scalars(type_.count)
    if fitter.policy.holds(type_):
        layout = fitter.policy.natural(type_.count, 8 * size)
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


def _store_packed(inst: Instruction, fitter: Fitter) -> Value:
    value = inst.operands[0]
    total, field = value.type.count * value.type.bits, bits.bits_of(fitter, value, frozen=True)
    step = total if fitter.data_layout.big_endian else _WORD_BITS
    words = {n // 8: fitter.emit(field(n, min(step, total - n))) for n in range(0, total, step)}
    return fitter.emit_all(build.store_part(inst, word, at) for at, word in words.items())


def _access_layout(inst: Instruction, fitter: Fitter) -> Layout:
    """Pieces of consecutive lanes. Only a plain masked access may touch a lane twice."""
    layout = fitter.layouts.of(inst)
    may_overlap = inst.op in (traits.MASKED_LOAD, traits.MASKED_STORE)
    if not layout.bits or (may_overlap and all(map(is_run, layout.groups))):
        return layout
    return fitter.policy.plain(accessed_value(inst).type.count, layout.bits)


def _piece_access(inst: Instruction, group: Group, operands: Sequence[Value], at: int) -> Value:
    """A masked access to one piece; for a single lane it is a conditional one."""
    type_ = void if inst.op in traits.WRITES else piece_type(inst.type.element, group)
    piece = inst.remade(type_, operands)
    piece.align = alignment_at(inst.align, at)
    if len(group) == 1:
        piece.op = portable.STORE_IF if inst.op in traits.WRITES else portable.LOAD_IF
    return piece


@HANDLERS.on(traits.EXPAND_LOAD, traits.COMPRESS_STORE)
def packing_by_tables(inst: Instruction, fitter: Fitter) -> Result | None:
    """Each piece moves a whole register while the lanes that are still to come leave room."""
    writes, pointer, type_ = inst.op in traits.WRITES, pointer_of(inst), accessed_value(inst).type
    target = fitter.target
    has_tables = target.lookup_lanes and type_.bits in (8, 16, 32, 64) and target.holds(type_)
    if type_.count < 4 or not has_tables or target.has(inst.op, type_):
        return None
    lane_bits = max(type_.bits, target.register_bits // _MOST_TABLE_LANES)
    layout = Layout(fitter.policy.plain(type_.count, lane_bits).groups, type_.bits)
    data = fitter.take(inst.operands[0 if writes else 2], layout)
    enabled = masks.padded_with_false(fitter, inst.operands[2 if writes else 1], layout)
    counts = [fitter.emit(count_bits(mask)) for mask in enabled]
    room, pieces = fitter.emit(build.tree(Value.__add__, counts)), []
    for piece, mask, count in zip(data, enabled, counts, strict=True):
        if not piece.type.count:
            access = _piece_access(
                inst, (0,), (piece, pointer, mask) if writes else (pointer, mask, piece), 1
            )
        elif writes:
            packed = build.portable(portable.COMPRESS, piece.type, piece, mask)
            access = build.portable(portable.PREFIX_STORE, void, packed, pointer, room)
        else:
            loaded = build.portable(portable.PREFIX_LOAD, piece.type, pointer, room)
            access = build.select(
                mask, build.portable(portable.EXPAND, piece.type, loaded, mask), piece
            )
        pieces.append(fitter.emit(access))
        pointer, room = (
            fitter.emit(build.offset(pointer, build.resize(count, 64), type_.element)),
            fitter.emit(room - count),
        )
    return pieces[-1] if writes else Fitted(type_, layout, pieces)


@HANDLERS.on(
    traits.MASKED_LOAD,
    traits.MASKED_STORE,
    traits.GATHER,
    traits.SCATTER,
    traits.EXPAND_LOAD,
    traits.COMPRESS_STORE,
)
def masked_access(inst: Instruction, fitter: Fitter) -> Result | None:
    writes, pointer, type_ = inst.op in traits.WRITES, pointer_of(inst), accessed_value(inst).type
    if not type_.count:
        return None
    layout, packs = (
        _access_layout(inst, fitter),
        inst.op in (traits.EXPAND_LOAD, traits.COMPRESS_STORE),
    )
    data = fitter.take(inst.operands[0 if writes else 2], layout)
    enabled = masks.padded_with_false(fitter, inst.operands[2 if writes else 1], layout)
    addresses = fitter.take(pointer, layout) if pointer.type.count else None
    size = fitter.data_layout.size(type_.element) if packs else _lane_bytes(type_, fitter)
    pieces = []
    for n, (group, piece, mask) in enumerate(zip(layout.groups, data, enabled, strict=True)):
        at = 0 if addresses else size * bool(n) if packs else size * group[0]
        address = addresses[n] if addresses else pointer if packs else build.offset(pointer, at)
        operands = (piece, address, mask) if writes else (address, mask, piece)
        pieces.append(fitter.emit(_piece_access(inst, group, operands, at)))
        if packs:
            pointer = fitter.emit(build.offset(pointer, count_bits(mask), type_.element))
    return pieces[-1] if writes else Fitted(type_, layout, pieces)


def count_bits(mask: Value) -> Value:
    """How many lanes of one piece are set, as an i32."""
    lanes = max(1, mask.type.count)
    flags = build.resize(build.bitcast(mask, integer(lanes)), max(lanes, 32))
    return build.resize(build.call("llvm.ctpop", flags.type, flags), 32)
