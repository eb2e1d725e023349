"""For a target that a TOML file describes: what it does not list is expanded, or else unrolled."""

from lanefit.expand import float_identities
from lanefit.select import unrolling
from lanefit.select.common import Selector

SELECTOR = Selector(
    whole=float_identities.RULES, handlers=unrolling.HANDLERS, pieces=unrolling.RULES
)
