"""Where an instruction came from: by its debug location if it has one, or else its line of IR."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.scanner import unquoted
from lanefit.ir.values import Instruction
from lanefit.ir.writer import write_function
from lanefit.source import Source
from lanefit.tools.check.diagnosis import locator_for
from lanefit.tools.check.locator import Locator


class Places:
    def __init__(self, source: Source) -> None:
        self._written = locator_for(source)
        self._module: Module | None = None
        self._nodes: dict[str, str] = {}

    def in_function(self, function: Function, name: str) -> dict[Instruction, str]:
        """`name` is what the input calls it."""
        if function.module is not self._module:
            self._module = function.module
            self._nodes = {line[1]: line[2] for line in self._module.lines(r"(!\d+) = (.*!DI.*)")}
        real = [inst for inst in function.instructions() if inst.op != "#dbg"]
        printed = write_function(function).replace(f"@{function.name}(", f"@{name}(", 1)
        offsets = self._written.counterparts(Locator("", printed), unquoted(name))
        lines = dict(zip(real, map(self._line, offsets), strict=False))
        subprogram = re.search(r" !dbg (!\d+)", function.suffix)
        start = self._source_line(subprogram[1]) if subprogram else ""
        nodes = {inst: dict(inst.metadata).get("dbg", "") for inst in real}
        return {
            inst: self._source_line(nodes[inst]) or start or lines.get(inst, "") for inst in real
        }

    def _line(self, offset: int | None) -> str:
        line = self._written.diagnostic(offset, "").line
        return f"{self._written.file}:{line}" if line else ""

    def _source_line(self, node: str) -> str:
        """The innermost line in the function's own file, not one in an inlined library."""
        chain = list(self._inlining(node))
        own = (f"{file}:{line}" for file, line in chain if file == chain[-1][0] and line != "0")
        return next(own, "")

    def _inlining(self, location: str) -> Iterator[tuple[str, str]]:
        while location in self._nodes:
            file = self._field(location, "file") or self._field(
                self._field(location, "scope"), "file"
            )
            yield unquoted(self._field(file, "filename")), self._field(location, "line")
            location = self._field(location, "inlinedAt")

    def _field(self, node: str, name: str) -> str:
        fields = re.findall(r'(\w+): ("[^"]*"|[^,)]*)', self._nodes.get(node, ""))
        return str(dict(fields).get(name, ""))
