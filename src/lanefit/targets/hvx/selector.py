"""Hexagon HVX: every piece becomes intrinsics, so that LLVM only allocates, packs and encodes."""

from lanefit.ir.function import Function
from lanefit.passes.normalize import algebra, shapes
from lanefit.passes.select.common import Selector
from lanefit.rules.rewriter import rewrite
from lanefit.targets.hvx import (
    accesses,
    arithmetic,
    boundary,
    division,
    doublewords,
    floats,
    idioms,
    masks,
    memory,
    movement,
    packing,
    sums,
    variants,
    widths,
)
from lanefit.targets.hvx.policy import HvxPolicy
from lanefit.targets.target import Target

_LOWERING = (
    algebra.RULES
    + shapes.RULES
    + floats.ON_BITS
    + arithmetic.FUNNELS
    + division.RULES
    + doublewords.RULES
    + doublewords.FOLLOWING
    + idioms.PRODUCTS
)


def _lower(function: Function, target: Target) -> None:
    if "hvx" in target.extensions:
        doublewords.split_phis(function)
        rewrite(function, target, _LOWERING)


SELECTOR = Selector(
    policy=HvxPolicy,
    refine=variants.refine,
    whole=idioms.RULES + masks.WHOLE + floats.WHOLE,
    lower=_lower,
    handlers=accesses.HANDLERS + widths.HANDLERS + masks.HANDLERS + movement.HANDLERS,
    pieces=boundary.CANCELLING
    + masks.RULES
    + sums.RULES
    + arithmetic.RULES
    + arithmetic.FUNNELS
    + widths.RULES
    + movement.RULES
    + memory.RULES
    + packing.RULES
    + floats.RULES
    + doublewords.RULES
    + idioms.PRODUCTS
    + movement.LAST_RESORT,
    finish=boundary.finish,
)
