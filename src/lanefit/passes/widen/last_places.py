"""The last iteration to pass a test, as in `if (a[i] < 0) last = i`, with no mask of bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.analysis.cost import lane_bits
from lanefit.analysis.evolution import ITERATION, variable
from lanefit.ir import build
from lanefit.ir.types import i32, vector
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.choices import Choice
from lanefit.passes.widen.graph import sources

if TYPE_CHECKING:
    from lanefit.passes.widen.entry import Entry
    from lanefit.passes.widen.step import Step


def fits_in_lanes(choice: Choice) -> bool:
    """Tests of narrower lanes are cheaper to take as bits, of which a step has few words."""
    body, loads = choice.body, (x for x in sources([choice.entered]) if x.op == "load")
    is_a_place = choice.is_linear and not (choice.contest or body.is_invariant(choice.value))
    is_counted = bool(body.bounds) and not body.restarts
    return is_a_place and is_counted and min((lane_bits(x.type) for x in loads), default=0) >= 32


class LastPlace(Choice):
    """The scalar counts the iterations up to the last that passed, and is 0 before the first.

    Each lane of the state has that count as if it were the first lane of its step.
    """

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice.body, choice.phi, choice.value, choice.entered, None)
        self.body.rely_on(variable(ITERATION).given(0, (1 << 31) - 2))

    def initial(self, entry: Entry) -> Value:
        return Number(i32, 0)

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        iteration = build.resize(scalar, entry.index_type.bits) - 1
        value = entry.at(self.body.evolution.of(self.value), self.phi.type, iteration)
        return build.select(build.compare("ne", scalar, 0), value, self.start)

    def enter(self, scalar: Value, width: int) -> Value:
        return Number(vector(width, i32), 0)

    def advance(self, step: Step) -> Value:
        count = step.spread(build.resize(step.position, 32) + 1)
        return build.select(step.lanes(self.entered), count, step.states[self.phi])

    def leave(self, scalar: Value, state: Value) -> Value:
        counts = state + build.lane_indices(state.type.count, i32)
        passed = build.select(build.compare("ne", state, 0), counts, 0)
        return build.smax(scalar, build.reduce("smax", passed))
