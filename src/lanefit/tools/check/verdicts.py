"""Gives each message of LLVM's verifier a place in the user's text."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from lanefit.ir.scanner import NAME, unquoted
from lanefit.tools.check.locator import Locator

# The verifier prints a line of prose, and then a line for each value, type or node involved.
_SUBJECT = re.compile(
    r"[ !@%<\[{]|(?:ptr(?: addrspace\(\d+\))?|label|i\d+|half|bfloat|float|double) [-%@\d]|ptr null"
)
_INSTRUCTION = re.compile(r"  [%a-z]")
_GLOBAL = re.compile(rf"(?:ptr(?: addrspace\(\d+\))? )?@({NAME})")
_NODE_NUMBERS = re.compile(r"(?<=[!#])\d+")  # they depend on what was printed before


class Verdict(NamedTuple):
    message: str
    subjects: list[str]

    @property
    def instruction(self) -> str:
        """Where two are shown, a definition and its use, the fault lies with the second."""
        return next((each for each in reversed(self.subjects) if _INSTRUCTION.match(each)), "")

    @property
    def text(self) -> str:
        shown = self.instruction or next(iter(self.subjects), "")
        return f"{self.message.rstrip('!')}{': ' * bool(shown)}{shown.strip()[:200]}"


def split_verdicts(report: str) -> list[Verdict]:
    verdicts: list[Verdict] = []
    for line in filter(None, report.splitlines()):
        if verdicts and _SUBJECT.match(line):
            verdicts[-1].subjects.append(line)
        else:
            verdicts.append(Verdict(line, []))
    return verdicts


def offsets(verdicts: list[Verdict], source: Locator, printed: Locator) -> Iterator[int | None]:
    """The verifier names no function, so an instruction is found by its text. Several that read
    alike are told apart only if each has a verdict.
    """
    places: dict[str, list[int]] = {}
    for line in re.finditer(r"(?m)^  [%a-z].*", printed.text):
        places.setdefault(_NODE_NUMBERS.sub("", line[0]), []).append(line.start() + 2)
    keys = [(each.message, _NODE_NUMBERS.sub("", each.instruction)) for each in verdicts]
    totals, seen = Counter(keys), Counter[tuple[str, str]]()
    for verdict, key in zip(verdicts, keys, strict=True):
        candidates = places.get(key[1], [])
        seen[key] += 1
        if len(candidates) in (1, totals[key]):
            yield _in_source(candidates[(seen[key] - 1) % len(candidates)], source, printed)
        else:
            named = next(filter(None, map(_GLOBAL.match, verdict.subjects)), None)
            yield source.global_offset(unquoted(named[1])) if named else None


def _in_source(offset: int, source: Locator, printed: Locator) -> int | None:
    function = printed.function_at(offset)
    rank = bisect_right(printed.statements(function), offset, key=lambda each: each.offset)
    return source.counterparts(printed, function)[rank - 1] if rank else None
