"""x86, from SSE2 to AVX-512. Each extension is a list of what it adds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from lanefit.ir import portable, traits
from lanefit.ir.types import f32, f64, half, i1, i8, i16, i32, i64, vector
from lanefit.llvm import client
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import ELEMENTS, INTEGERS, RARELY_NATIVE, SATURATING_CASTS, Target
from lanefit.targets.x86.tuning import TIMINGS, tuned

TRIPLE = "x86_64-unknown-linux-gnu"
ARCHITECTURES = ("x86_64", "amd64", "x86_64h", "i386", "i486", "i586", "i686")

_UNPACKS = (
    *(Butterfly("zip", bits, 128) for bits in (8, 16, 32, 64)),
    Butterfly("unzip", 32, 128),
)
_SSE2_SHUFFLES = ShuffleCosts(
    block_bits=128,
    in_block={32: 1, 16: 2.5, 8: 6},
    across_blocks={},
    two_sources={64: 1, 32: 2},
    blend={8: 3},
    window={8: 3},
    butterflies=_UNPACKS,
)
_SSE4_SHUFFLES = replace(_SSE2_SHUFFLES, in_block={8: 1}, blend={16: 0.7, 8: 1}, window={8: 1})
_AVX2_SHUFFLES = replace(
    _SSE4_SHUFFLES,
    load=0.75,  # a wide window often straddles two cache lines
    across_blocks={128: 1, 32: 1.25, 8: 4.3},  # Zen 2 and 3 move whole blocks fastest
    two_sources={128: 1.3},
    join_load=0.3,
    window={8: 2.3},
    butterflies=(*_UNPACKS, Butterfly("zip", 128)),
)
_AVX512_SHUFFLES = replace(
    _AVX2_SHUFFLES,
    across_blocks={16: 1.2, 8: 4},
    two_sources={16: 1.3},
    window={32: 1.2, 8: 2.2},
    butterflies=(*_UNPACKS, Butterfly("unzip", 128), Butterfly("zip", 256)),
)
_VBMI_SHUFFLES = replace(_AVX512_SHUFFLES, across_blocks={8: 1.2}, two_sources={8: 1.3})

_MASKED = (traits.MASKED_LOAD, traits.MASKED_STORE)
_PACKING = (traits.COMPRESS_STORE, traits.EXPAND_LOAD)
_WORDS = (i32, i64, f32, f64)

SSE2 = Target("x86", family="x86", triple=TRIPLE).extend(
    "sse2",
    shuffles=_SSE2_SHUFFLES,
    parallel_chains=8,
    slow_divider=True,
    gathers_by_scalars=True,
    stages_accesses=True,
    splits_channels=True,
    widest_saturating=16,
    longest_straight_code=160,
    packs_to_truncate=True,
    dot_saturates=True,
    timings=TIMINGS,
    miscompiled=dict.fromkeys(("llvm.lrint", "llvm.rint", "llvm.nearbyint"), vector(4, f32)),
    lacks={
        **RARELY_NATIVE,
        "sitofp": (i64,),
        "uitofp": (i32, i64),
        "fptoui": (f32, f64),
        **dict.fromkeys(("llvm.trunc", "llvm.fma", "llvm.lround", "llvm.llround"), (f32, f64)),
        **SATURATING_CASTS,
    },
    native={
        portable.UMULH: (i16, i32),
        portable.SMULH: (i16,),
        portable.AVERAGE: (i8, i16),
        portable.ABSOLUTE_DIFFERENCE: (i8, i16),
        portable.CONVERT: (f32,),
        portable.COUNT_TRUE: (i1,),
        f"{portable.NARROW}:ss": (i16, i32),
        f"{portable.NARROW}:su": (i16,),
        f"{portable.DOT}:ss": (i16,),
        f"{portable.ACCUMULATE}:ss": (i8, i16),
        f"{portable.ACCUMULATE}:us": (i8,),
        f"{portable.ACCUMULATE}:uu": (i8,),
        f"{portable.ACCUMULATE}:{portable.DIFFERENCES}": (i8,),
    },
)

# In order: a later extension overrides an earlier one.
_EXTENSIONS: Mapping[str, Mapping[str, Any]] = {
    "ssse3": {
        "shuffles": _SSE4_SHUFFLES,
        "lookup_lanes": {8: 256},
        "native": {portable.ROUNDED_MULH: (i16,), f"{portable.DOT}:us": (i8,)},
    },
    "sse4.1": {
        "native": {
            f"{portable.NARROW}:su": (i32,),
            portable.SMULH: (i32,),
            "llvm.trunc": (f32, f64),
        }
    },
    "avx": {
        "miscompiled": {},
        "slow_masked_stores": True,
        "native": dict.fromkeys(_MASKED, _WORDS),
    },
    "f16c": {"elements": ELEMENTS | {half}, "native": {"fpext": (half,)}},
    "fma": {"native": {"llvm.fma": (f32, f64)}},
    "avx2": {
        "register_bits": 256,
        "shifts_words_apart": True,
        "shuffles": _AVX2_SHUFFLES,
        "lookup_lanes": {8: 256, 32: 64},
    },
    "avxvnni": {},
    "avx512": {
        "register_bits": 512,
        "registers": 32,
        "mask_registers": True,
        "folds_masked_loads": True,
        "slow_masked_stores": False,
        "masked_tails": True,
        "stages_accesses": False,
        "miscompiled": {"shufflevector": vector(33, i8)},
        "shuffles": _AVX512_SHUFFLES,
        "lookup_lanes": {8: 256, 16: 512, 32: 256, 64: 64},
        "native": {
            **dict.fromkeys(_MASKED, (*INTEGERS, half)),
            "sitofp": (i64,),
            "uitofp": (i32, i64),
            "fptoui": (f32, f64),
            **dict.fromkeys((*_PACKING, traits.GATHER, traits.SCATTER), _WORDS),
        },
    },
    "avx512vbmi": {"shuffles": _VBMI_SHUFFLES, "packs_to_truncate": False},
    "avx512vbmi2": {"native": dict.fromkeys(_PACKING, (i8, i16))},
    "avx512vnni": {},
    "avx512fp16": {"native": dict.fromkeys(traits.GENERIC_LANEWISE - traits.LIBRARY_MATH, (half,))},
}
_AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")  # used together or not at all
FEATURES = ("sse2", *(name for name in _EXTENSIONS if name != "avx512"), *_AVX512)


@cache
def with_features(enabled: frozenset[str]) -> Target:
    """The x86 target for a set of `FEATURES`, closed under LLVM's implications."""
    if "sse2" not in enabled:
        return Target("x86", triple=TRIPLE, fuses_loops=False)
    if enabled.issuperset(_AVX512):
        enabled |= {"avx512"}
    else:
        enabled -= {name for name in enabled if name.startswith("avx512")}
    target = replace(SSE2, extensions=enabled)
    for name, additions in _EXTENSIONS.items():
        if name in enabled:
            target = target.extend(name, **additions)
    return target


def for_machine(triple: str, cpu: str, features: str) -> Target:
    cpu = cpu or ("" if triple.startswith("i") else "x86-64")
    target = with_features(client.implied_features(triple, cpu, features, FEATURES))
    return replace(tuned(target, cpu), cpu=cpu)


def _level(name: str, cpu: str, features: str, summary: str) -> Target:
    return replace(with_features(frozenset(features.split())), name=name, cpu=cpu, summary=summary)


_V2 = "sse2 ssse3 sse4.1"
_V3 = f"{_V2} avx avx2 f16c fma"
TARGETS = (
    _level("sse2", "x86-64", "sse2", "any x86-64"),
    _level("sse4", "x86-64-v2", _V2, "x86-64-v2"),
    _level("avx2", "x86-64-v3", _V3, "x86-64-v3"),
    _level("avx512", "x86-64-v4", f"{_V3} {' '.join(_AVX512)}", "x86-64-v4"),
)
