"""Masks: as compare results, as integer lanes of all ones or zeros, or as bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from lanefit.ir import build, portable
from lanefit.ir.constants import numbers
from lanefit.ir.types import i1, i8, integer, vector
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit import widths
from lanefit.passes.fit.lanes import Fitted, Want
from lanefit.passes.layout.layout import PADDING, Group, Layout, is_run, piece_type

if TYPE_CHECKING:
    from lanefit.passes.fit.fitter import Fitter

_MOST_STRETCHES = 8


def take(fitter: Fitter, mask: Fitted, layout: Layout) -> Sequence[Value]:
    """A mask's pieces in a layout that it is not in yet."""
    if mask.bits:
        if all(map(is_run, layout.groups)):
            return [
                fitter.emit(_from_bits(fitter, mask, group, layout.bits)) for group in layout.groups
            ]
        plain = fitter.policy.plain(mask.type.count, layout.bits)
        mask = widths.in_registers(fitter, mask, plain)
    in_lanes = mask.layout and mask.layout.bits and layout.bits and not fitter.target.mask_registers
    if fitter.target.masks_are_bits and mask.layout and mask.layout.bits and layout.bits:
        joined = [_by_shifts(fitter, want) for want in mask.wants(layout.groups)]
        if all(joined):
            return [fitter.emit(piece) for piece in joined if piece]
        in_lanes = True
    if not (mask.carrier or in_lanes):
        return fitter.gather(mask.wants(layout.groups), i1)
    integers = as_integers(fitter, mask, layout) if layout.bits else mask.carrier
    assert integers
    return [fitter.emit(_is_set(piece)) for piece in fitter.take(integers, layout)]


def _by_shifts(fitter: Fitter, want: Want) -> Value | None:
    """A few stretches of other pieces. LLVM shuffles masks well only in aligned parts."""
    stretches = [
        (source, shift, [place for place, _ in lanes])
        for (source, shift), lanes in groupby(
            ((place, lane) for place, lane in enumerate(want) if lane),
            lambda item: (item[1][0], item[1][1] - item[0]),
        )
    ]
    is_part = len(stretches) <= 1 and all(shift % len(want) == 0 for _, shift, _ in stretches)
    size = len(want) // max(1, len(stretches))
    if is_part or all(
        len(places) == size == each.type.count
        for each, _, places in stretches
        if isinstance(each, Value)
    ):
        return fitter.planner(i1).plan([want])[0]
    if len(stretches) > _MOST_STRETCHES:
        return None
    fields = []
    for source, shift, places in stretches:
        assert isinstance(source, Value)
        bits = build.bitcast(build.freeze(source), integer(max(1, source.type.count)))
        field = build.resize(bits >> places[0] + shift, places[-1] - places[0] + 1)
        fields.append(build.resize(field, len(want)) << places[0])
    return build.bitcast(build.tree(Value.__or__, fields), piece_type(i1, tuple(range(len(want)))))


def _from_bits(fitter: Fitter, mask: Fitted, group: Group, lane_bits: int) -> Value:
    """Without mask registers, each lane gets a copy of the bits and tests its own."""
    assert mask.bits
    first, last, count = group[0], max(group), len(group)
    if fitter.target.mask_registers or count == 1 or not lane_bits:
        field = mask.bits(first, last - first + 1)
        return build.bitcast(build.resize(field, count), piece_type(i1, group))
    # Neighbouring pieces share one copy of as many bits as a lane has, and bytes share a word.
    shared = 32 if lane_bits == 8 and mask.type.count % 32 == 0 else lane_bits
    start = first - first % shared
    start = start if last < start + max(shared, count) else first
    width, lanes = max(shared, count), range(first - start, first - start + count)
    word = build.resize(mask.bits(start, min(width, mask.type.count - start)), width)
    element = integer(lane_bits)
    if width > 64:
        return build.bitcast(word >> first - start, piece_type(i1, group))
    words = build.subvector(word, 0, max(2, count * lane_bits // width))
    copies = build.shuffle(build.as_lanes(words, element), (n // lane_bits for n in lanes))
    own = numbers(element, (1 << n % lane_bits for n in lanes))
    return build.compare("eq", copies & own, own)


def _is_set(lanes: Value) -> Value:
    if lanes.op == "sext" and lanes.operands[0].type.element is i1:
        return lanes.operands[0]
    if isinstance(lanes, Instruction):
        lanes.bounds = -1, 0
    return build.compare("slt", lanes, 0)


def as_integers(fitter: Fitter, mask: Fitted, layout: Layout) -> Fitted:
    """The mask as lanes of all ones or zeros, as wide as those that `layout` is for."""
    if not (integers := mask.carrier):
        own = mask.layout if mask.layout and mask.layout.bits else layout
        pieces = [build.resize(each, own.bits, signed=True) for each in fitter.take(mask, own)]
        integers = Fitted(mask.type.with_bits(own.bits), own, list(map(fitter.emit, pieces)))

    def layout_at(bits: int) -> Layout:
        return layout if bits == layout.bits else fitter.policy.natural(mask.type.count, bits)

    if integers.type.bits < layout.bits:
        return widths.extend(fitter, integers, layout_at, layout.bits, "sext")
    while integers.type.bits > layout.bits:
        if (
            fitter.target.has(portable.NARROW, integers.type, "ss")
            and fitter.target.packs_to_truncate
        ):
            integers = widths.saturate(fitter, integers, layout_at, "ss")
        else:
            integers = widths.truncate(fitter, integers, layout_at, integers.type.bits // 2)
    return integers


def padded_with_false(fitter: Fitter, mask: Value, layout: Layout) -> list[Value]:
    """Pieces in which padding lanes are false."""
    pieces = []
    for group, piece in zip(layout.groups, fitter.take(mask, layout), strict=True):
        real = numbers(i1, (lane != PADDING for lane in group))
        pieces.append(build.select(real, piece, 0) if PADDING in group else piece)
    return list(map(fitter.emit, pieces))


def bit_runs(fitter: Fitter, mask: Value) -> Iterator[tuple[int, Value]]:
    """A mask as integers: the first lane of each, and its bits. Each lane is in one of them.

    Under a big-endian layout, the first lane of each is its highest bit.
    """
    fitted = fitter.fitted(mask)
    own, target = fitted.carrier or fitted, fitter.target
    layout = own.layout if own.layout and own.layout.bits else None
    if not layout or sum(1 for group in layout.groups for _ in _runs(group)) > 2 * len(
        layout.groups
    ):
        layout = fitter.policy.natural(mask.type.count, fitter.layouts.mask_bits(mask))
    if (
        len(layout.groups) > 1
        and layout.bits > 8
        and (target.masks_are_bits or not target.mask_registers)
        and target.holds(i8)
    ):
        layout = _packed(layout, fitter)
    # One poison lane must not take its neighbours with it.
    waiting = list(
        zip(layout.once.groups, map(build.freeze, fitter.take(fitted, layout)), strict=True)
    )
    joins = target.has(portable.MASK_BITS, i1)
    while waiting:
        size = sum(len(group) == 16 for group, _ in waiting[:4]) if joins else 0
        groups, pieces = zip(*waiting[: size or 1], strict=True)
        del waiting[: size or 1]
        group = sum(groups, ())
        type_ = integer(len(group))
        bits = (
            build.portable(portable.MASK_BITS, type_, *pieces)
            if size
            else build.bitcast(pieces[0], type_)
        )
        for place, lane, length in _runs(group):
            lowest = len(group) - place - length if fitter.data_layout.big_endian else place
            yield lane, fitter.emit(build.resize(bits >> lowest, length))


def bits_in_any_order(fitter: Fitter, mask: Value) -> list[Value]:
    """Packs mix the lanes of a register's blocks, and here nothing need sort them again."""
    fitted, target = fitter.fitted(mask), fitter.target
    layout = fitter.policy.natural(mask.type.count, fitter.layouts.mask_bits(mask))
    fills_bytes = mask.type.count * 8 % target.register_bits == 0 and layout.bits in (16, 32)
    packs = target.packs_to_truncate and not target.mask_registers and not fitted.bits
    if not (fills_bytes and packs and target.register_bits > target.shuffles.block_bits > 0):
        return [bits for _, bits in bit_runs(fitter, mask)]
    own = fitted.layout if fitted.layout and fitted.layout.bits == layout.bits else layout
    own = own if len(own.groups) == len(layout.groups) else layout
    pieces = [build.freeze(x) for x in fitter.take(as_integers(fitter, fitted, own), own)]
    while (wide := pieces[0].type).bits > 8:
        narrow = vector(2 * wide.count, integer(wide.bits // 2))
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [build.portable(portable.PACK, narrow, *pair, kind="ss") for pair in pairs]
    return [build.bitcast(build.compare("slt", x, 0), integer(wide.count)) for x in pieces]


def _packed(layout: Layout, fitter: Fitter) -> Layout:
    """The same pieces joined into registers of bytes, which yield their bits in fewer steps."""
    per_register, groups = layout.bits // 8, []
    for start in range(0, len(layout.groups), per_register):
        lanes = sum(layout.groups[start : start + per_register], ())
        groups.append(lanes + (PADDING,) * (fitter.policy.piece_lanes(len(lanes), 8) - len(lanes)))
    return Layout(tuple(groups), 8)


def _runs(group: Group) -> Iterator[tuple[int, int, int]]:
    """Stretches of consecutive lanes: the place, the first lane and the length of each."""
    real = [(place, lane) for place, lane in enumerate(group) if lane != PADDING]
    for _, run in groupby(
        enumerate(real), lambda item: (item[1][0] - item[0], item[1][1] - item[0])
    ):
        (_, (place, lane)), *rest = run
        yield place, lane, 1 + len(rest)
