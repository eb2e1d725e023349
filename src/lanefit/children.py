"""Keeps child processes from outliving lanefit."""

import signal
import sys
from collections.abc import Callable
from functools import partial

_PR_SET_PDEATHSIG = 1


def ending_with_parent() -> Callable[[], object] | None:
    """For a new child to call, so that Linux ends it even if its parent is killed outright."""
    if sys.platform != "linux":
        return None
    import ctypes

    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)
