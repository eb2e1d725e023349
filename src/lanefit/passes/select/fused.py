"""A fused multiply-add of floats, for targets where LLVM would call the library for each lane.

The product is exact in a double, so only the sum is rounded twice. That matters only if the
double lands exactly between two floats, or among the denormal ones, which is rare and is tested.
"""

from lanefit.ir import build
from lanefit.ir.types import f32, f64, i32
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_DROPPED_BITS = 52 - 23
_SMALLEST_NORMAL_HIGH_WORD = 1023 - 126 << 20


@RULES.on("llvm.fma")
def fused_through_doubles(inst: Instruction, context: Rewriter) -> Value | None:
    count = inst.type.count
    if inst.type.element is not f32 or count not in (2, 4) or not context.lacks(inst):
        return None
    pairs = [
        [
            context.emit(build.cast("fpext", build.subvector(each, n, 2), f64))
            for each in inst.operands
        ]
        for n in range(0, count, 2)
    ]
    terms = [(context.emit(x * y), addend) for x, y, addend in pairs]
    sums = [context.emit(product + addend) for product, addend in terms]
    words = [build.as_lanes(build.freeze(each), i32) for each in sums]
    low, high = (build.shuffle(words[0], range(n, 2 * count, 2), words[-1]) for n in (0, 1))
    is_tie = build.compare("eq", low & (1 << _DROPPED_BITS) - 1, 1 << _DROPPED_BITS - 1)
    is_tiny = build.compare("ult", (high & 0x7FFFFFFF) - 1, _SMALLEST_NORMAL_HIGH_WORD)
    return context.branch(
        build.reduce("or", is_tie | is_tiny),
        lambda: _as_floats(
            [_rounded_to_odd(total, *term) for total, term in zip(sums, terms, strict=True)]
        ),
        lambda: _as_floats(sums),
        rarely=True,
    )


def _as_floats(sums: list[Value]) -> Value:
    low, *high = (build.cast("fptrunc", each, f32) for each in sums)
    return build.shuffle(low, range(4), *high) if high else low


def _rounded_to_odd(total: Value, x: Value, y: Value) -> Value:
    """x + y with its last bit set if it is inexact. Knuth's two-sum gives the error of `total`."""
    added = total - x
    error = (x - (total - added)) + (y - added)
    bits = build.as_integers(total)
    overshot = (bits ^ build.as_integers(error)) >> 63
    return build.bitcast(
        build.select(build.compare("one", error, 0), bits - overshot | 1, bits), total.type
    )
