"""LoongArch. LASX doubles the registers of LSX, as two blocks of 128 bits."""

from dataclasses import replace

from lanefit.ir import opcodes
from lanefit.llvm import client
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import INTEGERS, RARELY_NATIVE, SATURATING_CASTS, Target
from lanefit.targets.timings import counted

ARCHITECTURES = ("loongarch64",)
TARGETS: tuple[Target, ...] = ()

_LSX_SHUFFLES = ShuffleCosts(
    in_block={8: 1.2},  # vshuf, and a register for its indices
    across_blocks={8: 1.2},
    two_sources={8: 1.2},
    butterflies=tuple(
        Butterfly(kind, bits, 128)
        for kind in ("unzip", "zip", "transpose")
        for bits in (8, 16, 32, 64)
    ),
)
_LSX = Target("lsx").extend(
    "lsx",
    registers=32,
    spare_registers=3,
    slice_registers=8,
    longest_straight_code=320,
    timings=counted(r"bl\s|jirl", r"\w*(div|mod)"),
    extending_loads=False,
    gathers_by_scalars=True,
    stages_accesses=True,
    shifts_words_apart=True,
    shuffles=_LSX_SHUFFLES,
    lacks={**RARELY_NATIVE, **SATURATING_CASTS},
    native=dict.fromkeys(opcodes.DIVISIONS, INTEGERS),
)
_LASX = _LSX.extend(
    "lasx",
    family="loongarch",
    register_bits=256,
    shuffles=replace(
        _LSX_SHUFFLES,
        block_bits=128,
        across_blocks={32: 1.2, 8: 3},
        two_sources={128: 1},
        blend={8: 1.2},
        butterflies=(*_LSX_SHUFFLES.butterflies, Butterfly("zip", 128)),
    ),
)


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    enabled = client.implied_features(triple, cpu, features, ("lsx", "lasx"))
    return _LASX if "lasx" in enabled else _LSX if enabled else None
