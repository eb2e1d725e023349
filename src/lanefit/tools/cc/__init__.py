"""`lanefit cc`: the compiler optimizes each source to IR, lanefit widens and fits it, and the
compiler generates code.

A build pays for this module's imports on every call, so the stages are only imported for a source
that may need them.
"""

import os
from collections.abc import Mapping, Sequence
from typing import NoReturn

from lanefit.errors import LanefitError, warn
from lanefit.tools.cc import shortcut
from lanefit.tools.cc.command import Command


def launch(words: Sequence[str], settings: Mapping[str, str]) -> int:
    """Returns the compiler's exit code. `settings` are those of `lanefit.compile`."""
    command = Command.parse(words)
    if command.is_for_msvc:
        raise LanefitError("clang-cl is not supported: use clang, with its GNU-style options")
    if command.makes_code and (obstacle := command.obstacle):
        if "-w" not in command.names:
            warn(f"nothing is widened or fitted, because of {obstacle}")
        _become(words)
    if not (command.makes_code and command.sources):
        _become(words)
    if shortcut.is_promising(command) and shortcut.compiles_alone(command, words):
        return 0
    from lanefit.tools.cc.build import build

    return build(command, settings)


def _become(words: Sequence[str]) -> NoReturn:
    try:
        os.execvp(words[0], list(words))
    except OSError as error:
        raise LanefitError(f"cannot run '{words[0]}': {error.strerror}") from None
