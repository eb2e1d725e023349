"""A last value that the loop itself uses, as when gaps are filled with the reading before them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.ir import build
from lanefit.ir.constants import zero
from lanefit.ir.values import Value
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.choices import Choice
from lanefit.passes.widen.folds import scan_masks

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step


class Fill(Carried):
    """A scan, in which a lane that has no value yet takes that of an earlier one."""

    description = "a last value in each iteration"

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice.body, choice.phi)
        self._value, self._entered = choice.value, choice.entered

    def inputs(self) -> list[Value]:
        return [self._value, self._entered]

    def _after(self, step: Step) -> Value:
        """Poison would spread through the masks, where a select keeps it in its lane."""
        values, entered = (build.freeze(step.lanes(each)) for each in self.inputs())
        has = build.resize(entered, values.type.bits, signed=True)
        bits, none = build.as_integers(values) & has, zero(has.type)
        for mask in scan_masks(has.type, step):
            bits |= build.shuffle(bits, mask, none) & ~has
            has |= build.shuffle(has, mask, none)
        before = step.spread(step.states[self.phi])
        return build.select(build.compare("slt", has, 0), build.bitcast(bits, values.type), before)

    def advance(self, step: Step) -> Value:
        return build.extract(step.once(self, lambda: self._after(step)), step.width - 1)

    def lanes(self, step: Step, value: Value) -> Value:
        after = step.once(self, lambda: self._after(step))
        if value is not self.phi:
            return after
        before = step.spread(step.states[self.phi])
        return build.permute([after, before], (step.width, *range(step.width - 1)))
