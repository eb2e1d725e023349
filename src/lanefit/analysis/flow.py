"""The control-flow graph: orders, dominance and natural loops."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from lanefit.ir.function import Function
from lanefit.ir.values import Block, Value


def reverse_post_order(function: Function) -> list[Block]:
    """The reachable blocks, each after those that dominate it."""
    entry = function.blocks[0]
    seen, finished = {entry}, []
    stack = [(entry, entry.successors())]
    while stack:
        unvisited = stack[-1][1]
        if not unvisited:
            finished.append(stack.pop()[0])
        elif (successor := unvisited.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, successor.successors()))
    return finished[::-1]


@dataclass(eq=False)
class Loop:
    header: Block
    blocks: list[Block] = field(default_factory=list)  # in reverse post-order, nested ones too
    parent: Loop | None = None

    @cached_property
    def _members(self) -> set[Block]:
        return set(self.blocks)

    def add(self, block: Block, before: Block) -> None:
        self._members.add(block)
        self.blocks.insert(self.blocks.index(before), block)

    def append(self, latch: Block) -> None:
        self._members.add(latch)
        self.blocks.append(latch)

    def __contains__(self, block: Block | None) -> bool:
        return block in self._members

    def defines(self, value: Value) -> bool:
        return value.block in self._members

    def exits(self) -> list[tuple[Block, Block]]:
        return [(a, b) for a in self.blocks for b in a.successors() if b not in self]


class Flow:
    """A snapshot: it is stale once the graph changes."""

    def __init__(self, function: Function) -> None:
        self.order = reverse_post_order(function)
        self.position = {block: n for n, block in enumerate(self.order)}
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in block.successors():
                self.predecessors[successor].append(block)

    @cached_property
    def immediate_dominators(self) -> dict[Block, Block]:
        """By the iteration of Cooper, Harvey and Kennedy."""
        above = {self.order[0]: self.order[0]}
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                common, *others = (each for each in self.predecessors[block] if each in above)
                for other in others:
                    while common is not other:
                        if self.position[common] < self.position[other]:
                            common, other = other, common  # noqa: PLW2901
                        common = above[common]
                changed |= above.get(block) is not common
                above[block] = common
        return above

    def dominates(self, upper: Block, lower: Block) -> bool:
        while self.position[lower] > self.position[upper]:
            lower = self.immediate_dominators[lower]
        return lower is upper

    @cached_property
    def loops(self) -> list[Loop]:
        """Inner loops come before those that hold them."""
        loops, innermost = [], dict[Block, Loop]()
        for header in reversed(self.order):
            work = [each for each in self.predecessors[header] if self.dominates(header, each)]
            if not work:
                continue
            members = {header}
            while work:
                if (block := work.pop()) not in members:
                    members.add(block)
                    work += self.predecessors[block]
            loop = Loop(header, sorted(members, key=self.position.__getitem__))
            for block in loop.blocks:
                inner = innermost.setdefault(block, loop)
                if inner is not loop and block is inner.header:
                    inner.parent = inner.parent or loop
            loops.append(loop)
        return loops

    def entering_block(self, loop: Loop) -> Block | None:
        """The loop's one way in, if that is a plain branch."""
        outside = [block for block in self.predecessors[loop.header] if block not in loop]
        return outside[0] if len(outside) == 1 and outside[0].terminator.op == "br" else None
