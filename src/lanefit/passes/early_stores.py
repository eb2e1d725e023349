"""Moves each store up to where its value is made.

That frees a register sooner, and spreads the stores among the loads. A Zen core runs a loop that
is bound by memory a fifth slower when its stores come in a burst.
"""

from collections.abc import Mapping, Sequence

from lanefit.analysis.memory import Access
from lanefit.ir import traits
from lanefit.ir.values import Instruction, Value

_MOST_LOADS_PASSED = 32  # which keeps the search linear


def with_early_stores(
    order: Sequence[Instruction], accesses: Mapping[Instruction, Access | None]
) -> list[Instruction]:
    """Writes keep their order. A store takes the steps of its address along."""
    places: dict[Value, int] = {inst: n for n, inst in enumerate(order)}
    loads: list[tuple[int, Access]] = []
    last_effect = 0
    for position, inst in enumerate(order):
        access = accesses.get(inst)
        if inst.op == "load" and access and not access.writes:
            loads.append((position, access))
        elif inst.op == "store" and access and inst.operands[0].type.count:
            moved: list[Value] = [inst]
            step = inst.operands[1]
            while step.op == "getelementptr" and places.get(step, 0) > last_effect:
                moved.append(step)
                step = step.operands[0]
            needed = {each for user in moved for each in user.operands}.difference(moved)
            earliest = max(last_effect, *(places.get(each, 0) for each in needed))
            for passed, (place, load) in enumerate(reversed(loads)):
                if place <= earliest or passed == _MOST_LOADS_PASSED or access.overlaps(load):
                    earliest = max(earliest, place)
                    break
            for each in moved:
                places[each] = min(places[each], earliest)
            last_effect = earliest
        elif inst.op != "#dbg" and not traits.is_pure(inst):
            last_effect = position
    return sorted(order, key=places.__getitem__)
