"""What a shuffle of one or two registers costs, in units of one simple instruction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Literal

Mask = tuple[int, ...]  # lanes of two joined registers; -1 is free
Costs = Mapping[int, float]  # by the narrowest unit, in bits, that an instruction can move
IMPOSSIBLE = 99.0


@dataclass(frozen=True)
class Butterfly:
    """Two instructions that between them move every lane of two registers.

    zip        a0 b0 a1 b1 | a2 b2 a3 b3
    unzip      a0 a2 b0 b2 | a1 a3 b1 b3
    transpose  a0 b0 a2 b2 | a1 b1 a3 b3
    """

    kind: Literal["zip", "unzip", "transpose"]
    unit_bits: int
    within_bits: int = 0  # the pattern repeats in blocks of this size; 0 is the whole register


@cache
def butterfly_masks(step: Butterfly, lanes: int, bits: int) -> tuple[Mask, Mask] | None:
    unit = step.unit_bits // bits
    block = min(step.within_bits // bits or lanes, lanes)
    if not unit or 2 * unit > block:
        return None
    units = block // unit

    def source(side: int, n: int) -> tuple[int, int]:
        if step.kind == "zip":
            return n % 2, side * units // 2 + n // 2
        if step.kind == "unzip":
            return divmod(2 * n + side, units)
        return n % 2, n - n % 2 + side

    def mask(side: int) -> Mask:
        picks = [source(side, n) for n in range(units)]
        return tuple(
            operand * lanes + start + index * unit + lane
            for start in range(0, lanes, block)
            for operand, index in picks
            for lane in range(unit)
        )

    return mask(0), mask(1)


@cache
def _patterns(steps: tuple[Butterfly, ...], lanes: int, bits: int) -> list[tuple[Mask, Mask]]:
    """Each mask of these butterflies, and what it does when both registers are the same."""
    masks = (mask for step in steps for mask in butterfly_masks(step, lanes, bits) or ())
    return [(mask, tuple(lane % lanes for lane in mask)) for mask in masks]


def _any_width(cost: float) -> Costs:
    return {1: cost}


@dataclass(frozen=True, eq=False)
class ShuffleCosts:
    block_bits: int = 0  # cheap shuffles stay inside blocks of this size; 0 if there are none
    in_block: Costs = field(default_factory=lambda: _any_width(1))
    across_blocks: Costs = field(default_factory=lambda: _any_width(1))
    two_sources: Costs = field(default_factory=lambda: _any_width(1))
    blend: Costs = field(default_factory=lambda: _any_width(1))
    window: Costs = field(default_factory=dict)  # consecutive lanes of two joined registers
    butterflies: tuple[Butterfly, ...] = ()
    table_registers: int = 0  # how many registers one table instruction can read, if over two
    table: float = IMPOSSIBLE
    interleaved_accesses: int = 0  # how many registers one load or store can deal lanes among
    widest_interleaved: int = 64  # the bits of the widest lanes that it can deal
    part_for_store: float = 0.5  # the most to spend on each register that such a store takes
    free_lane_splats: bool = False  # a multiplication can read one lane of a register for all
    load: float = 0.5
    join_load: float = IMPOSSIBLE  # loading straight into the upper half of a register
    insert: float = 1.0  # a scalar into a lane

    @lru_cache(maxsize=1 << 14)  # noqa: B019 - there are few targets, and they live for ever
    def of(self, mask: Mask, bits: int) -> float:
        """The mask is as long as each of the two registers."""
        lanes = len(mask)
        if all(lane < 0 or lane >= lanes for lane in mask):
            mask = tuple(lane - lanes if lane >= 0 else lane for lane in mask)
        if matches(mask, range(lanes)):
            return 0
        while wider := coarsened(mask):
            mask, bits = wider, 2 * bits
        one_source = max(mask) < len(mask)
        general = self._one_source(mask, bits) if one_source else self._two_sources(mask, bits)
        return min(general, self._special(mask, bits))

    def _special(self, mask: Mask, bits: int) -> float:
        lanes = len(mask)
        swapped = tuple(lane if lane < 0 else (lane + lanes) % (2 * lanes) for lane in mask)
        for pattern, doubled in _patterns(self.butterflies, lanes, bits):
            if matches(mask, pattern) or matches(swapped, pattern) or matches(mask, doubled):
                return 1
        for candidate in (mask, swapped):
            if len({lane - n for n, lane in enumerate(candidate) if lane >= 0}) == 1:
                return _cost_at(self.window, bits)
        return IMPOSSIBLE

    def _one_source(self, mask: Mask, bits: int) -> float:
        block = self.block_bits // bits if self.block_bits else len(mask)
        stays = block and all(
            lane < 0 or lane // block == n // block for n, lane in enumerate(mask)
        )
        across = _cost_at(self.across_blocks, bits)
        return min(across, _cost_at(self.in_block, bits)) if stays else across

    def _two_sources(self, mask: Mask, bits: int) -> float:
        lanes = len(mask)
        first = tuple(lane if lane < lanes else -1 for lane in mask)
        second = tuple(lane if lane >= lanes else -1 for lane in mask)
        apart = self.of(first, bits) + self.of(second, bits) + _cost_at(self.blend, bits)
        return min(apart, _cost_at(self.two_sources, bits), *self._after_unzipping(mask, bits))

    def _after_unzipping(self, mask: Mask, bits: int) -> Iterator[float]:
        """One step within blocks may bring all the lanes into one register."""
        steps = tuple(each for each in self.butterflies if each.kind == "unzip")
        for pattern, _ in _patterns(steps, len(mask), bits) if self.block_bits else ():
            if set(mask) <= {-1, *pattern}:
                yield 1 + self.of(tuple(n if n < 0 else pattern.index(n) for n in mask), bits)


def _cost_at(costs: Costs, bits: int) -> float:
    return min((cost for unit, cost in costs.items() if unit <= bits), default=IMPOSSIBLE)


def matches(mask: Mask, pattern: Mask | range | list[int]) -> bool:
    for lane, wanted in zip(mask, pattern):  # noqa: B905, SIM110 - the planner's innermost loop
        if lane != wanted and lane >= 0:
            return False
    return True


def coarsened(mask: Mask) -> Mask | None:
    """The same shuffle on lanes twice as wide, if it moves lanes in pairs."""
    if len(mask) % 2:
        return None
    wider = []
    for low, high in zip(mask[::2], mask[1::2], strict=True):
        if (low >= 0 and low % 2) or (high >= 0 and (high % 2 == 0 or low not in (-1, high - 1))):
            return None
        wider.append(max(low, high) // 2)
    return tuple(wider)
