"""What the arithmetic instructions compute, after AMD's instruction set manuals.

Vector values are uint64 arrays with one item a lane; the writer of a result cuts it to size.
"""

import operator

import numpy as np

U64 = np.uint64
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
COMPARISONS["lg"] = operator.ne


def signed(x, bits=32):
    if isinstance(x, int):
        return (x & (1 << bits) - 1 ^ 1 << bits - 1) - (1 << bits - 1)
    return (x << U64(64 - bits)).astype(np.int64) >> 64 - bits


def _floats(function):
    """Through doubles, which round a sum or a product of two floats as a float unit would."""

    def on_bits(*operands):
        values = (each.astype(np.uint32).view(np.float32).astype(np.float64) for each in operands)
        return function(*values).astype(np.float32).view(np.uint32)

    return on_bits


def _fused(x, y, z):
    """The sum is rounded to odd, so that rounding it again to a float is exact."""
    product = x * y
    total = product + z
    late = total - product
    error = (product - (total - late)) + (z - late)
    inexact_even = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(inexact_even, np.nextafter(total, np.copysign(np.inf, error)), total)


def _to_float(x):
    return x.astype(np.float32).view(np.uint32)


def _permute_bytes(high, low, selectors):
    both, result = high << 32 | low, 0
    for byte in range(4):
        pick = selectors >> 8 * byte & 0xFF
        sign = (both >> (pick & 3) * 16 + 15 & 1) * 0xFF
        choices = [both >> (pick & 7) * 8 & 0xFF, sign, U64(0)]
        result |= np.select([pick < 8, pick < 12, pick == 12], choices, U64(0xFF)) << 8 * byte
    return result


def _low_bits(count):
    return (U64(1) << (count & 31)) - 1


VECTOR = {
    "mov_b32": lambda x: x,
    "mov_b64": lambda x: x,
    "mov_b16": lambda x: x,
    "accvgpr_read_b32": lambda x: x,
    "accvgpr_write_b32": lambda x: x,
    "accvgpr_mov_b32": lambda x: x,
    "not_b32": operator.invert,
    "not_b16": operator.invert,
    "xnor_b32": lambda x, y: ~(x ^ y),
    "add3_u32": lambda x, y, z: x + y + z,
    "or3_b32": lambda x, y, z: x | y | z,
    "xor3_b32": lambda x, y, z: x ^ y ^ z,
    "and_or_b32": lambda x, y, z: x & y | z,
    "xad_u32": lambda x, y, z: (x ^ y) + z,
    "bfi_b32": lambda mask, x, y: mask & x | ~mask & y,
    "bfe_u32": lambda x, start, count: x >> (start & 31) & _low_bits(count),
    "lshl_add_u32": lambda x, shift, y: (x << (shift & 31)) + y,
    "lshl_add_u64": lambda x, shift, y: (x << (shift & 7)) + y,
    "add_lshl_u32": lambda x, y, shift: x + y << (shift & 31),
    "lshl_or_b32": lambda x, shift, y: x << (shift & 31) | y,
    "alignbit_b32": lambda high, low, shift: (high << 32 | low) >> (shift & 31),
    "alignbyte_b32": lambda high, low, shift: (high << 32 | low) >> (shift & 3) * 8,
    "perm_b32": _permute_bytes,
    "pack_b32_f16": lambda low, high: low | high << 16,
    "mul_hi_u32": lambda x, y: x * y >> 32,
    "mul_u32_u24": lambda x, y: (x & 0xFFFFFF) * (y & 0xFFFFFF),
    "mad_u32_u24": lambda x, y, z: (x & 0xFFFFFF) * (y & 0xFFFFFF) + z,
    "mul_i32_i24": lambda x, y: signed(x, 24) * signed(y, 24),
    "mad_u16": lambda x, y, z: x * y + z,
    "mad_legacy_u16": lambda x, y, z: x * y + z,
    "min_u32": np.minimum,
    "max_u32": np.maximum,
    "min_i32": lambda x, y: np.minimum(signed(x), signed(y)),
    "max_i32": lambda x, y: np.maximum(signed(x), signed(y)),
    "ashrrev_i32": lambda shift, x: signed(x) >> (shift & 31).astype(np.int64),
    "cvt_f32_u32": _to_float,
    "cvt_f32_ubyte0": lambda x: _to_float(x & 0xFF),
    "add_f32": _floats(operator.add),
    "sub_f32": _floats(operator.sub),
    "subrev_f32": _floats(lambda x, y: y - x),
    "mul_f32": _floats(operator.mul),
    "fma_f32": _floats(_fused),
    "fmac_f32": _floats(_fused),  # its third operand is its destination
}
for _bits in (16, 32, 64):
    VECTOR |= {
        f"add_u{_bits}": operator.add,
        f"sub_u{_bits}": operator.sub,
        f"sub_i{_bits}": operator.sub,
        f"subrev_u{_bits}": lambda x, y: y - x,
        f"mul_lo_u{_bits}": operator.mul,
        f"and_b{_bits}": operator.and_,
        f"or_b{_bits}": operator.or_,
        f"xor_b{_bits}": operator.xor,
        f"lshlrev_b{_bits}": lambda shift, x, bits=_bits: x << (shift & bits - 1),
        f"lshrrev_b{_bits}": lambda shift, x, bits=_bits: x >> (shift & bits - 1),
    }

# Bit 32 of each result is the carry or the borrow.
WITH_CARRY = {
    "add_co_u32": operator.add,
    "addc_co_u32": lambda x, y, carry: x + y + carry,
    "sub_co_u32": operator.sub,
    "subrev_co_u32": lambda x, y: y - x,
    "subb_co_u32": lambda x, y, borrow: x - y - borrow,
    "subbrev_co_u32": lambda x, y, borrow: y - x - borrow,
}

# These set SCC to whether the result is not zero. They are given the width first.
SCALAR_LOGIC = {
    "and": lambda _, x, y: x & y,
    "or": lambda _, x, y: x | y,
    "xor": lambda _, x, y: x ^ y,
    "xnor": lambda _, x, y: ~(x ^ y),
    "andn2": lambda _, x, y: x & ~y,
    "orn2": lambda _, x, y: x | ~y,
    "not": lambda _, x: ~x,
    "lshl": lambda bits, x, shift: x << (shift & bits - 1),
    "lshr": lambda bits, x, shift: x >> (shift & bits - 1),
    "ashr": lambda bits, x, shift: signed(x, bits) >> (shift & bits - 1),
    "bfe": lambda bits, x, field: x >> (field & bits - 1) & (1 << (field >> 16 & 127)) - 1,
}


def _overflowing(total):
    return total, total != signed(total)


def _carrying(total):
    return total, not 0 <= total < 1 << 32


# From the operands and SCC to the result and SCC.
SCALAR = {
    "add_u32": lambda x, y, _: _carrying(x + y),
    "addc_u32": lambda x, y, scc: _carrying(x + y + scc),
    "sub_u32": lambda x, y, _: _carrying(x - y),
    "subb_u32": lambda x, y, scc: _carrying(x - y - scc),
    "add_i32": lambda x, y, _: _overflowing(signed(x) + signed(y)),
    "sub_i32": lambda x, y, _: _overflowing(signed(x) - signed(y)),
    "addk_i32": lambda x, y, _: _overflowing(signed(x) + signed(y, 16)),
    "mulk_i32": lambda x, y, scc: (x * signed(y, 16), scc),
    "mul_i32": lambda x, y, scc: (x * y, scc),
    "mul_hi_u32": lambda x, y, scc: (x * y >> 32, scc),
    "max_i32": lambda x, y, _: (max(x, y, key=signed), signed(x) > signed(y)),
    "min_i32": lambda x, y, _: (min(x, y, key=signed), signed(x) < signed(y)),
    "min_u32": lambda x, y, _: (min(x, y), x < y),
    "mov_b32": lambda x, scc: (x, scc),
    "mov_b64": lambda x, scc: (x, scc),
    "movk_i32": lambda x, scc: (signed(x, 16), scc),
    "brev_b32": lambda x, scc: (int(f"{x:032b}"[::-1], 2), scc),
    "cselect_b32": lambda x, y, scc: (x if scc else y, scc),
    "cselect_b64": lambda x, y, scc: (x if scc else y, scc),
    "pack_ll_b32_b16": lambda x, y, scc: (x & 0xFFFF | y << 16, scc),
}
