"""The errors that lanefit shows to its users."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

PLEASE_REPORT = "this is a bug in lanefit: please report it, with the input and the command"


class Diagnostic(NamedTuple):
    """One message about an input. The line is 0 where none is known, as in bitcode."""

    file: str
    message: str
    line: int = 0
    column: int = 0
    severity: str = "error"  # or "note"

    def __str__(self) -> str:
        place = f":{self.line}:{self.column}" if self.line else ""
        return f"{self.file}{place}: {self.severity}: {self.message}"


class BrokenIRError(AssertionError):
    """A step or a rule of lanefit's own made IR that is not well formed, or never finishes."""


class LanefitError(Exception):
    """A fault in the input, or in how lanefit was asked to treat it."""


class UsageError(LanefitError):
    """A wrong call, such as an unknown target: the command line exits with 2."""


class InputError(LanefitError):
    """Everything that is known to be wrong with one input, a line for each."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class PlacedError(LanefitError):
    """A fault at a line and column of an input whose name is not known here."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message, line, column)
        self.message, self.line, self.column = message, line, column

    def __str__(self) -> str:
        return f"{self.line}:{self.column}: {self.message}" if self.line else self.message


@contextmanager
def leaving_to_llvm(subject: str) -> Iterator[None]:
    """Turns a fault of lanefit's own into a warning, where LLVM can do without lanefit's work.

    Under `python -X dev`, and when the IR is checked as in the tests, the fault stays an error.
    """
    try:
        yield
    except (UsageError, OSError, MemoryError):
        raise
    except Exception as error:
        if sys.flags.dev_mode or os.environ.get("LANEFIT_CHECK_IR"):
            raise
        cause = str(error).partition("\n")[0].removesuffix(f"; {PLEASE_REPORT}")[:200]
        cause = cause if isinstance(error, LanefitError) else f"{type(error).__name__}: {cause}"
        warn(f"{subject} is left to LLVM ({cause}); {PLEASE_REPORT}")


def warn(message: str) -> None:
    print(f"lanefit: warning: {message}", file=sys.stderr, flush=True)
