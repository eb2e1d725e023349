"""An explanation as text."""

from collections.abc import Iterator, Sequence

from lanefit.tools.explain.report import FunctionReport

NO_VECTORS = "No function has a fixed vector."


def write_table(reports: Sequence[FunctionReport]) -> str:
    return "\n".join("\n".join(_lines(each)) + "\n" for each in reports) or f"{NO_VECTORS}\n"


def _lines(report: FunctionReport) -> Iterator[str]:
    rows = [(printable(each.place), str(each.type), each.pieces) for each in report.vectors]
    rows += [(printable(each.place), each.kind.value, each.text) for each in report.notes]
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    yield f"{printable(report.title)}, for {report.target}"
    for place, line in report.source_lines.items():
        yield f"  {printable(place)}: {printable(line)}"
    for place, subject, text in rows:
        yield f"  {f'{place:{first}}  ' if first else ''}{subject:{second}}  {text}"


def printable(name: str) -> str:
    """A name from the input must not drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)
