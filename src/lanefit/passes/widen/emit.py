"""Writes the loops of wide steps.

Each width gets a *stage*, which takes as many iterations as it can and leaves the rest to the next:

    head -> steps <-+     A stage goes back to its head to empty narrow sums, and for
     |        | \\___|     a last step that overlaps the one before.
     |      leave
     v        |
    next stage
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, reduce

from lanefit.ir import build, edit
from lanefit.ir.constants import number
from lanefit.ir.types import ptr, vector
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.loops.toolkit import Junction
from lanefit.passes.widen import columns, skips
from lanefit.passes.widen.accesses import Memory
from lanefit.passes.widen.body import UNLIMITED, Table, Tally
from lanefit.passes.widen.choices import set_lane
from lanefit.passes.widen.entry import Entry, all_of, hidden, in_one_page
from lanefit.passes.widen.graph import ALWAYS, TRUE, operands_first
from lanefit.passes.widen.step import Step


@dataclass(frozen=True)
class Plan:
    widths: tuple[Fraction, ...]  # iterations at once, widest first
    repeats: bool = False  # a last step ends where the loop does, and does some iterations again
    copies_last: bool = False  # that step has code of its own


class Stages:
    """A *state* here is the position, then the scalar of each carried value."""

    def __init__(self, entry: Entry, plan: Plan) -> None:
        self._entry, self._body, self._plan = entry, entry.body, plan
        self.loop = self._body.flat.loop
        self._origin = self.loop.header.terminator
        kinds = self._body.carried.items()
        self.carried = [kind for phi, kind in kinds if phi is kind.phi and kind.has_state]
        self._parts = plan.widths[0].denominator
        self._end = entry.place(entry.trips * self._parts) if self._parts > 1 else entry.trips
        self._memory = Memory()
        self.blocks = [Block("wide")]
        self.headers: list[Block] = []  # of each stage's loop of steps
        start = [
            Number(entry.index_type, 0),
            *(entry.place(k.initial(entry)) for k in self.carried),
        ]
        self._finish = Junction("wide.done", start)
        block = self._prepare_memory(start)
        for stage, width in enumerate(plan.widths):
            is_last = stage == len(plan.widths) - 1
            following = self._finish if is_last else Junction("stage", start)
            self._stage(width, block, start, following, is_sure=len(plan.widths) == 1)
            block, start = following.block, following.values
            self.blocks.append(block)
        position, *self.scalars = start
        self.done = (
            self._place(position.combine("udiv", self._parts), block)
            if self._parts > 1
            else position
        )
        for store, tally in self._body.tallies.items():
            self._write_back(store, tally)

    def final(self, phi: Value, scalars: Sequence[Value], done: Value) -> Value:
        """A phi's value after `done` iterations, which have left the carried values as given."""
        if not (kind := self._body.carried.get(phi)):
            return self._entry.at(self._body.evolution.of(phi), phi.type, done)
        scalar = scalars[self.carried.index(kind)] if kind in self.carried else done
        return kind.final(self._entry, scalar, done)

    def _write_back(self, store: Instruction, tally: Tally) -> None:
        """Only if the loop would have stored too."""
        entry, flat, before = self._entry, self._body.flat, self.blocks[-1]
        value = self._place(self.final(tally.phi, self.scalars, self.done), before)
        if flat.guards[store] is ALWAYS and not tally.is_added:
            has_stored = build.compare("ne", self.done, 0)
        else:
            ends = value, entry.first(flat.phis[tally.phi][0])
            bits = (each if each.type is ptr else build.as_integers(each) for each in ends)
            has_stored = build.compare("ne", *bits)
        changed, after = self._block("changed"), self._block("unchanged")
        self._place(build.branch(has_stored, changed, after), before)
        pointer = entry.first(store.operands[1])
        if tally.is_added:
            value += build.load(value.type, pointer, store.align)
        self._place(build.store(value, pointer, store.align), changed)
        self._place(build.jump(after), changed)

    @property
    def takes_all(self) -> bool:
        """Whether every iteration that was counted is done."""
        entry, plan = self._entry, self._plan
        trips, last = number(entry.trips), plan.widths[-1]
        is_even = trips is not None and not any(x % last for x in (Fraction(trips), *plan.widths))
        has_no_rest = is_even or (plan.repeats and entry.may_repeat == TRUE)
        return has_no_rest and self.takes_some and not self._body.exits

    @property
    def takes_some(self) -> bool:
        body = self._body
        return not body.may_give_up and all(each.is_readable for each in body.tables.values())

    def _place(self, value: Value, block: Block) -> Value:
        return edit.place(value, block, self._origin)

    def _block(self, name: str) -> Block:
        self.blocks.append(Block(name))
        return self.blocks[-1]

    def _prepare_memory(self, start: list[Value]) -> Block:
        block, memory = self.blocks[0], self._memory
        for stream in self._body.streams:
            is_used = any(each.inst not in self._body.hoisted for each in stream.accesses)
            if is_used:
                origin = self._entry.origin(stream)
                is_beyond = stream.is_read_ahead or any(
                    each.stream is stream and not each.is_readable
                    for each in self._body.tables.values()
                )
                if is_beyond:  # which is safe within a page, but LLVM must not know the object
                    origin = self._place(hidden(origin), block)
                memory.origins[stream] = origin
        if doubtful := [each for each in self._body.tables.values() if not each.is_readable]:
            block = self._probe_tables(doubtful, block, start)
        for lookup, table in self._body.tables.items():
            spacing = table.stride * 8 // lookup.type.bits
            type_ = vector((table.count - 1) * spacing + 1, lookup.type.element)
            entries = build.load(type_, memory.origins[table.stream], 1)
            memory.tables[lookup] = self._place(
                build.every(entries, spacing) if spacing > 1 else entries, block
            )
        return block

    def _probe_tables(self, tables: list[Table], block: Block, start: list[Value]) -> Block:
        """The loop reads some entry, which shows that one page is there. A table that lies in two
        is only read whole if the first step reads from both.
        """
        entry, body = self._entry, self._body
        ends = {
            t: (entry.address(t.stream), entry.address(t.stream, t.stream.span.end - 1))
            for t in tables
        }
        probe, ready = self._block("probe"), self._block("tables")
        self._place(
            build.branch(all_of([in_one_page(*ends[t]) for t in tables]), ready, probe), block
        )
        step, tests = Step(entry, self._plan.widths[-1], start[0], {}, self._memory, probe), []
        for table, (first, last) in ends.items():
            inputs = set(operands_first([table.index], body.inputs))
            is_readable = in_one_page(first, last)
            late = *body.carried, *body.tables, *body.gathers, *body.flat.nests, *body.flat.doubts
            if not body.restarts and inputs.isdisjoint(late):
                low, high = (
                    first + build.reduce(op, step.lanes(table.index)) * table.stride
                    for op in ("umin", "umax")
                )
                is_readable |= in_one_page(first, low) & in_one_page(last, high)
            tests.append(is_readable)
        self._place(build.branch(all_of(tests), ready, self._finish.bring(probe, start)), probe)
        return ready

    def _stage(
        self,
        width: Fraction,
        block: Block,
        state: list[Value],
        following: Junction,
        *,
        is_sure: bool,
    ) -> None:
        """With `is_sure`, the stage is entered with iterations enough for a step."""
        size, plan = width.numerator, self._plan
        longest = min([UNLIMITED, *(kind.most_iterations(size) for kind in self.carried)])
        in_chunks, head = longest < UNLIMITED, Junction("head", state)
        if in_chunks or (plan.repeats and not plan.copies_last):
            self._place(build.jump(head.bring(block, state)), block)
            block, state = head.block, head.values
            self.blocks.append(block)
        room = self._end - state[0]
        if in_chunks or not is_sure:
            ample = self._block("ample")
            self._place(
                build.branch(
                    build.compare("uge", room, size), ample, following.bring(block, state)
                ),
                block,
            )
            block = ample
        room = build.umin(room, longest) if in_chunks else room
        block, state = self._steps(
            width, block, state, state[0] + room.combine("udiv", size) * size
        )
        if in_chunks:
            self._place(build.jump(head.bring(block, state)), block)
            return
        is_ragged = build.compare("ne", state[0], self._end)
        if following is not self._finish and len(plan.widths) > 2:
            rest, done = self._block("rest"), self._finish.bring(block, state)
            self._place(build.branch(is_ragged, rest, done), block)
            block, is_ragged = rest, TRUE
        if not plan.repeats:
            self._place(build.jump(following.bring(block, state)), block)
            return
        last = self._block("last")
        is_ragged &= self._entry.may_repeat
        self._place(build.branch(is_ragged, last, following.bring(block, state)), block)
        state = [self._place(self._end - size, last), *state[1:]]
        if plan.copies_last:
            last, state = self._steps(width, last, state, None)
        self._place(
            build.jump((self._finish if plan.copies_last else head).bring(last, state)), last
        )

    def _steps(
        self, width: Fraction, block: Block, state: list[Value], stop: Value | None
    ) -> tuple[Block, list[Value]]:
        """One step, and more up to `stop`. Returns where they end, and the state there."""
        body, size = self._body, width.numerator
        position, *scalars = state
        entered = [
            position,
            *(k.enter(s, size) for k, s in zip(self.carried, scalars, strict=True)),
        ]
        entered = [self._place(each, block) for each in entered]
        loop = Junction("steps", entered)
        if stop:
            stop = self._place(stop, block)
            self._place(build.jump(loop.bring(block, entered)), block)
            block, entered = loop.block, loop.values
            self.blocks.append(block)
            self.headers.append(block)
        states = {kind.phi: each for kind, each in zip(self.carried, entered[1:], strict=True)}
        step = Step(self._entry, width, entered[0], states, self._memory, block)
        step.multiple = size if stop and isinstance(position, Number) else 1

        def scalar_state(wide: Sequence[Value]) -> list[Value]:
            kinds = zip(self.carried, scalars, wide[1:], strict=True)
            return [wide[0], *(kind.leave(scalar, each) for kind, scalar, each in kinds)]

        step.blocks = self.blocks
        step.way_out = cache(lambda: self._way_out(scalar_state(entered)))
        self._test_exits(step)
        if body.columns:
            columns.run_in_order(step)
        if not (guard := skips.guard_worth_testing(step)):
            self._prepare_stores(step)
        advanced = [
            step.place(each)
            for each in (entered[0] + size, *(k.advance(step) for k in self.carried))
        ]
        if step.doubts:
            step.leave_if(build.reduce("or", build.freeze(reduce(Value.__or__, step.doubts))))
        with skips.if_any_passes(guard, step) if guard else nullcontext():
            if guard:
                self._prepare_stores(step)
            for store in body.stores:
                step.lanes(store)
        if not stop:
            return step.block, [step.place(each) for each in scalar_state(advanced)]
        left = self._block("leave")
        again = loop.bring(step.block, advanced)
        step.place(build.branch(build.compare("ne", advanced[0], stop), again, left))
        return left, [self._place(each, left) for each in scalar_state([stop, *advanced[1:]])]

    def _prepare_stores(self, step: Step) -> None:
        """Every load comes before the first store."""
        for store in self._body.stores:
            for value in self._body.inputs(store):
                step.lanes(value)

    def _way_out(self, state: list[Value]) -> Block:
        leaves = self._block("leaves")
        self._place(build.jump(self._finish.bring(leaves, state)), leaves)
        return leaves

    def _test_exits(self, step: Step) -> None:
        """If any lane leaves, the scalar loop takes over, before the step has had any effect."""
        body = self._body
        step.is_speculating = bool(body.exits)
        for doubt in body.flat.doubts.values():  # each may guard what the next one computes
            step.leave_if(build.reduce("or", build.freeze(step.lanes(doubt))))
        masks = [build.freeze(step.lanes(each)) for each in (*body.exits, *body.doubts)]
        step.is_speculating = False
        if not masks:
            return
        leaving, destination = step.place(reduce(Value.__or__, masks)), None
        if not (body.stores or self.carried) and step.width > 1 and body.period == 1:
            destination = self._way_out([step.position + set_lane(leaving, step, last=False)])
        step.leave_if(build.reduce("or", leaving), destination)
