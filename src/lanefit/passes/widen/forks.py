"""An access at one of a few addresses becomes one access for each, under its own guard.

LLVM merges the loads of `c ? a[i] : b[i]` into one, and likewise the stores of two branches.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from lanefit.analysis.evolution import ITERATION
from lanefit.analysis.memory import pointer_of
from lanefit.analysis.ranges import signed_range
from lanefit.ir import build
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import Exit, Guard, is_inside, with_values

_DEEPEST = 3  # forks on the way to one address
_MOST_PLACES = 4  # of an index; more are cheaper to gather


class _Fork(NamedTuple):
    """A part of an address is the first of its cases whose test holds, or else the last."""

    part: Value
    cases: list[Value]
    tests: list[Value]


def split_by_pointer(body: Body) -> None:
    def fork_in(pointer: Value) -> _Fork | None:
        """Not between two places of one cursor, which is how that cursor moves."""
        while pointer.op == "getelementptr" and is_inside(pointer):
            pointer = pointer.operands[0].resolved()
        if pointer.op != "select" or body.is_invariant(pointer):
            return None
        evolution, (test, *cases) = body.evolution, map(Value.resolved, pointer.operands)
        one, other = ({*evolution.changing(evolution.of(each))} for each in cases)
        shared = (evolution.atoms[each] for each in one & other)
        is_cursor = any(each.type.is_pointer or each.op == "phi" for each in shared)
        return None if is_cursor else _Fork(pointer, cases, [test])

    _split(body, fork_in)


def split_by_index(body: Body) -> None:
    """As in `pixel[4 * i + (x & 3)]`, or in `out[(x < 0 ? n : 0) + i]`."""
    evolution = body.evolution
    equals = cache(lambda index, case: build.compare("eq", index, case))

    def fork_in(pointer: Value) -> _Fork | None:
        changing = evolution.changing(address := evolution.of(pointer))
        if len(changing) != 1 or ITERATION not in address.atoms:
            return None
        index = evolution.atoms[changing[0]]
        index = index.operands[0].resolved() if index.op in ("zext", "sext") else index
        if not index.type.is_int or index.op == "phi":
            return None
        test, *cases = [each.resolved() for each in index.operands] or [index]
        if index.op == "select" and all(map(body.is_invariant, cases)):
            return _Fork(index, cases, [test])
        low, high = signed_range(index)
        if not 0 < high - low < _MOST_PLACES:
            return None
        cases = [Number(index.type, each) for each in range(low, high + 1)]
        return _Fork(index, cases, [equals(index, each) for each in cases[:-1]])

    _split(body, fork_in)


def _split(body: Body, fork_in: Callable[[Value], _Fork | None]) -> None:
    flat, side = body.flat, cache(Guard.side)  # the fields of one record keep one mask

    def split(event: Instruction | Exit, depth: int) -> Iterator[Instruction | Exit]:
        if isinstance(event, Exit) or event.replacement or event.op not in ("load", "store"):
            yield event
        elif depth and (fork := fork_in(pointer_of(event).resolved())):
            for each in cases_of(event, fork):
                yield from split(each, depth - 1)
        else:
            yield event

    def cases_of(access: Instruction, fork: _Fork) -> list[Instruction]:
        copies, rest = [], flat.guards[access]
        for case, test in zip(fork.cases, [*fork.tests, None], strict=True):
            address = with_values([pointer_of(access)], {fork.part: case})
            copies.append(copy := access.remade(access.type, [*access.operands[:-1], *address]))
            flat.guards[copy] = side(rest, test, taken=True) if test else rest
            flat.originals[copy] = flat.originals[access]
            rest = side(rest, test, taken=False) if test else rest
        if access.op == "load":
            chosen: Value = copies[-1]
            for test, copy in reversed(list(zip(fork.tests, copies, strict=False))):
                chosen = build.select(test, copy, chosen)
            access.replacement = chosen
        return copies

    flat.events = [each for event in flat.events for each in split(event, _DEEPEST)]
