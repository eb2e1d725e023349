"""One wide step: the graph of an iteration, computed for several iterations at once.

A value's lanes lie iteration by iteration: two iterations of <3 x T> are a0 a1 a2 b0 b1 b2.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from fractions import Fraction
from typing import Any, TypeVar

from lanefit.analysis.evolution import ITERATION, Polynomial
from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, edit, portable, traits
from lanefit.ir.constants import number, numbers
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import Type, ptr, vector
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.expand.rows import totals_of_rows
from lanefit.passes.normalize.shapes import picks_of
from lanefit.passes.widen import accesses, columns, gathers, nests
from lanefit.passes.widen.body import is_safe_division
from lanefit.passes.widen.entry import Entry
from lanefit.passes.widen.graph import ALWAYS, TRUE, Nest, is_inside, operands_first

Result = TypeVar("Result")


class Step:
    def __init__(
        self,
        entry: Entry,
        iterations: Fraction,
        position: Value,
        states: Mapping[Value, Value],
        memory: accesses.Memory,
        block: Block,
    ) -> None:
        """A fraction cuts across iterations; `position` then counts in its parts of one."""
        self.entry, self.body, self.iterations = entry, entry.body, iterations
        self.width = int(iterations)
        self.position, self.states, self.memory, self.block = position, states, memory, block
        self.multiple = 1  # of which the position is known to be one
        self.is_speculating = False  # some lanes may lie beyond an exit
        self.blocks: list[Block] = []  # to which it adds its own
        self.way_out: Callable[[], Block] | None = None  # the scalar loop does it again
        self.doubts: list[Value] = []
        self.known_any: Value | None = None  # a mask that is known to have a lane set
        self.nest: Nest | None = None  # the inner loop that is being written
        self.active: Value | None = None  # the lanes that are in it, unless all are
        self._wide: dict[Value, Value] = {}
        self._uniform: dict[Value, Value] = {}
        self._results: dict[Hashable, Any] = {}

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self._results:
            self._results[key] = compute()
        result: Result = self._results[key]
        return result

    def place(self, value: Value, origin: Instruction | None = None) -> Value:
        return edit.place(value, self.block, origin or self.body.flat.loop.header.terminator)

    def add_block(self, name: str) -> Block:
        self.blocks.append(Block(name))
        return self.blocks[-1]

    def leave_if(self, condition: Value, destination: Block | None = None) -> None:
        """Call this only before the first store."""
        assert self.way_out
        stays = self.add_block("stays")
        jump = build.branch(condition, destination or self.way_out(), stays)
        weights = self.body.module.metadata_node('!{!"branch_weights", i32 1, i32 64}')
        jump.metadata = (("prof", weights),)
        self.place(jump)
        self.block = stays

    def doubt(self, mask: Value) -> None:
        """Has the step given up, before its stores, if any lane of the mask is set."""
        self.doubts.append(mask)

    def within(self, active: Value | None) -> Step:
        """The same step for an inner loop. What that computes is of no use after it."""
        inner = copy(self)
        inner.active, inner._results = active, dict(self._results)
        inner._wide, inner._uniform = dict(self._wide), dict(self._uniform)
        return inner

    def know(self, values: Mapping[Value, Value]) -> None:
        for value, made in values.items():
            (self._uniform if value in self.body.uniform else self._wide)[value] = made

    def among_active(self, mask: Value) -> Value:
        return build.select(self.active, mask, 0) if self.active else mask

    def running(self, inst: Instruction) -> Value | None:
        """The lanes in which the loop does an instruction that has a guard, unless it is all."""
        guard = self.body.flat.guards.get(inst, ALWAYS)
        if guard is ALWAYS:
            return self.active
        return self.among_active(self.lanes_like(guard.value, inst.type.count))

    def scalar(self, value: Value) -> Value:
        """A uniform value."""
        body, known = self.body, self._uniform

        def missing(each: Value) -> list[Value]:
            is_open = not (each in known or each.op == "load" or body.is_invariant(each))
            return [operand.resolved() for operand in each.operands] if is_open else []

        for each in operands_first([value.resolved()], missing):
            if body.is_invariant(each):
                known[each] = self.entry.first(each)
            elif each not in known:
                assert isinstance(each, Instruction)
                made = (
                    gathers.scalar(each, self)
                    if each.op == "load"
                    else each.remade(each.type, (known[x.resolved()] for x in each.operands))
                )
                known[each] = self.place(made, each)
        return known[value.resolved()]

    def at(
        self, polynomial: Polynomial, type_: Type = ptr, given: Mapping[Value, Value] | None = None
    ) -> Value:
        """A polynomial of uniform atoms in the first lane, with some of them as given."""
        atoms = self.body.evolution.atoms

        def value_of(atom: int) -> Value:
            if atom == ITERATION:
                return self.position
            return (given or {}).get(atoms[atom]) or self.scalar(atoms[atom])

        return self.body.evolution.evaluate(polynomial, type_, value_of)

    def type(self, type_: Type) -> Type:
        return vector(int(max(1, type_.count) * self.iterations), type_.element)

    def slowed(self, period: int) -> Step:
        """The same step, for a stream that moves once in so many iterations."""
        position = self.position >> period.bit_length() - 1
        return Step(self.entry, self.iterations / period, position, {}, self.memory, self.block)

    def spread(self, scalar: Value) -> Value:
        return build.splat(scalar, self.width)

    def lanes(self, value: Value) -> Value:
        """The value in each of the iterations."""
        value, body = value.resolved(), self.body
        if body.is_invariant(value):
            return self._steady(value)

        def missing(each: Value) -> list[Value]:
            return [] if each in self._wide or each in body.apart else body.inputs(each)

        for each in operands_first([value], missing):
            if each in self._wide or body.is_invariant(each):
                continue
            assert isinstance(each, Instruction)
            if nest := body.flat.nests.get(each):
                nests.run(nest, self)
                self._wide[each] = each
            else:
                made = self._widened(each)
                self._wide[each] = self.place(made, each)
        return self._wide[value]

    def lanes_like(self, value: Value, count: int) -> Value:
        """Likewise, but a scalar stands for each of `count` lanes of its iteration."""
        if value.type.count or count < 2:
            return self.lanes(value)
        if self.body.is_invariant(value):
            return build.splat(self.entry.first(value), int(count * self.iterations))
        return build.shuffle(self.lanes(value), (n // count for n in range(count * self.width)))

    def _steady(self, value: Value) -> Value:
        type_ = self.type(value.type)
        if isinstance(value, Number):
            return Number(type_, value.value)
        if value.op == portable.SPLAT:
            value = value.operands[0]
        if not value.type.count:
            return build.splat(self.entry.first(value), type_.count)
        whole = self._in_steps(value)
        return build.shuffle(whole, (n % value.type.count for n in range(type_.count)))

    def _in_steps(self, steady: Value) -> Value:
        """Vectors are computed among the steps, where they are fitted, and hoisted later."""
        steady = steady.resolved()
        if not (steady.type.count and is_inside(steady)) or steady in self.body.hoisted:
            return self.entry.first(steady)
        assert isinstance(steady, Instruction)
        return self.once(
            steady, lambda: steady.remade(steady.type, map(self._in_steps, steady.operands))
        )

    def _widened(self, inst: Instruction) -> Value:
        body = self.body
        if carried := body.carried.get(inst):
            return carried.lanes(self, inst)
        if inst in body.uniform:
            return self.spread(self.scalar(inst))
        if inst in body.gathers:
            return gathers.widened(inst, self)
        if inst in body.columns:
            return columns.widened(inst, self)
        if inst.op == "phi":
            return self._counter(inst)
        if traits.touches_memory(inst):
            return accesses.widened(inst, self)
        if cycle := body.remainders.get(inst):
            return numbers(inst.type, cycle * (self.width // len(cycle)))
        if inst in body.apart:
            return self._each_apart(inst)
        if inst.op in traits.REDUCTIONS:
            return self._reduction(inst)
        if inst.op == portable.LOOKUP:
            operands = [self.lanes(inst.operands[0]), self.entry.first(inst.operands[1])]
        elif inst.op == "bitcast":
            operands = [self.lanes(inst.operands[0])]
        elif not traits.is_lanewise(inst):
            return self._movement(inst)
        else:
            operands = [
                self.entry.first(each)
                if traits.stays_scalar(inst, n)
                else self.lanes_like(each, inst.type.count)
                for n, each in enumerate(inst.operands)
            ]
        if traits.may_trap(inst) and not is_safe_division(inst):
            operands = self._without_traps(inst, *operands)
        return inst.remade(self.type(inst.type), operands)

    def _counter(self, phi: Instruction) -> Value:
        evolution = self.body.evolution
        first = self.entry.at(evolution.of(phi), phi.type, self.position)
        step, lanes = evolution.counters[phi].step, range(self.width)
        if step.number is not None:
            return self.spread(first) + numbers(phi.type, (n * step.number for n in lanes))
        stride = self.entry.place(self.entry.at(step, phi.type))
        return self.spread(first) + self.spread(stride) * numbers(phi.type, lanes)

    def _without_traps(self, division: Instruction, x: Value, y: Value) -> list[Value]:
        """A lane that the loop would not divide in gets operands that cannot trap."""
        running, divisor = self.running(division), division.operands[1]
        if is_safe_division(division) or not (running or self.is_speculating):
            return [x, y]
        running = running or self.lanes_like(TRUE, division.type.count)
        is_signed = division.op[0] == "s"
        if self.body.is_invariant(divisor) and not divisor.type.count:
            scalar = build.freeze(self.entry.first(divisor))
            y = build.splat(build.select(build.compare("ne", scalar, 0), scalar, 1), y.type.count)
        elif is_signed or not self.is_speculating:
            return [x, build.select(running, y, 1)]
        else:  # a frozen value has no range, so the bounds are put back
            y = build.umax(build.umin(build.freeze(y), unsigned_range(y)[1]), 1)
        if is_signed:
            x = build.select(running, x, 0)
        return [x, y]

    def _movement(self, inst: Instruction) -> Value:
        """Each iteration picks the same lanes of its own operands."""
        first, count = inst.operands[0], inst.type.count
        picks: list[tuple[Value, int] | None]
        if inst.op == "shufflevector":
            picks = picks_of(inst)
        elif inst.op == "extractelement":
            picks = [(first, number(inst.operands[1]) or 0)]
        elif inst.op == "insertelement":
            place = number(inst.operands[2])
            picks = [(inst.operands[1], 0) if n == place else (first, n) for n in range(count)]
        else:
            scalars = inst.operands if inst.op == portable.BUILD else [first] * count
            picks = [(each, 0) for each in scalars]
        starts = {pick[0]: 0 for pick in picks if pick}
        wide, total = list(map(self.lanes, starts)), 0
        for source, lanes in zip(starts, wide, strict=True):
            starts[source], total = total, total + lanes.type.count
        mask = (
            starts[pick[0]] + n * max(1, pick[0].type.count) + pick[1] if pick else -1
            for n in range(self.width)
            for pick in picks
        )
        return build.permute(wide, mask)

    def _each_apart(self, total: Instruction) -> Value:
        """The sum of a block is a dot product to the later steps, if each block is on its own."""
        totals = []
        for iteration in range(self.width):
            step = Step(
                self.entry, Fraction(1), self.position + iteration, {}, self.memory, self.block
            )
            totals.append(total.remade(total.type, [step.lanes(total.operands[0])]))
        return build.from_scalars(totals)

    def _reduction(self, inst: Instruction) -> Value:
        *start, lanes = map(self.lanes, inst.operands)
        count, reducer = inst.operands[-1].type.count, Reducer(inst)
        if self.width == 1:
            scalars = (build.extract(each, 0) for each in start)
            return build.from_scalars([inst.remade(inst.type, [*scalars, lanes])])
        return totals_of_rows(reducer, start, lanes, count, self.body.target)
