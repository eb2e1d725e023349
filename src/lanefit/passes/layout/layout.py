"""Layouts, and the policy that cuts a vector into pieces."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache

from lanefit.ir import traits
from lanefit.ir.types import Type, ceil_power_of_two, floor_power_of_two, vector
from lanefit.ir.values import Instruction
from lanefit.targets.target import Target

Group = tuple[int, ...]  # the lanes of one piece; PADDING where it holds none
PADDING = -1


class Order(Enum):
    """Where the lanes of one narrow register go when they are widened into two.

    narrow    0 1 2 3 | 4 5 6 7
    NATURAL   0 1 | 2 3    4 5 | 6 7
    BLOCKS    0 1 | 4 5    2 3 | 6 7     no lane leaves its block, as in x86's unpacks and packs
    DEALT     0 2 | 4 6    1 3 | 5 7     no lane moves at all
    """

    NATURAL = "natural"
    BLOCKS = "blocks"
    DEALT = "dealt"


@dataclass(frozen=True, eq=False)
class Layout:
    """A lane may lie in two pieces: an odd tail is cheapest as a piece that overlaps the last."""

    groups: tuple[Group, ...]
    bits: int  # the lane width that the pieces were sized for

    @cached_property
    def places(self) -> dict[int, tuple[int, int]]:
        """For each lane, the first piece that holds it and its place there."""
        places: dict[int, tuple[int, int]] = {}
        for piece, group in enumerate(self.groups):
            for place, lane in enumerate(group):
                places.setdefault(lane, (piece, place))
        places.pop(PADDING, None)
        return places

    @cached_property
    def is_identity(self) -> bool:
        return self.groups == (tuple(range(len(self.groups[0]))),)

    @cached_property
    def joins_in_pairs(self) -> bool:
        """Whether all pieces but the last are equally long; a policy that never pads has others."""
        lengths = [len(group) for group in self.groups]
        return len(set(lengths[:-1])) <= 1 and (lengths[-1] > 1 or len(lengths) % 2 == 0)

    @cached_property
    def filled(self) -> Layout:
        """This layout with a real lane in place of all padding, for operations that could trap."""
        if not any(PADDING in group for group in self.groups):
            return self
        groups = (tuple(max(group) if n < 0 else n for n in group) for group in self.groups)
        return Layout(tuple(groups), self.bits)

    @cached_property
    def once(self) -> Layout:
        """This layout with padding in place of each repeated lane."""
        groups = tuple(
            tuple(
                n if self.places.get(n) == (piece, place) else PADDING for place, n in enumerate(g)
            )
            for piece, g in enumerate(self.groups)
        )
        return self if groups == self.groups else Layout(groups, self.bits)


def piece_type(element: Type, group: Group) -> Type:
    return vector(len(group), element) if len(group) > 1 else element


def _dealt(group: Group, run: int) -> tuple[Group, Group]:
    even, odd = (tuple(n for k, n in enumerate(group) if k // run % 2 == side) for side in (0, 1))
    return even, odd


def is_run(group: Group) -> bool:
    """Whether a group is consecutive lanes, then padding or nothing."""
    return all(lane in (group[0] + n, PADDING) for n, lane in enumerate(group)) and group[0] >= 0


@dataclass(frozen=True)
class Policy:
    """How a target wants vectors cut. Subclasses serve targets with other needs."""

    target: Target

    def lanes_per_piece(self, bits: int) -> int:
        return max(1, self.target.register_bits // max(bits, 8))

    def piece_lanes(self, lanes: int, bits: int) -> int:
        """The length of the smallest piece that holds this many lanes."""
        return ceil_power_of_two(lanes)

    def holds(self, type_: Type) -> bool:
        """Whether this element can stay in vectors at all."""
        return self.target.holds(type_)

    def fits(self, type_: Type, bits: int) -> bool:
        return self.target.fits(type_, bits)

    def piece_lengths(self, type_: Type, bits: int) -> list[int]:
        """The lengths of the pieces in which a vector travels between functions."""
        layout = self.plain(type_.count, bits) if self.holds(type_) else scalars(type_.count)
        return [len(group) for group in layout.groups]

    def masks_short_access(self, count: int, piece: Type) -> bool:
        """Whether part of a piece is better reached by a masked access than by plain ones."""
        awkward = count.bit_count() > 2
        return awkward and self.target.masked_tails and self.target.has(traits.MASKED_LOAD, piece)

    def exact_runs(self, start: int, count: int, bits: int) -> list[Group]:
        """Pieces for consecutive lanes, with neither padding nor overlap."""
        runs, end = [], start + count
        while start < end:
            size = min(floor_power_of_two(end - start), self.lanes_per_piece(bits))
            runs.append(tuple(range(start, start + size)))
            start += size
        return runs

    @lru_cache(maxsize=1024)  # noqa: B019 - policies are few and small
    def plain(self, count: int, bits: int) -> Layout:
        """Lanes in order and each once; the last piece is padded."""
        size, groups = self.lanes_per_piece(bits), []
        for start in range(0, count, size):
            lanes = range(start, min(count, start + size))
            groups.append((*lanes, *[PADDING] * (self.piece_lanes(len(lanes), bits) - len(lanes))))
        return Layout(tuple(groups), bits)

    @lru_cache(maxsize=1024)  # noqa: B019
    def natural(self, count: int, bits: int) -> Layout:
        """Lanes in order, with a tail that plain loads and stores can reach.

        11 lanes, 8 a register   0 1 2 3 4 5 6 7 | 7 8 9 10
         7 lanes                 0 1 2 3 3 4 5 6
         6 lanes                 0 1 2 3 4 5 - -
        """
        plain = self.plain(count, bits)
        *full, tail = plain.groups
        if PADDING not in tail:
            return plain
        if full:
            return Layout((*full, tuple(range(count - len(tail), count))), bits)
        if count.bit_count() <= 2 or self.target.masked_tails:
            return plain
        half = len(tail) // 2
        return Layout(((*range(half), *range(count - half, count)),), bits)

    @lru_cache(maxsize=1024)  # noqa: B019
    def widened(self, count: int, narrow_bits: int, bits: int, order: Order, run: int) -> Layout:
        """The layout of narrow lanes, with each piece split as its lanes grow.

        The narrow lanes are in order, or dealt between the halves of a piece in runs of `run`.
        """
        if bits <= narrow_bits:
            natural = self.natural(count, bits)
            dealt = (sum(_dealt(group, run), ()) for group in natural.groups)
            return Layout(tuple(dealt), bits) if run else natural
        split = self.split(self.widened(count, narrow_bits, bits // 2, order, run), order)
        natural = self.natural(count, bits)
        return natural if split.groups == natural.groups else split

    @lru_cache(maxsize=1024)  # noqa: B019
    def split(self, layout: Layout, order: Order) -> Layout:
        """The layout of the same lanes at twice the width."""
        groups: list[Group] = []
        for group in layout.groups:
            if len(group) <= self.lanes_per_piece(2 * layout.bits):
                groups.append(group)
            else:
                groups += (
                    half for half in self.halves(group, layout.bits, order) if max(half) >= 0
                )
        return Layout(tuple(groups), 2 * layout.bits)

    def halves(self, group: Group, narrow_bits: int, order: Order) -> tuple[Group, Group]:
        block = self.target.shuffles.block_bits // narrow_bits if order is Order.BLOCKS else 0
        run = 1 if order is Order.DEALT else min(block or len(group), len(group)) // 2
        low, high = _dealt(group, run)
        if order is Order.NATURAL and is_run(high):  # LLVM 22 can fail on extended padding
            high = high[: self.piece_lanes(len(high) - high.count(PADDING), 2 * narrow_bits)]
        return low, high

    def deals(self, web: list[Instruction], resizing: list[Instruction], crossings: int) -> bool:
        """Whether a web takes dealt order because the target's instructions resize in it."""
        return False

    def preferred_order(self, dealt_gain: int, blocks_gain: int) -> Order:
        """The best order. A gain is how many shuffles an order saves for each narrow register."""
        if dealt_gain > 0:
            return Order.DEALT
        has_blocks = 0 < self.target.shuffles.block_bits < self.target.register_bits
        return Order.BLOCKS if has_blocks and blocks_gain > 0 else Order.NATURAL


@lru_cache(maxsize=1024)
def scalars(count: int) -> Layout:
    return Layout(tuple((lane,) for lane in range(count)), 0)
