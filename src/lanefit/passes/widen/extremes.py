"""A least or greatest value that is written as a comparison and a choice."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.ir import build
from lanefit.ir.types import is_power_of_two
from lanefit.ir.values import Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.choices import Choice, Contest
from lanefit.passes.widen.folds import Fold
from lanefit.passes.widen.graph import TRUE, both

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step


def as_extreme(body: Body, choice: Choice) -> Carried | None:
    """For a choice whose place nobody keeps. Each lane can then keep an extreme of its own."""
    contest, following = choice.contest, choice.following.resolved()
    if not (contest and contest.best is choice.phi):
        return None
    flags = {*following.flags, *following.operands[0].flags}
    is_loose = "fast" in flags or {"nnan", "nsz"} <= flags
    if choice.entered != TRUE and not choice.phi.type.is_float:
        return None
    choice.rule_out_opposite()
    if choice.entered == TRUE and (is_loose or choice.phi.type.is_int):
        fold = Fold(body, choice.phi, contest.op, choice.value)
        fold.flags = ("nnan", "nsz") if is_loose else ()
        return fold
    return FloatExtreme(body, choice, contest)


def _is_negative_zero(x: Value) -> Value:
    return build.compare("eq", build.as_integers(x), 1 << x.type.bits - 1)


class FloatExtreme(Carried):
    """The order of the iterations only shows in which zero wins, and in a NaN that does. So the
    scalar loop takes over before any lane would hold -0, or such a NaN.
    """

    description = "an extreme"
    is_idempotent, has_lanes = True, False

    def __init__(self, body: Body, choice: Choice, contest: Contest) -> None:
        super().__init__(body, choice.phi)
        self.choice, self._value, self._entered = choice, choice.value, choice.entered
        self._predicate = f"o{contest.predicate[1]}t"
        self.may_give_up = self._value.op != "llvm.fabs"
        body.requirements.append(~_is_negative_zero(self.start))
        if contest.predicate[0] == "u":
            body.requirements.append(build.compare("ord", self.start, self.start))
            body.doubts.append(both(self._entered, build.compare("uno", self._value, self._value)))
        self._lets_ties_win = not contest.is_strict

    def inputs(self) -> list[Value]:
        return [self._value, self._entered]

    def _better(self, x: Value, best: Value) -> Value:
        return build.select(build.compare(self._predicate, x, best), x, best)

    def enter(self, scalar: Value, width: int) -> Value:
        return build.splat(scalar, width)

    def advance(self, step: Step) -> Value:
        state, lanes = step.states[self.phi], step.lanes(self._value)
        if self._entered != TRUE:
            lanes = build.select(step.lanes(self._entered), lanes, state)
        best = self._better(lanes, state)
        if self.may_give_up:
            step.doubt(_is_negative_zero(lanes if self._lets_ties_win else best))
        return best

    def leave(self, scalar: Value, state: Value) -> Value:
        while state.type.count > 1 and is_power_of_two(state.type.count):
            state = self._better(*build.halves(state))
        return build.tree(self._better, build.scalars_of(state))
