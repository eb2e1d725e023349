"""Takes each source of a command through the stages, and links the results if that is asked."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from lanefit.tools.cc import compiler
from lanefit.tools.cc.command import Command, Input
from lanefit.tools.cc.shortcut import PlainRun
from lanefit.tools.cc.side_files import keeping_records
from lanefit.tools.cc.stages import ABOUT_THE_SOURCE, NO_OPTIMIZER, Stages


def build(command: Command, settings: Mapping[str, str]) -> int:
    try:
        return _compile(command, settings) if command.stage else _link(command, settings)
    except compiler.FailedError as failure:
        return failure.status


def overtake(plain: PlainRun, command: Command, settings: Mapping[str, str]) -> int | None:
    """Goes on from the listing of a paused run. There is no exit code if that run then fails."""
    try:
        return 0 if Stages(command, command.inputs[0], settings).overtake(plain) else None
    except compiler.FailedError as failure:
        return failure.status


def _compile(command: Command, settings: Mapping[str, str]) -> int:
    """Like the compiler, it goes on with the other inputs after one has failed."""
    statuses = [0]
    for each in command.inputs:
        try:
            if each.is_source:
                Stages(command, each, settings).compile()
            else:
                compiler.run(command.compiler, [*command.options(), command.stage, *each.words])
        except compiler.FailedError as failure:
            statuses.append(failure.status)
    return max(statuses)


def _link(command: Command, settings: Mapping[str, str]) -> int:
    words: list[str] = [*NO_OPTIMIZER]
    with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
        for number, item in enumerate(command.items):
            if not isinstance(item, Input):
                words += () if re.fullmatch(ABOUT_THE_SOURCE, item[0]) else item
            elif item.is_source:
                place = Path(folder, str(number))
                place.mkdir()
                words += Stages(command, item, settings).prepare_for_linking(place)
            else:
                words += [*item.words, "-x", "none"] if item.language else item.words
        words += ["-o", command.output] * bool(command.output)
        with keeping_records(command, command.sources):
            compiler.run(command.compiler, words)
    return 0
