"""Which registers a function is allocated from: few for occupancy, and few that it must save."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness
from lanefit.targets.amdgpu.regalloc.planning.program import Refusal


@dataclass(frozen=True)
class Supply:
    """The registers of one file that the budget allows, in ascending order."""

    registers: Sequence[int]
    clobbered: frozenset[int]  # by the convention, and so free for the function itself to use
    is_kernel: bool
    lost: frozenset[int]  # in the calls that the function makes

    def _is_free(self, register: int) -> bool:
        """Any other must be saved on entry and restored on return."""
        return self.is_kernel or register in self.clobbered

    def needed(self, liveness: Liveness, extra: int, lasting: int = 0) -> set[int]:
        """Enough for the function's values and `extra` more, `lasting` of which outlive calls."""
        program = liveness.program
        cheapest = sorted(self.registers, key=lambda register: not self._is_free(register))
        operations = [operation for segment in program.segments for operation in segment.body]
        kept = liveness.pressure_at_calls + extra if liveness.pressure_at_calls else 0
        return {
            *cheapest[: liveness.pressure + extra],
            *[register for register in cheapest if register not in self.lost][:kept],
            *self.lasting(cheapest)[:lasting],
            *program.arguments.values(),
            *(register for operation in operations for register in operation.fixed),
        }

    def pool(self, needed: set[int], limit: int) -> list[int]:
        """Those that are needed, and all below the limit that cost nothing; the cheapest first."""
        chosen = (r for r in self.registers if r in needed or (r < limit and self._is_free(r)))
        return sorted(chosen, key=lambda register: not self._is_free(register))

    def lasting(self, registers: Sequence[int]) -> list[int]:
        """Those in which a value can stay from the function's start to its end."""
        return [r for r in registers if r not in self.lost]

    def set_aside(self, choices: Sequence[int], count: int, side_by_side: int) -> list[int]:
        """The first lasting ones. So many of them are consecutive, from an even register on."""
        left = self.lasting(choices)
        rows = (range(r, r + side_by_side) for r in left if r % 2 == 0 or side_by_side < 2)
        row = next((each for each in rows if set(each) <= set(left)), ())
        found = [*row, *(r for r in left if r not in row)][:count]
        if len(row) < side_by_side or len(found) < count:
            raise Refusal("its whole-wave values need more registers than its budget has")
        return found
