"""Puts the wide steps into a function, ahead of the scalar loop, which stays for what is left.

    count -> choose -> (the steps) -> resume -> exit
      |        |                        |
      '--------'----> scalar loop <-----'

A loop that *restarts* goes first instead, and comes to `count` whenever a countdown has run out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanefit.analysis.flow import Flow
from lanefit.ir import build, edit
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.loops import toolkit
from lanefit.passes.widen.body import Body, Bound
from lanefit.passes.widen.emit import Plan, Stages
from lanefit.passes.widen.entry import Entry
from lanefit.passes.widen.gate import SINGLES, Gate, Savings
from lanefit.passes.widen.graph import TRUE

_FEWEST_BETWEEN_DETOURS = 32  # iterations, which pay for the tests and a mispredicted branch


class Region(NamedTuple):
    """Blocks that are entered at the first, and go on from the last, which has no branch yet."""

    blocks: list[Block]
    done: Value
    scalars: Sequence[Value]


class Version:
    """A wide version of a loop. Nothing of the function changes until it is spliced in."""

    def __init__(self, body: Body, plan: Plan, flow: Flow, users: toolkit.Users) -> None:
        self.body, self.entry = body, (entry := Entry(body))
        self._flow, self._later = flow, toolkit.outside_uses(body.flat.loop, users)
        self._ending = self._bound_that_ends(flow)
        self._gate = Gate(entry, plan, self._ending)
        self.stages = Stages(entry, plan)

    def _bound_that_ends(self, flow: Flow) -> Bound | None:
        """The exit that wide steps may leave by, if all that is used beyond it can be had."""
        flat = self.body.flat
        ending = [each for each in self.body.bounds if each.is_last]
        if len(ending) != 1 or self.body.restarts or self.body.fills_gaps or self.body.leaves_last:
            return None
        assert ending[0].last_exit
        source, destination = ending[0].last_exit.source, ending[0].last_exit.destination
        if source.terminator.op != "br" or not toolkit.can_merge_edges(destination, [source]):
            return None
        exits = flat.loop.exits()
        if len(exits) > 1:
            own = [
                b
                for _, b in exits
                if all(each in flat.loop for each in flow.predecessors.get(b, [None]))
            ]
            for value, users in list(self._later.items()):
                for user in list(users):
                    places = toolkit.use_blocks(user, value)
                    behind = {
                        b
                        for b in own
                        for at in places
                        if at in flow.position and flow.dominates(b, at)
                    }
                    if len(places) > 1 or len(behind) != 1:
                        return None
                    if destination not in behind:
                        users.remove(user)
                    elif len(flow.predecessors[destination]) > 1:
                        return None
                if not users:
                    del self._later[value]
        needed = [*self._later, *toolkit.values_from(destination, source)]
        return ending[0] if all(map(self._last_value, needed)) else None

    def _last_value(self, value: Value) -> Callable[[dict[Value, Value], Value], Value] | None:
        """How to get a value of the last iteration, from the phis after it and their number."""
        body, entry = self.body, self.entry
        if not body.flat.loop.defines(value):
            return lambda phis, done: value
        if not (copy := body.flat.copies.get(value)):
            return None
        for phi in body.flat.own_phis:
            if body.flat.phis[phi][1] is copy:
                return lambda phis, done: phis[phi]
        if body.is_invariant(copy.resolved()):
            return lambda phis, done: entry.first(copy)
        if copy.type.count or copy.type.is_float or copy.type.bits > entry.index_type.bits:
            return None
        polynomial = body.evolution.of(copy)
        if polynomial.premises or not body.evolution.step(polynomial):
            return None
        return lambda phis, done: entry.at(polynomial, value.type, done - 1)

    def splice(self, region: Region, savings: Savings | None, *, is_row: bool) -> list[Block]:
        """Returns the blocks to add to the function. A *row* is all that its outer loop holds."""
        body, entry, flat = self.body, self.entry, self.body.flat
        header, origin, resume = flat.loop.header, flat.loop.header.terminator, region.blocks[-1]
        gate = self._gate
        if not (copies := gate.fork_rows(savings, self._flow) if is_row else []):
            gate.test_each_entry(savings)
            copies = gate.fork_search(is_row=is_row, is_closed=not self._later)
        done = entry.trips if self.stages.takes_all else region.done
        own = flat.own_phis
        phis = {
            phi: edit.place(self.stages.final(phi, region.scalars, done), resume, origin)
            for phi in own
        }
        added = [entry.count, entry.choose, *region.blocks, *copies]
        added += self._leave(resume, phis, done)
        starts = [flat.phis[phi][0] for phi in own]
        is_roomy = build.compare("uge", entry.trips, gate.least) if body.paged else TRUE
        entry.place(build.branch(gate.may_go & is_roomy, region.blocks[0], header))
        edit.place(build.branch(gate.enough, entry.choose, header), entry.count, origin)
        for block, values in (
            (entry.count, starts),
            (entry.choose, starts),
            (resume, phis.values()),
        ):
            toolkit.add_edge(header, block, values)
        if body.restarts:
            self._count_down(resume, is_roomy, done)
        else:
            edit.redirect(flat.entering, header, entry.count)
            for phi in header.phis():
                position = phi.incoming.index(flat.entering)
                del phi.operands[position]
                phi.incoming = [*phi.incoming[:position], *phi.incoming[position + 1 :]]
        if options := self._options_for_the_rest():
            jumps = (each.terminator for each in flat.latches)
            toolkit.set_options(body.function.module, jumps, *options)
        return added

    def _options_for_the_rest(self) -> list[str]:
        """What LLVM should spare itself on the scalar loop."""
        body, options = self.body, list[str]()
        is_short = self._gate.least <= SINGLES or bool(body.tables)  # it has no fast lookups
        is_tested = bool(body.requirements or body.evolution.guesses)
        may_fail = is_tested and self._gate.may_go is not TRUE
        if is_short and not (may_fail or body.may_give_up or body.restarts):
            options.append(toolkit.NO_VECTORIZING)
            if self._gate.least <= SINGLES and self._gate.may_go is TRUE and not body.is_short:
                options.append(toolkit.NO_UNROLLING)
        kinds = ({access.writes for access in each.accesses} for each in body.streams)
        if body.target.pipeliner_errs and {True, False} in kinds:
            # Unrolling would split off a loop that has none of these options.
            options += toolkit.NO_PIPELINING, toolkit.NO_UNROLLING
        return list(dict.fromkeys(options))

    def _leave(self, resume: Block, phis: dict[Value, Value], done: Value) -> list[Block]:
        loop = self.body.flat.loop
        if not (bound := self._ending):
            edit.place(build.jump(loop.header), resume, loop.header.terminator)
            return []
        assert bound.last_exit
        source, beyond = bound.last_exit.source, bound.last_exit.destination
        after = toolkit.merge_edges(beyond, [source], "after")
        toolkit.close_loop(loop, after, self._later)
        for phi in beyond.phis():
            position = phi.incoming.index(after)
            if loop.defines(value := phi.operands[position]):
                assert isinstance(value, Instruction)
                toolkit.close_loop(loop, after, {value: []})
                phi.operands[position] = after.instructions[0]
        makers = (self._last_value(each) for each in toolkit.values_from(after, source))
        values = [
            edit.place(make(phis, done), resume, source.terminator) for make in makers if make
        ]
        toolkit.add_edge(after, resume, values)
        goes_on = self.entry.goes_on(bound, done)
        if not self.stages.takes_some:
            goes_on = build.select(build.compare("eq", done, 0), TRUE, goes_on)
        edit.place(build.branch(goes_on, loop.header, after), resume, source.terminator)
        return [after]

    def _count_down(self, resume: Block, is_roomy: Value, done: Value) -> None:
        """Near the end of a page the scalar loop gets across it. After a failed test it is left
        alone, for as long as the count lasts.
        """
        entry, latch, header = self.entry, self.body.flat.entering, self.body.flat.loop.header
        few, many = Number(entry.index_type, SINGLES), Number(entry.index_type, -1)
        left = header.prepend(build.phi(entry.index_type))
        left.name = "singles"
        counted = self._unless_detour(left)
        origin = latch.instructions.pop()
        fewer = edit.place(counted - 1, latch, origin)
        jump = edit.place(
            build.branch(build.compare("ne", fewer, 0), header, entry.count), latch, origin
        )
        assert isinstance(jump, Instruction)
        weights = self.body.function.module.metadata_node('!{!"branch_weights", i32 16, i32 1}')
        jump.metadata += (("prof", weights),)
        across = entry.trips + few
        if (period := self.body.period) > 1:  # the next step must start on a multiple of it
            across = across + (period - 1) & -period
        refused = edit.place_at(build.select(is_roomy, many, across), entry.choose, -1)
        counts = {latch: fewer, entry.count: many, entry.choose: refused}
        left.incoming = header.instructions[1].incoming
        if self.body.backs_off:
            counts[resume] = self._back_off(resume, done)
        if self.body.backs_off or self.body.rings:
            # A bound may move, as when a detour makes a vector grow.
            counts[entry.count] = Number(entry.index_type, _FEWEST_BETWEEN_DETOURS)
        left.operands = [counts.get(source, few) for source in left.incoming]

    def _unless_detour(self, left: Value) -> Value:
        """The countdown at the latch. An iteration with a detour does not count, since the steps
        rely on the last one to have made the accesses that they make.
        """
        flat = self.body.flat
        arriving: dict[Block, list[tuple[Value, Block]]] = {}
        for block in flat.loop.blocks if flat.avoided else ():
            if block is not flat.loop.header:
                left = block.prepend(build.phi(left.type, *arriving[block]))
            if block in flat.avoided:
                left = edit.place_at(build.umax(left, 2), block, -1)
            for successor in block.successors():
                arriving.setdefault(successor, []).append((left, block))
        return left

    def _back_off(self, resume: Block, done: Value) -> Value:
        """The scalar iterations after a detour: at least to its lane, and twice as many as the
        last time if the steps have not paid.
        """
        body, header, type_ = self.body, self.body.flat.loop.header, self.entry.index_type
        least = Number(
            type_, max(SINGLES, self._gate.least * bool(body.stores or self.stages.carried))
        )
        patience = header.prepend(build.phi(type_))
        patience.name, patience.incoming = "patience", header.instructions[1].incoming
        has_paid = build.compare("uge", done, _FEWEST_BETWEEN_DETOURS)
        singles = edit.place_at(build.select(has_paid, least, patience << 1), resume, -1)
        kept = dict.fromkeys((body.flat.entering, self.entry.count, self.entry.choose), patience)
        patience.operands = [
            singles if source is resume else kept.get(source, least) for source in patience.incoming
        ]
        return singles
