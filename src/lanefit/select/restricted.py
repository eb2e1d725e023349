"""For a described target that permits only some lane counts."""

from dataclasses import replace

from lanefit.fit import exact
from lanefit.layout.exact import ExactPolicy
from lanefit.select import described

SELECTOR = replace(
    described.SELECTOR, policy=ExactPolicy, handlers=described.SELECTOR.handlers + exact.HANDLERS
)
