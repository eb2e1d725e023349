"""The register file at one point of a segment, and where in it an operand should go."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness
from lanefit.targets.amdgpu.regalloc.planning.program import (
    WIDEST,
    Action,
    Dword,
    Operand,
    Refusal,
    Step,
    dword,
    register_of,
)

# What it costs to put a dword in a register, in moves.
_ARRIVING = 1.0
_DISPLACING = 1.5
_HINTED = -0.9
_PROMISED_TO_ANOTHER = 0.4
_BLOCKING_A_SIBLING = 0.3
_LOST_IN_A_CALL = 1.0


class RegisterFile:
    def __init__(self, liveness: Liveness, pool: Sequence[int]) -> None:
        self._shapes, self._clobbers = liveness.program.shapes, liveness.clobbers
        self.pool, self._allowed = pool, frozenset(pool)
        self.where: dict[Dword, int] = {}
        self.holder: dict[int, Dword] = {}
        self.hints: dict[Dword, int] = {}
        self._promised: dict[int, Dword] = {}

    def reset(self, where: dict[Dword, int]) -> None:
        self.where, self.holder = where, {register: value for value, register in where.items()}
        self._promised = {}

    def hint(self, value: Dword, register: int) -> None:
        self.hints[value], self._promised[register] = register, value

    def put(self, value: Dword, register: int) -> None:
        self.where[value], self.holder[register] = register, value
        self._promised.pop(register, None)

    def release(self, value: Dword) -> None:
        if value in self.where:
            del self.holder[self.where.pop(value)]

    def choose(self, operand: Operand, claimed: set[int], vacated: set[int]) -> int:
        """The operand's first register. `vacated` will be free by the time that it is needed."""
        if operand.fixed is not None:
            return operand.fixed
        values, align = operand.values, operand.align

        def is_open(start: int) -> bool:
            window = range(start, start + len(values))
            return (
                not start % align
                and self._allowed.issuperset(window)
                and claimed.isdisjoint(window)
            )

        def is_busy(register: int) -> bool:
            return register in self.holder and register not in vacated

        def cost(start: int) -> float:
            total = 0.0
            for register, value in enumerate(values, start):
                if self.where.get(value) != register:
                    total += _ARRIVING + _DISPLACING * is_busy(register)
                    total += _HINTED * (self.hints.get(value) == register)
                    total += _PROMISED_TO_ANOTHER * (self._promised.get(register, value) != value)
                    total += _LOST_IN_A_CALL * (register in self._clobbers.get(value, ()))
            for register in (start + sibling - values[0] for sibling in siblings):
                is_lost = is_busy(register) or register in self._promised or register in claimed
                total += _BLOCKING_A_SIBLING * (is_lost or register not in self._allowed)
            return total + bool(siblings and (start - values[0] % WIDEST) % whole_align)

        width, whole_align = self._shapes[register_of(values[0])]
        whole = range(dword(register_of(values[0]), 0), dword(register_of(values[0]), width))
        siblings = [v for v in whole if v not in values] if values[0] not in self.hints else []
        start = self.where.get(values[0], self.hints.get(values[0], -1))
        stays = is_open(start) and all(
            self.where.get(value) == register or not (value in self.where or is_busy(register))
            for register, value in enumerate(values, start)
        )
        if not stays:
            likely = []
            if len(values) == 1 and not siblings:  # no busy register can beat a free one
                likely = self._first_free(values[0], claimed, vacated)
            starts = [start, *likely] if likely else self.pool
            start = min(filter(is_open, starts), key=cost, default=-1)
        if start < 0:
            raise Refusal("one instruction needs more registers than its budget has")
        for value in siblings:
            if value not in self.hints:
                self.hint(value, start + value - values[0])
        self.hints.update((value, r) for r, value in enumerate(values, start))
        return start

    def _first_free(self, value: Dword, claimed: set[int], vacated: set[int]) -> list[int]:
        """The free registers, up to the first that has no drawback for the value."""
        found, lost = [], self._clobbers.get(value, ())
        for register in self.pool:
            if register not in claimed and (register not in self.holder or register in vacated):
                found.append(register)
                if register not in self._promised and register not in lost:
                    break
        return found

    def free_registers(self, claimed: set[int], vacated: set[int]) -> list[int]:
        """Those that were promised to nobody come first."""
        free = (r for r in self.pool if r not in claimed and (r not in self.holder or r in vacated))
        return sorted(free, key=self._promised.__contains__)

    def rearrange(self, destinations: Mapping[Dword, int]) -> Iterable[Step]:
        """Moves these values all at once. What is left when no move is safe are cycles."""
        moving = {value: r for value, r in destinations.items() if self.where.get(value, r) != r}
        steps = []
        while moving:
            ready = [value for value, register in moving.items() if register not in self.holder]
            for value in ready or [next(iter(moving))]:
                source, register = self.where[value], moving.pop(value)
                self.release(value)
                if ready:
                    steps.append(Step(Action.MOVE, register, source))
                else:
                    steps.append(Step(Action.SWAP, register, source))
                    self.put(other := self.holder[register], source)
                    if moving[other] == source:
                        del moving[other]
                self.put(value, register)
        return steps
