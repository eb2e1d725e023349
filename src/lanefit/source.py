"""The IR that a user gives, in any of its forms."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from lanefit.errors import Diagnostic, InputError, LanefitError, PlacedError, UsageError


class PrintsAsIR(Protocol):
    """An llvmlite module, from either of its layers."""

    def __str__(self) -> str: ...


IR = str | bytes | os.PathLike[str] | PrintsAsIR


@dataclass(frozen=True)
class Source:
    name: str
    data: bytes

    @staticmethod
    def of(ir: IR | Source) -> Source:
        """A `str` is IR text, never a file's name."""
        if isinstance(ir, Source):
            return ir
        if isinstance(ir, bytes | bytearray | memoryview):
            return Source("<ir>", bytes(ir))
        if isinstance(ir, os.PathLike):
            try:
                with open(ir, "rb") as file:
                    return Source(os.fspath(ir), file.read())
            except OSError as error:
                raise InputError([Diagnostic(os.fspath(ir), str(error.strerror))]) from None
        if not isinstance(ir, str) and not type(ir).__module__.startswith("llvmlite."):
            raise LanefitError(
                f"IR is text, bytes, a path or an llvmlite module, not {type(ir).__name__}"
            )
        if isinstance(ir, str) and re.fullmatch(r"[^\s;]+\.(?:ll|bc)", ir):
            raise LanefitError(f"a str is IR text; to read a file, pass pathlib.Path({ir!r})")
        return Source("<ir>", str(ir).encode(errors="replace"))

    def located(self, error: LanefitError) -> InputError:
        """The error as `file:line:col: error: ...`, with as much of the place as is known."""
        if isinstance(error, InputError):
            return error
        if isinstance(error, PlacedError):
            return InputError([Diagnostic(self.name, error.message, error.line, error.column)])
        return InputError([Diagnostic(self.name, str(error))])

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Says that an error is about this input."""
        try:
            yield
        except UsageError:
            raise
        except LanefitError as error:
            raise self.located(error) from None
