"""The input as it was given, before LLVM has read it."""

import re

_STRING_OR_COMMENT = re.compile(r'"[^"]*"|;[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


def is_bitcode(data: bytes) -> bool:
    return data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b"))  # bare, or in Apple's wrapper


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def blanked(text: str) -> str:
    """The text with spaces for its comments and `_` within its strings. Offsets stay the same."""

    def blank(match: re.Match[str]) -> str:
        size = len(match[0])
        return f'"{"_" * (size - 2)}"' if match[0][0] == '"' else " " * size

    return _STRING_OR_COMMENT.sub(blank, text)


def column_at(text: str, offset: int) -> int:
    """Counted from 1 and in bytes, as LLVM and clang count."""
    return len(text[text.rfind("\n", 0, offset) + 1 : offset].encode()) + 1
