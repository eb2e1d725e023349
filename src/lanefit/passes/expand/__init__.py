"""Portable rules, at full width, for the elements and operations that a target lacks.

They may make vectors wider, as division through floats does, so they run before slicing.
"""

from functools import cache

from lanefit.ir import portable
from lanefit.ir.function import Function
from lanefit.passes.expand import (
    arithmetic,
    assembled,
    bit_twiddling,
    booleans,
    compression,
    conversions,
    division,
    gathers,
    lane_by_lane,
    lookups,
    math,
    meanings,
    narrowing,
    odd_integers,
    packed,
    small_floats,
    tiles,
)
from lanefit.passes.normalize import BASICS
from lanefit.rules.rewriter import Rules, rewrite
from lanefit.targets.target import Target

_ELEMENTS = booleans.RULES + packed.RULES + odd_integers.RULES + small_floats.RULES
_PROMOTING = BASICS + arithmetic.COMPOSITES + lane_by_lane.RULES + _ELEMENTS
_OPERATIONS = (
    assembled.RULES
    + arithmetic.RULES
    + bit_twiddling.RULES
    + conversions.RULES
    + division.RULES
    + gathers.RULES
    + lookups.RULES
    + compression.RULES
    + narrowing.RULES
    + tiles.RULES
    + meanings.RULES
)
# For the operations that end up on single lanes.
PORTABLE = (
    arithmetic.RULES.only(portable.LANEWISE)
    + meanings.RULES
    + small_floats.RULES.only(small_floats.COMPUTING)
)


def promote(function: Function, target: Target) -> None:
    """Moves each element that the target lacks into one that it has."""
    for carrier in (odd_integers.CARRIER, small_floats.CARRIER):
        carrier.retype_phis(function, target)
    rewrite(function, target, _PROMOTING)


def expand(function: Function, target: Target, own: Rules) -> None:
    """`own` are the target's rules for whole vectors, which go before the portable ones."""
    rewrite(function, target, _expanding(own))


@cache
def _expanding(own: Rules, *, inlines_math: bool = False) -> Rules:
    first = math.RULES + own if inlines_math else own
    return BASICS + first + _OPERATIONS + arithmetic.COMPOSITES + _ELEMENTS


def inline_math(function: Function, target: Target, own: Rules) -> None:
    """Expands the math functions that the target lacks, and what they are made of."""
    candidates = (inst for inst in function.instructions() if inst.op in math.FUNCTIONS)
    if any(math.applies_to(inst, target) for inst in candidates):
        rewrite(function, target, _expanding(own, inlines_math=True))
