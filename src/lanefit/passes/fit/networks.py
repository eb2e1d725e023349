"""Butterfly networks, for permutations in which many pieces draw on the same many registers.

A transpose of k registers takes k * (k - 1) shuffles piece by piece, and k * log k as a network.
The network is found backwards. Undoing one butterfly on two wanted pieces gives the two registers
that it would need; the step is a good one if each of those draws on only half of the sources.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

from lanefit.ir.values import Value
from lanefit.passes.fit.lanes import Lane, Memory, Want
from lanefit.passes.fit.shuffler import Shuffler
from lanefit.passes.fit.windows import grid_cell
from lanefit.targets.shuffles import Butterfly, Mask, butterfly_masks

Split = tuple[Want, Want, Mask, Mask]  # two registers, and the masks that make the two wants


class Network:
    def __init__(self, shuffler: Shuffler, direct: Callable[[Want], Value]) -> None:
        self._shuffler, self._direct = shuffler, direct
        self._cells: dict[Lane, Hashable] = {}
        self._ranks: dict[Hashable, int] = {}

    def plans(self, wants: Sequence[Want]) -> Iterator[list[Value]]:
        """Transposes want the finest butterfly last, and deinterleaves the coarsest."""
        groups = self._groups(wants)
        if any(len(sources) > 1 and len(group) > 1 for (sources, _), group in groups.items()):
            steps = sorted(self._shuffler.costs.butterflies, key=lambda step: step.unit_bits)
            for order in (steps, steps[::-1]):
                routed = self._route(wants, order)
                yield [routed[want] for want in wants]

    def _cell(self, lane: Lane) -> Hashable:
        """The register that a lane is in, or would be loaded into."""
        if (cell := self._cells.get(lane)) is None:
            assert lane
            source, position = lane
            cell = source
            if isinstance(source, Memory):
                cell = source, grid_cell(source, position, self._shuffler.register_lanes)
            self._cells[lane] = cell
            self._ranks.setdefault(source, len(self._ranks))
        return cell

    def _sources(self, want: Want) -> frozenset[Hashable]:
        return frozenset(self._cell(lane) for lane in want if lane)

    def _order(self, lane: Lane) -> tuple[int, int]:
        assert lane
        return self._ranks[lane[0]], lane[1]

    def _groups(self, wants: Sequence[Want]) -> dict[tuple[frozenset[Hashable], int], list[Want]]:
        groups: dict[tuple[frozenset[Hashable], int], list[Want]] = {}
        for want in dict.fromkeys(wants):
            groups.setdefault((self._sources(want), len(want)), []).append(want)
        return groups

    def _route(self, wants: Sequence[Want], steps: list[Butterfly]) -> dict[Want, Value]:
        routed: dict[Want, Value] = {}
        for (sources, _), group in self._groups(wants).items():
            plans: list[list[Value]] = []
            if len(sources) > 1 and len(group) > 1:
                group.sort(key=lambda want: min(self._order(lane) for lane in want if lane))
                plans += self._one_stage(group, len(sources), steps)
            if len(sources) <= 2 or not plans:
                plans.insert(0, [self._direct(want) for want in group])
            routed.update(zip(group, self._shuffler.cheapest(plans), strict=True))
        return routed

    def _one_stage(
        self, group: list[Want], source_count: int, steps: list[Butterfly]
    ) -> Iterator[list[Value]]:
        nothing = (None,) * len(group[0])
        pairs = list(zip(group[::2], [*group[1::2], nothing], strict=False))
        for step in (*steps, None):
            splits = []
            for pair in pairs:
                split = self._undo(step, *pair) if step else self._halve(*pair)
                if (
                    not split
                    or max(map(len, map(self._sources, split[:2]))) > (source_count + 1) // 2
                ):
                    break
                splits.append(split)
            else:
                inputs = self._route([want for split in splits for want in split[:2]], steps)
                outputs = [
                    self._apply(mask, inputs[low], inputs[high])
                    for low, high, *masks in splits
                    for mask in masks
                ]
                yield outputs[: len(group)]
                return

    def _apply(self, mask: Mask, low: Value, high: Value) -> Value:
        lanes = len(mask)
        want = tuple(None if n < 0 else (high if n >= lanes else low, n % lanes) for n in mask)
        return self._shuffler.shuffle(want)

    def _undo(self, step: Butterfly, first: Want, second: Want) -> Split | None:
        lanes = len(first)
        if not (masks := butterfly_masks(step, lanes, self._shuffler.bits)):
            return None
        inputs: list[Lane] = [None] * (2 * lanes)
        for mask, want in zip(masks, (first, second), strict=True):
            for place, lane in zip(mask, want, strict=True):
                inputs[place] = lane
        return tuple(inputs[:lanes]), tuple(inputs[lanes:]), *masks

    def _halve(self, first: Want, second: Want) -> Split | None:
        """With general shuffles: one register for the lanes of each half of the sources."""
        lanes = len(first)
        needed = sorted({lane for lane in (*first, *second) if lane}, key=self._order)
        cells = list(dict.fromkeys(map(self._cell, needed)))
        if len(cells) <= 2:
            return None
        lower = set(cells[: (len(cells) + 1) // 2])
        halves = [
            [lane for lane in needed if (self._cell(lane) in lower) == side] for side in (1, 0)
        ]
        if max(map(len, halves)) > lanes:
            return None
        low, high = ((*half, *[None] * (lanes - len(half))) for half in halves)
        places = {lane: n for n, lane in enumerate((*low, *high)) if lane}
        one, other = (
            tuple(places[lane] if lane else -1 for lane in want) for want in (first, second)
        )
        return low, high, one, other
