"""Fits compressing stores and expanding loads for targets that shuffle by tables instead.

A piece moves a whole register, of which only some lanes count. That is harmless as long as a
register's worth of lanes is still to come, since those cover the excess. So only the last few
pieces ask how much room is left; if they hold too little, the others go through the stack.
"""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import numbers
from lanefit.ir.types import i1, i8, integer, pointer, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit import masks
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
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
    padded = tuple((*group, PADDING) if len(group) == 1 else group for group in groups)
    return None if fitter.data_layout.big_endian else Layout(padded, type_.bits)


def _count(bits: Value, fitter: Fitter) -> Value:
    """The set bits of a byte, in the width of an index."""
    if fitter.target.has(portable.COUNT_TRUE, i1):
        return build.call("llvm.ctpop", bits.type, bits)
    table = fitter.function.module.constant_table(numbers(i8, map(int.bit_count, range(256))))
    return build.resize(build.load(i8, build.offset(table, bits), 1), bits.type.bits)


@HANDLERS.on(traits.EXPAND_LOAD, traits.COMPRESS_STORE)
def packing_by_tables(inst: Instruction, fitter: Fitter) -> Result | None:
    if not (layout := _layout(inst, fitter)):
        return None
    writes, cursor, type_ = inst.op in traits.WRITES, pointer_of(inst), accessed_value(inst).type
    index_bits, element = fitter.data_layout.index_type(cursor.type).bits, type_.element
    data = fitter.take(inst.operands[0 if writes else 2], layout)
    enabled = masks.padded_with_false(fitter, inst.operands[2 if writes else 1], layout)
    flags = [
        build.resize(build.bitcast(mask, integer(mask.type.count)), index_bits) for mask in enabled
    ]
    counts = [_count(bits, fitter) for bits in flags]
    hasty = max(0, len(data) - _CAREFUL_PIECES) if writes else 0
    room, start, pieces = fitter.emit(build.tree(Value.__add__, counts[hasty:])), cursor, []
    if hasty:
        is_tight = build.compare("ult", room, len(layout.groups[0]))
        first = fitter.emit(build.select(is_tight, fitter.slot(build.array_for(type_)), start))
        done: Value = Number(room.type, 0)
        for piece, bits, count in zip(data[:hasty], flags, counts, strict=False):
            packed = build.portable(portable.COMPRESS, piece.type, piece, bits)
            fitter.emit(build.store(packed, build.offset(first, done, element), 1))
            done = fitter.emit(done + count)
        # Frozen, so that strength reduction does not add up all the counts again at each use.
        size = build.freeze(done) * (element.bits // 8)
        fitter.emit(build.portable(portable.COPY_IF, void, first, start, size, is_tight))
        cursor = build.offset(start, size)
    for n in range(hasty, len(data)):
        piece, lanes_left = data[n], build.resize(room, 32)
        if writes:
            packed = build.portable(portable.COMPRESS, piece.type, piece, flags[n])
            fitter.emit(build.portable(portable.PREFIX_STORE, void, packed, cursor, lanes_left))
        else:
            loaded = build.portable(portable.PREFIX_LOAD, piece.type, cursor, lanes_left)
            spread = build.portable(portable.EXPAND, piece.type, loaded, flags[n])
            pieces.append(fitter.emit(build.select(enabled[n], spread, piece)))
        cursor, room = build.freeze(build.offset(cursor, counts[n], element)), room - counts[n]
    return DONE if writes else Fitted(type_, layout, pieces)
