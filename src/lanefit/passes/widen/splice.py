"""Puts the wide steps into a function, ahead of the scalar loop, which stays for what is left.

    count -> choose -> (the steps) -> resume -> exit
      |        |                        |
      '--------'----> scalar loop <-----'

A loop that *restarts* goes first instead, and comes to `count` whenever a countdown has run out.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

from lanefit.analysis import cost
from lanefit.analysis.flow import Flow
from lanefit.ir import build, edit
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.loops import toolkit
from lanefit.passes.widen.body import UNLIMITED, Body, Bound, can_hoist
from lanefit.passes.widen.emit import Plan, Stages
from lanefit.passes.widen.entry import Entry, all_of
from lanefit.passes.widen.graph import TRUE, operands_first
from lanefit.passes.widen.rows import Rows, reads_ahead_safely
from lanefit.passes.widen.unrolling import size
from lanefit.targets.target import Target

SINGLES = 8  # scalar iterations in a row; a search that ends within them pays for no wide step
_LONGEST_COPIED = 40  # instructions; in a longer loop the countdown is not felt
_FEWEST_BETWEEN_DETOURS = 32  # iterations, which pay for the tests and a mispredicted branch
_AN_ARGUMENT = 1.2  # cycles of each entry to the steps, which mostly spread it over a register
_FEW_ROWS = 8  # that share the tests of a small block
Savings = Mapping[int, float]  # the cycles that an iteration saves, by the width of each stage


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
        self._least = ceil(plan.widths[-1])
        is_clamped = bool(body.premises or body.checks or plan.widths[0].denominator > 1)
        self._counted = entry.count_trips(leaves_last=not self._ending, is_clamped=is_clamped)
        is_whole = plan.widths[0].denominator == 1
        self._may_go = entry.tests(ceil(plan.widths[0]), allows_in_place=is_whole)
        self._enough: Value = TRUE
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

    def splice(self, region: Region, savings: Savings, *, is_row: bool) -> list[Block]:
        """Returns the blocks to add to the function. A *row* is all that its outer loop holds."""
        body, entry, flat = self.body, self.entry, self.body.flat
        header, origin, resume = flat.loop.header, flat.loop.header.terminator, region.blocks[-1]
        entering = (
            _AN_ARGUMENT * max(len(each.operands) for each in region.blocks[0].instructions)
            if savings
            else 0
        )
        copies = self._fork(savings, entering, is_row=is_row)
        done = entry.trips if self.stages.takes_all else region.done
        scalars = dict(zip(self.stages.carried, region.scalars, strict=True))
        own = flat.own_phis
        phis = {
            phi: edit.place(
                kind.final(entry, scalars.get(kind, done), done)
                if (kind := body.carried.get(phi))
                else entry.at(body.evolution.of(phi), phi.type, done),
                resume,
                origin,
            )
            for phi in own
        }
        added = [entry.count, entry.choose, *region.blocks, *copies]
        added += self._leave(resume, phis, done)
        starts = [flat.phis[phi][0] for phi in own]
        is_roomy = build.compare("uge", entry.trips, self._least) if body.paged else TRUE
        entry.place(build.branch(self._may_go & is_roomy, region.blocks[0], header))
        edit.place(build.branch(self._enough, entry.choose, header), entry.count, origin)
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

    def _fork(self, savings: Savings, entering: float, *, is_row: bool) -> list[Block]:
        """Settles which runs take the steps. Returns the blocks of a copy for the others."""
        body, entry = self.body, self.entry
        self._may_go = entry.place(self._may_go)
        rows = self._rows() if is_row and not body.restarts else None
        if body.flat.loop.parent and not body.restarts and body.most_trips() == UNLIMITED:
            tests = _cycles([self._may_go], body.target)
            tests = tests / _FEW_ROWS + _cycles(rows.left, body.target) if rows else tests
            fewest = _break_even(savings, tests + entering)
        else:
            fewest = 0
        self._enough = build.compare("uge", self._counted, max(self._least, fewest))
        if not rows:
            self._least = max(self._least, fewest)
            edit.place(self._enough, entry.count, body.flat.loop.header.terminator)
            return self._bypass(is_row=is_row)
        ends = (
            [~entry.goes_on(self._ending, entry.trips)]
            if self._ending and rows.hoists_loads
            else []
        )
        blocks = rows.fork(self._enough, *ends)
        self._enough, self._may_go = TRUE, build.freeze(all_of(rows.left)) if rows.left else TRUE
        return blocks

    def _rows(self) -> Rows | None:
        """Loads stay in the rows unless every store is known to miss them."""
        if self._ending and self.body.hoisted and reads_ahead_safely(self.entry, self._flow):
            rows = Rows(self.entry, self._may_go, hoists_loads=True)
            if rows.are_alike and not rows.left:
                return rows
        rows = Rows(self.entry, self._may_go, hoists_loads=False)
        return rows if rows.are_alike else None

    def _bypass(self, *, is_row: bool) -> list[Block]:
        """A plain copy of a loop that restarts, for runs that are too short to reach a step.

        An inner search often ends at once, and would pay more for the count than it saves.
        """
        flat, counting = self.body.flat, self.entry.count.instructions
        if not self.body.restarts or (self.body.has_borders and not is_row):
            return []
        loop = flat.loop.parent if is_row and flat.loop.parent else flat.loop
        source, *others = toolkit.edges_into(flat.loop, from_inside=False)
        # Either way is right, so the count may be off by one.
        firsts = {
            each: phi.value_from(source)
            for phi in flat.loop.header.phis()
            for each in (phi, phi.value_from(flat.entering))
        }
        used = (firsts.get(each, each) for inst in counting for each in inst.operands)
        is_known = self.body.bounds and all(map(can_hoist, counting))
        is_small = size(loop) <= _LONGEST_COPIED and not (loop.parent or flat.nests or flat.avoided)
        is_small &= not self._later and source.terminator.op == "br"
        if others or not (is_known and (is_small or is_row)) or any(map(loop.defines, used)):
            return []
        fork = edit.split_edge(toolkit.edges_into(loop, from_inside=False)[0], loop.header, "fork")
        plain, origin = toolkit.copy_loop(loop), fork.instructions.pop()
        enough = toolkit.copy_instructions(counting, firsts, fork).get(self._enough, self._enough)
        edit.place(build.branch(build.freeze(enough), loop.header, plain[0]), fork, origin)
        return [fork, *plain]

    def _options_for_the_rest(self) -> list[str]:
        """What LLVM should spare itself on the scalar loop."""
        body, options = self.body, list[str]()
        is_short = self._least <= SINGLES or bool(body.tables)  # it has no fast lookups
        may_fail = bool(body.requirements) and self._may_go is not TRUE
        if is_short and not (may_fail or body.may_give_up or body.restarts):
            options.append(toolkit.NO_VECTORIZING)
            if self._least <= SINGLES and self._may_go is TRUE and not body.is_short:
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
        if self.body.flat.avoided:
            counts[resume] = self._back_off(resume, done)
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
        least = Number(type_, max(SINGLES, self._least * bool(body.stores or self.stages.carried)))
        patience = header.prepend(build.phi(type_))
        patience.name, patience.incoming = "patience", header.instructions[1].incoming
        has_paid = build.compare("uge", done, _FEWEST_BETWEEN_DETOURS)
        singles = edit.place_at(build.select(has_paid, least, patience << 1), resume, -1)
        kept = dict.fromkeys((body.flat.entering, self.entry.count, self.entry.choose), patience)
        patience.operands = [
            singles if source is resume else kept.get(source, least) for source in patience.incoming
        ]
        return singles


def _cycles(tests: list[Value], target: Target) -> float:
    own = {each.block for each in tests}
    code = operands_first(tests, lambda each: each.operands if each.block in own else ())
    return sum(cost.throughput(each, target) for each in code if isinstance(each, Instruction))


def _break_even(savings: Savings, cycles: float) -> int:
    """The iterations from which an inner loop's steps pay for an entry of so many cycles.

    LLVM tests once for all of an outer loop, and so enters its own vector loop at no cost.
    """
    fewest = 0
    for width, saved in sorted(savings.items(), reverse=True):
        if saved <= 0 or (fewest and cycles > saved * fewest):
            break
        fewest = max(width, ceil(cycles / saved))
    return fewest
