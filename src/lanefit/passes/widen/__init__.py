"""Does several iterations of a loop over short vectors at once, so that they fill the registers.

A loop over `<4 x float>` uses a quarter of a 512-bit register, and one over `<31 x i8>` has a
ragged end in every iteration. A wider copy of the loop goes first; the original does what is left.
"""

from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import counted_loop
from lanefit.ir import edit
from lanefit.ir.function import Function
from lanefit.ir.values import Block
from lanefit.passes.normalize import BASICS
from lanefit.passes.widen.body import read_body
from lanefit.passes.widen.emit import emit_fused
from lanefit.passes.widen.profit import choose_width
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target


def fuse_iterations(function: Function, target: Target) -> None:
    if not target.fuses_loops or function.is_optimized_for_size:
        return
    flow, additions = Flow(function), dict[Block, list[Block]]()
    users = function.users() if flow.loops else {}
    for loop in flow.loops:
        counted = counted_loop(loop, flow, function.data_layout)
        # A loop that leads straight into this one may have just been given a second way out.
        if not counted or counted.entering.terminator.op != "br" or _is_stale(counted.block, flow):
            continue
        if (body := read_body(counted, users)) and (width := choose_width(body, target)):
            additions.setdefault(counted.entering, []).extend(emit_fused(body, width))
    if additions:
        edit.insert_blocks(function, additions)
        rewrite(function, target, BASICS)


def _is_stale(block: Block, flow: Flow) -> bool:
    return any(set(phi.incoming) != set(flow.predecessors[block]) for phi in block.phis())
