"""`lanefit check`, and the messages that every command gives for bad input."""

from lanefit.checker.reader import read
from lanefit.errors import Diagnostic, InputError
from lanefit.source import IR, Source

__all__ = ["check", "read"]


def check(
    ir: IR, target: str | None = None, *, cpu: str = "", features: str = "", notes: bool = False
) -> list[Diagnostic]:
    """Every error in the IR, and with a target every vector that does not fit; empty if none.

    `notes` adds the vectors that have to stay, for an ABI or for a volatile or atomic access.
    """
    source = Source.of(ir)
    try:
        with source.reporting():
            if not (target or cpu or features):
                read(source)
                return []
            from lanefit.checker.fitness import report_misfits

            found = report_misfits(source, target, cpu, features)
            return [each for each in found if notes or each.severity == "error"]
    except InputError as error:
        return error.diagnostics
