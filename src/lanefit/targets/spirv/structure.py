"""Gives a shader's control flow the only shapes that LLVM's structurizer always gets right.

Those are nested `if`, `if`-`else` and `do`-`while`, each with one way in and one way out. Any other
edge writes its destination into a variable, and a block that may not be next tests that first:

    for (;;) { a; if (c) break; b; }      do { a; if (c) next = OUT; else { b; next = A; } }
                                          while (next == A);

Each block stays within the `if` of its dominator, so invocations reconverge as early as they can.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from lanefit.analysis.flow import Flow, reverse_post_order
from lanefit.errors import LanefitError
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i32, void
from lanefit.ir.values import Block, Instruction, Value

_DEEPEST = 48  # nested regions; later ones follow instead. SPIR-V allows 1,023, Python fewer.
_TERMINATORS = ("br", "switch", "ret", "unreachable")
Pending = set[Block]  # what may be next


@dataclass(eq=False)
class _Node:
    """A block, or a cycle of them, in a graph without cycles."""

    blocks: list[Block]
    entries: list[Block]
    is_cycle: bool
    depth: int = 0
    parent: _Node | None = None
    children: list[_Node] = field(default_factory=list)  # in topological order
    sources: list[Block] = field(default_factory=list)


def structure(function: Function) -> None:
    if len(function.blocks) == 1:
        return
    function.blocks = reverse_post_order(function)
    for block in function.blocks:
        if block.terminator.op not in _TERMINATORS:
            raise LanefitError(f"in @{function.name}, a shader has no {block.terminator.op}")
    _demote_phis(function)
    _Writer(function).run()
    _restore_dominance(function)


def _slot(function: Function, type_: Type) -> Instruction:
    """LLVM promotes it again once it has placed the merge instructions."""
    if type_.is_pointer or type_.text.startswith(("target(", "token")):
        raise LanefitError(f"in @{function.name}, a shader cannot choose a {type_} at run time")
    return function.stack_slot(type_, function.data_layout.alignment(type_))


def _demote_phis(function: Function) -> None:
    reached = set(function.blocks)
    for block in function.blocks:
        for phi in block.phis():
            slot = _slot(function, phi.type)
            for source, value in dict(zip(phi.incoming, phi.operands, strict=True)).items():
                if source in reached:
                    edit.place_at(build.store(value, slot, slot.align), source, -1)
            phi.op, phi.operands, phi.align = "load", [slot], slot.align
            phi.incoming, phi.flags, phi.template = (), (), None


def _restore_dominance(function: Function) -> None:
    """A value that some paths now bypass goes through a slot. An address is made again."""
    flow, slots = Flow(function), dict[Value, Instruction]()

    def available(value: Value, block: Block) -> Value:
        if not isinstance(value, Instruction) or value.block in (block, function.blocks[0]):
            return value
        if flow.dominates(value.block or block, block):
            return value
        if value.op == "getelementptr" or value.op.startswith("llvm.spv.resource."):
            copy = value.clone()
            copy.operands = [available(each, block) for each in value.operands]
            return block.append(copy)
        if value not in slots:
            slots[value] = _slot(function, value.type)
        return block.append(build.load(value.type, slots[value], slots[value].align))

    for block in function.blocks[1:]:
        instructions, block.instructions = block.instructions, []
        for inst in instructions:
            if inst.op != "#dbg":
                inst.operands = [available(each, block) for each in inst.operands]
            block.append(inst)
    stores = {value: [build.store(value, slot, slot.align)] for value, slot in slots.items()}
    edit.place_after(function, stores)


class _Writer:
    def __init__(self, function: Function) -> None:
        self._function, self._old = function, function.blocks
        self._next = _slot(function, i32)
        self._result = None if function.result is void else _slot(function, function.result)
        self._exit = Block("exit")
        self._numbers = {block: n for n, block in enumerate([*self._old, self._exit])}
        self._successors = {block: block.successors() for block in self._old}
        # A block that uses a loop's convergence token runs within that loop, even on the way out.
        self._anchors = {
            block: [
                each.block
                for inst in block.instructions
                for each in inst.operands
                if each.op == "llvm.experimental.convergence.loop"
                and each.block not in (block, None)
            ]
            for block in self._old
        }
        function.blocks = []
        self._block = self._start(Block(self._old[0].name))

    def run(self) -> None:
        entry = self._old[0]
        self._sequence(self._nest(self._old, [entry], ()), {entry})
        result = [self._load(self._result)] if self._result else []
        self._emit(Instruction("ret", void, result))

    def _nest(
        self, blocks: Sequence[Block], entries: Sequence[Block], headers: Collection[Block]
    ) -> list[_Node]:
        """The outermost nodes of the dominator tree. Edges to `headers` start another iteration."""
        inside = set(blocks).difference(headers)
        forward = {b: [each for each in self._successors[b] if each in inside] for b in blocks}
        edges = {
            b: forward[b] + [each for each in self._anchors[b] if each in inside] for b in blocks
        }
        sources = _reversed(forward)
        root, node_of = _Node([], [], False), dict[Block, _Node]()
        for members in _components(entries, edges):
            own = set(members)
            ways_in = [b for b in members if b in entries or not own.issuperset(sources[b])]
            node = _Node(members, ways_in, len(members) > 1 or members[0] in edges[members[0]])
            node.sources = [each for b in ways_in for each in sources[b] if each not in own]
            above = [node_of[each] for each in node.sources]
            parent = root if any(b in entries for b in ways_in) else _common_ancestor(above)
            node.parent = parent if parent.depth < _DEEPEST else root
            node.depth = node.parent.depth + 1
            node.parent.children.append(node)
            node_of.update(dict.fromkeys(members, node))
        return root.children

    def _sequence(self, nodes: Iterable[_Node], pending: Pending) -> Pending:
        for node in nodes:
            if others := pending.difference(node.entries):
                pending = others | self._branch(
                    self._is_next(node), partial(self._region, node), set
                )
            else:
                pending = self._region(node)
        return pending

    def _region(self, node: _Node) -> Pending:
        """A node, and those that it dominates."""
        if node.is_cycle:
            return self._sequence(node.children, self._loop(node))
        (block,) = node.blocks
        *body, jump = block.instructions
        for inst in body:
            self._block.append(inst)
        owned = {each.entries[0]: each for each in node.children if each.sources == [block]}
        if jump.op != "br" or len(jump.operands) == 1 or not owned:
            return self._sequence(node.children, self._choose(jump))
        arms = [
            partial(self._enter, owned[each]) if each in owned else partial(self._go_to, each)
            for each in self._successors[block]
        ]
        pending = self._branch(jump.operands[0], *arms, like=jump)
        return self._sequence((n for n in node.children if n not in owned.values()), pending)

    def _enter(self, node: _Node) -> Pending:
        self._go_to(node.entries[0])
        return self._region(node)

    def _loop(self, node: _Node) -> Pending:
        header, latch, after = Block(node.entries[0].name), Block("latch"), Block("after")
        self._emit(build.jump(header))
        self._start(header)
        inner = self._nest(node.blocks, node.entries, node.entries)
        pending = self._sequence(inner, set(node.entries))
        self._emit(build.jump(latch))
        self._start(latch)
        again = build.branch(self._is_next(node), header, after)
        ends = (b.terminator for b in node.blocks if node.entries[0] in self._successors[b])
        again.metadata = tuple(m for end in ends for m in end.metadata if m[0] == "llvm.loop")[:1]
        self._emit(again)
        self._start(after)
        return pending.difference(node.entries)

    def _choose(self, jump: Instruction) -> Pending:
        """Notes where a terminator leads, without a branch."""
        if jump.op in ("ret", "unreachable"):
            if self._result and jump.operands:
                self._emit(build.store(jump.operands[0], self._result, self._result.align))
            return self._go_to(self._exit)
        targets = [each for each in jump.operands if isinstance(each, Block)]
        numbers = [build.word(self._numbers[each]) for each in targets]
        chosen: Value = numbers[0]
        if jump.op == "switch":
            for case, number in zip(jump.operands[2::2], numbers[1:], strict=True):
                chosen = build.select(build.compare("eq", jump.operands[0], case), number, chosen)
        elif len(targets) == 2:
            chosen = build.select(jump.operands[0], numbers[0], numbers[1])
        self._emit(build.store(chosen, self._next, self._next.align))
        return set(targets)

    def _go_to(self, block: Block) -> Pending:
        self._emit(build.store(build.word(self._numbers[block]), self._next, self._next.align))
        return {block}

    def _is_next(self, node: _Node) -> Value:
        number = self._load(self._next)
        tests = [build.compare("eq", number, self._numbers[each]) for each in node.entries]
        return build.tree(Value.__or__, tests)

    def _branch(
        self, condition: Value, *arms: Callable[[], Pending], like: Instruction | None = None
    ) -> Pending:
        blocks, join, pending = (Block("then"), Block("else")), Block("join"), set[Block]()
        jump = build.branch(condition, *blocks)
        jump.metadata = tuple(m for m in like.metadata if m[0] != "llvm.loop") if like else ()
        self._emit(jump)
        for block, arm in zip(blocks, arms, strict=True):
            self._start(block)
            pending |= arm()
            self._emit(build.jump(join))
        self._start(join)
        return pending

    def _start(self, block: Block) -> Block:
        self._function.blocks.append(block)
        self._block = block
        return block

    def _load(self, slot: Instruction) -> Value:
        assert slot.subject
        return self._emit(build.load(slot.subject, slot, slot.align))

    def _emit(self, value: Value) -> Value:
        return edit.place(value, self._block)


def _reversed(edges: dict[Block, list[Block]]) -> dict[Block, list[Block]]:
    sources = defaultdict[Block, list[Block]](list)
    for block, targets in edges.items():
        for target in targets:
            sources[target].append(block)
    return sources


def _components(entries: Iterable[Block], edges: dict[Block, list[Block]]) -> list[list[Block]]:
    """The strongly connected ones, in topological order, by Kosaraju's two searches."""
    finished = _post_order(entries, edges, set())
    sources, seen = _reversed(edges), set[Block]()
    components = (_post_order([block], sources, seen)[::-1] for block in reversed(finished))
    return [each for each in components if each]


def _post_order(
    starts: Iterable[Block], edges: dict[Block, list[Block]], seen: set[Block]
) -> list[Block]:
    finished, path, unvisited = [], list[Block](), [list(starts)]
    while path or unvisited[0]:
        if not unvisited[-1]:
            unvisited.pop()
            finished.append(path.pop())
        elif (block := unvisited[-1].pop()) not in seen:
            seen.add(block)
            path.append(block)
            unvisited.append(list(edges[block]))
    return finished


def _common_ancestor(nodes: Sequence[_Node]) -> _Node:
    common = nodes[0]
    for node in nodes[1:]:
        pair = [common, node]
        while pair[0] is not pair[1]:
            pair.sort(key=lambda each: each.depth)
            assert pair[1].parent
            pair[1] = pair[1].parent
        common = pair[0]
    return common
