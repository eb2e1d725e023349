"""Builds one wanted piece from registers, and knows what each step costs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from lanefit.ir import build, portable
from lanefit.ir.constants import poison
from lanefit.ir.edit import is_detached
from lanefit.ir.types import Type, floor_power_of_two, vector
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit.lanes import Lane, Memory, Source, Want, Window, sources_of
from lanefit.passes.layout.layout import Policy
from lanefit.targets.shuffles import matches

Plan = TypeVar("Plan", Value, list[Value])


class Shuffler:
    """For one element type. What it builds is detached, and shared among the plans of a block."""

    def __init__(self, policy: Policy, element: Type, bits: int) -> None:
        self.policy, self.element, self.bits = policy, element, max(bits, 8)
        self.costs = policy.target.shuffles
        self.register_lanes = policy.lanes_per_piece(bits)
        self.block_lanes = self.costs.block_bits // self.bits
        self.permutes_freely = self.bits >= min(self.costs.two_sources, default=self.bits + 1)
        self._steps: dict[Hashable, Value] = {}
        self._cost_of: dict[Value, float] = {}
        self._ranks: dict[Value, int] = {}  # of sources, in the order in which they were first met

    def step(self, node: Value, cost: float) -> Value:
        """Records a new instruction, or returns the equal one that was built before."""
        assert isinstance(node, Instruction)
        known = self._steps.setdefault(node.key(), node)
        self._cost_of.setdefault(known, cost)
        return known

    def own_cost(self, step: Value) -> float:
        return self.costs.load if isinstance(step, Window) else self._cost_of.get(step, 0)

    def cost(self, plan: Value | Iterable[Value]) -> float:
        """The cost of the steps that are not in the function yet. Shared ones count once."""
        total, seen = 0.0, set()
        work = [plan] if isinstance(plan, Value) else list(plan)
        while work:
            if (node := work.pop()) not in seen and is_detached(node):
                seen.add(node)
                total += self.own_cost(node)
                work += node.operands
        return total

    def good_enough(self, plans: Iterable[Value]) -> Value:
        """The cheapest, or the first that is one shuffle of two loads: little could beat that."""
        tried = []
        for plan in plans:
            tried.append(plan)
            is_one_step = not any(
                is_detached(each) and not isinstance(each, Window) for each in plan.operands
            )
            if is_one_step and self.permutes_freely and len(tried) > 1:
                break
        return self.cheapest(tried)

    def cheapest(self, plans: Iterable[Plan]) -> Plan:
        """The first of the cheapest."""
        first, *others = plans
        return min((first, *others), key=self.cost) if others else first

    def dealt_lanes(self, ways: int) -> int:
        """The most lanes for each of so many vectors that one access deals lanes among."""
        if not 1 < ways <= self.costs.interleaved_accesses or self.element.bits < 8:
            return 0
        if self.element.bits > self.costs.widest_interleaved:
            return 0
        group = floor_power_of_two(self.costs.interleaved_accesses // ways)
        target = self.policy.target
        longest = min(group, target.register_group) * target.register_bits // self.bits
        return min(longest, self.register_lanes)

    def can_deal(self, lanes: int, ways: int) -> bool:
        is_register = lanes * self.bits >= self.policy.target.smallest_register_bits
        return is_register and 1 < lanes <= self.dealt_lanes(ways)

    def shuffle(self, want: Want) -> Value:
        """One shuffle of at most two registers, which may differ in length."""
        return self._shuffle(want, _registers(want))

    def _shuffle(self, want: Want, sources: list[Value]) -> Value:
        if not sources:
            return poison(vector(len(want), self.element))
        lanes = max(2, *(source.type.count for source in sources))
        starts: dict[Source, int] = {sources[-1]: lanes, sources[0]: 0}
        mask = [starts[lane[0]] + lane[1] if lane else -1 for lane in want]
        in_place = sources[0].type.count == len(mask) and matches(tuple(mask), range(len(mask)))
        if len(sources) == 1 and in_place:
            return sources[0]
        padded = [
            self.step(build.subvector(source, 0, lanes), 0) if source.type.count < lanes else source
            for source in sources
        ]
        width = max(lanes, len(mask))
        priced = mask if width == lanes else [n + (width - lanes) * (n >= lanes) for n in mask]
        cost = self.costs.of((*priced, *[-1] * (width - len(mask))), self.bits)
        if isinstance(sources[-1], Window) and mask == list(range(2 * lanes)):
            cost = min(cost, self.costs.join_load)
        return self.step(build.shuffle(padded[0], mask, *padded[1:]), cost)

    def from_registers(self, want: Want) -> Value:
        return self.cheapest(self._ways(want))

    def _ways(self, want: Want) -> Iterator[Value]:
        direct = self.merged(want)
        yield direct
        if self.cost(direct) <= 2:
            return
        if blended := self._blended_first(want):
            yield self.merged(blended)
        if 0 < self.block_lanes < len(want) and not self.permutes_freely:
            yield self._block_by_block(want)
            yield from self._words_across_blocks(want)
        sources = _registers(want)
        if len(sources) > 2 and self.permutes_freely and (joined := self._joined_first(want)):
            yield self.merged(joined)
        if 2 < len(sources) <= self.costs.table_registers and self.element.bits >= 8:
            yield self._through_table(want, sources)

    def merged(self, want: Want) -> Value:
        """A tree of shuffles in which each lane goes straight to its final place."""
        sources = _registers(want)
        if len(sources) <= 2:
            return self._shuffle(want, sources)
        middle, lanes = (len(sources) + 1) // 2, list(want)
        for half in (set(sources[:middle]), set(sources[middle:])):
            if len(half) > 1:
                own = tuple([lane if lane and lane[0] in half else None for lane in want])
                part = self.merged(own)
                lanes = [(part, n) if own[n] else lane for n, lane in enumerate(lanes)]
        return self.shuffle(tuple(lanes))

    def _blended_first(self, want: Want) -> Want | None:
        """Sources that are read at different places can be blended, and then shuffled as one.

        Every third lane of three registers:  a0 b1 c2 a3 b4 c5 ...
        """
        used: dict[Value, dict[int, Lane]] = {source: {} for source in _registers(want)}
        for lane in want:
            if lane:
                assert isinstance(lane[0], Value)
                used[lane[0]][lane[1]] = lane
        blends: list[dict[int, Lane]] = []
        for lanes in used.values():
            if free := next((each for each in blends if each.keys().isdisjoint(lanes)), None):
                free |= lanes
            else:
                blends.append(lanes)
        if len(blends) == len(used):
            return None
        length, moved = max(2, *(source.type.count for source in used)), dict[Lane, Lane]()
        for blend in blends:
            register = self.merged(tuple(map(blend.get, range(length))))
            moved |= {lane: (register, place) for place, lane in blend.items()}
        return tuple(map(moved.get, want))

    def _joined_first(self, want: Want) -> Want | None:
        """Sources that fill half a register each are joined in pairs, the same for every want."""
        sources, half = _registers(want), self.register_lanes // 2
        if any(source.type.count != half for source in sources):
            return None
        sources.sort(key=lambda each: self._ranks.setdefault(each, len(self._ranks)))
        moved: dict[Lane, Lane] = {}
        for pair in zip(sources[::2], sources[1::2], strict=False):
            lanes = tuple((source, n) for source in pair for n in range(half))
            register = self.shuffle(lanes)
            moved |= {lane: (register, place) for place, lane in enumerate(lanes)}
        return tuple(moved.get(lane, lane) for lane in want)

    def _block_by_block(self, want: Want) -> Value:
        """Brings whole blocks under the blocks that need them; the rest is cheap in-block work."""
        size, rank = self.block_lanes, {source: n for n, source in enumerate(sources_of(want))}
        needed = [
            sorted(
                {(lane[0], lane[1] // size) for lane in want[start : start + size] if lane},
                key=lambda block: (rank[block[0]], block[1]),
            )
            for start in range(0, len(want), size)
        ]
        lanes = list(want)
        for layer in range(max(map(len, needed))):
            blocks = [each[layer] if layer < len(each) else None for each in needed]
            wanted = [
                block and _lane_if_any(block[0], block[1] * size + n)
                for block in blocks
                for n in range(size)
            ]
            register = self.merged(tuple(wanted))
            for n, lane in enumerate(want):
                if lane and (lane[0], lane[1] // size) == blocks[n // size]:
                    lanes[n] = register, n - n % size + lane[1] % size
        return self.in_blocks(tuple(lanes))

    def _words_across_blocks(self, want: Want) -> Iterator[Value]:
        """Narrow lanes of one register: only whole words cross blocks, before or after the rest."""
        size, word, sources = self.block_lanes, 32 // self.bits, _registers(want)
        if word < 2 or len(sources) != 1 or sources[0].type.count != len(want):
            return
        source, places = sources[0], [lane[1] if lane else -1 for lane in want]
        blocks = range(0, len(want), size)
        needed = [
            sorted({n // word for n in places[start : start + size] if n >= 0}) for start in blocks
        ]
        if max(map(len, needed)) * word <= size:
            words = [n for each in needed for n in (*each, *[-1] * (size // word - len(each)))]
            moved = self.shuffle(
                tuple(
                    (source, n * word + k) if n >= 0 else None for n in words for k in range(word)
                )
            )
            yield self.shuffle(
                tuple(
                    (moved, at - at % size + needed[at // size].index(n // word) * word + n % word)
                    if n >= 0
                    else None
                    for at, n in enumerate(places)
                )
            )
        made: list[list[int]] = [[] for _ in blocks]  # the words that each block is to supply
        for start in range(0, len(want), word):
            homes = {n // size for n in places[start : start + word] if n >= 0}
            if len(homes) > 1:
                return
            for home in homes:
                made[home] += range(start, start + word)
        if max(map(len, made)) <= size:
            order = [at for each in made for at in (*each, *[-1] * (size - len(each)))]
            inside = self.shuffle(tuple(want[at] if at >= 0 else None for at in order))
            where = {at: (inside, n) for n, at in enumerate(order)}
            yield self.shuffle(tuple(map(where.get, range(len(want)))))

    def in_blocks(self, want: Want) -> Value:
        blended = self._blended_first(want)
        return self.cheapest(self.merged(each) for each in (want, blended) if each)

    def _through_table(self, want: Want, sources: list[Value]) -> Value:
        lanes = self.register_lanes
        # In one order, so that lookups in the same registers agree on which lie side by side.
        sources = sorted(sources, key=lambda each: each.start if isinstance(each, Window) else 0)
        starts: dict[Source, int] = {source: n * lanes for n, source in enumerate(sources)}
        places = [starts[lane[0]] + lane[1] if lane else -1 for lane in want]
        tables = [build.subvector(source, 0, lanes) for source in sources]
        node = Instruction(
            portable.TABLE, vector(len(want), self.element), tables, indices=tuple(places)
        )
        return self.step(node, self.costs.table)


def _registers(want: Want) -> list[Value]:
    return [source for source in sources_of(want) if not isinstance(source, Memory)]


def _lane_if_any(source: Value | Memory, index: int) -> Lane:
    return (
        (source, index) if isinstance(source, Memory) or index < max(1, source.type.count) else None
    )
