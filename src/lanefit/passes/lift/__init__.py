"""Finds idioms once, at full width, and says them as portable operations."""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.ir import portable
from lanefit.ir.function import Function
from lanefit.passes.lift import (
    chains,
    dots,
    exchanges,
    idioms,
    lane_loops,
    narrower,
    stores,
    tables,
    totals,
)
from lanefit.passes.normalize import BASICS, blocks
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target

_FORMS = BASICS + chains.RULES + exchanges.RULES + tables.RULES
_IDIOMS = BASICS + idioms.RULES + dots.REDUCTIONS + dots.PICKS
_NARROWER = BASICS + narrower.RULES
_SUMS = BASICS + dots.SUMS


def lift_chains(function: Function, target: Target) -> None:
    """Finds what must be seen before narrow elements are promoted, and before loops are fused."""
    if lane_loops.lift_lane_loops(function):
        rewrite(function, target, BASICS)
        blocks.tidy_blocks(function)
        remove_dead_code(function)
    stores.rejoin_stores(function)
    if any(
        inst.op in (portable.BUILD, "shufflevector") or (inst.type.count and 1 < inst.type.bits < 8)
        for inst in function.instructions()
    ):
        rewrite(function, target, _FORMS)


def lift(function: Function, target: Target) -> None:
    """Reductions and idioms are easiest to see as written, and sums of products once narrowed."""
    widens = any(
        inst.op in ("zext", "sext") and inst.type.count for inst in function.instructions()
    )
    rewrite(function, target, _IDIOMS)
    if widens:
        totals.accumulate_totals(function, target)
        rewrite(function, target, _NARROWER)
        rewrite(function, target, _SUMS)
