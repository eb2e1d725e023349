"""Shuffles, inserts, extracts, bitcasts and aggregates."""

from collections.abc import Iterable
from math import gcd

from lanefit.ir.types import array, f32, i1, i32, i64, integer, struct, vector
from lanefit.tools.fuzz.draft import INTEGERS, MOST_LANES, Draft, Term, number
from lanefit.tools.fuzz.steps.table import Steps

STEPS = Steps()


def _shuffled(d: Draft, x: Term, mask: list[int]) -> None:
    """Sometimes with one lane out of pattern, or with some poison."""
    count, mask = x.type.count, mask[:MOST_LANES] or [0]
    if d.chance(0.12):
        mask[d.one_of(0, -1, d.rng.randrange(len(mask)))] = d.rng.randrange(count)
    if d.allows_poison and d.chance(0.4):
        period = d.one_of(3, 4, 7, len(mask))
        hole = d.rng.randrange(period)
        mask = [-1 if n % period == hole else lane for n, lane in enumerate(mask)]
    d.keep(d.shuffle(x, mask, d.operand(x.type) if max(mask) >= count else None))


@STEPS.step(4, 130)
def random_shuffle(d: Draft) -> None:
    x = d.current()
    count = x.type.count
    length, reach = d.one_of(count, count, d.rng.randint(1, 2 * count)), d.one_of(count, 2 * count)
    _shuffled(d, x, [d.rng.randrange(reach) for _ in range(length)])


@STEPS.step(5, 600)
def structured_shuffle(d: Draft) -> None:
    x = d.current()
    count = x.type.count
    start, lanes = d.rng.randrange(count), range(count)
    rows = d.one_of(*(n for n in (1, 2, 3, 4, 5, 8, 16) if count % n == 0))
    masks: tuple[Iterable[int], ...] = (
        reversed(lanes),
        ((n + start) % count for n in lanes),
        range(start, start + count),
        range(start, d.rng.randint(start + 1, count)),
        range(2 * count),
        (start for _ in lanes),
        (n + count * d.rng.randrange(2) for n in lanes),
        (n % rows * (count // rows) + n // rows for n in lanes),
        (n // 2 + n % 2 * count for n in range(2 * count)),
        (n % count for n in range(rows * count)),
        (min(n, count) for n in range(count + start)),
        (min(n ^ rows, count - 1) for n in lanes),
    )
    _shuffled(d, x, list(d.rng.choice(masks)))


@STEPS.step(4)
def periodic_shuffle(d: Draft) -> None:
    """Each group of lanes gives one group of the result, as when pixels change format."""
    x = d.current()
    count, taken, made = x.type.count, d.one_of(1, 2, 2, 3, 4, 4, 8), d.one_of(1, 2, 3, 4, 4)
    sides = d.one_of(1, 1, 2)
    pattern = [d.rng.randrange(taken) + count * d.rng.randrange(sides) for _ in range(made)]
    _shuffled(d, x, [taken * n + lane for n in range(count // taken) for lane in pattern])


@STEPS.step(2.5, 1100)
def channels(d: Draft) -> None:
    """Deinterleaves, and often interleaves again in another order."""
    x, ways = d.current(), d.one_of(2, 3, 3, 4, 4, 5, 8)
    if not (length := x.type.count // ways):
        return
    parts = [d.shuffle(x, range(n, ways * length, ways)) for n in range(ways)]
    d.rng.shuffle(parts)
    if d.chance(0.5):
        d.keep(*parts[:4])
        return
    parts[0] = d.binary("fadd" if x.type.is_float else "add", parts[0], parts[-1])
    d.keep(d.call(f"llvm.vector.interleave{ways}", vector(ways * length, x.type.element), *parts))


@STEPS.step(1.5, 300)
def moving_intrinsic(d: Draft) -> None:
    x, kind = d.current(), d.word("reverse splice extract insert deinterleave step transpose")
    count, element = x.type.count, x.type.element
    part = vector(d.rng.randint(1, count), element)
    start = number(i64, part.count * d.rng.randrange(count // part.count))
    ways = d.one_of(*(n for n in range(1, 9) if count % n == 0))
    if kind == "reverse":
        d.keep(d.call("llvm.vector.reverse", x.type, x))
    elif kind == "splice":
        name, distance = f"llvm.vector.splice.{d.word('left right')}", d.rng.randrange(count)
        d.keep(d.call(name, x.type, x, d.operand(x.type), number(i32, distance)))
    elif kind == "extract":
        d.keep(d.call("llvm.vector.extract", part, x, start))
    elif kind == "insert":
        d.keep(d.call("llvm.vector.insert", x.type, x, d.operand(part), start))
    elif kind == "step" and x.type.is_int and x.type.bits >= 8 and count <= 1 << x.type.bits:
        d.keep(d.binary("add", x, d.call("llvm.stepvector", x.type)))
    elif kind == "transpose":
        shape = number(i32, ways), number(i32, count // ways)
        d.keep(d.call("llvm.matrix.transpose", x.type, x, *shape))
    elif ways > 1:
        members = struct(*[vector(count // ways, element)] * ways)
        parts = d.call(f"llvm.vector.deinterleave{ways}", members, x)
        d.keep(*(d.member(parts, n) for n in d.rng.sample(range(ways), 2)))


@STEPS.step(2.5, 600)
def fixed_lanes(d: Draft) -> None:
    x = d.current()
    count, other = x.type.count, d.value(x.type)
    if d.chance(0.25):
        d.keep(d.extract(x, d.rng.randrange(count)))
        return
    every = count <= 20 and d.chance(0.3)
    for lane in range(count) if every else d.rng.choices(range(count), k=d.rng.randint(1, 4)):
        moved = d.chance(0.6)
        scalar = d.extract(other, d.rng.randrange(count)) if moved else d.operand(x.type.element)
        x = d.insert(x, scalar, lane)
        if d.chance(0.08):
            d.keep(x)
    d.keep(x)


@STEPS.step(3.5, 600)
def run_time_lanes(d: Draft) -> None:
    x = d.current()
    for _ in range(d.one_of(1, 1, 2, 4)):
        wild = d.allows_poison and d.chance(0.15)
        index = d.scalar(d.one_of(*INTEGERS)) if wild else d.index(x.type.count)
        index = Term(index.type, index.text, poison=wild)
        if d.chance(0.4):
            d.keep(d.extract(x, index))
        else:
            source = d.value(x.type)
            moved = d.chance(0.5)
            scalar = d.extract(source, d.index(x.type.count)) if moved else d.scalar(x.type.element)
            d.keep(x := d.insert(x, scalar, index))


@STEPS.step(4, 1100)
def bitcast(d: Draft) -> None:
    x = d.current()
    total = x.type.count * x.type.bits
    if total <= 256 and d.chance(0.2):
        whole = d.bitcast(x, integer(total))
        d.keep(whole if d.chance(0.5) else d.bitcast(d.binary("add", whole, 3), x.type))
        return
    odd = (i1, integer(4), integer(gcd(total, 24))) if total <= 512 else ()
    elements = (*d.elements, *INTEGERS, f32, *odd)
    longest = min(MOST_LANES, 4 * max(x.type.count, 64))
    if fitting := [e for e in elements if total % e.bits == 0 and total // e.bits <= longest]:
        element = d.one_of(*fitting)
        d.keep(d.bitcast(x, vector(total // element.bits, element)))


@STEPS.step(1.2, 130)
def aggregate(d: Draft) -> None:
    """Through a select or memory, in a struct or an array."""
    x = d.without_nans(d.current())
    y = d.value(x.type) if d.chance(0.5) else d.without_nans(d.current())
    type_ = array(2, x.type) if x.type is y.type else struct(x.type, y.type, packed=d.chance(0.3))
    whole = Term(type_, d.word("poison zeroinitializer"))
    for n, each in enumerate((x, y)):
        whole = d.emit(type_, f"insertvalue {whole}, {each}, {n}", whole, each)
    if d.chance(0.3):
        whole = d.select(d.scalar(i1), whole, Term(type_, "zeroinitializer"))
    if d.chance(0.4) and all(each.type.bits in (8, 16, 32, 64) for each in (x, y)):
        whole = d.select(d.scalar(i1), whole, d.load(type_, d.source(0)))
    d.keep(*(d.member(whole, n) for n in d.one_of((0, 1), (1, 0))))
