"""A generated function, as lines of text that a shrinker can drop and replace."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from lanefit.ir.types import Type, void

_LOCAL = re.compile(r"%[a-z]+\d+")


@dataclass(frozen=True)
class Line:
    """An instruction or a label. One with a name has no effect but its result."""

    text: str
    name: str = ""
    type: Type = void
    callee: str = ""  # the definition of a function that only this line calls

    def uses(self) -> list[str]:
        return _LOCAL.findall(self.text)

    def with_use(self, old: str, new: str) -> Line:
        return replace(self, text=_LOCAL.sub(lambda m: new if m[0] == old else m[0], self.text))

    def __str__(self) -> str:
        if self.text.endswith(":"):
            return self.text
        return f"  {self.name} = {self.text}" if self.name else f"  {self.text}"


@dataclass(frozen=True)
class Program:
    """Its results are what it stores. They do not depend on the width of a pointer."""

    name: str
    parameters: tuple[str, ...]
    lines: tuple[Line, ...]

    def with_lines(self, lines: Iterable[Line], *parameters: str) -> Program:
        """A program of these lines, less what nothing uses."""
        lines = tuple(lines)
        defining = {line.name: line for line in lines}
        used, work = set(), [line for line in lines if not line.name]
        while work:
            for name in work.pop().uses():
                if name not in used:
                    used.add(name)
                    work += [defining[name]] if name in defining else []
        return Program(
            self.name,
            tuple(each for each in (*self.parameters, *parameters) if each.split()[-1] in used),
            tuple(line for line in lines if not line.name or line.name in used),
        )

    def __str__(self) -> str:
        head = f"define void @{self.name}({', '.join(self.parameters)}) {{"
        callees = (line.callee for line in self.lines if line.callee)
        return "\n".join((*callees, head, *map(str, self.lines), "  ret void", "}\n"))
