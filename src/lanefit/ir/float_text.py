"""Float constants as LLVM spells them, exact to the bit."""

import struct

from lanefit.ir.types import Type, f32, f64

_PREFIXES = {"half": "H", "bfloat": "R", "x86_fp80": "K", "fp128": "L", "ppc_fp128": "M"}
_SINGLE_EXPONENT, _DOUBLE_EXPONENT = 0xFF << 23, 0x7FF << 52
_EXTRA_FRACTION_BITS = 52 - 23


def read_float(text: str, type_: Type) -> int:
    if prefix := _PREFIXES.get(type_.text):
        return _swap_words(int(text[3:], 16), prefix)
    double = int(text, 16) if text.startswith("0x") else _recast(float(text), "d", "Q")
    if type_ is f64:
        return double
    if double & _DOUBLE_EXPONENT == _DOUBLE_EXPONENT:  # a conversion would quiet a signalling NaN
        return double >> 63 << 31 | _SINGLE_EXPONENT | double >> _EXTRA_FRACTION_BITS & 0x7FFFFF
    return _recast(struct.unpack("d", struct.pack("Q", double))[0], "f", "I")


def write_float(bits: int, type_: Type) -> str:
    if prefix := _PREFIXES.get(type_.text):
        return f"0x{prefix}{_swap_words(bits, prefix):0{type_.bits // 4}X}"
    if type_ is f32:  # written as the double of the same value
        if bits & _SINGLE_EXPONENT == _SINGLE_EXPONENT:
            bits = bits >> 31 << 63 | _DOUBLE_EXPONENT | (bits & 0x7FFFFF) << _EXTRA_FRACTION_BITS
        else:
            bits = _recast(struct.unpack("f", struct.pack("I", bits))[0], "d", "Q")
    return f"0x{bits:016X}"


def _recast(value: float, source: str, result: str) -> int:
    return int(struct.unpack(result, struct.pack(source, value))[0])


def _swap_words(bits: int, prefix: str) -> int:
    """The 128-bit formats are written low word first."""
    return bits >> 64 | (bits & (1 << 64) - 1) << 64 if prefix in "LM" else bits
