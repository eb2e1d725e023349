"""Finds idioms once, at full width, and says them as portable operations."""

from lanefit.ir.function import Function
from lanefit.lift import chains, dots, idioms, narrower, stores, totals
from lanefit.normalize import algebra, shapes
from lanefit.rewrite import rewrite
from lanefit.targets.target import Target

_BASICS = algebra.RULES + shapes.RULES
_CHAINS = _BASICS + chains.RULES
# Reductions and idioms are easiest to see as they were written, sums of products once narrowed.
_STAGES = (_BASICS + idioms.RULES + dots.REDUCTIONS, _BASICS + narrower.RULES, _BASICS + dots.SUMS)


def lift_chains(function: Function, target: Target) -> None:
    """Turns work that was written a lane at a time back into vector operations."""
    stores.rejoin_stores(function)
    if any(inst.op == "lane.build" for inst in function.instructions()):
        rewrite(function, target, _CHAINS)


def lift(function: Function, target: Target) -> None:
    widens = any(
        inst.op in ("zext", "sext") and inst.type.count for inst in function.instructions()
    )
    for rules in _STAGES if widens else _STAGES[:1]:
        rewrite(function, target, rules)
        if widens and rules is _STAGES[0]:
            totals.accumulate_totals(function, target)
