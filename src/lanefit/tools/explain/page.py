"""An explanation as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from lanefit.passes.layout.layout import PADDING
from lanefit.tools.explain.loops import LoopReport
from lanefit.tools.explain.report import FunctionReport, Vector
from lanefit.tools.explain.table import NO_VECTORS

_MOST_PIECES, _MOST_LANES = 32, 256  # in one picture
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
_LEGEND = (
    "Each box is one piece. Its cells are the lanes that it holds: faded if another piece holds"
    " them too, hatched if padding."
)


def write_page(
    title: str, reports: Sequence[FunctionReport], loops: LoopReport | None = None
) -> str:
    about_loops = loops._repr_html_() if loops else ""
    parts = [
        f"{_HEAD}<title>{escape(title)}: lanefit explain</title>",
        f"<style>\n{Path(__file__).with_name('page.css').read_text()}</style>",
        f"<h1>{escape(title)}</h1>",
        f'<div class="loops">{about_loops}</div>' if about_loops else "",
        f"<p>{_LEGEND if reports else NO_VECTORS}</p>" if reports or not about_loops else "",
        *(line for report in reports for line in _section(report)),
    ]
    return "\n".join(parts) + "\n"


def _section(report: FunctionReport) -> Iterator[str]:
    yield f"<h2>{escape(report.title)} <small>for {escape(report.target)}</small></h2><table>"
    for place, line in report.source_lines.items():
        yield _row("<th>source</th>", f"<code>{escape(line)}</code>", place)
    for vector in report.vectors:
        heading = f"<th><code>{escape(str(vector.type))}</code></th>"
        yield _row(heading, escape(vector.pieces) + _picture(vector), vector.place)
    for note in report.notes:
        heading = f'<th class="{note.kind.name.lower()}">{note.kind.value}</th>'
        yield _row(heading, escape(note.text), note.place)
    yield '</table><details><summary>IR before and after</summary><div class="sides">'
    yield f"<pre>{escape(report.before)}</pre><pre>{escape(report.after)}</pre></div></details>"


def _row(heading: str, content: str, place: str) -> str:
    return f'<tr>{heading}<td><span class="place">{escape(place)}</span>{content}</td></tr>'


def _picture(vector: Vector) -> str:
    if not (vector.cut and vector.layout):
        return ""
    groups, places, count = vector.layout.groups, vector.layout.places, vector.cut.count

    def cell(lane: int, place: tuple[int, int]) -> str:
        if lane == PADDING:
            return '<i class="padding"></i>'
        again = "" if places[lane] == place else ' class="again"'
        return f'<i{again} style="background:hsl({210 - 200 * lane // count} 75% 78%)">{lane}</i>'

    shown = groups[: min(_MOST_PIECES, max(1, _MOST_LANES // len(groups[0])))]
    pieces = [
        f'<span class="piece">{"".join(cell(lane, (n, k)) for k, lane in enumerate(group))}</span>'
        for n, group in enumerate(shown)
    ]
    if hidden := len(groups) - len(shown):
        pieces.append(f"<small>and {hidden} more</small>")
    return f'<div class="pieces">{"".join(pieces)}</div>'
