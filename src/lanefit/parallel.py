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
from typing import IO, NoReturn, TypeVar

from lanefit.children import ending_with_parent
from lanefit.ir.module import Definition

_PATIENCE = 0.03  # seconds of work, from which the rest is estimated
_WORTH_FORKING = 0.25  # seconds of that rest; each child takes a fifth of it to start its worker
_MOST_PROCESSES = 16
Outcome = TypeVar("Outcome")


def for_each(
    definitions: Sequence[Definition], work: Callable[[Definition], Outcome]
) -> list[Outcome]:
    def work_apart(position: int, process: int) -> tuple[str, list[str], Outcome]:
        """A function's new text, what it added to the module, and the outcome."""
        definition = definitions[position]
        definition.module.number_apart(process)
        known = len(definition.module.parts)
        outcome = work(definition)
        return definition.text, list(map(str, definition.module.parts[known:])), outcome

    outcomes: list[Outcome] = []
    start, done, left = time.monotonic(), 0, sum(len(each.text) for each in definitions)
    results = None
    for position, definition in enumerate(definitions):
        spent = time.monotonic() - start
        if results is None and spent > _PATIENCE and spent * left >= _WORTH_FORKING * done:
            results = _in_children(range(position, len(definitions)), work_apart)
        done, left = done + len(definition.text), left - len(definition.text)
        if results:
            definition.text, additions, outcome = results[position]
            definition.module.adopt(additions)
        else:
            outcome = work(definition)
        outcomes.append(outcome)
    return outcomes


def side_by_side(tasks: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
    """For long tasks that change nothing."""
    results = _in_children(range(len(tasks)), lambda position, _: tasks[position]())
    return [results[n] if results else task() for n, task in enumerate(tasks)]


def _process_count(tasks: int) -> int:
    """Forking is safe only in a process with one thread."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/task"):
        return 1
    if len(os.listdir("/proc/self/task")) > 1:
        return 1
    return min(len(os.sched_getaffinity(0)), tasks, _MOST_PROCESSES)


def _in_children(positions: range, work: Callable[[int, int], Outcome]) -> dict[int, Outcome]:
    """All outcomes or none. The work is also told the number of its process."""
    if (count := _process_count(len(positions))) < 2:
        return {}
    children: dict[int, IO[bytes]] = {}
    bind = ending_with_parent()
    results: dict[int, Outcome] = {}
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
                    _serve(work, number, tickets, writing)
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
    work: Callable[[int, int], object], number: int, tickets: IO[bytes], reply: int
) -> NoReturn:
    try:
        results = {}
        while ticket := tickets.read(4):
            results[int.from_bytes(ticket)] = work(int.from_bytes(ticket), number)
        with open(reply, "wb") as stream:
            pickle.dump(results, stream)
    finally:
        os._exit(0)
