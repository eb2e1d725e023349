"""The user's own command, run with a listing of the IR from before the vectorizer.

Most sources have nothing to gain, and this one run then makes their output. For the others it is
paused once it has written the listing, and is only ended if lanefit makes something better.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
from collections.abc import Callable

from lanefit.tools.cc import listing
from lanefit.tools.cc.command import Command, Input

_SIGNS_OF_LOOPS = (b"for(", b"while(")
_SIGNS_OF_VECTORS = (b"vector_", b"intrin.h", b"arm_neon.h")
_MANY_LOOPS = 10  # in libyuv and ggml, a source with as many mostly has one that is worth a look
_SHORT_RUN = 0.04  # seconds, in which clang is done with a source whose loops `#if` hides
_POLLING = 0.002  # seconds between looks at the listing's file
# These write down the command, which must be without the listing's options.
_NEED_THE_STAGES = ("-MJ", "-frecord-", "-grecord-", "-gen-cdb-")
# Under these a run that is cut short lacks more than its output and its list of dependencies,
# or has a child that goes on.
_NEED_A_WHOLE_RUN = tuple(
    """
    -R -Wp,-M -serialize- --serialize- --write- -save-stats --save-stats -ftime- -fprofile
    -fsave-optimization- -foptimization-record -fstack-usage -fmodule -include-pch -fno-integrated-
    -fno-temp-file -Xclang -mllvm -emit-llvm
    """.split()
)


def is_promising(command: Command) -> bool:
    source, *others = command.inputs
    if others or not command.stage or command.is_zig or not os.path.isfile(source.path):
        return False
    output = command.output_for(source)
    if not is_plain_file(output) or any(
        each.startswith(_NEED_THE_STAGES) for each in command.names
    ):
        return False
    if _can_be_overtaken(command):
        return True
    text = _text_of(source)
    # C++ headers nearly always bring loops, and take long to read twice.
    is_c = source.suffix == ".c" and not source.language
    shows_work = any(each in text for each in _SIGNS_OF_LOOPS + _SIGNS_OF_VECTORS)
    return (is_c or b"#include" not in text) and not shows_work


def _can_be_overtaken(command: Command) -> bool:
    if sys.platform != "linux" or command.uses_lto or not command.widens:
        return False
    names = (each for each in command.names if not each.endswith("=lanefit"))
    return command.lists_to_files and not any(each.startswith(_NEED_A_WHOLE_RUN) for each in names)


def has_many_loops(source: Input) -> bool:
    """Whether it pays to load the engine while the compiler is still reading the source."""
    return sum(map(_text_of(source).count, _SIGNS_OF_LOOPS)) >= _MANY_LOOPS


def _text_of(source: Input) -> bytes:
    """Without its blanks. A pipe is not read, since the compiler needs what is in it."""
    if not (os.path.isfile(source.path) and os.access(source.path, os.R_OK)):
        return b""
    with open(source.path, "rb") as file:
        return file.read().translate(None, b" \t")


def is_plain_file(name: str) -> bool:
    is_special = os.path.islink(name) or (os.path.exists(name) and not os.path.isfile(name))
    return name != "-" and not is_special


class PlainRun:
    """Unless it is kept, it says nothing and leaves no output: the stages meet any error too."""

    def __init__(self, command: Command) -> None:
        self._command, self._cleanup = command, contextlib.ExitStack()
        self.listing = b""
        self._messages, self._folder = bytearray(), ""
        self._child = self._status = 0  # there is no child once it has been waited for
        self._is_kept = False

    def __enter__(self) -> PlainRun:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def list_ir(self, meanwhile: Callable[[], None] | None = None) -> bool:
        """Starts the compiler, and returns once it is known whether that gives a listing."""
        try:
            self._start()
        except OSError:
            return False
        if self._folder:
            if meanwhile and self._listen(_SHORT_RUN):
                meanwhile()
            self._await_file()
        else:
            self._await_messages()
        return listing.stated_version(self.listing) in listing.VERSIONS

    def _start(self) -> None:
        command, cleanup = self._command, self._cleanup
        added = [*listing.colours(), *listing.options_for(command)]
        if command.lists_to_files:  # `tempfile` takes as long to import as Python does to start
            folder = os.path.join(
                os.environ.get("TMPDIR", "/tmp"), f"lanefit-{os.urandom(8).hex()}"
            )
            os.mkdir(folder, 0o700)
            cleanup.callback(_remove_folder, folder)
            self._folder = folder
            added += listing.options_for_files(folder)
        (self._reader, writer), (self._lifeline, held) = os.pipe(), os.pipe()
        for each in (self._reader, self._lifeline, held):
            cleanup.callback(os.close, each)
        os.set_inheritable(self._lifeline, True)
        try:
            words = [*command.compiler, *added, *command.arguments]
            to_pipe = os.POSIX_SPAWN_DUP2, writer, 2
            self._child = os.posix_spawnp(words[0], words, os.environ, file_actions=[to_pipe])
        finally:
            os.close(writer)
            os.set_inheritable(self._lifeline, False)
        cleanup.callback(self._discard)
        if sys.platform == "linux":
            self._end_with_lanefit()

    def _end_with_lanefit(self) -> None:
        """Nothing is written to the lifeline. It closes when lanefit dies, and so signals."""
        import fcntl

        fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, self._child)
        fcntl.fcntl(self._lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def _listen(self, seconds: float | None = None) -> bool:
        """Takes what the compiler has to say. Returns whether it may say more."""
        if self._child and select.select([self._reader], [], [], seconds)[0]:
            self._messages += (chunk := os.read(self._reader, 1 << 16))
            if not chunk:
                self._wait()
        return bool(self._child)

    def _wait(self) -> None:
        self._status, self._child = os.waitpid(self._child, 0)[1], 0

    def _await_file(self) -> None:
        size, tried, is_running = 0, 0, True
        while is_running and not self.listing:
            is_running = self._listen(_POLLING)
            for entry in os.scandir(self._folder):
                before, size = size, entry.stat().st_size
                if tried != size == before or not is_running:  # it has just stopped growing
                    tried = size
                    with open(entry.path, "rb") as file:
                        found = listing.split(file.read())[0]
                    self.listing = found if listing.is_whole(found) or not is_running else b""

    def _await_messages(self) -> None:
        """LLVM alone may never finish with a very long vector, so that is not waited for."""
        known = 0
        while self._listen():
            if listing.has_vectors(self._messages[known:]):
                return
            known = len(self._messages)
        self.listing, said = listing.split(bytes(self._messages))
        self._messages = bytearray(said)

    def pause(self) -> bool:
        """Returns whether lanefit can go on from the listing, and make the output in its place.

        Messages are left to the stages, since the later ones would be lost or be said twice.
        """
        if not _can_be_overtaken(self._command) or listing.has_pragmas(self.listing):
            return False
        if self._listen(0):
            os.kill(self._child, signal.SIGSTOP)
        return not (self._messages or self._status)

    def keep(self) -> bool:
        """Lets the compiler finish, and returns whether it has made the output."""
        if self._child:
            os.kill(self._child, signal.SIGCONT)
        while self._listen():
            pass
        self._is_kept = not self._status
        if self._is_kept:
            listing.show(self._messages)
        return self._is_kept

    def end(self) -> None:
        self._cleanup.close()

    def _discard(self) -> None:
        if self._child:
            os.kill(self._child, signal.SIGTERM)  # it then removes what it has half written
            os.kill(self._child, signal.SIGCONT)
            self._wait()
        # If the stages are interrupted, `make` must not take this output for theirs.
        if not (self._is_kept or self._status):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._command.output_for(self._command.inputs[0]))


def _remove_folder(folder: str) -> None:
    for entry in os.scandir(folder):
        os.unlink(entry.path)
    os.rmdir(folder)
