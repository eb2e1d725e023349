"""Kernels of every family, at any lane count and element type."""

import random
import re
from itertools import cycle, islice
from math import gcd

from sweep_builder import BITS, Kernel, bits, listed, type_of, vector

LANE_COUNTS = (3, 5, 8, 13, 24, 40, 67, 100, 192, 333, 1000, 4096)
MOST_HELD_OUT_LANES = 512  # LLVM takes many seconds over some longer ones
KINDS = {}


def kind(family, *variants, lanes=LANE_COUNTS):
    """Registers a function of a kernel, a lane count and one of the variants."""

    def register(make):
        KINDS[f"{family}-{make.__name__}"] = make, variants, lanes
        return make

    return register


WIDE = tuple(count for count in LANE_COUNTS if count >= 67)
SHORT = tuple(count for count in LANE_COUNTS if count <= 333)


@kind("wide", "float", "double", "i32", lanes=WIDE)
def polynomial(k, n, element):
    f = "f" * (element in BITS)
    x, y = (k.load(name, vector(n, element)) for name in "ab")
    p, q = x, y
    for step in range(4):
        p, q = (
            k.op(f"{f}add", k.op(f"{f}mul", p, x), step + 1),
            k.op(f"{f}add", k.op(f"{f}mul", q, y), p),
        )
    k.store(k.op(f"{f}sub", p, q))


@kind("wide", ("i8", "i16", 3), ("i8", "i32", 5), ("i16", "i32", 4), ("i16", "i32", 7), lanes=WIDE)
def filter_taps(k, n, variant):
    element, wide, taps = variant
    size, signed = bits(element) // 8, element == "i16"
    weights = (-900, 4000, 15000, 9000, 3000, -700, 90) if signed else (1, 4, 6, 4, 1)
    total = None
    for tap in range(taps):
        x = k.cast(
            "sext" if signed else "zext",
            k.load("a", vector(n, element), tap * size, stride=n * size),
            wide,
        )
        term = k.op("mul", x, weights[tap])
        total = k.op("add", total, term) if total else term
    total = k.op("ashr" if signed else "lshr", k.op("add", total, 8), 14 if signed else 4)
    k.store(
        k.cast(
            "trunc",
            k.call("smax", k.call("smin", total, 32767), -32768) if signed else total,
            element,
        )
    )


@kind(
    "wide",
    ("i8", "zext", "sext"),
    ("i8", "sext", "sext"),
    ("i8", "zext", "zext"),
    ("i16", "sext", "sext"),
    lanes=WIDE,
)
def dot(k, n, variant):
    element, *extensions = variant
    x, y = (
        k.cast(op, k.load(name, vector(n, element)), "i32")
        for name, op in zip("ab", extensions, strict=True)
    )
    k.store(k.reduce("add", k.op("mul", x, y)))


@kind("wide", "i8", "i16", lanes=WIDE)
def blend(k, n, element):
    width = bits(element)
    x, y = (
        k.cast("zext", k.load(name, vector(n, element)), "i32" if width == 8 else "i64")
        for name in "ab"
    )
    mixed = k.op("add", k.op("mul", x, y), k.op("mul", k.op("xor", y, 2**width - 1), 77))
    k.store(k.cast("trunc", k.op("lshr", mixed, width), element))


@kind("wide", "float", lanes=WIDE)
def normalization(k, n, element):
    x = k.load("a", vector(n, element))
    centred = k.op("fsub", x, k.splat(k.op("fdiv", k.reduce("fadd", x), n), n))
    scale = k.call("sqrt", k.reduce("fadd", k.op("fmul", centred, centred)))
    scaled = k.op("fmul", centred, k.splat(k.op("fdiv", f"{element} 1.0", scale), n))
    k.store(k.op("fmul", scaled, k.load("b", vector(n, element), shared=True)))


@kind("wide", ("float", 4), ("float", 6), ("double", 4), ("i32", 4), lanes=(40, 67, 96, 192))
def tile(k, n, variant):
    element, rows = variant
    f, type_ = "f" * (element in BITS), vector(n, element)

    def step(index, sums):
        row, column = (
            k.row("b", type_, index, 16, shared=True),
            k.row("a", vector(rows, element), index, 16),
        )
        products = (k.op(f"{f}mul", row, k.splat(k.extract(column, r), n)) for r in range(rows))
        return [
            k.op(f"{f}add", total, product) for total, product in zip(sums, products, strict=True)
        ]

    for r, total in enumerate(k.repeat(16, [f"{type_} zeroinitializer"] * rows, step)):
        k.store(total, r * n * bits(element) // 8)


@kind("wide", "i32", "i64", lanes=(24, 67, 100, 192))
def rounds(k, n, element):
    size = n * bits(element) // 8

    def step(_, state):
        a, b, c, d = state
        for turn in (7, 13):
            a, c = k.op("add", a, b), k.op("add", c, d)
            b, d = (
                k.op("xor", k.call("fshl", b, b, turn), c),
                k.op("xor", k.call("fshl", d, d, 16), a),
            )
        return a, b, c, d

    for r, word in enumerate(
        k.repeat(12, [k.load("a", vector(n, element), r * size) for r in range(4)], step)
    ):
        k.store(word, r * size)


@kind(
    "odd",
    ("i8", "uadd.sat"),
    ("i16", "ssub.sat"),
    ("i32", "smax"),
    ("double", "copysign"),
    lanes=SHORT,
)
def pairwise(k, n, variant):
    element, name = variant
    k.store(k.call(name, *(k.load(buffer, vector(n, element)) for buffer in "ab")))


@kind("odd", "i8", "i16", lanes=SHORT)
def differences(k, n, element):
    x, y = (k.cast("zext", k.load(name, vector(n, element)), "i32") for name in "ab")
    k.store(k.reduce("add", k.call("abs", k.op("sub", x, y), "i1 false")))


@kind("odd", "float", lanes=SHORT)
def distance(k, n, element):
    gap = k.op("fsub", *(k.load(name, vector(n, element)) for name in "ab"))
    k.store(k.call("sqrt", k.reduce("fadd", k.op("fmul", gap, gap))))


@kind("odd", "i8", "i16", "i32", lanes=SHORT)
def less_least(k, n, element):
    x = k.load("a", vector(n, element))
    k.store(k.op("sub", x, k.splat(k.reduce("umin", x), n)))


@kind("odd", "float", "i16", lanes=SHORT[:-1])
def running_mean(k, n, element):
    f, type_ = "f" * (element in BITS), vector(n, element)

    def step(index, state):
        decayed = k.op("fmul", state[0], 0.875) if f else k.op("ashr", state[0], 1)
        return [k.op(f"{f}add", decayed, k.row("a", type_, index, 24))]

    k.store(*k.repeat(24, [k.load("b", type_)], step))


@kind("odd", ("fptoui", "i8"), ("fptosi", "i16"), ("fptosi", "i32"), ("fptoui", "i32"), lanes=SHORT)
def saturating_cast(k, n, variant):
    op, element = variant
    x = k.op("fmul", k.op("fsub", k.load("a", vector(n, "float")), 1.0), 2.0 ** (bits(element) + 1))
    k.store(k.call(f"{op}.sat", x, result=vector(n, element)))


@kind("odd", "float", lanes=(2, 3, 4, 6, 7))
def matrix_product(k, n, element):
    x, y = (k.load(name, vector(n * n, element)) for name in "ab")
    cells, total = [(row, column) for row in range(n) for column in range(n)], None
    for step in range(n):
        left = k.shuffle(x, (row * n + step for row, _ in cells))
        term = k.op("fmul", left, k.shuffle(y, (step * n + column for _, column in cells)))
        total = k.op("fadd", total, term) if total else term
    k.store(total)


CHANNELS = (("i8", 2), ("i8", 3), ("i8", 4), ("i16", 3), ("float", 3), ("i32", 4), ("i16", 5))


@kind("shuffle", *CHANNELS, lanes=(8, 24, 67, 192, 1000))
def to_planes(k, n, variant):
    element, ways = variant
    x = k.load("a", vector(n * ways, element))
    for channel in range(ways):
        k.store(k.shuffle(x, range(channel, n * ways, ways)), channel * n * bits(element) // 8)


@kind("shuffle", *CHANNELS, lanes=(8, 24, 67, 192, 1000))
def from_planes(k, n, variant):
    element, ways = variant
    x = k.load("a", vector(n * ways, element))
    k.store(k.shuffle(x, (lane % ways * n + lane // ways for lane in range(n * ways))))


@kind("shuffle", (4, 2, 1, 0), (3, 2, 1, 0), (3, 0, 1, 2, 2), lanes=(5, 24, 100, 333))
def swizzle(k, n, variant):
    ways, *order = variant
    x = k.load("a", vector(n * ways, "i8"))
    k.store(k.shuffle(x, (pixel * ways + channel for pixel in range(n) for channel in order)))


@kind("shuffle", 3, 4, lanes=(13, 40, 100, 1000))
def luma(k, n, ways):
    x, total = k.load("a", vector(n * ways, "i8")), None
    for channel, weight in enumerate((54, 183, 19)):
        term = k.op(
            "mul", k.cast("zext", k.shuffle(x, range(channel, n * ways, ways)), "i16"), weight
        )
        total = k.op("add", total, term) if total else term
    k.store(k.cast("trunc", k.op("lshr", total, 8), "i8"))


@kind("shuffle", "i8", "i16", "float", "double", lanes=(4, 6, 8, 12, 16, 24, 64))
def transpose(k, n, element):
    x = k.load("a", vector(n * n, element))
    k.store(k.shuffle(x, (lane % n * n + lane // n for lane in range(n * n))))


@kind("shuffle", "i8", "i16", "float", lanes=(13, 40, 100, 333, 1000))
def reverse(k, n, element):
    k.store(k.shuffle(k.load("a", vector(n, element)), reversed(range(n))))


@kind("shuffle", "i8", "i32", lanes=(13, 40, 100, 192))
def scramble(k, n, element):
    k.store(k.shuffle(k.load("a", vector(n, element)), random.Random(n).sample(range(n), n)))


@kind("shuffle", "i8", "i16", "i32", lanes=(13, 24, 67, 192, 333))
def prefix_sum(k, n, element):
    x = k.load("a", vector(n, element))
    for shift in (1 << step for step in range((n - 1).bit_length())):
        x = k.op(
            "add", x, k.shuffle(x, (lane - shift if lane >= shift else n for lane in range(n)))
        )
    k.store(x)


@kind("shuffle", "i8", "i16", "i32", lanes=(8, 32, 128))
def sort(k, n, element):
    x = k.load("a", vector(n, element))
    for size in (2 << step for step in range(n.bit_length() - 1)):
        for gap in (size >> step for step in range(1, size.bit_length())):
            partner = k.shuffle(x, (lane ^ gap for lane in range(n)))
            larger = (bool(lane & gap) != bool(lane & size) for lane in range(n))
            low, high = k.call("smin", x, partner), k.call("smax", x, partner)
            x = k.shuffle(low, (lane + n * upper for lane, upper in enumerate(larger)), high)
    k.store(x)


@kind(
    "dynamic",
    ("i8", 16),
    ("i8", 64),
    ("i8", 256),
    ("i16", 32),
    ("i16", 256),
    ("float", 16),
    ("i32", 256),
    ("double", 8),
    lanes=(5, 24, 67, 192),
)
def lookup(k, n, variant):
    element, length = variant
    table = k.load("b", vector(length, element), shared=True)
    indices, result = (
        k.op("and", k.load("a", vector(n, "i8")), length - 1),
        f"{vector(n, element)} poison",
    )
    for lane in range(n):
        result = k.insert(
            result, k.extract(table, k.cast("zext", k.extract(indices, lane), "i32")), lane
        )
    k.store(result)


@kind("dynamic", "i8", "i16", "i32", "i64", lanes=(5, 13, 40, 100, 333))
def keep_positive(k, n, element):
    x = k.load("a", vector(n, element))
    address, mask = k.at("out", type_of(x)), k.op("icmp sgt", x, 0)
    k.lines.append(f"call void @llvm.masked.compressstore({x}, {address}, {mask})")


@kind("dynamic", "i8", "i32", lanes=(13, 40, 100))
def spread(k, n, element):
    x = k.load("b", vector(n, element))
    k.store(
        k.call(
            "masked.expandload", k.at("a", type_of(x)), k.op("icmp sgt", x, 0), x, result=type_of(x)
        )
    )


@kind("dynamic", "i8", "i32", "double", lanes=(8, 32, 128))
def swaps(k, n, element):
    x = k.load("a", vector(n, element))
    for swap in range(4):
        i, j = (k.op("and", k.load("b", "i8", 2 * swap + side), n - 1) for side in (0, 1))
        x = k.insert(k.insert(x, k.extract(x, j), i), k.extract(x, i), j)
    k.store(x)


@kind("dynamic", "i16", "float", lanes=(13, 40, 192))
def gather(k, n, element):
    indices = k.cast("zext", k.load("a", vector(n, "i8")), "i32")
    table = k.at("b", vector(256, element), shared=True)
    addresses = k.emit(vector(n, "ptr"), f"getelementptr inbounds {element}, {table}, {indices}")
    everywhere, type_ = f"{vector(n, 'i1')} splat (i1 true)", vector(n, element)
    k.store(k.call("masked.gather", addresses, everywhere, f"{type_} poison", result=type_))


DIVISIONS = tuple((op, f"i{width}") for width in (8, 16, 32, 64) for op in ("udiv", "srem"))


@kind("divide", *DIVISIONS, lanes=(3, 13, 40, 333))
def by_lanes(k, n, variant):
    op, element = variant
    x, y = (k.load(name, vector(n, element)) for name in "ab")
    k.store(k.op(op, x, k.op("or", k.op("lshr", y, bits(element) // 3), 1)))


@kind("divide", *DIVISIONS, lanes=(5, 24, 100, 1000))
def by_one_value(k, n, variant):
    op, element = variant
    divisor = k.op("or", k.op("lshr", k.load("b", element, shared=True), bits(element) // 2), 1)
    k.store(k.op(op, k.load("a", vector(n, element)), k.splat(divisor, n)))


@kind("divide", *DIVISIONS, ("sdiv", "i64"), lanes=(5, 24, 100))
def by_constant(k, n, variant):
    op, element = variant
    k.store(k.op(op, k.load("a", vector(n, element)), 7 if element == "i8" else 1000))


@kind("mask", "i8", "i16", "i32", lanes=(13, 40, 100, 192, 1000))
def argmax(k, n, element):
    x, index = k.load("a", vector(n, element)), element if n < 255 or element != "i8" else "i16"
    largest = k.op("icmp eq", x, k.splat(k.reduce("smax", x), n))
    k.store(k.reduce("umin", k.select(largest, listed(index, range(n)), -1)))


@kind("mask", "i8", "i16", "i32", lanes=(13, 40, 100, 333, 1000))
def count(k, n, element):
    mask = k.op("icmp sgt", *(k.load(name, vector(n, element)) for name in "ab"))
    ones = k.call("ctpop", k.emit(f"i{n}", f"bitcast {mask} to i{n}"))
    k.store(k.cast("zext" if n < 32 else "trunc", ones, "i32"))


@kind("mask", "i8", "i16", "i32", lanes=(13, 40, 100))
def tail(k, n, element):
    length = k.splat(k.op("and", k.load("b", "i8"), (1 << n.bit_length()) - 1), n)
    mask, type_ = k.op("icmp ult", listed("i8", range(n)), length), vector(n, element)
    x = k.call("masked.load", k.at("a", type_), mask, f"{type_} zeroinitializer", result=type_)
    doubled, address = k.op("add", x, x), k.at("out", type_)
    k.lines.append(f"call void @llvm.masked.store({doubled}, {address}, {mask})")


@kind("mask", "i8", "i16", "float", "i64", lanes=(8, 24, 40, 192, 1000))
def validity(k, n, element):
    k.store(k.select(k.load("b", vector(n, "i1")), k.load("a", vector(n, element)), 0))


@kind("mask", "i8", "i16", "float", "i64", lanes=(8, 24, 40, 192, 1000))
def bitmap(k, n, element):
    test = "fcmp ogt" if element in BITS else "icmp sgt"
    k.store(k.op(test, *(k.load(name, vector(n, element)) for name in "ab")))


@kind("mask", ("i8", "i32"), ("i32", "i8"), ("i16", "double"), lanes=(13, 40, 100, 333))
def choose(k, n, variant):
    tested, element = variant
    k.store(
        k.select(
            k.op("icmp slt", k.load("b", vector(n, tested)), 0), k.load("a", vector(n, element)), 1
        )
    )


PACKED = (
    ("i2", "i8"),
    ("i4", "i16"),
    ("i6", "i8"),
    ("i10", "i16"),
    ("i12", "i32"),
    ("i24", "i32"),
    ("i48", "i64"),
)


@kind("packed", *PACKED, lanes=(8, 24, 40, 192, 1000))
def unpack(k, n, variant):
    k.store(k.cast("sext", k.load("a", vector(n, variant[0])), variant[1]))


@kind("packed", *PACKED, lanes=(8, 24, 40, 192, 1000))
def pack(k, n, variant):
    k.store(k.cast("trunc", k.load("a", vector(n, variant[1])), variant[0]))


@kind("packed", "i4", "i12", "i24", lanes=(8, 40, 192))
def mix(k, n, element):
    k.store(k.call("sadd.sat", *(k.load(name, vector(n, element)) for name in "ab")))


@kind("packed", "half", "bfloat", lanes=(5, 13, 40, 100, 1000))
def scale(k, n, element):
    x, y = (k.load(name, vector(n, element)) for name in "ab")
    k.store(k.op("fadd", k.op("fmul", x, y), x))


@kind("packed", "half", "bfloat", lanes=(13, 100, 1000))
def shorten(k, n, element):
    k.store(k.cast("fptrunc", k.load("a", vector(n, "float")), element))


@kind("wide", "float", "i16", lanes=(24, 100, 1000))
def complex_product(k, n, element):
    f, (x, y) = "f" * (element in BITS), (k.load(name, vector(2 * n, element)) for name in "ab")
    (a, b), (c, d) = (
        [k.shuffle(each, range(part, 2 * n, 2)) for part in (0, 1)] for each in (x, y)
    )
    real = k.op(f"{f}sub", k.op(f"{f}mul", a, c), k.op(f"{f}mul", b, d))
    imaginary = k.op(f"{f}add", k.op(f"{f}mul", a, d), k.op(f"{f}mul", b, c))
    k.store(k.shuffle(real, (lane % 2 * n + lane // 2 for lane in range(2 * n)), imaginary))


@kind("wide", "i8", "float", lanes=(67, 333, 1000))
def stencil(k, n, element):
    x = k.load("a", vector(n, element))
    left, right = (
        k.shuffle(x, (min(max(lane + step, 0), n - 1) for lane in range(n))) for step in (-1, 1)
    )
    if element in BITS:
        k.store(k.op("fmul", k.op("fadd", k.op("fadd", left, right), x), 0.25))
    else:
        k.store(
            k.call(
                "umax", k.call("umin", left, right), k.call("umin", k.call("umax", left, right), x)
            )
        )


@kind("wide", "i16", "i32", lanes=(40, 192, 1000))
def fixed_point(k, n, element):
    width = bits(element)
    x, y = (k.cast("sext", k.load(name, vector(n, element)), f"i{2 * width}") for name in "ab")
    scaled = k.op("ashr", k.op("add", k.op("mul", x, y), 2 ** (width - 2)), width - 1)
    k.store(k.cast("trunc", k.call("smin", scaled, 2 ** (width - 1) - 1), element))


@kind("wide", "i8", "i16", lanes=(40, 333, 1000))
def squared_error(k, n, element):
    wide = "i32" if element == "i8" else "i64"
    gap = k.op("sub", *(k.cast("zext", k.load(name, vector(n, element)), wide) for name in "ab"))
    k.store(k.reduce("add", k.op("mul", gap, gap)))


@kind("wide", "i8", "i64", lanes=(24, 100, 1000))
def hamming(k, n, element):
    ones = k.call("ctpop", k.op("xor", *(k.load(name, vector(n, element)) for name in "ab")))
    k.store(k.reduce("add", k.cast("zext", ones, "i32") if element == "i8" else ones))


@kind("wide", "i8", lanes=(40, 192, 1000))
def quantize(k, n, element):
    x = k.load("a", vector(n, "float"))
    largest = k.call("vector.reduce.fmax", k.call("fabs", x), result="float", flags="nnan")
    scaled = k.op("fmul", x, k.splat(k.op("fdiv", "float 127.0", largest), n))
    k.store(k.cast("fptosi", k.call("roundeven", scaled), element))


@kind("shuffle", "i8", lanes=(24, 96, 1000))
def halve(k, n, element):
    rows = [k.cast("zext", k.load(name, vector(2 * n, element)), "i16") for name in "ab"]
    a, b, c, d = (k.shuffle(row, range(side, 2 * n, 2)) for row in rows for side in (0, 1))
    total = k.op("add", k.op("add", k.op("add", a, b), k.op("add", c, d)), 2)
    k.store(k.cast("trunc", k.op("lshr", total, 2), element))


@kind("shuffle", "float", "i16", lanes=(16, 64, 256))
def hadamard(k, n, element):
    f, x = "f" * (element in BITS), k.load("a", vector(n, element))
    for gap in (1 << step for step in range(n.bit_length() - 1)):
        partner = k.shuffle(x, (lane ^ gap for lane in range(n)))
        sums, differences = k.op(f"{f}add", x, partner), k.op(f"{f}sub", partner, x)
        x = k.shuffle(sums, (lane + n * bool(lane & gap) for lane in range(n)), differences)
    k.store(x)


@kind("divide", "i16", "i32", lanes=(24, 100, 1000))
def over(k, n, wide):
    pixels, under = (k.cast("zext", k.load(name, vector(4 * n, "i8")), wide) for name in "ab")
    clear = k.op("xor", k.shuffle(pixels, (lane | 3 for lane in range(4 * n))), 255)
    k.store(
        k.cast("trunc", k.op("add", pixels, k.op("udiv", k.op("mul", under, clear), 255)), "i8")
    )


@kind("mask", "i8", "i32", lanes=(24, 64, 100, 333))
def find(k, n, element):
    mask = k.op("icmp eq", k.op("and", k.load("a", vector(n, element)), 63), 0)
    first = k.call("cttz", k.emit(f"i{n}", f"bitcast {mask} to i{n}"), "i1 false")
    k.store(k.cast("zext" if n < 32 else "trunc", first, "i32"))


@kind("mask", "i8", "i16", "float", lanes=(13, 40, 192))
def store_where(k, n, element):
    x = k.load("a", vector(n, element))
    mask, address = k.op("icmp slt", k.load("b", vector(n, "i8")), 0), k.at("out", type_of(x))
    k.lines.append(f"call void @llvm.masked.store({x}, {address}, {mask})")


@kind("mask", "i8", "float", lanes=(13, 40, 192))
def load_where(k, n, element):
    mask, type_ = k.op("icmp slt", k.load("b", vector(n, "i8")), 0), vector(n, element)
    k.store(k.call("masked.load", k.at("a", type_), mask, f"{type_} zeroinitializer", result=type_))


@kind("packed", "i4", "i2", lanes=(32, 256, 1024))
def dot_with_bytes(k, n, element):
    x, y = (
        k.cast("sext", k.load(*each), "i32")
        for each in (("a", vector(n, element)), ("b", vector(n, "i8")))
    )
    k.store(k.reduce("add", k.op("mul", x, y)))


@kind("packed", "half", "bfloat", lanes=(24, 100, 1000))
def dot_in_floats(k, n, element):
    x, y = (k.cast("fpext", k.load(name, vector(n, element)), "float") for name in "ab")
    k.store(k.reduce("fadd", k.op("fmul", x, y)))


@kind("odd", ("i8", "lshr"), ("i16", "shl"), ("i64", "ashr"), lanes=(13, 40, 100))
def shift_each(k, n, variant):
    element, op = variant
    x, y = (k.load(name, vector(n, element)) for name in "ab")
    k.store(k.op(op, x, k.op("and", y, bits(element) - 1)))


@kind("dynamic", "i8", "i32", lanes=(16, 40, 100))
def compress_in_place(k, n, element):
    x = k.load("a", vector(n, element))
    k.store(k.call("experimental.vector.compress", x, k.op("icmp sgt", x, 0), 0))


@kind("native", ("float", 4), ("float", 8), ("i32", 4), ("i16", 8), ("double", 2), lanes=(1,))
def multiply_add(k, _, variant):
    element, count = variant
    f, (x, y) = "f" * (element in BITS), (k.load(name, vector(count, element)) for name in "ab")
    k.store(k.op(f"{f}add", k.op(f"{f}mul", x, 3), y))


def _name(kind_name, variant, n):
    return (
        f"{kind_name}-{'.'.join(map(str, variant)) if isinstance(variant, tuple) else variant}-{n}"
    )


def _written(kind_name, variant, n):
    kernel = Kernel()
    KINDS[kind_name][0](kernel, n, variant)
    return _name(kind_name, variant, n), kernel.text(kind_name.split("-")[0])


def kernels(pattern="", every=1, start=0):
    """The names and texts of the kernels that match; of those, every so many."""
    shapes = [
        (name, variant, n)
        for name, (_, variants, lanes) in KINDS.items()
        for variant in variants
        for n in lanes
        if re.search(pattern, _name(name, variant, n))
    ]
    return (_written(*shape) for shape in shapes[start::every])


def _other_lane_counts(lanes):
    """Those between the listed ones that keep what all of them have in common."""
    step, all_powers = gcd(*lanes), all(n.bit_count() == 1 for n in lanes)
    between = range(min(lanes), min(max(lanes), MOST_HELD_OUT_LANES), step)
    return [n for n in between if n not in lanes and (n.bit_count() == 1 or not all_powers)]


def held_out(count, seed, pattern=""):
    """Kernels at lane counts that `kernels` never gives, each kind in turn.

    Short vectors are as likely as long ones: each doubling of the length has the same chance.
    """
    rng, shapes = random.Random(seed), {}
    others = {name: _other_lane_counts(lanes) for name, (_, _, lanes) in KINDS.items()}
    names = [name for name in KINDS if others[name] and re.search(pattern, name)]
    rng.shuffle(names)
    for name in islice(cycle(names), count):
        (n,) = rng.choices(others[name], [1 / n for n in others[name]])
        shapes[name, rng.choice(KINDS[name][1]), n] = None
    return (_written(*shape) for shape in shapes)
