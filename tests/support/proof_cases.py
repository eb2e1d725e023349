"""For each integer lane-wise rule, the instructions on which it is proved.

A case builds an instruction from three inputs of one lane width. Lanes are symbolic, but the
constants that a rule looks at are samples.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.build import ashr, compare, resize, select, smax, smin, umin
from lanefit.ir.constants import poison
from lanefit.ir.formulas import limits
from lanefit.ir.types import i1, i32, struct
from lanefit.ir.values import Instruction, Number
from lanefit.passes.expand import (
    arithmetic,
    bit_twiddling,
    booleans,
    division,
    meanings,
    narrowing,
    odd_integers,
)
from lanefit.passes.lift import fields, forms, idioms, scalars
from lanefit.passes.normalize import algebra
from lanefit.passes.select import common

WIDTHS = (8, 16, 32, 64)
HALVES = (8, 16, 32)  # for cases that also use lanes of twice the width
ODD = (4, 12, 24, 48)
SIGNS = (False, True)
PREDICATES = sorted(opcodes.INTEGER_PREDICATES)
ORDERINGS = [each for each in PREDICATES if each not in ("eq", "ne")]
EXTREMES = sorted(traits.INTEGER_EXTREMES)


class Proof(NamedTuple):
    cases: list
    widths: tuple
    lacking: tuple  # what the target lacks, besides the instruction's own operation
    as_integers: bool
    facts: dict  # about the target


PROOFS = {}


def prove(module, names, cases, widths=WIDTHS, lacking=(), as_integers=False, **facts):
    for name in names.split():
        rule = f"{module.__name__.removeprefix('lanefit.passes.')}.{name}"
        PROOFS.setdefault(rule, []).append(Proof(cases, widths, lacking, as_integers, facts))


def each(case, *choices):
    """The case with every combination of its first arguments; a string lists them."""
    lists = (c.split() if isinstance(c, str) else c for c in choices)
    return [partial(case, *arguments) for arguments in product(*lists)]


def binary(*ops):
    return each(lambda op, x, y, z: x.combine(op, y), ops)


def unary(op, x, *_):
    flags = [Number(i1, 0)] if op in ("llvm.abs", "llvm.ctlz", "llvm.cttz") else []
    return build.call(op, x.type, x, *flags)


def wide(x, signed=False):
    return resize(x, 2 * x.type.bits, signed=signed)


def half(x):
    return resize(x, x.type.bits // 2)


def constant(x, value):
    return Number(x.type, value)


def uniform(x):
    return build.splat(Instruction("input", x.type.element), x.type.count)


def carried(x):
    return Instruction("phi", x.type)


def flagged(inst, *flags):
    inst.flags = flags
    return inst


# Identities.
prove(algebra, "constant_last", each(lambda op, x, *_: constant(x, 5).combine(op, x), EXTREMES))
prove(algebra, "with_zero", each(lambda op, x, *_: x.combine(op, 0), "add sub or xor shl ashr"))
prove(algebra, "times_one_or_zero", each(lambda n, x, *_: x * n, (0, 1)))
prove(algebra, "needless_mask", each(lambda n, x, *_: umin(x, 6) & n, (0, 7, -1)))
prove(algebra, "known_choice", each(lambda n, x, y, z: select(Number(i1, n), x, y), (0, 1)))
prove(algebra, "known_choice", [lambda x, y, z: select(compare("eq", y, z), x, x)])
prove(algebra, "freeze_constant", [lambda x, *_: build.freeze(poison(x.type))])
prove(algebra, "truncate_resized", each(lambda s, x, *_: half(wide(x, s)), SIGNS))
prove(algebra, "truncate_resized", each(lambda s, x, *_: half(wide(wide(x, s), s)), SIGNS))
prove(algebra, "extend_extended", each(lambda s, x, *_: wide(wide(x, s), True), SIGNS))
prove(algebra, "extend_truncated", [lambda x, *_: wide(half(x & 15))])
prove(algebra, "extend_truncated", [lambda x, *_: wide(half(ashr(x, x.type.bits - 2)), True)])
prove(
    algebra,
    "mask_as_it_is",
    [lambda x, *_: resize(compare("slt", ashr(x, x.type.bits - 1), 0), x.type.bits, signed=True)],
)


def _biased(bits, x, y, z):
    return ashr(x << x.type.bits - bits, x.type.bits - bits) ^ -1 << bits - 1


def _extreme(predicate, swapped, x, y, z):
    return select(compare(predicate, x, y), *((y, x) if swapped else (x, y)))


def _clamp_from_zero(is_truncated, x, *_):
    above = half(umin(x, 15)) if is_truncated else umin(x, 100)
    return select(compare("slt", x, 0), constant(above, 0), above)


def _magnitude(predicate, bound, x, *_):
    arms = (x, -x) if predicate.startswith("sg") else (-x, x)
    return select(compare(predicate, x, bound), *arms)


def _conditional_sum(is_count, swapped, x, y, z):
    total = carried(x)
    arms = flagged(total + (1 if is_count else z), "nsw"), total
    return select(compare("slt", x, y), *(reversed(arms) if swapped else arms))


def _threshold(predicate, signed, x, y, z):
    signed &= not predicate.startswith("u")
    return compare(predicate, wide(x, signed), uniform(wide(x)))


def _wider_subtraction(predicate, is_narrowed, x, *_):
    extended = wide(x)
    other = Instruction("input", extended.type)
    difference = x - half(other) if is_narrowed else half(extended - other)
    return select(compare(predicate, other, extended), difference, 0)


def _frozen(op, signed, x, y, z):
    return build.freeze(flagged(wide(x, signed) + wide(y), "nsw").combine(op, 3))


prove(forms, "extreme_from_compare", each(_extreme, ORDERINGS, SIGNS))
prove(forms, "clamp_from_zero", each(_clamp_from_zero, SIGNS))
prove(forms, "magnitude_from_compare", each(_magnitude, "sgt sle", (-1, 0)))
prove(forms, "magnitude_from_compare", each(_magnitude, "sge slt", (0, 1)))
prove(forms, "add_zero_instead", each(_conditional_sum, SIGNS, SIGNS))
prove(forms, "decided_extreme", each(lambda op, x, y, z: (x & 7).combine(op, y & 15 | 7), EXTREMES))
prove(forms, "decided_compare", each(lambda p, x, y, z: compare(p, x & 7, y & 15 | 8), ORDERINGS))
prove(forms, "decided_compare", each(lambda p, x, *_: compare(p, x & 7, 7), "ule sgt"))
prove(scalars, "limit_the_threshold", each(_threshold, PREDICATES, SIGNS), HALVES)
prove(forms, "magnitude_of_natural", [lambda x, *_: build.absolute(x >> 1)])
prove(
    forms, "subtract_at_most_all", [lambda x, y, z: wide(x).combine("llvm.usub.sat", wide(y) << 3)]
)
prove(forms, "subtract_wider_lanes", each(_wider_subtraction, "ult ule", SIGNS))
prove(
    forms, "add_constant_last", [lambda x, y, z: flagged(x + 5, "nsw") + y, lambda x, *_: x + 5 + 6]
)
prove(
    forms,
    "count_by_adding",
    [lambda x, y, z: carried(x) - resize(compare("eq", x, y), x.type.bits, signed=True)],
)
prove(forms, "freeze_before_extending", each(_frozen, "shl lshr sub llvm.smin", SIGNS))
prove(forms, "subtract_the_bias", each(_biased, (4, 8)), WIDTHS[1:])
prove(forms, "truncate_the_scalars", [lambda x, *_: half(uniform(x))])
prove(
    forms,
    "remainder_from_quotient",
    each(lambda op, x, *_: x - x.combine(op, 3) * 3, "udiv sdiv"),
    as_integers=True,
)
prove(
    idioms,
    "rounded_high_product",
    [lambda x, y, z: ashr(wide(x, True) * wide(y, True) + (1 << x.type.bits - 2), x.type.bits - 1)],
    HALVES,
)


def _bound(op, signed, x, *_):
    return wide(x, signed and op.startswith("llvm.s")).combine(op, uniform(wide(x)))


def _offset(op, signed, x, *_):
    lanes = resize(x, 4 * x.type.bits, signed=signed)
    return umin(smax(flagged(lanes.combine(op, uniform(lanes)), "nsw"), 3), 100)


def _field(start, length, x, y, z):
    bits = x.type.bits
    a, b, c = (resize(lanes, 4 * bits) for lanes in (x, y, z))
    return (a << 2 * bits | b << bits | c) >> start * bits // 8 & (1 << length * bits // 8) - 1


def _summed_field(room, start, x, y, z):
    a, b, c = (resize(lanes & 63, 32) for lanes in (x, y, z))
    return resize(((a << room) + b << room) + c >> start, 8)


def _nudged(up, down, x, *_):
    product = wide(x, True) * 77
    nudge = select(compare("sgt", x, -1), product.matching(up), product.matching(down))
    return (product + nudge).combine("sdiv", 16)


def _fraction(op, signed, factor, half, x, *_):
    product = wide(x, signed) * factor
    return (product + half if half else product).combine(op, 12)


def _floor(divisor, x, *_):
    x = ashr(x, 1)
    return x.combine("sdiv", divisor) + ashr(x.combine("srem", divisor), x.type.bits - 1)


def _floor_by_bits(predicate, divisor, x, *_):
    sign = 1 << x.type.bits - 1
    is_inexact = compare(predicate, x & sign + divisor - 1, sign + (predicate == "eq"))
    return x.combine("sdiv", divisor) + resize(is_inexact, x.type.bits, signed=True)


prove(scalars, "limit_the_bound", each(_bound, EXTREMES, SIGNS), HALVES)
prove(scalars, "limit_the_offset", each(_offset, "add sub", SIGNS), (8, 16))
FRACTIONS = each(_fraction, "lshr ashr", (True,), (181, -2000), (0, 2048))
FRACTIONS += each(_fraction, "lshr ashr", (False,), (4095,), (0,))
prove(idioms, "product_with_a_fraction", FRACTIONS, (16,))
prove(fields, "field_from_its_parts", each(_field, (3, 12, 18), (6, 8)), (8, 16))
prove(fields, "field_from_its_parts", each(_summed_field, (6, 7), (2, 4, 10)), (8,))
prove(forms, "round_away_by_shifting", each(_nudged, (8, 0), (-7, -8, 77)), (8,))
prove(forms, "floor_division", each(_floor, (3, 8, 10)), as_integers=True)
prove(
    forms, "floor_division", [partial(_floor_by_bits, "eq", 2), partial(_floor_by_bits, "ugt", 8)]
)


# Operations that a target lacks.
def _overflowing(op, x, y, z):
    return build.call(f"llvm.{op}.with.overflow", struct(x.type, x.type.of(i1)), x, y)


def _fixed_point(op, x, y, z):
    return build.call(f"llvm.{op}", x.type, x, y, Number(i32, x.type.bits - 1))


def _narrow(kind, x, *_):
    return build.portable(portable.NARROW, half(x).type, x, kind=kind)


FUNNELS = each(lambda op, x, y, z: build.call(op, x.type, x, y, z), "llvm.fshl llvm.fshr")
HIGH_PRODUCTS = binary(portable.UMULH, portable.SMULH)
prove(arithmetic, "result_and_overflow", each(_overflowing, "sadd ssub uadd usub smul umul"))
prove(
    arithmetic,
    "fixed_point_product",
    each(_fixed_point, "smul.fix umul.fix smul.fix.sat umul.fix.sat"),
    HALVES,
)
prove(arithmetic, "three_way_compare", binary("llvm.scmp", "llvm.ucmp"))
prove(arithmetic, "funnel_shift", FUNNELS, (*WIDTHS, 12))
prove(arithmetic, "hint", binary("llvm.expect"))
prove(arithmetic, "high_half_of_product", HIGH_PRODUCTS, HALVES)
prove(arithmetic, "saturated_product", binary(portable.SATURATED_MULH))
prove(arithmetic, "average_without_carry", binary(portable.AVERAGE))
prove(arithmetic, "average_less_rounding halve_without_carry", binary(portable.HALVING_ADD))
prove(
    arithmetic,
    "average_of_biased_lanes signed_average_without_carry",
    binary(portable.SIGNED_AVERAGE),
)
prove(arithmetic, "halve_biased_lanes", binary(portable.SIGNED_HALVING_ADD), (8,))
prove(arithmetic, "signed_halve_without_carry", binary(portable.SIGNED_HALVING_ADD))
prove(arithmetic, "larger_less_smaller", binary(portable.ABSOLUTE_DIFFERENCE))
prove(arithmetic, "signed_larger_less_smaller", binary(portable.SIGNED_DIFFERENCE))
prove(
    arithmetic,
    "clamp_then_truncate",
    each(_narrow, ("ss", "su", "uu", portable.WRAPPING)),
    WIDTHS[1:],
)
prove(arithmetic, "compare_and_select", binary(*EXTREMES))
prove(arithmetic, "add_what_fits", binary("llvm.uadd.sat"))
prove(arithmetic, "subtract_what_is_there", binary("llvm.usub.sat"))
prove(arithmetic, "limit_on_overflow", binary("llvm.sadd.sat", "llvm.ssub.sat"))
prove(arithmetic, "larger_of_both_signs", each(unary, "llvm.abs"))
prove(meanings, "compute_the_meaning", binary(*sorted(meanings.RULES.by_op)))
prove(common, "difference_both_ways", binary(portable.ABSOLUTE_DIFFERENCE))
prove(
    common,
    "extend_with_zeros",
    [lambda x, *_: build.cast(portable.ANY_EXTEND, x, wide(x).type.element)],
)

prove(bit_twiddling, "add_neighbouring_fields", each(unary, "llvm.ctpop"))
prove(bit_twiddling, "count_above_smeared_bits", each(unary, "llvm.ctlz"))
prove(bit_twiddling, "count_below_lowest_bit", each(unary, "llvm.cttz"))
prove(bit_twiddling, "count_below_lowest_bit", each(unary, "llvm.cttz"), lacking=("llvm.ctpop",))
prove(bit_twiddling, "swap_bytes", each(unary, "llvm.bswap"), WIDTHS[1:])
prove(bit_twiddling, "swap_ever_larger_fields", each(unary, "llvm.bitreverse"))
prove(bit_twiddling, "shift_back_to_compare", binary("llvm.ushl.sat", "llvm.sshl.sat"))

prove(
    booleans, "arithmetic_as_logic", binary("add", "sub", "mul", *EXTREMES, "llvm.uadd.sat"), (1,)
)
prove(booleans, "only_defined_case", binary(*sorted(opcodes.DIVISIONS | opcodes.SHIFTS)), (1,))
prove(booleans, "compare_masks", each(lambda p, x, y, z: compare(p, x, y), PREDICATES), (1,))
prove(booleans, "reverse_one_bit", each(unary, "llvm.bitreverse"), (1,))


# Truncation.
def _clamped(kind, x, *_):
    low, high = limits(x.type.bits // 2, signed=kind[1] == "s")
    return half(smin(smax(x, low), high) if kind[0] == "s" else umin(x, high))


def _shifted(op, x, *_):
    return half(x.combine(op, x.type.bits // 2))


prove(narrowing, "take_high_halves shift_while_truncating", each(_shifted, "lshr ashr"), WIDTHS[1:])
prove(narrowing, "truncate_by_saturating", each(_clamped, "ss su uu"), WIDTHS[1:])
prove(
    narrowing,
    "signs_in_own_lanes",
    [lambda x, y, z: select(compare("slt", x, 0), half(y), half(z))],
    WIDTHS[1:],
    packs_to_truncate=True,
)


# Lanes of odd widths.
def _odd_extension(op, x, *_):
    container = resize(x, 1 << x.type.bits.bit_length())
    source = Instruction("input", container.type)
    return build.cast(op, resize(source, x.type.bits), container.type.element)


_IN_CONTAINER = ("add", "sub", "and", "xor", "shl", "lshr", "ashr", *EXTREMES, "llvm.usub.sat")
prove(
    odd_integers,
    "extend_in_container",
    each(_odd_extension, ("zext", "sext", portable.ANY_EXTEND)),
    ODD,
)
prove(odd_integers, "compute_in_container", binary(*_IN_CONTAINER) + each(unary, "llvm.abs"), ODD)
prove(
    odd_integers,
    "compute_in_container",
    each(lambda p, x, y, z: compare(p, x, y), "eq slt uge"),
    ODD,
)
prove(odd_integers, "compute_in_container", binary("mul", *sorted(opcodes.DIVISIONS)), ODD[:1])
prove(
    odd_integers,
    "saturate_in_container",
    binary("llvm.sadd.sat", "llvm.ssub.sat", "llvm.uadd.sat"),
    ODD,
)
prove(
    odd_integers,
    "saturate_in_container",
    binary("llvm.sadd.sat", "llvm.ssub.sat", "llvm.uadd.sat"),
    ODD,
    widest_saturating=64,
)
prove(
    odd_integers, "count_or_reverse_bits", each(unary, "llvm.ctlz llvm.cttz llvm.bitreverse"), ODD
)


# Division.
def _by(op, divisor, x, *_):
    return x.combine(op, divisor)


def _of_naturals(op, x, y, z):
    return (x >> 1).combine(op, y >> 1)


prove(division, "unsigned_where_nothing_is_negative", each(_of_naturals, "sdiv srem"))
prove(division, "by_powers_of_two", each(_by, sorted(opcodes.DIVISIONS), (1, 2, 64)))
prove(
    division,
    "by_a_constant",
    each(_by, "udiv", (3, 7, 14, 255)) + each(_by, "urem", (9,)),
    as_integers=True,
)
prove(division, "by_a_signed_constant", each(_by, "sdiv", (3, 7, -9)), as_integers=True)
