"""Hexagon with HVX, from v66 on, with registers of 128 or 64 bytes."""

import re
from dataclasses import replace
from functools import cache

from lanefit.ir import portable, traits
from lanefit.ir.types import Type, f32, half, i1, i8, i16, i32, i64, is_power_of_two
from lanefit.targets.hvx.shuffles import HvxShuffleCosts
from lanefit.targets.target import INTEGERS, RARELY_NATIVE, Target

TRIPLE = "hexagon-unknown-linux-musl"
ARCHITECTURES = ("hexagon",)
QFLOAT = "qfloat"  # the extension of v68 and later: float arithmetic that is not IEEE's
IEEE = "ieee"  # their option of exact float arithmetic
_OLDEST = 66
_LANES = (i8, i16, i32)
_FUNNELS = ("llvm.fshl", "llvm.fshr")


class HvxTarget(Target):
    def fits(self, type_: Type, lane_bits: int) -> bool:
        """Some instructions read or write a pair of registers."""
        registers = 1 if type_.element is i1 else 2
        within = type_.count * max(lane_bits, 8) <= registers * self.register_bits
        return self.holds(type_) and is_power_of_two(type_.count) and within


@cache
def _with_registers(size: int, floats: frozenset[str] = frozenset()) -> Target:
    """An i64 lane is held as data, and computed on as two words."""
    name = "hvx" if size == 128 else "hvx64"
    return HvxTarget(name, family="hvx", triple=TRIPLE).extend(
        name,
        extensions=floats | {"hvx"},
        register_bits=8 * size,
        smallest_register_bits=64,
        pipeliner_errs=True,
        registers=32,
        spare_registers=6,
        parallel_chains=4,
        slice_registers=2,
        most_fused_iterations=16,
        plain_nans=False,
        strict_floats=False,
        elements=frozenset({i1, *INTEGERS}),
        extending_loads=False,
        packs_to_truncate=True,
        lookup_lanes={8: 256},
        lookup_step=32,
        shuffles=HvxShuffleCosts.for_registers(size),
        lacks={
            **RARELY_NATIVE,
            **dict.fromkeys((*traits.SATURATING, "llvm.abs"), (i64,)),
            **dict.fromkeys(_FUNNELS, (i8, i16)),
            **dict.fromkeys(("fdiv", "sitofp", "llvm.fptosi.sat", "llvm.fptoui.sat"), (f32, i64)),
        },
        native={
            **dict.fromkeys((traits.MASKED_LOAD, traits.MASKED_STORE), (*INTEGERS, f32, half)),
            **dict.fromkeys((portable.UMULH, portable.SMULH), (i16, i32, i64)),
            **dict.fromkeys(portable.AVERAGES, _LANES),
            portable.HALVING_SUBTRACT: _LANES,
            portable.SIGNED_DIFFERENCE: (i16, i32),
            portable.ABSOLUTE_DIFFERENCE: (i8, i16),
            portable.SATURATED_MULH: (i16,),
            portable.COUNT_TRUE: (i1,),
            f"{portable.NARROW}:ss": (i16, i32, i64),
            **{f"{portable.NARROW}:{kind}": (i16, i32) for kind in ("su", "uu")},
            **{f"{portable.ACCUMULATE}:{kind}": (i8, i16) for kind in ("ss", "uu")},
            **{f"{portable.ACCUMULATE}:{kind}": (i8, i16) for kind in ("us", portable.DIFFERENCES)},
        },
    )


@cache
def left_to_llvm(bits: int) -> Target:
    """Registers of this width, for which LLVM selects. Those of 64 bits are the scalar pairs.

    It miscompiles casts and stores of masks, so their lanes are kept as scalars.
    """
    return Target("hexagon", triple=TRIPLE).extend(
        "hexagon",
        register_bits=bits,
        smallest_register_bits=bits,
        elements=frozenset(_LANES),
        plain_nans=False,
        strict_floats=False,
        fuses_loops=False,
        lacks={**RARELY_NATIVE, **dict.fromkeys(_FUNNELS, (i8, i16))},
    )


def for_machine(triple: str, cpu: str, features: str) -> Target:
    """A bare `+hvx` means the version of the CPU. Before v66, LLVM gets whole registers."""
    version, size, cpu_version = 0, 0, int(re.sub(r"\D", "", cpu) or 68)
    for feature in features.split(","):
        if match := re.fullmatch(r"\+hvx(?:v(\d+))?", feature):
            version = max(version, int(match[1] or cpu_version))
        elif match := re.fullmatch(r"\+hvx-length(64|128)b", feature):
            size = int(match[1])
        elif feature == "-hvx":
            version = 0
    if version >= _OLDEST and size:
        signs = {feature[1:]: feature[:1] for feature in features.split(",")}
        floats = {IEEE} if signs.get("hvx-ieee-fp") == "+" else set()
        floats |= {QFLOAT} if signs.get("hvx-qfloat") != "-" else set()
        return _with_registers(size, frozenset(floats if version >= 68 and size == 128 else ()))
    if version and size:
        return left_to_llvm(8 * size)
    # LLVM 22 miscompiles some scalar SIMD, so the rules are given no lanes to keep in vectors.
    return replace(left_to_llvm(64), family="hvx", elements=frozenset())


# lld rejects the relocations of small data.
TARGETS = tuple(
    replace(
        _with_registers(size),
        cpu="hexagonv66",
        features=f"+hvxv66,+hvx-length{size}b,-small-data",
        summary=f"Hexagon v66 with {size}-byte HVX registers",
    )
    for size in (128, 64)
)
