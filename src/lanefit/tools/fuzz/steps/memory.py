"""Accesses that overlap, are masked, or go a lane at a time."""

from lanefit.ir.types import Type, i1, i8, i32, integer, ptr, vector, void
from lanefit.tools.fuzz.draft import FLOATS, INTEGERS, Draft, Term, integers, number, size_of
from lanefit.tools.fuzz.steps.table import Steps

STEPS = Steps()
_ADDRESSABLE = (*INTEGERS, *FLOATS)


def aligned(pointer: Term) -> Term:
    """As the operand of a masked intrinsic."""
    return Term(pointer.type, f"align 1 {pointer.text}")


def _settled(d: Draft) -> Term:
    """A vector whose every bit in memory is known, so that it may be read back as any type."""
    x = d.without_nans(d.current(defined=True))
    return d.resize(x, 8) if x.type.count * x.type.bits % 8 else x


@STEPS.step(2)
def store_now(d: Draft) -> None:
    d.output(d.current())


@STEPS.step(1, 130)
def store_in_parts(d: Draft) -> None:
    """As an optimizer leaves it. Sometimes a part is out of place, or a load comes between."""
    x = d.without_nans(d.current(_ADDRESSABLE, defined=True))
    count, base = x.type.count, d.moving(d.parameter(ptr), size_of(x.type))
    step = d.one_of(*(n for n in (1, 2, 4, 8, 16, 32) if 12 * n >= count or n == 32))
    odd_one = step * d.rng.randrange(-(-count // step)) if d.chance(0.3) else -1
    for start in range(0, count, step):
        lanes = range(start, min(count, start + step))
        part = d.shuffle(x, lanes) if len(lanes) > 1 else d.extract(x, start)
        if start == odd_one and d.chance(0.5):
            d.keep(d.load(x.type, base))
        d.store(part, d.offset(base, start + (start == odd_one) * d.one_of(0, 1), x.type.element))


@STEPS.step(0.4, 20)
def masked_bit_fields(d: Draft) -> None:
    """Eight lanes fill whole bytes."""
    type_ = vector(d.one_of(8, 16), integer(d.one_of(1, 4, 12)))
    x, mask = d.value(type_, defined=True), d.mask(type_.count)
    if d.chance(0.5):
        d.keep(d.call("llvm.masked.load", type_, aligned(d.source(size_of(type_))), mask, x))
    else:
        d.call("llvm.masked.store", void, x, aligned(d.sink(size_of(type_))), mask)


@STEPS.step(0.3, 20)
def histogram(d: Draft) -> None:
    type_ = vector(d.lanes, d.one_of(*INTEGERS))
    name = f"llvm.experimental.vector.histogram.{d.word('add add uadd.sat umin umax')}"
    addresses = lane_addresses(d, d.parameter(ptr, "align 8"), type_)
    d.call(name, void, addresses, d.scalar(type_.element), d.mask(type_.count))


@STEPS.step(6)
def overlapping(d: Draft) -> None:
    """Loads and stores in one object, at distances known when compiling or only when running."""
    x = _settled(d)
    size, lane = size_of(x.type), max(1, x.type.bits // 8)
    base = d.moving(d.parameter(ptr, d.one_of("", "noalias")), size)

    def address() -> Term:
        if d.chance(0.1):
            row, place = d.index(2), d.binary("add nsw", d.resize(d.index(4), 32), 1)
            indices = f"i32 0, i32 1, {row}, {place}"
            return d.emit(ptr, f"getelementptr {{ i32, [2 x [9 x i16]] }}, {base}, {indices}")
        if d.chance(0.3):
            return d.offset(base, d.index(d.one_of(3, 40, size + 2)), d.one_of(i8, i32))
        return d.offset(base, d.one_of(0, 0, 0, lane, lane, 1, 16, 64, size // 2, size - 1, size))

    earlier = d.load(x.type, address())
    for _ in range(d.rng.randint(1, 3)):
        result = d.without_nans(d.binary("fadd" if x.type.is_float else "add", earlier, x))
        kind = d.rng.random()
        if kind < 0.15 and x.type.element in INTEGERS:
            d.store(d.resize(result, d.one_of(8, 16, 32)), address())
        elif kind < 0.25 and x.type.element in _ADDRESSABLE:
            name = f"llvm.masked.{d.word('store store compressstore')}"
            d.call(name, void, result, aligned(address()), d.mask(x.type.count))
        elif kind < 0.35:
            d.store(d.scalar(i32), address())
        else:
            d.store(result if d.chance(0.8) else earlier, address())
        if d.chance(0.4):
            d.keep(earlier)
        x, earlier = d.one_of(x, earlier, result), d.load(x.type, address())
    if d.chance(0.5):
        d.keep(earlier)


@STEPS.step(2)
def stencil(d: Draft) -> None:
    """Neighbouring windows, loaded one by one or cut from one long load."""
    x, taps = d.current(_ADDRESSABLE), d.rng.randint(2, 4)
    count, base = x.type.count, d.source(size_of(x.type))
    if d.chance(0.5):
        long = d.load(vector(count + taps - 1, x.type.element), base)
        windows = [d.shuffle(long, range(n, n + count)) for n in range(taps)]
    else:
        step = d.one_of(1, 1, 2, count)
        windows = [d.load(x.type, d.offset(base, n * step, x.type.element)) for n in range(taps)]
    for window in windows:
        x = d.binary("fadd" if x.type.is_float else d.word("add xor"), x, window)
    d.keep(x)


def _otherwise(d: Draft, x: Term) -> Term:
    if d.allows_poison and d.chance(0.4):
        return Term(x.type, "poison", poison=True)
    return d.one_of(x, x, number(x.type, 0))


def _mask(d: Draft, type_: Type) -> Term:
    if d.chance(0.75):
        return d.mask(type_.count)
    return number(type_.of(i1), 1) if d.chance(0.5) else d.constant(type_.of(i1))


@STEPS.step(4, 300)
def masked(d: Draft) -> None:
    x = d.current((*_ADDRESSABLE, *(each for each in d.elements if each.bits % 8 == 0)))
    mask, packs = _mask(d, x.type), d.chance(0.35) and x.type.element in _ADDRESSABLE
    if d.chance(0.5):
        name, address = "expandload" if packs else "load", d.source(size_of(x.type))
        d.keep(d.call(f"llvm.masked.{name}", x.type, aligned(address), mask, _otherwise(d, x)))
    else:
        name, address = "compressstore" if packs else "store", d.sink(size_of(x.type))
        d.call(f"llvm.masked.{name}", void, x, aligned(address), mask)


def lane_addresses(d: Draft, base: Term, type_: Type) -> Term:
    if d.chance(0.25):
        stride = d.one_of(0, 1, 2, 3, -1)
        places = integers(i32, [n * stride for n in range(type_.count)])
    else:
        places = d.index(d.one_of(4, 64, 100), type_.count)
        places = d.binary("sub", places, 2) if d.chance(0.3) and places.type.bits < 32 else places
        places = d.resize(places, 64, signed=places.type.bits > 8) if d.chance(0.4) else places
    return d.offset(base, places, type_.element)


@STEPS.step(2, 70)
def gather_or_scatter(d: Draft) -> None:
    x = d.current(_ADDRESSABLE)
    mask = _mask(d, x.type)
    if d.chance(0.55):
        addresses = lane_addresses(d, d.source(size_of(x.type)), x.type)
        d.keep(d.call("llvm.masked.gather", x.type, aligned(addresses), mask, _otherwise(d, x)))
    else:
        addresses = lane_addresses(d, d.parameter(ptr), x.type)
        d.call("llvm.masked.scatter", void, x, aligned(addresses), mask)


@STEPS.step(1.2, 70)
def compress(d: Draft) -> None:
    x = d.current()
    name = "llvm.experimental.vector.compress"
    d.keep(d.call(name, x.type, x, _mask(d, x.type), d.operand(x.type)))


@STEPS.step(0.8, 300)
def through_the_stack(d: Draft) -> None:
    x = d.without_nans(d.current(_ADDRESSABLE, defined=True))
    slot = d.emit(ptr, f"alloca {x.type}, align 16")
    d.lines.insert(1, d.lines.pop())
    d.store(x, slot)
    lane = d.index(x.type.count) if d.chance(0.6) else d.rng.randrange(x.type.count)
    d.store(d.scalar(x.type.element), d.offset(slot, lane, x.type.element))
    d.keep(d.load(x.type, slot))
