"""The accesses of a call that can be foreseen from its arguments.

The function is run symbolically. Branches on the arguments become conditions, a counted loop runs
its first and last iterations, and any other loop its first. Whatever depends on memory is unknown.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.induction import Counter, counter_of
from lanefit.ir import build, opcodes, traits
from lanefit.ir.constants import number
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.types import i1, i64
from lanefit.ir.values import Block, Instruction, Number, Symbol, Value
from lanefit.llvm.jit.uses import COPIES, Callees

ALWAYS = Number(i1, 1)
_COMPUTABLE = opcodes.BINARY | opcodes.CASTS | traits.INTEGER_EXTREMES
_COMPUTABLE |= {"icmp", "select", "getelementptr", "freeze"}
# These keep the analysis linear, and the wrapper short.
_MOST_BRANCHES = 128
_MOST_BLOCKS = 256
_DEEPEST_EXPRESSION = 32
_MOST_TRIPS = 1 << 40  # more than any array has bytes, and too few for an offset to wrap


class Access(NamedTuple):
    pointer: Value
    size: int
    align: int
    condition: Value
    is_certain: bool  # it happens whenever the condition holds; else it only may


@dataclass(frozen=True)
class _Path:
    """One way through a function. Its values are detached, and built on the caller's arguments."""

    given: Mapping[Value, Value | None]  # the arguments, and the phis that were passed
    condition: Value = ALWAYS
    is_certain: bool = True
    _computed: dict[Value, Value | None] = field(default_factory=dict, init=False)

    def value(self, original: Value, depth: int = _DEEPEST_EXPRESSION) -> Value | None:
        if original in self.given:
            return self.given[original]
        if original.type.count or not (original.type.is_int or original.type.is_pointer):
            return None
        if isinstance(original, Number | Symbol):
            return original if isinstance(original, Number) or original.text == "null" else None
        if not (depth and isinstance(original, Instruction) and _is_computable(original)):
            return None
        if original not in self._computed:
            operands = [self.value(each, depth - 1) for each in original.operands]
            made = original.remade(original.type, filter(None, operands))
            made.flags, made.metadata = (), ()  # it is also computed where the original is not
            self._computed[original] = made if all(operands) else None
        return self._computed[original]

    def with_phis(self, phis: Mapping[Value, Value | None]) -> _Path:
        return replace(self, given={**self.given, **phis}) if phis else self

    def is_as_sure_as(self, other: _Path) -> bool:
        return self.condition is other.condition and self.is_certain == other.is_certain

    def provided(self, condition: Value) -> _Path:
        both = condition if self.condition is ALWAYS else self.condition & condition
        return replace(self, condition=both)


def _is_computable(inst: Instruction) -> bool:
    if inst.op in opcodes.DIVISIONS:
        return number(inst.operands[1]) not in (None, 0, (1 << inst.type.bits) - 1)
    return inst.op in _COMPUTABLE


class _Iterations:
    """The values of a loop's counters in any iteration."""

    def __init__(self, loop: Loop, latch: Block, first: _Path, layout: DataLayout) -> None:
        self._header, self._jump, self._first = loop.header, latch.terminator, first
        self._counters: dict[Value, Counter] = {
            phi: replace(counter, start=start)
            for phi in loop.header.phis()
            if (counter := counter_of(phi, loop, layout)) and (start := first.given[phi])
        }

    def at(self, iteration: Value | None) -> _Path:
        phis: dict[Value, Value | None] = dict.fromkeys(self._header.phis())
        if iteration:
            phis |= {phi: counter.after(iteration) for phi, counter in self._counters.items()}
        return self._first.with_phis(phis)

    def last(self) -> Value | None:
        """The iteration in which a counter reaches its bound, if the loop is sure to get there.

        It is if it goes on after the first iteration and after the last but one. That holds for
        any comparison, since the counter does not cross the bound in between.
        """
        test, taken, _ = self._jump.operands
        if test.op != "icmp" or not (distance := self._distance(test)):
            return None
        last = build.umin(distance, _MOST_TRIPS - 1) + 1
        early, late = (path.value(test) for path in (self._first, self.at(last - 1)))
        if not (early and late):
            return None
        goes_on = early & late if taken is self._header else ~(early | late)
        return build.select(goes_on, last, 0)

    def _distance(self, test: Value) -> Value | None:
        """How many whole steps the tested counter can take without reaching its bound."""
        for (phi, counter), side in product(self._counters.items(), (0, 1)):
            if test.operands[side] in (phi, counter.following):
                start = self._first.value(test.operands[side])
                bound = self.at(None).value(test.operands[1 - side])
                if start and bound and start.type.bits <= 64:
                    low, high = map(
                        _as_integer, (start, bound) if counter.step > 0 else (bound, start)
                    )
                    return build.resize((high - low - 1).combine("udiv", abs(counter.step)), 64)
        return None


def _as_integer(x: Value) -> Value:
    return build.cast("ptrtoint", x, i64) if x.type.is_pointer else x


class _Walk:
    def __init__(self, callees: Callees, layout: DataLayout) -> None:
        self.found: list[Access] = []
        self._callees, self._layout, self._branches_left = callees, layout, _MOST_BRANCHES

    def function(self, function: Function, start: _Path) -> None:
        callees = (inst.callee for inst in function.instructions())
        if any(isinstance(each, Symbol) and "setjmp" in each.text for each in callees):
            return  # a longjmp can skip what follows a call
        flow = Flow(function)
        returns = [block for block in flow.order if block.terminator.op == "ret"]
        self._region(flow, flow.order, returns or flow.order[:1], start)

    def _region(self, flow: Flow, blocks: list[Block], ends: list[Block], start: _Path) -> None:
        """Walks a function, or one iteration of a loop.

        The blocks that dominate its ends are inevitable. Each of them starts a path of its own,
        unless it is already on one that took no branch.
        """
        first = blocks[:_MOST_BLOCKS]
        inevitable = [each for each in first if all(flow.dominates(each, end) for end in ends)]
        waiting, members = dict.fromkeys(inevitable), set(blocks)
        loops = {loop.header: loop for loop in flow.loops if loop.header is not blocks[0]}
        while waiting:
            block = next(iter(waiting))
            work = [(flow.entering_block(loops[block]) if block in loops else None, block, start)]
            while work:
                source, block, path = work.pop()
                if block in waiting and path.is_as_sure_as(start):
                    del waiting[block]
                elif block in inevitable or block not in members or not self._may_branch():
                    continue
                if block is not blocks[0]:
                    path = path.with_phis({p: _incoming(p, source, path) for p in block.phis()})
                if block in loops and (latch := _only_way_out(loops[block], flow)):
                    work.append((latch, *self._loop(flow, loops[block], latch, path)))
                    waiting = {each: None for each in waiting if each not in loops[block]}
                    continue
                self._block(block, path)
                for successor, taken in _successors(block, path):
                    if flow.position[successor] > flow.position[block]:
                        work.append((block, successor, taken))

    def _may_branch(self) -> bool:
        self._branches_left -= 1
        return self._branches_left >= 0

    def _loop(self, flow: Flow, loop: Loop, latch: Block, first: _Path) -> tuple[Block, _Path]:
        """Walks the first iteration and the last that is sure to run. Gives the way out."""
        self._region(flow, loop.blocks, [latch], first)
        iterations = _Iterations(loop, latch, first, self._layout)
        final = unknown = iterations.at(None)
        if (last := iterations.last()) and self._may_branch():
            final = iterations.at(last)
            self._region(flow, loop.blocks, [latch], final)
        # Only if the loop does leave there are those the values that it leaves with.
        beyond, leaving = next(each for each in _successors(latch, final) if each[0] not in loop)
        return beyond, leaving if leaving.is_certain else unknown

    def _block(self, block: Block, path: _Path) -> None:
        for inst in block.instructions:
            if (op := inst.op.removeprefix("ordered.")) in ("load", "store"):
                type_ = inst.operands[0].type if op == "store" else inst.type
                if "vscale" not in type_.text:
                    size = self._layout.store_size(type_)
                    self._note(path.value(inst.operands[op == "store"]), size, inst.align, path)
            elif inst.op in COPIES and (length := path.value(inst.operands[2])):
                nonempty = path.provided(build.compare("ne", length, 0))
                for start in (path.value(each) for each in inst.operands if each.type.is_pointer):
                    self._note(start, 1, 1, nonempty)
                    self._note(start and build.offset(start, length - 1), 1, 1, nonempty)
            elif (callee := self._callees(inst)) and self._may_branch():
                given: dict[Value, Value | None] = dict(
                    zip(callee.arguments, map(path.value, inst.operands[1:]), strict=False)
                )
                self.function(callee, replace(path, given=given))

    def _note(self, pointer: Value | None, size: int, align: int, path: _Path) -> None:
        if pointer and size:
            self.found.append(Access(pointer, size, align, path.condition, path.is_certain))


def _only_way_out(loop: Loop, flow: Flow) -> Block | None:
    """The latch, if the loop is left only there, or for a trap."""
    latch, *others = (each for each in flow.predecessors[loop.header] if each in loop)
    exiting = [block for block, beyond in loop.exits() if beyond.terminator.op != "unreachable"]
    return latch if not others and exiting == [latch] and latch.terminator.op == "br" else None


def _incoming(phi: Instruction, source: Block | None, path: _Path) -> Value | None:
    return path.value(phi.value_from(source)) if source else None


def _successors(block: Block, path: _Path) -> list[tuple[Block, _Path]]:
    jump, targets = block.terminator, block.successors()
    if len(set(targets)) == 1:
        return [(targets[0], path)]
    if jump.op == "br" and (condition := path.value(jump.operands[0])):
        return [(targets[0], path.provided(condition)), (targets[1], path.provided(~condition))]
    if jump.op == "br":
        return [(each, replace(path, is_certain=False)) for each in targets]
    return []


def foreseen(
    function: Function, arguments: Sequence[Value | None], callees: Callees
) -> list[Access]:
    """`arguments` are the values that stand for the function's own, or None for unknown ones."""
    walk = _Walk(callees, function.data_layout)
    given: dict[Value, Value | None] = dict(zip(function.arguments, arguments, strict=True))
    walk.function(function, _Path(given))
    return walk.found
