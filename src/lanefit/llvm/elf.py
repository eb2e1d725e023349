"""The little that lanefit reads from 64-bit little-endian ELF objects."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_SYMBOL_TABLE, _GLOBAL, _WEAK = 2, 1, 2


class _Section(NamedTuple):
    kind: int
    flags: int
    start: int
    size: int
    link: int


def _sections(code: bytes) -> list[_Section]:
    if not code.startswith(b"\x7fELF\x02\x01"):
        return []
    start, size, count = struct.unpack_from("<Q10xHH", code, 0x28)
    return [
        _Section(*struct.unpack_from("<4xIQ8xQQI", code, start + n * size)) for n in range(count)
    ]


def undefined_symbols(code: bytes) -> Iterator[tuple[str, bool]]:
    """The names that an object needs from outside, and whether each is weak."""
    sections = _sections(code)
    for table in (section for section in sections if section.kind == _SYMBOL_TABLE):
        names = sections[table.link].start
        for start, info, section in struct.iter_unpack(
            "<IBxH16x", code[table.start : table.start + table.size]
        ):
            if not section and info >> 4 in (_GLOBAL, _WEAK):
                name = code[names + start : code.index(0, names + start)].decode(errors="replace")
                if name != "_GLOBAL_OFFSET_TABLE_":
                    yield name, info >> 4 == _WEAK
