"""Calls into the worker process. An LLVM fatal error ends the worker, never the caller."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from functools import cache
from typing import Any

from lanefit.errors import LanefitError


class _Worker:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", os.path.join(os.path.dirname(__file__), "worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for the caller to handle
        )
        atexit.register(self.stop)

    def ask(self, name: str, arguments: tuple[object, ...]) -> tuple[bool, Any]:
        assert self._process.stdin
        assert self._process.stdout
        self._log.seek(0)
        self._log.truncate()
        pickle.dump((name, arguments), self._process.stdin)
        self._process.stdin.flush()
        reply: tuple[bool, Any] = pickle.load(self._process.stdout)
        return reply

    def last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return "\n".join(lines[:6]).removeprefix("LLVM ERROR: ") or f"it ended with status {status}"

    def stop(self) -> None:
        if self.owner == os.getpid():
            self._process.kill()
            with contextlib.suppress(OSError), self._process:
                self._log.close()


_worker: _Worker | None = None
_lock = threading.Lock()


def start() -> _Worker:
    """Starts the worker if none runs. Calling this early hides its start-up time."""
    global _worker
    if _worker is None or _worker.owner != os.getpid():
        _worker = _Worker()
    return _worker


def _request(name: str, *arguments: object) -> Any:
    global _worker
    with _lock:
        worker = start()
        try:
            succeeded, answer = worker.ask(name, arguments)
        except BaseException as error:  # an interrupted worker would answer the wrong request
            _worker = None
            died = isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError)
            cause = worker.last_words() if died else ""
            worker.stop()
            if died:
                raise LanefitError(f"LLVM stopped: {cause}") from None
            raise
    if not succeeded:
        raise LanefitError(answer.strip())
    return answer


def read(source: bytes | str, triple: str = "") -> tuple[str, bool]:
    """Verified canonical text, and whether it stated a triple; if not, it has `triple` now."""
    text, stated = _request("read", source, triple)
    return text, stated


def promote_stack_slots(text: str, positions: list[int]) -> str:
    return str(_request("promote_stack_slots", text, positions))


def write(text: str, *, bitcode: bool = False) -> bytes:
    return bytes(_request("write", text, bitcode))


def emit(
    text: str, triple: str, cpu: str, features: str, *, level: int = 3, assembly: bool = False
) -> bytes:
    return bytes(_request("emit", text, triple, cpu, features, level, assembly))


def optimize(text: str, triple: str, cpu: str, features: str) -> str:
    return str(_request("optimize", text, triple, cpu, features))


@cache
def host() -> tuple[str, str, str]:
    """This machine's triple, CPU and features."""
    triple, cpu, features = _request("host")
    return triple, cpu, features


@cache
def implied_features(
    triple: str, cpu: str, features: str, candidates: tuple[str, ...]
) -> frozenset[str]:
    return frozenset(_request("implied_features", triple, cpu, features, list(candidates)))
