"""The process that holds a driver. It says which device it has, then answers requests to run."""

import sys
from collections.abc import Sequence
from importlib import import_module
from multiprocessing.connection import Connection

Arguments = Sequence[tuple[str, bytes, tuple[int, int]]]  # each has a kind, its bytes and a place
Position = tuple[int, int, int]


def serve() -> None:
    api, pipe = sys.argv[1], Connection(int(sys.argv[2]))
    try:
        driver = import_module(f"lanefit.verifier.devices.{api.lower()}_driver").Driver()
        pipe.send((True, driver.name))
        while True:
            pipe.send((True, driver.run(*pipe.recv())))
    except EOFError:
        pass
    except ModuleNotFoundError as error:
        pipe.send((False, f"pip install {error.name}"))
    except Exception as error:  # each binding has errors of its own
        pipe.send((False, " ".join(str(error).split())[:300] or type(error).__name__))
