"""The IR that a user gives, in any of its forms."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Protocol

from lanefit.errors import LanefitError

_PARSER_MESSAGE = re.compile(r"LLVM IR parsing error\n<string>:(\d+:\d+): error: (.*)")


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
                raise LanefitError(f"{os.fspath(ir)}: error: {error.strerror}") from None
        if not isinstance(ir, str) and not type(ir).__module__.startswith("llvmlite."):
            raise LanefitError(
                f"IR is text, bytes, a path or an llvmlite module, not {type(ir).__name__}"
            )
        return Source("<ir>", str(ir).encode(errors="replace"))

    def located(self, error: LanefitError) -> LanefitError:
        """The error as `file:line:col: error: ...`, with as much of the place as is known."""
        message = str(error)
        if message.startswith(f"{self.name}:"):
            return error
        if parsing := _PARSER_MESSAGE.match(message):
            return LanefitError(f"{self.name}:{parsing[1]}: error: {parsing[2]}")
        return LanefitError(f"{self.name}: error: {message}")
