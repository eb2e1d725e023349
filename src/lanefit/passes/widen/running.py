"""Choices whose value the loop uses in each iteration. They are scans that keep their order."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.ir import build
from lanefit.ir.constants import real, zero
from lanefit.ir.values import Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.choices import Choice
from lanefit.passes.widen.extremes import FloatExtreme
from lanefit.passes.widen.folds import scan_masks
from lanefit.passes.widen.graph import DeclinedError

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step


def with_lanes(kind: Carried) -> Carried:
    if isinstance(kind, FloatExtreme):
        return _Extreme(kind.choice)
    if isinstance(kind, Choice) and not kind.contest and kind.phi.type.bits in (8, 16, 32, 64):
        return _LastValue(kind.body, kind.phi, kind.value, kind.entered)
    raise DeclinedError("it uses a running result")


class Running(Carried):
    """A scan of two inputs. The state is its result in the last lane."""

    def __init__(self, body: Body, phi: Value, *inputs: Value) -> None:
        super().__init__(body, phi)
        self._inputs = list(inputs)

    def inputs(self) -> list[Value]:
        return self._inputs

    def _scanned(self, values: Value, others: Value, before: Value, step: Step, /) -> Value:
        raise NotImplementedError

    def _before(self, step: Step) -> Value:
        return step.spread(step.states[self.phi])

    def _after(self, step: Step) -> Value:
        """Poison in a lane that is not entered must not spread."""
        values, entered = (build.freeze(step.lanes(each)) for each in self.inputs())
        return step.once(self, lambda: self._scanned(values, entered, self._before(step), step))

    def advance(self, step: Step) -> Value:
        return build.extract(self._after(step), step.width - 1)

    def lanes(self, step: Step, value: Value) -> Value:
        after, earlier = self._after(step), (step.width, *range(step.width - 1))
        return build.permute([after, self._before(step)], earlier) if value is self.phi else after


def scanned_in_segments(lanes: Value, starts: Value, op: str, step: Step) -> tuple[Value, Value]:
    """Each lane combined with those before it, back to one that is all ones in `starts`.

    The second result is all ones in the lanes that have such a start.
    """
    none = zero(starts.type)
    for mask in scan_masks(starts.type, step):
        lanes = lanes.combine(op, build.shuffle(lanes, mask, none) & ~starts)
        starts |= build.shuffle(starts, mask, none)
    return lanes, starts


class _LastValue(Running):
    """As when gaps are filled forward. A lane without a value takes that of an earlier one."""

    description = "a running last value"

    def _scanned(self, values: Value, entered: Value, before: Value, step: Step) -> Value:
        has = build.resize(entered, values.type.bits, signed=True)
        bits, has = scanned_in_segments(build.as_integers(values) & has, has, "or", step)
        return build.select(build.compare("slt", has, 0), build.bitcast(bits, values.type), before)


class _Extreme(Running):
    """Of floats. A NaN never wins, and of two zeros the one wins that would in the loop."""

    description = "a running extreme"

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice.body, choice.phi, choice.value, choice.entered)
        self._choice = choice

    def _scanned(self, values: Value, entered: Value, before: Value, step: Step) -> Value:
        assert self._choice.contest
        predicate = f"o{self._choice.contest.predicate[1:]}"

        def better(later: Value, earlier: Value) -> Value:
            return build.select(build.compare(predicate, later, earlier), later, earlier)

        worst = real(values.type, float("-inf" if predicate[1] == "g" else "inf"))
        best = build.select(entered, better(values, worst), worst)
        for mask in scan_masks(best.type, step):
            best = better(best, build.shuffle(best, mask, worst))
        return better(best, before)
