"""Sorts a loop's exits into those that can be counted and those that depend on data."""

from collections.abc import Iterator
from dataclasses import replace

from lanefit.analysis.evolution import ITERATION
from lanefit.analysis.induction import INVERSE, MIRRORED
from lanefit.ir.types import ptr
from lanefit.ir.values import Value
from lanefit.passes.widen.body import Body, Bound
from lanefit.passes.widen.graph import ALWAYS, FALSE, TRUE, Exit, both, negation, sources


def read_exit(body: Body, exit_: Exit) -> None:
    if exit_.guard is not ALWAYS:
        body.exits.append(both(exit_.guard.value, exit_.condition))
        return
    tests, earlier = list(alternatives(exit_.condition, True)), len(body.bounds)
    for condition, leaves_if in tests:
        leaves = condition if leaves_if else negation(condition)
        if body.is_invariant(condition):
            body.steady_exits.append(leaves)
            body.requirements.append(negation(leaves))
        elif bound := bound_while(body, condition, holds=not leaves_if):
            flat = body.flat
            is_last = flat.latches == [exit_.source] and flat.events[-1] is exit_
            is_last &= (is_final := exit_.destination not in flat.loop)
            # Where two counters meet, the sum of their ways may wrap in the very last iteration.
            is_last &= any(
                body.evolution.step(body.evolution.of(x)) == 0 for x in condition.operands
            )
            body.bounds.append(
                replace(bound, last_exit=exit_ if is_last else None, is_final=is_final)
            )
        else:
            body.exits.append(leaves)
    if len(body.bounds) == earlier + len(tests):
        body.counted.add(exit_)


def alternatives(condition: Value, wanted: bool) -> Iterator[tuple[Value, bool]]:
    """Conditions, each with a truth value, of which any gives this one the wanted value."""
    waiting, seen = [(condition, wanted)], set[tuple[Value, bool]]()
    while waiting:  # a switch makes a chain that is longer than Python's stack
        if (pair := waiting.pop()) in seen:
            continue
        seen.add(pair)
        condition, wanted = pair
        operands, settling = condition.operands, TRUE if wanted else FALSE
        if condition.op == "xor" and operands[1] == TRUE:
            waiting.append((operands[0], not wanted))
        elif condition.op == ("or" if wanted else "and") or (
            condition.op == "select" and operands[1 if wanted else 2] == settling
        ):
            waiting += [(each, wanted) for each in operands[::-1] if each != settling]
        else:
            yield pair


def bound_while(body: Body, test: Value, *, holds: bool) -> Bound | None:
    """The bound that keeps a comparison of a counter with an invariant as it is."""
    evolution, type_ = body.evolution, test.operands[0].type if test.op == "icmp" else None
    if type_ is None or type_.count or (type_.is_pointer and type_ is not ptr):
        return None
    bits = type_.bits or evolution.index_type.bits
    if not 1 < bits <= evolution.index_type.bits or _needs_a_late_load(body, test):
        return None
    sign, relation = test.predicate[:-2], test.predicate[-2:]
    relation = relation if holds else INVERSE[relation]
    moving, limit = map(evolution.of, test.operands)
    if evolution.step(moving) == 0:
        moving, limit, relation = limit, moving, MIRRORED[relation]
    elif _approach(evolution.step(moving), evolution.step(limit), relation):
        start = limit.without([ITERATION])
        moving, limit = moving - (limit - start), start
    step = evolution.step(moving)
    if not step or abs(step) >> bits - 1 or evolution.step(limit) != 0 or relation == "eq":
        return None
    return Bound(sign + relation, body.rely_on(moving), body.rely_on(limit), bits)


def _approach(step: int | None, other: int | None, relation: str) -> bool:
    """Whether two counters head for each other, as those that reverse an array do."""
    return bool(step and other and step * other < 0 and relation[0] == ("l" if step > 0 else "g"))


def _needs_a_late_load(body: Body, value: Value) -> bool:
    """Such a load is only known to be safe once the iterations are counted."""
    return any(body.hoisted.values()) and any(map(body.hoisted.get, sources([value])))
