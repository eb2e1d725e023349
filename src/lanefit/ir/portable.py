"""Portable operations: what lanefit can say that LLVM IR cannot. None reaches the output.

Where an operation has a *kind*, it is in the instruction's `predicate`; `s` and `u` there stand
for signed and unsigned, one letter an operand.
"""

# Lane by lane.
UMULH = "lane.umulh"  # the high half of the unsigned product
SMULH = "lane.smulh"
ROUNDED_MULH = "lane.rounded_mulh"  # (x * y + half) >> (bits - 1), signed, wrapping
SATURATED_MULH = "lane.saturated_mulh"  # likewise, but the one product that wraps saturates
AVERAGE = "lane.average"  # (x + y + 1) >> 1, unsigned, without overflow
ABSOLUTE_DIFFERENCE = "lane.absolute_difference"  # of unsigned lanes
ANY_EXTEND = "lane.any_extend"  # wider lanes whose new bits are arbitrary
NARROW = "lane.narrow"  # saturates to half the width; the kind names the source, then the result
HIGH_HALF = "lane.high_half"  # the upper bits of each lane, in lanes of half the width
SHIFTED = "shifted"  # the kind that a target lists if a NARROW can also do a shift before it
DOT = "lane.dot"  # x0 * y0 + x1 * y1 + ... in wider lanes, for operands x0, y0, x1, y1 ...
CONVERT = "lane.convert"  # the target's own fptosi: out of range gives a value, never poison
ERF = "lane.erf"  # the error function, within 3.5 ULP
OWN = "lane.own"  # an instruction of the target, named by the kind; only its rules know it

# Across lanes.
SPLAT = "lane.splat"  # (scalar)
BUILD = "lane.build"  # (one scalar for each lane)
LOOKUP = "lane.lookup"  # (indices, table): an index out of range gives poison
ACCUMULATE = "lane.accumulate"  # (sums, x, y): adds every x * y, or |x - y|, to any lane of sums
DIFFERENCES = "differences"  # the kind of ACCUMULATE that adds |x - y|
COUNT_TRUE = "lane.count_true"  # (mask): how many lanes are set, as an i32

# On pieces only.
PAIR_DOT = "lane.pair_dot"  # (sums, x, y): adds the products of neighbouring lanes to each sum
PACK = "lane.pack"  # (low, high): NARROW of two registers into one, in the target's lane order
TABLE = "lane.table"  # (registers): a shuffle of three or more, by `indices`
COMPRESS = "lane.compress"  # (value, bits): the chosen lanes first; the rest are arbitrary
EXPAND = "lane.expand"  # (value, bits): the first lanes, moved to the chosen places
MASK_BITS = "lane.mask_bits"  # (masks of bytes): their lanes, joined, as the bits of an integer
LOAD_DEALT = "lane.load_dealt"  # (pointer): a struct of registers that took the lanes in turn
STORE_DEALT = "lane.store_dealt"  # (such a struct, pointer)
PREFIX_LOAD = (
    "lane.prefix_load"  # (pointer, count): up to a signed count of lanes; the rest are any
)
PREFIX_STORE = "lane.prefix_store"  # (value, pointer, count): likewise

# On scalars only.
LOAD_IF = "lane.load_if"  # (pointer, condition, otherwise)
COPY_IF = "lane.copy_if"  # (source, destination, bytes, condition)
STORE_IF = "lane.store_if"  # (value, pointer, condition)

LANEWISE = frozenset(
    {
        UMULH,
        SMULH,
        ROUNDED_MULH,
        SATURATED_MULH,
        AVERAGE,
        ABSOLUTE_DIFFERENCE,
        ANY_EXTEND,
        NARROW,
        HIGH_HALF,
        DOT,
        CONVERT,
        ERF,
        OWN,
    }
)
