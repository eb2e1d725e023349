"""The files that a compiler writes beside its output, which the stages must leave as it would."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lanefit.tools.cc.command import Command, Input

_COVERAGE = "--?coverage|-ftest-coverage|-fprofile-arcs"
# No option names the files of these in every clang, so the first stage gets the real output's name.
NAMED_AFTER_THE_OUTPUT = rf"{_COVERAGE}|-ftime-trace.*|-MJ.*|--?save-stats.*|-gen-cdb-.*"


def naming_options(command: Command, source: Input) -> list[str]:
    """For a first stage whose output has another name than the command's."""
    options = []
    if records := record_file(command, source):
        options += [f"-foptimization-record-file={records}"]
    if command.named("-MM?D"):
        stem = os.path.splitext(command.output)[0] or source.stem
        options += [] if command.named("-MF.*") else ["-MF", f"{stem}.d"]
        options += [] if command.named("-M[QT].*") else ["-MQ", command.output or f"{stem}.o"]
    return options


def linking_options(command: Command) -> list[str]:
    """A call that links begins the names with the program's. Clang 17 was the first to do so."""
    is_needed = command.named(f"{_COVERAGE}|-gsplit-.*|-ftime-trace.*")
    return ["-dumpdir", f"{command.output or 'a'}-"] * bool(
        is_needed and not command.named("-dumpdir")
    )


def restore_database_entry(command: Command, added: Sequence[str]) -> None:
    """Takes the options that lanefit added out of the command that -MJ has written down."""
    words = command.options(only="-MJ.*")
    if words and (file := Path(words[-1].removeprefix("-MJ"))).is_file():
        listed = "".join(f", {json.dumps(each)}" for each in added)
        file.write_bytes(file.read_bytes().replace(listed.encode(), b""))


def restore_stack_usage(command: Command, source: Input) -> None:
    """Without debug information each line begins with the input's name, and that was a pipe."""
    file = Path(f"{os.path.splitext(command.output_for(source))[0]}.su")
    if command.named("-fstack-usage") and file.is_file():
        name = os.fsencode(source.path)
        file.write_bytes(re.sub(rb"(?m)^(?:-|<stdin>)(?=:)", lambda _: name, file.read_bytes()))


def record_file(command: Command, source: Input) -> str:
    """The name that the compiler alone would use; nothing if no record is asked for."""
    asked = command.last("-f(?:no-)?(?:save-)?optimization-record.*")
    if not asked or asked.startswith("-fno-"):
        return ""
    if named := command.last("-foptimization-record-file=.*"):
        return named.partition("=")[2]
    kind = command.last("-fsave-optimization-record=.*").partition("=")[2] or "yaml"
    beside = command.output if command.stage and command.output else os.path.basename(source.path)
    return f"{os.path.splitext(beside)[0]}.opt.{kind}"


@contextmanager
def keeping_records(command: Command, sources: Sequence[Input]) -> Iterator[None]:
    """Puts the optimizer's records back before the code generator's. Only YAML can be joined."""
    files = (Path(name) for each in sources if (name := record_file(command, each)))
    earlier = {file: file.read_bytes() for file in files if file.is_file()}
    for file in earlier:
        file.write_bytes(b"")
    try:
        yield
    finally:
        for file, records in earlier.items():
            is_text = not records or records.startswith(b"---")
            file.write_bytes(records + file.read_bytes() * is_text)
