"""One iteration of a loop as a graph of values, in which selects stand for branches.

The graph is made of detached copies, so the loop itself is not touched. An exit does not guard what
follows it: a wide step is only taken once no lane is found to leave.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce

from lanefit.analysis.flow import Loop
from lanefit.ir import build
from lanefit.ir.types import i1
from lanefit.ir.values import Block, Instruction, Number, Value

TRUE, FALSE = Number(i1, 1), Number(i1, 0)


class DeclinedError(Exception):
    """Why a loop stays as it is, worded to follow "not widened: "."""


@dataclass(frozen=True, eq=False)
class _Path:
    """One side of a branch in a block that runs under `before`."""

    before: Guard
    condition: Value
    taken: bool


@dataclass(frozen=True, eq=False)
class Guard:
    """When a block runs: on any of these paths, or always if there are none."""

    paths: tuple[_Path, ...] = ()
    value: Value = TRUE

    def side(self, condition: Value, *, taken: bool) -> Guard:
        literal = condition if taken else negation(condition)
        return Guard((_Path(self, condition, taken),), both(self.value, literal))


ALWAYS = Guard()


def negation(x: Value) -> Value:
    return x.operands[0] if x.op == "xor" and x.operands[1] == TRUE else ~x


def both(first: Value, second: Value) -> Value:
    """`second` may be poison where `first` is false."""
    if TRUE in (first, second):
        return second if first == TRUE else first
    return build.select(first, second, FALSE)


def either(guards: Iterable[Guard]) -> Guard:
    """The two sides of a branch come together as the guard that was before it."""
    waiting, kept = list(dict.fromkeys(guards)), dict[tuple[Guard, Value, bool], Guard]()
    while waiting:
        if (guard := waiting.pop(0)) is ALWAYS:
            return ALWAYS
        for path in guard.paths:
            if kept.pop((path.before, path.condition, not path.taken), None):
                waiting.append(path.before)
            else:
                alone = path.before.side(path.condition, taken=path.taken)
                kept[path.before, path.condition, path.taken] = alone if guard.paths[1:] else guard
    sides = list(kept.values())
    if len(sides) == 1:
        return sides[0]
    value = reduce(lambda x, y: build.select(x, TRUE, y), (each.value for each in sides))
    return Guard(tuple(each.paths[0] for each in sides), value)


@dataclass(frozen=True, eq=False)
class Exit:
    condition: Value  # true to leave
    guard: Guard
    source: Block
    destination: Block


@dataclass
class Flat:
    loop: Loop
    entering: Block
    phis: dict[Value, tuple[Value, Value]] = field(default_factory=dict)  # first, next
    copies: dict[Value, Value] = field(default_factory=dict)
    originals: dict[Value, Instruction] = field(default_factory=dict)  # of the accesses
    events: list[Instruction | Exit] = field(default_factory=list)  # accesses and exits, in order
    guards: dict[Value, Guard] = field(default_factory=dict)  # of what must not be speculated
    latches: list[Block] = field(default_factory=list)

    def own_phis(self) -> list[Value]:
        """Those of the loop's header, in its order: all but the shadows."""
        return [self.copies[phi] for phi in self.loop.header.phis()]

    def has_exit_before(self, position: int) -> bool:
        return any(isinstance(each, Exit) for each in self.events[:position])


def is_inside(value: Value) -> bool:
    """Whether a value belongs to the graph, and not to the code around the loop."""
    return isinstance(value, Instruction) and value.block is None


def sources(roots: Iterable[Value]) -> Iterator[Value]:
    """These values and all of the graph that they are computed from, operands first."""

    def operands_of(value: Value) -> list[Value]:
        return [each.resolved() for each in value.operands] if is_inside(value) else []

    return operands_first((each.resolved() for each in roots), operands_of)


def operands_first(
    roots: Iterable[Value], operands_of: Callable[[Value], Iterable[Value]]
) -> Iterator[Value]:
    """Each value once, after all that it needs. A chain can be longer than Python's stack."""
    seen: set[Value] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        value, is_ready = stack.pop()
        if is_ready:
            yield value
        elif value not in seen:
            seen.add(value)
            stack.append((value, True))
            stack += [(each, False) for each in operands_of(value)][::-1]
