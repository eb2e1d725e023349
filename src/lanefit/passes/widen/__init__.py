"""Does several iterations of a loop at once, with no thought for registers.

A loop over `<4 x float>` uses a quarter of a 512-bit register, and a scalar is the case of one
lane. Each part of the loop is said in its plain vector form, and the later steps fit that.

    flatten -> reading -> packs -> sizing -> entry, emit -> splice

`reading` sorts what `flatten` made of the blocks: exits, streams of memory and their windows,
lookups in tables, and the values that are carried round the loop, shadows among them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from lanefit.analysis.flow import Flow, Loop
from lanefit.ir import edit
from lanefit.ir.function import Function
from lanefit.ir.values import Block
from lanefit.passes.loops import toolkit
from lanefit.passes.normalize import BASICS, blocks
from lanefit.passes.widen import short_vectors
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.emit import Plan
from lanefit.passes.widen.graph import DeclinedError
from lanefit.passes.widen.reading import read_body
from lanefit.passes.widen.splice import Region, Version
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target


class Loops:
    """The innermost loops of a function, in an order in which each can be changed in turn."""

    def __init__(self, function: Function, target: Target) -> None:
        self.function, self.target, self.flow = function, target, Flow(function)
        self._users = function.users() if self.flow.loops else {}
        self._additions: dict[Block, list[Block]] = {}
        self._latches: dict[Loop, Block] = {}  # of the loops that restart
        self.has_changed = False

    def __iter__(self) -> Iterator[Loop]:
        outer = {loop.parent for loop in self.flow.loops}
        innermost = (loop for loop in self.flow.loops if loop not in outer)
        return iter(sorted(innermost, key=lambda loop: self.flow.position[loop.header]))

    def _one_edge(self, loop: Loop, *, from_inside: bool) -> Block:
        """The preheader, or a latch that does nothing else."""
        sources = toolkit.edges_into(loop, from_inside=from_inside)
        if len(sources) == 1 and not from_inside and sources[0].terminator.op == "br":
            return sources[0]
        if not toolkit.can_merge_edges(loop.header, sources):
            raise DeclinedError("it is entered by a computed jump or an exception")
        block = toolkit.merge_edges(loop.header, sources, "latch" if from_inside else "preheader")
        self._additions.setdefault(sources[-1], []).append(block)
        for phi in block.phis():
            for operand in phi.operands:
                self._users.setdefault(operand, []).append(phi)
        if from_inside:
            loop.append(block)
            looping = (each for each in sources[-1].terminator.metadata if each[0] == "llvm.loop")
            block.terminator.metadata += tuple(looping)
        return block

    def read(self, loop: Loop, *, may_restart: bool) -> Body:
        if not loop.header.phis():
            raise DeclinedError("it has no counter")
        if loop not in self._latches:
            body = read_body(
                self.function, self.target, loop, self._one_edge(loop, from_inside=False)
            )
            if not body.restarts:
                return body
            if not may_restart:
                raise DeclinedError("its length depends on data")
            self._latches[loop] = self._one_edge(loop, from_inside=True)
        return read_body(self.function, self.target, loop, self._latches[loop])

    def version(self, body: Body, plan: Plan) -> Version:
        return Version(body, plan, self.flow, self._users)

    def accept(self, version: Version, region: Region) -> None:
        entering = version.body.flat.entering
        self._additions.setdefault(entering, []).extend(version.splice(region))
        self.has_changed = True

    def finish(self) -> None:
        edit.insert_blocks(self.function, self._additions)


def fuse_iterations(function: Function, target: Target) -> None:
    """Widens the loops that have vectors already, in place."""
    if not target.fuses_loops or function.is_optimized_for_size:
        return
    loops = Loops(function, target)
    for loop in loops:
        if len(loop.blocks) == 1 and any(inst.type.count for inst in loop.header.instructions):
            with suppress(DeclinedError):
                body = loops.read(loop, may_restart=False)
                version = loops.version(body, short_vectors.plan_for(body))
                stages = version.stages
                loops.accept(version, Region(stages.blocks, stages.done, stages.scalars))
    loops.finish()
    if loops.has_changed:
        blocks.tidy_blocks(function)
        rewrite(function, target, BASICS)
