"""Bounds on the lanes of integer values.

A value's bounds `(low, high)` say that each lane is congruent, modulo 2**bits, to an integer in
that interval. Sums and products of such intervals stay right when they wrap, so one interval
serves both the signed and the unsigned reading. No bound relies on a poison-generating flag.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import permutations, product

from lanefit.ir import portable, traits
from lanefit.ir.constants import is_poison, lane_numbers, number
from lanefit.ir.definitions import OPERATIONS
from lanefit.ir.formulas import Bounds, Formula, at_width, bounds_of, combined_bounds
from lanefit.ir.formulas import limits as limits
from lanefit.ir.types import is_power_of_two
from lanefit.ir.values import Constant, Instruction, Items, Number, Symbol, Value

_Rule = Callable[[Instruction], Bounds]
_DEEPEST_ASSUMPTION = 4  # operations between a test's subject and what it bounds
_WORTH_AN_ASSUMPTION = 128  # a shorter interval fits the narrowest lanes already


def value_range(value: Value, *, signed: bool) -> Bounds:
    """The least and greatest lanes, read as signed or as unsigned."""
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
    return is_within(value_range(value, signed=signed), limits(bits, signed=signed))


def is_within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def union(values: Iterable[Value]) -> Bounds:
    """The bounds of a lane that is a copy of a lane of any of these. Poison adds nothing."""
    defined = [value for value in values if not is_poison(value)]
    if len(defined) < 2:
        return _bounds(defined[0]) if defined else (0, 0)
    readings = []
    for read in (unsigned_range, signed_range):
        lows, highs = zip(*map(read, defined), strict=True)
        readings.append((min(lows), max(highs)))
    return min(readings, key=_span)


def _span(bounds: Bounds) -> int:
    return bounds[1] - bounds[0]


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
    return min((min(lanes), max(lanes)), (min(signed), max(signed)), key=_span)


def _tightest(value: Value) -> Bounds:
    """The reading nearest to zero, which keeps products small."""
    unsigned, signed = unsigned_range(value), signed_range(value)
    is_tighter = (_span(signed), abs(signed[0])) < (_span(unsigned), unsigned[0])
    return signed if is_tighter else unsigned


def _binary(op: str, read: Callable[[Value], Bounds]) -> _Rule:
    return lambda inst: combined_bounds(op, read(inst.operands[0]), read(inst.operands[1]))


def _shift(op: str, read: Callable[[Value], Bounds]) -> _Rule:
    def bounds(inst: Instruction) -> Bounds:
        (x, amount), last = inst.operands, inst.type.bits - 1
        low, high = unsigned_range(amount)
        return combined_bounds(op, read(x), (min(low, last), min(high, last)))

    return bounds


def _bitwise(op: str) -> _Rule:
    unsigned, signed = _binary(op, unsigned_range), _binary(op, signed_range)
    return lambda inst: min(unsigned(inst), signed(inst), key=_span)


def _from_meaning(meaning: Formula) -> _Rule:
    variables = meaning.variables()

    def bounds(inst: Instruction) -> Bounds:
        operands = zip(variables, inst.operands, strict=True)
        known = {each: value_range(operand, signed=each.signed) for each, operand in operands}
        return bounds_of(at_width(meaning, inst.type.bits), known)

    return bounds


def _sum(inst: Instruction) -> Bounds:
    x, y = inst.operands
    if x.op == y.op == "mul" and (bounds := _blend(x, y) or _blend(y, x)):
        return bounds
    return combined_bounds("+", _bounds(x), _bounds(y))


def _blend(first: Value, second: Value) -> Bounds | None:
    """a * w + b * (k - w) lies between k * a and k * b, which is half of what intervals say."""
    for (a, weight), (b, rest) in product(*(permutations(x.operands) for x in (first, second))):
        if whole := _sum_of_complements(_unextended(weight), _unextended(rest)):
            lows, highs = zip(_tightest(a), _tightest(b), strict=True)
            return whole * min(lows), whole * max(highs)
    return None


def _unextended(value: Value) -> Value:
    return value.operands[0] if value.op == "zext" else value


def _sum_of_complements(weight: Value, rest: Value) -> int:
    """The k for which `rest` is k - weight, both unsigned; or else 0."""
    if rest.op == "sub":
        whole, taken = number(rest.operands[0]) or 0, rest.operands[1]
    elif rest.op == "xor" and is_power_of_two((whole := number(rest.operands[1]) or 0) + 1):
        taken = rest.operands[0]
    else:
        return 0
    return whole if _unextended(taken) is weight and unsigned_range(weight)[1] <= whole else 0


def _quotient(inst: Instruction) -> Bounds:
    """The extremes come from the divisor's ends and from its values nearest to zero."""
    dividend, (low, high) = (value_range(x, signed=inst.op == "sdiv") for x in inst.operands)
    divisors = [each for each in (low, high, -1, 1) if each and low <= each <= high] or [1]
    quotients = [
        abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1) for x in dividend for y in divisors
    ]
    return min(quotients), max(quotients)


def _remainder(inst: Instruction) -> Bounds:
    """It has the dividend's sign, and is smaller than the divisor."""
    (low, high), divisor = (value_range(x, signed=inst.op == "srem") for x in inst.operands)
    largest = max(-divisor[0], divisor[1], 1) - 1
    return max(min(low, 0), -largest), min(max(high, 0), largest)


def _dot(inst: Instruction) -> Bounds:
    factors = [
        value_range(operand, signed=inst.predicate[n % 2] == "s")
        for n, operand in enumerate(inst.operands)
    ]
    products = [combined_bounds("*", *factors[n : n + 2]) for n in range(0, len(factors), 2)]
    return sum(low for low, _ in products), sum(high for _, high in products)


def _leading_zeros(inst: Instruction) -> Bounds:
    low, high = unsigned_range(inst.operands[0])
    return inst.type.bits - high.bit_length(), inst.type.bits - low.bit_length()


def assuming(value: Value, test: Value, *, holds: bool) -> Value:
    """A detached copy, whose bounds are those of the lanes in which the test comes out so."""
    copies = dict(_limited_by(test, holds))

    def copy(each: Value, depth: int) -> Value:
        if each not in copies and depth and isinstance(each, Instruction):
            is_followed = (each.op in _RULES or each.op == "icmp") and traits.is_lanewise(each)
            operands = [copy(x, depth - 1) for x in each.operands] if is_followed else each.operands
            copies[each] = each if operands == each.operands else each.remade(each.type, operands)
        return copies.get(each, each)

    return copy(value, _DEEPEST_ASSUMPTION) if copies else value


def _limited_by(test: Value, holds: bool) -> Iterator[tuple[Value, Value]]:
    """What a comparison with a number is about, and a stand-in with the bounds that it then has."""
    if test.op != "icmp" or not isinstance(limit := test.operands[1], Number):
        return
    x, predicate = test.operands[0], test.predicate
    if predicate in ("eq", "ne") or isinstance(x, Constant):
        return
    signed, is_below = predicate[0] == "s", (predicate[1] == "l") == holds
    (low, high), end = value_range(x, signed=signed), limit.signed if signed else limit.value
    gap = int(predicate.endswith("t") == holds)
    low, high = (low, min(high, end - gap)) if is_below else (max(low, end + gap), high)
    if x.op == "add" and isinstance(offset := x.operands[1], Number):
        x, low, high = x.operands[0], low - offset.signed, high - offset.signed
    if low <= high:
        stand_in = Instruction("freeze", x.type, [x])
        stand_in.bounds = low, high
        yield x, stand_in


def _choice(inst: Instruction) -> Bounds:
    """In `c - '0' < 10 ? c - '0' : 0`, the test bounds the side that it chooses."""
    test, chosen, otherwise = inst.operands
    if _span(plain := union((chosen, otherwise))) < _WORTH_AN_ASSUMPTION:
        return plain
    sides = assuming(chosen, test, holds=True), assuming(otherwise, test, holds=False)
    return min(plain, union(sides), key=_span)


def _moved(inst: Instruction) -> Bounds:
    return union(inst.operands[position] for position in traits.moved_positions(inst))


_RULES: dict[str, _Rule] = {
    **{name: _from_meaning(op.meaning) for name, op in OPERATIONS.items() if op.meaning},
    # A frozen lane may have been poison, and so may the lanes that a compression leaves over.
    **dict.fromkeys(traits.MOVING - {"freeze", traits.COMPRESS}, _moved),
    "select": _choice,
    "add": _sum,
    "sub": _binary("-", _bounds),
    "mul": _binary("*", _tightest),
    "shl": _shift("<<", _tightest),
    "lshr": _shift(">>", unsigned_range),
    "ashr": _shift(">>", signed_range),
    "and": _bitwise("&"),
    "or": _bitwise("|"),
    "xor": _bitwise("^"),
    **dict.fromkeys(("udiv", "sdiv"), _quotient),
    **dict.fromkeys(("urem", "srem"), _remainder),
    "zext": lambda inst: unsigned_range(inst.operands[0]),
    "sext": lambda inst: signed_range(inst.operands[0]),
    "trunc": lambda inst: _bounds(inst.operands[0]),
    portable.DOT: _dot,
    "llvm.abs": lambda inst: combined_bounds("abs", signed_range(inst.operands[0])),
    "llvm.ctlz": _leading_zeros,
    "llvm.ctpop": lambda inst: (0, unsigned_range(inst.operands[0])[1].bit_length()),
    "llvm.cttz": lambda inst: (0, inst.type.bits),
}
