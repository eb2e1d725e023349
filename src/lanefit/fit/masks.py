"""Masks: as compare results, as integer lanes of all ones or zeros, or as bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from lanefit.fit import widths
from lanefit.fit.lanes import Fitted
from lanefit.intrinsics import portable
from lanefit.ir import build
from lanefit.ir.constants import numbers
from lanefit.ir.types import i1, integer
from lanefit.ir.values import Value
from lanefit.layout.layout import PADDING, Group, Layout, is_run, piece_type

if TYPE_CHECKING:
    from lanefit.fit.fitter import Fitter


def take(fitter: Fitter, mask: Fitted, layout: Layout) -> Sequence[Value]:
    """A mask's pieces in a layout that it is not in yet."""
    if mask.bits:
        if all(map(is_run, layout.groups)):
            return [fitter.emit(_from_bits(mask, group)) for group in layout.groups]
        plain = fitter.policy.plain(mask.type.count, layout.bits)
        mask = widths.in_registers(fitter, mask, plain)
    in_lanes = mask.layout and mask.layout.bits and layout.bits and not fitter.target.mask_registers
    if not (mask.carrier or in_lanes):
        return fitter.gather(mask.wants(layout.groups), i1)
    integers = as_integers(fitter, mask, layout) if layout.bits else mask.carrier
    assert integers
    return [fitter.emit(_is_set(piece)) for piece in fitter.take(integers, layout)]


def _from_bits(mask: Fitted, group: Group) -> Value:
    assert mask.bits
    field = mask.bits(group[0], max(group) - group[0] + 1)
    return build.bitcast(build.resize(field, len(group)), piece_type(i1, group))


def _is_set(lanes: Value) -> Value:
    if lanes.op == "sext" and lanes.operands[0].type.element is i1:
        return lanes.operands[0]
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
    """A mask as integers: the first lane of each, and its bits. Each lane is in one of them."""
    fitted = fitter.fitted(mask)
    own = fitted.carrier or fitted
    layout = own.layout if own.layout and own.layout.bits else None
    if not layout or sum(1 for group in layout.groups for _ in _runs(group)) > 2 * len(
        layout.groups
    ):
        layout = fitter.policy.natural(mask.type.count, fitter.layouts.mask_bits(mask))
    for group, piece in zip(layout.once.groups, fitter.take(fitted, layout), strict=True):
        # One poison lane must not take its neighbours with it.
        bits = build.bitcast(build.freeze(piece), integer(len(group)))
        for place, lane, length in _runs(group):
            yield lane, fitter.emit(build.resize(bits >> place, length))


def _runs(group: Group) -> Iterator[tuple[int, int, int]]:
    """Stretches of consecutive lanes: the place, the first lane and the length of each."""
    real = [(place, lane) for place, lane in enumerate(group) if lane != PADDING]
    for _, run in groupby(
        enumerate(real), lambda item: (item[1][0] - item[0], item[1][1] - item[0])
    ):
        (_, (place, lane)), *rest = run
        yield place, lane, 1 + len(rest)
