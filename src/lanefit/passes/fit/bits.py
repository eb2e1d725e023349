"""Reads any value as a string of bits, and makes any vector from one."""

from collections.abc import Iterable
from functools import partial

from lanefit.ir import build
from lanefit.ir.constants import poison
from lanefit.ir.types import Type, i1, i64, integer, vector
from lanefit.ir.values import Value
from lanefit.passes.fit import masks
from lanefit.passes.fit.fitter import Fitter
from lanefit.passes.fit.lanes import BitField, Fitted
from lanefit.passes.layout.layout import Layout, piece_type, scalars
from lanefit.targets.target import Target

_WORD = 64  # bits


def _assembled(parts: Iterable[tuple[int, Value]], start: int, width: int) -> Value:
    """A field of the integer whose parts lie at these bit positions."""
    fields = []
    for position, part in parts:
        if position < start + width and start < position + part.type.bits:
            low_cut = part >> max(0, start - position)
            fields.append(build.resize(low_cut, width) << max(0, position - start))
    return build.tree(Value.__or__, fields)


def _from_words(target: Target, parts: list[tuple[int, Value]], start: int, width: int) -> Value:
    """LLVM would take a long integer apart byte by byte to make a vector of it."""
    if width <= _WORD or width % _WORD or not target.fits(vector(width // _WORD, i64), _WORD):
        return _assembled(parts, start, width)
    words: Value = poison(vector(width // _WORD, i64))
    for lane in range(width // _WORD):
        words = build.insert(words, _assembled(parts, start + lane * _WORD, _WORD), lane)
    return build.bitcast(words, integer(width))


def freezes(fitter: Fitter, mask: Value) -> bool:
    """Whether `bits_of` reads this mask from frozen pieces, so that no bit of it is poison."""
    in_pieces = fitter.policy.holds(mask.type) and not fitter.data_layout.big_endian
    return in_pieces and not fitter.fitted(mask).bits


def bits_of(fitter: Fitter, value: Value, *, frozen: bool = False) -> BitField:
    """Positions count from the least significant bit of the value bitcast to an integer."""
    type_, big_endian = value.type, fitter.data_layout.big_endian
    if not type_.count:
        whole = fitter.emit(build.as_integers(value))
        return lambda start, width: build.resize(whole >> start, width)
    if known := fitter.fitted(value).bits:
        return known
    if type_.element is i1 and freezes(fitter, value):
        return partial(_from_words, fitter.target, list(masks.bit_runs(fitter, value)))

    def field(start: int, width: int) -> Value:
        bits, total = type_.bits, type_.count * type_.bits
        from_front = total - start - width if big_endian else start
        first, last = from_front // bits, (from_front + width - 1) // bits
        room = fitter.layouts.mask_bits(value) if type_.element is i1 else bits
        groups = _runs(fitter, type_, first, last - first + 1, room)
        parts = []
        for group, piece in zip(groups, fitter.take(value, Layout(groups, 0)), strict=True):
            position = total - (group[-1] + 1) * bits if big_endian else group[0] * bits
            source = build.freeze(piece) if frozen else piece
            parts.append((position, build.bitcast(source, integer(len(group) * bits))))
        return _assembled(parts, start, width)

    return field


def _runs(
    fitter: Fitter, type_: Type, start: int, count: int, bits: int
) -> tuple[tuple[int, ...], ...]:
    if not fitter.policy.holds(type_):
        return tuple((lane,) for lane in range(start, start + count))
    return tuple(fitter.policy.exact_runs(start, count, bits))


def from_bits(
    fitter: Fitter, field: BitField, type_: Type, *, lane_by_lane: bool = False
) -> Fitted:
    """Going lane by lane keeps poison in one part of the source from spreading over a piece."""
    big_endian, bits = fitter.data_layout.big_endian, type_.bits
    if type_.element is i1 and fitter.policy.holds(type_) and not big_endian:
        return Fitted(type_, bits=field)
    groups = (
        scalars(type_.count).groups if lane_by_lane else _runs(fitter, type_, 0, type_.count, bits)
    )
    pieces = []
    for group in groups:
        start = (type_.count - 1 - group[-1] if big_endian else group[0]) * bits
        piece = build.bitcast(field(start, len(group) * bits), piece_type(type_.element, group))
        pieces.append(fitter.emit(piece))
    return Fitted(type_, Layout(groups, 0), pieces)
