"""POWER8 and later. AltiVec alone is left to the generic target, since it has no doubles."""

from functools import cache

from lanefit.ir import opcodes
from lanefit.ir.types import i32, i64
from lanefit.llvm import client
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import RARELY_NATIVE, SATURATING_CASTS, Target
from lanefit.targets.timings import counted

ARCHITECTURES = ("powerpc64le", "ppc64le", "powerpc64", "ppc64")
FEATURES = ("power8-vector", "power10-vector")
TARGETS: tuple[Target, ...] = ()

_SHUFFLES = ShuffleCosts(
    in_block={8: 1.2},  # vperm, and a register for its indices
    across_blocks={8: 1.2},
    two_sources={8: 1.2},
    window={8: 1},
    butterflies=tuple(Butterfly("zip", bits) for bits in (8, 16, 32, 64)),
    insert=2,
)


@cache
def _power(*, is_tenth: bool) -> Target:
    return Target("power").extend(
        "power",
        registers=32,  # of the 64, those that integer instructions reach
        spare_registers=3,
        slice_registers=8,
        longest_straight_code=320,
        timings=counted(r"bl\s", r"\w*(div|mod)"),
        extending_loads=False,
        gathers_by_scalars=True,
        stages_accesses=True,
        shifts_words_apart=True,
        shuffles=_SHUFFLES,
        lacks={**RARELY_NATIVE, **SATURATING_CASTS, "mul": (i64,)},
        native=dict.fromkeys((*opcodes.DIVISIONS, "mul"), (i32, i64) if is_tenth else ()),
    )


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    enabled = client.implied_features(triple, cpu, features, FEATURES)
    return _power(is_tenth="power10-vector" in enabled) if enabled else None
