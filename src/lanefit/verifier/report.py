"""What a verification found."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from textwrap import indent


class Status(StrEnum):
    SAME = "same"
    DIFFERS = "DIFFERS"
    FAILED = "FAILED"  # there was nothing to run: it did not compile, or is missing
    NOT_EXERCISED = "not exercised"


@dataclass
class Verdict:
    function: str
    status: Status
    detail: str = ""  # a counterexample, or the reason
    cases: int = 0
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        summary = f" on {counted(self.cases, 'input')}" if self.status is Status.SAME else ""
        headline, *rest = self.detail.split("\n")
        first = f"@{self.function}: {self.status}{summary}{headline and ': '}{headline}"
        below = "\n".join([*rest, *(f"note: {note}" for note in self.notes)])
        return f"{first}\n{indent(below, '  ')}".rstrip()


@dataclass
class Report:
    subject: str  # what was run, and where
    verdicts: list[Verdict]

    def having(self, *statuses: Status) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.status in statuses]

    @property
    def findings(self) -> list[Verdict]:
        return self.having(Status.DIFFERS, Status.FAILED)

    @property
    def ok(self) -> bool:
        """Whether nothing differs, and at least one function was exercised."""
        return not self.findings and bool(self.having(Status.SAME))

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        words = ("same", "different", "failed", "not exercised")
        counts = zip((len(self.having(status)) for status in Status), words, strict=True)
        totals = ", ".join(f"{count} {word}" for count, word in counts if count or word == "same")
        return "\n".join([*map(str, self.verdicts), f"{self.subject}: {totals}"])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
