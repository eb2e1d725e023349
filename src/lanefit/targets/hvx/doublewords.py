"""Computes on i64 lanes as two vectors of words, the low ones and the high ones.

A result is the two interleaved. The next operation looks through that, so lanes are shuffled only
where they come from memory or go to it.
"""

from collections.abc import Callable

from lanefit.analysis.ranges import fits_in, signed_range, unsigned_range
from lanefit.ir import build, edit, opcodes, portable, traits
from lanefit.ir.build import ashr, compare, resize, select
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.types import i1, i32, i64
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.normalize.shapes import picks_of, shuffle_of
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.arithmetic import LOW_PRODUCT, by_comparing
from lanefit.targets.hvx.idioms import own

RULES, FOLLOWING = Rules(), Rules()  # the second are worth it only for lanes that are split already
Words = tuple[Value, Value]
Splitter = Callable[..., Words | Value | None]


def _is_wide(x: Value) -> bool:
    return x.type.count > 1 and x.type.element is i64


def _is_joined(x: Value) -> bool:
    source = x.operands[0] if x.op == "bitcast" else x
    return source.op == "shufflevector" and source.type.element is i32


def _halves(x: Value) -> Words:
    if x.op == portable.SPLAT:
        low, high = (build.splat(resize(x.operands[0] >> n, 32), x.type.count) for n in (0, 32))
    elif isinstance(x, Number):
        low, high = (Number(x.type.of(i32), x.value >> n) for n in (0, 32))
    elif _is_joined(x):
        low, high = (shuffle_of(picks_of(x.operands[0])[n::2], x.operands[0]) for n in (0, 1))
    else:
        low, high = (build.every(build.as_lanes(x, i32), 2, n) for n in (0, 1))
    return low, high


def _joined(low: Value, high: Value) -> Value:
    return build.as_lanes(build.interleave(low, high), i64)


def split_phis(function: Function) -> None:
    edit.retype_phis(
        function,
        lambda phi: _is_wide(phi) and phi.type.count > 2,
        lambda value: _halves(value.resolved()),
        lambda _, parts: _joined(*parts),
    )


def _splits(*ops: str, rules: Rules = RULES) -> Callable[[Splitter], Splitter]:
    """Registers a function of the instruction and its operands, each i64 vector as two halves."""

    def register(split: Splitter) -> Splitter:
        def rule(inst: Instruction, context: Rewriter) -> Value | None:
            wide = [each for each in inst.operands if _is_wide(each)]
            if not (wide or _is_wide(inst)) or (
                rules is FOLLOWING and not any(map(_is_joined, wide))
            ):
                return None
            operands = [
                tuple(map(context.emit, _halves(each))) if _is_wide(each) else each
                for each in inst.operands
            ]
            result = split(inst, *operands)
            if not isinstance(result, tuple):
                return result
            bounds = min(unsigned_range(inst), signed_range(inst), key=lambda b: b[1] - b[0])
            joined = _joined(*result)
            assert isinstance(joined, Instruction)
            joined.bounds = bounds
            return joined

        rules.on(*ops)(rule)
        return split

    return register


def _all_ones_if(condition: Value) -> Value:
    return resize(condition, 32, signed=True)


def _sum(x: Words, y: Words) -> Words:
    low = x[0] + y[0]
    if 0 in (number(x[0]), number(y[0])):
        return low, x[1] + y[1]
    return low, x[1] + y[1] - _all_ones_if(compare("ugt", y[0], low))


def _difference(x: Words, y: Words) -> Words:
    return x[0] - y[0], x[1] - y[1] + _all_ones_if(compare("ugt", y[0], x[0]))


@_splits("add", "sub")
def add(inst: Instruction, x: Words, y: Words) -> Words:
    return _sum(x, y) if inst.op == "add" else _difference(x, y)


@_splits("and", "or", "xor", "freeze", rules=FOLLOWING)
def each_half(inst: Instruction, *operands: Words) -> Words:
    low, high = (Instruction(inst.op, x[0].type, x) for x in zip(*operands, strict=True))
    return low, high


@_splits("shufflevector", rules=FOLLOWING)
def shuffle(inst: Instruction, *operands: Words) -> Words:
    low, high = (build.permute(x, inst.indices) for x in zip(*operands, strict=True))
    return low, high


@_splits("select", rules=FOLLOWING)
def choose(inst: Instruction, condition: Value, x: Words, y: Words) -> Words:
    return select(condition, x[0], y[0]), select(condition, x[1], y[1])


def _product(x: Value, y: Value, *, signed: bool = False) -> Words:
    if 0 in (number(x), number(y)):
        return Number(x.type, 0), Number(x.type, 0)
    high = build.portable(portable.SMULH if signed else portable.UMULH, x.type, x, y)
    return own(LOW_PRODUCT, x, y), high


@_splits("mul")
def multiply(inst: Instruction, x: Words, y: Words) -> Words:
    if all(fits_in(each, 32, signed=True) for each in inst.operands):
        return _product(x[0], y[0], signed=True)
    low, high = _product(x[0], y[0])
    return low, high + x[0] * y[1] + x[1] * y[0]


@_splits(portable.UMULH, portable.SMULH)
def high_product(inst: Instruction, x: Words, y: Words) -> Words:
    """Reading a negative factor as unsigned adds the other factor to the high half."""
    nothing = Number(x[0].type, 0)
    lowest = _product(x[0], y[0])[1]
    first = _sum(_product(x[1], y[0]), (lowest, nothing))
    second = _sum(_product(x[0], y[1]), (first[0], nothing))
    total = _sum(_sum(_product(x[1], y[1]), (first[1], nothing)), (second[1], nothing))
    for factor, words, other in zip(inst.operands, (x, y), (y, x), strict=True):
        if inst.op == portable.SMULH and signed_range(factor)[0] < 0:
            sign = ashr(words[1], 31)
            total = _difference(total, (other[0] & sign, other[1] & sign))
    return total


@_splits(*opcodes.SHIFTS)
def shift(inst: Instruction, x: Words, amounts: Words) -> Words:
    """`source` is the word that bits leave, and `sink` the one that they enter."""
    left, amount = inst.op == "shl", amounts[0] & 31
    source, sink = x if left else x[::-1]
    forward, back = ("shl", "lshr") if left else ("lshr", "shl")
    empty = ashr(source, 31) if inst.op == "ashr" else Number(source.type, 0)
    least, most = unsigned_range(inst.operands[1])
    if least == most:
        amount = Number(source.type, least % 32)
        crossing = source.combine(back, -least % 32) if least % 32 else Number(source.type, 0)
    else:
        crossing = source.combine(back, 1).combine(back, amount ^ 31)
    moved: Value = source.combine(inst.op, amount)
    near, far = (moved, sink.combine(forward, amount) + crossing), (empty, moved)
    if least < 32 <= most:
        is_far = compare("ugt", amounts[0], 31)
        near = select(is_far, far[0], near[0]), select(is_far, far[1], near[1])
    result = far if least >= 32 else near
    return result if left else (result[1], result[0])


@_splits("icmp")
def compare_words(inst: Instruction, x: Words, y: Words) -> Value:
    relation = inst.predicate
    if relation in ("eq", "ne"):
        return compare(relation, x[0] ^ y[0] | x[1] ^ y[1], 0)
    if relation in ("slt", "sge") and number(inst.operands[1]) == 0:
        return compare(relation, x[1], 0)
    decided = compare(f"{relation[:2]}t", x[1], y[1])
    return decided | compare("eq", x[1], y[1]) & compare(f"u{relation[1:]}", x[0], y[0])


@RULES.on(*traits.INTEGER_EXTREMES)
def extreme(inst: Instruction, context: Rewriter) -> Value | None:
    return by_comparing(inst) if _is_wide(inst) else None


@_splits("zext", "sext", portable.ANY_EXTEND)
def extend(inst: Instruction, x: Value | Words) -> Words | Value | None:
    if isinstance(x, tuple) or x.type.bits > 32:  # to lanes that are wider still, or from an i48
        return None
    low = resize(x, 32, signed=inst.op == "sext")
    if inst.op != "sext":
        return low, Number(low.type, 0)
    return low, low if x.type.element is i1 else ashr(low, 31)


@_splits("trunc")
def truncate(inst: Instruction, x: Value | Words) -> Value | None:
    return resize(x[0], inst.type.bits) if isinstance(x, tuple) and inst.type.bits <= 32 else None


@_splits(portable.NARROW)
def saturate(inst: Instruction, x: Words) -> Value:
    return x[0] if fits_in(inst.operands[0], 32, signed=True) else own("vsatdw", x[1], x[0])


@_splits("llvm.ctpop", "llvm.ctlz", "llvm.cttz")
def count_bits(inst: Instruction, x: Words, *_: Value) -> Words:
    flag = [] if inst.op == "llvm.ctpop" else [Number(i1, 0)]
    first, second = (
        build.call(inst.op, word.type, word, *flag)
        for word in (x[::-1] if "ctlz" in inst.op else x)
    )
    total = first + (select(compare("eq", first, 32), second, 0) if flag else second)
    return total, Number(total.type, 0)
