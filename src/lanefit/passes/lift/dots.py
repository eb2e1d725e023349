"""Sums of products of narrow lanes: along the lanes of one vector, or across several."""

from __future__ import annotations

import itertools

from lanefit.analysis.memory import address_of
from lanefit.analysis.ranges import fits_in, limits, signed_range
from lanefit.analysis.widths import compare_behind, narrow_view, narrow_views, truncates_for_free
from lanefit.ir import build, portable
from lanefit.ir.constants import is_poison, number
from lanefit.ir.types import i1, i8, i16, i32, integer, vector
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.passes.expand.arithmetic import Products
from lanefit.passes.normalize.shapes import picks_of, shuffle_of
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

REDUCTIONS, PICKS, SUMS = Rules(), Rules(), Rules()
Term = tuple[Value, Value]
_KINDS = ("us", "ss", "uu")
_MOST_TERMS = 256  # keeps the work linear
_FEWEST_LANES = 4  # as many bytes as make one sum
_MOST_REGISTERS_ADDED = 8  # a longer vector is better left to the loop that slicing makes of it


def _factors(x: Value) -> Term:
    if x.op == "mul":
        return x.operands[0], x.operands[1]
    if x.op == "shl" and (shift := number(x.operands[1])) is not None and shift < x.type.bits - 1:
        return x.operands[0], Number(x.type, 1 << shift)
    return x, Number(x.type, 1)


@REDUCTIONS.on("llvm.vector.reduce.add")
def accumulate_along_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    (lanes,) = inst.operands
    if not context.target.holds(lanes.type) or (context.is_shared(lanes) and lanes.op == "mul"):
        return None
    if inst.type.bits > 32 and not has_small_total(lanes):
        return None
    if not (products := products_in(lanes, context.target)):
        return None
    signed = signed_range(lanes)[0] < 0
    return build.resize(products.total(context.target), inst.type.bits, signed=signed)


def has_small_total(lanes: Value) -> bool:
    """Whether an i32 holds the sum of any of the lanes."""
    return max(map(abs, signed_range(lanes))) * lanes.type.count < 1 << 31


def products_in(lanes: Value, target: Target) -> Products | None:
    """An ACCUMULATE of the target that adds up these lanes."""
    if lanes.type.count < _FEWEST_LANES:
        return None
    if lanes.op == "trunc" and lanes.type.bits == 32:  # the sums wrap in the same way
        return products_in(lanes.operands[0], target)
    inner = lanes.operands[0] if lanes.op in ("zext", "sext") else lanes
    if inner.type.element is i1:
        return _flags(inner, target) if lanes.op == "zext" else None
    if inner.op == "llvm.ctpop" and inner.type.bits in (16, 32, 64) and not target.mask_registers:
        data = build.as_lanes(inner.operands[0], i8)  # wider counts are made of those of bytes
        if target.has(portable.ACCUMULATE, i8, portable.DIFFERENCES):
            return _naturals(build.call(inner.op, data.type, data), target)
    for bits in (8, 16):
        kinds = {
            kind
            for kind in (*_KINDS, portable.DIFFERENCES)
            if target.has(portable.ACCUMULATE, integer(bits), kind)
        }
        if portable.DIFFERENCES in kinds:
            is_difference = inner.op == portable.ABSOLUTE_DIFFERENCE and lanes.op != "sext"
            if is_difference and inner.type.bits == bits:
                return Products(inner.operands[0], inner.operands[1], portable.DIFFERENCES)
            if view := narrow_view(lanes, bits, signed=False):
                return _naturals(view, target)
        if "uu" in kinds and (distance := _root_of_square(lanes, bits)):
            return Products(distance, distance, "uu")
        for source, kind in itertools.product(dict.fromkeys((inner, lanes)), _KINDS):
            # A product that is extended afterwards must have been exact.
            is_exact = source is lanes or (
                2 * bits <= inner.type.bits and (lanes.op == "zext") == (kind == "uu")
            )
            if (
                kind in kinds
                and is_exact
                and (views := narrow_views(*_factors(source), bits, kind))
            ):
                return Products(*views, kind)
    return None


def word_products_in_pairs(lanes: Value, target: Target) -> Value | None:
    """The sums of neighbouring lanes modulo 2**32, if the lanes are products of signed words."""
    inner = lanes.operands[0] if lanes.op in ("zext", "sext") else lanes
    if inner.op != "mul" or inner.type.bits < 32 or lanes.type.count % 4:
        return None
    if lanes.op == "zext" and signed_range(inner)[0] < 0:
        return None
    views = target.has(portable.DOT, i16, "ss") and narrow_views(*_factors(inner), 16, "ss")
    if not views:
        return None
    factors = [build.every(each, 2, first) for first in (0, 1) for each in views]
    return build.portable(portable.DOT, vector(lanes.type.count // 2, i32), *factors, kind="ss")


def _flags(mask: Value, target: Target) -> Products | None:
    """A mask is counted in the lanes that its compare leaves it in."""
    compare = compare_behind(mask)
    if not compare or compare.op != "icmp" or not compare.operands[0].type.is_int:
        return None
    for narrow in (8, 16):
        if not all(truncates_for_free(each, narrow) for each in compare.operands):
            continue
        if narrow == 8 and target.has(portable.ACCUMULATE, i8, portable.DIFFERENCES):
            return _naturals(build.resize(mask, 8), target)
        if target.has(portable.ACCUMULATE, integer(narrow), "ss"):
            all_ones = build.resize(mask, narrow, signed=True)
            return Products(all_ones, Number(all_ones.type, -1), "ss")
    return None


def _naturals(lanes: Value, target: Target) -> Products:
    """While they cannot overflow, registers of small numbers are first added to each other."""
    while 1 < target.registers_for(lanes.type) <= _MOST_REGISTERS_ADDED:
        if lanes.type.count % 2 or not fits_in(lanes, lanes.type.bits - 1, signed=False):
            break
        low, high = build.halves(lanes)
        lanes = low + high
    return Products(lanes, Number(lanes.type, 0), portable.DIFFERENCES)


def _root_of_square(lanes: Value, bits: int) -> Value | None:
    """For (x - y) * (x - y), the magnitude of the difference, which needs no wider lanes."""
    difference, other = _factors(lanes)
    if difference is not other or lanes.type.bits < 2 * bits:
        return None
    is_extended = difference.op == "sext" and difference.operands[0].type.bits > bits
    difference = difference.operands[0] if is_extended else difference
    if difference.op != "sub":
        return None
    for op, kind in ((portable.ABSOLUTE_DIFFERENCE, "uu"), (portable.SIGNED_DIFFERENCE, "ss")):
        if views := narrow_views(difference.operands[0], difference.operands[1], bits, kind):
            return build.portable(op, views[0].type, *views)
    return None


@PICKS.on("shufflevector")
def pick_before_multiplying(inst: Instruction, context: Rewriter) -> Value | None:
    """Sums of neighbouring products are written as even plus odd lanes of all the products."""
    product, *others = inst.operands
    if product.op != "mul" or not all(map(is_poison, others)):
        return None
    if not all(each.op in ("zext", "sext") for each in product.operands):
        return None
    users, narrow = context.users(product), product.operands[0].operands[0].type
    picked = sum(user.type.count if user.op == inst.op else product.type.count for user in users)
    has_dot = any(context.target.has(portable.DOT, narrow, kind) for kind in _KINDS)
    if not has_dot or len(users) < 2 or picked > product.type.count:
        return None
    x, y = (build.shuffle(each, inst.indices) for each in product.operands)
    return x * y


@PICKS.on("shufflevector")
def pick_before_widening(inst: Instruction, context: Rewriter) -> Value | None:
    """Narrow lanes take fewer registers to shuffle, and what follows can then see them."""
    sources = [each for each in inst.operands if not is_poison(each)]
    if {each.op for each in sources} not in ({"zext"}, {"sext"}):
        return None
    widths = {each.operands[0].type.bits for each in sources}
    if (
        len(widths) > 1
        or min(widths) < 8
        or inst.type.count > sum(each.type.count for each in sources)
    ):
        return None
    picks = [pick and (pick[0].operands[0], pick[1]) for pick in picks_of(inst)]
    return build.cast(sources[0].op, shuffle_of(picks, sources[0].operands[0]), inst.type.element)


def _terms(root: Instruction, context: Rewriter) -> list[tuple[Value, bool]]:
    """What a tree of sums and differences adds up, and whether each is subtracted."""
    terms: list[tuple[Value, bool]] = []
    stack: list[tuple[Value, bool]] = [(root, False)]
    while stack:
        x, negated = stack.pop()
        if (
            x.op in ("add", "sub")
            and (x is root or not context.is_shared(x))
            and len(terms) < _MOST_TERMS
        ):
            stack += [(x.operands[1], negated != (x.op == "sub")), (x.operands[0], negated)]
        else:
            terms.append((x, negated))
    return terms


def _is_root(inst: Instruction, context: Rewriter) -> bool:
    users = context.users(inst)
    return bool(users) and not (len(users) == 1 and users[0].op in ("add", "sub"))


@SUMS.on("add", "sub")
def dot_across_vectors(inst: Instruction, context: Rewriter) -> Value | None:
    bits = inst.type.bits // 2
    if inst.type.count < 4 or bits not in (8, 16) or not _is_root(inst, context):
        return None
    terms = _terms(inst, context)
    for kind in _KINDS:
        if context.target.has(portable.DOT, integer(bits), kind):
            for each in (_distributed(terms, bits, kind, context), terms):
                if each and (dot := _dot(each, bits, kind, context)):
                    return dot
    return None


def _distributed(
    terms: list[tuple[Value, bool]], bits: int, kind: str, context: Rewriter
) -> list[tuple[Value, bool]]:
    """LLVM factors a symmetric filter into (a + b) * c, whose sum is no longer narrow.

    Nothing if there is no such term.
    """
    products: list[tuple[Value, bool]] = []
    for term, negated in terms:
        x, y = _factors(term)
        is_weighted_sum = x is not term and isinstance(y, Number) and x.op in ("add", "sub")
        is_free = is_weighted_sum and not (context.is_shared(x) or context.is_shared(term))
        inner = _terms(x, context) if is_free and isinstance(x, Instruction) else []
        if inner and all(
            each.op in ("zext", "sext") and _views(each, y, bits, kind, context)
            for each, _ in inner
        ):
            products += [(each * y, negated != subtracted) for each, subtracted in inner]
        else:
            products.append((term, negated))
    return products if len(products) > len(terms) else []


def _as_wide_product(term: Value, context: Rewriter) -> Value:
    """A product that has been narrowed costs more to extend than a dot product would in all."""
    if term.op != "sext" or (product := term.operands[0]).op != "mul" or context.is_shared(product):
        return term
    ends = [x * y for x, y in itertools.product(*map(signed_range, product.operands))]
    least, greatest = limits(product.type.bits, signed=True)
    if min(ends) < least or max(ends) > greatest:
        return term
    x, y = (build.resize(each, term.type.bits, signed=True) for each in product.operands)
    return x * y


def _dot(terms: list[tuple[Value, bool]], bits: int, kind: str, context: Rewriter) -> Value | None:
    products: list[Term] = []
    others, multiplications = [], 0
    for term, negated in terms:
        x, y = _factors(_as_wide_product(term, context))
        if negated and isinstance(y, Number):
            y = Number(y.type, -y.value)
        usable = (not negated or isinstance(y, Number)) and not isinstance(x, Constant)
        if usable and (views := _views(x, y, bits, kind, context)):
            products.append(views)
            multiplications += x is not term
        else:
            others.append((term, negated))
    picked_from = [
        x.operands[0] if x.op == "shufflevector" else n for n, (x, _) in enumerate(products)
    ]
    if len(products) < 2 or not (multiplications or picked_from[::2] == picked_from[1::2]):
        return None
    products = _by_address(products, context)
    if (
        bits == 8
        and context.target.dot_saturates
        and not (products := _within_saturation(products))
    ):
        return None
    operands = [build.resize(factor, bits) for product in products for factor in product]
    total = build.portable(portable.DOT, terms[0][0].type, *operands, kind=kind)
    for term, negated in others:
        total = total - term if negated else total + term
    return total


def _views(x: Value, y: Value, bits: int, kind: str, context: Rewriter) -> Term | None:
    """The factors in narrow lanes, except for a constant weight, which may yet be split."""
    if bits == 8 and context.target.dot_saturates and isinstance(y, Number) and abs(y.signed) < 256:
        view = narrow_view(x, bits, signed=False)
        return (context.emit(view), y) if view else None
    views = narrow_views(x, y, bits, kind)
    return views and (context.emit(views[0]), context.emit(views[1]))


def _by_address(products: list[Term], context: Rewriter) -> list[Term]:
    """Loads from one array or picks from one vector, in order: neighbours share an instruction."""
    arrays: dict[object, list[tuple[int, Term]]] = {}
    for product in products:
        array: object = None
        offset = 0
        if product[0].op == "load":
            address = address_of(product[0].operands[0], context.data_layout)
            array, offset = (address.base, address.terms), address.offset
        elif product[0].op == "shufflevector":
            array = product[0].operands[0]
            offset = product[0].indices[0] * product[0].type.bits // 8
        arrays.setdefault(array, []).append((offset, product))
    ordered: list[Term] = []
    for each in arrays.values():
        offsets, run = zip(*sorted(each, key=lambda pair: pair[0]), strict=True)
        # An odd one out pairs with its neighbour again, at no weight, to be a plain load too.
        is_odd = (
            len(run) % 2
            and len(run) > 1
            and len(ordered) % 2 == 0
            and context.target.extending_loads
        )
        is_loaded = run[-1][0].op == "load"
        if is_odd and is_loaded and offsets[-1] - offsets[-2] == run[-1][0].type.bits // 8:
            run = (*run[:-1], (run[-2][0], Number(run[-2][1].type, 0)), run[-1])
        ordered += run
    return ordered


def _within_saturation(products: list[Term]) -> list[Term]:
    """Pairs whose sums fit 16 signed bits. A weight is split where that makes a pair fit.

    77 r + 150 g + 29 b  =  (77 r + 51 g) + (99 g + 29 b)
    """
    if not all(isinstance(y, Number) for _, y in products):
        small = all(fits_in(y, 7, signed=True) or fits_in(x, 7, signed=False) for x, y in products)
        return products if small and all(fits_in(y, 8, signed=True) for _, y in products) else []
    waiting = [(x, y.signed) for x, y in products if isinstance(y, Number)]
    paired: list[tuple[Value, int]] = []
    while waiting:
        x, weight = waiting.pop(0)
        partner = paired[-1][1] if len(paired) % 2 else 0
        room = min(127, 128 - abs(partner)) if partner * weight > 0 else 127
        taken = max(-room, min(weight, room))
        paired.append((x, taken))
        if taken != weight:
            waiting.insert(0, (x, weight - taken))
    if len(paired) > len(products) * 3 // 2 + 1:
        return []
    return [(x, Number(x.type, weight)) for x, weight in paired]
