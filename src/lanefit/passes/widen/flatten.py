"""Turns the blocks of a loop into one graph of values."""

from __future__ import annotations

from functools import reduce

from lanefit.analysis.flow import Loop
from lanefit.ir import build, traits
from lanefit.ir.constants import is_undefined, number
from lanefit.ir.module import Module
from lanefit.ir.types import i8
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.expand import math
from lanefit.passes.loops.toolkit import NOTES
from lanefit.passes.widen.graph import (
    ALWAYS,
    FALSE,
    TRUE,
    DeclinedError,
    Exit,
    Flat,
    Guard,
    either,
    negation,
)

_ACCESSES = ("load", "store", traits.MASKED_LOAD, traits.MASKED_STORE)
_LONGEST_COPY = 64  # bytes of a memcpy or memset that are taken one by one


def flatten(module: Module, loop: Loop, entering: Block) -> Flat:
    """The phis start from what they get from `entering`, which may also be the loop's latch."""
    return _Flattener(module, loop, entering).run()


class _Flattener:
    def __init__(self, module: Module, loop: Loop, entering: Block) -> None:
        self._module, self._flat, self._loop = module, Flat(loop, entering), loop
        self._edges: dict[Block, dict[Block, Guard]] = {block: {} for block in loop.blocks}

    def run(self) -> Flat:
        flat, header, done = self._flat, self._loop.header, set[Block]()
        for block in self._loop.blocks:
            guard = ALWAYS if block is header else either(self._edges[block].values())
            for inst in block.instructions[:-1]:
                if inst.op != "phi":
                    self._copy(inst, guard)
                elif block is header:
                    flat.copies[inst] = build.phi(inst.type)
                else:
                    flat.copies[inst] = self._joined(inst, block)
            done.add(block)
            if any(each in done and each is not header for each in block.successors()):
                raise DeclinedError("it holds another loop")
            self._branch(block, guard)
        flat.latches = list(self._edges[header])
        for phi in header.phis():
            start = phi.value_from(flat.entering)
            flat.phis[flat.copies[phi]] = start, self._joined(phi, header)
        return flat

    def _value(self, value: Value) -> Value:
        return self._flat.copies.get(value, value)

    def _joined(self, phi: Instruction, block: Block) -> Value:
        """The value that comes on the most edges needs no test."""
        ways: dict[Value, list[Guard]] = {}
        for source, guard in self._edges[block].items():
            ways.setdefault(self._value(phi.value_from(source)), []).append(guard)
        defined = [each for each in ways if not is_undefined(each)] or list(ways)
        result, *others = sorted(defined, key=lambda each: -len(ways[each]))
        for value in others:
            result = build.select(either(ways[value]).value, value, result)
        return result

    def _copy(self, inst: Instruction, guard: Guard) -> None:
        if inst.op in NOTES:
            return
        operands = list(map(self._value, inst.operands))
        if inst.op in ("llvm.memcpy", "llvm.memset") and operands[3] == FALSE:
            if not 1 < (size := number(operands[2]) or 0) <= _LONGEST_COPY:
                raise DeclinedError(
                    "it fills or copies memory of a size that is large or not known"
                )
            for at in range(size):
                byte = operands[1]
                if inst.op == "llvm.memcpy":
                    byte = self._access(build.load(i8, build.offset(byte, at), 1), inst, guard)
                self._access(build.store(byte, build.offset(operands[0], at), 1), inst, guard)
            return
        copy = self._flat.copies[inst] = self._as_operation(inst, operands) or inst.remade(
            inst.type, operands
        )
        if inst.op in _ACCESSES:
            self._access(copy, inst, guard)
        elif inst.op == copy.op and not traits.is_pure(inst):
            raise DeclinedError(_obstacle(inst))
        elif traits.may_trap(inst):
            self._flat.guards[copy] = guard

    def _as_operation(self, call: Instruction, operands: list[Value]) -> Instruction | None:
        """A function of the C library, where its `errno` is not asked for."""
        name = getattr(call.callee, "text", "").removeprefix("@") if call.op == "call" else ""
        if not (known := math.operation_for(name)):
            return None
        attributes = self._module.attribute_text("".join(call.template or ()))
        if "fast" not in call.flags and "memory(none)" not in attributes:
            return None
        op, type_ = known
        arguments = operands[1:]
        is_usual = len(arguments) == 1 + (op == "llvm.pow") and all(
            x.type is type_ for x in (call, *arguments)
        )
        return Instruction(op, type_, arguments, flags=call.flags) if is_usual else None

    def _access(self, copy: Instruction, original: Instruction, guard: Guard) -> Instruction:
        self._flat.events.append(copy)
        self._flat.guards[copy], self._flat.originals[copy] = guard, original
        return copy

    def _branch(self, block: Block, guard: Guard) -> None:
        """Each way but the last is tested in turn, as by a chain of `if`s."""
        ways = self._ways(block.terminator)
        for destination, condition in ways.items():
            if destination not in self._loop and not _is_unreachable(destination):
                self._flat.events.append(Exit(condition, guard, block, destination))
        *tested, last = (each for each in ways if each in self._loop)
        for destination in tested:
            self._edges[destination][block] = guard.side(ways[destination], taken=True)
            guard = guard.side(ways[destination], taken=False)
        self._edges[last][block] = guard

    def _ways(self, jump: Instruction) -> dict[Block, Value]:
        """When each successor is taken, with a switch's default last."""
        if jump.op not in ("br", "switch"):
            raise DeclinedError(_obstacle(jump))
        first, *rest = jump.operands
        blocks = [each for each in jump.operands if isinstance(each, Block)]
        if len(set(blocks)) == 1:
            return {blocks[0]: TRUE}
        tested = self._value(first)
        if jump.op == "br":
            return {blocks[0]: tested, blocks[1]: negation(tested)}
        ways: dict[Block, Value] = {}
        for case, block in zip(rest[1::2], blocks[1:], strict=True):
            if block is not blocks[0]:
                matches = build.compare("eq", tested, case)
                ways[block] = ways[block] | matches if block in ways else matches
        return ways | {blocks[0]: negation(reduce(Value.__or__, ways.values()))}


def _is_unreachable(block: Block) -> bool:
    return block.instructions[0].op == "unreachable"


def _obstacle(inst: Instruction) -> str:
    if inst.op.startswith(("ordered.", "atomicrmw", "cmpxchg", "fence")):
        return "it has a volatile or atomic access"
    if callee := getattr(inst.callee, "text", ""):
        return f"it calls {callee.removeprefix('@')}"
    return "it makes a call" if inst.callee else f"it has the instruction {inst.op}"
