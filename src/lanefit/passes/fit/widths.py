"""Changes the width of integer lanes, a factor of two at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lanefit.ir import build, portable
from lanefit.ir.types import integer, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit.lanes import Fitted, Lane, Source
from lanefit.passes.layout.layout import Group, Layout, piece_type

if TYPE_CHECKING:
    from lanefit.passes.fit.fitter import Fitter

LayoutAt = Callable[[int], Layout]  # the layout to use for lanes of a width


def extend(fitter: Fitter, source: Fitted, layout_at: LayoutAt, bits: int, op: str) -> Fitted:
    """Extends lanes in natural order, with the target's own extensions."""
    if not fitter.target.extending_loads and bits > 2 * source.type.bits:
        source = extend(fitter, source, layout_at, bits // 2, op)
    elif not fitter.target.extending_loads:
        source = in_registers(fitter, source, layout_at(source.type.bits))
    layout = layout_at(bits)
    pieces = [build.cast(op, piece, integer(bits)) for piece in fitter.take(source, layout)]
    return Fitted(source.type.with_bits(bits), layout, list(map(fitter.emit, pieces)))


def extend_in_place(
    fitter: Fitter, source: Fitted, layout_at: LayoutAt, bits: int, *, signed: bool
) -> Fitted:
    """Extends in any order, by pairing each lane with a zero. A signed one is then shifted down."""
    narrow, layout = bits // 2, layout_at(bits)
    if source.type.bits < narrow:
        source = extend_in_place(fitter, source, layout_at, narrow, signed=signed)
    source, element = in_registers(fitter, source, layout_at(narrow)), integer(narrow)
    zero: Lane = Number(element, 0), 0
    wants = [
        tuple(half for lane in want for half in ((zero, lane) if signed else (lane, zero)))
        for want in source.wants(layout.groups)
    ]
    pieces = [
        build.bitcast(pairs, piece_type(integer(bits), group))
        for pairs, group in zip(fitter.gather(wants, element), layout.groups, strict=True)
    ]
    pieces = [build.ashr(piece, narrow) if signed else piece for piece in pieces]
    return Fitted(source.type.with_bits(bits), layout, list(map(fitter.emit, pieces)))


def in_registers(fitter: Fitter, value: Fitted, layout: Layout) -> Fitted:
    return Fitted(value.type, layout, fitter.take(value, layout))


def truncate(
    fitter: Fitter, source: Fitted, layout_at: LayoutAt, bits: int, *, high: bool = False
) -> Fitted:
    """Keeps one half of each lane, which only edits the lane map."""
    if source.type.bits > 2 * bits:
        source = truncate(fitter, source, layout_at, 2 * bits)
    source = in_registers(fitter, source, layout_at(2 * bits))
    kept, halves = high != fitter.data_layout.big_endian, dict[Source, Value]()
    for piece in source.pieces:
        halves[piece] = fitter.emit(
            build.bitcast(piece, vector(2 * max(1, piece.type.count), integer(bits)))
        )

    def narrowed(lanes: Sequence[Lane]) -> list[Lane]:
        return [lane and (halves[lane[0]], 2 * lane[1] + kept) for lane in lanes]

    other = source.last_copies
    return Fitted(
        source.type.with_bits(bits),
        lane_map=narrowed(source.lanes),
        other_map=other and narrowed(other),
    )


def saturate(fitter: Fitter, source: Fitted, layout_at: LayoutAt, kind: str) -> Fitted:
    """Packs registers in pairs. The lanes stay in whatever order the instruction leaves them."""
    bits = source.type.bits
    # A conversion from doubles leaves its pieces half empty.
    if not source.layout or len(source.layout.groups) > len(layout_at(bits).groups):
        source = in_registers(fitter, source, layout_at(bits))
    assert source.layout
    waiting, element = (
        list(zip(source.layout.groups, source.pieces, strict=True)),
        integer(bits // 2),
    )
    groups, pieces = [], list[Value]()
    while waiting:
        group, piece = waiting.pop(0)
        if waiting and len(waiting[0][0]) == len(group) == fitter.policy.lanes_per_piece(bits):
            other_group, other = waiting.pop(0)
            groups.append(
                packed_order(group, other_group, fitter.target.shuffles.block_bits // bits)
            )
            type_ = piece_type(element, groups[-1])
            pieces.append(Instruction(portable.PACK, type_, [piece, other], predicate=kind))
        else:
            groups.append(group)
            pieces.append(build.portable(portable.NARROW, piece.type.of(element), piece, kind=kind))
    layout = Layout(tuple(groups), bits // 2)
    return Fitted(source.type.of(element), layout, list(map(fitter.emit, pieces)))


def packed_order(low: Group, high: Group, block_lanes: int) -> Group:
    """A block of each in turn, or all of one and then all of the other."""
    size = block_lanes or len(low)
    starts = range(0, len(low), size)
    return tuple(lane for n in starts for group in (low, high) for lane in group[n : n + size])
