"""`lanefit cc`: the compiler optimizes each source to IR, lanefit widens and fits it, and the
compiler generates code.
"""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanefit.tools.cc import compiler
from lanefit.tools.cc.command import Command, Input
from lanefit.tools.cc.records import keeping_records
from lanefit.tools.cc.stages import ABOUT_THE_SOURCE, NO_OPTIMIZER, Stages


def launch(words: Sequence[str], settings: Mapping[str, str]) -> int:
    """Returns the compiler's exit code. `settings` are those of `lanefit.compile`."""
    command = Command.parse(words)
    if not command.makes_code:
        compiler.become(words)
    compiler.require_our_llvm(command.compiler)
    with compiler.stopping_cleanly():
        try:
            return _compile(command, settings) if command.stage else _link(command, settings)
        except compiler.FailedError as failure:
            return failure.status


def _compile(command: Command, settings: Mapping[str, str]) -> int:
    """Like the compiler, it goes on with the other inputs after one has failed."""
    statuses = [0]
    for each in command.inputs:
        try:
            if each.is_source:
                stages = Stages(command, each)
                stages.generate_code(stages.improved(settings))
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
                # Files that the compiler names after its input, such as a .dwo, keep their names.
                bitcode = Path(folder, str(number), f"{Path(item.path).stem}.bc")
                bitcode.parent.mkdir()
                bitcode.write_bytes(Stages(command, item).improved(settings))
                words.append(os.fspath(bitcode))
            else:
                words += [*item.words, "-x", "none"] if item.language else item.words
        words += ["-o", command.output] * bool(command.output)
        with keeping_records(command, command.sources):
            compiler.run(command.compiler, words)
    return 0
