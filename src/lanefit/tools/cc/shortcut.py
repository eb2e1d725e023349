"""One run of the compiler, for a source that seems to have no loops and no vectors.

The source's text only suggests that. The listing decides, and if it shows any work the compiler is
stopped and the source goes through the stages after all.
"""

import contextlib
import os
from collections.abc import Sequence

from lanefit.tools.cc import listing
from lanefit.tools.cc.command import Command, Input

_SIGTERM = 15  # importing `signal` costs a tenth of the start-up
_SIGNS_OF_WORK = (b"for(", b"while(", b"vector_", b"intrin.h", b"arm_neon.h")
# These write down the command, which must be without the listing's options.
_NEED_THE_STAGES = ("-MJ", "-frecord-", "-grecord-", "-gen-cdb-")


def is_promising(command: Command) -> bool:
    source, *others = command.inputs
    if others or not command.stage or command.is_zig or not os.path.isfile(source.path):
        return False
    output = command.output_for(source)
    if not is_plain_file(output) or any(
        each.startswith(_NEED_THE_STAGES) for each in command.names
    ):
        return False
    text = _text_of(source)
    # C++ headers nearly always bring loops, and take long to read twice.
    is_c = source.suffix == ".c" and not source.language
    return (is_c or b"#include" not in text) and not _shows_work(text)


def seems_to_have_work(source: Input) -> bool:
    return _shows_work(_text_of(source))


def _shows_work(text: bytes) -> bool:
    return any(each in text for each in _SIGNS_OF_WORK)


def _text_of(source: Input) -> bytes:
    """Without its blanks. A pipe is not read, since the compiler needs what is in it."""
    if not (os.path.isfile(source.path) and os.access(source.path, os.R_OK)):
        return b""
    with open(source.path, "rb") as file:
        return file.read().translate(None, b" \t")


def is_plain_file(name: str) -> bool:
    is_special = os.path.islink(name) or (os.path.exists(name) and not os.path.isfile(name))
    return name != "-" and not is_special


def compiles_alone(command: Command, words: Sequence[str]) -> bool:
    """Whether the output is made. If not, nothing has been said: the stages meet any error too."""
    length = len(command.compiler)
    added = [*listing.colours(), *listing.options_for(command)]
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as stream:
        try:
            child = os.posix_spawnp(
                words[0],
                [*words[:length], *added, *words[length:]],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, writer, 2)],
            )
        except OSError:
            return False
        finally:
            os.close(writer)
        chunks: list[bytes] = []
        has_finished = False
        try:
            # LLVM alone may never finish with a very long vector, so that is not waited for.
            while (chunk := stream.read(1 << 16)) and not listing.has_vectors(chunk):
                chunks.append(chunk)
            has_finished = not chunk
        finally:
            if not has_finished:
                os.kill(child, _SIGTERM)
                stream.close()
            status = os.waitpid(child, 0)[1]
    early, messages = listing.split(b"".join(chunks))
    is_known = listing.stated_version(early) in listing.VERSIONS
    has_work = listing.has_loops(early) or listing.has_vectors(early)
    if has_finished and is_known and not (status or has_work):
        listing.show(messages)
        return True
    if not status:  # if the stages are interrupted, `make` must not take this output for theirs
        with contextlib.suppress(FileNotFoundError):
            os.unlink(command.output_for(command.inputs[0]))
    return False
