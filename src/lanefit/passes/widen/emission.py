"""Iterations that append a varying number of elements, as when some characters are escaped.

Every store at the cursor becomes a *slot* of one short vector, which is stored compressed. That is
right if, whatever the iteration's tests give, the slots that are filled lie end to end from the
cursor to its next value. The outcomes of the tests are few, so each is tried.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product

from lanefit.analysis.evolution import ITERATION, Polynomial
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.conditions import tests_in, truth_of
from lanefit.passes.widen.folds import Fold
from lanefit.passes.widen.graph import (
    Exit,
    Guard,
    either,
    operands_first,
    sources,
    with_values,
)

_MOST_TESTS, _MOST_STORES, _MOST_SLOTS = 6, 8, 4


def join_appends(body: Body, cursor: Fold) -> None:
    """If it can, makes one store of those at a cursor, which then moves by that store's mask."""
    flat, phi = body.flat, cursor.phi
    accesses = (each for each in flat.events if isinstance(each, Instruction))
    stores = [each for each in accesses if phi in sources([pointer_of(each)])]
    if not 1 < len(stores) <= _MOST_STORES or any(each.op != "store" for each in stores):
        return
    types = {each.operands[0].type for each in stores}
    first, last = flat.events.index(stores[0]), flat.events.index(stores[-1])
    is_simple = len(types) == 1 and (type_ := types.pop()).bits % 8 == 0 and not type_.count
    if not is_simple or any(isinstance(each, Exit) for each in flat.events[first:last]):
        return
    if not (found := _Appends(body, cursor, stores).check()):
        return
    address, step, slots = found
    guards = [either(flat.guards[each] for each in slot) for slot in slots]
    whole = build.from_scalars([_value_of(slot, body) for slot in slots])
    joined = build.store(whole, address, min(each.align for each in stores))
    if len(set(guards)) == 1 and cursor.step:  # a structure, which is kept or dropped as a whole
        flat.guards[joined] = guards[0]
    elif step:
        mask = build.from_scalars([each.value for each in guards])
        flat.guards[joined], cursor.moves, cursor.step = Guard((), mask), mask, step * len(slots)
    else:
        return
    flat.originals[joined] = flat.originals[stores[0]]
    flat.events[last] = joined
    flat.events = [each for each in flat.events if each not in stores]


def _value_of(slot: list[Instruction], body: Body) -> Value:
    value = slot[0].operands[0]
    for store in slot[1:]:
        value = build.select(body.flat.guards[store].value, store.operands[0], value)
    return value


class _Appends:
    def __init__(self, body: Body, cursor: Fold, stores: list[Instruction]) -> None:
        self._body, self._cursor, self._stores = body, cursor, stores
        moving = [each.resolved() for each in (cursor.following, *map(pointer_of, stores))]
        self._conditions = [
            each.resolved() for each in operands_first(moving, self._terms) if each.type is i1
        ]
        guards = (body.flat.guards[each].value for each in stores)
        self._tests = tests_in([*guards, *self._conditions])

    def _terms(self, value: Value) -> list[Value]:
        is_leaf = value.type is i1 or value.op == "load" or self._body.is_invariant(value)
        return [] if is_leaf else [each.resolved() for each in value.operands]

    def _outcomes(self) -> Iterator[tuple[list[Instruction], list[Value]]]:
        """The stores that happen; then their addresses, and last the cursor's next value."""
        for truths in product((False, True), repeat=len(self._tests)):
            known = dict(zip(self._tests, truths, strict=True)).get
            taken = [s for s in self._stores if truth_of(self._body.flat.guards[s].value, known)]
            constants = {x: Number(i1, bool(truth_of(x, known))) for x in self._conditions}
            values = *map(pointer_of, taken), self._cursor.following
            yield taken, with_values(values, dict[Value, Value](constants))

    def check(self) -> tuple[Value, int, list[list[Instruction]]] | None:
        """The address at the cursor, what a whole element moves it by, and each slot's stores."""
        body, evolution, size = self._body, self._body.evolution, self._body.size(self._stores[0])
        if len(self._tests) > _MOST_TESTS:
            return None
        here = evolution.of(self._cursor.phi)
        origins: dict[Polynomial, Value] = {}
        moves, together = set[tuple[int, int | None]](), list[list[Instruction]]()
        for taken, (*pointers, following) in self._outcomes():
            addresses = [body.rely_on(evolution.of(each)) for each in pointers]
            order = sorted(range(len(taken)), key=lambda n: addresses[n].offset)
            if any(
                addresses[n] - rank * size != addresses[order[0]] for rank, n in enumerate(order)
            ):
                return None
            origins |= {addresses[n]: pointers[n] for n in order[:1]}
            moves.add((len(taken), body.rely_on(evolution.of(following) - here).number))
            together.append([taken[n] for n in order])
        if len(origins) != 1 or ITERATION in (origin := next(iter(origins))).atoms:
            return None
        factor = origin.factor_of(min(here.atoms)).number
        if not factor or factor < 0 or any((by or 0) * factor != n * size for n, by in moves):
            return None
        if any(by is None for _, by in moves):
            return None
        slots = _slots(self._stores, together)
        step = 0 if size % factor else size // factor
        return (origins[origin], step, slots) if len(slots) <= _MOST_SLOTS else None


def _slots(stores: list[Instruction], together: list[list[Instruction]]) -> list[list[Instruction]]:
    """Each store takes the first slot after those of the stores that can come before it."""
    places = dict.fromkeys(stores, 0)
    neighbours = dict.fromkeys(pair for taken in together for pair in pairwise(taken))
    for _ in range(_MOST_SLOTS + 1):  # if they never settle, there are too many slots
        for first, second in neighbours:
            places[second] = max(places[second], places[first] + 1)
    return [[x for x in stores if places[x] == n] for n in range(max(places.values()) + 1)]
