"""The IR that clang has just before it vectorizes. `-print-before` lists it among the messages."""

import os
import re
import sys

from lanefit.tools.cc.command import Command

VERSIONS = range(14, 23)  # the last is llvmlite's, which cannot read a later one's IR
_HEADING = b"*** IR Dump Before "
_IDENTITY = b"clang version "


def options_for(command: Command) -> list[str]:
    """Each of these passes runs once, on the whole module."""
    if command.level in ("", "-O0"):
        before = "always-inline"
    elif command.vectorizes_when_linking:
        before = "name-anon-globals"  # the last of all
    else:
        before = "rpo-function-attrs"  # after inlining, and just before the vectorizer
    return ["-mllvm", f"-print-before={before}"]


def options_for_files(folder: str) -> list[str]:
    """Among the messages LLVM makes a system call for each word, which doubles the time."""
    return ["-mllvm", f"-ir-dump-directory={folder}"]


def colours() -> list[str]:
    """The compiler cannot see that its messages will go on to a terminal."""
    is_wanted = os.environ.get("TERM", "dumb") != "dumb" and not os.environ.get("NO_COLOR")
    return ["-fcolor-diagnostics"] if is_wanted and os.isatty(2) else []


def split(messages: bytes) -> tuple[bytes, bytes]:
    """The listing, which ends with the module's metadata, and the messages around it."""
    heading = messages.rfind(b"\n; ModuleID = ")
    start = messages.rfind(b"\n", 0, max(heading, 0)) + 1
    last_node = messages.rfind(b"\n!")
    if last_node < heading or _HEADING not in messages[start : max(heading, 0)]:
        return b"", messages
    end = messages.find(b"\n", last_node + 1) + 1 or len(messages)
    first = messages.index(b"\nsource_filename = ", heading)  # the comment before it is any bytes
    return messages[first:end], messages[:start] + messages[end:]


def show(messages: bytes | bytearray) -> None:
    if messages and sys.stderr:
        sys.stderr.buffer.write(messages)
        sys.stderr.flush()


def is_whole(listing: bytes) -> bool:
    """Of a file that is being written. Each node is mentioned before the line that defines it."""
    last = listing[listing.rfind(b"\n!") + 2 :].partition(b" ")[0]
    if not (last.isdigit() and listing.endswith(b"\n")):
        return False
    return b"!%d" % (int(last) + 1) not in listing


def has_vectors(listing: bytes | bytearray) -> bool:
    return bool(re.search(rb"<\d+ x ", listing))


def has_pragmas(listing: bytes) -> bool:
    """Those of loops, of which the optimizer warns if it cannot do as they ask."""
    asked = rb"(?:vectorize|interleave|distribute|unroll\w*)\.(?:enable|count|width|full)"
    return bool(re.search(rb'!"llvm\.loop\.%b"' % asked, listing))


def shows_work(command: Command, listing: bytes) -> bool:
    """Loading the engine takes longer than most sources take to compile, so the text is asked."""
    if has_vectors(listing):
        return True
    if not command.widens or b" = phi " not in listing:
        return False
    from lanefit.ir.skimming import has_loop

    functions = listing.decode(errors="replace").split("\ndefine ")
    without_calls = not command.asks_for_remarks("-Rpass-missed")
    return any(has_loop(each, without_calls=without_calls) for each in functions)


def stated_version(listing: bytes) -> int:
    """0 if it does not say. Apple's own numbers are a little below those of the LLVM within."""
    identity = listing.rpartition(b"\n!llvm.ident = ")[2] if b"\n!llvm.ident" in listing else b""
    number = identity.partition(_IDENTITY)[2].partition(b".")[0]
    return int(number) if number.isdigit() else 0
