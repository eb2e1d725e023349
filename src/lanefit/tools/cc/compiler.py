"""Runs the user's compiler."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from lanefit.errors import LanefitError

LLVM_VERSION = 22  # of llvmlite: we cannot read a newer one's IR, and an older one cannot read ours
_LONGEST_COMMAND = 100_000  # bytes; a longer one goes through a response file


@contextmanager
def _starting(program: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LanefitError(f"cannot run '{program}': {error.strerror}") from None


def become(words: Sequence[str]) -> NoReturn:
    with _starting(words[0]):
        os.execvp(words[0], list(words))


def run(compiler: Sequence[str], arguments: Sequence[str]) -> int:
    """Its messages go straight to the user. Returns the exit code, as a shell would."""
    with _starting(compiler[0]), _shortened(arguments) as words:
        status = subprocess.call([*compiler, *words], close_fds=False)  # for /dev/fd/N inputs
    return status if status >= 0 else 128 - status


@contextmanager
def _shortened(arguments: Sequence[str]) -> Iterator[Sequence[str]]:
    if sum(map(len, arguments)) <= _LONGEST_COMMAND:
        yield arguments
        return
    with tempfile.NamedTemporaryFile(suffix=".rsp") as file:
        escaped = (re.sub(r'["\\]', r"\\\g<0>", word) for word in arguments)
        file.write(os.fsencode("".join(f'"{word}"\n' for word in escaped)))
        file.flush()
        yield [f"@{file.name}"]


def require_our_llvm(compiler: Sequence[str]) -> None:
    with _starting(compiler[0]):
        answer = subprocess.run([*compiler, "--version"], capture_output=True, check=False).stdout
    name = " ".join(compiler)
    if not (stated := re.search(rb"clang version (\d+)", answer)):
        raise LanefitError(f"'{name}' is not clang or zig cc, so it cannot give lanefit its IR")
    if (version := int(stated[1])) > LLVM_VERSION:
        raise LanefitError(
            f"'{name}' has LLVM {version}, which is too new: lanefit reads the IR of LLVM"
            f" {LLVM_VERSION} and older. Use clang {LLVM_VERSION}"
        )
    if version < LLVM_VERSION:
        raise LanefitError(
            f"'{name}' has LLVM {version}, which is too old to read the LLVM {LLVM_VERSION} IR that"
            f" lanefit writes. Use clang {LLVM_VERSION}, or give `lanefit compile` its -emit-llvm"
            " output"
        )
