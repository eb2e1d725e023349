"""Counts, tests and extremes over all the lanes of a vector, said in their cheapest forms."""

from functools import reduce
from itertools import accumulate
from operator import add

from lanefit.analysis.widths import narrow_view
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_all_ones, lane_numbers, number
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import i1, i8, i16, i32, integer, is_power_of_two
from lanefit.ir.values import Instruction, Value
from lanefit.passes.expand.rows import totals_side_by_side
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_NARROW_WIDTHS = (8, 16, 32)
# Fewer rows do not repay the last steps, and more are better left to a loop of slices.
_FEWEST_ROWS, _MOST_ROWS = 8, 32


def mask_behind(bits: Value) -> Value | None:
    """The mask that an integer is the bits of."""
    bits = bits.operands[0] if bits.op == "zext" else bits
    source = bits.operands[0] if bits.op == "bitcast" and not bits.type.count else bits
    is_computed_mask = source is not bits and source.type.element is i1 and source.op != "load"
    return source if is_computed_mask and source.type.count > 1 else None


def _count_true(mask: Value, bits: int) -> Value:
    return build.resize(build.portable(portable.COUNT_TRUE, i32, mask), bits)


@RULES.on("llvm.ctpop")
def count_mask_bits(inst: Instruction, context: Rewriter) -> Value | None:
    mask = mask_behind(inst.operands[0])
    return mask and _count_true(mask, inst.type.bits)


@RULES.on("llvm.vector.reduce.add")
def sum_of_flags(inst: Instruction, context: Rewriter) -> Value | None:
    (lanes,) = inst.operands
    if lanes.op not in ("zext", "sext") or lanes.operands[0].type.element is not i1:
        return None
    count = _count_true(lanes.operands[0], inst.type.bits)
    return count if lanes.op == "zext" else -count


@RULES.on("llvm.vector.reduce.umin")
def first_chosen_lane(inst: Instruction, context: Rewriter) -> Value | None:
    """The number of the first lane that passes a test, without a vector of all the numbers.

    The mask is cut into rows of one register of bytes. Each column counts the rows from its first
    true lane on, and only that one row of counts is turned into lane numbers.
    """
    (lanes,), target = inst.operands, context.target
    if lanes.op != "select" or target.mask_registers or context.is_shared(lanes):
        return None
    (mask, chosen, otherwise), count = lanes.operands, lanes.type.count
    width, absent = target.register_bits // 8, number(otherwise)
    rows = -(-count // width)
    if lanes.type.bits not in (16, 32) or not (target.fuses_loops and target.holds(i8)):
        return None
    if target.register_bits > 128:  # packing the mask would cross blocks, and cost what it saves
        return None
    if not _FEWEST_ROWS <= rows <= _MOST_ROWS or absent is None or absent < count:
        return None
    if not mask.type.count or list(lane_numbers(chosen) or ()) != list(range(count)):
        return None
    flags = build.zero_padded(build.resize(mask, 8, signed=True), rows * width)
    seen = accumulate((build.subvector(flags, n * width, width) for n in range(rows)), build.umax)
    rows_before = build.resize(reduce(add, seen) + rows, 16)
    first = build.reduce("umin", rows_before * width + build.lane_indices(width, i16))
    found = build.resize(first, inst.type.bits)
    return build.select(build.compare("ult", found, count), found, absent)


@RULES.on("llvm.vector.reduce.umin")
def least_chosen_constant(inst: Instruction, context: Rewriter) -> Value | None:
    """The first lane that passes a test. Inverted, the others are zero: a plain `and`."""
    (lanes,) = inst.operands
    if lanes.op != "select" or context.target.mask_registers or context.is_shared(lanes):
        return None
    mask, chosen, otherwise = lanes.operands
    if not (is_all_ones(otherwise) and lane_numbers(chosen) and lanes.type.bits > 1):
        return None
    return ~build.reduce("umax", build.select(mask, ~chosen, 0))


@RULES.on(portable.BUILD)
def reduce_side_by_side(inst: Instruction, context: Rewriter) -> Value | None:
    first, *others = inst.operands
    if not others or first.op not in traits.REDUCTIONS or not first.type.is_int or first.type is i1:
        return None
    if any(x.op != first.op or x.operands[0].type is not first.operands[0].type for x in others):
        return None
    rows = [each.operands[0] for each in inst.operands]
    if not is_power_of_two((count := rows[0].type.count) * len(rows)):
        return None
    assert isinstance(first, Instruction)
    return totals_side_by_side(Reducer(first), rows, count, context.target)


@RULES.on("icmp")
def any_or_all(inst: Instruction, context: Rewriter) -> Value | None:
    """The word is cheaper if it serves a second test, or is there anyway for its last bit."""
    bits, other = inst.operands
    mask = mask_behind(bits) if inst.predicate in ("eq", "ne") else None
    if not mask or sum(each.op in ("icmp", "llvm.ctlz") for each in context.users(bits)) > 1:
        return None
    if number(other) == 0:
        return build.reduce("or", mask) ^ (inst.predicate == "eq")
    if is_all_ones(other) and bits.op == "bitcast":
        return build.reduce("and", mask) ^ (inst.predicate == "ne")
    return None


@RULES.on(
    "llvm.vector.reduce.umin",
    "llvm.vector.reduce.umax",
    "llvm.vector.reduce.smin",
    "llvm.vector.reduce.smax",
)
def extreme_of_narrow_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    (lanes,), op = inst.operands, inst.op.rsplit(".", 1)[1]
    for bits in _NARROW_WIDTHS if lanes.op in ("zext", "sext") else ():
        if context.target.holds(integer(bits)) and (
            view := narrow_view(lanes, bits, signed=lanes.op == "sext")
        ):
            narrow_op = op if lanes.op == "sext" else f"u{op[1:]}"
            return build.resize(
                build.reduce(narrow_op, view), inst.type.bits, signed=lanes.op == "sext"
            )
    return None
