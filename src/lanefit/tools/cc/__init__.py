"""`lanefit cc`: the compiler optimizes each source to IR, lanefit widens and fits it, and the
compiler generates code.

A build pays for this module's imports on every call, so the stages are only imported for a source
that may need them.
"""

import os
from collections.abc import Mapping, Sequence
from typing import NoReturn

from lanefit.children import stopping_cleanly
from lanefit.errors import LanefitError, warn
from lanefit.tools.cc import listing, shortcut
from lanefit.tools.cc.command import Command
from lanefit.tools.cc.engine import load_engine, names_a_machine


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
    with stopping_cleanly():
        if shortcut.is_promising(command) and not names_a_machine(settings):
            with shortcut.PlainRun(command) as plain:
                if (status := _compile_beside(plain, command, settings)) is not None:
                    return status
        from lanefit.tools.cc.build import build

        return build(command, settings)


def _compile_beside(
    plain: shortcut.PlainRun, command: Command, settings: Mapping[str, str]
) -> int | None:
    """By the plain run or from its listing. There is no exit code if it takes all the stages."""
    is_likely = command.widens and shortcut.has_many_loops(command.inputs[0])
    if not plain.list_ir(load_engine if is_likely else None):
        return None
    if not listing.shows_work(command, plain.listing):
        return 0 if plain.keep() else None
    if not plain.pause():
        return None
    load_engine()
    from lanefit.tools.cc.build import overtake

    return overtake(plain, command, settings)


def _become(words: Sequence[str]) -> NoReturn:
    try:
        os.execvp(words[0], list(words))
    except OSError as error:
        raise LanefitError(f"cannot run '{words[0]}': {error.strerror}") from None
