"""For a target that a TOML file describes: what it does not list is expanded, or else unrolled."""

from lanefit.passes.expand import float_identities
from lanefit.passes.select import scalarizing
from lanefit.passes.select.common import Selector

SELECTOR = Selector(
    whole=float_identities.RULES, handlers=scalarizing.HANDLERS, pieces=scalarizing.RULES
)
