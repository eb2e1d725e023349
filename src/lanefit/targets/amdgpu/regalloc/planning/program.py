"""What the planner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

Dword = int  # one dword of a virtual register; those of one register are consecutive
WIDEST = 32  # dwords


def dword(register: int, index: int) -> Dword:
    return register * WIDEST + index


def register_of(value: Dword) -> int:
    return value // WIDEST


class Refusal(Exception):
    """Why a function cannot be allocated safely."""


class Operand(NamedTuple):
    """Dwords that must lie side by side, from a multiple of `align` on."""

    values: range
    align: int = 1
    reads: bool = False
    writes: bool = False
    early: bool = False  # written before the other operands are read
    fixed: int | None = None  # the first register, if the calling convention names it


@dataclass(eq=False)
class Operation:
    operands: list[Operand]
    undefines: list[Dword] = field(default_factory=list)
    is_copy: bool = False  # of the second operand to the first
    clobbers: frozenset[int] = frozenset()  # the registers that a call may overwrite

    @cached_property
    def fixed(self) -> dict[int, Dword]:
        """By register, the values that must be in it."""
        fixed = ((each.values, each.fixed) for each in self.operands if each.fixed is not None)
        return {r: value for values, first in fixed for r, value in enumerate(values, first)}

    @cached_property
    def read(self) -> list[Dword]:
        return [value for each in self.operands if each.reads for value in each.values]

    @cached_property
    def written(self) -> list[Dword]:
        return [value for each in self.operands if each.writes for value in each.values]

    @cached_property
    def windows(self) -> list[Operand]:
        """The operands, the fixed and then the widest first. Those that share a dword are one,
        which keeps ties.
        """
        merged: list[Operand] = []
        for each in sorted(self.operands, key=lambda operand: operand.values.start):
            if merged and each.values.start < (last := merged[-1]).values.stop:
                merged[-1] = Operand(
                    range(last.values.start, max(last.values.stop, each.values.stop)),
                    max(last.align, each.align),
                    last.reads or each.reads or not each.writes,
                    last.writes or each.writes,
                    last.early or each.early,
                    last.fixed,
                )
            else:
                merged.append(each._replace(reads=each.reads or not each.writes))
        return sorted(merged, key=lambda operand: (operand.fixed is None, -len(operand.values)))


@dataclass(eq=False)
class Segment:
    """`tail` is the branches and changes of the active lanes. No code goes among or after them."""

    body: list[Operation] = field(default_factory=list)
    tail: list[Operation] = field(default_factory=list)
    successors: list[Segment] = field(default_factory=list)


@dataclass
class Program:
    segments: list[Segment]  # the first is the entry
    arguments: dict[Dword, int]  # the registers in which values arrive
    constants: set[Dword]  # these can be made again at any time
    shapes: dict[int, tuple[int, int]]  # the width and the alignment of each virtual register

    def widest_operation(self) -> int:
        """The most registers that one operation names."""
        operations = (each for segment in self.segments for each in segment.body)
        return max((sum(len(w.values) for w in each.windows) for each in operations), default=0)


class Action(Enum):
    MOVE = "move"  # to `register` from the register `other`
    SWAP = "swap"
    STORE = "store"  # from `register` to the slot of the value `other`
    LOAD = "load"
    REMAKE = "remake"  # the constant `other`


class Step(NamedTuple):
    action: Action
    register: int
    other: int


@dataclass
class Plan:
    registers: dict[Operation, dict[Dword, int]] = field(default_factory=dict)
    # The steps before each operation of a segment's body, and last those before its tail.
    steps: dict[Segment, list[list[Step]]] = field(default_factory=dict)

    def copy(self) -> Plan:
        """With steps of its own."""
        steps = {segment: list(map(list, lists)) for segment, lists in self.steps.items()}
        return Plan(self.registers, steps)

    def walk(self, segment: Segment) -> Iterator[Step | Operation]:
        *early, last = self.steps[segment]
        for steps, operation in zip(early, segment.body, strict=True):
            yield from steps
            yield operation
        yield from last
        yield from segment.tail

    def transfers(self) -> Iterator[tuple[Segment, Step]]:
        for segment, lists in self.steps.items():
            for steps in lists:
                yield from ((segment, s) for s in steps if s.action in (Action.STORE, Action.LOAD))

    def has(self, *actions: Action) -> bool:
        steps = (step for lists in self.steps.values() for each in lists for step in each)
        return any(step.action in actions for step in steps)

    def registers_used(self) -> set[int]:
        used = {register for each in self.registers.values() for register in each.values()}
        for step in (step for lists in self.steps.values() for each in lists for step in each):
            used.add(step.register)
            if step.action in (Action.MOVE, Action.SWAP):
                used.add(step.other)
        return used
