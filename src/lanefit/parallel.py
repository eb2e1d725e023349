"""Shares the functions of a large module among forked processes.

The result does not depend on how they were shared: what each function adds to the module is added
in the order of the functions, and LLVM numbers metadata and attribute groups anew when it reads.
"""

import os
import pickle
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import IO, Any, NoReturn, TypeVar

from lanefit.children import ending_with_parent
from lanefit.ir.module import Definition

_PATIENCE = 0.1  # seconds of work after which forking pays
_MOST_PROCESSES = 16
Outcome = TypeVar("Outcome")
Work = Callable[[Definition], Any]
Results = dict[int, tuple[str, list[str], Any]]  # a function's new text, what it added, the outcome


def for_each(
    definitions: Sequence[Definition], work: Callable[[Definition], Outcome]
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    deadline = time.monotonic() + _PATIENCE
    results: Results | None = None
    for position, definition in enumerate(definitions):
        if results is None and time.monotonic() > deadline:
            results = _in_children(definitions, range(position, len(definitions)), work)
        if results and position in results:
            definition.text, additions, outcome = results[position]
            definition.module.adopt(additions)
        else:
            outcome = work(definition)
        outcomes.append(outcome)
    return outcomes


def _process_count(tasks: int) -> int:
    """Forking is safe only in a process with one thread."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/task"):
        return 1
    if len(os.listdir("/proc/self/task")) > 1:
        return 1
    return min(len(os.sched_getaffinity(0)), tasks, _MOST_PROCESSES)


def _in_children(definitions: Sequence[Definition], positions: range, work: Work) -> Results:
    if (count := _process_count(len(positions))) < 2:
        return {}
    children: dict[int, IO[bytes]] = {}
    bind = ending_with_parent()
    results: Results = {}
    with tempfile.TemporaryFile(buffering=0) as tickets:
        tickets.write(b"".join(position.to_bytes(4) for position in positions))
        tickets.seek(0)  # the children share this offset, so each ticket is read once
        try:
            for number in range(1, count + 1):
                reading, writing = os.pipe()
                if not (child := os.fork()):
                    os.close(reading)
                    if bind:
                        bind()
                    _serve(definitions, work, number, tickets, writing)
                os.close(writing)
                children[child] = open(reading, "rb")  # noqa: SIM115 - closed below
            for reply in children.values():
                results |= pickle.load(reply)
        except (OSError, EOFError, pickle.UnpicklingError):
            results = {}  # the caller does it all again, and meets any error itself
        finally:
            for child, reply in children.items():
                reply.close()
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    return results


def _serve(
    definitions: Sequence[Definition], work: Work, number: int, tickets: IO[bytes], reply: int
) -> NoReturn:
    try:
        module = definitions[0].module
        module.number_apart(number)
        results: Results = {}
        while ticket := tickets.read(4):
            position, known = int.from_bytes(ticket), len(module.parts)
            outcome = work(definitions[position])
            additions = list(map(str, module.parts[known:]))
            results[position] = definitions[position].text, additions, outcome
        with open(reply, "wb") as stream:
            pickle.dump(results, stream)
    finally:
        os._exit(0)
