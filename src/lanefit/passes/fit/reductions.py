"""Fits reductions. Padding and repeated lanes never reach the result."""

from collections.abc import Sequence

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, portable, traits
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit import masks
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted, Lane
from lanefit.passes.layout.layout import PADDING, Layout, scalars

HANDLERS = Handlers()
_MASKED_CHAINS, _LONGEST_RUN = 3, 8
Pair = tuple[Value, Value]


def _where_it_is(value: Value, fitter: Fitter) -> tuple[Fitted, Layout]:
    """Order does not matter here, so the registers that hold the lanes now are the best pieces."""
    fitted, natural = fitter.fitted(value), fitter.layouts.of(value)
    if fitted.layout and fitted.layout.bits:
        return fitted, fitted.layout
    groups: dict[Value, list[int]] = {}
    for n, lane in enumerate(fitted.lane_map or [None]):
        if not (lane and isinstance(piece := lane[0], Value) and piece.type.count):
            return fitted, natural
        group = groups.setdefault(piece, [PADDING] * piece.type.count)
        if group[lane[1]] != PADDING:
            return fitted, natural
        group[lane[1]] = n
    if len(groups) > len(natural.groups) + 1:
        return fitted, natural
    layout = Layout(tuple(map(tuple, groups.values())), natural.bits)
    return Fitted(value.type, layout, list(groups)), layout


def _with_neutral_padding(source: Value, op: str, fitter: Fitter) -> Sequence[Value]:
    value, layout = _where_it_is(source, fitter)
    if op in traits.IDEMPOTENT and not any(PADDING in group for group in layout.groups):
        return fitter.take(value, layout)
    if op in traits.FLOAT_EXTREMES:
        return fitter.take(value, layout.filled)
    return each_lane_once(fitter.take(value, layout), layout, op)


def each_lane_once(pieces: Sequence[Value], layout: Layout, op: str) -> list[Value]:
    """The pieces, with the identity of `op` in place of padding and of repeated lanes."""
    result = []
    for group, piece in zip(layout.once.groups, pieces, strict=True):
        if PADDING not in group:
            result.append(piece)
        elif max(group) != PADDING:
            mask = (len(group) + n if lane == PADDING else n for n, lane in enumerate(group))
            result.append(build.shuffle(piece, mask, traits.identity(op, piece.type)))
    return result


def _chosen_lanes_only(value: Value, op: str, fitter: Fitter) -> Sequence[Value] | None:
    """Where a select only keeps lanes out of an extreme, a masked operation does both at once."""
    if (
        value.op != "select"
        or op not in traits.INTEGER_EXTREMES
        or not fitter.target.masks_are_bits
    ):
        return None
    (mask, lanes, otherwise), layout = value.operands, fitter.layouts.of(value)
    if (
        not mask.type.count
        or otherwise != traits.identity(op, value.type)
        or fitter.is_shared(value)
    ):
        return None
    if not layout.bits or any(PADDING in group for group in layout.groups):
        return None
    chains: dict[tuple[int, int], Value] = {}
    for n, (chosen, piece) in enumerate(
        zip(fitter.take(mask, layout), fitter.take(lanes, layout), strict=True)
    ):
        key = piece.type.count, n % _MASKED_CHAINS
        total = chains.get(key)
        chains[key] = build.select(
            chosen,
            total.combine(op, piece) if total else piece,
            total or traits.identity(op, piece.type),
        )
    return list(chains.values())


def pieces_by_length(pieces: Sequence[Value]) -> dict[int, list[Value]]:
    by_length: dict[int, list[Value]] = {}
    for piece in pieces:
        by_length.setdefault(piece.type.count, []).append(piece)
    return by_length


@HANDLERS.on(*traits.REDUCTIONS)
def reduction(inst: Instruction, fitter: Fitter) -> Result | None:
    *start, value = inst.operands
    if not value.type.count:
        return None
    reducer = Reducer(inst)
    if reducer.is_ordered:
        total = start[0]
        for lane in fitter.take(value, scalars(value.type.count)):
            total = fitter.emit(reducer.combine(total, lane))
        return total

    chosen = _chosen_lanes_only(value, reducer.op, fitter)
    by_length = pieces_by_length(chosen or _with_neutral_padding(value, reducer.op, fitter))
    longest, *shorter = sorted(by_length, reverse=True)
    total = reducer.total(by_length[longest])
    for length in shorter:  # halve what there is until the next pieces can join in
        while length and total.type.count > length:
            total = reducer.halved(total)
        total = reducer.total([total if length else reducer.to_scalar(total), *by_length[length]])
    return reducer.total([*reducer.start, reducer.to_scalar(total)])


@HANDLERS.on(portable.COUNT_TRUE)
def count_true(inst: Instruction, fitter: Fitter) -> Result:
    (mask,) = inst.operands
    runs = masks.bits_in_any_order(fitter, mask)
    words = [build.resize(bits, max(32, bits.type.bits)) for bits in runs]
    counts = [build.resize(build.call("llvm.ctpop", each.type, each), 32) for each in words]
    return build.tree(Value.__add__, counts)


def factor_pieces(inst: Instruction, fitter: Fitter) -> list[Pair]:
    """An ACCUMULATE's operands, in pairs of pieces as large as those of its sums."""
    _, *factors = inst.operands
    element = factors[0].type.element
    assert element is not i1
    lanes = len(fitter.layouts.of(inst).groups[0]) * inst.type.bits // element.bits
    layout = fitter.policy.natural(factors[0].type.count, element.bits)
    nothing: Lane = Number(element, 0), 0
    columns = []
    for n, factor in enumerate(factors):
        # A product needs only one factor zeroed; the other may keep its repeated lanes.
        zeroed = layout.once if n == 0 or inst.predicate == portable.DIFFERENCES else layout
        groups = [(*group, *[PADDING] * (lanes - len(group))) for group in zeroed.groups]
        columns.append(fitter.gather(fitter.fitted(factor).wants(groups, nothing), element))
    return list(zip(*columns, strict=True))


def _small_terms_added(inst: Instruction, pairs: list[Pair]) -> list[Pair]:
    """Registers of small numbers are added to each other while they cannot overflow."""
    _, x, y = inst.operands
    if inst.predicate != portable.DIFFERENCES or y != Number(y.type, 0):
        return pairs
    size = min(_LONGEST_RUN, ((1 << x.type.bits) - 1) // max(1, unsigned_range(x)[1]))
    runs = (pairs[n : n + size] for n in range(0, len(pairs), size))
    return [(build.tree(Value.__add__, [piece for piece, _ in run]), run[0][1]) for run in runs]


@HANDLERS.on(portable.ACCUMULATE)
def accumulate(inst: Instruction, fitter: Fitter) -> Result:
    """The pieces of the operands take turns at the pieces of the sums, to keep chains short."""
    layout = fitter.layouts.of(inst)
    totals = list(fitter.take(inst.operands[0], layout))
    for n, pair in enumerate(_small_terms_added(inst, factor_pieces(inst, fitter))):
        total = totals[n % len(totals)]
        totals[n % len(totals)] = fitter.emit(inst.remade(total.type, [total, *pair]))
    return Fitted(inst.type, layout, totals)
