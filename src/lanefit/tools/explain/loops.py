"""What became of each loop, as text and as HTML."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

from lanefit.tools.explain.table import printable

if TYPE_CHECKING:
    from lanefit.passes.widen.remarks import Remark


@dataclass
class LoopReport:
    """It prints as text, and a notebook shows it as a table."""

    functions: dict[str, list[Remark]] = field(default_factory=dict)

    def add(self, title: str, remarks: Iterable[Remark]) -> None:
        """LLVM may have made several copies of a loop, which mostly fare alike."""
        distinct = {
            (each.file, each.line or each.label, each.width, each.text): each for each in remarks
        }
        self.functions[title] = sorted(distinct.values(), key=lambda each: (each.file, each.line))

    def __repr__(self) -> str:
        return "\n".join(printable(line) for line in self._lines())

    def _lines(self) -> Iterator[str]:
        for title, remarks in self.functions.items():
            yield title
            for remark in remarks:
                yield f"  {_place(remark)}: {_source(remark)}".rstrip()
                yield f"    {remark}"
            if not remarks:
                yield "  It has no loop."

    def _repr_html_(self) -> str:
        parts = []
        for title, remarks in self.functions.items():
            parts.append(f"<h2>{escape(title)}</h2><table>")
            for remark in remarks:
                cells = (
                    escape(_place(remark)),
                    f"<code>{escape(_source(remark))}</code>",
                    escape(str(remark)),
                )
                style = "text-align:left;background:" + ("#2a42" if remark.width else "none")
                parts.append(
                    f"<tr>{''.join(f'<td style={style}>{cell}</td>' for cell in cells)}</tr>"
                )
            parts.append("</table>" if remarks else "</table><p>It has no loop.</p>")
        return "\n".join(parts)


def _place(remark: Remark) -> str:
    return f"{remark.file.rpartition('/')[2]}:{remark.line}" if remark.line else f"%{remark.label}"


def _source(remark: Remark) -> str:
    return linecache.getline(remark.path, remark.line).strip() if remark.line else ""
