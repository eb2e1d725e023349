"""IBM Z from z13 on. Vectors of floats came with z14, and their conversions with z15."""

from functools import cache

from lanefit.ir import opcodes
from lanefit.ir.types import f32, i32, i64
from lanefit.llvm import client
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import RARELY_NATIVE, SATURATING_CASTS, Operations, Target
from lanefit.targets.timings import counted

ARCHITECTURES = ("s390x", "systemz")
FEATURES = ("vector", *(f"vector-enhancements-{n}" for n in (1, 2, 3)))
TARGETS: tuple[Target, ...] = ()

_Z13 = Target("s390x").extend(
    "s390x",
    registers=32,
    spare_registers=3,
    slice_registers=8,
    longest_straight_code=320,
    timings=counted(r"brasl", r"v?f?d\w*\s"),
    extending_loads=False,
    gathers_by_scalars=True,
    shifts_words_apart=True,
    shuffles=ShuffleCosts(
        in_block={8: 1.2},  # vperm, and a register for its indices
        across_blocks={8: 1.2},
        two_sources={8: 1.2},
        window={8: 1},
        butterflies=tuple(Butterfly("zip", bits) for bits in (8, 16, 32, 64)),
    ),
    lacks={
        **RARELY_NATIVE,
        **SATURATING_CASTS,
        **dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "llvm.fma", "fptosi", "fptoui"), (f32,)),
        **dict.fromkeys(("sitofp", "uitofp"), (i32,)),
        "mul": (i64,),
    },
)
_ADDITIONS: dict[str, Operations] = {
    "vector-enhancements-1": dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "llvm.fma"), (f32,)),
    "vector-enhancements-2": dict.fromkeys(("sitofp", "uitofp", "fptosi", "fptoui"), (i32, f32)),
    "vector-enhancements-3": dict.fromkeys((*opcodes.DIVISIONS, "mul"), (i32, i64)),
}


@cache
def _with_features(enabled: frozenset[str]) -> Target:
    target = _Z13
    for name, native in _ADDITIONS.items():
        if name in enabled:
            target = target.extend(target.name, native=native)
    return target


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    enabled = client.implied_features(triple, cpu, features, FEATURES)
    return _with_features(enabled) if "vector" in enabled else None
