"""Calls into the worker process. An LLVM fatal error ends the worker, never the caller."""

from __future__ import annotations

import atexit
import contextlib
import io
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from itertools import takewhile
from typing import Any

from lanefit.errors import PLEASE_REPORT, LanefitError, PlacedError, UsageError
from lanefit.llvm import limits
from lanefit.llvm.raw import is_bitcode

_SYNTAX = re.compile(r"LLVM IR parsing error\n<string>:(\d+):(\d+): error: (.*)")
_BITCODE = "LLVM bitcode parsing error\n"
_NO_TARGET = ("No available targets", "Unable to find target")
_ASSERTION = re.compile(r".*: (Assertion `.*' failed)\.")
_UNRECOGNIZED = re.compile(r"'(.*)' is not a recognized (processor|feature)")


class StoppedError(LanefitError):
    """The worker died of this request."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"LLVM stopped: {self.cause}"


class VerifierError(LanefitError):
    """The input parses, and this is what LLVM's verifier says of it."""


class _Worker:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives as the process does
        reader, writer = os.pipe()
        self._lifeline = io.FileIO(writer, "w")
        is_free = reader > 2  # else a standard stream was closed, and the worker's would replace it
        passed = [reader] if is_free and sys.platform == "linux" else []
        script = os.path.join(os.path.dirname(__file__), "worker.py")
        # Unbuffered, so that a forked child holds no part of a request that it might send again.
        self.process = subprocess.Popen(
            [sys.executable, "-P", script, *map(str, passed)],
            pass_fds=passed,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for the caller to handle
        )
        os.close(reader)

    def ask(self, name: str, arguments: tuple[object, ...]) -> tuple[bool, Any]:
        assert self.process.stdin
        assert isinstance(self.process.stdout, io.FileIO)
        self._log.seek(0)
        self._log.truncate()
        unsent = memoryview(pickle.dumps((name, arguments)))
        while unsent:
            unsent = unsent[self.process.stdin.write(unsent) :]
        replies = io.BufferedReader(io.FileIO(self.process.stdout.fileno(), closefd=False))
        reply: tuple[bool, Any] = pickle.load(replies)
        return reply

    def log(self) -> str:
        """What LLVM printed during the last request."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip()

    def last_words(self) -> str:
        status = self.process.wait()
        log = re.sub(rf"{_UNRECOGNIZED.pattern}.*\n?", "", self.log())  # only warnings
        if "out of memory" in log or "bad_alloc" in log or "length_error" in log:
            return "it ran out of memory"
        if assertion := _ASSERTION.search(log):
            return assertion[1]
        if status == -signal.SIGSEGV:
            return "it crashed, as it does on very deep nesting and some other faults"
        if not log:
            return f"it got signal {-status}" if status < 0 else f"it exited with {status}"
        lines = log.splitlines()
        lines = lines[-1:] if log.startswith("Traceback") else lines[:6]
        return "\n".join(line[:400] for line in lines).removeprefix("LLVM ERROR: ")

    def disconnect(self) -> None:
        streams = self.process.stdin, self.process.stdout, self._log, self._lifeline
        for stream in filter(None, streams):
            stream.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.disconnect()


_worker: _Worker | None = None
_lock = threading.RLock()


def start() -> _Worker:
    """Starts the worker if none runs. Calling this early hides its start-up time."""
    global _worker
    with _lock:
        if _worker and _worker.process.poll() is not None:  # killed from outside
            _stop()
        _worker = _worker or _Worker()
        return _worker


@atexit.register
def _stop() -> None:
    global _worker
    worker, _worker = _worker, None
    if worker:
        worker.stop()


def _leave_to_the_parent() -> None:
    """A forked child gets a worker of its own, and a lock that no vanished thread holds."""
    global _worker, _lock
    if _worker:
        _worker.process.returncode = 0  # it is not this process's child, to wait for or warn of
        _worker.disconnect()
    _worker, _lock = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_the_parent)


def _ask(name: str, *arguments: object) -> tuple[bool, Any]:
    with _lock:
        worker = start()
        try:
            return worker.ask(name, arguments)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise StoppedError(worker.last_words()) from None
        except BaseException:  # an interrupted worker would answer the wrong request
            _stop()
            raise


def _request(name: str, *arguments: object) -> Any:
    """For IR that lanefit wrote, so a line number would not be one of the user's."""
    succeeded, answer = _ask(name, *arguments)
    if succeeded:
        return answer
    if answer.startswith(_NO_TARGET):
        raise LanefitError(f"LLVM has no code generator for this module: {answer.strip()}")
    syntax = _SYNTAX.match(answer)
    lines = (answer[syntax.start(3) :] if syntax else answer).strip().splitlines()
    cause = ": ".join(line.strip()[:300] for line in lines[:2])
    raise LanefitError(
        f"internal error: LLVM refuses what lanefit wrote ({cause}); {PLEASE_REPORT}"
    )


def read(source: bytes | str, triple: str = "") -> tuple[str, bool]:
    """Verified canonical text, and whether it stated a triple; if not, it has `triple` now."""
    data = source.encode(errors="replace") if isinstance(source, str) else source
    if not is_bitcode(data):
        limits.check_source(data)
    try:
        succeeded, answer = _ask("read", data, triple)
    except StoppedError as error:
        if is_bitcode(data):
            raise _damaged(str(error)) from None
        limits.check_nesting(data)
        raise
    if not succeeded:
        if syntax := _SYNTAX.match(answer):
            raise PlacedError(syntax[3][:400], int(syntax[1]), int(syntax[2]))
        if answer.startswith(_BITCODE):
            raise _damaged(answer.removeprefix(_BITCODE).strip().partition("\n")[0])
        answer = _read_stripping_debug_info(data, triple, VerifierError(answer.strip()))
    text, stated = answer
    limits.check_canonical(text, data)
    return text, stated


def _damaged(cause: str) -> LanefitError:
    return LanefitError(f"the bitcode is damaged, or from an LLVM after 22 ({cause})")


def _read_stripping_debug_info(data: bytes, triple: str, otherwise: VerifierError) -> Any:
    """Like llvm-as, accepts a module in which only the debug information is invalid."""
    if is_bitcode(data) or b"!DI" in data or b"!dbg" in data:
        with contextlib.suppress(LanefitError):
            return _request("read_stripping_debug_info", data, triple)
    raise otherwise


def print_unverified(source: bytes | str) -> str:
    """Canonical text, upgraded, of a module that need only parse."""
    return str(_request("print_unverified", source))


def check_machine(triple: str, cpu: str, features: str) -> None:
    """Raises UsageError for a CPU or feature that LLVM would ignore, or abort on."""
    for feature in filter(None, features.split(",")):
        if feature[0] not in "+-":
            raise UsageError(f"the feature '{feature}' needs a sign: +{feature} or -{feature}")
    listing = f"`llc -mtriple={triple} -mcpu=help` lists them"
    if cpu == "help" or "+help" in features.split(","):
        raise UsageError(f"lanefit has no list of CPUs and features; {listing}")
    with _lock:
        try:
            _request("try_machine", triple, cpu, features)
            log = start().log()
        except StoppedError:  # some back ends do not survive a CPU that they lack
            if not cpu:
                raise
            log = f"'{cpu}' is not a recognized processor"
    if unknown := _UNRECOGNIZED.search(log):
        kind = "CPU" if unknown[2] == "processor" else "feature"
        raise UsageError(f"unknown {kind} '{unknown[1]}' for {triple.partition('-')[0]}; {listing}")


def knows_architecture(triple: str) -> bool:
    return bool(_request("knows_architecture", triple))


def promote_stack_slots(text: str, positions: list[int]) -> str:
    return str(_request("promote_stack_slots", text, positions))


def inline_marked(text: str) -> str:
    return str(_request("inline_marked", text))


def link_and_inline(text: str, others: list[str]) -> str:
    return str(_request("link_and_inline", text, others))


def simplify(text: str, triple: str, cpu: str, features: str, *, prunes: bool = False) -> str:
    return str(_request("simplify", text, triple, cpu, features, prunes))


def write(text: str, *, bitcode: bool = False) -> bytes:
    return bytes(_request("write", text, bitcode))


def emit(
    text: str,
    triple: str,
    cpu: str,
    features: str,
    *,
    level: int = 3,
    assembly: bool = False,
    settings: dict[str, str] | None = None,
) -> bytes:
    """`settings` are further arguments of llvmlite's `create_target_machine`."""
    with _lock:
        try:
            return bytes(
                _request("emit", text, triple, cpu, features, level, assembly, settings or {})
            )
        finally:
            if triple.startswith("spirv"):  # its static tables would spoil the next module's ids
                _stop()


def annotated_assembly(text: str, triple: str, cpu: str, features: str) -> bytes:
    return bytes(_request("annotated_assembly", text, triple, cpu, features))


def optimize(text: str, triple: str, cpu: str, features: str) -> str:
    return str(_request("optimize", text, triple, cpu, features))


def vectorize_loop(text: str, triple: str, cpu: str, features: str) -> str:
    return str(_request("vectorize_loop", text, triple, cpu, features))


@cache
def host() -> tuple[str, str, str]:
    """This machine's triple, CPU and features."""
    triple, cpu, features = _request("host")
    return triple, cpu, features


def implied_features(
    triple: str, cpu: str, features: str, candidates: tuple[str, ...]
) -> frozenset[str]:
    """Which candidates a CPU and a feature string turn on. LLVM is asked of each only once."""
    known = _known_features(triple, cpu, features)
    if unknown := [name for name in candidates if name not in known]:
        enabled = _request("implied_features", triple, cpu, features, unknown)
        known |= {name: name in enabled for name in unknown}
    return frozenset(name for name in candidates if known[name])


@cache
def _known_features(triple: str, cpu: str, features: str) -> dict[str, bool]:
    """Starts with what the string itself settles, which for clang's is most of the answer."""
    listed = features.split(",")
    if (triple, cpu, features) != host():  # whose list is complete and consistent
        # Turning a feature off also turns off all that need it, so only later entries are certain.
        listed = list(takewhile(lambda each: each.startswith("+"), reversed(listed)))
    return {each[1:]: each.startswith("+") for each in listed}
