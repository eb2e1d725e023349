"""The results of a comparison, and how they are printed."""

from __future__ import annotations

from dataclasses import dataclass, field
from textwrap import indent


@dataclass
class Build:
    name: str
    cost: float | None = None  # of one call; None if it did not compile or run
    problem: str = ""  # why it is missing or wrong
    size: int | None = None  # bytes of code and constants
    spills: int | None = None  # instructions that spill or reload a register


@dataclass
class Row:
    function: str
    unit: str
    inputs: str = ""
    lanefit: Build = field(default_factory=lambda: Build("lanefit"))
    llvm: Build = field(default_factory=lambda: Build("LLVM"))
    notes: list[str] = field(default_factory=list)

    @property
    def speedup(self) -> float | None:
        """None unless both ran and lanefit's results are right."""
        if self.lanefit.problem or not (self.llvm.cost and self.lanefit.cost):
            return None
        return self.llvm.cost / self.lanefit.cost

    def __str__(self) -> str:
        lines = []
        if self.llvm.cost or self.lanefit.cost:
            lines.append(f"{'':24}{f'{self.unit} a call':>20}{'bytes':>9}{'spills':>9}")
            for build in (self.llvm, self.lanefit):
                cost = _cell(build.cost, ",.1f" if self.unit == "ns" else ",.0f")
                lines.append(
                    f"{build.name:24}{cost:>20}{_cell(build.size):>9}{_cell(build.spills):>9}"
                )
        if self.lanefit.problem:
            lines.append(f"lanefit's build FAILS: {self.lanefit.problem}")
        elif self.speedup:
            agreement = "" if self.llvm.problem else "; the results agree"
            lines.append(f"speed-up {self.speedup:.2f}x{agreement}")
        lines += [f"note: {note}" for note in self.notes]
        return f"@{self.function}({self.inputs})\n" + indent("\n".join(lines), "  ")


@dataclass
class Comparison:
    subject: str
    rows: list[Row]

    @property
    def ok(self) -> bool:
        """Whether something was measured, and all of lanefit's results were right."""
        measured = any(row.lanefit.cost for row in self.rows)
        return measured and not any(row.lanefit.problem for row in self.rows)

    def __str__(self) -> str:
        return "\n\n".join([self.subject, *map(str, self.rows)])


def _cell(number: float | None, style: str = ",") -> str:
    return "-" if number is None else format(number, style)
