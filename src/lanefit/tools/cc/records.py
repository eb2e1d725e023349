"""Optimization records. The optimizer and the code generator each write theirs to the one file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lanefit.tools.cc.command import Command, Input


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
