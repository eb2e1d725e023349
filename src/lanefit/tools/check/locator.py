"""Finds functions and instructions in IR as the user wrote it, since LLVM keeps no positions."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from lanefit.errors import Diagnostic
from lanefit.ir import opcodes
from lanefit.ir.scanner import NAME, unquoted
from lanefit.llvm.raw import blanked, column_at

_OPCODES = (
    opcodes.BINARY | opcodes.UNARY | opcodes.COMPARES | opcodes.CASTS | opcodes.CALLS
).union(
    "alloca load store getelementptr fence cmpxchg atomicrmw phi select freeze va_arg"
    " extractelement insertelement shufflevector extractvalue insertvalue ret br switch indirectbr"
    " resume unreachable landingpad catchswitch catchpad cleanuppad catchret cleanupret".split()
)
_STATEMENT = re.compile(
    rf"(?:%(?P<name>{NAME})\s*=\s*|[\r\n{{:][ \t]*)"
    rf"(?P<whole>(?:(?:must|no)?tail\s+)?(?P<opcode>{'|'.join(sorted(_OPCODES))}))(?![-\w$.:])"
    r"(?!\s+void\s+@llvm\.dbg\.)"  # LLVM turns these calls into records
)
_FUNCTION = re.compile(rf"(?<![-\w$.%@!])(?:define|declare)(?![-\w$.:])[^@]*@({NAME})")
_GLOBAL = re.compile(rf"@({NAME})\s*=")


class Statement(NamedTuple):
    opcode: str
    name: str
    offset: int


class Locator:
    """`has_lines` is false for the text that LLVM prints of bitcode, which the user never saw."""

    def __init__(self, file: str, text: str, *, has_lines: bool = True) -> None:
        self.file, self.text, self.has_lines = file, text, has_lines
        self.code = blanked(text)
        self._statements: dict[str, list[Statement]] = {}
        self._counterparts: dict[tuple[Locator, str], list[int | None]] = {}

    def name_at(self, match: re.Match[str], group: int | str) -> str:
        """A name that was matched in `code`, without quotes and escapes."""
        return unquoted(self.text[match.start(group) : match.end(group)])

    def diagnostic(self, offset: int | None, message: str, severity: str = "error") -> Diagnostic:
        if offset is None:
            return Diagnostic(self.file, message, severity=severity)
        if not self.has_lines:
            name = self.function_at(offset)
            within = f"in @{name}: " if name and not name.startswith("llvm.") else ""
            return Diagnostic(self.file, within + message, severity=severity)
        line = bisect_right(self._line_starts, offset)
        return Diagnostic(self.file, message, line, column_at(self.text, offset), severity)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def _headers(self) -> list[re.Match[str]]:
        return list(_FUNCTION.finditer(self.code))

    @cached_property
    def _extents(self) -> dict[str, tuple[int, int]]:
        """Of each function: from its name to the start of the next one."""
        ends = [*(each.start() for each in self._headers[1:]), len(self.code)]
        headers = zip(self._headers, ends, strict=False)
        return {self.name_at(each, 1): (each.start(1) - 1, end) for each, end in headers}

    @cached_property
    def _variables(self) -> dict[str, int]:
        return {self.name_at(each, 1): each.start() for each in _GLOBAL.finditer(self.code)}

    def global_offset(self, name: str) -> int | None:
        return self._extents[name][0] if name in self._extents else self._variables.get(name)

    def function_at(self, offset: int) -> str:
        place = bisect_right(self._headers, offset, key=re.Match.start)
        return self.name_at(self._headers[place - 1], 1) if place else ""

    def statements(self, function: str) -> list[Statement]:
        if function not in self._statements:
            self._statements[function] = [
                Statement(match["opcode"], self.name_at(match, "name"), match.start("name") - 1)
                if match["name"]
                else Statement(match["opcode"], "", match.start("whole"))
                for match in _STATEMENT.finditer(self.code, *self._extents.get(function, (0, 0)))
            ]
        return self._statements[function]

    def counterparts(self, printed: Locator, function: str) -> list[int | None]:
        """Where each instruction of a function in LLVM's print stands in this text.

        LLVM numbers values anew, and an upgrade adds and removes instructions. So an instruction
        is known by its name, or else by its rank among those with its opcode. Failing both, it
        gets the place of the function.
        """
        if (printed, function) not in self._counterparts:
            own, theirs = self.statements(function), printed.statements(function)
            named = {each.name: each.offset for each in own if not _is_anonymous(each)}
            own_kinds, ranked = _anonymous_by_opcode(own), dict[int, int]()
            for opcode, group in _anonymous_by_opcode(theirs).items():
                if len(group) == len(own_kinds.get(opcode, ())):
                    ranked.update(zip(group, own_kinds[opcode], strict=True))
            fallback = self.global_offset(function)
            self._counterparts[printed, function] = [
                named.get(each.name, ranked.get(each.offset, fallback)) for each in theirs
            ]
        return self._counterparts[printed, function]


def _is_anonymous(statement: Statement) -> bool:
    return not statement.name or statement.name.isdigit()


def _anonymous_by_opcode(statements: Sequence[Statement]) -> dict[str, list[int]]:
    offsets: dict[str, list[int]] = {}
    for statement in filter(_is_anonymous, statements):
        offsets.setdefault(statement.opcode, []).append(statement.offset)
    return offsets
