"""A weighted sum of a pixel's bytes is a dot product within its word, in which no lane moves."""

from itertools import chain

from lanefit.analysis.ranges import fits_in, unsigned_range
from lanefit.ir import build, portable
from lanefit.ir.constants import number, zero
from lanefit.ir.types import i8, i16, i32, i64
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.words import word_for

_PIXEL, _MOST_TERMS = 4, 8


def weigh_pixels(body: Body) -> bool:
    """Only where taking the channels apart is dear, and is not shared among several sums."""
    target = body.target
    if target.mask_registers or not (
        target.extending_loads and target.has(portable.DOT, i16, "ss")
    ):
        return False
    data = body.data()
    inner = {x.resolved() for each in data if each.op in ("add", "sub") for x in each.operands}
    totals = [x for x in data if x.op in ("add", "sub") and x.type in (i16, i32, i64)]
    sums = {x: found for x in totals if x not in inner and (found := _weighted_bytes(x, body))}
    if len(sums) != 1:
        return False
    ((total, (window, weights, rest)),) = sums.items()
    body.fills_gaps |= window.type.count < _PIXEL
    word = build.load(i32, window.operands[0], window.align)
    body.windows[word] = body.windows[window]
    dot, *bias = _dot(word, [weights.get(n, Number(i16, 0)) for n in range(_PIXEL)], body)
    terms = [build.resize(each, total.type.bits, signed=True) for each in (*bias, dot)]
    total.replacement = terms.pop() + sum([*terms, *rest], zero(total.type))
    return True


def _dot(word: Value, weights: list[Value], body: Body) -> list[Value]:
    """As terms, of which any but the first is invariant."""
    largest = [unsigned_range(each)[1] for each in weights]
    if body.target.has(portable.DOT, i8, "us") and max(sum(largest[:2]), sum(largest[2:])) < 256:
        # With 128 taken from each byte, the sum of a pair of products cannot saturate.
        centred = build.scalars_of(build.as_lanes(word ^ 0x80808080, i8))
        even, odd = (
            (
                build.from_scalars([build.resize(each, 8) for each in weights[start::2]]),
                build.from_scalars(centred[start::2]),
            )
            for start in (0, 1)
        )
        pairs = build.portable(portable.DOT, even[0].type.of(i16), *even, *odd, kind="us")
        bias = build.tree(Value.__add__, [build.resize(each, 32) for each in weights]) << 7
        return [_sum_of_products(build.scalars_of(pairs), [Number(i16, 1)] * 2), bias]
    halves = build.as_lanes(word & 0x00FF00FF, i16), build.as_lanes(word, i16) >> 8
    shorts = [each for half in halves for each in build.scalars_of(half)]
    return [_sum_of_products(shorts, [*weights[::2], *weights[1::2]])]


def _sum_of_products(shorts: list[Value], weights: list[Value]) -> Value:
    return build.portable(portable.DOT, i32, *chain(*zip(shorts, weights, strict=True)), kind="ss")


def _weighted_bytes(
    total: Value, body: Body
) -> tuple[Instruction, dict[int, Value], list[Value]] | None:
    """A pixel's window, the weight of each of its bytes in a sum, and the other terms."""
    windows, weights, rest = set[Value](), dict[int, Value](), list[Value]()
    terms = [(total, False)]
    while terms and len(terms) + len(rest) <= _MOST_TERMS:
        term, is_negated = terms.pop()
        if term.op in ("add", "sub") and not body.is_invariant(term):
            x, y = (each.resolved() for each in term.operands)
            terms += (x, is_negated), (y, is_negated != (term.op == "sub"))
            continue
        factor, weight = _factors(term, body)
        weight = -weight if is_negated else weight
        byte = factor.operands[0].resolved() if factor.op == "zext" else factor
        is_byte = byte.op == "extractelement" and byte.type is i8 and byte is not factor
        place = number(byte.operands[1]) or 0 if is_byte else 0
        if is_byte and place not in weights and fits_in(weight, 16, signed=True):
            windows.add(byte.operands[0].resolved())
            weights[place] = build.resize(weight, 16)
        else:
            rest.append(-term if is_negated else term)
    if terms or len(windows) != 1 or len(weights) < _PIXEL - 1:
        return None
    (window,) = windows
    if not (isinstance(window, Instruction) and window in body.windows):
        return None
    is_dense = word_for(body, window, window.type) is i32
    return (window, weights, rest) if is_dense else None


def _factors(term: Value, body: Body) -> tuple[Value, Value]:
    """What changes, and its invariant weight."""
    operands = [each.resolved() for each in term.operands]
    if term.op == "mul" and any(map(body.is_invariant, operands)):
        x, weight = sorted(operands, key=body.is_invariant)
        return x, weight
    if term.op == "shl" and (shift := number(operands[1])) is not None and shift < term.type.bits:
        return operands[0], Number(term.type, 1 << shift)
    return term, Number(term.type, 1)
