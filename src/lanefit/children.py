"""Keeps child processes from outliving lanefit."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_PR_SET_PDEATHSIG = 1


def ending_with_parent() -> Callable[[], object] | None:
    """What a new child calls, so that Linux ends it even if this process is killed outright."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def bind() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        if os.getppid() != parent:  # it was killed before this
            os._exit(1)

    return bind


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """A request to end unwinds like an exception, so that children and folders go too."""

    def stop(number: int, _: object) -> NoReturn:
        raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
