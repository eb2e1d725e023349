"""WebAssembly with SIMD128. The costs are those of the x86 and Arm code that engines make of it."""

from lanefit.ir import portable
from lanefit.ir.types import f32, f64, i1, i8, i16, i32, i64
from lanefit.llvm import client
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import RARELY_NATIVE, Target
from lanefit.targets.timings import counted

TRIPLE = "wasm32-unknown-unknown"
ARCHITECTURES = ("wasm32", "wasm64")
# LLVM does these a lane at a time, most of them by a call.
FLOATS_BY_LANES = [
    f"llvm.{name}"
    for name in "minnum maxnum minimumnum maximumnum round lround llround lrint llrint".split()
]

_SHUFFLES = ShuffleCosts(
    in_block={8: 1},
    across_blocks={8: 1},
    two_sources={8: 3},
    blend={8: 3},
    window={8: 1},
    butterflies=(*(Butterfly("zip", bits) for bits in (8, 16, 32, 64)), Butterfly("unzip", 32)),
    load=1.2,  # an engine adds the base of memory to each address
    insert=2.5,
)

WASM = Target("wasm", "WebAssembly SIMD128", TRIPLE, features="+simd128", family="wasm").extend(
    "wasm",
    shuffles=_SHUFFLES,
    parallel_chains=8,
    strict_floats=False,
    multiplies_halves=True,
    gathers_by_scalars=True,
    stages_accesses=True,
    longest_straight_code=160,
    timings=counted(r"call", r".*\.(div|rem)", free=r"local\.|end_"),
    packs_to_truncate=True,
    widest_saturating=16,
    lookup_lanes={8: 256},
    lacks={
        **RARELY_NATIVE,
        **dict.fromkeys(("llvm.fma", *FLOATS_BY_LANES), (f32, f64)),
        "llvm.cttz": (i16, i32),
        **dict.fromkeys(("llvm.sshl.sat", "llvm.ushl.sat", "llvm.fshl", "llvm.fshr"), (i8, i16)),
        **dict.fromkeys(("llvm.umin", "llvm.umax", "llvm.uadd.sat", "llvm.usub.sat"), (i64,)),
        "llvm.ctlz": (i16,),
        "sitofp": (i64,),
        "fptoui": (f64,),
    },
    native={
        portable.AVERAGE: (i8, i16),
        portable.ABSOLUTE_DIFFERENCE: (i8, i16),
        portable.COUNT_TRUE: (i1,),
        **dict.fromkeys((portable.UMULH, portable.SMULH), (i16, i32)),
        **{f"{portable.NARROW}:{kind}": (i16, i32) for kind in ("ss", "su")},
        f"{portable.DOT}:ss": (i16,),
        **{f"{portable.ACCUMULATE}:{kind}": (i8,) for kind in ("us", "uu", portable.DIFFERENCES)},
        f"{portable.ACCUMULATE}:ss": (i8, i16),
    },
)
TARGETS = (WASM,)


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    return WASM if client.implied_features(triple, cpu, features, ("simd128",)) else None
