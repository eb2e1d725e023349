"""Walks each segment, and evicts the dwords whose next use is furthest off (Belady's rule)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from lanefit.targets.amdgpu.regalloc.planning.boundaries import MEMORY, Boundary, find_boundaries
from lanefit.targets.amdgpu.regalloc.planning.liveness import Distances, Liveness
from lanefit.targets.amdgpu.regalloc.planning.placement import RegisterFile
from lanefit.targets.amdgpu.regalloc.planning.program import (
    Action,
    Dword,
    Operation,
    Plan,
    Segment,
    Step,
)
from lanefit.targets.amdgpu.regalloc.planning.regrets import Passage, find_regrets
from lanefit.targets.amdgpu.regalloc.planning.stores import place_stores

_ROUNDS = 4  # on generated kernels, a fifth saves about 1% of the traffic
_FAR = 1e9
# How much further off a use seems if the eviction needs no store, or not even a load.
_CLEAN, _CONSTANT = 4, 16
Unwelcome = dict[Segment, set[Dword]]  # what is to enter a segment in memory


def plan_registers(liveness: Liveness, pool: Sequence[int]) -> Plan:
    """A plan with a store at every eviction; `place_stores` thins them out.

    Which values were not worth a register between segments shows only afterwards, so the walk is
    repeated, and gives their registers to others.
    """
    unwelcome: Unwelcome = defaultdict(set)
    plans = []
    for _ in range(_ROUNDS):
        planner = _Planner(liveness, pool, unwelcome)
        plans.append(planner.run())
        if not (regrets := find_regrets(planner.passages, liveness)):
            break
        for segment, passage in planner.passages.items():
            unwelcome[segment].update(regrets.get(passage.start, ()))

    def traffic(plan: Plan) -> int:
        return sum(liveness.weight(s) for s, _ in place_stores(plan, liveness).transfers())

    return min(plans, key=traffic) if len(plans) > 1 else plans[0]


class _Planner:
    def __init__(self, liveness: Liveness, pool: Sequence[int], unwelcome: Unwelcome) -> None:
        self._liveness, self._program = liveness, liveness.program
        self._starts, self._ends = find_boundaries(liveness, pool)
        for segment, values in unwelcome.items():
            self._starts[segment].unwelcome |= values
        self._file, self._plan = RegisterFile(liveness, pool), Plan()
        self.passages: dict[Segment, Passage] = {}
        self._segment, self._position = liveness.order[0], 0
        self._steps: list[Step] = []
        self._next_use: Distances = {}
        self._saved: set[Dword] = set()  # their slots are up to date
        self._untouched: set[Dword] = set()  # since the segment's start

    def run(self) -> Plan:
        for value, register in self._program.arguments.items():
            self._starts[self._segment].assign(value, register)
        for segment in self._liveness.order:
            self._segment, self._plan.steps[segment] = segment, []
            self._enter()
            following = self._look_ahead()
            for position, operation in enumerate(segment.body):
                self._position = position
                self._begin_steps()
                if operation.operands or operation.undefines or operation.clobbers:
                    self._operate(operation, following[position])
            self._begin_steps()
            self._leave()
        return self._plan

    def _begin_steps(self) -> None:
        self._steps = []
        self._plan.steps[self._segment].append(self._steps)

    def _settle(self, boundary: Boundary, live: Distances) -> dict[Dword, int]:
        """The registers of those live values that have one at the boundary."""
        boundary.settle(live, self._file.where, self._file.hints)
        return {v: boundary.places[v] for v in live if boundary.places[v] != MEMORY}

    def _enter(self) -> None:
        segment = self._segment
        live, start = self._liveness.at_start[segment], self._starts[segment]
        self.passages[segment] = Passage(start, self._ends[segment])
        self._file.reset({})
        self._file.reset(self._settle(start, live))
        self._saved, self._untouched = live.keys() - self._file.where.keys(), set(live)

    def _look_ahead(self) -> list[Distances]:
        """For each operation, the next uses of its values. Also hints at where they should be."""
        body, places = self._segment.body, self._ends[self._segment].places
        uses: Distances = {}
        wanted_in: dict[Dword, int] = {}
        for value, distance in self._liveness.at_tail[self._segment].items():
            if value not in places:
                uses[value] = len(body) + distance
            elif places[value] == MEMORY:
                uses[value] = _FAR + distance
            else:  # the boundary is its next use
                uses[value], wanted_in[value] = len(body) + distance / _FAR, places[value]
        following = []
        for position, operation in reversed(list(enumerate(body))):
            touched = (value for operand in operation.operands for value in operand.values)
            following.append({value: uses[value] for value in touched if value in uses})
            for value in (*operation.written, *operation.undefines):
                uses.pop(value, None)
            wanted_in.update((value, register) for register, value in operation.fixed.items())
            for copy, source in _copied(operation):
                if copy in wanted_in and source not in uses:
                    wanted_in.setdefault(source, wanted_in[copy])
            uses.update(dict.fromkeys(operation.read, position))
        for value, register in wanted_in.items():
            self._file.hint(value, register)
        self._next_use = uses
        return following[::-1]

    def _operate(self, operation: Operation, following: Distances) -> None:
        file, written = self._file, operation.written
        inputs = [value for window in operation.windows if window.reads for value in window.values]
        undefined = [
            value for value in inputs if value not in file.where and value not in self._saved
        ]
        ending = [value for value in inputs if value not in following]
        arrived = self._untouched.intersection(inputs) - self._saved
        self.passages[self._segment].used |= arrived
        self._untouched.difference_update(inputs, written)
        self._make_room(operation, inputs, len(ending))
        registers = self._plan.registers[operation] = self._choose(operation, set(ending))
        claimed = {*registers.values(), *operation.clobbers.intersection(file.pool)}
        self._bring({value: registers[value] for value in inputs}, claimed)

        for value in (*ending, *undefined, *written, *operation.undefines):
            file.release(value)
            self._saved.discard(value)
        for value in written:
            if value in following:
                file.put(value, registers[value])
        self._next_use.update(following)

    def _make_room(self, operation: Operation, inputs: list[Dword], ending: int) -> None:
        outputs = [window for window in operation.windows if not window.reads]
        early = sum(len(window.values) for window in outputs if window.early)
        late = sum(len(window.values) for window in outputs) - early
        arriving = sum(value not in self._file.where for value in inputs)
        needed = len(self._file.where) + arriving + early + max(0, late - ending)
        self._evict_furthest(needed - len(self._file.pool), set(inputs))

    def _choose(self, operation: Operation, ending: set[Dword]) -> dict[Dword, int]:
        """Inputs first, since a result may take the registers of those that end here."""
        file, registers = self._file, dict[Dword, int]()
        for window in operation.windows:
            if window.reads:
                lost = () if ending.issuperset(window.values) else operation.clobbers
                start = file.choose(window, {*registers.values(), *operation.fixed, *lost}, set())
                registers.update((value, r) for r, value in enumerate(window.values, start))
        vacated = {file.where[value] for value in registers if value in file.where}
        reusable = {registers[value] for value in ending.difference(operation.written)}
        for copy, source in _copied(operation):
            if source in ending and file.hints.get(copy, -1) in (-1, *file.holder):
                file.hints[copy] = registers[source]
        for window in operation.windows:
            if not window.reads:
                claimed = set(registers.values()) - (set() if window.early else reusable)
                start = file.choose(window, claimed, vacated | reusable)
                registers.update((value, r) for r, value in enumerate(window.values, start))
                reusable -= set(range(start, start + len(window.values)))
        return registers

    def _bring(self, destinations: dict[Dword, int], claimed: set[int]) -> None:
        """Puts values in their registers, and all others out of the claimed ones."""
        file = self._file
        bystanders = len(file.where) - sum(value in file.where for value in destinations)
        self._evict_furthest(bystanders + len(claimed) - len(file.pool), set(destinations))
        displaced = sorted(
            {file.holder[r] for r in claimed if r in file.holder} - destinations.keys()
        )
        moves = dict(destinations)
        if displaced:
            vacated = {file.where[value] for value in destinations if value in file.where}
            moves.update(zip(displaced, file.free_registers(claimed, vacated), strict=False))
        self._steps += file.rearrange(moves)
        for value, register in destinations.items():
            if value not in file.where:
                file.put(value, register)
                if value in self._saved:
                    is_constant = value in self._program.constants
                    action = Action.REMAKE if is_constant else Action.LOAD
                    self._steps.append(Step(action, register, value))

    def _evict_furthest(self, count: int, kept: set[Dword]) -> None:
        if count <= 0:
            return
        loops = self._liveness.loops_of[self._segment]

        def remoteness(value: Dword) -> tuple[float, Dword]:
            distance = self._next_use[value] - self._position
            if value in self._program.constants:
                return distance * _CONSTANT, value
            is_clean = value in self._saved or (loops and value not in loops[-1].written)
            return distance * (_CLEAN if is_clean else 1), value

        victims = sorted(self._file.where.keys() - kept, key=remoteness)[-count:]
        self.passages[self._segment].evicted |= self._untouched.intersection(victims)
        self._evict(victims)

    def _evict(self, values: Iterable[Dword]) -> None:
        for value in sorted(values):
            if value not in self._program.constants:
                self._steps.append(Step(Action.STORE, self._file.where[value], value))
            self._saved.add(value)
            self._file.release(value)

    def _leave(self) -> None:
        boundary, live = self._ends[self._segment], self._liveness.at_tail[self._segment]
        for value in self._file.where.keys() - live.keys():
            self._file.release(value)
        passage = self.passages[self._segment]
        passage.resident, passage.untouched = set(self._file.where), self._untouched
        destinations = self._settle(boundary, live)
        self._evict(self._file.where.keys() - destinations.keys())
        self._bring(destinations, set(destinations.values()))
        for operation in self._segment.tail:
            values = (value for operand in operation.operands for value in operand.values)
            self._plan.registers[operation] = {value: boundary.places[value] for value in values}


def _copied(operation: Operation) -> Iterable[tuple[Dword, Dword]]:
    if not operation.is_copy:
        return ()
    return zip(operation.operands[0].values, operation.operands[1].values, strict=True)
