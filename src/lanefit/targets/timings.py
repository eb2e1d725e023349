"""What a block of machine code costs: enough of a model to tell which of two is faster."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

CALL = "call"  # the unit of a call, which stands for the callee's time too
STALL = "stall"  # the unit of cycles that are lost whatever else runs
Use = tuple[str, str, float]  # a pattern for instructions, a unit, and the cycles that they hold it


@dataclass(frozen=True, eq=False)
class Timings:
    """An instruction uses each unit as the first pattern for that unit says that it matches."""

    width: int = 1  # instructions that start in one cycle
    uses: tuple[Use, ...] = ()
    free: str = "$"  # a pattern for the instructions that cost nothing
    slowness: Mapping[str, float] = field(default_factory=dict)  # a factor for some of the units

    def tuned(self, width: int, **slowness: float) -> Timings:
        return replace(self, width=width, slowness=slowness)

    def cycles(self, instructions: Iterable[str]) -> float:
        """The reciprocal throughput, which the busiest unit sets."""
        return max(self._busy(instructions).values(), default=0)

    def cost(self, instructions: Iterable[str]) -> float:
        """Every instruction counts as well, since on another core another unit is the busiest."""
        busy = self._busy(instructions)
        return max(busy.values(), default=0) + busy.get("issue", 0) + busy.get(STALL, 0)

    def _busy(self, instructions: Iterable[str]) -> dict[str, float]:
        busy: dict[str, float] = {}
        for instruction, count in Counter(instructions).items():
            for unit, cycles in self._units(instruction).items():
                busy[unit] = busy.get(unit, 0) + count * cycles
        return busy

    @cached_property
    def _matchers(self) -> list[tuple[Callable[[str], object], str, float]]:
        return [(re.compile(pattern).match, unit, cycles) for pattern, unit, cycles in self.uses]

    @lru_cache(maxsize=1 << 12)  # noqa: B019 - there are few targets, and they live for ever
    def _units(self, instruction: str) -> dict[str, float]:
        if re.match(self.free, instruction):
            return {}
        units = {"issue": 1 / self.width}
        for matches, unit, cycles in self._matchers:
            if unit not in units and matches(instruction):
                units[unit] = cycles * self.slowness.get(unit, 1)
        return units


def counted(calls: str, divisions: str, free: str = "$") -> Timings:
    """For a core of which only this is known: that calls and divisions are slow."""
    return Timings(2, ((calls, CALL, 10), (divisions, "divide", 5)), free)
