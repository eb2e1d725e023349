"""Indices that go round a long buffer, as in a delay line or a queue.

Between two wraps such an index is a plain counter. So the next wrap is a bound on the steps, and
the scalar loop takes the index round.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from lanefit.analysis.evolution import HUGE
from lanefit.analysis.induction import fixed_trips
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.constants import signed_number
from lanefit.ir.types import is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.exits import bound_while
from lanefit.passes.widen.graph import DeclinedError, Exit, sources
from lanefit.passes.widen.signs import drop_sign_fixes

SHORTEST_RING = 100  # entries, or iterations; each wrap costs about twenty of those
_LONGEST_STRIDE = 4  # entries


class _Remainder(NamedTuple):
    """`x % limit`, or `x & limit`."""

    inst: Value
    x: Value
    limit: Value

    @property
    def size(self) -> Value:
        return self.limit + 1 if self.inst.op == "and" else self.limit


def assume_no_wrap(body: Body) -> None:
    flat = body.flat
    if flat.nests or flat.turns > 1 or 0 < fixed_trips(flat.loop, body.layout) < SHORTEST_RING:
        return
    tests = (each.condition for each in flat.events if isinstance(each, Exit))
    if any(each.op == "load" and not body.is_invariant(each) for each in sources(tests)):
        return  # it is more likely to probe a hash table, and to end at once
    accesses = [x for x in flat.events if isinstance(x, Instruction) and not x.replacement]
    written = set(sources(pointer_of(each) for each in accesses if each.op in traits.WRITES))
    indices = list(sources(map(pointer_of, accesses)))
    for phi in indices:
        if phi in flat.phis and phi not in body.evolution.counters:
            _straighten_phi(body, phi, is_written=phi in written)
    for index in (each for each in indices if not each.replacement):
        if remainder := _remainder(body, index, is_written=index in written):
            _straighten_index(body, remainder)


def _is_long(limit: Value, *, is_written: bool) -> bool:
    """A table of unknown size that is only read is more likely to be a short key."""
    if (known := signed_number(limit)) is None:
        return is_written or limit.type.is_pointer
    return SHORTEST_RING <= known < HUGE


def _remainder(body: Body, inst: Value, *, is_written: bool) -> _Remainder | None:
    if inst.op not in ("and", "srem", "urem") or inst.type.count or inst.type.bits < 16:
        return None
    x, limit = (each.resolved() for each in inst.operands)
    if inst.op == "and" and body.is_invariant(x):
        x, limit = limit, x
    if body.is_invariant(x) or not body.is_invariant(limit):
        return None
    if inst.op == "and" and not isinstance(limit, Number):
        return _Remainder(inst, x, limit)
    is_a_ring = inst.op != "and" or is_power_of_two((signed_number(limit) or 0) + 1)
    is_long = is_a_ring and _is_long(limit, is_written=is_written)
    return _Remainder(inst, x, limit) if is_long else None


def _follows(x: Value, phi: Value) -> bool:
    if x.op not in ("add", "getelementptr") or len(x.operands) != 2:
        return False
    return x.operands[0].resolved() is phi and (signed_number(x.operands[1]) or 0) > 0


def _straighten_phi(body: Body, phi: Value, *, is_written: bool) -> None:
    """As in `at = (at + 1) % size`, and in `if (++at == end) at = start`."""
    following = body.flat.phis[phi][1].resolved()
    # Python adds the size to a negative remainder.
    for each in following.operands if following.op == "add" else [following]:
        remainder = _remainder(body, each.resolved(), is_written=is_written)
        if remainder and _follows(remainder.x, phi):
            _replace(body, remainder, remainder.x)
            return
    if following.op != "select" or following.operands[0].resolved().op != "icmp":
        return
    test, ahead, start = (each.resolved() for each in following.operands)
    if not (stays := _follows(ahead, phi)):
        ahead, start = start, ahead
    ends = [each.resolved() for each in test.operands if body.is_invariant(each.resolved())]
    is_a_ring = _follows(ahead, phi) and body.is_invariant(start) and len(ends) == 1
    if is_a_ring and _is_long(ends[0], is_written=is_written):
        assert isinstance(following, Instruction)
        following.replacement = ahead
        body.evolution.find_counters()
        _hold(body, test, holds=stays)
        body.rings.append(ends[0])


def _straighten_index(body: Body, remainder: _Remainder) -> None:
    """As in `buffer[(start + i) % size]`: it is the counter less the rounds that lie behind."""
    (inst, x, limit), evolution = remainder, body.evolution
    if x.type.bits > evolution.index_type.bits:
        return
    if not 0 < (evolution.step(evolution.of(x)) or 0) <= _LONGEST_STRIDE:
        return
    first = build.freeze(evolution.at_first(body.rely_on(evolution.of(x)), x.type))
    if inst.op == "and":
        place = first & limit
    else:
        place = first.combine("urem", build.umax(build.freeze(limit), 1))
        # The counter itself must not wrap.
        _hold(body, build.compare(f"{inst.op[0]}ge", x, 0), holds=True)
    _replace(body, remainder, x - (first - place))


def _replace(body: Body, remainder: _Remainder, straight: Value) -> None:
    inst, _, limit = remainder
    assert isinstance(inst, Instruction)
    inst.replacement = straight
    if inst.op == "srem":
        accesses = (x for x in body.flat.events if isinstance(x, Instruction))
        roots = [*map(pointer_of, accesses), *(each for _, each in body.flat.phis.values())]
        drop_sign_fixes(body, roots, {straight, limit})
    body.evolution.find_counters()
    if not isinstance(limit, Number):
        body.requirements.append(build.compare("sgt", limit, 0))
        if inst.op == "and":
            body.requirements.append(build.compare("eq", limit & remainder.size, 0))
    _hold(body, build.compare("ult", straight, remainder.size), holds=True)
    body.rings.append(limit)


def _hold(body: Body, test: Value, *, holds: bool) -> None:
    if not (bound := bound_while(body, test, holds=holds)):
        raise DeclinedError("an index depends on an earlier iteration")
    body.bounds.append(replace(bound, is_final=False))
