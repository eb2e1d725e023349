"""Counts and extremes that a loop keeps in memory, and updates only in some iterations.

LLVM leaves such a store in the loop, since it may not write what the loop would not. The steps keep
the value in lanes, and write it once at their end if it has changed: then the loop wrote it too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from lanefit.analysis.memory import pointer_of
from lanefit.analysis.ranges import signed_range
from lanefit.ir import build, traits
from lanefit.ir.constants import zero
from lanefit.ir.types import ptr
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.widen.body import Body, Tally
from lanefit.passes.widen.conditions import is_same_condition
from lanefit.passes.widen.graph import ALWAYS, Exit, Guard, sources

_MOST_BINS = 8  # of a histogram; each takes a comparison and an addition


def find_tallies(body: Body) -> None:
    flat, evolution = body.flat, body.evolution
    accesses = [x for x in flat.events if isinstance(x, Instruction) and not x.replacement]
    for store in (each for each in accesses if each.op == "store" and each not in body.tallies):
        value, address = store.operands[0].resolved(), evolution.of(pointer_of(store))
        is_sure = flat.guards[store] is ALWAYS and body.is_invariant(pointer_of(store).resolved())
        if value.type.count or not value.type.bits or is_sure or evolution.step(address):
            continue
        alike = [x for x in accesses if (evolution.of(pointer_of(x)) - address).number is not None]
        others = [x for x in alike if x is not store and _overlap(body, x, store)]
        if not others and not flat.avoided:
            _mirror(body, store)
        elif len(others) == 1 and others[0].op == "load" and value.op == "add":
            _count(body, others[0], store)


def _overlap(body: Body, one: Instruction, other: Instruction) -> bool:
    gap = (body.evolution.of(pointer_of(one)) - body.evolution.of(pointer_of(other))).offset
    return -body.size(one) < gap < body.size(other) or not body.is_invariant(pointer_of(other))


def _count(body: Body, load: Instruction, store: Instruction) -> None:
    """`*p += term`. The steps sum from zero, since `p` may be invalid if no iteration adds."""
    flat, total = body.flat, store.operands[0].resolved()
    terms = [each.resolved() for each in total.operands if each.resolved() is not load]
    is_same_place = body.evolution.of(pointer_of(load)) == body.evolution.of(pointer_of(store))
    if len(terms) != 1 or load in body.hoisted or not is_same_place:
        return
    uses = Counter(x.resolved() for each in sources(_roots(body)) for x in each.operands)
    if uses[load] != 1 or uses[total] != 1 or not (bins := list(_bins(body, store))):
        return
    position = flat.events.index(store)
    flat.events.remove(store)
    for pointer, guard in bins:
        phi, place = build.phi(load.type), store.remade(store.type, [zero(load.type), pointer])
        flat.phis[phi] = zero(load.type), build.select(guard.value, phi + terms[0], phi)
        flat.guards[place], flat.originals[place] = guard, flat.originals[store]
        flat.events.insert(position, place)
        body.tallies[place] = Tally(phi, is_added=True)
    flat.events.remove(load)


def _roots(body: Body) -> Iterator[Value]:
    flat = body.flat
    for event in flat.events:
        yield event.condition if isinstance(event, Exit) else event
    yield from (following for _, following in flat.phis.values())
    yield from (*(each.value for each in flat.guards.values()), *flat.doubts.values())


def _bins(body: Body, store: Instruction) -> Iterator[tuple[Value, Guard]]:
    """Each place that a store may go to, and when it does; nothing if there are many."""
    evolution, pointer, guard = body.evolution, pointer_of(store), body.flat.guards[store]
    if body.is_invariant(pointer.resolved()):
        yield pointer, guard
        return
    address = evolution.of(pointer)
    if len(changing := evolution.changing(address)) != 1 or address.premises:
        return
    index, stride = evolution.atoms[changing[0]], address.factor_of(changing[0]).number
    base = address.without(changing)
    if not (index.type.is_int and stride and abs(stride) >= body.size(store)):
        return
    low, high = signed_range(index)
    if high - low < _MOST_BINS and evolution.step(base) == 0:
        for number in range(low, high + 1):
            place = evolution.evaluate(base + number * stride, ptr, evolution.atoms.__getitem__)
            yield place, guard.side(build.compare("eq", index, number), taken=True)


def _mirror(body: Body, store: Instruction) -> None:
    """`if (x > *p) *p = x`, for which LLVM keeps what is in memory in a phi as well."""
    flat, pointer = body.flat, pointer_of(store)
    if not body.is_invariant(pointer.resolved()):
        return
    for original, phi in zip(flat.loop.header.phis(), flat.own_phis, strict=True):
        edges = zip(original.operands, original.incoming, strict=True)
        is_loaded = all(
            _is_load(body, *edge, pointer) for edge in edges if edge[1] not in flat.loop
        )
        if is_loaded and phi.type is store.operands[0].type and _is_stored(body, phi, store):
            held = build.load(phi.type, pointer, store.align)
            flat.guards[held], flat.originals[held] = ALWAYS, flat.originals[store]
            body.hoist(held, is_late=False)
            bits = build.as_integers(held), build.as_integers(flat.phis[phi][0])
            body.requirements.append(build.compare("eq", *bits))
            body.tallies[store] = Tally(phi, is_added=False)
            return


def _is_load(body: Body, value: Value, block: Block, pointer: Value) -> bool:
    """Whether a block has just loaded a value from a place, which can therefore be read."""
    if not (isinstance(value, Instruction) and value.op == "load" and value.block is block):
        return False
    later = block.instructions[block.instructions.index(value) :]
    is_there = body.evolution.of(value.operands[0]) == body.evolution.of(pointer)
    return is_there and not any(map(traits.may_write, later))


def _is_stored(body: Body, phi: Value, store: Instruction) -> bool:
    """Whether a phi takes what is stored, and keeps its value in the other iterations."""
    following, value = body.flat.phis[phi][1].resolved(), store.operands[0].resolved()
    test = body.flat.guards[store].value.resolved()
    if following.op == "select":
        condition, *arms = (each.resolved() for each in following.operands)
        if arms == [phi, value]:
            return test.op == "xor" and list(test.operands) == [condition, Number(test.type, 1)]
        return arms == [value, phi] and is_same_condition(condition, test)
    return False
