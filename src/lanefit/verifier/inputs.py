"""Makes up arguments, and the memory behind pointers as it is first read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import Type, member, member_count
from lanefit.reference import Datum, Lanes, Memory, Region, rationals
from lanefit.reference.floats import classes
from lanefit.reference.formats import encode, format_of
from lanefit.reference.lanes import Array, packed, storage, wrapped
from lanefit.reference.promises import Promises
from lanefit.reference.transfer import is_aggregate
from lanefit.verifier.hints import Hints

# The kinds of value on each axis of a style.
SCALARS = ("few", "small", "medium", "mixed")
INTEGERS = ("random", "mixed", "nonzero", "small", "tiny", "few", "runs")
FLOATS = ("ordinary", "special", "positive", "whole", "bits")
_RANGES = {"few": (1, 4), "tiny": (0, 2), "small": (0, 40), "medium": (0, 300)}
_MOST_BUFFERS = 48


@dataclass(frozen=True)
class Style:
    scalars: str  # integer arguments, which often count iterations
    integers: str  # integers in vectors and in memory
    floats: str


@cache
def _edges(width: int) -> Array:
    """Zero, the extremes, and the neighbours of each size at which some narrower type ends."""
    powers = [1 << n for n in (0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64) if n < width]
    powers += [1 << width - 1] * 4 + [0] * 4
    edges = [sign * power + step for power in powers for sign in (1, -1) for step in (-1, 0, 1)]
    return wrapped(np.array(edges, object), width)


@cache
def _special_floats(element: Type) -> Array:
    format_ = format_of(element)
    normal = format_.smallest / format_.epsilon
    sizes = [0, 0, np.inf, np.nan, format_.smallest, normal - format_.smallest, normal]
    sizes += [format_.largest, 0.5, 1, 1.5, 2.5, 0.5 - format_.epsilon / 4, 65504, 65520, 255.5]
    sizes += [2.0**n + step for n in (7, 8, 15, 16, 23, 31, 32, 52, 63, 64) for step in (0, -1)]
    bits = encode(element, np.array(sizes))
    signalling, payload = bits[2] + 1, bits[3] + 5
    bits = np.append(bits, [signalling, payload])
    return np.append(bits, bits | 1 << element.bits - 1)


class Inputs:
    """One case's source of values."""

    def __init__(self, layout: DataLayout, style: Style, seed: Sequence[int], hints: Hints) -> None:
        self._layout, self._style = layout, style
        self._constants = np.array(hints.constants or [0], object)
        self._thresholds = np.array(hints.thresholds, object)
        self.random = np.random.default_rng(seed)
        self.shifts: Iterator[int] = iter(())  # of each new buffer from the start of a page
        self.memory = Memory()
        self.memory.set_global = self._set_global

    def _set_global(self, region: Region) -> None:
        region.fill = self.fill

    def buffer(self, name: str) -> Region:
        return self.memory.add_unbounded(self.fill, name, next(self.shifts, 0))

    def _random_bits(self, width: int, count: int) -> Array:
        words = self.random.bit_generator.random_raw(count)
        for _ in range((width - 1) // 64):
            words = words.astype(object) << 64 | self._random_bits(64, count).astype(object)
        return wrapped(words, width)

    def _mixture(self, *choices: Array) -> Array:
        return np.choose(self.random.integers(len(choices), size=len(choices[0])), choices)

    def _among(self, values: Array, count: int) -> Array:
        return values[self.random.integers(len(values), size=count)]

    def _integers(self, width: int, count: int, kind: str) -> Array:
        if width == 1 and kind != "runs":
            return wrapped(self.random.random(count) < self.random.choice([0.1, 0.5, 0.9]), 1)
        if kind in _RANGES:
            low, high = _RANGES[kind]
            return wrapped(self.random.integers(low, high, count), width)
        bits = self._random_bits(width, count)
        if kind == "random":
            return bits
        shortened = bits >> self.random.integers(width, size=count).astype(storage(width))
        known = wrapped(self._among(self._constants, count), width)
        bits = self._mixture(bits, shortened, self._among(_edges(width), count), known)
        if kind == "runs":  # equal neighbours, and masks that are all true or all false
            return np.take(bits, np.cumsum(self.random.random(count) < 1 / count) % count)
        return np.where(bits == 0, 1, bits) if kind == "nonzero" else bits

    def _floats(self, element: Type, count: int, kind: str) -> Array:
        values = self.random.uniform(0.5, 2, count)
        if kind == "whole":
            values = self.random.integers(0, 17, count) / self.random.choice([1.0, 2.0])
        if kind != "positive":
            values *= self.random.choice([-1.0, 1.0], count)
        if kind in ("ordinary", "special"):
            values *= 2.0 ** self.random.integers(-3, 8, count)
        if element.bits > 64:
            if kind == "special":
                values = self._mixture(values, self._among(np.array([np.inf, np.nan, -0.0]), count))
            return np.array([rationals.bits_of(element, each) for each in values.tolist()], object)
        if kind == "bits":
            return self._random_bits(element.bits, count)
        bits = encode(element, values)
        if kind == "special":  # sometimes rare, so that a sum of many lanes is not always NaN
            share = self.random.choice([0.5, 0.5, min(0.5, 1 / count)])
            special = self._among(_special_floats(element), count)
            return np.where(self.random.random(count) < share, special, bits)
        return bits

    def _pointers(self, count: int, name: str) -> Array:
        """The lanes of a vector point into one buffer, and sometimes to the same place."""
        if len(self.memory.buffers) >= _MOST_BUFFERS:
            return np.zeros(count, np.uint64)
        slots = self.random.integers(2 * count, size=count) if count > 1 else np.zeros(1, int)
        return np.asarray(self.buffer(name).address + 64 * slots, np.uint64)

    def _lanes(self, element: Type, count: int, name: str) -> Array:
        if element.is_pointer:
            return self._pointers(count, name)
        if element.is_float:
            return self._floats(element, count, self._style.floats)
        return self._integers(element.bits, count, self._style.integers)

    def fill(self, type_: Type, size: int) -> Array:
        width = self._layout.lane_bits(type_)
        count = size * 8 // width if width % 8 == 0 else type_.count or 1
        lanes = self._lanes(type_.element, count, f"buffer{len(self.memory.buffers)}")
        return packed(lanes, width, self._layout.big_endian)

    def argument(self, type_: Type, name: str, promises: Promises | None = None) -> Datum:
        if is_aggregate(type_):
            indices = range(member_count(type_))
            return tuple(self.argument(member(type_, n), f"{name}.{n}") for n in indices)
        count = type_.count or 1
        if type_.is_int and not type_.count:
            bits = self._integers(type_.bits, 1, self._style.scalars)
            if (
                self._style.scalars != "few"
                and len(self._thresholds)
                and self.random.random() < 0.4
            ):
                bits = wrapped(self._among(self._thresholds, 1), type_.bits)
        else:
            bits = self._lanes(type_.element, count, name)
        if promises and promises.ranges:
            low, high = promises.ranges[0]
            bits = wrapped(
                bits.astype(object) % ((high - low) % (1 << type_.bits) or 1) + low, type_.bits
            )
        if promises and promises.excluded_classes:
            excluded = classes(Lanes(type_, bits)) & promises.excluded_classes != 0
            bits = np.where(excluded, self._floats(type_.element, count, "ordinary"), bits)
        return Lanes(type_, bits)
