"""The accesses of a call that can be foreseen from its arguments.

The function is run symbolically. Branches on the arguments become conditions, a counted loop runs
its first and last iterations, and any other loop its first. Whatever depends on memory is unknown.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import CountedLoop, counted_loop
from lanefit.ir import build, opcodes, traits
from lanefit.ir.constants import number
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.types import i1
from lanefit.ir.values import Block, Instruction, Number, Symbol, Value
from lanefit.llvm.jit.uses import COPIES, Callees

ALWAYS = Number(i1, 1)
_COMPUTABLE = opcodes.BINARY | opcodes.CASTS | traits.INTEGER_EXTREMES
_COMPUTABLE |= {"icmp", "select", "getelementptr", "freeze"}
# These keep the analysis linear, and the wrapper short.
_MOST_BRANCHES = 64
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

    def provided(self, condition: Value) -> _Path:
        both = condition if self.condition is ALWAYS else self.condition & condition
        return replace(self, condition=both)


def _is_computable(inst: Instruction) -> bool:
    if inst.op in opcodes.DIVISIONS:
        return number(inst.operands[1]) not in (None, 0, (1 << inst.type.bits) - 1)
    return inst.op in _COMPUTABLE


class _Walk:
    def __init__(self, callees: Callees, layout: DataLayout) -> None:
        self.found: list[Access] = []
        self._callees, self._layout, self._branches_left = callees, layout, _MOST_BRANCHES

    def function(self, function: Function, start: _Path) -> None:
        """Every call that returns passes some blocks. Each of these starts a path, unless it is
        already on one that took no branch.
        """
        callees = (inst.callee for inst in function.instructions())
        if any(isinstance(each, Symbol) and "setjmp" in each.text for each in callees):
            return  # a longjmp can skip what follows a call
        flow = Flow(function)
        waiting = dict.fromkeys(_inevitable_blocks(flow))
        inevitable = set(waiting)
        loops = {loop.header: loop for loop in flow.loops}
        while waiting:
            block = next(iter(waiting))
            source = flow.entering_block(loops[block]) if block in loops else None
            work = [(source, block, start)]
            while work:
                source, block, path = work.pop()
                is_straight = (
                    path.condition is start.condition and path.is_certain == start.is_certain
                )
                if block in waiting and is_straight:
                    del waiting[block]
                elif block in inevitable or not self._may_branch():
                    continue
                path = path.with_phis({phi: _incoming(phi, source, path) for phi in block.phis()})
                self._block(block, path)
                loop = block in loops and counted_loop(loops[block], flow, self._layout)
                if loop:
                    work.append((block, loop.exit, self._last_iteration(loop, path)))
                    continue
                for successor, taken in _successors(block, path):
                    if flow.position[successor] > flow.position[block]:
                        work.append((block, successor, taken))

    def _may_branch(self) -> bool:
        self._branches_left -= 1
        return self._branches_left >= 0

    def _last_iteration(self, loop: CountedLoop, first: _Path) -> _Path:
        """Notes the accesses of the last iteration that is sure to run, and gives the way out."""
        phis: dict[Value, Value | None] = dict.fromkeys(loop.block.phis())
        unknown = first.with_phis(phis)
        if trips := first.value(loop.least_trips()):
            last = build.umin(build.umax(trips, 1), _MOST_TRIPS) - 1
            for phi, counter in loop.counters.items():
                if start := first.given[phi]:
                    phis[phi] = replace(counter, start=start).after(last)
        final = first.with_phis(phis)
        self._block(loop.block, final)
        # Only if the loop does leave here are these the values that it leaves with.
        leaving = next(path for block, path in _successors(loop.block, final) if block is loop.exit)
        return leaving if leaving.is_certain else unknown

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


def _inevitable_blocks(flow: Flow) -> list[Block]:
    """The entry, and the blocks that dominate every return."""
    exits = [block for block in flow.order if block.terminator.op == "ret"] or flow.order[:1]
    first = flow.order[:_MOST_BLOCKS]
    return [block for block in first if all(flow.dominates(block, each) for each in exits)]


def _incoming(phi: Instruction, source: Block | None, path: _Path) -> Value | None:
    return path.value(phi.operands[phi.incoming.index(source)]) if source else None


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
