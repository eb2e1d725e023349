"""`lanefit check`, and the messages that every command gives for bad input."""

from lanefit.errors import Diagnostic, InputError
from lanefit.source import IR, Source
from lanefit.tools.check.reader import read

__all__ = ["check", "read"]


def check(
    ir: IR, target: str | None = None, *, cpu: str = "", features: str = "", notes: bool = False
) -> list[Diagnostic]:
    """Every error in the IR, and with a target every vector that does not fit; empty if none.

    `notes` adds the vectors that have to stay, for an ABI or for a volatile or atomic access.
    """
    source, found = Source.of(ir), []
    try:
        read(source, pedantic=True)
    except InputError as error:
        found += error.diagnostics
    if target or cpu or features:
        from lanefit.tools.check.fitness import report_misfits

        try:
            with source.reporting():
                found += report_misfits(source, target, cpu, features)
        except InputError as error:
            found = found or error.diagnostics
    wanted = (each for each in found if notes or each.severity == "error")
    return sorted(wanted, key=lambda each: (not each.line, each.line))
