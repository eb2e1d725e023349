"""What the arithmetic instructions compute, after AMD's instruction set manuals.

Vector values are uint64 arrays with one item a lane; the writer of a result cuts it to size.
"""

import ctypes
import operator

import numpy as np

U64 = np.uint64
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
COMPARISONS["lg"] = operator.ne
_FMA = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL(None)))


def signed(x, bits=32):
    if isinstance(x, int):
        return (x & (1 << bits) - 1 ^ 1 << bits - 1) - (1 << bits - 1)
    return (x << U64(64 - bits)).astype(np.int64) >> 64 - bits


def real(x, bits=32):
    return x.astype(f"u{bits // 8}").view(f"f{bits // 8}").astype(np.float64)


def _to_float(x, bits=32):
    return x.astype(f"f{bits // 8}").view(f"u{bits // 8}")


def _floats(function, bits=32):
    """Through doubles, which round a sum or a product of two floats as a float unit would."""
    return lambda *operands: _to_float(function(*(real(each, bits) for each in operands)), bits)


def _to_integer(x, low, high):
    return np.clip(np.nan_to_num(np.trunc(x)), low, high).astype(np.int64)


def _lanes_below(mask, total, first):
    below = np.clip(np.arange(len(mask)) - first, 0, 32).astype(U64)
    return np.bitwise_count(mask & (U64(1) << below) - 1) + total


def _fused(x, y, z):
    """The sum is rounded to odd, so that rounding it again to a float is exact."""
    product = x * y
    total = product + z
    late = total - product
    error = (product - (total - late)) + (z - late)
    inexact_even = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(inexact_even, np.nextafter(total, np.copysign(np.inf, error)), total)


def _unfused(x, y, z):
    return (x * y).astype(np.float32) + z


def _permute_bytes(high, low, selectors):
    both, result = high << 32 | low, 0
    for byte in range(4):
        pick = selectors >> 8 * byte & 0xFF
        sign = (both >> (pick & 3) * 16 + 15 & 1) * 0xFF
        choices = [both >> (pick & 7) * 8 & 0xFF, sign, U64(0)]
        result |= np.select([pick < 8, pick < 12, pick == 12], choices, U64(0xFF)) << 8 * byte
    return result


def by_truth_table(table, x, y, z):
    result = np.zeros_like(x)
    for row in range(8):
        if table >> row & 1:
            result |= (x if row & 4 else ~x) & (y if row & 2 else ~y) & (z if row & 1 else ~z)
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
    "cvt_f32_i32": lambda x: _to_float(signed(x)),
    "cvt_f64_u32": lambda x: _to_float(x, 64),
    "cvt_f64_i32": lambda x: _to_float(signed(x), 64),
    "cvt_u32_f32": lambda x: _to_integer(real(x), 0, (1 << 32) - 1),
    "fmamk_f32": _floats(_fused),
    **dict.fromkeys(("madmk_f32", "mac_f32", "mad_f32"), _floats(_unfused)),
    "fmaak_f32": _floats(_fused),
    "cvt_f16_f32": lambda x: _to_float(real(x), 16),
    "cvt_i32_f64": lambda x: _to_integer(real(x, 64), -(1 << 31), (1 << 31) - 1),
    "cvt_u32_f64": lambda x: _to_integer(real(x, 64), 0, (1 << 32) - 1),
    "frexp_exp_i32_f32": lambda x: np.frexp(real(x))[1],
    "frexp_mant_f32": _floats(lambda x: np.frexp(x)[0]),
    "exp_f32": _floats(np.exp2),
    "max3_f32": _floats(lambda x, y, z: np.fmax(np.fmax(x, y), z)),
    "bfrev_b32": np.vectorize(lambda x: int(f"{x:032b}"[::-1], 2), otypes=[U64]),
    "mbcnt_lo_u32_b32": lambda mask, total: _lanes_below(mask, total, 0),
    "mbcnt_hi_u32_b32": lambda mask, total: _lanes_below(mask, total, 32),
    # The steps of a division, for operands that are far from overflow and so need no scaling.
    "div_fmas_f64": _floats(np.vectorize(_FMA), 64),
    "div_fixup_f64": lambda quotient, divisor, dividend: quotient,
}
for _bits in (16, 32, 64):
    _ON_FLOATS = {
        "add": operator.add,
        "sub": operator.sub,
        "subrev": lambda x, y: y - x,
        "mul": operator.mul,
        "max": np.fmax,
        "floor": np.floor,
        "trunc": np.trunc,
        "rcp": np.reciprocal,
        # The third operand of fmac is its destination.
        **dict.fromkeys(("fma", "fmac"), np.vectorize(_FMA) if _bits == 64 else _fused),
    }
    VECTOR |= {f"{name}_f{_bits}": _floats(each, _bits) for name, each in _ON_FLOATS.items()}
    VECTOR |= {
        f"ldexp_f{_bits}": lambda x, n, b=_bits: _to_float(np.ldexp(real(x, b), signed(n)), b),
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

# From what memory held and the operands to what it holds then.
ATOMIC = {"add": operator.add, "add_u32": operator.add, "add_f32": VECTOR["add_f32"]}
ATOMIC |= dict.fromkeys(
    ("cmpswap", "cmpswap_b32"), lambda old, new, x: np.where(old == x, new, old)
)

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
    "bcnt1": lambda _, x: x.bit_count(),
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
    "add_u64": lambda x, y, scc: (x + y, scc),
    "sub_u64": lambda x, y, scc: (x - y, scc),
    "mul_u64": lambda x, y, scc: (x * y, scc),
    "ff1_i32_b32": lambda x, scc: ((x & -x).bit_length() - 1, scc),
    "ff1_i32_b64": lambda x, scc: ((x & -x).bit_length() - 1, scc),
    "sext_i32_i16": lambda x, scc: (signed(x, 16), scc),
    **{f"lshl{n}_add_u32": lambda x, y, _, n=n: _carrying((x << n) + y) for n in range(1, 5)},
    "mov_b32": lambda x, scc: (x, scc),
    "mov_b64": lambda x, scc: (x, scc),
    "movk_i32": lambda x, scc: (signed(x, 16), scc),
    "brev_b32": lambda x, scc: (int(f"{x:032b}"[::-1], 2), scc),
    "cselect_b32": lambda x, y, scc: (x if scc else y, scc),
    "cselect_b64": lambda x, y, scc: (x if scc else y, scc),
    "pack_ll_b32_b16": lambda x, y, scc: (x & 0xFFFF | y << 16, scc),
}
