"""One iteration of a loop as a graph of values, in which selects stand for branches.

The graph is made of detached copies, so the loop itself is not touched. An exit does not guard what
follows it: a wide step is only taken once no lane is found to leave.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeVar

from lanefit.analysis.flow import Loop
from lanefit.ir import build
from lanefit.ir.constants import number
from lanefit.ir.types import i1
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.normalize.folding import folded

Node = TypeVar("Node")
TRUE, FALSE = Number(i1, 1), Number(i1, 0)
LIFETIME = ("llvm.lifetime.start", "llvm.lifetime.end")
NEST, RESULT = "nest", "result"  # operations that only this graph has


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


def merged(arrivals: dict[Guard, Value]) -> Value:
    """What a phi is, given its value under each guard. The selects nest as the branches do.

    So each tests one condition, and no mask is needed for the whole of a path.
    """
    values, branches = dict(arrivals), dict[Guard, tuple[Value, dict[bool, Value]]]()
    for guard in reversed(list(operands_first(arrivals, lambda x: (p.before for p in x.paths)))):
        if guard not in values:
            condition, sides = branches[guard]
            values[guard] = _chosen(condition, sides.get(True), sides.get(False))
        for path in guard.paths:
            _, sides = branches.setdefault(path.before, (path.condition, {}))
            sides[path.taken] = values[guard]
    return values[ALWAYS]


def _chosen(condition: Value, chosen: Value | None, otherwise: Value | None) -> Value:
    """The branches of `a && b` and of `a || b` make one select."""
    if not (chosen and otherwise) or chosen == otherwise:
        return chosen or otherwise or FALSE
    for inner, other, taken in ((chosen, otherwise, True), (otherwise, chosen, False)):
        if inner.op == "select" and is_inside(inner) and other in inner.operands[1:]:
            test, first, second = inner.operands
            test, rare = (test, first) if second == other else (negation(test), second)
            condition = both(condition if taken else negation(condition), test)
            chosen, otherwise = rare, other
            break
    return build.select(condition, chosen, otherwise)


@dataclass(frozen=True, eq=False)
class Exit:
    condition: Value  # true to leave
    guard: Guard
    source: Block
    destination: Block


class Nest:
    """An inner loop. The guards within it count from its header.

    In the outer loop's graph it is one node, and each value that is used after it a `RESULT`.
    """

    def __init__(self, loop: Loop, guard: Guard) -> None:
        self.loop, self.guard, self.node = loop, guard, Instruction(NEST, i1, [guard.value])
        self.phis: dict[Value, tuple[Value, Value]] = {}  # first, next
        self.results: dict[Value, Value] = {}  # by the value that each has in the last iteration
        self.pinned: list[Instruction] = []  # what must not be done outside it: loads, for one
        self.stores: list[Instruction] = []  # down columns
        self.doubts: list[Value] = []
        self.goes_on: Value = FALSE  # whether an iteration is followed by another
        self.trip: Value = FALSE  # the phi that counts its iterations
        self.members: set[Value] = set()  # the values that are computed within it
        self.diverges = self.is_steered_by_loads = False
        self.most_trips = 0  # if set, a longer run is left to the scalar loop

    def add_phi(self, phi: Value, start: Value, following: Value) -> None:
        self.phis[phi] = start, following
        self.node.operands += start, following

    def result(self, value: Value) -> Value:
        if not is_inside(value):
            return value
        if value not in self.results:
            self.results[value] = Instruction(RESULT, value.type, [self.node, value])
        return self.results[value]

    def outputs(self) -> list[Value]:
        """What each of its iterations must compute, and the first values of its phis."""
        ends = (each for pair in self.phis.values() for each in pair)
        needed = self.goes_on, *ends, *self.results, *self.doubts, *self.stores
        return [each.resolved() for each in needed]


@dataclass
class Flat:
    loop: Loop
    entering: Block
    avoided: Collection[Block]  # left to the scalar loop
    turns: int  # iterations of the loop that make one here
    stand_ins: dict[Value, list[Instruction]]  # what is done instead of an instruction
    own_phis: list[Value] = field(default_factory=list)  # the header's, in its order; no shadows
    phis: dict[Value, tuple[Value, Value]] = field(default_factory=dict)  # first, next
    copies: dict[Value, Value] = field(default_factory=dict)
    originals: dict[Value, Instruction] = field(default_factory=dict)  # of the accesses
    events: list[Instruction | Exit] = field(default_factory=list)  # accesses and exits, in order
    guards: dict[Value, Guard] = field(default_factory=dict)  # of what must not be speculated
    latches: list[Block] = field(default_factory=list)
    doubts: dict[Value, Value] = field(default_factory=dict)  # when each of these values is wrong
    lifetimes: dict[Value, list[tuple[str, Guard]]] = field(default_factory=dict)  # by stack slot
    is_unrolled: bool = False  # its inner loops are written out
    nests: dict[Value, Nest] = field(default_factory=dict)  # by node, inner ones first

    @property
    def has_columns(self) -> bool:
        return any(each.stores for each in self.nests.values())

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


def with_values(roots: Sequence[Value], given: dict[Value, Value]) -> list[Value]:
    """Copies of the roots in which some values are as given, with what that settles folded."""
    copies = dict(given)
    for value in sources(roots):
        operands = [each.resolved() for each in value.operands] if is_inside(value) else []
        if value not in copies and not copies.keys().isdisjoint(operands):
            assert isinstance(value, Instruction)
            copy = value.remade(value.type, (copies.get(each, each) for each in operands))
            is_known = copy.op == "select" and isinstance(copy.operands[0], Number)
            chosen = copy.operands[1 if number(copy.operands[0]) else 2] if is_known else copy
            copies[value] = folded(copy) or chosen
    return [copies.get(each.resolved(), each.resolved()) for each in roots]


def operands_first(
    roots: Iterable[Node], operands_of: Callable[[Node], Iterable[Node]]
) -> Iterator[Node]:
    """Each value once, after all that it needs. A chain can be longer than Python's stack."""
    seen: set[Node] = set()
    users: list[Node] = []
    waiting = [iter(list(roots))]  # the roots, and then the operands of each of those users
    while waiting:
        for value in waiting[-1]:
            if value not in seen:
                seen.add(value)
                users.append(value)
                waiting.append(iter(list(operands_of(value))))
                break
        else:
            waiting.pop()
            if users:
                yield users.pop()
