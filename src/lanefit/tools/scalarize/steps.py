"""Scalarizes one function."""

from lanefit.ir import portable
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction
from lanefit.passes.expand import compression, lane_by_lane, lookups
from lanefit.passes.normalize import aggregates, blocks, matrices, predicated, shapes
from lanefit.passes.select import partial
from lanefit.rules.rewriter import Rules
from lanefit.tools.scalarize.cuts import Cuts
from lanefit.tools.scalarize.handlers import handlers_for
from lanefit.tools.scalarize.splitter import Conservative, Splitter, is_new

_PLAIN_FORMS = (
    aggregates.RULES.only(("extractvalue", "insertvalue", "select", "freeze"))
    + predicated.RULES
    + matrices.RULES
    + shapes.RULES.only(op for op in shapes.RULES.by_op if op.startswith("llvm."))
    + lookups.RULES.only([portable.LOOKUP])
)
_PLAIN_ACCESSES = (
    aggregates.RULES.only(("load", "store"))
    + lane_by_lane.RULES.only(op for op in lane_by_lane.RULES.by_op if op != "llvm.fake.use")
    + compression.RULES
)
_CONDITIONAL_ACCESSES = partial.RULES.only((portable.LOAD_IF, portable.STORE_IF))


class _Normalizer(Conservative):
    """Brings what is going to be cut into the forms that fitting knows."""

    def __init__(self, function: Function, cuts: Cuts) -> None:
        rules = _PLAIN_FORMS + (_PLAIN_ACCESSES if cuts.load_store else Rules())
        super().__init__(function, cuts.target, rules)
        self._cuts = cuts

    def visit(self, inst: Instruction) -> None:
        if is_new(inst) or not self._cuts.leaves_alone(inst):
            super().visit(inst)
        else:
            inst.operands = [each.resolved() for each in inst.operands]
            self.block.append(inst)


def scalarize_function(function: Function, cuts: Cuts) -> None:
    blocks.tidy_blocks(function, merge=False)
    aggregates.split_phis(function)
    _Normalizer(function, cuts).run()
    Splitter(function, cuts, handlers_for(cuts)).run()
    if any(inst.op in _CONDITIONAL_ACCESSES.by_op for inst in function.instructions()):
        Conservative(function, cuts.target, _CONDITIONAL_ACCESSES).run()
