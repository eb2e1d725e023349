"""Rewrites each vector operation on pieces that fit the target."""

from lanefit.ir.function import Function
from lanefit.passes.fit import lanewise, masked, memory, movement, packing, reductions, resize
from lanefit.passes.fit.fitter import Fitter, Handlers
from lanefit.passes.layout.layout import Policy
from lanefit.passes.layout.webs import Layouts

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
    Fitter(function, Layouts(function, policy), handlers).run()
