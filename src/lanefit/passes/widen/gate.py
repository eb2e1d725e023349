"""Settles which runs of a loop take the wide steps, and what the others cost.

A run that is too short should cost what it does without lanefit. Where a test on each entry would
be felt, it goes to a plain copy of the loop, or of the loop around it.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

from lanefit.analysis import cost
from lanefit.analysis.flow import Flow
from lanefit.ir import build, edit
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.loops import toolkit
from lanefit.passes.widen.body import UNLIMITED, Bound
from lanefit.passes.widen.emit import Plan
from lanefit.passes.widen.entry import Entry, all_of
from lanefit.passes.widen.graph import TRUE, is_inside, operands_first
from lanefit.passes.widen.rings import SHORTEST_RING
from lanefit.passes.widen.rows import Rows, reads_ahead_safely
from lanefit.passes.widen.unrolling import size

SINGLES = 8  # scalar iterations in a row; a search that ends within them pays for no wide step
_LONGEST_COPIED = 60  # instructions of a search; in a longer one the countdown is not felt
_LONGEST_DETOURS = 80  # instructions that are copied with it; a vector grows in about 50
_FEW_ROWS = 8  # that share the tests of a small block


class Savings(NamedTuple):
    """In cycles, against LLVM's own code."""

    by_width: Mapping[int, float]  # for each iteration, in the stage of this width
    entering: float  # what each entry to the steps loses, besides its tests

    def break_even(self, tests: float) -> int:
        """The iterations from which every longer run gains."""
        cycles, fewest = tests + self.entering, 0
        for width, saved in sorted(self.by_width.items(), reverse=True):
            if saved <= 0 or (fewest and cycles > saved * fewest):
                break
            fewest = max(width, ceil(cycles / saved))
        return fewest


class Gate:
    """`enough` is tested in the entry's `count` block, and `may_go` in its `choose` block."""

    def __init__(self, entry: Entry, plan: Plan, ending: Bound | None) -> None:
        self._entry, self._body, self._ending = entry, entry.body, ending
        is_whole = plan.widths[0].denominator == 1
        is_clamped = bool(self._body.premises or self._body.checks or not is_whole)
        self._counted = entry.count_trips(leaves_last=not ending, is_clamped=is_clamped)
        self.least = ceil(plan.widths[-1])  # iterations; the scalar loop is left with fewer
        self.may_go = entry.tests(ceil(plan.widths[0]), allows_in_place=is_whole)
        self.enough: Value = TRUE

    def fork_rows(self, savings: Savings | None, flow: Flow) -> list[Block]:
        """Tests all rows at once, if they are alike. Returns the new blocks."""
        entry, self.may_go = self._entry, self._entry.place(self.may_go)
        if self._body.restarts or not (rows := self._rows(flow)):
            return []
        tests = self._cycles([self.may_go]) / _FEW_ROWS + self._cycles(rows.left)
        enough = build.compare("uge", self._counted, self._fewest(savings, tests))
        ending = self._ending if rows.hoists_loads else None
        blocks = rows.fork(enough, ~entry.goes_on(ending, entry.trips) if ending else TRUE)
        self.may_go = build.freeze(all_of(rows.left)) if rows.left else TRUE
        return blocks

    def _rows(self, flow: Flow) -> Rows | None:
        """Loads stay in the rows unless every store is known to miss them."""
        are_steady = self._body.hoisted and not self._body.tallies
        if self._ending and are_steady and reads_ahead_safely(self._entry, flow):
            rows = Rows(self._entry, self.may_go, hoists_loads=True)
            if rows.are_alike and not rows.left:
                return rows
        rows = Rows(self._entry, self.may_go, hoists_loads=False)
        return rows if rows.are_alike else None

    def test_each_entry(self, savings: Savings | None) -> None:
        entry, self.may_go = self._entry, self._entry.place(self.may_go)
        self.least = self._fewest(savings, self._cycles([self.may_go]))
        enough = build.compare("uge", self._counted, self.least)
        self.enough = edit.place(enough, entry.count, self._body.flat.loop.header.terminator)

    def _fewest(self, savings: Savings | None, tests: float) -> int:
        """LLVM tests once for all of an outer loop, and enters an inner one at no cost."""
        body = self._body
        is_inner = body.flat.loop.parent and not body.restarts and body.most_trips() == UNLIMITED
        return max(self.least, savings.break_even(tests) if savings and is_inner else 0)

    def _cycles(self, tests: list[Value]) -> float:
        choose = self._entry.choose
        code = operands_first(tests, lambda each: each.operands if each.block is choose else ())
        own = (each for each in code if isinstance(each, Instruction) and each.block is choose)
        return sum(cost.throughput(each, self._body.target) for each in own)

    def fork_search(self, *, is_row: bool, is_closed: bool) -> list[Block]:
        """Copies a loop that restarts, whose countdown a short run would pay for in vain.

        A loop is *closed* if only phis on its exits use its values. Returns the new blocks.
        """
        body, flat, inner = self._body, self._body.flat, self._body.flat.loop
        if not body.restarts:
            return []
        source, *others = toolkit.edges_into(inner, from_inside=False)
        loop = inner.parent if is_row and inner.parent else inner
        is_plain = not (inner.parent or flat.nests or body.has_borders)
        rare = sum(len(each.instructions) for each in flat.avoided)
        is_small = size(inner) - rare <= _LONGEST_COPIED and rare <= _LONGEST_DETOURS
        is_small &= source.terminator.op == "br"
        if others or not (is_row or (is_closed and is_plain and is_small)):
            return []
        if not (trips := self._entry.trips_ahead_of(loop, source)):
            return []
        fork = edit.split_edge(toolkit.edges_into(loop, from_inside=False)[0], loop.header, "fork")
        plain, origin = toolkit.copy_loop(loop), fork.instructions.pop()
        # Either way is right, so the count may be off by one.
        enough = build.compare("uge", trips, self.least + SINGLES)
        for end in body.rings:
            if end.type.is_int and not (is_inside(end) or loop.defines(end)):
                enough &= build.compare("uge", build.freeze(end), SHORTEST_RING)
        edit.place(build.branch(enough, loop.header, plain[0]), fork, origin)
        return [fork, *plain]
