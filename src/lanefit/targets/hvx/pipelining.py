"""Overlaps the iterations of counted loops. LLVM's own pipeliner does so only for plain ones.

    fill      0a  1a 0b                 a digit is an iteration, a letter a stage
    steady           2a 1b 0c  <-+
                     3a 2b 1c  --+
    drain               3b 2c 3c

A loop that runs too few times takes the original way. In the steady loop, an iteration's *age* is
the stage that it is in; a value that an older iteration needs comes through a phi.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import CountedLoop, counted_loop
from lanefit.analysis.memory import accessed_value
from lanefit.analysis.ranges import limits
from lanefit.ir import build, edit
from lanefit.ir.constants import poison
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.loops import toolkit
from lanefit.targets.hvx.packets import fewest_packets, is_free
from lanefit.targets.hvx.stages import Stages, choose_stages
from lanefit.targets.target import Target

_MOST_LOOPS = 32  # each looks at the whole function again
_SLOW_FOR_LLVM = 40  # packets; its pipeliner can take many seconds over a longer body, to no end


def pipeline_loops(function: Function, target: Target) -> None:
    headers = [loop.header for loop in Flow(function).loops if len(loop.blocks) == 1]
    for header in () if function.is_optimized_for_size else headers[:_MOST_LOOPS]:
        flow = Flow(function)
        loop = counted_loop(
            next(x for x in flow.loops if x.header is header), flow, function.data_layout
        )
        if loop and (stages := choose_stages(loop, target)):
            _Pipeliner(function, loop, stages).run()
            _hide_from_llvm(function, header)
    remove_dead_code(function)
    for block in (each for each in function.blocks if each in each.successors()):
        is_long = fewest_packets(block.instructions, target.register_bits // 8) > _SLOW_FOR_LLVM
        # LLVM 22's pipeliner can give a load the wrong offset from a scalar store's pointer.
        scalar = {each.op for each in block.instructions if not accessed_value(each).type.count}
        if is_long or {"load", "store"} <= scalar or _chains_phis(block):
            _hide_from_llvm(function, block)


def _chains_phis(block: Block) -> bool:
    """If one phi feeds another, LLVM 22's pipeliner can leave with the wrong iteration's value."""
    held = set[Value](block.phis())
    for inst in block.instructions:
        if inst.type.count and is_free(inst) and not held.isdisjoint(inst.operands):
            held.add(inst)
    return any(not held.isdisjoint(phi.operands) for phi in block.phis())


def _hide_from_llvm(function: Function, loop: Block) -> None:
    toolkit.set_options(function.module, [loop.terminator], toolkit.NO_PIPELINING)


def _last_test_implies_all(loop: CountedLoop, iterations: int) -> bool:
    """It does for a counter that heads for its bound without wrapping."""
    start, signed = loop.tested.start, loop.relation[0] == "s"
    if loop.relation == "ne" or not isinstance(start, Number):
        return False
    least, greatest = limits(start.type.bits, signed=signed)
    return (
        least
        <= (start.signed if signed else start.value) + iterations * loop.tested.step
        <= greatest
    )


class _Pipeliner:
    def __init__(self, function: Function, loop: CountedLoop, stages: Stages) -> None:
        self._function, self._loop, self._stages = function, loop, stages
        self._choose, self._fill = Block("choose"), Block("fill")
        self._steady, self._drain = Block("steady"), Block("drain")
        self._starts: dict[Value, Value] = {
            phi: phi.value_from(loop.entering) for phi in loop.block.phis()
        }
        # Copies of values: by iteration, by age, and by the age when the steady loop ended.
        self._early: dict[tuple[Value, int], Value] = {}
        self._running: dict[tuple[Value, int], Value] = {}
        self._late: dict[tuple[Value, int], Value] = {}
        self._phis: list[tuple[Instruction, Value, int]] = []

    def run(self) -> None:
        loop, stages, last = self._loop, self._stages, self._stages.count - 1
        jump, body = (
            loop.block.terminator,
            [i for i in loop.block.instructions if i in stages.of and i.op != "phi"],
        )
        test, stays = jump.operands[0], jump.operands[1] is loop.block
        leaving = edit.split_edge(loop.block, loop.exit, "pipelined")
        edit.redirect(loop.entering, loop.block, self._choose)

        tests = [self._in_fill(test, iteration) for iteration in range(last)]
        if _last_test_implies_all(loop, last):
            tests = tests[-1:]
        runs_on = reduce(Value.__and__, (each if stays else ~each for each in tests))
        edit.place(build.branch(runs_on, self._fill, loop.block), self._choose, jump)
        self._choose.take_over_from(loop.entering)
        for iteration in range(last):
            for inst in (each for each in body if stages.of[each] < last - iteration):
                edit.place(self._in_fill(inst, iteration), self._fill)
        for inst in stages.order:
            edit.place(self._in_steady(inst, stages.of[inst]), self._steady)
        ways = (self._steady, self._drain) if stays else (self._drain, self._steady)
        edit.place(build.branch(self._in_steady(test, 0), *ways), self._steady, jump)
        for age in reversed(range(last)):
            for inst in (each for each in body if stages.of[each] > age):
                edit.place(self._in_drain(inst, age), self._drain)
        self._join_at(leaving)
        self._close_phis()
        edit.place(build.jump(self._steady), self._fill, jump)
        edit.place(build.jump(leaving), self._drain, jump)
        added = [self._choose, self._fill, self._steady, self._drain]
        edit.insert_blocks(self._function, {loop.entering: added, loop.block: [leaving]})

    def _copy(self, inst: Value, at: Callable[[Value, int], Value], when: int) -> Value:
        assert isinstance(inst, Instruction)
        copy = inst.clone()
        copy.operands = [at(each, when) for each in inst.operands]
        if inst in self._stages.indices:  # the first tests are made before they are known to run
            copy.flags = ()
        return copy

    def _in_fill(self, value: Value, iteration: int) -> Value:
        if not self._loop.varies(value):
            return value
        if (value, iteration) not in self._early:
            if value.op != "phi":
                made = self._copy(value, self._in_fill, iteration)
            elif iteration:
                made = self._in_fill(self._loop.following(value), iteration - 1)
            else:
                made = self._starts[value]
            self._early[value, iteration] = made
        return self._early[value, iteration]

    def _in_steady(self, value: Value, age: int) -> Value:
        if not self._loop.varies(value):
            return value
        if (value, age) not in self._running:
            counter = self._loop.counters.get(value)
            if counter and age:
                newest, back = self._in_steady(value, 0), -age * counter.step
                made = build.offset(newest, back) if value.type.is_pointer else newest + back
            elif value.op != "phi" and self._stages.of.get(value, age) == age:
                made = self._copy(value, self._in_steady, age)
            else:
                made = phi = self._steady.prepend(build.phi(value.type))
                self._phis.append((phi, value, age))
            self._running[value, age] = made
        return self._running[value, age]

    def _in_drain(self, value: Value, age: int) -> Value:
        if not self._loop.varies(value) or self._stages.of.get(value, 0) <= age:
            # An index that the drain is the first to need may yet feed one of the loop's phis.
            return edit.place_at(self._in_steady(value, age), self._steady, -1)
        if value.op == "phi":
            return self._in_drain(self._loop.following(value), age + 1)
        if (value, age) not in self._late:
            self._late[value, age] = self._copy(value, self._in_drain, age)
        return self._late[value, age]

    def _join_at(self, leaving: Block) -> None:
        """What is read after the loop comes from either version."""
        loop = self._loop
        toolkit.close_loop(
            loop.natural, leaving, toolkit.outside_uses(loop.natural, self._function.users())
        )
        lasts = [self._in_drain(each, 0) for each in toolkit.values_from(leaving, loop.block)]
        toolkit.add_edge(leaving, self._drain, (edit.place(each, self._drain) for each in lasts))
        # A debugger would be shown what only the original loop computes.
        for record in self._function.instructions():
            if record.op == "#dbg" and not loop.varies(record):
                record.operands = [poison(x.type) if loop.varies(x) else x for x in record.operands]

    def _close_phis(self) -> None:
        for phi, value, age in self._phis:  # the list grows meanwhile
            first = self._in_fill(value, self._stages.count - 1 - age)
            if value.op == "phi":
                later = self._in_steady(self._loop.following(value), age)
            else:
                later = self._in_steady(value, age - 1)
            phi.add_incoming(edit.place(first, self._fill), self._fill)
            phi.add_incoming(edit.place_at(later, self._steady, -1), self._steady)
