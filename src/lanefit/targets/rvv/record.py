"""RISC-V with the vector extension. One instruction works on a group of up to eight registers."""

from dataclasses import replace
from functools import cache

from lanefit.ir import portable, traits
from lanefit.ir.types import f32, f64, half, i1, i8, i16, i32, i64
from lanefit.llvm import client
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import ELEMENTS, INTEGERS, Target
from lanefit.targets.timings import counted

TRIPLE = "riscv64-unknown-linux-gnu"
ARCHITECTURES = ("riscv64", "riscv32")
_LENGTHS = (128, 256, 512, 1024)  # longer registers are used as if they had 1,024 bits
# LLVM aborts if it is asked about these without `v`.
_REFINEMENTS = ("zvfh", "zvkb", *(f"zvl{bits}b" for bits in _LENGTHS))

_SHUFFLES = ShuffleCosts(
    in_block={8: 3},  # a gather, and the load of its indices
    across_blocks={8: 3},
    two_sources={8: 7},
    blend={8: 2},
    window={8: 2},
    butterflies=tuple(Butterfly(kind, bits) for kind in ("unzip", "zip") for bits in (8, 16, 32)),
    interleaved_accesses=8,
    part_for_store=3,
    load=1,
    insert=3,
)


@cache
def with_registers(bits: int, *, has_halves: bool) -> Target:
    half_arithmetic = traits.GENERIC_LANEWISE - traits.LIBRARY_MATH if has_halves else ()
    return Target("rvv", family="rvv", triple=TRIPLE).extend(
        "rvv",
        register_bits=bits,
        register_group=8,
        smallest_register_bits=64,
        registers=32,
        spare_registers=8,  # the mask takes v0, and with it one group
        slice_registers=8,
        longest_straight_code=320,
        timings=counted(r"call", r"v?f?(div|rem)"),
        elements=ELEMENTS | {half} if has_halves else ELEMENTS,
        mask_registers=True,
        masked_tails=True,
        shifts_words_apart=True,
        lookup_lanes={8: min(256, bits), 16: bits // 4, 32: bits // 8, 64: bits // 16},
        lookup_step=bits // 8,
        shuffles=_SHUFFLES,
        lacks=dict.fromkeys(traits.LIBRARY_MATH, (f32, f64)),
        native={
            **dict.fromkeys((*half_arithmetic, *traits.READS, *traits.WRITES), (half,)),
            **dict.fromkeys((portable.UMULH, portable.SMULH, portable.AVERAGE), INTEGERS),
            portable.SATURATED_MULH: (i8, i16, i32),
            portable.COUNT_TRUE: (i1,),
            **{f"{portable.NARROW}:{kind}": (i16, i32, i64) for kind in ("ss", "su", "uu")},
        },
    )


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    if not client.implied_features(triple, cpu, features, ("v",)):
        return None
    enabled = client.implied_features(triple, cpu, features, _REFINEMENTS)
    bits = max((bits for bits in _LENGTHS if f"zvl{bits}b" in enabled), default=_LENGTHS[0])
    return replace(with_registers(bits, has_halves="zvfh" in enabled), extensions=enabled)


TARGETS = (
    replace(
        with_registers(128, has_halves=False),
        features="+m,+a,+f,+d,+c,+v",
        summary="RISC-V V with registers of at least 128 bits",
    ),
)
