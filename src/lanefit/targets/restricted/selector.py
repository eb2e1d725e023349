"""For a described target that permits only some lane counts."""

from dataclasses import replace

from lanefit.passes.fit import exact
from lanefit.passes.layout.exact import ExactPolicy
from lanefit.targets.described import selector as described

SELECTOR = replace(
    described.SELECTOR, policy=ExactPolicy, handlers=described.SELECTOR.handlers + exact.HANDLERS
)
