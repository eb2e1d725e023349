"""Runs the user's compiler."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lanefit.children import ending_with_parent
from lanefit.errors import LanefitError
from lanefit.tools.cc.listing import VERSIONS, stated_version

_LONGEST_COMMAND = 100_000  # bytes; a longer one goes through a response file


@contextmanager
def _starting(program: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LanefitError(f"cannot run '{program}': {error.strerror}") from None


class FailedError(ChildProcessError):
    """The compiler has said why."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status if status >= 0 else 128 - status  # as a shell would give it


def run(
    compiler: Sequence[str],
    arguments: Sequence[str],
    *,
    given: bytes | None = None,
    captures: bool = False,
    messages: bytearray | None = None,
    response_files: bool = True,
    meanwhile: Callable[[], None] | None = None,
) -> bytes:
    """Returns its output if that is captured. What it says goes to `messages`, or to the user."""
    pipes = {"stdin": given is not None, "stdout": captures, "stderr": messages is not None}
    streams: dict[str, Any] = {name: subprocess.PIPE for name, is_on in pipes.items() if is_on}
    with _starting(compiler[0]), _shortened(arguments, response_files) as words:
        # Open files stay open, for inputs such as /dev/fd/3.
        command, prepare = [*compiler, *words], ending_with_parent()
        with subprocess.Popen(command, close_fds=False, preexec_fn=prepare, **streams) as child:  # noqa: PLW1509 - no threads
            try:
                if meanwhile:
                    meanwhile()
                output, said = child.communicate(given)
            except BaseException:
                child.terminate()  # it then removes what it has half written
                raise
    if messages is not None:
        messages += said
    if child.returncode:
        raise FailedError(child.returncode)
    return bytes(output or b"")


@contextmanager
def _shortened(arguments: Sequence[str], is_allowed: bool) -> Iterator[Sequence[str]]:
    if not is_allowed or sum(map(len, arguments)) <= _LONGEST_COMMAND:
        yield arguments
        return
    with tempfile.NamedTemporaryFile(suffix=".rsp") as file:
        escaped = (re.sub(r'["\\]', r"\\\g<0>", word) for word in arguments)
        file.write(os.fsencode("".join(f'"{word}"\n' for word in escaped)))
        file.flush()
        yield [f"@{file.name}"]


def version_of(compiler: Sequence[str], listing: bytes = b"") -> int:
    """The version of its LLVM. The compiler is only asked if its IR does not say."""
    name = " ".join(compiler)
    if not (version := stated_version(listing)):
        with _starting(compiler[0]):
            answer = subprocess.run([*compiler, "--version"], capture_output=True, check=False)
        if not (stated := re.search(rb"clang version (\d+)", answer.stdout)):
            raise LanefitError(f"'{name}' is not clang or zig cc, so it cannot give lanefit its IR")
        version = int(stated[1])
    if version not in VERSIONS:
        age = "new" if version > VERSIONS[0] else "old"
        raise LanefitError(
            f"'{name}' has LLVM {version}, which is too {age}:"
            f" lanefit works with clang {VERSIONS[0]} to {VERSIONS[-1]}"
        )
    return version
