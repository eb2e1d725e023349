"""Sees the narrow lanes inside a wide value."""

from lanefit.analysis.ranges import fits_in
from lanefit.ir import build, portable
from lanefit.ir.values import Constant, Value

_MODULAR = ("add", "sub", "mul", "and", "or", "xor")  # low bits depend on low bits alone


def truncates_for_free(x: Value, bits: int, depth: int = 3) -> bool:
    """Whether the low bits can be computed without ever making the wide lanes."""
    if isinstance(x, Constant) or x.op == portable.SPLAT or x.type.bits <= bits:
        return True
    if x.op in ("zext", "sext"):
        return 1 < x.operands[0].type.bits <= bits  # a mask would have to be packed
    return (
        depth > 0
        and x.op in _MODULAR
        and all(truncates_for_free(each, bits, depth - 1) for each in x.operands)
    )


def narrow_view(x: Value, bits: int, *, signed: bool) -> Value | None:
    """Lanes of `bits` whose extension is `x`, if they can be had for free."""
    if x.type.bits > bits and truncates_for_free(x, bits) and fits_in(x, bits, signed=signed):
        return build.resize(x, bits)
    return None


def narrow_views(x: Value, y: Value, bits: int, kind: str) -> tuple[Value, Value] | None:
    """Both factors as the kind's two letters ask, in either order."""
    for pair in ((x, y), (y, x)):
        first, second = (
            narrow_view(v, bits, signed=s == "s") for v, s in zip(pair, kind, strict=True)
        )
        if first and second:
            return first, second
    return None
