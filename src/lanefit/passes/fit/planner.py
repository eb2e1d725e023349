"""The one planner of permutations: from wanted pieces to the cheapest instructions it can find."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import chain, zip_longest
from math import inf

from lanefit.ir import build
from lanefit.ir.constants import poison, vector_of
from lanefit.ir.edit import is_detached
from lanefit.ir.types import Type
from lanefit.ir.values import Constant, Value
from lanefit.passes.fit import recipes, windows
from lanefit.passes.fit.lanes import Lane, Memory, Source, Want, sources_of
from lanefit.passes.fit.networks import Network
from lanefit.passes.fit.shuffler import Shuffler
from lanefit.passes.layout.layout import Policy


class Planner:
    """Serves one element type within one block."""

    def __init__(self, shuffler: Shuffler) -> None:
        self.shuffler = shuffler
        self._planned: dict[Want, Value] = {}
        self._direct_plans: dict[Want, Value] = {}
        # The steps that were planned from each source; None if they are not known.
        self._steps_from: dict[Source, list[list[Value]] | None] = {}

    def plan(self, wants: Sequence[Want]) -> list[Value]:
        """Detached values for the wants, planned together so that they share steps."""
        hard: dict[Want, tuple[Want, dict[int, Value]]] = {}
        for want in wants:
            if want not in self._planned:
                if simple := self._simple(want):
                    self._planned[want] = simple
                else:
                    hard[want] = self._without_scalars(want)
        cores = self._recalled([core for core, _ in hard.values()]) if hard else []
        for (want, (_, scalars)), core in zip(hard.items(), cores, strict=True):
            self._planned[want] = core
            for place, scalar in scalars.items():
                self._planned[want] = build.insert(self._planned[want], scalar, place)
        return [self._planned[want] for want in wants]

    def _simple(self, want: Want) -> Value | None:
        if len(want) == 1:
            return self._scalar(want[0])
        distinct = set(want) - {None}
        if len(distinct) == 1 and (want.count(None) < len(want) - 1 or _is_constant(*distinct)):
            lane = distinct.pop()
            assert lane
            if isinstance(lane[0], Memory) and self.shuffler.costs.free_lane_splats:
                return windows.on_grid(self.shuffler, want)
            if isinstance(lane[0], Memory) or not lane[0].type.count:
                return self._splat(self._scalar(lane), len(want))
        return windows.exact_load(self.shuffler, want)

    def _scalar(self, lane: Lane) -> Value:
        if not lane:
            return poison(self.shuffler.element)
        source, index = lane
        if isinstance(source, Memory):
            return source.window(source.element, index)
        return build.extract(source, index) if source.type.count else source

    def _splat(self, scalar: Value, count: int) -> Value:
        if isinstance(scalar, Constant):
            return vector_of([scalar] * count)
        first = self.shuffler.step(build.subvector(scalar, 0, count), 0)
        return self.shuffler.step(build.shuffle(first, [0] * count), 1)

    def _without_scalars(self, want: Want) -> tuple[Want, dict[int, Value]]:
        """Constants become one more source and repeated scalars a splat; the rest are inserted."""
        places: dict[Value, list[int]] = {}
        for place, lane in enumerate(want):
            if lane and isinstance(lane[0], Value) and not lane[0].type.count:
                places.setdefault(lane[0], []).append(place)
        if not places:
            return want, {}
        known = {n: each for each in places if isinstance(each, Constant) for n in places[each]}
        filler = next(iter(known.values()), poison(self.shuffler.element))
        constants = vector_of([known.get(n, filler) for n in range(len(want))])
        lanes, inserts = list(want), {}
        for scalar, own in places.items():
            if isinstance(scalar, Constant) or len(own) > 2:
                source = (
                    constants if isinstance(scalar, Constant) else self._splat(scalar, len(want))
                )
                for place in own:
                    lanes[place] = source, place
            else:
                for place in own:
                    lanes[place], inserts[place] = None, scalar
        return tuple(lanes), dict(sorted(inserts.items()))

    def _recalled(self, wants: list[Want]) -> list[Value]:
        """While nothing that was made of the sources is in the function, only the shape counts."""
        shuffler, sources = self.shuffler, sources_of(chain.from_iterable(wants))
        if not all(map(self._is_unused, sources)):
            self._steps_from |= dict.fromkeys(sources)
            return self._permute(wants)
        stand_ins = {source: recipes.stand_in(source, n) for n, source in enumerate(sources)}
        shape = tuple(tuple([x and (stand_ins[x[0]], x[1]) for x in want]) for want in wants)
        recipe = _recipe(shuffler.policy, shuffler.element, shuffler.bits, shape)
        plan, steps = recipe.follow({stand_ins[each]: each for each in sources}, shuffler)
        for source in sources:
            self._steps_from[source] = [*(self._steps_from.get(source) or ()), steps]
        return plan

    def _is_unused(self, source: Source) -> bool:
        plans = self._steps_from.get(source, [])
        if plans is None or not all(map(is_detached, chain.from_iterable(plans))):
            self._steps_from[source] = None
            return False
        return not (source.is_loaded if isinstance(source, Memory) else is_detached(source))

    def _permute(self, wants: list[Want]) -> list[Value]:
        shuffler = self.shuffler
        if plan := self._one_by_one(wants, self._direct, len(wants) if len(wants) > 1 else inf):
            return plan
        networks = list(Network(shuffler, self._direct).plans(wants))
        if not any(map(_reads_memory, wants)) and (moved := self._moved_first(wants)):
            networks.append(moved)
        if not any(map(_reads_memory, wants)) and (in_blocks := self._blocks_last(wants)):
            networks.append(in_blocks)
        limit = min(map(shuffler.cost, networks), default=inf)
        plans = [self._one_by_one(wants, self._direct, limit)]
        if any(map(_reads_memory, wants)):
            plans.append(self._one_by_one(wants, partial(windows.on_grid, shuffler), limit))
        best = shuffler.cheapest([*filter(None, plans), *networks])
        if joined := windows.with_blocks_in_place(shuffler, wants):
            # A near tie goes to the plan whose loads do the work of the scarcer shuffle unit.
            limit = shuffler.cost(best) + 0.1 * len(wants)
            for plan in Network(shuffler, self._direct).plans(joined):
                if shuffler.cost(plan) < limit:
                    best, limit = plan, shuffler.cost(plan)
        return best

    def _one_by_one(
        self, wants: list[Want], way: Callable[[Want], Value], limit: float
    ) -> list[Value] | None:
        """Gives up once the plan costs more than `limit`, as most of a transpose's would."""
        plan: list[Value] = []
        while len(plan) < len(wants):
            plan += map(way, wants[len(plan) : len(plan) * 3 // 2 + 1])
            if self.shuffler.cost(plan) > limit:
                return None
        return plan

    def _moved_first(self, wants: list[Want]) -> list[Value] | None:
        """Where no two wants need one source at the same place, one shuffle of it serves them all.

        Interleaving three registers then takes three shuffles and some blends, instead of nine.
        """
        moves: dict[Source, dict[int, Lane]] = {}
        for want in wants:
            for place, lane in enumerate(want):
                if lane and moves.setdefault(lane[0], {}).setdefault(place, lane) != lane:
                    return None
        length, shuffler = max(map(len, wants)), self.shuffler
        moved = {
            source: shuffler.shuffle(tuple(map(lanes.get, range(length))))
            for source, lanes in moves.items()
        }
        return [
            shuffler.merged(tuple(lane and (moved[lane[0]], n) for n, lane in enumerate(want)))
            for want in wants
        ]

    def _blocks_last(self, wants: list[Want]) -> list[Value] | None:
        """Where each wanted block draws on one block of its sources, it can be made there.

        Whole blocks then go to their places. Interleaving is like that.
        """
        size, length = self.shuffler.block_lanes, len(wants[0])
        if not 0 < size < length or any(len(want) != length for want in wants):
            return None
        made_in: list[dict[Want, int]] = [{} for _ in range(length // size)]  # by source block
        routes, moves = [], False
        for want in wants:
            for start in range(0, length, size):
                block = want[start : start + size]
                home, *others = {lane[1] // size for lane in block if lane} or {start // size}
                if others or home >= len(made_in):
                    return None
                routes.append((made_in[home].setdefault(block, len(made_in[home])), home * size))
                moves |= home != start // size
        layers = list(zip_longest(*made_in, fillvalue=(None,) * size))
        if not moves or len(layers) > len(wants):
            return None
        registers = self._permute([sum(blocks, ()) for blocks in layers])
        lanes = [(registers[layer], start + n) for layer, start in routes for n in range(size)]
        return [
            self.shuffler.merged(tuple(lanes[n : n + length])) for n in range(0, len(lanes), length)
        ]

    def _direct(self, want: Want) -> Value:
        if want not in self._direct_plans:
            shuffler = self.shuffler
            if not _reads_memory(want):
                plan = shuffler.from_registers(want)
            elif not (plan := windows.exact_load(shuffler, want)):  # type: ignore[assignment]
                plan = shuffler.good_enough(windows.ways_to_read(shuffler, want))
            self._direct_plans[want] = plan
        return self._direct_plans[want]


@lru_cache(maxsize=1 << 9)
def _recipe(policy: Policy, element: Type, bits: int, wants: tuple[Want, ...]) -> recipes.Recipe:
    planner = Planner(Shuffler(policy, element, bits))
    return recipes.Recipe(planner._permute(list(wants)), planner.shuffler)


def _reads_memory(want: Want) -> bool:
    return any(isinstance(source, Memory) for source in sources_of(want))


def _is_constant(lane: Lane) -> bool:
    return bool(lane) and isinstance(lane and lane[0], Constant)
