"""Phis that keep the value of one iteration: the last to pass a test, or that of an extreme."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from itertools import permutations
from typing import TYPE_CHECKING

from lanefit.analysis.induction import INVERSE, MIRRORED
from lanefit.analysis.ranges import signed_range, unsigned_range
from lanefit.ir import build, traits
from lanefit.ir.constants import real
from lanefit.ir.types import f32, f64, i1, i16, integer
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.conditions import is_same_condition
from lanefit.passes.widen.exits import alternatives
from lanefit.passes.widen.folds import reduced
from lanefit.passes.widen.graph import TRUE, both, negation, sources

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step


@dataclass(frozen=True)
class Contest:
    """An iteration wins if `candidate predicate best`, where `best` is a phi."""

    candidate: Value
    predicate: str
    best: Value

    @property
    def is_strict(self) -> bool:
        return self.predicate.endswith("t")

    @property
    def op(self) -> str:
        name = "max" if self.predicate[-2] == "g" else "min"
        return f"llvm.{name}num" if self.best.type.is_float else f"llvm.{self.predicate[0]}{name}"


class Choice(Carried):
    """`following = entered and wins the contest ? value : phi`."""

    description = "the place of an extreme"
    is_idempotent, has_lanes = True, False

    def __init__(
        self, body: Body, phi: Value, value: Value, entered: Value, contest: Contest | None
    ) -> None:
        super().__init__(body, phi)
        self.value, self.entered, self.contest = value, entered, contest
        self.opposite: Contest | None = None  # which no winner of this one can win too
        self.is_linear = body.is_invariant(value) or (
            not phi.type.is_float
            and phi.type.bits <= body.evolution.index_type.bits
            and body.evolution.step(body.evolution.of(value)) is not None
        )
        if not contest or contest.best is phi:
            self.description = "an extreme" if contest else "a last value"

    def inputs(self) -> list[Value]:
        contested = [self.contest.candidate] if self.contest else []
        return [self.entered, *contested, *[self.value] * (not self.is_linear)]

    def settle(self) -> None:
        if self.is_linear and not self.body.is_invariant(self.value):
            self.body.rely_on(self.body.evolution.of(self.value))
        contest = self.contest
        self.rule_out_opposite()
        if (
            contest
            and self.phi.type.is_float
            and contest.best is self.phi
            and contest.predicate[0] == "u"
        ):
            x = contest.candidate  # a NaN would win, and then lose to whatever comes next
            self.body.doubts.append(both(self.entered, build.compare("uno", x, x)))

    def rule_out_opposite(self) -> None:
        """That holds once the two extremes have met, which may take some iterations."""
        if self.opposite and (other := self.body.flat.phis[self.opposite.best][0]) != self.start:
            in_order = build.compare(self.opposite.predicate[:2] + "e", other, self.start)
            self.body.requirements.append(in_order)
            self.body.has_borders = True

    def advance(self, step: Step) -> Value:
        entered, contest, state = step.lanes(self.entered), self.contest, step.states[self.phi]
        if not contest:
            found = _any(entered, step)
            return build.select(found, self._at(step, entered, last=True), state)
        key = Contest, contest.best  # all who are held against one phi have the same winners
        extreme, winners = step.once(key, lambda: _extreme(contest, entered, step))
        found = build.compare(contest.predicate, extreme, step.states[contest.best])
        if self.entered != TRUE or contest.best.type.is_float:
            found &= build.reduce("or", winners)
        has_one_spelling = self.phi.type.is_int or self.value.op == "llvm.fabs"
        if contest.best is self.phi and has_one_spelling:
            return build.select(found, extreme, state)
        return build.select(found, self._at(step, winners, last=not contest.is_strict), state)

    def _at(self, step: Step, mask: Value, *, last: bool) -> Value:
        """The value in the first or last of these iterations, if there is any."""
        if self.body.is_invariant(self.value):
            return step.entry.first(self.value)
        lane = set_lane(mask, step, last=last)
        if not self.is_linear:  # LLVM would index the stack with poison, and without a bound
            return build.extract(step.lanes(self.value), build.freeze(lane))
        polynomial = self.body.evolution.of(self.value)
        return step.entry.at(polynomial, self.phi.type, step.position + lane)


def _extreme(contest: Contest, entered: Value, step: Step) -> tuple[Value, Value]:
    """The best of a step, and the lanes that have it. No NaN takes part."""
    lanes = step.lanes(contest.candidate)
    if lanes.type.is_float:
        worst = real(lanes.type, float("-inf" if "max" in contest.op else "inf"))
        entered = build.select(entered, build.compare("ord", lanes, lanes), 0)
        extreme = reduced(contest.op, ("nnan",), build.select(entered, lanes, worst))
    else:
        # The worst that a lane can be serves as well as the type's, and keeps the lanes narrow.
        ends = signed_range(lanes) if contest.predicate[0] == "s" else unsigned_range(lanes)
        neutral = Number(lanes.type, ends["min" in contest.op])
        extreme = reduced(contest.op, (), build.select(entered, lanes, neutral))
    is_equal = build.compare("oeq" if lanes.type.is_float else "eq", lanes, step.spread(extreme))
    return extreme, build.select(entered, is_equal, 0)


def _as_word(mask: Value, step: Step) -> Value | None:
    count, body = mask.type.count, step.body
    if count > 64 or body.target.is_coprocessor or body.layout.big_endian:
        return None
    return build.resize(build.bitcast(mask, integer(count)), 32 if count <= 32 else 64)


def _any(mask: Value, step: Step) -> Value:
    """For a mask whose set lane is asked for too, so that both use one word."""
    word = _as_word(mask, step)
    return build.compare("ne", word, 0) if word else build.reduce("or", mask)


def set_lane(mask: Value, step: Step, *, last: bool) -> Value:
    """The number of the first or last lane that is set, as wide as an address."""
    count, bits = mask.type.count, step.position.type.bits
    if word := _as_word(mask, step):
        # An exclusive or would make `bsr` of the count, which AMD's cores run in microcode.
        zeros = build.call("llvm.ctlz" if last else "llvm.cttz", word.type, word, Number(i1, 1))
        return build.resize(Number(word.type, word.type.bits - 1) - zeros if last else zeros, bits)
    places = build.select(mask, build.lane_indices(count, i16), 0 if last else -1)
    return build.resize(build.reduce("umax" if last else "umin", places), bits)


def read_choice(body: Body, phi: Value) -> Choice | None:
    """A contest must yet be matched with the phi that holds its best value."""
    if phi.type.count:
        return None
    value, tests = body.flat.phis[phi][1].resolved(), list[tuple[Value, bool]]()
    while phi in (operands := [each.resolved() for each in value.operands]):
        if value.op == "select" and operands[0] is not phi:
            tests += alternatives(operands[0], operands[1] is phi)
            value = operands[2 if operands[1] is phi else 1]
        elif value.op in traits.INTEGER_EXTREMES:
            op, value = value.op, operands[operands[0] is phi]
            tests.append((beats(op, value, phi), False))
        else:
            return None
    if not tests or uses_state(body, value):
        return None
    contested = [test for test in tests if uses_state(body, test[0])]
    passed = (
        negation(x) if fails_if else x for x, fails_if in tests if (x, fails_if) not in contested
    )
    contest, opposite = _contests(body, phi, contested)
    if contested and not contest:
        return None
    choice = Choice(body, phi, value, reduce(both, [TRUE, *passed]), contest)
    choice.opposite = opposite
    return choice


def beats(extreme: str, candidate: Value, best: Value) -> Value:
    """Whether this integer minimum or maximum of the two differs from `best`."""
    return build.compare(extreme[-4] + ("gt" if extreme.endswith("max") else "lt"), candidate, best)


def _contests(
    body: Body, phi: Value, tests: list[tuple[Value, bool]]
) -> tuple[Contest | None, Contest | None]:
    """The one to win, and in `if (x < low) ... else if (x > high)` the one to lose before it."""
    if len(tests) == 1:
        return _contest(body, *tests[0]), None
    for own, (other, fails_if) in permutations(tests, 2) if len(tests) == 2 else ():
        won, lost = _contest(body, *own), _contest(body, other, not fails_if)
        if won and lost and won.best is phi and won.is_strict and won.candidate is lost.candidate:
            kind, relation = won.predicate[0], won.predicate[1:]
            is_ordered = kind == "o" or phi.type.is_int
            if is_ordered and lost.predicate == kind + MIRRORED[relation]:
                return won, lost
    return None, None


def uses_state(body: Body, value: Value) -> bool:
    phis = (each for each in sources([value]) if each in body.flat.phis)
    return any(each not in body.evolution.counters for each in phis)


def _contest(body: Body, test: Value, fails_if: bool) -> Contest | None:
    kind, relation = test.predicate[:-2], test.predicate[-2:]
    if test.op not in ("icmp", "fcmp") or relation not in ("lt", "le", "gt", "ge"):
        return None
    candidate, best = (each.resolved() for each in test.operands)
    if candidate in body.flat.phis:
        candidate, best, relation = best, candidate, MIRRORED[relation]
    if best not in body.flat.phis or uses_state(body, candidate):
        return None
    if fails_if:
        relation = INVERSE[relation]
        kind = {"o": "u", "u": "o"}[kind] if test.op == "fcmp" else kind
    if test.op == "fcmp" and not {"nnan", "fast"}.isdisjoint(test.flags):
        kind = "o"
    is_usual = best.type in (f32, f64) or (best.type.is_int and 8 <= best.type.bits <= 64)
    return Contest(candidate, kind + relation, best) if is_usual else None


def is_decided(choice: Choice, choices: dict[Value, Choice]) -> bool:
    """Whether the phi that a contest is held against keeps the best of the same contest."""
    if not (contest := choice.contest):
        return True
    if lost := choice.opposite:
        rival = choices.get(lost.best)
        is_plain = rival and rival.entered == TRUE and rival.value is lost.candidate
        if not (rival and is_plain and rival.contest == lost and not rival.opposite):
            return False
    keeper = choices.get(contest.best)
    if not (keeper and (own := keeper.contest) and own.best is keeper.phi):
        return False
    is_same = (own.candidate, own.op, own.predicate[0]) == (
        contest.candidate,
        contest.op,
        contest.predicate[0],
    )
    keeps_winner = keeper.value is own.candidate and (keeper is choice or not keeper.opposite)
    return is_same and keeps_winner and is_same_condition(keeper.entered, choice.entered)
