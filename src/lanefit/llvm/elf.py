"""The little that lanefit reads from 64-bit little-endian ELF objects."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

_SYMBOL_TABLE, _GLOBAL = 2, 1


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


def _undefined_symbols(code: bytes) -> Iterator[str]:
    sections = _sections(code)
    for table in (section for section in sections if section.kind == _SYMBOL_TABLE):
        names = sections[table.link].start
        for name, info, section in struct.iter_unpack(
            "<IBxH16x", code[table.start : table.start + table.size]
        ):
            if not section and info >> 4 == _GLOBAL:
                yield code[names + name : code.index(0, names + name)].decode(errors="replace")


def unresolved_symbols(code: bytes, is_known: Callable[[str], bool]) -> list[str]:
    needed = (name for name in _undefined_symbols(code) if name != "_GLOBAL_OFFSET_TABLE_")
    return sorted(name for name in needed if not is_known(name))
