"""Fits compressing stores and expanding loads for targets that shuffle by tables instead.

A piece moves a whole register, of which only some lanes count. That is harmless as long as a
register's worth of lanes is still to come, since those cover the excess. So only the last few
pieces need care; if they hold too little, the others go through the stack.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import numbers
from lanefit.ir.types import array, i1, i8, integer, pointer, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit import masks
from lanefit.passes.fit.bits import bits_of
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.fit.staging import with_other_lanes
from lanefit.passes.layout.layout import PADDING, Layout
from lanefit.rules.rewriter import DONE

HANDLERS = Handlers()
_MOST_TABLE_LANES = 8  # a table has a row for every mask
_CAREFUL_PIECES = 4


def _layout(inst: Instruction, fitter: Fitter) -> Layout | None:
    type_, target = accessed_value(inst).type, fitter.target
    has_tables = target.lookup_lanes and type_.bits in (8, 16, 32, 64) and target.holds(type_)
    is_flat = pointer_of(inst).type is pointer(fitter.data_layout.stack_space)
    if type_.count < 4 or not (has_tables and is_flat) or target.has(inst.op, type_):
        return None
    lane_bits = max(type_.bits, target.register_bits // _MOST_TABLE_LANES)
    groups = fitter.policy.plain(type_.count, lane_bits).groups
    least = max(2, 64 // type_.bits)  # no target looks up fewer than eight bytes at once
    padded = tuple((*group, *[PADDING] * (least - len(group))) for group in groups)
    return None if fitter.data_layout.big_endian else Layout(padded, type_.bits)


def _count(bits: Value, fitter: Fitter) -> Value:
    """The set bits of a byte, in the width of an index."""
    if fitter.target.has(portable.COUNT_TRUE, i1):
        return build.call("llvm.ctpop", bits.type, bits)
    table = fitter.function.module.constant_table(numbers(i8, map(int.bit_count, range(256))))
    return build.resize(build.load(i8, build.offset(table, bits), 1), bits.type.bits)


@dataclass(frozen=True)
class _Piece:
    lanes: Value
    flags: Value  # a bit for each lane
    count: Value  # of the set bits

    def packed(self) -> Value:
        return build.portable(portable.COMPRESS, self.lanes.type, self.lanes, self.flags)


def _pieces(data: Value, mask: Value, layout: Layout, bits: int, fitter: Fitter) -> list[_Piece]:
    if layout.bits >= 32 and fitter.target.has(portable.COUNT_TRUE, i1):  # one step for each piece
        parts = masks.padded_with_false(fitter, mask, layout)
        fields = [build.bitcast(part, integer(part.type.count)) for part in parts]
    else:
        field = bits_of(fitter, mask)
        fields = [field(group[0], max(group) - group[0] + 1) for group in layout.groups]
    flags = (build.resize(each, bits) for each in fields)
    return [
        _Piece(lanes, each, _count(each, fitter))
        for lanes, each in zip(fitter.take(data, layout), flags, strict=True)
    ]


def _total(pieces: Sequence[_Piece]) -> Value:
    return build.tree(Value.__add__, [piece.count for piece in pieces])


@HANDLERS.on(traits.EXPAND_LOAD)
def expand_by_tables(inst: Instruction, fitter: Fitter) -> Result | None:
    if not (layout := _layout(inst, fitter)):
        return None
    cursor, mask, otherwise = inst.operands
    pieces = _pieces(
        otherwise, mask, layout, fitter.data_layout.index_type(cursor.type).bits, fitter
    )
    room, results = _total(pieces), []
    for piece, enabled in zip(pieces, fitter.take(mask, layout), strict=True):
        type_ = piece.lanes.type
        loaded = build.portable(portable.PREFIX_LOAD, type_, cursor, build.resize(room, 32))
        spread = build.portable(portable.EXPAND, type_, loaded, piece.flags)
        results.append(fitter.emit(with_other_lanes(spread, enabled, piece.lanes)))
        cursor = build.freeze(build.offset(cursor, piece.count, type_.element))
        room -= piece.count
    return Fitted(inst.type, layout, results)


@HANDLERS.on(traits.COMPRESS_STORE)
def compress_by_tables(inst: Instruction, fitter: Fitter) -> Result | None:
    if not (layout := _layout(inst, fitter)):
        return None
    value, cursor, mask = inst.operands
    pieces = _pieces(value, mask, layout, fitter.data_layout.index_type(cursor.type).bits, fitter)
    if inst.predicate == traits.ROOMY:
        _store_hastily(pieces, cursor, fitter)
        return DONE
    hasty, careful = pieces[:-_CAREFUL_PIECES], pieces[-_CAREFUL_PIECES:]
    room = fitter.emit(_total(careful))
    is_tight = fitter.emit(build.compare("ult", room, len(layout.groups[0])))
    if hasty:
        first = fitter.emit(
            build.select(is_tight, fitter.slot(build.array_for(value.type)), cursor)
        )
        size = _store_hastily(hasty, first, fitter)
        fitter.emit(build.portable(portable.COPY_IF, void, first, cursor, size, is_tight))
        cursor = fitter.emit(build.offset(cursor, size))
    return _store_exactly(careful, cursor, room, fitter)


def _store_hastily(pieces: Sequence[_Piece], address: Value, fitter: Fitter) -> Value:
    """Stores whole registers, and gives the bytes that count."""
    element = pieces[0].lanes.type.element
    # An address on x86 scales its index. Elsewhere an add does, so bytes are counted.
    scale = 1 if fitter.target.has(portable.COUNT_TRUE, i1) else element.bits // 8
    done: Value = Number(pieces[0].count.type, 0)
    for piece in pieces:
        place = build.offset(address, done, element if scale == 1 else i8)
        fitter.emit(build.store(piece.packed(), place, 1))
        done = fitter.emit(done + piece.count * scale)
    # Frozen, so that strength reduction does not add up all the counts again at each use.
    return build.freeze(done) * (element.bits // 8 // scale)


def _store_exactly(pieces: Sequence[_Piece], address: Value, room: Value, fitter: Fitter) -> Value:
    """No branch depends on how many lanes a piece keeps, so none is mispredicted.

    The pieces are packed on the stack too. One that would reach past the end is stored at the last
    register's place instead, and then that register is copied from the stack.
    """
    type_, lanes_left = pieces[0].lanes.type, build.resize(room, 32)
    if len(pieces) == 1:
        return build.portable(portable.PREFIX_STORE, void, pieces[0].packed(), address, lanes_left)
    element, lanes = type_.element, type_.count
    slot = fitter.slot(array((len(pieces) + 1) * lanes, element))
    unread = build.offset(slot, len(pieces) * lanes, element)
    base = build.select(build.compare("ult", room, lanes), unread, address)
    last = room.combine("llvm.usub.sat", lanes)
    done: Value = Number(room.type, 0)
    for piece in pieces:
        packed = fitter.emit(piece.packed())
        fitter.emit(build.store(packed, build.offset(slot, done, element), 1))
        if piece is not pieces[-1]:
            place = done if piece is pieces[0] else build.umin(done, last)
            fitter.emit(build.store(packed, build.offset(base, place, element), 1))
            done = fitter.emit(done + piece.count)
    end = build.load(type_, build.offset(slot, last, element), 1)
    place = build.offset(address, last, element)
    return build.portable(portable.PREFIX_STORE, void, end, place, lanes_left)
