"""32-bit Arm with NEON. Its vector unit has no doubles, and flushes denormal floats to zero."""

from lanefit.ir import portable, traits
from lanefit.ir.types import f32, f64, i1, i8, i16, i32, i64, vector
from lanefit.llvm import client
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import ELEMENTS, RARELY_NATIVE, Target
from lanefit.targets.timings import counted

TRIPLE = "armv7a-unknown-linux-gnueabihf"
_VERSIONS = ("7", "7a", "7ve", "7l", "7hl", "7s", "7k", "7neon", "8", "8a", "8l", "8r", "9a")
ARCHITECTURES = (
    "arm",
    "thumb",
    *(f"{state}v{version}" for state in ("arm", "thumb") for version in _VERSIONS),
    *(f"{state}v8.{minor}a" for state in ("arm", "thumb") for minor in range(1, 10)),
)

# The operations that read or make a denormal as zero, when the vector unit does them.
FLUSHING = frozenset(
    {"fadd", "fsub", "fmul", "fcmp", "llvm.fma", "llvm.fmuladd", "llvm.floor", "llvm.ceil"}
    | traits.FLOAT_EXTREMES
    | {op for op in traits.REDUCTIONS if ".reduce.f" in op}
)
_SMALL = (i8, i16, i32)
_SHUFFLES = ShuffleCosts(
    in_block={32: 1.5, 8: 2.2},  # vtbl makes half a register at a time
    across_blocks={32: 1.5, 8: 2.2},
    two_sources={64: 1, 32: 3, 8: 4},
    blend={8: 1.2},
    window={8: 1},
    butterflies=tuple(
        Butterfly(kind, bits) for kind in ("unzip", "zip", "transpose") for bits in (8, 16, 32, 64)
    ),
    interleaved_accesses=4,
    widest_interleaved=32,
)

ARM32 = Target("arm32", "32-bit Arm with NEON", TRIPLE, features="+neon", family="arm32").extend(
    "arm32",
    smallest_register_bits=64,
    spare_registers=2,
    elements=ELEMENTS - {f64},
    extending_loads=False,
    gathers_by_scalars=True,
    stages_accesses=True,
    splits_channels=True,
    longest_straight_code=160,
    timings=counted(r"blx?\s", r"[suv]div"),
    miscompiled=dict.fromkeys(FLUSHING, vector(1, f32)),
    lookup_lanes={8: 128},
    shuffles=_SHUFFLES,
    lacks={
        **RARELY_NATIVE,
        **dict.fromkeys((*FLUSHING, "fdiv", "llvm.sqrt"), (f32,)),
        **dict.fromkeys(("mul", "sitofp", "uitofp"), (i64,)),
    },
    native={
        portable.MASK_BITS: (i1,),
        f"{portable.NARROW}:{portable.SHIFTED}": (i16, i32, i64),
        f"{portable.NARROW}:{portable.WRAPPING}": (i16, i32, i64),
        **dict.fromkeys((portable.UMULH, portable.SMULH, *portable.AVERAGES), _SMALL),
        **dict.fromkeys((portable.ABSOLUTE_DIFFERENCE, portable.SIGNED_DIFFERENCE), _SMALL),
        portable.SATURATED_MULH: (i16, i32),
        **{f"{portable.NARROW}:{kind}": (i16, i32, i64) for kind in ("ss", "su", "uu")},
        f"{portable.ACCUMULATE}:us": (i8,),
        **{
            f"{portable.ACCUMULATE}:{kind}": (i8, i16)
            for kind in ("ss", "uu", portable.DIFFERENCES)
        },
    },
)
MAY_FLUSH = ARM32.extend("arm32", native=dict.fromkeys(FLUSHING, (f32,)))
TARGETS = (ARM32,)


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    has_neon = client.implied_features(triple, cpu, features, ("neon",))
    return ARM32 if has_neon else None
