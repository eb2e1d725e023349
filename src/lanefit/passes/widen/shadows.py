"""Adds phis that the loop only implies, where those can be widened and the loop's own cannot.

A *shadow* follows from one of the loop's phis. It is set up on each entry to the wide steps, and is
dropped after them.
"""

from lanefit.analysis.evolution import ITERATION, Polynomial
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.constants import number
from lanefit.ir.types import integer, ptr
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import ALWAYS, is_inside, sources, with_values

_LOW_BITS = {0xFF: 8, 0xFFFF: 16}


def add_shadows(body: Body) -> None:
    _carry_stored(body)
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
        address = evolution.of(with_values([pointer_of(load)], {phi: index})[0])
        for twin in loads:
            if twin.type is load.type and (evolution.of(pointer_of(twin)) - address).number == 0:
                body.rely_on(address)
                shadow = _shadow_load(body, load, *with_values([pointer_of(load)], {phi: start}))
                kept = (shadow if each is phi else twin for each in arms)
                flat.phis[shadow] = flat.phis[shadow][0], build.select(test, *kept)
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


def _carry_stored(body: Body) -> None:
    """`out[i] = out[i - 1] + x` keeps what it has stored, and so has a plain running sum."""
    flat, evolution = body.flat, body.evolution
    accesses = [x for x in flat.events if isinstance(x, Instruction) and not x.replacement]
    stores = {x: evolution.of(pointer_of(x)) for x in accesses if x.op in traits.WRITES}
    behind = {
        (address - stride, each.operands[0].type): each
        for each, address in stores.items()
        if each.op == "store"
        and flat.guards[each] is ALWAYS
        and (stride := evolution.step(address))
    }
    for load in (x for x in accesses if behind and x.op == "load" and flat.guards[x] is ALWAYS):
        address = evolution.of(pointer_of(load))
        if (store := behind.get((address, load.type))) and _is_only_writer(body, store, stores):
            start = body.rely_on(address).without([ITERATION])
            pointer = evolution.evaluate(start, ptr, evolution.atoms.__getitem__)
            shadow = _shadow_load(body, load, pointer)
            flat.phis[shadow] = flat.phis[shadow][0], store.operands[0]


def _is_only_writer(body: Body, store: Instruction, stores: dict[Instruction, Polynomial]) -> bool:
    """Within its stream. Other streams are tested for overlap."""
    stride, size = abs(body.evolution.step(stores[store]) or 0), body.size(store)
    gaps = {x: (address - stores[store]).number for x, address in stores.items() if x is not store}
    return size <= stride and all(
        gap is None or size <= gap % stride <= stride - body.size(x) for x, gap in gaps.items()
    )


def _shadow_load(body: Body, load: Instruction, first: Value) -> Value:
    """A phi that stands for a load, and starts from what lies at `first`."""
    flat, position = body.flat, body.flat.events.index(load)
    flat.events[position] = start = load.remade(load.type, [first])
    flat.guards[start], flat.originals[start] = ALWAYS, flat.originals[load]
    body.hoist(start, is_late=flat.has_exit_before(position))
    load.replacement = shadow = build.phi(load.type)
    flat.phis[shadow] = start, shadow
    return shadow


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
