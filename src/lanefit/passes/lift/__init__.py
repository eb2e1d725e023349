"""Finds idioms once, at full width, and says them as portable operations."""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.widths import CASTS
from lanefit.ir import portable
from lanefit.ir.function import Function
from lanefit.passes.lift import (
    chains,
    dots,
    exchanges,
    fields,
    forms,
    idioms,
    lane_loops,
    narrower,
    phis,
    reductions,
    scalars,
    scans,
    stores,
    tables,
    totals,
    trees,
)
from lanefit.passes.normalize import BASICS, blocks
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target

_CHAINS = BASICS + chains.RULES + exchanges.RULES + scans.RULES + tables.RULES + trees.RULES
_LANEWISE = BASICS + forms.RULES + scalars.RULES + fields.RULES + idioms.RULES
_AS_WRITTEN = _LANEWISE + reductions.RULES + dots.REDUCTIONS + dots.PICKS
_SUMS = BASICS + forms.RULES + dots.SUMS
# Narrowing can reveal an idiom, whose result can then be narrowed in turn.
_ROUNDS_OF_NARROWING = 2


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
        rewrite(function, target, _CHAINS)


def lift(function: Function, target: Target) -> None:
    """Reductions and idioms are easiest to see as written, and sums of products once narrowed."""
    resizes = any(inst.op in CASTS and inst.type.count for inst in function.instructions())
    if resizes:
        phis.bound_phis(function)
    if resizes and totals.totals_of_sums(function):
        rewrite(function, target, _LANEWISE)
        totals.accumulate_totals(function, target)
    rewrite(function, target, _AS_WRITTEN)
    if not resizes:
        return
    for _ in range(_ROUNDS_OF_NARROWING):
        if not narrower.narrow(function, target, _LANEWISE):
            break
    rewrite(function, target, _SUMS)
