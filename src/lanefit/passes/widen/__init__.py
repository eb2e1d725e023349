"""Does several iterations of a loop at once, with no thought for registers.

A loop over `<4 x float>` uses a quarter of a 512-bit register, and a scalar is the case of one
lane. Each part of the loop is said in its plain vector form, and the later steps fit that.

    flatten -> reading -> prospects -> packs -> sizing -> entry, emit -> gate, splice

`flatten` makes a `graph` of the blocks: without `detours`, with inner loops as `nests` or
unrolled, `bitsets` as bytes, and with a whole round of `phases`. `reading` sorts that graph into
exits and `borders`, `streams` of memory and their `windows`, `tables` and `gathers`, and the values
that are `carried`. Before that, `scratch` arrays and `fields` become values, and `forks` accesses.
The `gate` tests all `rows` of an outer loop at once; an inner loop may store down `columns`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from lanefit.analysis.flow import Flow, Loop
from lanefit.ir import edit
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction
from lanefit.passes.loops import toolkit
from lanefit.passes.loops.padding import pad_accesses
from lanefit.passes.normalize import BASICS, blocks
from lanefit.passes.widen import rows, short_vectors
from lanefit.passes.widen.bitsets import StandIns, by_bytes
from lanefit.passes.widen.body import UNLIMITED, Body
from lanefit.passes.widen.columns import goes_down_columns
from lanefit.passes.widen.detours import find_detours
from lanefit.passes.widen.emit import Plan
from lanefit.passes.widen.flatten import flatten, obstacle
from lanefit.passes.widen.gate import SINGLES, Savings
from lanefit.passes.widen.graph import DeclinedError, Flat
from lanefit.passes.widen.phases import round_length
from lanefit.passes.widen.reading import read_body
from lanefit.passes.widen.splice import Region, Version
from lanefit.passes.widen.unrolling import are_unrolled, size
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target

_LONGEST_BODY = 2000  # instructions; a block of 32 weights, unrolled, has about 400
_LONGEST_NEST, _MOST_INNER_LOOPS = 500, 4  # these keep the time linear in the depth


class Loops:
    """The loops of a function that may be widened, in an order in which each can be changed."""

    def __init__(self, function: Function, target: Target) -> None:
        self.function, self.target, self.flow = function, target, Flow(function)
        self._users = function.users() if self.flow.loops else {}
        self._additions: dict[Block, list[Block]] = {}
        self._latches: dict[Loop, Block] = {}  # of the loops that restart
        self._most_trips: dict[Loop, int] = {}  # likewise, counted from their first iteration
        self._detours: dict[Loop, set[Block]] = {}
        self._inner: dict[Loop, list[Loop]] = {loop: [] for loop in self.flow.loops}  # at any depth
        for loop in self.flow.loops:
            if loop.parent:
                self._inner[loop.parent] += [*self._inner[loop], loop][: _MOST_INNER_LOOPS + 1]
        self.covered: set[Loop] = set()  # by the steps of an outer loop
        self._done: set[Loop] = set()
        self.rows: set[Loop] = set()  # those whose outer loops can be copied
        self.has_changed = False

    def __iter__(self) -> Iterator[Loop]:
        """An outer loop comes before those that it holds, since it reads them as they are."""
        for loop in sorted(self.flow.loops, key=lambda each: self.flow.position[each.header]):
            if loop not in self._done and (not self._inner[loop] or self._may_go_round(loop)):
                self._close_around(loop)
                yield loop

    def _close_around(self, loop: Loop) -> None:
        """If it is a row, has values leave the outer loop through phis, so that can be copied."""
        outer = loop.parent
        if not outer or self._inner[outer] != [loop] or loop in self.covered:
            return
        if not rows.can_be_copied(outer, loop, self.function):
            return
        ((latch, beyond),) = outer.exits()
        later = toolkit.outside_uses(outer, self._users)
        after = toolkit.merge_edges(beyond, [latch], "after")
        for phi in beyond.phis():
            if outer.defines(value := phi.value_from(after)):
                assert isinstance(value, Instruction)
                later.setdefault(value, []).append(phi)
        toolkit.close_loop(outer, after, later)
        self._additions.setdefault(latch, []).append(after)
        self._note_uses(after)
        self.rows.add(loop)

    def _may_go_round(self, loop: Loop) -> bool:
        """Whether the inner loops are few and short, and are unrolled or store to no row."""
        inner = self._inner[loop]
        if len(inner) > _MOST_INNER_LOOPS or size(loop) > _LONGEST_NEST:
            return False
        for each in () if are_unrolled(loop, inner, self.function.data_layout) else inner:
            if any(destination not in loop for _, destination in each.exits()):
                return False
            stores = (i for block in each.blocks for i in block.instructions if i.op == "store")
            moving = [store for store in stores if each.defines(store.operands[1])]
            if moving and not goes_down_columns(each, moving, self.function.data_layout):
                return False
        instructions = (inst for block in loop.blocks for inst in block.instructions)
        return not any(obstacle(each, self.function.module) for each in instructions)

    def _one_edge(self, loop: Loop, *, from_inside: bool) -> Block:
        """The preheader, or a latch that does nothing else."""
        sources = toolkit.edges_into(loop, from_inside=from_inside)
        if len(sources) == 1 and not from_inside and sources[0].terminator.op == "br":
            return sources[0]
        if not toolkit.can_merge_edges(loop.header, sources):
            raise DeclinedError("it is entered by a computed jump or an exception")
        block = toolkit.merge_edges(loop.header, sources, "latch" if from_inside else "preheader")
        self._additions.setdefault(sources[-1], []).append(block)
        self._note_uses(block)
        if loop in self.rows and loop.parent:
            loop.parent.add(block, loop.header)
        if from_inside:
            loop.append(block)
            looping = (each for each in sources[-1].terminator.metadata if each[0] == "llvm.loop")
            block.terminator.metadata += tuple(looping)
        return block

    def _note_uses(self, block: Block) -> None:
        for phi in block.phis():
            for operand in phi.operands:
                self._users.setdefault(operand, []).append(phi)

    def detours(self, loop: Loop) -> set[Block]:
        if loop not in self._detours:
            self._detours[loop] = find_detours(self.function.module, loop, self.flow)
        return self._detours[loop]

    def read(self, loop: Loop, *, may_restart: bool) -> Body:
        if not loop.header.phis():
            raise DeclinedError("it has no counter")
        if size(loop) > _LONGEST_BODY:
            raise DeclinedError("it is too long")
        if may_restart and (body := self._in_rounds(loop)):
            return body
        if loop not in self._latches:
            body = self._read_from(loop, self._one_edge(loop, from_inside=False))
            if not body.restarts:
                return body
            if not may_restart:
                raise DeclinedError("its length depends on data")
            self._latches[loop] = self._one_edge(loop, from_inside=True)
            self._most_trips[loop] = UNLIMITED if body.has_borders else body.most_trips()
        body = self._read_from(loop, self._latches[loop])
        body.most_iterations = min(body.most_iterations, self._most_trips[loop] - SINGLES - 1)
        return body

    def _in_rounds(self, loop: Loop) -> Body | None:
        """Only from its first iteration on is it known whose turn it is."""
        is_plain = self._inner[loop] or loop in self._latches
        layout = self.function.data_layout
        if not is_plain and (turns := round_length(loop, layout, self._stand_ins(loop))) > 1:
            with suppress(DeclinedError):
                body = self._read_from(loop, self._one_edge(loop, from_inside=False), turns)
                return None if body.restarts else body
        return None

    def _stand_ins(self, loop: Loop) -> StandIns:
        return {} if self._inner[loop] else by_bytes(loop, self.function.data_layout, self._users)

    def _read_from(self, loop: Loop, entering: Block, turns: int = 1) -> Body:
        flat = Flat(loop, entering, self.detours(loop), turns, self._stand_ins(loop))
        flatten(self.function.module, flat, self._inner[loop])
        return read_body(self.function, self.target, flat, self._users)

    def version(self, body: Body, plan: Plan) -> Version:
        return Version(body, plan, self.flow, self._users)

    def accept(self, version: Version, region: Region, savings: Savings | None = None) -> None:
        flat = version.body.flat
        added = version.splice(region, savings, is_row=flat.loop in self.rows)
        self._additions.setdefault(flat.entering, []).extend(added)
        self.covered.update(self._inner[flat.loop])
        # An outer loop may be too short for a step, so the innermost is still worth widening.
        is_all = flat.is_unrolled or flat.has_columns
        self._done.update(x for x in self._inner[flat.loop] if is_all or self._inner[x])
        for block in added if self._inner[flat.loop] else ():
            self._note_uses(block)
        self.has_changed = True

    def finish(self) -> None:
        edit.insert_blocks(self.function, self._additions)


def fuse_iterations(function: Function, target: Target) -> None:
    """Widens the loops that have vectors already, in place. The others may be padded."""
    if not target.fuses_loops or function.is_optimized_for_size:
        return
    loops, declined = Loops(function, target), set[Block]()
    for loop in sorted(loops.flow.loops, key=lambda each: loops.flow.position[each.header]):
        if len(loop.blocks) == 1 and any(inst.type.count for inst in loop.header.instructions):
            try:
                body = loops.read(loop, may_restart=False)
                version = loops.version(body, short_vectors.plan_for(body))
                stages = version.stages
                loops.accept(version, Region(stages.blocks, stages.done, stages.scalars))
            except DeclinedError:
                declined.add(loop.header)
    loops.finish()
    if pad_accesses(function, target, declined) or loops.has_changed:
        blocks.tidy_blocks(function)
        rewrite(function, target, BASICS)
