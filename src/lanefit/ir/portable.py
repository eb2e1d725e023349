"""Portable operations: what lanefit can say that LLVM IR cannot. None reaches the output.

Where an operation has a *kind*, it is in the instruction's `predicate`; `s` and `u` there stand
for signed and unsigned, one letter an operand.
"""

from lanefit.ir.definitions import (
    ADDRESS,
    ANY,
    ELEMENTS,
    INDEX,
    LANES,
    LIKE_FIRST,
    MASK,
    NARROWER,
    OPERATIONS,
    SAME,
    WIDER,
    Trait,
    arithmetic,
    define,
)
from lanefit.ir.formulas import BITS, S, T, X, Y, power_of_two, saturate

_RESIZING = Trait.LANEWISE | Trait.RESIZES
WRAPPING = "wrapping"  # the kind of NARROW that only truncates, for the sake of a shift before it
_SATURATIONS = ("ss", "su", "uu", WRAPPING)  # how the source is read, and then the result
_PRODUCTS = ("ss", "us", "uu")
SHIFTED = "shifted"  # the kind that a target lists if a NARROW can also do a shift before it
DIFFERENCES = "differences"  # the kind of ACCUMULATE that adds |x - y|

# Arithmetic on unsigned lanes X and Y, or on signed lanes S and T.
UMULH = arithmetic("lane.umulh", X * Y >> BITS, "unsigned high product")
SMULH = arithmetic("lane.smulh", S * T >> BITS, "signed high product")
_FRACTION = S * T + power_of_two(BITS - 2) >> BITS - 1  # only the square of -1.0 overflows
ROUNDED_MULH = arithmetic("lane.rounded_mulh", _FRACTION, "rounded high product")
SATURATED_MULH = arithmetic(
    "lane.saturated_mulh", saturate(_FRACTION, signed=True), "saturating fixed-point product"
)
AVERAGE = arithmetic("lane.average", X + Y + 1 >> 1, "rounded average")
SIGNED_AVERAGE = arithmetic("lane.signed_average", S + T + 1 >> 1, "signed rounded average")
HALVING_ADD = arithmetic("lane.halving_add", X + Y >> 1, "truncated average")
SIGNED_HALVING_ADD = arithmetic("lane.signed_halving_add", S + T >> 1, "signed truncated average")
HALVING_SUBTRACT = arithmetic("lane.halving_subtract", S - T >> 1, "halved difference")
AVERAGES = (AVERAGE, SIGNED_AVERAGE, HALVING_ADD, SIGNED_HALVING_ADD)
ABSOLUTE_DIFFERENCE = arithmetic("lane.absolute_difference", abs(X - Y), "absolute difference")
SIGNED_DIFFERENCE = arithmetic("lane.signed_difference", abs(S - T), "signed absolute difference")

# Other lane-wise operations.
# Wider lanes whose new bits are arbitrary.
ANY_EXTEND = define("lane.any_extend", _RESIZING, x=NARROWER)
# Saturates to half the width.
NARROW = define(
    "lane.narrow",
    _RESIZING,
    kinds=_SATURATIONS,
    indices="if any, a shift to do first, and whether that rounds",
    title="saturating narrowing",
    x=WIDER,
)
# The upper bits of each lane, in lanes of half the width.
HIGH_HALF = define("lane.high_half", _RESIZING, x=WIDER)
# x0 * y0 + x1 * y1 + ... in wider lanes, for the factors x0, y0, x1, y1 ...
DOT = define(
    "lane.dot", _RESIZING, repeats=True, kinds=_PRODUCTS, title="weighted sum", factors=NARROWER
)
# The target's own fptosi: out of range it gives a value, never poison.
CONVERT = define("lane.convert", Trait.LANEWISE, x=LANES)
# The error function, within 3.5 ULP.
ERF = define("lane.erf", Trait.LANEWISE, x=SAME)
# An instruction of the target, named by the kind. Only its rules know it.
OWN = define("lane.own", Trait.LANEWISE, repeats=True, kinds=None, operands=LANES)

# Across lanes.
SPLAT = define("lane.splat", Trait.PURE, scalar=ELEMENTS.moved)
BUILD = define("lane.build", Trait.PURE, repeats=True, scalars=ELEMENTS.moved)
# A position out of range gives poison. Once fitted, the table is several registers.
LOOKUP = define(
    "lane.lookup",
    Trait.PURE,
    repeats=True,
    indices="once fitted, the length of the table",
    title="table lookup",
    positions=LANES,
    table=ELEMENTS.moved,
)
# Adds every x * y, or |x - y|, to any lane of the sums.
ACCUMULATE = define(
    "lane.accumulate", kinds=(*_PRODUCTS, DIFFERENCES), title="dot product", sums=SAME, x=ANY, y=ANY
)
# How many lanes are set, as an i32.
COUNT_TRUE = define("lane.count_true", repeats=True, title="count of true lanes", masks=MASK)

# On pieces only.
# Adds the products of neighbouring lanes to each sum.
PAIR_DOT = define("lane.pair_dot", kinds=_PRODUCTS, sums=SAME, x=ANY, y=ANY)
# NARROW of two registers into one, in the target's lane order.
PACK = define("lane.pack", kinds=_SATURATIONS, low=ANY, high=LIKE_FIRST)
# A shuffle of three or more registers.
TABLE = define("lane.table", repeats=True, indices="as a shuffle's", registers=ELEMENTS)
# The chosen lanes first; the rest are arbitrary.
COMPRESS = define("lane.compress", x=SAME, chosen=ANY)
# The first lanes, moved to the chosen places.
EXPAND = define("lane.expand", x=SAME, chosen=ANY)
# The lanes of masks of bytes, joined, as the bits of an integer.
MASK_BITS = define("lane.mask_bits", repeats=True, masks=MASK)
# A struct of registers that take the lanes in turn.
LOAD_DEALT = define("lane.load_dealt", Trait.READS, address=ADDRESS)
STORE_DEALT = define("lane.store_dealt", Trait.WRITES, registers=ANY, address=ADDRESS)
# Up to a signed count of lanes. The load leaves the others arbitrary.
PREFIX_LOAD = define("lane.prefix_load", Trait.READS, address=ADDRESS, count=INDEX)
PREFIX_STORE = define("lane.prefix_store", Trait.WRITES, value=ANY, address=ADDRESS, count=INDEX)

# On scalars only.
LOAD_IF = define("lane.load_if", Trait.READS, address=ADDRESS, condition=MASK, otherwise=SAME)
STORE_IF = define("lane.store_if", Trait.WRITES, value=ANY, address=ADDRESS, condition=MASK)
COPY_IF = define("lane.copy_if", source=ADDRESS, destination=ADDRESS, size=INDEX, condition=MASK)

LANEWISE: frozenset[str] = frozenset(
    name
    for name, op in OPERATIONS.items()
    if name.startswith("lane.") and Trait.LANEWISE in op.traits
)
