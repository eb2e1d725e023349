"""The patterns that `lift` and `expand` look for, and near misses of them."""

from lanefit.ir.types import Type, f32, half, i1, i8, i16, i32, integer, vector
from lanefit.tools.fuzz.draft import INTEGERS, Draft, Term, integers, number
from lanefit.tools.fuzz.steps.arithmetic import INTEGER_PREDICATES, shift_amount
from lanefit.tools.fuzz.steps.control import repeated
from lanefit.tools.fuzz.steps.table import Steps

STEPS = Steps()
_ORDERING = ("llvm.smin", "llvm.smax")


class _Widened:
    """Draws narrow vectors in wider lanes, most of them extended the same way."""

    def __init__(self, d: Draft, *narrow: Type) -> None:
        self._draft, self.signed = d, d.chance(0.45)
        self._first: Term | None = d.current(narrow or (d.one_of(i8, i8, i16, i16, i32),))
        self.narrow, self.bits = self._first.type, self._first.type.bits
        self.wide = self.narrow.with_bits(min(64, self.bits * d.one_of(2, 2, 4)))

    def __call__(self) -> Term:
        d = self._draft
        x, self._first = self._first or d.load(self.narrow), None
        if d.chance(0.1):
            x = d.binary(d.word("lshr ashr"), x, d.one_of(1, 1, 4))
        return d.resize(x, self.wide.bits, signed=self.signed != d.chance(0.15))

    def or_constant(self) -> Term:
        d = self._draft
        if d.chance(0.1):
            scalar = d.resize(d.scalar(self.narrow.element), self.wide.bits, signed=self.signed)
            return d.splat(scalar, self.wide.count)
        return self.weights() if d.chance(0.25) else self()

    def weights(self) -> Term:
        d, top = self._draft, 1 << self.bits - 1
        edges = (1, -1, 2, top - 1, top, -top, 2 * top - 1, 2 * top, -top - 1)
        return d.constant(
            self.wide, lambda: d.one_of(*edges, *d.rng.choices(range(-top, top), k=9))
        )

    def finish(self, result: Term) -> None:
        d = self._draft
        d.keep(d.resize(result, self.bits) if d.chance(0.55) else result)


@STEPS.step(1.5)
def average(d: Draft) -> None:
    wide = _Widened(d)
    terms = [wide(), wide.or_constant(), number(wide.wide, d.near(1))]
    d.rng.shuffle(terms)
    total = d.binary("add", d.binary("add", terms[0], terms[1]), terms[2])
    wide.finish(d.binary(d.word("lshr ashr"), total, d.near(1)))


@STEPS.step(2)
def absolute_difference(d: Draft) -> None:
    wide = _Widened(d)
    if d.chance(0.6):
        difference = d.binary("sub", wide(), wide.or_constant())
        result = d.call("llvm.abs", wide.wide, difference, number(i1, 0))
    else:
        x, sign = d.current((wide.narrow.element,)), d.word("u u u s")
        y = d.value(x.type)
        larger, smaller = d.binary(f"llvm.{sign}max", x, y), d.binary(f"llvm.{sign}min", y, x)
        result = d.resize(d.binary("sub", larger, smaller), wide.wide.bits, signed=wide.signed)
    if d.chance(0.5):
        d.keep(d.call("llvm.vector.reduce.add", wide.wide.element, result))
    else:
        wide.finish(result)


@STEPS.step(2.5)
def high_product(d: Draft) -> None:
    wide = _Widened(d, d.one_of(i8, i16, i16, i16, i32))
    product = d.binary("mul", wide(), wide.or_constant())
    if d.chance(0.4):
        product, shift = d.binary("add", product, d.near(1 << wide.bits - 2)), wide.bits - 1
    else:
        shift = wide.bits + d.one_of(0, 0, 1, wide.bits - 2)
    result = d.binary(d.word("lshr ashr"), product, d.near(shift))
    wide.finish(_clamped(d, result, wide.bits) if d.chance(0.25) else result)


def _clamped(d: Draft, x: Term, bits: int) -> Term:
    top = 1 << bits - 1
    limits = d.one_of(
        [("smax", -top), ("smin", top - 1)],
        [("smax", 0), ("smin", 2 * top - 1)],
        [("smax", 0), ("umin", 2 * top - 1)],
        [("umin", 2 * top - 1)],
        [("smax", 0), ("smin", top - 1)],
    )
    for op, limit in d.rng.sample(limits, len(limits)):
        bound = number(x.type, d.near(limit))
        if d.chance(0.7):
            x = d.binary(f"llvm.{op}", x, bound)
        else:
            x = d.select(d.compare(op[0] + ("lt" if op[1:] == "min" else "gt"), x, bound), x, bound)
    return x


@STEPS.step(3.5)
def saturating_narrow(d: Draft) -> None:
    x = d.current(INTEGERS[1:])
    bits = d.one_of(*(each for each in (8, 16, 32) if each < x.type.bits))
    if d.chance(0.3):
        x = d.binary(d.word("lshr ashr"), x, d.one_of(1, 1, 2, bits // 2))
    if d.chance(0.5):
        x = _rounded_shift(d, x, d.one_of(bits, x.type.bits // 2, d.rng.randint(1, bits)))
    d.keep(d.resize(_clamped(d, x, bits) if d.chance(0.75) else x, bits))


def _rounded_shift(d: Draft, x: Term, shift: int) -> Term:
    rounded = d.binary("add", x, d.near(1 << shift - 1)) if d.chance(0.6) else x
    return d.binary(d.word("lshr ashr"), rounded, shift)


@STEPS.step(1)
def select_of_compared(d: Draft) -> None:
    x = d.current_integers()
    y = d.operand(x.type)
    test = d.compare(d.word(INTEGER_PREDICATES), x, y)
    d.keep(d.select(test, *d.one_of((x, y), (y, x), (x, d.operand(x.type)))))


@STEPS.step(5)
def narrow_arithmetic(d: Draft) -> None:
    """Wide operations that may or may not need their width."""
    wide = _Widened(d)
    x = wide()
    for _ in range(d.rng.randint(1, 4)):
        op = d.word("add add sub mul and or xor shl lshr ashr extreme abs divide select")
        if op in ("shl", "lshr", "ashr"):
            amount = d.resize(shift_amount(d, wide.narrow), wide.wide.bits)
            x = d.binary(op, x, amount if d.chance(0.4) else shift_amount(d, x.type))
        elif op == "extreme":
            x = d.binary(f"llvm.{d.word('smin smax umin umax')}", x, wide.or_constant())
        elif op == "abs":
            x = d.call("llvm.abs", x.type, x, number(i1, 0))
        elif op == "divide":
            x = d.binary(d.word("udiv urem sdiv srem"), x, d.one_of(3, 7, 10, 16, 255, 1000))
        elif op == "select":
            test = d.compare(d.word(INTEGER_PREDICATES), x, wide.or_constant())
            x = d.select(test, wide.or_constant(), d.one_of(x, wide.weights()))
        else:
            x = d.binary(op, *d.one_of(tuple, reversed)((x, wide.or_constant())))
    wide.finish(x)


@STEPS.step(3.5)
def sum_along_lanes(d: Draft) -> None:
    wide = _Widened(d, d.one_of(i8, i8, i16))
    lanes = wide()
    if d.chance(0.7):
        scaled = d.chance(0.15)
        factor = shift_amount(d, lanes.type) if scaled else wide.or_constant()
        lanes = d.binary("shl" if scaled else "mul", lanes, factor)
    if d.chance(0.4):
        lanes = d.resize(lanes, d.one_of(32, 32, 64), signed=wide.signed != d.chance(0.2))
    op = "add" if d.chance(0.85) else d.word("umin umax smin smax")
    d.keep(d.call(f"llvm.vector.reduce.{op}", lanes.type.element, lanes))


@STEPS.step(3.5)
def sum_across_vectors(d: Draft) -> None:
    """A filter: products of neighbouring loads, of channels, or of unrelated vectors."""
    wide, taps = _Widened(d, d.one_of(i8, i16)), d.rng.randint(2, 5)
    total, base = wide(), d.source(0) if d.chance(0.5) else None
    for n in range(taps):
        if base:
            x = d.load(wide.narrow, d.offset(base, d.near(n), wide.narrow.element))
            x = d.resize(x, wide.wide.bits, signed=wide.signed)
        else:
            x = wide()
        if d.chance(0.2):  # as LLVM factors a symmetric filter
            x = d.binary(d.word("add add sub"), x, wide())
        factor = wide.weights() if d.chance(0.7) else wide()
        term = (
            d.binary("shl", x, d.rng.randrange(wide.bits + 2))
            if d.chance(0.1)
            else d.binary("mul", x, factor)
        )
        total = (
            term if n == 0 and d.chance(0.5) else d.binary(d.word("add add add sub"), total, term)
        )
    if d.chance(0.5):
        total = _rounded_shift(d, total, d.rng.randint(1, wide.bits))
    wide.finish(_clamped(d, total, wide.bits) if d.chance(0.3) else total)


@STEPS.step(1.5, 600)
def sum_of_neighbours(d: Draft) -> None:
    """The even lanes plus the odd ones, or every fourth, of products or of widened lanes."""
    wide, ways = _Widened(d, d.one_of(i8, i16)), d.one_of(2, 2, 4)
    lanes = d.binary("mul", wide(), wide()) if d.chance(0.7) else wide()
    if end := lanes.type.count // ways * ways:
        total, *others = (d.shuffle(lanes, range(n, end, ways)) for n in range(ways))
        for other in others:
            total = d.binary(d.word("add add add sub"), total, other)
        d.keep(total)


@STEPS.step(1, 600)
def extreme_of_chosen_lanes(d: Draft) -> None:
    x, op = d.current(INTEGERS), d.word("umin umin umax smin smax")
    top = 1 << x.type.bits - 1
    identity = {"umin": -1, "umax": 0, "smin": top - 1, "smax": top}[op]
    candidates = d.one_of(x, integers(x.type.element, range(x.type.count)))
    chosen = d.select(d.mask(x.type.count), candidates, number(x.type, d.near(identity)))
    d.keep(d.call(f"llvm.vector.reduce.{op}", x.type.element, chosen))


@STEPS.step(2.5, 600)
def total_of_sums(d: Draft) -> None:
    """Products that are added up in words, often round a loop, before anything is reduced."""
    type_ = vector(d.lanes, i32)

    def with_term(sums: Term) -> Term:
        wide = _Widened(d, d.one_of(i8, i8, i16))
        wide.wide = wide.narrow.with_bits(d.one_of(32, 32, 2 * wide.bits))
        term = d.binary("mul", wide(), wide.or_constant()) if d.chance(0.75) else wide()
        term = d.resize(term, 32, signed=wide.signed)
        return d.binary("add", sums, term if term.type is type_ else sums)

    start = number(type_, 0) if d.chance(0.85) else d.load(type_)
    sums = repeated(d, start, with_term) if d.chance(0.7) else with_term(start)
    sums = with_term(sums) if d.chance(0.4) else sums
    d.keep(d.call("llvm.vector.reduce.add", i32, sums), *[sums] * d.chance(0.1))
    d.used.discard(sums.text)


@STEPS.step(2.5, 1100)
def mask_summary(d: Draft) -> None:
    mask = d.mask(d.current().type.count)
    count, kind = mask.type.count, d.word("sum sum ctpop test test cttz")
    if kind == "sum" or count > 256:
        flags = d.resize(mask, d.one_of(8, 16, 32, 64), signed=d.chance(0.3))
        d.keep(d.call("llvm.vector.reduce.add", flags.type.element, flags))
        return
    bits = d.bitcast(mask, integer(count))
    bits = d.resize(bits, count + d.one_of(1, 8)) if d.chance(0.25) else bits
    if kind == "test":
        d.keep(d.compare(d.word("eq ne"), bits, d.near(d.one_of(0, -1))))
    else:
        d.keep(d.call(f"llvm.{kind}", bits.type, bits, *[number(i1, 0)] * (kind == "cttz")))


@STEPS.step(1.5, 300)
def exchange(d: Draft) -> None:
    """Steps of a sorting network or of a transform."""
    x = d.current((*INTEGERS, f32))
    count = x.type.count
    for _ in range(d.rng.randint(1, 3)):
        distance = 1 << d.rng.randrange(max(1, count.bit_length() - 1))
        flip = d.one_of(distance, distance, 2 * distance - 1)
        partner = d.shuffle(x, (min(n ^ flip, count - 1) for n in range(count)))
        ops = ("fadd", "fsub") if x.type.is_float else d.one_of(_ORDERING, ("add", "sub"))
        low, high = d.binary(ops[0], x, partner), d.binary(ops[1], *d.rng.sample((x, partner), 2))
        x = d.shuffle(low, (n + count * bool(n & distance) for n in range(count)), high)
    d.keep(x)


@STEPS.step(1.5, 600)
def dequantize(d: Draft) -> None:
    """A chain of operations on lanes of a few bits, which can only have a few results."""
    lanes = d.one_of(d.lanes, 64, 128)
    x = d.value(vector(lanes, integer(d.one_of(2, 3, 4, 4, 4, 5))))
    for _ in range(d.rng.randint(1, 4)):
        if x.type.bits < 8 or d.chance(0.3):
            x = d.convert(x, d.one_of(i8, i16, i32, f32, f32, half))
            continue
        scale = d.splat(d.scalar(x.type.element), lanes) if d.chance(0.5) else d.constant(x.type)
        x = d.binary(d.word("fmul fsub" if x.type.is_float else "mul sub xor"), x, scale)
    d.keep(x)


@STEPS.step(2.5, 70)
def table_lookup(d: Draft) -> None:
    """One extract and one insert a lane, as languages without a run-time shuffle write it."""
    lanes, length = min(d.lanes, 70), d.one_of(2, 4, 8, 16, 16, 32, 64, 128, 256, 5, 24, 100)
    element = d.one_of(i8, i8, i16, i32, f32, *d.elements)
    table = d.operand(vector(length, element))
    per_lane = length.bit_count() == 1 and d.chance(0.5)
    if per_lane:
        indices = d.value(vector(lanes, d.one_of(i8, i8, i16, i32)))
    else:
        indices = d.index(d.one_of(length, length, length // 2 + 1), lanes)
    bits, odd_one = d.one_of(32, 64), d.rng.randrange(lanes) if d.chance(0.1) else -1
    result = Term(vector(lanes, element), "poison")
    for lane in range(lanes):
        index = d.extract(indices, lane)
        index = d.binary("and", index, length - 1) if per_lane else index
        entry = d.extract(table, 0 if lane == odd_one else d.resize(index, bits))
        result = d.insert(result, entry, lane)
    d.keep(result)
