"""In which narrower lanes an integer operation can be done, and what it then reads.

Two facts allow it. A value whose range fits the narrow lanes can be extended again afterwards.
And a value of which only some low bits are *demanded* need not be right above them.
"""

from typing import NamedTuple

from lanefit.analysis.ranges import fits_in, signed_range, unsigned_range
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.definitions import operand
from lanefit.ir.values import Constant, Value

WIDTHS = (8, 16, 32, 64)
CASTS = frozenset({"zext", "sext", "trunc", portable.ANY_EXTEND})
_OF_SCALARS = (portable.SPLAT, portable.BUILD)
_MOVES = frozenset({"select", "shufflevector", "insertelement", "freeze", portable.LOOKUP})
# The low bits of their results need only the low bits of their operands.
_BITWISE = traits.MODULAR | _MOVES | {"phi", "shl"}
# These read whole values. On lanes that cannot be negative, each is the same as its partner.
_ON_NATURALS = {
    "sdiv": "udiv",
    "srem": "urem",
    "llvm.smin": "llvm.umin",
    "llvm.smax": "llvm.umax",
    **{op: op for op in ("udiv", "urem", "llvm.umin", "llvm.umax", "llvm.usub.sat")},
    **{op: op for op in ("icmp", "llvm.ctpop", "llvm.ctlz")},
}
NARROWABLE = _BITWISE.union(_ON_NATURALS, ("lshr", "ashr", "llvm.abs"))


class Form(NamedTuple):
    """An operation in lanes of `bits`, and whether its result is then extended as signed."""

    op: str
    bits: int
    signed: bool = False


def written_bits(inst: Value) -> int:
    """The width of the lanes that an operation works on."""
    return inst.operands[0].type.bits if inst.op == "icmp" else inst.type.bits


def data_positions(inst: Value) -> list[int]:
    """The operands that become narrower with the operation: not a condition, index or flag."""
    if inst.op in _MOVES:
        return traits.moved_positions(inst)
    return [0] if inst.op in ("llvm.abs", "llvm.ctlz") else list(range(len(inst.operands)))


def form_in(inst: Value, bits: int, demanded: int) -> Form | None:
    """How narrower lanes give the low `demanded` bits of one of `NARROWABLE`, if they can."""
    op = inst.op
    if op in ("lshr", "ashr"):
        return _right_shift_in(inst, bits, demanded)
    if op == "shl" and _longest_shift(inst) >= bits:
        return None
    if op in _BITWISE:
        if fits_in(inst, bits, signed=False):
            return Form(op, bits)
        signed = fits_in(inst, bits, signed=True)
        return Form(op, bits, signed) if signed or demanded <= bits else None
    operands = [inst.operands[position] for position in data_positions(inst)]
    if op in _ON_NATURALS and all(fits_in(each, bits, signed=False) for each in operands):
        return Form(_ON_NATURALS[op], bits)
    if not all(fits_in(each, bits, signed=True) for each in operands):
        return None
    if op in ("sdiv", "srem"):  # the least number over -1 would overflow
        dividend, divisor = map(signed_range, operands)
        may_overflow = dividend[0] == -(1 << bits - 1) and divisor[0] <= -1 <= divisor[1]
        return None if may_overflow else Form(op, bits, signed=True)
    if op == "llvm.abs":
        return Form(op, bits)
    # Extending the sign keeps the unsigned order too.
    return Form(op, bits, signed=True) if op == "icmp" or op in traits.INTEGER_EXTREMES else None


def _longest_shift(inst: Value) -> int:
    """A shift by the lane's width or more gives poison."""
    return min(unsigned_range(operand(inst, "amount"))[1], inst.type.bits - 1)


def _right_shift_in(inst: Value, bits: int, demanded: int) -> Form | None:
    """An `ashr` may be longer than the narrow lanes, if its amount is then limited to them."""
    x, longest = inst.operands[0], _longest_shift(inst)
    if longest < bits and fits_in(x, bits, signed=False):
        return Form("lshr", bits)
    if fits_in(x, bits, signed=True):
        filling_is_unread = demanded + longest <= inst.type.bits
        if inst.op == "ashr" or filling_is_unread or signed_range(x)[0] >= 0:
            return Form("ashr", bits, signed=True)
    return Form("lshr", bits) if demanded + longest <= bits else None


def demand_on(inst: Value, position: int, bits: int, demanded: int) -> int:
    """How many low bits of a data operand must be right, if `inst` is done in lanes of `bits`."""
    op, needed = inst.op, min(bits, demanded)
    if op in opcodes.SHIFTS:
        if position:
            return bits
        if op == "shl":
            return max(1, needed - unsigned_range(operand(inst, "amount"))[0])
        return min(bits, needed + _longest_shift(inst))
    if op == "and" and isinstance(mask := inst.operands[1 - position], Constant):
        return max(1, min(needed, unsigned_range(mask)[1].bit_length()))
    return needed if op in _BITWISE else bits


def compare_behind(mask: Value) -> Value | None:
    """The compare whose lanes a mask is kept in: of several that are combined, the first."""
    while mask.op in ("and", "or", "xor", "select", "freeze"):
        mask = mask.operands[0]
    return mask if mask.op in opcodes.COMPARES else None


def truncates_for_free(x: Value, bits: int, depth: int = 3) -> bool:
    """Whether the low bits can be computed without ever making the wide lanes."""
    if isinstance(x, Constant) or x.op in _OF_SCALARS or x.type.bits <= bits:
        return True
    if x.op in ("zext", "sext"):
        return 1 < x.operands[0].type.bits <= bits  # a mask would have to be packed
    if not depth or x.op not in NARROWABLE or x.op == "phi":
        return False
    return all(
        truncates_for_free(x.operands[position], bits, depth - 1) for position in data_positions(x)
    ) and bool(form_in(x, bits, bits))


def narrow_view(x: Value, bits: int, *, signed: bool) -> Value | None:
    """Lanes of `bits` whose extension is `x`, if they can be had for free."""
    if x.type.bits > bits and fits_in(x, bits, signed=signed) and truncates_for_free(x, bits):
        return build.resize(x, bits)
    return None


def narrow_views(x: Value, y: Value, bits: int, kind: str) -> tuple[Value, Value] | None:
    """Both factors as the kind's two letters ask, in either order."""
    for first, second in ((x, y), (y, x)):
        first_view = narrow_view(first, bits, signed=kind[0] == "s")
        if first_view and (second_view := narrow_view(second, bits, signed=kind[1] == "s")):
            return first_view, second_view
    return None
