"""AArch64 with Advanced SIMD."""

from dataclasses import replace
from functools import cache

from lanefit.ir import opcodes, portable, traits
from lanefit.ir.types import bfloat, f32, f64, half, i1, i8, i16, i32, i64
from lanefit.llvm import client
from lanefit.targets.neon.tuning import TIMINGS, tuned
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import ELEMENTS, INTEGERS, RARELY_NATIVE, Target

TRIPLE = "aarch64-unknown-linux-gnu"
ARCHITECTURES = ("aarch64", "arm64", "arm64e")
FEATURES = ("neon", "dotprod", "i8mm", "fullfp16", "bf16", "sve")

_SHUFFLES = ShuffleCosts(
    in_block={8: 1.1},
    across_blocks={8: 1.1},
    two_sources={64: 1, 8: 1.6},  # tbl wants its registers next to each other
    blend={8: 1.2},
    window={8: 1},
    butterflies=tuple(
        Butterfly(kind, bits) for kind in ("unzip", "zip", "transpose") for bits in (8, 16, 32, 64)
    ),
    table_registers=4,
    table=2.2,
    interleaved_accesses=4,
    free_lane_splats=True,
)
_SMALL = (i8, i16, i32)

_NEON = Target("neon", family="neon", triple=TRIPLE).extend(
    "neon",
    registers=32,
    spare_registers=3,
    slice_registers=8,
    gathers_by_scalars=True,
    stages_accesses=True,
    splits_channels=True,
    widest_saturating=64,
    longest_straight_code=320,
    longest_unrolled_body=320,
    smallest_register_bits=64,
    elements=ELEMENTS | {half},
    extending_loads=False,
    lookup_lanes={8: 256},
    lookup_step=64,
    shuffles=_SHUFFLES,
    timings=TIMINGS,
    lacks={**RARELY_NATIVE, "mul": (i64,)},
    native={
        "fpext": (half,),
        portable.MASK_BITS: (i1,),
        f"{portable.NARROW}:{portable.SHIFTED}": (i16, i32, i64),
        f"{portable.NARROW}:{portable.WRAPPING}": (i16, i32, i64),
        **dict.fromkeys((portable.UMULH, portable.SMULH, *portable.AVERAGES), _SMALL),
        **dict.fromkeys((portable.ABSOLUTE_DIFFERENCE, portable.SIGNED_DIFFERENCE), _SMALL),
        portable.HALVING_SUBTRACT: _SMALL,
        portable.SATURATED_MULH: (i16, i32),
        **{f"{portable.NARROW}:{kind}": (i16, i32, i64) for kind in ("ss", "su", "uu")},
        f"{portable.ACCUMULATE}:us": (i8,),
        **{
            f"{portable.ACCUMULATE}:{kind}": (i8, i16)
            for kind in ("ss", "uu", portable.DIFFERENCES)
        },
    },
)

# NEON's registers are the first 128 bits of SVE's, so LLVM uses these on them at any length.
_SVE = {
    **dict.fromkeys((*opcodes.DIVISIONS, "mul"), (i32, i64)),
    **dict.fromkeys((traits.MASKED_LOAD, traits.MASKED_STORE), (*INTEGERS, half, f32, f64)),
}


@cache
def with_features(enabled: frozenset[str]) -> Target:
    if "neon" not in enabled:
        return Target("aarch64", triple=TRIPLE, fuses_loops=False)
    half_arithmetic = traits.GENERIC_LANEWISE - traits.LIBRARY_MATH if "fullfp16" in enabled else ()
    target = _NEON.extend(
        "neon", extensions=enabled, native=dict.fromkeys(half_arithmetic, (half,))
    )
    if "bf16" in enabled:
        elements = target.elements | {bfloat}
        target = target.extend("neon", elements=elements, native={"fpext": (bfloat,)})
    return target.extend("sve", native=_SVE, stages_accesses=False) if "sve" in enabled else target


def for_machine(triple: str, cpu: str, features: str) -> Target:
    target = with_features(client.implied_features(triple, cpu, features, FEATURES))
    if client.implied_features(triple, cpu, features, ("strict-align",)):
        target = replace(target, fuses_loops=False)  # LLVM would load each vector byte by byte
    return tuned(target, cpu) if target.family else target


TARGETS = (
    replace(with_features(frozenset({"neon"})), features="+neon", summary="AArch64"),
    replace(
        with_features(frozenset({"neon", "fullfp16", "sve"})),
        features="+neon,+sve",
        summary="AArch64 with SVE of any length",
    ),
)
