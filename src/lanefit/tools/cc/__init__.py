"""`lanefit cc`: the compiler optimizes each source to IR, lanefit fits it, and the compiler
generates code.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanefit.llvm import client
from lanefit.tools.cc import compiler
from lanefit.tools.cc.command import Command, Input
from lanefit.tools.cc.fitting import fit_in_place

_QUIET = "-Qunused-arguments"  # each stage is also given the options of the others
# What -emit-llvm means, said past the driver: under -MD, zig cc takes it to mean no output.
_EMIT_IR = ("-fintegrated-as", "-Xclang", "-emit-llvm-bc", "-Xclang", "-emit-llvm-uselists")
_NO_OPTIMIZER = (_QUIET, "-Xclang", "-disable-llvm-passes")  # it would unroll the slice loops
_ABOUT_THE_SOURCE = "-M.*|-Wp,.*|--?serialize-diagnostics|--write(?:-user)?-dependencies"
_ABOUT_LTO = "-flto.*|-f(?:no-)?unified-lto|--?target.*|-arch|-m.*"


def launch(words: Sequence[str], settings: Mapping[str, str]) -> int:
    """Returns the compiler's exit code. `settings` are those of `lanefit.compile`."""
    command = Command.parse(words)
    if not command.makes_code:
        compiler.become(words)
    client.start()
    compiler.require_our_llvm(command.compiler)
    statuses: list[int] = []
    bitcodes: dict[Input, Path] = {}
    with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
        for number, source in enumerate(command.sources):
            # Files that the compiler names after its input, such as a .dwo, keep their names.
            bitcode = bitcodes[source] = Path(folder, str(number), f"{Path(source.path).stem}.bc")
            bitcode.parent.mkdir()
            statuses.append(_compile(command, source, bitcode, settings))
        if command.stage:
            statuses += (_leave(command, each) for each in command.inputs if not each.is_source)
        elif not any(statuses):
            statuses.append(_link(command, bitcodes))
    return max(statuses)


def _compile(command: Command, source: Input, bitcode: Path, settings: Mapping[str, str]) -> int:
    """Leaves fitted IR in `bitcode`, and makes the output of it unless the call links."""
    if status := _optimize(command, source, bitcode):
        return status
    changed = fit_in_place(bitcode, source.path, settings)
    if not command.stage:
        return 0
    output = command.output_for(source)
    if not command.uses_lto:
        options = [*command.options(without=_ABOUT_THE_SOURCE), *_NO_OPTIMIZER]
    elif changed or command.stage == "-S" or not _is_plain_file(output):
        options = [*command.options(only=_ABOUT_LTO), _QUIET, "-O0"]  # a pass writes the summary
    else:
        shutil.move(bitcode, output)
        return 0
    return compiler.run(command.compiler, [*options, command.stage, str(bitcode), "-o", output])


def _is_plain_file(name: str) -> bool:
    return (
        name != "-"
        and not os.path.islink(name)
        and (os.path.isfile(name) or not os.path.exists(name))
    )


def _optimize(command: Command, source: Input, bitcode: Path) -> int:
    """The compiler derives the names of dependency and coverage files from its output's. So the
    IR is written where the object will be, and moved away.
    """
    options, output = command.options(), command.output_for(source)
    written = output if command.stage and _is_plain_file(output) else str(bitcode)
    if written != output:
        options += _side_files(command, source)
    if not command.uses_lto:
        options += _EMIT_IR if command.named("-MM?D|-Wp,-M.*") else ["-emit-llvm"]
    status = compiler.run(command.compiler, [*options, "-c", *source.words, "-o", written])
    if not status and written == output:
        shutil.move(output, bitcode)
    return status


def _side_files(command: Command, source: Input) -> list[str]:
    """Options that name the files beside an output as the compiler would have."""
    options = [] if command.stage else [_QUIET]
    if command.named("-MM?D"):
        stem = os.path.splitext(command.output)[0] or Path(source.path).stem
        options += [] if command.named("-MF.*") else ["-MF", f"{stem}.d"]
        options += [] if command.named("-M[QT].*") else ["-MQ", command.output or f"{stem}.o"]
    if not command.stage and command.named("--?coverage|-ftest-coverage|-fprofile-arcs|-gsplit-.*"):
        options += [] if command.named("-dumpdir") else ["-dumpdir", f"{command.output or 'a'}-"]
    return options


def _leave(command: Command, other: Input) -> int:
    """Assembly, or whatever else stands among the sources."""
    return compiler.run(command.compiler, [*command.options(), command.stage, *other.words])


def _link(command: Command, bitcodes: Mapping[Input, Path]) -> int:
    words: list[str] = [*_NO_OPTIMIZER]
    for item in command.items:
        if not isinstance(item, Input):
            words += () if re.fullmatch(_ABOUT_THE_SOURCE, item[0]) else item
        elif item in bitcodes:
            words.append(str(bitcodes[item]))
        else:
            words += [*item.words, "-x", "none"] if item.language else item.words
    return compiler.run(
        command.compiler, [*words, *(["-o", command.output] * bool(command.output))]
    )
