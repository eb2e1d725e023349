"""Adds phis that the loop only implies, where those can be widened and the loop's own cannot.

A *shadow* follows from one of the loop's phis. It is set up on each entry to the wide steps, and is
dropped after them.
"""

from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.constants import number
from lanefit.ir.types import integer
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import ALWAYS, is_inside, sources

_LOW_BITS = {0xFF: 8, 0xFFFF: 16}


def add_shadows(body: Body) -> None:
    for phi, (_, following) in list(body.flat.phis.items()):
        if phi.type.is_int and not phi.type.count and phi not in body.evolution.counters:
            if following.op == "select":
                _carry_element(body, phi)
            _carry_low_bits(body, phi)


def _carry_element(body: Body, phi: Value) -> None:
    """`if (a[i] > a[best]) best = i` keeps `a[best]` beside `best`, and so has a plain extreme."""
    flat, evolution = body.flat, body.evolution
    start, following = flat.phis[phi]
    test, *arms = following.operands
    accesses = [each for each in flat.events if isinstance(each, Instruction)]
    if arms.count(phi) != 1 or any(each.op != "load" for each in accesses):
        return
    index = arms[arms[0] is phi]
    loads = [each for each in accesses if flat.guards[each] is ALWAYS and not each.replacement]
    for load in (each for each in loads if _needs_only(body, pointer_of(each), phi)):
        address = evolution.of(_with(pointer_of(load), phi, index))
        for twin in loads:
            if twin.type is load.type and (evolution.of(pointer_of(twin)) - address).number == 0:
                body.rely_on(address)
                first = load.remade(load.type, [_with(pointer_of(load), phi, start)])
                position = flat.events.index(load)
                flat.events[position] = first
                flat.guards[first], flat.originals[first] = ALWAYS, flat.originals[load]
                body.hoist(first, is_late=flat.has_exit_before(position))
                load.replacement = shadow = build.phi(load.type)
                kept = (shadow if each is phi else twin for each in arms)
                flat.phis[shadow] = first, build.select(test, *kept)
                return


def _needs_only(body: Body, value: Value, phi: Value) -> bool:
    """Whether all that changes in a value is pure arithmetic on the phi."""
    changing = [each for each in sources([value]) if not body.is_invariant(each)]
    return phi in changing and all(
        each is phi
        or (
            isinstance(each, Instruction)
            and each.op != "phi"
            and traits.is_pure(each)
            and not traits.may_trap(each)
        )
        for each in changing
    )


def _with(value: Value, old: Value, new: Value) -> Value:
    copies = {old: new}
    for each in sources([value]):
        operands = [x.resolved() for x in each.operands] if is_inside(each) else []
        if isinstance(each, Instruction) and not copies.keys().isdisjoint(operands):
            copies[each] = each.remade(each.type, (copies.get(x, x) for x in operands))
    return copies[value.resolved()]


def _carry_low_bits(body: Body, phi: Value) -> None:
    """LLVM may keep a running sum of shorts in a wider phi, and cut it down where it is used."""
    start, following = body.flat.phis[phi]
    accesses = (each for each in body.flat.events if isinstance(each, Instruction))
    sums, cuts = {phi: None}, list[Instruction]()
    for value in filter(is_inside, sources([following, *accesses])):
        if any(each.resolved() in sums for each in value.operands):
            assert isinstance(value, Instruction)
            if _bits_kept(value):
                cuts.append(value)
            if value.op in ("add", "sub", "xor") or (value.op == "and" and _bits_kept(value)):
                sums[value] = None
    bits = min(map(_bits_kept, cuts), default=phi.type.bits)
    if following.resolved() not in sums or bits >= phi.type.bits:
        return
    cuts = [each for each in cuts if _bits_kept(each) == bits]
    low: dict[Value, Value] = {phi: build.phi(integer(bits))}
    for value in list(sums)[1:]:
        x, y = (low.get(each.resolved()) or build.resize(each, bits) for each in value.operands)
        low[value] = x if value.op == "and" else x.combine(value.op, y)
    body.flat.phis[low[phi]] = build.resize(start, bits), low[following.resolved()]
    narrow = [low[cut.operands[0].resolved()] for cut in cuts]
    for cut, value in zip(cuts, narrow, strict=True):
        cut.replacement = build.resize(value, cut.type.bits)


def _bits_kept(value: Value) -> int:
    """The bits of a byte or a short, if the value is just so much of its first operand."""
    if value.op == "and":
        return _LOW_BITS.get(number(value.operands[1]) or 0, 0)
    return value.type.bits if value.op == "trunc" and value.type.bits in (8, 16) else 0
