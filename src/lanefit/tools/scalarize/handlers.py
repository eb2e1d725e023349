"""The handlers that the Scalarizer's options choose."""

from lanefit.ir import traits
from lanefit.ir.pieces import suffixed
from lanefit.ir.values import Instruction, Number
from lanefit.passes import fit
from lanefit.passes.fit import exact, movement
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.tools.scalarize.cuts import Cuts

_OWN = Handlers()


@_OWN.on("extractelement")
def choose_among_lanes(inst: Instruction, fitter: Fitter) -> Result | None:
    """Only names the chain of selects that the shared handler makes."""
    if not inst.operands[0].type.count or isinstance(inst.operands[1], Number):
        return None
    result = link = movement.extract(inst, fitter)
    for number in reversed(range(1, len(fitter.plain_layout(inst.operands[0]).groups))):
        if not isinstance(link, Instruction) or link.op != "select" or link.name:
            break
        link.name = inst.name if link is result else suffixed(inst, f".upto{number}")
        link = link.operands[2]
    return result


def _at_constant_index(inst: Instruction, fitter: Fitter) -> Result | None:
    if not isinstance(inst.operands[-1], Number):
        return None
    return (movement.insert if inst.op == "insertelement" else movement.extract)(inst, fitter)


def handlers_for(cuts: Cuts) -> Handlers:
    """What no handler takes stays whole."""
    chosen = _OWN + exact.HANDLERS + fit.HANDLERS
    if not cuts.load_store:
        for op in traits.READS | traits.WRITES:
            chosen.by_op.pop(op, None)
    if not cuts.variable_insert_extract:
        chosen.by_op["insertelement"] = chosen.by_op["extractelement"] = [_at_constant_index]
    return chosen
