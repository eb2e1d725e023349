"""A counter that goes round a short cycle of an uneven length, as in `key[i % size]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.analysis.induction import MIRRORED
from lanefit.analysis.memory import pointer_of
from lanefit.analysis.ranges import limits
from lanefit.ir import build
from lanefit.ir.constants import number, zero
from lanefit.ir.types import i8, is_power_of_two
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.graph import sources
from lanefit.passes.widen.rings import SHORTEST_RING
from lanefit.passes.widen.signs import drop_sign_fixes

if TYPE_CHECKING:
    from lanefit.passes.widen.entry import Entry
    from lanefit.passes.widen.step import Step

_LONGEST_CYCLE = 32  # a guess, which is tested; two shuffles look up in a table of so many bytes


class Cycle(Carried):
    """The state is the place in the cycle of each iteration of a step, in bytes."""

    description = "a cycle"

    def __init__(self, body: Body, first: Value, length: Value) -> None:
        phi = build.phi(i8)
        body.flat.phis[phi] = build.resize(first, 8), phi
        super().__init__(body, phi)
        body.carried[phi] = self
        longest = number(length) or _LONGEST_CYCLE
        body.requirements.append(build.compare("ult", length - 1, longest))
        self.value = build.resize(
            build.umin(phi, longest - 1) if number(length) else phi & longest - 1, length.type.bits
        )
        self._length = build.umax(build.freeze(build.resize(length, 8)), 1)

    def inputs(self) -> list[Value]:
        return []

    def initial(self, entry: Entry) -> Value:
        self._length = entry.first(self._length)
        return super().initial(entry)

    def enter(self, scalar: Value, width: int) -> Value:
        places = build.splat(scalar, width) + build.lane_indices(width, i8)
        return places.combine("urem", build.splat(self._length, width))

    def leave(self, scalar: Value, state: Value) -> Value:
        return build.extract(state, 0)

    def advance(self, step: Step) -> Value:
        turn = step.entry.first(Number(i8, step.width).combine("urem", self._length))
        ahead = step.states[self.phi] + step.spread(turn)
        return build.umin(ahead, ahead - step.spread(self._length))

    def lanes(self, step: Step, value: Value) -> Value:
        return step.states[self.phi]


class Ring(Carried):
    """A phi of the loop's own that goes round. A `Cycle` stands for it in the steps."""

    has_state = False

    def __init__(self, body: Body, phi: Value, length: Value) -> None:
        super().__init__(body, phi)
        self._length = length
        body.requirements.append(build.compare("ult", self.start, length))

    def inputs(self) -> list[Value]:
        return []

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        first, length = (
            build.resize(entry.first(x), done.type.bits) for x in (self.start, self._length)
        )
        return build.resize((first + done).combine("urem", length), self.phi.type.bits)


def find_cycles(body: Body) -> None:
    """Only in addresses, since a remainder that is data is more likely to be by a large number."""
    loads = (each for each in body.flat.events if isinstance(each, Instruction))
    addresses, naturals = [pointer_of(each) for each in loads if each.op == "load"], set[Value]()
    for value in list(sources(addresses)):
        if not isinstance(value, Instruction) or value.replacement or body.is_invariant(value):
            continue
        if cycle := _remainder(body, value) or _ring(body, value):
            length, first = cycle
            value.replacement, value.bounds = Cycle(body, first, length).value, None
            naturals |= {length, value.replacement}
    if naturals:
        drop_sign_fixes(body, addresses, naturals)


def _is_length(body: Body, value: Value) -> bool:
    if isinstance(value, Constant):
        known = number(value) or 0
        return value.type.bits > 8 and 2 < known < SHORTEST_RING and not is_power_of_two(known)
    return body.is_invariant(value) and value.type.bits > 8


def _remainder(body: Body, inst: Instruction) -> tuple[Value, Value] | None:
    """The length of the cycle, and the first place in it."""
    if inst.op not in ("srem", "urem") or inst.type.count:
        return None
    (counter, length), evolution = (each.resolved() for each in inst.operands), body.evolution
    if not _is_length(body, length) or inst.type.bits > evolution.index_type.bits:
        return None
    if evolution.step(count := evolution.of(counter)) != 1:
        return None
    body.rely_on(count.given(0, limits(inst.type.bits, signed=True)[1]))
    first = evolution.at_first(count, inst.type)
    return length, Instruction("urem", inst.type, [first, build.umax(build.freeze(length), 1)])


def _ring(body: Body, phi: Instruction) -> tuple[Value, Value] | None:
    """`if (++k == size) k = 0`, or `k = (k + 1) % size`."""
    if phi not in body.flat.phis or phi.type.count or not phi.type.is_int:
        return None
    start, following = (each.resolved() for each in body.flat.phis[phi])
    if following.op in ("srem", "urem"):
        ahead, length = following.operands
    elif following.op == "select" and (test := following.operands[0]).op == "icmp":
        ahead, length = test.operands
        relation = test.predicate[-2:]
        if body.is_invariant(ahead):
            ahead, length, relation = length, ahead, MIRRORED[relation]
        arms = [ahead, zero(phi.type)][:: -1 if relation in ("eq", "ge") else 1]
        if relation in ("le", "gt") or list(following.operands[1:]) != arms:
            return None
    else:
        return None
    is_next = ahead.op == "add" and list(ahead.operands) == [phi, Number(phi.type, 1)]
    if not (is_next and _is_length(body, length)):
        return None
    body.carried[phi] = Ring(body, phi, length)
    return length, start
