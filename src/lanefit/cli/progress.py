"""Tells the user what a long run is doing."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ERASE = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """On a terminal, one line that is rewritten; in a log, a line every few seconds."""
    terminal = sys.stderr.isatty()
    interval = 0.1 if terminal else 5
    due = time.monotonic() + interval

    def show(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + interval
            width = shutil.get_terminal_size().columns - 1
            sys.stderr.write(_ERASE + text[:width] if terminal else f"{text}\n")
            sys.stderr.flush()

    try:
        yield show
    finally:
        if terminal:
            sys.stderr.write(_ERASE)
