"""Accesses at an address that a select chooses become one access under each side of it.

LLVM merges the loads of `c ? a[i] : b[i]` into one, and likewise the stores of two branches.
"""

from collections.abc import Iterator
from functools import cache

from lanefit.analysis.memory import pointer_of
from lanefit.ir import build
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import Exit, Guard, is_inside, with_values

_DEEPEST = 3  # selects on the way to one address


def split_chosen_accesses(body: Body) -> None:
    flat, side = body.flat, cache(Guard.side)  # the fields of one record keep one mask

    def split(event: Instruction | Exit, depth: int) -> Iterator[Instruction | Exit]:
        if isinstance(event, Exit) or not (depth and (choice := _choice_behind(event, body))):
            yield event
            return
        condition, *pointers = (each.resolved() for each in choice.operands)
        halves = []
        for pointer, taken in zip(pointers, (True, False), strict=True):
            address = with_values([pointer_of(event)], {choice: pointer})
            halves.append(half := event.remade(event.type, [*event.operands[:-1], *address]))
            flat.guards[half] = side(flat.guards[event], condition, taken=taken)
            flat.originals[half] = flat.originals[event]
            yield from split(half, depth - 1)
        if event.op == "load":
            event.replacement = build.select(condition, *halves)

    flat.events = [each for event in flat.events for each in split(event, _DEEPEST)]


def _choice_behind(access: Instruction, body: Body) -> Value | None:
    """Not one between two places of one cursor, which is how that cursor moves."""
    pointer, evolution = pointer_of(access).resolved(), body.evolution
    while pointer.op == "getelementptr" and is_inside(pointer):
        pointer = pointer.operands[0].resolved()
    if access.op not in ("load", "store") or pointer.op != "select" or body.is_invariant(pointer):
        return None
    one, other = ({*evolution.changing(evolution.of(x))} for x in pointer.operands[1:])
    shared = (evolution.atoms[each] for each in one & other)
    return None if any(each.type.is_pointer or each.op == "phi" for each in shared) else pointer
