"""Bounds on the lanes of integer values.

A value's bounds `(low, high)` say that each lane is congruent, modulo 2**bits, to an integer in
that interval. Sums and products of such intervals stay right when they wrap, so one interval
serves both the signed and the unsigned reading. No bound relies on a poison-generating flag.
"""

from collections.abc import Callable

from lanefit.ir import portable
from lanefit.ir.constants import lane_numbers
from lanefit.ir.values import Instruction, Items, Number, Symbol, Value

Bounds = tuple[int, int]


def limits(bits: int, *, signed: bool) -> Bounds:
    """The smallest and largest integers of a width."""
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def value_range(value: Value, *, signed: bool) -> Bounds:
    low, high = _bounds(value)
    least, greatest = limits(value.type.bits, signed=signed)
    shift = (low - least) >> value.type.bits << value.type.bits
    return (low - shift, high - shift) if high - shift <= greatest else (least, greatest)


def unsigned_range(value: Value) -> Bounds:
    return value_range(value, signed=False)


def signed_range(value: Value) -> Bounds:
    return value_range(value, signed=True)


def fits_in(value: Value, bits: int, *, signed: bool) -> bool:
    """Whether truncating to `bits` and extending again gives the same value."""
    low, high = value_range(value, signed=signed)
    least, greatest = limits(bits, signed=signed)
    return least <= low and high <= greatest


def _bounds(value: Value) -> Bounds:
    if isinstance(value, Number):
        return value.value, value.value
    if not isinstance(value, Instruction):
        return _constant_bounds(value)
    stack = [value]  # chains of operations can be longer than Python's recursion limit
    while value.bounds is None:
        inst = stack[-1]
        rule = _RULES.get(inst.op)
        waiting = [
            operand
            for operand in (inst.operands if rule else ())
            if isinstance(operand, Instruction) and operand.type.is_int and operand.bounds is None
        ]
        if waiting:
            stack += waiting
            continue
        everything = limits(inst.type.bits, signed=False)
        low, high = rule(inst) if rule else everything
        stack.pop().bounds = (low, high) if high - low < everything[1] else everything
    return value.bounds


def _constant_bounds(value: Value) -> Bounds:
    has_undef = isinstance(value, Items) and Symbol(value.type.element, "undef") in value.items
    if has_undef or (lanes := lane_numbers(value)) is None:
        return limits(value.type.bits, signed=False)
    signed = [Number(value.type, lane).signed for lane in set(lanes)]
    readings = (min(lanes), max(lanes)), (min(signed), max(signed))
    return min(readings, key=lambda bounds: bounds[1] - bounds[0])


def _corners(combine: Callable[[int, int], int], x: Bounds, y: Bounds) -> Bounds:
    corners = [combine(a, b) for a in x for b in y]
    return min(corners), max(corners)


def _tightest(value: Value) -> Bounds:
    """The reading nearest to zero, which keeps products small."""
    readings = unsigned_range(value), signed_range(value)
    return min(readings, key=lambda bounds: (bounds[1] - bounds[0], abs(bounds[0])))


def _monotone(
    combine: Callable[[int, int], int], read: Callable[[Value], Bounds]
) -> Callable[[Instruction], Bounds]:
    return lambda inst: _corners(combine, read(inst.operands[0]), read(inst.operands[1]))


def _shift(
    combine: Callable[[int, int], int], read: Callable[[Value], Bounds]
) -> Callable[[Instruction], Bounds]:
    def bounds(inst: Instruction) -> Bounds:
        low, high = unsigned_range(inst.operands[1])
        last = inst.type.bits - 1
        return _corners(combine, read(inst.operands[0]), (min(low, last), min(high, last)))

    return bounds


def _bitwise(inst: Instruction) -> Bounds:
    (x_low, x_high), (y_low, y_high) = map(unsigned_range, inst.operands)
    if inst.op == "and":
        return 0, min(x_high, y_high)
    filled = (1 << max(x_high, y_high).bit_length()) - 1
    return max(x_low, y_low) if inst.op == "or" else 0, filled


def _union(*values: Value) -> Bounds:
    """Of values that are all possible. Poison adds nothing."""
    readings = []
    for read in (unsigned_range, signed_range):
        each = [read(value) for value in values if getattr(value, "text", "") != "poison"]
        each = each or [(0, 0)]
        readings.append((min(low for low, _ in each), max(high for _, high in each)))
    return min(readings, key=lambda bounds: bounds[1] - bounds[0])


def _absolute(inst: Instruction) -> Bounds:
    return 0, max(map(abs, signed_range(inst.operands[0])))


def _quotient(inst: Instruction) -> Bounds:
    low, high = unsigned_range(inst.operands[1])
    return _corners(int.__floordiv__, unsigned_range(inst.operands[0]), (low or 1, high or 1))


def _remainder(inst: Instruction) -> Bounds:
    dividend, divisor = map(unsigned_range, inst.operands)
    return 0, min(dividend[1], max(divisor[1] - 1, 0))


def _dot(inst: Instruction) -> Bounds:
    factors = [
        value_range(operand, signed=inst.predicate[n % 2] == "s")
        for n, operand in enumerate(inst.operands)
    ]
    products = [_corners(int.__mul__, *factors[n : n + 2]) for n in range(0, len(factors), 2)]
    return sum(low for low, _ in products), sum(high for _, high in products)


def _high_product(inst: Instruction) -> Bounds:
    x, y = (value_range(each, signed=inst.op == portable.SMULH) for each in inst.operands)
    return _corners(lambda a, b: a * b >> inst.type.bits, x, y)


_RULES: dict[str, Callable[[Instruction], Bounds]] = {
    "add": _monotone(int.__add__, _bounds),
    "sub": _monotone(int.__sub__, _bounds),
    "mul": _monotone(int.__mul__, _tightest),
    "shl": _shift(int.__lshift__, _tightest),
    "lshr": _shift(int.__rshift__, unsigned_range),
    "ashr": _shift(int.__rshift__, signed_range),
    **dict.fromkeys(("and", "or", "xor"), _bitwise),
    "udiv": _quotient,
    "urem": _remainder,
    "zext": lambda inst: unsigned_range(inst.operands[0]),
    "sext": lambda inst: signed_range(inst.operands[0]),
    "trunc": lambda inst: _bounds(inst.operands[0]),
    "select": lambda inst: _union(*inst.operands[1:]),
    "shufflevector": lambda inst: _union(*inst.operands),
    "extractelement": lambda inst: _bounds(inst.operands[0]),
    portable.SPLAT: lambda inst: _bounds(inst.operands[0]),
    portable.LOOKUP: lambda inst: _union(*inst.operands[1:]),
    portable.DOT: _dot,
    portable.UMULH: _high_product,
    portable.SMULH: _high_product,
    "llvm.umin": _monotone(min, unsigned_range),
    "llvm.umax": _monotone(max, unsigned_range),
    "llvm.smin": _monotone(min, signed_range),
    "llvm.smax": _monotone(max, signed_range),
    "llvm.usub.sat": _monotone(lambda a, b: max(a - b, 0), unsigned_range),
    "llvm.abs": _absolute,
    **dict.fromkeys(("llvm.ctpop", "llvm.ctlz", "llvm.cttz"), lambda inst: (0, inst.type.bits)),
}
