"""Checks a finished plan symbolically: each use must read the value that its dword held.

It follows which places hold the current value of each dword, along every edge, including those
that switched-off lanes take. It uses none of the planner's liveness or boundaries.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from lanefit.targets.amdgpu.regalloc.planning.program import (
    Action,
    Dword,
    Operation,
    Plan,
    Program,
    Segment,
    Step,
)
from lanefit.targets.amdgpu.regalloc.planning.slots import Slot

Place = int | Slot
Knowledge = dict[Dword, frozenset[Place]]  # an absent dword is undefined: any place will do


def find_fault(
    program: Program, plan: Plan, slots: Mapping[Dword, Slot], pool: Sequence[int]
) -> str:
    """Nothing if the plan is right."""
    entry, allowed = program.segments[0], frozenset(pool)
    known: dict[Segment, Knowledge] = {
        entry: {value: frozenset([register]) for value, register in program.arguments.items()}
    }
    work = {entry: None}
    while work:
        del work[segment := next(iter(work))]
        state = _State(known[segment])
        for item in plan.walk(segment):
            if isinstance(item, Step):
                fault = state.step(item, slots, program)
            else:
                registers = plan.registers.get(item, {})
                fault = _misplaced(item, registers, allowed) or state.operate(item, registers)
            if fault:
                return fault
        for successor in segment.successors:
            merged = dict(known.get(successor, {}))
            for value, places in state.places.items():
                merged[value] = merged.get(value, places) & places
            if merged != known.get(successor):
                known[successor], work[successor] = merged, None
    return ""


def _misplaced(operation: Operation, registers: Mapping[Dword, int], pool: frozenset[int]) -> str:
    inputs = {registers[value] for value in operation.read}
    for operand in operation.operands:
        start = registers[operand.values[0]]
        window = [registers[value] for value in operand.values]
        if start % operand.align or window != list(range(start, start + len(window))):
            return "a tuple is misaligned or scattered"
        if operand.fixed not in (None, start):
            return "an operand is not where the calling convention wants it"
        if not pool.issuperset(window):
            return "an operand is in a reserved register"
        if (
            operand.early
            and inputs.intersection(window)
            and operand.values[0] not in operation.read
        ):
            return "an early result overlaps an input"
    return ""


class _State:
    def __init__(self, known: Knowledge) -> None:
        self.places = dict(known)
        self._values: dict[Place, set[Dword]] = defaultdict(set)
        for value, places in known.items():
            for place in places:
                self._values[place].add(value)

    def _write(self, place: Place, values: Iterable[Dword]) -> None:
        new = set(values)
        for value in self._values[place]:
            self.places[value] -= {place}
        for value in new:
            self.places[value] |= {place}
        self._values[place] = new

    def _forget(self, value: Dword) -> None:
        for place in self.places.pop(value, ()):
            self._values[place].discard(value)

    def step(self, step: Step, slots: Mapping[Dword, Slot], program: Program) -> str:
        old = self._values[step.register]
        match step.action:
            case Action.MOVE:
                self._write(step.register, self._values[step.other])
            case Action.SWAP:
                self._write(step.register, self._values[step.other])
                self._write(step.other, old)
            case Action.STORE:
                self._write(slots[step.other], old)
            case Action.LOAD:
                self._write(step.register, self._values[slots[step.other]])
            case Action.REMAKE:
                if step.other not in program.constants:
                    return "what is made again is no constant"
                self._write(step.register, {step.other} & self.places.keys())
        return ""

    def operate(self, operation: Operation, registers: Mapping[Dword, int]) -> str:
        for value in operation.read:
            if value in self.places and registers[value] not in self.places[value]:
                return f"register {registers[value]} does not hold the value that is read from it"
        for value in (*operation.undefines, *operation.written):
            self._forget(value)
        for register in operation.clobbers:
            self._write(register, ())
        for value in operation.written:
            self.places[value] = frozenset()
            self._write(registers[value], [value])
        return ""
