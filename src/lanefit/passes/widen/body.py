"""What is known of a loop that can be widened. The other modules of this package fill it in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lanefit.analysis.dependence import Span
from lanefit.analysis.evolution import ITERATION, Evolution, Polynomial, Premise
from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import traits
from lanefit.ir.constants import number, signed_number
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.graph import (
    ALWAYS,
    RESULT,
    Exit,
    Flat,
    Guard,
    Nest,
    is_inside,
    operands_first,
)
from lanefit.targets.target import Target

if TYPE_CHECKING:
    from lanefit.passes.widen.carried import Carried

UNLIMITED = 1 << 30
_LONGEST_UNROLLED = 64  # iterations


@dataclass(frozen=True)
class Bound:
    """A test that can be counted: the steps go on while `moving relation limit`."""

    relation: str
    moving: Polynomial
    limit: Polynomial
    bits: int
    last_exit: Exit | None = None  # the exit that it stands for, if that ends the iteration
    is_final: bool = True  # or else a detour may move it, or an index go round

    @property
    def is_last(self) -> bool:
        return self.last_exit is not None


@dataclass(eq=False)
class Access:
    inst: Instruction
    span: Span  # from its stream's origin
    guard: Guard
    order: int

    @property
    def writes(self) -> bool:
        return self.inst.op in traits.WRITES


@dataclass(eq=False)
class Stream:
    """Accesses whose addresses differ by constants."""

    origin: Polynomial  # in the first iteration
    stride: int  # bytes an iteration; with a cursor, the most
    cursor: Value | None = None
    accesses: list[Access] = field(default_factory=list)
    period: int = 1  # iterations that share each stride
    # The bytes from one row to the next, if they lie apart. The stride is then a row's length.
    pitch: Polynomial | None = None
    sweep: Value | None = None  # the bytes from an inner loop's first access to its last
    is_read_ahead: bool = False  # it is read beyond what the loop is known to touch

    @property
    def span(self) -> Span:
        return span_of(self.accesses)

    @property
    def writes(self) -> bool:
        return any(each.writes for each in self.accesses)

    @property
    def certain(self) -> list[Access]:
        """Those that happen in every iteration."""
        plain = (each for each in self.accesses if each.inst.op in ("load", "store"))
        return [each for each in plain if each.guard is ALWAYS]


def span_of(accesses: list[Access]) -> Span:
    return Span(min(a.span.start for a in accesses), max(a.span.end for a in accesses))


@dataclass(frozen=True)
class Window:
    """Where a load or store of the graph lies. It stands for some accesses of one stream."""

    stream: Stream
    offset: int
    guard: Value | None = None  # one bit for an iteration, or one for each lane
    always_stores: bool = False  # at a cursor, even where that does not move


@dataclass(frozen=True)
class Table:
    """Memory that a lookup reads: `count` entries, `stride` bytes apart."""

    stream: Stream
    count: int
    stride: int
    index: Value
    is_readable: bool  # or else that is tested before the first step


@dataclass(frozen=True)
class Tally:
    """A phi that stands for a place in memory, or for what is to be added to it."""

    phi: Value
    is_added: bool


@dataclass(frozen=True)
class Check:
    """Two streams that must be found apart at run time."""

    written: Stream
    other: Stream
    width_in_place: int = 0  # how many iterations can go at once if they have one origin
    may_trail: bool = False  # the stores are slower than the loads, and come after them


class Body:
    def __init__(self, function: Function, target: Target, flat: Flat) -> None:
        self.function, self.target, self.flat = function, target, flat
        self.layout = function.data_layout
        self.module = function.module  # that the steps are written into
        self.hoisted: dict[Value, bool] = {}  # invariant loads, and whether an exit precedes each
        # What may be wrong must not be computed ahead of its test.
        doubtful = (*flat.doubts, *(each for nest in flat.nests.values() for each in nest.pinned))
        self._is_invariant: dict[Value, bool] = dict.fromkeys(doubtful, False)
        self.evolution = Evolution(self.layout, flat.phis, self.is_invariant)
        self.bounds: list[Bound] = []
        self.counted: set[Exit] = set()  # the exits that are nothing but bounds
        self.exits: list[Value] = []  # conditions that depend on data
        self.doubts: list[Value] = []  # others under which the scalar loop must take over
        self.steady_exits: list[Value] = []  # invariant ones, in order
        self.requirements: list[Value] = []  # invariant conditions that must hold
        self.premises: set[Premise] = set()
        self.streams: list[Stream] = []
        self.windows: dict[Value, Window] = {}
        self.tables: dict[Value, Table] = {}
        self.gathers: dict[Value, Polynomial] = {}
        self.watched: dict[Value, list[Stream]] = {}  # the stores that each gather may meet
        self.columns: dict[Value, Polynomial] = {}  # the addresses of the inner loops' stores
        self.pitches: dict[Polynomial, int] = {}  # of their rows, each with the size of an element
        self.early: set[Stream] = set()  # those that store ahead of the inner loops
        self.uniform: set[Value] = set()  # values of inner loops that are the same in all lanes
        self.stores: list[Instruction] = []
        self.tallies: dict[Instruction, Tally] = {}  # by a store that is done after the steps
        self.apart: set[Value] = set()  # reductions that each iteration computes by itself
        self.carried: dict[Value, Carried] = {}  # by phi
        self.checks: list[Check] = []
        self.most_iterations = UNLIMITED  # in one step, for the sake of dependences
        self.period = 1  # every step starts on a multiple of it
        self.remainders: dict[Value, list[int]] = {}  # values that repeat within the period
        self.overwrites_input = False
        self.leaves_last = False  # the scalar loop must run again after the steps
        self.has_borders = False  # its first iterations are unlike the others
        self.needs_a_whole_iteration = False  # which shows that what the entry loads is there
        self.fills_gaps = False  # a step reads up to where the iteration after it does
        self.rings: list[Value] = []  # where indices wrap, which the scalar loop does for them
        self.is_ranking = False  # a step gives up where an element would change the best ones
        self.may_skip = False  # a step may branch around its guarded stores

    def is_invariant(self, value: Value) -> bool:
        known = self._is_invariant

        def unknown_operands(each: Value) -> Iterable[Value]:
            is_open = each not in known and is_inside(each) and can_hoist(each)
            return [operand.resolved() for operand in each.operands] if is_open else ()

        if value not in known:
            for each in operands_first([value], unknown_operands):
                if each not in known:
                    known[each] = not is_inside(each) or (
                        can_hoist(each) and all(known[x.resolved()] for x in each.operands)
                    )
        return known[value]

    def is_uniform(self, value: Value) -> bool:
        if value.op == "zext" and is_inside(value):  # a polynomial's atom may be a new one
            value = value.operands[0].resolved()
        return value in self.uniform or self.is_invariant(value)

    def varying(self, polynomial: Polynomial) -> list[int]:
        """The atoms, other than the iteration, that differ between lanes."""
        evolution = self.evolution
        return [
            n for n in evolution.changing(polynomial) if not self.is_uniform(evolution.atoms[n])
        ]

    def hoist(self, load: Instruction, *, is_late: bool) -> None:
        """Call this before asking about anything that uses the load."""
        self.hoisted[load], self._is_invariant[load] = is_late, True

    def rely_on(self, polynomial: Polynomial) -> Polynomial:
        self.premises |= polynomial.premises
        return polynomial

    def inputs(self, value: Value) -> list[Value]:
        """The values of the graph from which the lanes of this one are computed."""
        value = value.resolved()
        if carried := self.carried.get(value):
            return [each.resolved() for each in carried.inputs()]
        if not isinstance(value, Instruction) or value.op == "phi" or self.is_invariant(value):
            return []
        if value in self.remainders or value in self.uniform:
            return []
        if nest := self.flat.nests.get(value):
            used = [nest.guard.value.resolved(), *self.within(nest)]
            return [each for each in used if each not in nest.members]
        if value.op == RESULT:
            return value.operands[:1]
        operands = list(value.operands)
        if window := self.windows.get(value):
            operands.remove(pointer_of(value))
            operands += [window.guard] if window.guard else []
        elif table := self.tables.get(value):
            operands = [table.index]
        elif address := self.gathers.get(value):
            operands = [self.evolution.atoms[n] for n in self.varying(address)]
        elif value in self.columns:
            operands.pop()
        is_guarded = value in self.gathers or value in self.columns or traits.may_trap(value)
        if is_guarded and (guard := self.flat.guards.get(value, ALWAYS)).paths:
            operands.append(guard.value)
        return [each.resolved() for each in operands]

    def within(self, nest: Nest) -> Iterator[Value]:
        """What an inner loop computes in lanes, and the values from outside that it needs."""
        return operands_first(nest.outputs(), lambda x: self.inputs(x) if x in nest.members else ())

    def inner_data(self) -> list[Instruction]:
        """All that inner loops compute in lanes."""
        members = (x for n in self.flat.nests.values() for x in self.within(n) if x in n.members)
        return [x for x in members if isinstance(x, Instruction) and not self.is_uniform(x)]

    def data(self) -> list[Instruction]:
        """All that a step computes in lanes, operands first."""
        carried = (each for kind in self.carried.values() for each in kind.inputs())
        storing = (each.node for each in self.flat.nests.values() if each.stores)
        roots = (each.resolved() for each in (*self.tests, *self.stores, *storing, *carried))
        values = operands_first(roots, self.inputs)
        return [v for v in values if isinstance(v, Instruction) and not self.is_invariant(v)]

    @property
    def tests(self) -> list[Value]:
        """All conditions under which a step is not taken, in the order in which they are safe."""
        return [each.resolved() for each in (*self.flat.doubts.values(), *self.exits, *self.doubts)]

    @property
    def paged(self) -> list[Stream]:
        """The streams that are only read up to the end of a page that is known to be in use."""
        return [s for s in self.streams if s.is_read_ahead and (self.exits or not s.certain)]

    @property
    def restarts(self) -> bool:
        """Whether the scalar loop and the wide one take turns, and the scalar one goes first."""
        starts_late = self.has_borders or self.needs_a_whole_iteration
        starts_late |= self.evolution.starts_out_of_step
        pauses = self.exits or self.paged or self.backs_off or self.rings
        return starts_late or bool(pauses) or self.flat.entering in self.flat.loop

    @property
    def backs_off(self) -> bool:
        """Whether the scalar loop takes over for longer each time that the steps have not paid."""
        return self.is_ranking or bool(self.flat.avoided)

    @property
    def may_give_up(self) -> bool:
        """Whether a step may leave to the scalar loop, other than for an exit."""
        inner = (each.doubts or each.most_trips for each in self.flat.nests.values())
        carried = (each.may_give_up for each in self.carried.values())
        return any((self.doubts, self.flat.doubts, self.watched, *inner, *carried))

    def may_fill(self, load: Value) -> bool:
        """Whether the gap after a window can be read too, if the scalar loop does the last
        iteration: that one then reads beyond the gap.
        """
        stream = self.windows[load].stream
        is_certain = any(each.span.start >= self.windows[load].offset for each in stream.certain)
        is_simple = [each.is_last for each in self.bounds] == [True] and not self.restarts
        return (
            is_simple
            and is_certain
            and stream.stride > 0
            and stream.period == 1
            and not stream.pitch
            and self.most_trips() == UNLIMITED
        )

    @property
    def is_short(self) -> bool:
        """Whether its length is fixed, and so small that LLVM may write it out in full."""
        return self.most_trips() <= _LONGEST_UNROLLED

    def most_trips(self) -> int:
        """The most iterations that the loop can have, if its bounds say."""
        counts = [UNLIMITED]
        for bound in (each for each in self.bounds if each.is_final):
            step = self.evolution.step(bound.moving) or 1
            gap = (bound.limit - bound.moving.without([ITERATION])).number
            if gap is not None and gap * step >= 0:
                is_inclusive = bound.relation[1:] in ("le", "ge")
                counts.append(
                    (gap // step + 1 if is_inclusive else -(-gap // step)) + bound.is_last
                )
        return min(counts)

    def bytes_a_move(self, stream: Stream) -> int:
        """Of a stream's cursor, which may move once for each of several slots."""
        assert stream.cursor
        return stream.stride // max(1, self.carried[stream.cursor].inputs()[0].type.count)

    def size(self, access: Instruction) -> int:
        return self.layout.store_size(accessed_value(access).type)


def is_safe_division(inst: Value) -> bool:
    divisor = inst.operands[1]
    if inst.op[0] == "u" and divisor.op == "llvm.umax" and divisor.operands[0].op == "freeze":
        divisor = divisor.operands[1]
    return bool(number(divisor)) and (inst.op[0] == "u" or signed_number(divisor) != -1)


def can_hoist(value: Value) -> bool:
    assert isinstance(value, Instruction)
    return traits.is_pure(value) and (not traits.may_trap(value) or is_safe_division(value))
