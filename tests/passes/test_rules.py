"""Each arithmetic rule on all pairs of bytes, on all 16-bit floats, and on the edges of the rest.

The operands are tables in the module, and the reference interpreter says what is right.
"""

import random
from functools import cache, partial
from itertools import product

import numpy as np
import pytest
from runnable import CPUS, require

from lanefit.ir.types import bfloat, f32, f64, half, i1, i8, i16, i32, i64, ptr, struct, vector
from lanefit.tools.fuzz.draft import Draft, Term, integers, number, real
from lanefit.tools.fuzz.program import Program
from lanefit.verifier import Status, Suite

WIDER_LANES = 8192


def edges(bits):
    """64 numbers around zero, the extremes, and the ends of narrower types."""
    powers = {0, 1 << bits - 1, *(1 << n for n in (7, 8, 15, 16, 23, 24, 31, 32, 53) if n < bits)}
    near = {
        (sign * power + step) % (1 << bits)
        for power in powers
        for sign in (1, -1)
        for step in (-1, 0, 1)
    }
    return sorted([*near, *range(2, 66)][:64])


def integer_pairs(bits):
    if bits == 8:
        return list(product(range(256), repeat=2))
    rng, pairs = random.Random(bits), list(product(edges(bits), repeat=2))
    while len(pairs) < WIDER_LANES:
        x, y = (rng.getrandbits(rng.choice((bits, rng.randint(1, bits)))) for _ in range(2))
        # Just below and at a multiple, an estimated quotient is most easily off by one.
        pairs += [(x, y), ((x - x % (y or 1) - rng.randrange(2)) % (1 << bits), y)]
    return pairs


def near_ties(wide):
    """Each midpoint between neighbouring halves and bfloats, with its own neighbours."""
    every = np.arange(1 << 15, dtype=np.uint32)
    with np.errstate(all="ignore"):
        grids = every.astype(np.uint16).view(np.float16), (every << 16).view(np.float32)
        exact = np.concatenate([grid.astype(np.float64) for grid in grids])
        ties = ((exact + np.roll(exact, -1)) / 2).astype(f"<f{wide // 8}").view(f"<u{wide // 8}")
    signs = (np.arange(len(ties)) % 2).astype(ties.dtype) << wide - 1
    return np.concatenate([ties - 1, ties, ties + 1]) ^ np.tile(signs, 3)


def float_edges(wide):
    sizes = [2.0**n + step for n in (0, 7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0, 1)]
    values = np.array([*sizes, np.inf, np.nan, 1e-40, 1e30]).astype(f"<f{wide // 8}")
    bits = np.concatenate([values, -values]).view(f"<u{wide // 8}")
    return np.concatenate([bits - 1, bits, bits + 1, bits ^ 0x100])


def tables():
    found = {}
    for bits in (8, 16, 32, 64):
        found[f"x{bits}"], found[f"y{bits}"] = np.array(integer_pairs(bits), f"<u{bits // 8}").T
    found["words"] = np.arange(1 << 16, dtype="<u2")
    for seed in (1, 2):
        found[f"words{seed}"] = np.random.default_rng(seed).permutation(found["words"])
    for wide in (32, 64):
        found[f"ties{wide}"], found[f"edges{wide}"] = near_ties(wide), float_edges(wide)
    return found


def nonzero(d, y, op):
    y = d.select(d.compare("eq", y, 0), number(y.type, 1), y)
    return d.select(d.compare("eq", y, -1), number(y.type, -2), y) if op[0] == "s" else y


def widened(d, sign, *operands, times=2):
    bits = min(64, times * operands[0].type.bits)
    pairs = zip(operands, sign * len(operands), strict=False)
    return [d.resize(x, bits, signed=letter == "s") for x, letter in pairs]


def clamped(d, x, bits, kind):
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if kind[1] == "s" else (0, (1 << bits) - 1)
    x = d.binary("llvm.smax", x, low) if kind[0] == "s" else x
    return d.resize(d.binary(f"llvm.{kind[0]}min", x, high), bits)


def lanewise(op, d, x, y):
    return d.binary(op, x, y)


def one_operand(op, d, x, *_):
    flags = [number(i1, 0)] * op.endswith("z")
    return d.call(op, x.type, x, *flags)


def against_mirror_image(op, d, x):
    return d.binary(op, x, d.shuffle(x, range(x.type.count)[::-1]))


def extreme_of_all(op, d, x):
    return d.call(f"llvm.vector.reduce.{op}", x.type.element, d.binary("fadd", x, x))


def rounded_to_words(op, d, x):
    ceiling = real(x.type, 2.0**30)
    small = d.compare("olt", d.call("llvm.fabs", x.type, x), ceiling)
    return d.call(op, x.type.of(i32), d.select(small, x, ceiling))


def difference_from(zero, d, x):
    return d.binary("fsub", real(x.type, zero), x)


def shift(op, d, x, y):
    return d.binary(op, x, d.binary("and", y, x.type.bits - 1))


def funnel_shift(op, d, x, y):
    return d.call(op, x.type, x, d.binary("xor", x, y), y)


def overflow(op, d, x, y):
    pair = d.call(f"llvm.{op}.with.overflow", struct(x.type, x.type.of(i1)), x, y)
    return d.select(d.member(pair, 1), number(x.type, 77), d.member(pair, 0))


def division(op, d, x, y):
    return d.binary(op, x, nonzero(d, y, op))


def division_of_short_lanes(op, d, x, y):
    shrink = "ashr" if op[0] == "s" else "lshr"
    return division(op, d, d.binary(shrink, x, 1), d.binary(shrink, y, 3))


def division_by_a_scalar(op, d, x, y):
    return d.binary(op, x, d.splat(nonzero(d, d.scalar(y.type.element), op), y.type.count))


def division_by_constants(op, d, x, y):
    top = 1 << x.type.bits - 1
    divisors = [3, 7, 14, 16, top - 1, -7]
    if x.type.count == WIDER_LANES:
        divisors.append(integers(x.type.element, [3, 7, top - 1, -5] * (WIDER_LANES // 4)))
    for divisor in divisors:
        y = d.binary("xor", y, d.binary(op, x, divisor))
    return y


def division_by_long_constants(op, d, x, y):
    for divisor in (1 << 15 | 1, 10**9, (1 << 31) - 1, 86_400 * 10**9, (1 << 31) - 1 << 32):
        multiple = d.binary("sub", x, d.binary(f"{op[0]}rem", x, divisor))
        for dividend in (x, multiple, d.binary("sub", multiple, 1), d.binary("add", multiple, 1)):
            y = d.binary("add", d.binary("mul", y, 3), d.binary(op, dividend, divisor))
    return y


def division_of_51_bits(op, d, x, y):
    shift = "ashr" if op[0] == "s" else "lshr"
    cases = (0, 86_400 * 10**6), (0, 3 << 12), (4, 10**9), (13, 10**7 + 19), (13, 7), (20, 10**4)
    for dropped, divisor in cases:
        short = d.binary(shift, x, dropped)
        multiple = d.binary("sub", short, d.binary(f"{op[0]}rem", short, divisor))
        for offset in (-1, 0, 1):  # the shifts tell the range of a dividend
            beside = d.binary(
                shift, d.binary("shl", d.binary("add", multiple, offset), dropped), dropped
            )
            y = d.binary("add", d.binary("mul", y, 3), d.binary(op, beside, divisor))
    return y


def division_of_short_longs(op, d, x, y):
    shift, total = "ashr" if op[0] == "s" else "lshr", y
    for dropped, of_divisor in product((13, 24), (13, 30, 50)):
        divisor = d.binary("or", d.binary(shift, y, of_divisor), 1)
        quotient = d.binary(op, d.binary(shift, x, dropped), divisor)
        total = d.binary("add", d.binary("mul", total, 3), quotient)
    return total


def division_of_21_bits(op, d, x, y):
    short = d.binary("ashr" if op[0] == "s" else "lshr", x, max(0, x.type.bits - 21))
    for divisor in (3, 7, 9, 127):
        multiple = d.binary("sub", short, d.binary(f"{op[0]}rem", short, divisor))
        below = d.binary("llvm.usub.sat" if op[0] == "u" else "sub", multiple, 1)
        for dividend in (short, multiple, below):
            y = d.binary("add", d.binary("mul", y, 3), d.binary(op, dividend, divisor))
    return y


def average(d, x, y):
    total = d.binary("add", d.binary("add", *widened(d, "u", x, y)), 1)
    return d.resize(d.binary("lshr", total, 1), x.type.bits)


def absolute_difference(d, x, y):
    difference = d.binary("sub", *widened(d, "u", x, y))
    return d.call("llvm.abs", difference.type, difference, number(i1, 0))


def larger_less_smaller(d, x, y):
    return d.binary("sub", d.binary("llvm.umax", x, y), d.binary("llvm.umin", x, y))


def high_product(sign, op, d, x, y):
    return d.binary(op, d.binary("mul", *widened(d, sign, x, y)), x.type.bits + 1)


def rounded_product(keep, d, x, y):
    bits = x.type.bits
    total = d.binary("add", d.binary("mul", *widened(d, "s", x, y)), 1 << bits - 2)
    result = d.binary("ashr", total, bits - 1)
    return {"all": result, "low": d.resize(result, bits), "clamp": clamped(d, result, bits, "ss")}[
        keep
    ]


def saturating_narrow(kind, d, x, y):
    return clamped(d, d.binary("mul", *widened(d, kind[0], x, y)), x.type.bits, kind)


def rounding_narrow(kind, d, x, y):
    total = d.binary("add", d.binary("mul", *widened(d, kind[0], x, y)), 8)
    return clamped(d, d.binary("ashr" if kind[0] == "s" else "lshr", total, 4), x.type.bits, kind)


def narrower(sign, d, x, y):
    """None of these needs the width that it is written in."""
    x, y = widened(d, sign, x, y, times=4)
    larger = d.binary("llvm.smax", d.binary("sub", x, y), d.binary("ashr", x, 2))
    return d.select(d.compare("ult", x, y), larger, d.binary("llvm.umin", x, y))


def dot_product(kind, d, x, y):
    products = d.binary("mul", *widened(d, kind, x, y, times=32 // x.type.bits))
    return d.call("llvm.vector.reduce.add", i32, products)


def sum_of_differences(d, x, y):
    return d.call("llvm.vector.reduce.add", i32, d.resize(absolute_difference(d, x, y), 32))


def weighted_sum(sign, weights, d, x, y):
    """The weights are in 256ths of a lane's range."""
    terms = widened(d, sign, x, y, d.binary("xor", x, y))
    a, b, c = (
        d.binary("mul", t, w << x.type.bits - 8) for t, w in zip(terms, weights, strict=True)
    )
    return d.binary("add", d.binary("add", a, b), c)


def sum_of_two_products(kind, d, x, y):
    first, second = widened(d, kind, x, y), widened(d, kind, y, x)
    return d.binary("add", d.binary("mul", *first), d.binary("mul", *second))


def product_over_all_ones(rounds, d, x, y):
    ones = (1 << x.type.bits) - 1
    total = d.binary("add", d.binary("mul", *widened(d, "u", x, y)), ones // 2 * rounds)
    return d.binary("udiv", total, ones)


def odd_lanes(op, d, x, y):
    """In lanes of three quarters the width."""
    pair = (d.resize(each, x.type.bits * 3 // 4) for each in (x, y))
    return d.resize(d.binary(op, *pair), x.type.bits, signed=True)


def conversion(op, element, d, x, *_):
    if op.endswith(".sat"):
        return d.call(f"llvm.{op}", x.type.of(element), x)
    return d.cast(op, x, x.type.of(element))


def fused(d, x, y, z):
    return d.call("llvm.fma", x.type, x, y, z)


def fused_near_ties(d, x):
    """The product lies exactly between two floats; a tiny addend has to decide."""
    odd = d.cast("uitofp", d.binary("or", d.resize(x, 32), 0x1001), x.type.of(f32))
    tiny = d.binary("fmul", d.cast("sitofp", x, odd.type), real(odd.type, 2.0**-60))
    return fused(d, odd, real(odd.type, 4097.0), tiny)


def each(rule, *choices):
    """The rule with every combination of its first arguments; a string lists them."""
    lists = (c.split() if isinstance(c, str) else c for c in choices)
    return [partial(rule, *arguments) for arguments in product(*lists)]


DIVISIONS = "udiv sdiv urem srem"
FOR_ALL_WIDTHS = [
    *each(lanewise, "mul llvm.sadd.sat llvm.ssub.sat llvm.uadd.sat llvm.usub.sat"),
    *each(lanewise, "llvm.umin llvm.umax"),
    *each(one_operand, "llvm.ctpop llvm.ctlz llvm.cttz"),
    *each(shift, "shl lshr ashr llvm.sshl.sat llvm.ushl.sat"),
    *each(funnel_shift, "llvm.fshl llvm.fshr"),
    *each(overflow, "sadd ssub uadd usub smul umul"),
    *each(division, DIVISIONS),
    *each(division_of_short_lanes, "udiv srem"),
    *each(division_by_a_scalar, "urem sdiv"),
    *each(division_by_constants, "udiv srem"),
    *each(division_of_21_bits, "udiv sdiv"),
    *each(odd_lanes, "llvm.sadd.sat llvm.uadd.sat llvm.smin"),
    *each(conversion, "sitofp uitofp", [bfloat, f32]),
    partial(larger_less_smaller),
]
THROUGH_WIDER_LANES = [
    partial(average),
    *each(product_over_all_ones, [False, True]),
    partial(absolute_difference),
    *each(high_product, "u s", "lshr ashr"),
    *each(rounded_product, "all low clamp"),
    *each(saturating_narrow, "ss su uu"),
    *each(rounding_narrow, "ss su uu"),
    *each(narrower, "u s"),
]
DOTS = [
    partial(sum_of_differences),
    *each(dot_product, "uu us ss"),
    *each(weighted_sum, "u s", [(77, 150, 29), (127, 127, -128), (-100, -29, 3)]),
    *each(sum_of_two_products, "us ss"),
]
FROM_FLOATS = each(conversion, "fptosi fptoui fptosi.sat fptoui.sat", [i8, i16, i32, i64])
FROM_FLOATS += [
    *each(against_mirror_image, "llvm.minnum llvm.maxnum llvm.minimumnum"),
    *each(extreme_of_all, "fmin fmax"),
    *each(one_operand, "llvm.round"),
    *each(rounded_to_words, "llvm.lround llvm.lrint"),
]
ON_SMALL_FLOATS = [*each(conversion, "fpext", [f32, f64]), *each(conversion, "fptosi.sat", [i16])]
ON_SMALL_FLOATS += each(difference_from, [-0.0, 0.0])
# The element, the tables that hold the operands, and the rules.
GROUPS = [
    *((e, f"x{e.bits} y{e.bits}", FOR_ALL_WIDTHS) for e in (i8, i16, i32, i64)),
    *((e, f"x{e.bits} y{e.bits}", THROUGH_WIDER_LANES) for e in (i8, i16, i32)),
    (i64, "x64 y64", each(division_by_long_constants, "udiv sdiv")),
    (i64, "x64 y64", each(division_of_short_longs, DIVISIONS)),
    (i64, "x64 y64", each(division_of_51_bits, "udiv sdiv")),
    *((e, f"x{e.bits} y{e.bits}", DOTS) for e in (i8, i16)),
    *((e, f"edges{e.bits}", FROM_FLOATS) for e in (f32, f64)),
    *((e, f"ties{e.bits}", each(conversion, "fptrunc", [half, bfloat])) for e in (f32, f64)),
    *((e, "words", ON_SMALL_FLOATS) for e in (half, bfloat)),
    *((e, "words words1", each(lanewise, "fadd fmul fdiv")) for e in (half, bfloat)),
    *((e, "words words1 words2", [partial(fused)]) for e in (half, bfloat)),
    (i16, "words", [*each(conversion, "sitofp uitofp", [half, bfloat]), partial(fused_near_ties)]),
]


@cache
def suite():
    data, parts = tables(), []
    for name, table in data.items():
        text = "\\" + table.tobytes().hex("\\")
        parts.append(f'@{name} = internal constant [{table.nbytes} x i8] c"{text}"')
    for element, names, rules in GROUPS:
        for rule in rules:
            title = " ".join(map(str, (rule.func.__name__, *rule.args, "of", element, names)))
            d = Draft(title, random.Random(0), 0, ())
            operands = (
                d.load(vector(len(data[n]), element), Term(ptr, f"@{n}")) for n in names.split()
            )
            d.store(rule(d, *operands), d.parameter(ptr, "noalias"))
            parts.append(str(Program(f'"{title}"', tuple(d.parameters), ()).with_lines(d.lines)))
    return Suite("\n".join(parts), cases=1)


@pytest.mark.parametrize("subject", CPUS)
def test_rules_are_exact(subject):
    require(subject)
    name, _, features = subject.partition(",")
    verdicts = suite().run(name, features=features, witness=False).verdicts
    assert len(verdicts) == sum(len(rules) for _, _, rules in GROUPS)
    wrong = [str(verdict) for verdict in verdicts if verdict.status is not Status.SAME]
    assert not wrong, "\n".join(wrong)
