"""Loops of one block that count, and the addresses that move with them."""

from __future__ import annotations

from dataclasses import dataclass

from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.memory import address_of
from lanefit.ir import build
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import ptr
from lanefit.ir.values import Block, Instruction, Number, Value

INVERSE = {"eq": "ne", "ge": "lt", "le": "gt", "ne": "eq", "lt": "ge", "gt": "le"}
MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


@dataclass(frozen=True)
class Counter:
    """A phi that moves by a constant each iteration: an integer, or a pointer by bytes."""

    start: Value
    step: int
    following: Value

    def after(self, iterations: Value) -> Value:
        if self.start.type.is_pointer:
            return build.offset(self.start, iterations * self.step)
        return self.start + build.resize(iterations, self.start.type.bits) * self.step


@dataclass(frozen=True)
class CountedLoop:
    natural: Loop
    entering: Block
    exit: Block
    counters: dict[Value, Counter]
    others: list[Instruction]  # the phis that are not counters
    layout: DataLayout
    # It goes on while `tested` (its next value, if `tests_next`) is `relation` `bound`.
    tested: Counter
    tests_next: bool
    relation: str
    bound: Value

    @property
    def block(self) -> Block:
        return self.natural.header

    def following(self, phi: Value) -> Value:
        """What a phi holds in the next iteration."""
        assert isinstance(phi, Instruction)
        return phi.value_from(self.block)

    def varies(self, value: Value) -> bool:
        return value.block is self.block

    @property
    def known_trips(self) -> int:
        """0 unless the loop ends exactly at a constant bound."""
        start, bound = self.tested.start, self.bound
        if not (isinstance(start, Number) and isinstance(bound, Number)):
            return 0
        trips, rest = divmod(bound.signed - start.signed, self.tested.step)
        return 0 if rest or min(start.signed, bound.signed) < 0 else max(0, trips)

    def least_trips(self) -> Value:
        """At least so many iterations run; more only if a counter wraps."""
        counter, index = self.tested, self.layout.index_type(ptr)
        start, bound = (
            build.cast("ptrtoint", each, index) if each.type.is_pointer else each
            for each in (counter.start, self.bound)
        )
        trips = trips_while(self.relation, start, bound, counter.step)
        if trips.type.bits > index.bits:
            trips = build.umin(trips, (1 << index.bits) - 1)
        return build.resize(trips, index.bits)

    def stride(self, pointer: Value, steady: set[Value]) -> int | None:
        """The bytes that an address moves by each iteration. `steady` values do not change."""
        address, total = address_of(pointer, self.layout), 0
        index_bits = self.layout.index_type(pointer.type).bits
        for value, scale in ((address.base, 1), *address.terms):
            if counter := self.counters.get(value):
                is_short = 0 < value.type.bits < index_bits
                bounded = counter is self.tested and self.relation[0] == "s"
                if is_short and not (bounded or "nsw" in counter.following.flags):
                    return None
                total += counter.step * scale
            elif self.varies(value) and value not in steady:
                return None
        return total


def trips_while(relation: str, start: Value, limit: Value, step: int) -> Value:
    """How many values of a counter, from `start` on, are `relation` `limit` before one is not.

    The counter must head for the limit. There are more only if it wraps.
    """

    def gap_to(end: Value) -> Value:
        return end - start if step > 0 else start - end

    if relation == "ne":
        return gap_to(limit).combine("udiv", abs(step))
    sign, is_strict = relation[0], relation.endswith("t")
    if is_strict and abs(step) == 1:
        return gap_to(start.combine(f"llvm.{sign}{'max' if step > 0 else 'min'}", limit))
    trips = (gap_to(limit) - int(is_strict)).combine("udiv", abs(step)) + 1
    return build.select(build.compare(relation, start, limit), trips, 0)


def counted_loop(loop: Loop, flow: Flow, layout: DataLayout) -> CountedLoop | None:
    block, entering = loop.header, flow.entering_block(loop)
    jump = block.terminator
    if len(loop.blocks) > 1 or not entering or jump.op != "br" or len(set(block.successors())) != 2:
        return None
    counters: dict[Value, Counter] = {
        phi: counter for phi in block.phis() if (counter := counter_of(phi, loop, layout))
    }
    test, taken, _ = jump.operands
    if test.op != "icmp":
        return None
    sign, relation = test.predicate[:-2], test.predicate[-2:]
    relation = relation if taken is block else INVERSE[relation]
    tested, bound = test.operands
    if bound.op == "sext" and bound.operands[0].block is not block:  # as a widened counter's is
        bound = build.resize(bound.operands[0], bound.type.bits, signed=True)
    if bound.block is block:
        tested, bound, relation = bound, tested, MIRRORED[relation]
    for phi, counter in counters.items():
        heads_there = relation in ("ne", "lt" if counter.step > 0 else "gt")
        if tested in (phi, counter.following) and heads_there and bound.block is not block:
            beyond = next(each for each in block.successors() if each is not block)
            others = [each for each in block.phis() if each not in counters]
            fields = counter, tested is not phi, sign + relation, bound
            return CountedLoop(loop, entering, beyond, counters, others, layout, *fields)
    return None


def counter_of(phi: Instruction, loop: Loop, layout: DataLayout) -> Counter | None:
    if phi.type.count or len(phi.operands) != 2:
        return None
    from_inside = phi.incoming[1] in loop
    if from_inside == (phi.incoming[0] in loop):
        return None
    start, following = phi.operands[not from_inside], phi.operands[from_inside]
    step = 0
    if phi.type.is_pointer:
        address = address_of(following, layout)
        step = address.offset if address.base is phi and not address.terms else 0
    elif following.op in ("add", "sub") and following.operands[0] is phi:
        amount = following.operands[1]
        step = amount.signed if isinstance(amount, Number) else 0
        step = -step if following.op == "sub" else step
    return Counter(start, step, following) if step else None


def fixed_trips(loop: Loop, layout: DataLayout) -> int:
    """0 unless its one exit is at its end, where a counter reaches a constant."""
    exits = loop.exits()
    if len(exits) != 1 or loop.header not in (latch := exits[0][0]).successors():
        return 0
    if latch.terminator.op != "br" or (test := latch.terminator.operands[0]).op != "icmp":
        return 0
    counted, end = test.operands
    for phi in loop.header.phis():
        counter = counter_of(phi, loop, layout)
        if counter and counted in (phi, counter.following) and isinstance(end, Number):
            start = counter.start.signed if isinstance(counter.start, Number) else end.signed
            return max(0, -((start - end.signed) // counter.step))
    return 0
