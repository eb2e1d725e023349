"""The size of object code, and the spills in assembly text."""

import re
import struct
from collections.abc import Iterator

_SPILL = re.compile(rb"\d+-byte (?:Folded )?(?:Spill|Reload)")
_PROGRAM_BITS, _LOADED = 1, 2
_WASM_CODE, _WASM_DATA = 10, 11


def spills(assembly: bytes) -> int:
    """LLVM marks them with comments."""
    return len(_SPILL.findall(assembly))


def size(code: bytes) -> int:
    """The bytes of code and data, without unwind tables and debug information."""
    return sum(_wasm_sizes(code) if code.startswith(b"\0asm") else _elf_sizes(code))


def _elf_sizes(code: bytes) -> Iterator[int]:
    header, entry = ("<40xQ10xHHH", "<IIQ8xQQ") if code[4] == 2 else ("<32xI10xHHH", "<III4xII")
    start, stride, count, names = struct.unpack_from(header, code)
    sections = [struct.unpack_from(entry, code, start + n * stride) for n in range(count)]
    for name, kind, flags, _, length in sections:
        unwinds = code.startswith(b".eh_frame", sections[names][3] + name)
        if kind == _PROGRAM_BITS and flags & _LOADED and not unwinds:
            yield length


def _wasm_sizes(code: bytes) -> Iterator[int]:
    at = 8
    while at < len(code):
        kind, length, shift = code[at], 0, 0
        while True:  # seven bits a byte, lowest first
            at += 1
            length, shift = length | (code[at] & 0x7F) << shift, shift + 7
            if code[at] < 0x80:
                break
        at += 1 + length
        if kind in (_WASM_CODE, _WASM_DATA):
            yield length
