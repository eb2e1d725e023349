"""Counters that are divided by a power of two, as in `bits[i / 8] >> i % 8` or `chroma[x / 2]`.

If every step starts on a multiple of that period, the quotient is a slower stream and the
remainder is a constant in each lane.
"""

from __future__ import annotations

from lanefit.analysis.evolution import HUGE, ITERATION, Polynomial
from lanefit.analysis.ranges import limits
from lanefit.ir import build
from lanefit.ir.constants import number
from lanefit.ir.types import is_power_of_two
from lanefit.ir.values import Value
from lanefit.passes.widen.body import Access, Body, Stream
from lanefit.passes.widen.graph import ALWAYS

LONGEST_PERIOD = 8  # iterations; no stage is narrower
_LONGEST_BLOCK = 128  # iterations that share an element, such as a scale; no stage is wider


def _period(value: Value, ops: tuple[str, ...], longest: int) -> int:
    """The short power of two that one of these operations divides by, or else 0."""
    if value.op not in ops or (amount := number(value.operands[1])) is None:
        return 0
    period = (
        amount + 1 if value.op == "and" else 1 << min(amount, 8) if "shr" in value.op else amount
    )
    return period if is_power_of_two(period) and 1 < period <= longest else 0


def _count(body: Body, value: Value) -> Polynomial | None:
    is_usual = not value.type.count and 8 <= value.type.bits <= body.evolution.index_type.bits
    counted = body.evolution.of(value) if is_usual else None
    return counted if counted and body.evolution.step(counted) == 1 else None


def slow_stream(body: Body, address: Polynomial, access: Access) -> Stream | None:
    evolution = body.evolution
    atom, *others = evolution.changing(address)
    quotient, stride = evolution.atoms[atom], address.factor_of(atom).number
    quotient = quotient.operands[0] if quotient.op in ("zext", "sext") else quotient
    greatest = 1 << evolution.index_type.bits
    if quotient.op == "and" and is_power_of_two((mask := number(quotient.operands[1]) or 0) + 1):
        quotient, greatest = (quotient.operands[0], mask) if mask >= HUGE else (quotient, greatest)
    is_plain = (
        access.inst.op == "load" and access.guard is ALWAYS and ITERATION not in address.atoms
    )
    # A loop that restarts comes to its steps on a multiple of the shorter period only.
    longest = LONGEST_PERIOD if body.flat.entering in body.flat.loop else _LONGEST_BLOCK
    period = _period(quotient, ("lshr", "ashr", "sdiv", "udiv"), longest)
    if others or not (is_plain and stride and stride > 0 and period):
        return None
    counter, shift = quotient.operands[0], period.bit_length() - 1
    if not (count := _count(body, counter)):
        return None
    body.rely_on(count.given(0, min(greatest << shift, limits(counter.type.bits, signed=True)[1])))
    first = evolution.at_first(count, evolution.index_type)
    body.requirements.append(build.compare("eq", first & (1 << shift) - 1, 0))
    body.period = max(body.period, 1 << shift)
    origin = address.without([atom]) + evolution.of(first >> shift) * stride
    return Stream(origin, stride, period=1 << shift)


def find_remainders(body: Body) -> None:
    """Only where the phase is known, or a slow stream has it tested."""
    for inst in body.data():
        period = _period(inst, ("and", "srem", "urem"), max(LONGEST_PERIOD, body.period))
        if not period or (body.restarts and period > body.period):
            continue
        if (count := _count(body, inst.operands[0])) is None:
            continue
        phase = count.without([ITERATION]).number
        if phase is None and period <= body.period:
            evolution, phase = body.evolution, 0
            first = evolution.at_first(count, inst.type)
            body.requirements.append(build.compare("eq", first & period - 1, 0))
        if phase is not None:
            greatest = limits(inst.type.bits, signed=True)[1]
            body.rely_on(count.given(0, greatest) if inst.op == "srem" else count)
            body.remainders[inst] = [(phase + n) % period for n in range(period)]
            body.period = max(body.period, period)
