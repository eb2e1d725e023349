"""Rewrites each vector operation on pieces that fit the target."""

from lanefit.ir.function import Function
from lanefit.passes.fit import (
    lanewise,
    masked,
    memory,
    movement,
    packing,
    reductions,
    resize,
    staging,
)
from lanefit.passes.fit.fitter import Fitter, Handlers
from lanefit.passes.layout.layout import Policy
from lanefit.passes.layout.webs import Layouts
from lanefit.passes.normalize import BASICS
from lanefit.rules.rewriter import rewrite

HANDLERS = (
    resize.HANDLERS
    + lanewise.HANDLERS
    + movement.HANDLERS
    + memory.HANDLERS
    + packing.HANDLERS
    + masked.HANDLERS
    + reductions.HANDLERS
)


def fit(function: Function, policy: Policy, handlers: Handlers = HANDLERS) -> None:
    if any(inst.op in staging.MASKED for inst in function.instructions()):
        rewrite(function, policy.target, BASICS + staging.RULES)
    Fitter(function, Layouts(function, policy), handlers).run()
