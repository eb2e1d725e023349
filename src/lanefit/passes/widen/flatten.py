"""Turns the blocks of a loop into one graph of values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from lanefit.analysis.flow import Loop
from lanefit.analysis.induction import fixed_trips
from lanefit.ir import build, opcodes, traits
from lanefit.ir.constants import is_undefined, number, zero
from lanefit.ir.module import Module
from lanefit.ir.types import Type, i1, i8, i32, i64, void
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.loops.toolkit import NOTES
from lanefit.passes.normalize.folding import folded
from lanefit.passes.widen import library
from lanefit.passes.widen.graph import (
    ALWAYS,
    FALSE,
    LIFETIME,
    TRUE,
    DeclinedError,
    Exit,
    Flat,
    Guard,
    Nest,
    both,
    either,
    merged,
    negation,
)
from lanefit.passes.widen.phases import Phases, ring_length
from lanefit.passes.widen.unrolling import are_unrolled

_ACCESSES = ("load", "store", traits.MASKED_LOAD, traits.MASKED_STORE)
_BYTE_MOVES = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
_LONGEST_COPY = 64  # bytes of a memcpy or memset that are taken one by one


def flatten(module: Module, flat: Flat, inner: Sequence[Loop]) -> None:
    """Fills in `flat`, whose `entering` block may also be the loop's latch.

    `inner` has the loops within, at any depth. A way into an avoided block counts as an exit.
    """
    loop, layout = flat.loop, module.data_layout
    header, phis = loop.header, loop.header.phis()
    flat.is_unrolled = bool(inner) and are_unrolled(loop, inner, layout)
    flattener = _Flattener(module, flat, loop, inner)
    flat.own_phis = values = [flat.copies[phi] for phi in phis]
    rings = [phi for phi in phis if flat.turns > 1 and ring_length(phi, loop)]
    flat.copies |= {phi: zero(phi.type) for phi in rings}
    flattener.phases = Phases(flat, layout) if flat.turns > 1 else None
    for turn in range(flat.turns):
        if turn:
            flat.copies.update(zip(phis, values, strict=True))
        flattener.run()
        values = [flattener.joined(phi, header) for phi in phis]
    flat.latches = list(flattener.edges[header])
    for phi, own, following in zip(phis, flat.own_phis, values, strict=True):
        if phi in rings and following != zero(phi.type):
            raise DeclinedError("its iterations take uneven turns")
        flat.phis[own] = phi.value_from(flat.entering), following


def obstacle(inst: Instruction, module: Module) -> str:
    """Why an instruction has no place in the graph, if it has none."""
    if inst.op in _BYTE_MOVES and inst.operands[3] == FALSE:
        is_short = 1 < (number(inst.operands[2]) or 0) <= _LONGEST_COPY
        return "" if is_short else "it fills or copies memory of a size that is large or not known"
    if inst.op in (*_ACCESSES, *NOTES, *LIFETIME, "phi", "br", "switch") or traits.is_pure(inst):
        return ""
    if inst.op.startswith(("ordered.", "atomicrmw", "cmpxchg", "fence")):
        return "it has a volatile or atomic access"
    if library.inlined(inst, inst.operands, module) or library.compared_bytes(inst, module):
        return ""
    if callee := getattr(inst.callee, "text", ""):
        return f"it calls {callee.removeprefix('@')}"
    return "it makes a call" if inst.callee else f"it has the instruction {inst.op}"


class _Flattener:
    def __init__(self, module: Module, flat: Flat, loop: Loop, inner: Sequence[Loop]) -> None:
        self._module, self._flat, self._loop, self._inner = module, flat, loop, inner
        self.edges: dict[Block, dict[Block, Guard]] = {}  # by destination, and then by source
        self._finished: dict[Block | None, _InnerFlattener] = {}  # by each block of an inner loop
        self.phases: Phases | None = None
        flat.copies |= {phi: build.phi(phi.type) for phi in loop.header.phis()}

    def run(self) -> None:
        self.edges = {}
        header, done = self._loop.header, set[Block]()
        children = {each.header: each for each in self._inner if each.parent is self._loop}
        for block in self._loop.blocks:
            if block in done or not (block is header or block in self.edges):
                continue
            if (child := children.get(block)) and self._flat.is_unrolled:
                self._unroll(child)
                done.update(child.blocks)
                successors = [destination for _, destination in child.exits()]
            elif child:
                inner = _InnerFlattener(self, child)
                self._finished |= dict.fromkeys(child.blocks, inner)
                done.update(child.blocks)
                successors = inner.go_on()
            else:
                self._block(block, ALWAYS if block is header else self.guard_of(block), header)
                done.add(block)
                successors = block.successors()
            if any(each in done and each is not header for each in successors):
                raise DeclinedError("it holds another loop")

    def _unroll(self, loop: Loop) -> None:
        """Its counter is a constant in each copy, and so is the branch that ends it."""
        header, copies = loop.header, self._flat.copies
        guard = self.guard_of(header)
        for _ in range(fixed_trips(loop, self._module.data_layout) + 1):
            if header not in self.edges:
                break
            copies.update({phi: self.joined(phi, header) for phi in header.phis()})
            for block in loop.blocks:
                self.edges.pop(block, None)
            for block in loop.blocks:
                if block is header or block in self.edges:
                    self._block(block, guard if block is header else self.guard_of(block), header)
        if header in self.edges:
            raise DeclinedError("it holds another loop")

    def guard_of(self, block: Block) -> Guard:
        return either(self.edges[block].values())

    def _block(self, block: Block, guard: Guard, header: Block) -> None:
        for inst in block.instructions[len(block.phis()) if block is header else 0 :]:
            if reason := obstacle(inst, self._module):
                raise DeclinedError(reason)
            if inst is block.terminator:
                self._branch(block, guard)
            elif inst in self._flat.stand_ins:
                self._stand_in(inst, guard)
            elif inst.op != "phi":
                self._copy(inst, guard)
            else:
                self._flat.copies[inst] = self.joined(inst, block)

    def value(self, value: Value) -> Value:
        if inner := self._finished.get(value.block):
            return inner.nest.result(inner.value(value))
        return self._flat.copies.get(value, value)

    def joined(self, phi: Instruction, block: Block) -> Value:
        ways = {x: self.value(phi.value_from(source)) for source, x in self.edges[block].items()}
        return merged({x: value for x, value in ways.items() if not is_undefined(value)} or ways)

    def _copy(self, inst: Instruction, guard: Guard) -> None:
        if inst.op in NOTES:
            return
        operands = list(map(self.value, inst.operands))
        if inst.op in LIFETIME:
            self._mark(operands[-1], inst.op, guard)
        elif inst.op in _BYTE_MOVES:
            self._move_memory(inst, operands, guard)
        elif size := library.compared_bytes(inst, self._module):
            sides = (self._loads(i8, each, size, inst, guard) for each in operands[1:3])
            differs = [build.compare("ne", x, y) for x, y in zip(*sides, strict=True)]
            self._flat.copies[inst] = build.resize(reduce(Value.__or__, differs), inst.type.bits)
        elif self._flat.is_unrolled and inst.op == "store" and _is_cleared_word(operands[0]):
            for at in range(operands[0].type.bits // 8):  # as the `memset` that it was
                self.access(build.store(zero(i8), build.offset(operands[1], at), 1), inst, guard)
        elif call := library.inlined(inst, operands, self._module):
            self._flat.copies[inst] = call.result
            if call.is_unusual:
                self._doubt(call.result, both(guard.value, call.is_unusual))
        else:
            copy = inst.remade(inst.type, operands)
            self._flat.copies[inst] = self._simplified(copy) or copy
            if inst.op in _ACCESSES:
                self.access(copy, inst, guard)
            elif traits.may_trap(inst):
                self._pin(copy, guard)

    def _stand_in(self, inst: Instruction, guard: Guard) -> None:
        copies = self._flat.copies
        for each in self._flat.stand_ins[inst]:
            self._copy(each, guard)
            if each.op in _ACCESSES:
                self._flat.originals[copies[each]] = inst
        if inst.type is not void:
            copies[inst] = copies[each] if each.type is inst.type else zero(inst.type)

    def _move_memory(self, inst: Instruction, operands: list[Value], guard: Guard) -> None:
        """A structure is copied in words, and anything shorter in bytes."""
        destination, source, size = operands[0], operands[1], number(operands[2]) or 0
        words = (
            each
            for each in (i64, i32)
            if size % (each.bits // 8) == 0 and size >= each.bits // 8 * 3
        )
        if inst.op == "llvm.memset":
            parts = [source] * size
        else:
            parts = self._loads(next(words, i8), source, size, inst, guard)
        for at, part in zip(range(0, size, size // len(parts)), parts, strict=True):
            self.access(build.store(part, build.offset(destination, at), 1), inst, guard)

    def _loads(
        self, unit: Type, start: Value, size: int, call: Instruction, guard: Guard
    ) -> list[Value]:
        places = (build.offset(start, at) for at in range(0, size, unit.bits // 8))
        return [self.access(build.load(unit, each, 1), call, guard) for each in places]

    @property
    def _has_constants(self) -> bool:
        return self._flat.is_unrolled or self._flat.turns > 1

    def _simplified(self, inst: Instruction) -> Value | None:
        if not (self._has_constants and inst.operands):
            return None
        return (self.phases and self.phases.simplified(inst)) or _folded(inst)

    def _mark(self, slot: Value, mark: str, guard: Guard) -> None:
        self._flat.lifetimes.setdefault(slot, []).append((mark, guard))

    def _pin(self, inst: Instruction, guard: Guard) -> None:
        self._flat.guards[inst] = guard

    def _doubt(self, value: Value, condition: Value) -> None:
        self._flat.doubts[value] = condition

    def access(self, copy: Instruction, original: Instruction, guard: Guard) -> Instruction:
        self._flat.events.append(copy)
        self._flat.guards[copy], self._flat.originals[copy] = guard, original
        return copy

    def _branch(self, block: Block, guard: Guard) -> None:
        """Each way but the last is tested in turn, as by a chain of `if`s."""
        ways = self._ways(block.terminator)
        onward = [each for each in ways if not self._is_exit(each)]
        for destination, condition in ways.items():
            if destination not in onward and not _is_unreachable(destination):
                self._exit(Exit(condition, guard, block, destination))
        if not onward:
            raise DeclinedError("it has too few iterations")
        *tested, last = onward
        for destination in tested:
            self.add_edge(block, destination, guard.side(ways[destination], taken=True))
            guard = guard.side(ways[destination], taken=False)
        self.add_edge(block, last, guard)

    def add_edge(self, source: Block, destination: Block, guard: Guard) -> None:
        self.edges.setdefault(destination, {})[source] = guard

    def _is_exit(self, destination: Block) -> bool:
        return destination not in self._flat.loop or destination in self._flat.avoided

    def _exit(self, exit_: Exit) -> None:
        self._flat.events.append(exit_)

    def _ways(self, jump: Instruction) -> dict[Block, Value]:
        """When each successor is taken, with a switch's default last."""
        first, *rest = jump.operands
        blocks = [each for each in jump.operands if isinstance(each, Block)]
        if len(set(blocks)) == 1:
            return {blocks[0]: TRUE}
        tested = self.value(first)
        if jump.op == "br" and isinstance(tested, Number) and self._has_constants:
            return {blocks[not tested.value]: TRUE}
        if jump.op == "br":
            return {blocks[0]: tested, blocks[1]: negation(tested)}
        ways: dict[Block, Value] = {}
        for case, block in zip(rest[1::2], blocks[1:], strict=True):
            if block is not blocks[0]:
                matches = build.compare("eq", tested, case)
                ways[block] = ways[block] | matches if block in ways else matches
        return ways | {blocks[0]: negation(reduce(Value.__or__, ways.values()))}


class _InnerFlattener(_Flattener):
    """Makes a `Nest` of an inner loop. A way out of it is a branch like any other."""

    def __init__(self, outer: _Flattener, loop: Loop) -> None:
        super().__init__(outer._module, outer._flat, loop, outer._inner)
        self._outer, self.nest = outer, Nest(loop, outer.guard_of(loop.header))
        self._stores: list[tuple[Instruction, Instruction, Guard]] = []
        self.run()
        for phi in loop.header.phis():
            start, following = outer.joined(phi, loop.header), self.joined(phi, loop.header)
            self.nest.add_phi(self._flat.copies[phi], start, following)
        self.nest.goes_on = self.guard_of(loop.header).value
        self.nest.node.operands += self.nest.goes_on, *self.nest.doubts, *self.nest.stores
        self._flat.nests[self.nest.node] = self.nest
        outer._pin(self.nest.node, self.nest.guard)

    def go_on(self) -> list[Block]:
        """Tells the outer loop what this one stores and where it leads. Returns those blocks."""
        for store in self._stores:
            self._store_after(*store)
        guard, destinations = self.nest.guard, [b for b in self.edges if b not in self._loop]
        ways = [(b, *edge) for b in destinations for edge in self.edges[b].items()]
        for destination, source, taken in ways[:-1]:
            was_taken = self.nest.result(taken.value)
            self._outer.add_edge(source, destination, guard.side(was_taken, taken=True))
            guard = guard.side(was_taken, taken=False)
        destination, source, _ = ways[-1]
        self._outer.add_edge(source, destination, guard)
        return destinations

    def _store_after(self, store: Instruction, original: Instruction, guard: Guard) -> None:
        """Only the last store to one place counts, once no load is found to read that."""
        nest, (value, pointer), after = self.nest, store.operands, self.nest.guard
        if guard is not ALWAYS:
            if len(self._stores) > 1:
                raise DeclinedError("an inner loop has several stores, and skips some")
            earlier, has_stored = build.phi(value.type), build.phi(i1)
            value = build.select(guard.value, value, earlier)
            stores = build.select(guard.value, TRUE, has_stored)
            nest.add_phi(earlier, zero(value.type), value)
            nest.add_phi(has_stored, FALSE, stores)
            after = after.side(nest.result(stores), taken=True)
        self._outer.access(store.remade(store.type, [nest.result(value), pointer]), original, after)

    def value(self, value: Value) -> Value:
        return super().value(value) if self._loop.defines(value) else self._outer.value(value)

    def _pin(self, inst: Instruction, guard: Guard) -> None:
        super()._pin(inst, guard)
        self.nest.pinned.append(inst)

    def _doubt(self, value: Value, condition: Value) -> None:
        assert isinstance(value, Instruction)
        self.nest.pinned.append(value)
        self.nest.doubts.append(condition)

    def access(self, copy: Instruction, original: Instruction, guard: Guard) -> Instruction:
        if original.op == "store" and not self._loop.defines(original.operands[1]):
            self._stores.append((copy, original, guard))
        elif original.op in ("load", "store"):
            self._pin(copy, guard)
            self._flat.originals[copy] = original
            self.nest.stores += [copy] * (copy.op == "store")
        else:
            raise DeclinedError("an inner loop stores to many places")
        return copy

    def _mark(self, slot: Value, mark: str, guard: Guard) -> None:
        raise DeclinedError("an inner loop keeps an array on the stack")

    def _exit(self, exit_: Exit) -> None:
        raise DeclinedError("an inner loop leaves it")


def _folded(inst: Instruction) -> Value | None:
    x, *others = inst.operands
    if inst.op == "select" and isinstance(x, Number):
        return others[not x.value]
    is_idle = inst.op in ("add", "or", "xor", *opcodes.SHIFTS) and number(others[0]) == 0
    if inst.op in ("add", "or", "xor") and number(x) == 0:
        return others[0]
    return x if is_idle else folded(inst)


def _is_cleared_word(value: Value) -> bool:
    return value.type in (i32, i64) and number(value) == 0


def _is_unreachable(block: Block) -> bool:
    return block.instructions[0].op == "unreachable"
