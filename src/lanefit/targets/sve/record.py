"""SVE where a function's `vscale_range` promises over 128 bits. At 128 it only adds to NEON."""

from dataclasses import replace
from functools import cache

from lanefit.ir import opcodes, traits
from lanefit.ir.types import f32, f64, half, i32, i64
from lanefit.targets.shuffles import Butterfly, ShuffleCosts
from lanefit.targets.target import ELEMENTS, Target

INDEXED = dict.fromkeys((traits.GATHER, traits.SCATTER), ELEMENTS | {half})


@cache
def with_registers(neon: Target, bits: int) -> Target:
    """The same machine, with all of its registers' length and only the operations of plain IR."""
    plain = {op: elements for op, elements in neon.native.items() if not op.startswith("lane.")}
    return replace(neon, native=plain).extend(
        neon.name,
        family="sve",
        register_bits=bits,
        masked_tails=True,
        extending_loads=True,
        gathers_by_scalars=False,
        lookup_lanes={},
        shuffles=ShuffleCosts(
            two_sources={8: 4},
            butterflies=tuple(Butterfly("zip", unit) for unit in (8, 16, 32, 64)),
        ),
        lacks=dict.fromkeys(traits.VECTOR_LIBRARY_MATH, (f32, f64)),
        native={**INDEXED, **dict.fromkeys(opcodes.DIVISIONS, (i32, i64))},
    )
