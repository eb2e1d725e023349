"""Brings a function into the few forms that the later steps know."""

from lanefit.ir.function import Function
from lanefit.passes.loops import counters
from lanefit.passes.normalize import (
    aggregates,
    algebra,
    blocks,
    matrices,
    predicated,
    shapes,
    unselectable,
)
from lanefit.passes.normalize.expressions import unfold_constant_expressions
from lanefit.passes.normalize.operands import order_operands
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target

BASICS = algebra.RULES + shapes.RULES  # what each step at full width keeps true
_RULES = (
    aggregates.RULES
    + predicated.RULES
    + matrices.RULES
    + unselectable.RULES
    + shapes.RULES
    + algebra.RULES
    + counters.RULES
)


def normalize(function: Function, target: Target) -> None:
    blocks.tidy_blocks(function)
    unfold_constant_expressions(function)
    order_operands(function)
    if target.fuses_loops:
        counters.widen_counters(function)
    aggregates.split_phis(function)
    rewrite(function, target, _RULES)
