"""The code ahead of the wide steps: invariants, the number of iterations, and the tests."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from lanefit.analysis.dependence import Span
from lanefit.analysis.evolution import ITERATION, Polynomial, variable
from lanefit.analysis.flow import Loop
from lanefit.analysis.induction import trips_while
from lanefit.analysis.ranges import limits
from lanefit.ir import build, edit
from lanefit.ir.types import Type, integer, ptr
from lanefit.ir.values import Block, Instruction, Number, Symbol, Value
from lanefit.passes.normalize.folding import evaluated
from lanefit.passes.widen.body import Body, Bound, Check, Stream, can_hoist, span_of
from lanefit.passes.widen.graph import TRUE, DeclinedError, is_inside, operands_first
from lanefit.passes.widen.windows import LONGEST_STRIDE

PAGE = 4096  # the smallest that any target has


def all_of(tests: list[Value]) -> Value:
    return reduce(Value.__and__, tests) if tests else TRUE


def hidden(value: Value) -> Value:
    """The same value, of which LLVM then knows nothing."""
    call = Instruction("call", value.type, [Symbol(ptr, 'asm "", "=r,0"'), value])
    call.template = (f"call {value.type} ", f"({value.type} ", ") nounwind memory(none)")
    return call


class Entry:
    """`count` finds whether there are iterations enough, and `choose` whether they may go wide."""

    def __init__(self, body: Body) -> None:
        self.body, self.index_type = body, body.evolution.index_type
        self.count, self.choose = Block("count"), Block("choose")
        self._block, self._origin = self.count, body.flat.loop.header.terminator
        self._first: dict[Value, Value] = {}
        self._origins: dict[Stream, Value] = {}
        # Within this many, no address or tested index can wrap.
        self.most_trips = (1 << self.index_type.bits - 2) // LONGEST_STRIDE
        self.trips: Value = Number(self.index_type, self.most_trips)
        self.may_repeat: Value = TRUE
        self._final_counts: list[Value] = []  # the iterations up to each bound that ends the loop
        # LLVM would keep a counter of its own in the scalar loop for each use that follows.
        self._resumed = {
            start: self.place(hidden(start))
            for start in (each.start for each in body.evolution.counters.values())
            if body.flat.loop.defines(start) and start.type in (ptr, self.index_type)
        }
        self._first |= self._resumed

    @property
    def _is_endless(self) -> bool:
        return not (self.body.bounds or self.body.paged)

    def place(self, value: Value) -> Value:
        return edit.place(value, self._block, self._origin)

    def first(self, value: Value) -> Value:
        """An invariant, computed ahead of the loop."""

        def missing(each: Value) -> list[Value]:
            is_open = is_inside(each) and each not in self._first
            return [operand.resolved() for operand in each.operands] if is_open else []

        for each in operands_first([value.resolved()], missing):
            if isinstance(each, Instruction) and is_inside(each) and each not in self._first:
                operands = (self._first.get(x.resolved(), x.resolved()) for x in each.operands)
                copy = each.remade(each.type, operands)
                copy.metadata = tuple(item for item in copy.metadata if item[0] == "tbaa")
                self._first[each] = self.place(copy)
        return self._first.get(value.resolved(), value.resolved())

    def at(self, polynomial: Polynomial, type_: Type, iteration: Value | None = None) -> Value:
        evolution = self.body.evolution
        polynomial = polynomial if iteration else polynomial.without([ITERATION])

        def value_of(atom: int) -> Value:
            return (
                iteration if iteration and atom == ITERATION else self.first(evolution.atoms[atom])
            )

        return evolution.evaluate(polynomial, type_, value_of)

    def origin(self, stream: Stream) -> Value:
        if stream not in self._origins:
            self._origins[stream] = self.place(self.at(stream.origin, ptr))
        return self._origins[stream]

    def address(self, stream: Stream, offset: int = 0) -> Value:
        return build.cast("ptrtoint", self.origin(stream), self.index_type) + offset

    def count_trips(self, *, leaves_last: bool, is_clamped: bool) -> Value:
        """Returns how many iterations the bounds let the steps take from the scalar loop."""
        bounds = self.body.bounds
        counts = [self._trips_within(each, leaves_last) for each in bounds]
        counts = [evaluated(each) or build.freeze(each) for each in counts]
        self._final_counts = [x for x, bound in zip(counts, bounds, strict=True) if bound.is_final]
        if counts:
            least = reduce(build.umin, [*counts, *[self.trips] * is_clamped])
            self.trips = evaluated(least) or self.place(least)
        counted, self._block = self.trips, self.choose
        for stream in self.body.paged:
            self.trips = self.place(build.umin(self.trips, self._room_in_page(stream)))
        return counted

    def trips_ahead_of(self, loop: Loop, source: Block) -> Value | None:
        """Within one, the trips of a run that enters from `source`, as a detached value.

        None unless it can be computed ahead of `loop`, which is the widened loop or holds it.
        """
        flat = self.body.flat
        copies: dict[Value, Value] = {
            each: phi.value_from(source)
            for phi in flat.loop.header.phis()
            for each in (phi, phi.value_from(flat.entering))
        }
        copies |= {each: copies[start] for start, each in self._resumed.items()}

        def to_copy(value: Value) -> Sequence[Value]:
            return value.operands if value.block is self.count and value not in copies else []

        for each in operands_first(self._final_counts, to_copy):
            if isinstance(each, Instruction) and to_copy(each):
                operands = [copies.get(x, x) for x in each.operands]
                if not can_hoist(each) or any(map(loop.defines, operands)):
                    return None
                copies[each] = each.remade(each.type, operands)
        counts = [copies.get(each, each) for each in self._final_counts]
        return reduce(build.umin, counts) if counts else None

    def _room_in_page(self, stream: Stream) -> Value:
        """How many iterations stay in one page, with the one before if that shows it is in use."""
        stride, (start, end) = stream.stride, stream.span
        if stream.certain:
            known = span_of(stream.certain)
            start, end = min(start, known.start - stride), max(end, known.end - stride)
        first = self.address(stream, start) if stride > 0 else ~self.address(stream, end - 1)
        spare = Number(first.type, PAGE + abs(stride) - (end - start))
        return build.freeze(
            spare.combine("llvm.usub.sat", first & PAGE - 1).combine("udiv", abs(stride))
        )

    def _trips_within(self, bound: Bound, leaves_last: bool) -> Value:
        """At least so many iterations get past an exit; more only if its counter wraps."""
        type_, step = integer(bound.bits), self.body.evolution.step(bound.moving) or 0
        start, limit = self.at(bound.moving, type_), self.at(bound.limit, type_)
        trips: Value
        sign, onward = bound.relation[0], "l" if step > 0 else "g"
        if bound.relation == "ne":  # as a polynomial, the gap loses what both ends share
            gap = bound.limit - bound.moving if step > 0 else bound.moving - bound.limit
            if self.body.flat.turns > 1:  # all but one of a round's tests step over the limit
                gap += abs(step) - 1
            trips = self.at(gap, type_).combine("udiv", abs(step))
        elif bound.relation[1] == onward:
            trips = trips_while(bound.relation, start, limit, step)
        else:  # it moves away, and fails only by wrapping
            end = Number(type_, limits(bound.bits, signed=sign == "s")[step > 0])
            unwrapped = trips_while(f"{sign}{onward}t", start, end, step)
            trips = build.select(build.compare(bound.relation, start, limit), unwrapped, 0)
        return build.resize(trips, self.index_type.bits) + int(bound.is_last and not leaves_last)

    def goes_on(self, bound: Bound, done: Value) -> Value:
        """Whether the last of `done` iterations passes this exit by."""
        type_ = integer(bound.bits)
        moving, limit = self.at(bound.moving, type_, done - 1), self.at(bound.limit, type_)
        return build.compare(bound.relation, moving, limit)

    def tests(self, width: int, *, allows_in_place: bool) -> Value:
        """Whether steps of up to `width` iterations are right."""
        body = self.body
        tests = [*map(self.first, body.requirements), *self._premises()]
        for pitch, size in body.pitches.items():
            row = build.umin(self.trips, width) * size
            tests.append(build.compare("sge", build.absolute(self.at(pitch, self.index_type)), row))
        repeatable = []
        for check in body.checks:
            apart = self._are_apart(check, width)
            if allows_in_place and check.width_in_place >= width:
                repeatable.append(apart)
                apart |= build.compare("eq", self.origin(check.written), self.origin(check.other))
            elif allows_in_place and check.may_trail:
                repeatable.append(apart)
                apart |= self._stays_behind(check)
            tests.append(apart)
        for stream in body.streams:
            if stream.is_read_ahead and stream.certain and not body.exits:
                tests += self._ends_are_readable(stream)
        self.may_repeat = self.place(build.freeze(all_of(repeatable))) if repeatable else TRUE
        return build.freeze(all_of(tests)) if tests else TRUE

    def _premises(self) -> list[Value]:
        """A polynomial that moves one way is within bounds if it is so at both ends."""
        evolution, bounds = self.body.evolution, dict[Polynomial, tuple[int, int]]()
        least, greatest = limits(self.index_type.bits, signed=True)
        for premise in sorted(self.body.premises):
            value, offset = premise.value - premise.value.offset, premise.value.offset
            for atom in evolution.changing(value):
                cursor = self.body.carried[evolution.atoms[atom]]
                farthest = evolution.of(cursor.start) + (variable(ITERATION) + 1) * cursor.step
                nearest = value.without([atom]) + value.factor_of(atom) * evolution.of(cursor.start)
                bounds[nearest] = _within(
                    bounds.get(nearest), premise.low - offset, premise.high - offset
                )
                value = value.without([atom]) + value.factor_of(atom) * farthest
            bounds[value] = _within(bounds.get(value), premise.low - offset, premise.high - offset)
        tests: list[Value] = []
        for value, (low, high) in bounds.items():
            step = evolution.step(value)
            if step is None or abs(step) > LONGEST_STRIDE or (step and self._is_endless):
                raise DeclinedError("an index might wrap")
            for end in (None, self.trips - 1) if step else (None,):
                found = self.at(value, self.index_type, end)
                tests += (
                    build.compare("sge", found, max(low, least)),
                    build.compare("sle", found, min(high, greatest)),
                )
        return tests

    def _are_apart(self, check: Check, width: int) -> Value:
        one, other = check.written, check.other
        is_plain = other.period == 1 and not (
            one.cursor or other.cursor or one.pitch or other.pitch
        )
        if one.stride == other.stride and is_plain and not (one.sweep or other.sweep):
            # Streams that move together keep their distance, which must exceed a step.
            reach: Value | int = (width - 1) * abs(one.stride)
            if self.body.flat.loop.parent and not self._is_endless:  # or a row, if that is shorter
                reach = build.umin(self.trips - 1, width - 1) * abs(one.stride)
            size = sum(each.span.end - each.span.start for each in (one, other))
            lead = self.address(one, one.span.end - 1) - self.address(other, other.span.start)
            return build.compare("uge", lead + reach, reach * 2 + (size - 1))
        if self._is_endless:
            raise DeclinedError("its pointers may overlap, and its length is not known")
        # The scalar loop's next iteration reads before it makes a store that the steps left to it.
        trips = self.trips + int(self.body.leaves_last)
        (start, length), (other_start, other_length) = (self._run(x, trips) for x in (one, other))
        apart = build.compare("uge", start - other_start + (length - 1), length + other_length - 1)
        return (
            apart | self._lie_side_by_side(check)
            if one.pitch and one.pitch == other.pitch
            else apart
        )

    def _lie_side_by_side(self, check: Check) -> Value:
        """Whether the rows of one stream lie in the gaps between those of the other."""
        one, other = check.written, check.other
        assert one.pitch
        pitch = build.absolute(self.at(one.pitch, self.index_type))
        distance = self.address(one, one.span.start) - self.address(other, other.span.start)
        distance, longest = build.absolute(distance), max(one.stride, other.stride)
        return build.compare("sge", distance, longest) & build.compare(
            "sle", distance, pitch - longest
        )

    def _stays_behind(self, check: Check) -> Value:
        """Whether no store reaches what a later iteration loads, as when an array is compacted."""
        written, read = check.written, check.other
        lead = self.address(read, read.span.start + read.stride) - self.address(
            written, written.span.end
        )
        return build.compare("sge", lead, 0)

    def _run(self, stream: Stream, trips: Value, span: Span | None = None) -> tuple[Value, Value]:
        """Where the bytes of all iterations start, and how many they are."""
        low, high = span or stream.span
        start = self.address(stream, low)
        length: Value = Number(self.index_type, high - low)
        if stream.sweep:
            sweep = self.first(stream.sweep)
            start, length = start + build.smin(sweep, 0), build.absolute(sweep) + length
        if not stream.stride:
            return start, length
        if stream.pitch:
            travel = (trips - 1) * self.at(stream.pitch, self.index_type)
            return start + build.smin(travel, 0), build.absolute(travel) + length
        travel = (trips - 1 >> stream.period.bit_length() - 1) * abs(stream.stride)
        return start if stream.stride > 0 else start - travel, travel + length

    def _ends_are_readable(self, stream: Stream) -> list[Value]:
        """All other guarded bytes lie between two that the loop touches."""
        start, length = self._run(stream, self.trips)
        known, known_length = self._run(stream, self.trips, span_of(stream.certain))
        last, known_last = start + (length - 1), known + (known_length - 1)
        return [in_one_page(start, known), in_one_page(last, known_last)]


def _within(bounds: tuple[int, int] | None, low: int, high: int) -> tuple[int, int]:
    return (max(bounds[0], low), min(bounds[1], high)) if bounds else (low, high)


def in_one_page(address: Value, other: Value) -> Value:
    return build.compare("ult", address ^ other, PAGE)
