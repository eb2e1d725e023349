"""Variables that a loop keeps in memory become phis, and are stored once, after the steps.

In `*w->next++ = byte`, LLVM must load and store `w->next` each time, since the byte might land on
it. The tests for overlap rule that out. An append to a vector is the same, with a detour to grow.
"""

from lanefit.analysis.evolution import Polynomial
from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build
from lanefit.ir.types import ptr
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body, Tally
from lanefit.passes.widen.graph import ALWAYS, is_inside


def promote_fields(body: Body) -> None:
    """Call this before any load is hoisted."""
    flat, places = body.flat, dict[Polynomial, list[Instruction]]()
    for access in (each for each in flat.events if isinstance(each, Instruction)):
        if (pointer := pointer_of(access)).type is ptr and not is_inside(pointer):
            places.setdefault(body.evolution.of(pointer), []).append(access)
    for accesses in places.values():
        type_, *others = {accessed_value(each).type for each in accesses}
        operations = {each.op for each in accesses}
        is_scalar = type_ is ptr or (type_.bits and not type_.count)
        if others or not is_scalar or all(flat.guards[each] is not ALWAYS for each in accesses):
            continue
        if operations == {"load", "store"}:
            _store_after_steps(body, accesses, _phi_for(body, accesses))
        elif operations == {"store"} and (phi := _phi_with_the_value(body, accesses[-1])):
            _store_after_steps(body, accesses, phi)
    flat.phis.update({x: (start, y.resolved()) for x, (start, y) in flat.phis.items()})


def _phi_for(body: Body, accesses: list[Instruction]) -> Value:
    flat = body.flat
    sure = next(each for each in accesses if flat.guards[each] is ALWAYS)
    start = build.load(accessed_value(sure).type, pointer_of(sure), sure.align)
    flat.guards[start], flat.originals[start] = ALWAYS, flat.originals[sure]
    body.hoist(start, is_late=False)
    body.needs_a_whole_iteration |= flat.has_exit_before(flat.events.index(sure))
    phi: Value = build.phi(start.type)
    value = phi
    for access in accesses:
        if access.op == "load":
            access.replacement = value
        elif (guard := flat.guards[access]) is ALWAYS:
            value = access.operands[0]
        else:
            value = build.select(guard.value, access.operands[0], value)
    flat.phis[phi] = start, value
    return phi


def _phi_with_the_value(body: Body, last: Instruction) -> Value | None:
    """Only if an exit comes first. Otherwise the scalar loop's next iteration makes the store."""
    flat, value = body.flat, last.operands[0].resolved()
    if flat.guards[last] is not ALWAYS or not flat.has_exit_before(flat.events.index(last)):
        return None
    return next((phi for phi, ends in flat.phis.items() if ends[1].resolved() is value), None)


def _store_after_steps(body: Body, accesses: list[Instruction], phi: Value) -> None:
    """One store stays among the events, so that other streams are tested against its place."""
    flat, stores = body.flat, [each for each in accesses if each.op == "store"]
    kept = next((each for each in stores if flat.guards[each] is ALWAYS), stores[0])
    flat.events = [each for each in flat.events if each is kept or each not in accesses]
    body.tallies[kept] = Tally(phi, is_added=False)
