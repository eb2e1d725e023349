"""Holds what a run did against what the reference allows, and words the first difference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i8
from lanefit.reference import Datum, Lanes, Memory, Region
from lanefit.reference.formats import decode
from lanefit.reference.lanes import Array, unpacked
from lanefit.reference.memory import FILLED
from lanefit.reference.slack import admits
from lanefit.reference.transfer import TAGS
from lanefit.verifier.cases import Case, extent, leaves

_SHOWN = 12  # lanes of one input


@dataclass(frozen=True)
class Difference:
    text: str
    lane: int = 0  # where to look in the inputs


def canary(start: int, size: int) -> Array:
    """What lies in bytes that are no input. It varies, so that a shifted copy of it shows."""
    return ((np.arange(start, start + size) % 251 * 37 + 0x5B) & 0xFF).astype(np.uint8)


def _window(region: Region, array: Array, start: int, size: int) -> Array:
    """One of a region's arrays over these addresses, with zeros where it has not grown to."""
    window = np.zeros(size, array.dtype)
    low, high = max(start, region.start), min(start + size, region.start + len(array))
    if low < high:
        window[low - start : high - start] = array[low - region.start : high - region.start]
    return window


def image(region: Region, start: int, size: int) -> Array:
    """The bytes at these addresses before the call."""
    filled = _window(region, region.use, start, size) & FILLED != 0
    return np.where(filled, _window(region, region.initial, start, size), canary(start, size))


def spelled(element: Type, bits: int) -> str:
    if element.is_float and element.bits <= 64:
        with np.errstate(all="ignore"):
            value = float(decode(element, np.array([bits], np.uint64))[0])
        return f"{value:.{9 if element.bits <= 32 else 17}g}"
    if not element.is_int:
        return hex(bits)
    return str(bits - (bits >> element.bits - 1 << element.bits) if element.bits > 1 else bits)


def _both(element: Type, expected: int, got: int | None, slack: float = 0) -> str:
    def full(bits: int) -> str:
        return f"{spelled(element, bits)} (0x{bits:0{(element.bits + 3) // 4}x})"

    within = f" within {slack:.2g}" if slack > 1e-300 else ""
    return f"expected {full(expected)}{within}, got {'poison' if got is None else full(got)}"


def in_result(expected: Datum | None, got: Datum | None) -> Difference | None:
    for place, (wanted, found) in enumerate(zip(leaves(expected), leaves(got), strict=True)):
        right = admits(wanted, found.bits) & (wanted.poisoned() | ~found.poisoned())
        if not right.all():
            lane = int(right.argmin())
            where = "the result" if isinstance(expected, Lanes) else f"member {place} of the result"
            where = f"lane {lane} of {where}" if wanted.type.count else where
            values = int(wanted.bits[lane]), found.numbers()[lane], wanted.slacks()[lane]
            return Difference(f"{where}: {_both(wanted.type.element, *values)}", lane)
    return None


def _wrong_bytes(region: Region, start: int, got: Array, wanted: Array, big_endian: bool) -> Array:
    wrong = (got ^ wanted) & ~_window(region, region.poison, start, len(got))
    if region.tags is None or region.slack is None or not np.count_nonzero(wrong):
        return np.asarray(wrong)
    tags = _window(region, region.tags, start, len(got))
    slack = _window(region, region.slack, start, len(got))
    beyond_slack = np.zeros(len(got), bool)
    for element, tag in TAGS.items():
        size = element.bits // 8
        firsts = np.flatnonzero(tags[: len(tags) - size + 1] == tag)
        if size and len(firsts):
            places = firsts[:, None] + np.arange(size)
            places = places[(tags[places] == tag + np.arange(size)).all(axis=1)]
            a, b = (
                unpacked(x[places.ravel()], element.bits, len(places), big_endian)
                for x in (wanted, got)
            )
            beyond_slack[places[~admits(Lanes(element, a, None, slack[places[:, 0]]), b)]] = True
    return np.where((tags == 0) | beyond_slack, wrong, 0)


def in_memory(
    layout: DataLayout, region: Region, start: int, got: Array, poison: Array | None = None
) -> Difference | None:
    """`got` is what lay at the addresses from `start` after the call."""
    written = _window(region, region.written, start, len(got))
    data = _window(region, region.data, start, len(got))
    wanted = np.where(written, data, image(region, start, len(got)))
    wrong = _wrong_bytes(region, start, got, wanted, layout.big_endian)
    if poison is not None:
        poison = poison & ~_window(region, region.poison, start, len(got))
        wrong = wrong | poison
    if not np.count_nonzero(wrong):
        return None
    place = int(np.flatnonzero(wrong)[0])
    if not written[place]:
        where = pointing(region, start + place)
        values = _both(i8, int(wanted[place]), int(got[place]))
        return Difference(f"{where}, which nothing stores to: {values}")
    origin, type_ = _store_at(layout, region, start + place)
    width, count, first = layout.lane_bits(type_), type_.count or 1, origin - start
    span = slice(first, first + layout.store_size(type_))
    a, b, flaws = (unpacked(x[span], width, count, layout.big_endian) for x in (wanted, got, wrong))
    lane = int(np.argmax(flaws != 0))
    is_poison = poison is not None and poison[place]
    loose = region.tags is not None and region.tags[start + place - region.start]
    slack = region.slack[start + place - region.start] if loose and region.slack is not None else 0
    values = _both(type_.element, int(a[lane]), None if is_poison else int(b[lane]), slack)
    where = f"{f'lane {lane} of ' * bool(type_.count)}the {type_} at {pointing(region, origin)}"
    return Difference(f"{where}: {values}", (origin - region.address) * 8 // width + lane)


def _store_at(layout: DataLayout, region: Region, address: int) -> tuple[int, Type]:
    """The last plain store that covers an address, or else just that byte."""
    stores = reversed(region.stores)
    covering = (each for each in stores if 0 <= address - each[0] < layout.store_size(each[1]))
    return next(covering, (address, i8))


def pointing(region: Region, address: int) -> str:
    offset = address - region.address
    return f"{region.name}{offset:+}" if offset else region.name


def _listed(memory: Memory, element: Type, bits: Array, focus: int) -> str:
    first = max(0, min(focus - _SHOWN // 2, len(bits) - _SHOWN))
    words = [
        pointing(region, lane)
        if element.is_pointer and (region := memory.find(lane))
        else spelled(element, lane)
        for lane in bits[first : first + _SHOWN].tolist()
    ]
    before, after = (
        [f"... from lane {first}:"] * bool(first),
        ["..."] * (first + _SHOWN < len(bits)),
    )
    return " ".join([*before, ", ".join(words + after)])


def _datum(memory: Memory, x: Datum, focus: int) -> str:
    if isinstance(x, tuple):
        return "{" + ", ".join(_datum(memory, each, focus) for each in x) + "}"
    text = _listed(memory, x.type.element, x.bits, focus)
    return f"<{text}>" if x.type.count else text


def inputs(function: Function, case: Case, focus: int) -> list[str]:
    """A line for each argument and each buffer that is read, with the lanes around `focus`."""
    layout, lines = function.data_layout, []
    for parameter, x in zip(function.arguments, case.arguments, strict=True):
        if (text := _datum(case.memory, x, focus)) != f"%{parameter.name}":
            lines.append(f"{parameter.type} %{parameter.name} = {text}")
    for region in case.regions():
        if (region.use & FILLED).any() and region.first_type:
            element = region.first_type.element
            element = element if layout.lane_bits(element) else i8
            (low, high), width = extent(region), layout.lane_bits(element)
            count = (high - low) * 8 // width
            data = image(region, low, (count * width + 7) // 8)
            text = _listed(
                case.memory, element, unpacked(data, width, count, layout.big_endian), focus
            )
            lines.append(f"at {pointing(region, low)}: [{count} x {element}] [{text}]")
    return lines


def counterexample(function: Function, case: Case, difference: Difference) -> str:
    return "\n".join([difference.text, *inputs(function, case, difference.lane)])
