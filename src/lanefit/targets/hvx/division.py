"""Divides by lanes that differ, through a reciprocal in fixed point.

z is an underestimate of 2**bits / y. A cubic gives its first eight bits, and each of Newton's steps
doubles them. The high half of x * z is then at most two short of the quotient.
"""

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.arithmetic import high_product
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.idioms import own

RULES = Rules()
_GOOD_BITS = {16: 8, 32: 16}  # of the first estimate


def _high(x: Value, y: Value) -> Value:
    return high_product(x, y, signed=False)


def _times(x: Value, fraction: Value) -> Value:
    """x * fraction >> 16, for a fraction of 16 bits."""
    return _high(x, fraction) if x.type.bits == 16 else own("vmpyewuh", x, fraction)


def _reciprocal(normal: Value) -> Value:
    """Of a number a in [1/2, 1), as a fraction of 2.

    With t = 2 - 2a, the cubic (576 + 320 t + 256 t**3) / 577 is within one part in 577 of 1 / a.
    Dividing by 578 instead keeps it below.
    """
    bits = normal.type.bits
    t = ~normal << 1 if bits == 16 else ~normal >> 15
    constant, linear, cubic = (Number(normal.type, (n << 15) // 578) for n in (576, 320, 256))
    estimate = _times(_times(_times(cubic, t), t) + linear, t) + constant
    if bits == 16:
        return estimate
    # Newton's step r * (2 - a * r), in units of 2**-30, less what truncating a * r may have added.
    excess = Number(normal.type, (1 << 31) - 3) - _times(normal >> 1, estimate)
    return _times(excess, estimate) << 2


@RULES.on("udiv", "urem")
def divide(inst: Instruction, context: Rewriter) -> Value | None:
    (x, y), bits = inst.operands, inst.type.bits
    if inst.type.count < 2 or bits not in (8, 16, 32):
        return None
    if bits == 8:
        wide = [build.resize(each, 16) for each in inst.operands]
        return build.resize(Instruction(inst.op, wide[0].type, wide), 8)
    zeros = build.call("llvm.ctlz", y.type, y, Number(i1, 0))
    z = _reciprocal(y << zeros) >> (zeros ^ bits - 1)
    largest = unsigned_range(x)[1]
    is_short = largest < 1 << _GOOD_BITS[bits]
    if not is_short:
        z += _high(z, -y * z)
    quotient = _high(x, z)
    remainder = x - quotient * y
    for _ in range(1 if is_short else 2):
        fits_again = build.compare("uge", remainder, y)
        quotient -= build.resize(fits_again, bits, signed=True)
        remainder -= build.select(fits_again, y, 0)
    return quotient if inst.op == "udiv" else remainder
