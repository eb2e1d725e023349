"""Refuses, quickly, input on which LLVM or lanefit would run out of memory, stack or time.

Each check starts with one fast scan that nearly every input passes.
"""

import math
import re
from itertools import accumulate

from lanefit.errors import PlacedError
from lanefit.llvm.raw import as_text, blanked, column_at, is_bitcode

MOST_LANES = 1 << 20
MOST_VECTOR_BITS = 1 << 26
MOST_NESTING = 128
_TOO_DEEP = f"the nesting is deeper than the limit of {MOST_NESTING} levels"

# Vectors that may be too large: those with many lanes, and those of long integers.
_LARGE = re.compile(r"<\s*(?:(\d{6,})\s*x\s*(\w+)|(\d+)\s*x\s*(i\d{3,}))")
_ARRAY_ACCESS = re.compile(r" (?:load|store) ((?:\[\d+ x )+<\d+)")
_LOCAL = r'%(?:[-\w$.]+|"[^"\n]*")'
_NAMED_STRUCT = re.compile(rf"\n({_LOCAL}) *= *type (.*)")
_HELD = re.compile(rf"({_LOCAL}) *[],}}]")  # not a typed pointer to it
_BRACKET = re.compile(r"[][(){}<>]")
_LONG_LINE = re.compile(rf"\n[^\n]{{{2 * MOST_NESTING},}}")
_STEPS = {**dict.fromkeys("[({<", 1), **dict.fromkeys("])}>", -1)}


class LimitError(PlacedError):
    """The input is not looked at any further."""


def check_source(data: bytes) -> None:
    """Comes before LLVM's parser, which stores every lane of a constant, and stops at a NUL."""
    text = as_text(data)
    if "\0" in (text.rstrip("\0") or text):
        message = "a NUL byte: the input is neither bitcode nor IR text in UTF-8"
        raise _placed(message, text, text.index("\0"))
    if found := _too_large(text) or _too_long_a_chain(text):
        raise _placed(found[0], text, found[1])


def check_nesting(data: bytes) -> None:
    text = as_text(data)
    if found := _too_deep(blanked(text)):
        raise _placed(found[0], text, found[1])


def check_canonical(text: str, data: bytes) -> None:
    """Checks what LLVM printed for `data`, in which nothing nests across lines."""
    for line in _LONG_LINE.findall(text):
        if sum(map(line.count, "[({<")) > MOST_NESTING and (found := _too_deep(blanked(line))):
            if not is_bitcode(data):
                check_nesting(data)
            raise LimitError(found[0], 0, 0)
    if is_bitcode(data) and (found := _too_large(text) or _too_long_a_chain(text)):
        raise LimitError(found[0], 0, 0)


def _too_large(text: str) -> tuple[str, int] | None:
    if not (_LARGE.search(text) or _ARRAY_ACCESS.search(text)):
        return None
    code = blanked(text)
    for match in _LARGE.finditer(code):
        count, element = match[1] or match[3], match[2] or match[4]
        bits = element[1:] if re.fullmatch(r"i\d+", element) else 64
        shown = f"<{count[:40]} x {element[:40]}>"
        if float(count) > MOST_LANES:
            return f"{shown} is over the limit of {MOST_LANES:,} lanes", match.start()
        if float(count) * float(bits) > MOST_VECTOR_BITS:
            return f"{shown} is over the limit of {MOST_VECTOR_BITS >> 23} MiB", match.start()
    for match in _ARRAY_ACCESS.finditer(code):
        if math.prod(map(float, re.findall(r"\d+", match[1]))) > MOST_LANES:
            message = f"this array of vectors, as one value, is over the limit of {MOST_LANES:,}"
            return f"{message} lanes", match.start(1)
    return None


def _too_long_a_chain(text: str) -> tuple[str, int] | None:
    """Of named structs, each inside the next. LLVM's parser takes quadratic time over one."""
    if text.count("type") <= MOST_NESTING:
        return None
    definitions = {match[1]: match for match in _NAMED_STRUCT.finditer(f"\n{text}")}
    holders: dict[str, list[str]] = {}
    for name, match in definitions.items():
        for held in _HELD.findall(match[2]):
            holders.setdefault(held, []).append(name)
    level = {name for name, match in definitions.items() if not _HELD.search(match[2])}
    for _ in range(MOST_NESTING):  # from the innermost structs outward
        level = {holder for name in level for holder in holders.get(name, ())}
    return (_TOO_DEEP, min(definitions[name].start() for name in level)) if level else None


def _too_deep(code: str) -> tuple[str, int] | None:
    if max(accumulate(map(_STEPS.__getitem__, _BRACKET.findall(code))), default=0) <= MOST_NESTING:
        return None
    depths = accumulate(_STEPS.get(character, 0) for character in code)
    offset = next(n for n, depth in enumerate(depths) if depth > MOST_NESTING)
    return _TOO_DEEP, offset


def _placed(message: str, text: str, offset: int) -> LimitError:
    return LimitError(message, text.count("\n", 0, offset) + 1, column_at(text, offset))
