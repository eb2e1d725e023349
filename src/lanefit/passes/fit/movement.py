"""Fits the operations that only move lanes. Most of them just edit a lane map."""

from collections.abc import Sequence

from lanefit.ir import build, portable
from lanefit.ir.constants import is_poison, number, numbers, poison
from lanefit.ir.types import ceil_power_of_two, i1
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.passes.fit import bits, masks, widths
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted, Lane, Memory, sources_of
from lanefit.passes.fit.memory import reloaded_as
from lanefit.passes.layout.layout import PADDING, Layout, piece_type

HANDLERS = Handlers()
_MOST_SIBLINGS = 64


def _lane_for(scalar: Value, fitter: Fitter) -> Lane:
    return None if is_poison(scalar) else fitter.lane_behind.get(scalar, (scalar, 0))


def _shuffled(indices: Sequence[int], sources: Sequence[Fitted]) -> list[Lane]:
    lanes = [lane for source in sources for lane in source.lanes]
    lanes.append(None)
    return [lanes[index] for index in indices]


@HANDLERS.on("shufflevector")
def shuffle(inst: Instruction, fitter: Fitter) -> Result:
    layout = fitter.layouts.of(inst)
    in_lanes = fitter.target.masks_are_bits or not fitter.target.mask_registers
    if inst.type.element is i1 and layout.bits and in_lanes:
        sources = [
            masks.as_integers(
                fitter, fitter.fitted(each), fitter.policy.natural(each.type.count, layout.bits)
            )
            for each in inst.operands
        ]
        lanes = _shuffled(inst.indices, sources)
        return Fitted(inst.type, carrier=Fitted(inst.type.with_bits(layout.bits), lane_map=lanes))
    sources = [fitter.with_lanes(each) for each in inst.operands]
    result = Fitted(inst.type, lane_map=_shuffled(inst.indices, sources))
    _plan_with_siblings(inst, sources, fitter)
    users = fitter.users(inst)
    if len(users) == 1 and users[0].block is inst.block:
        return result
    # Work that several users need is done once, here. Lanes in memory cost nothing to keep there.
    made = widths.in_registers(fitter, result, layout)
    if all(isinstance(source, Memory) for source in sources_of(result.lanes)):
        made.lane_map = made.other_map = result.lanes
    return made


def _plan_with_siblings(inst: Instruction, sources: Sequence[Fitted], fitter: Fitter) -> None:
    """Shuffles of the same vectors, such as the channels of an image, can share their steps."""
    users = (
        fitter.users(inst.operands[0]) if inst.operands[0].block or not inst.operands[0].op else ()
    )
    if not 1 < len(users) <= _MOST_SIBLINGS:
        return
    siblings = [
        user
        for user in users
        if user.op == inst.op and user.block is inst.block and user.operands == inst.operands
    ]
    # LLVM knows the sum of two shuffles of a register or two as a horizontal add.
    sums = {user for each in siblings for user in fitter.users(each)}
    is_horizontal = len(sums) == 1 and sums.pop().op in ("add", "sub", "fadd", "fsub")
    if is_horizontal and fitter.target.registers_for(inst.type) <= 1 and len(siblings) == 2:
        return
    if len(siblings) > 1 and siblings[0] is inst:
        wants = [
            want
            for each in siblings
            for want in Fitted(each.type, lane_map=_shuffled(each.indices, sources)).wants(
                fitter.layouts.of(each).groups
            )
        ]
        fitter.planner(inst.type.element).plan(wants)


@HANDLERS.on(portable.SPLAT)
def splat(inst: Instruction, fitter: Fitter) -> Result:
    return Fitted(inst.type, lane_map=[_lane_for(inst.operands[0], fitter)] * inst.type.count)


@HANDLERS.on(portable.BUILD)
def from_scalars(inst: Instruction, fitter: Fitter) -> Result:
    return Fitted(inst.type, lane_map=[_lane_for(each, fitter) for each in inst.operands])


def _wide_enough(index: Value, count: int) -> Value:
    return build.resize(index, max(index.type.bits, 8, ceil_power_of_two(count.bit_length())))


@HANDLERS.on("extractelement")
def extract(inst: Instruction, fitter: Fitter) -> Result:
    source, index = inst.operands
    count = source.type.count
    if isinstance(index, Number):
        if index.value >= count:
            return poison(inst.type)
        (scalar,) = fitter.take(source, Layout(((index.value,),), 0))
        if source.type.element is not i1:
            fitter.lane_behind.setdefault(scalar, fitter.fitted(source).lanes[index.value])
        return scalar
    # Choose the piece that holds the lane, then the lane in it.
    index, layout = fitter.emit(_wide_enough(index, count)), fitter.plain_layout(source)
    result: Value | None = None
    for group, piece in zip(layout.groups, fitter.take(source, layout), strict=True):
        lane = build.extract(piece, index - group[0]) if len(group) > 1 else piece
        is_here = build.compare("uge" if len(group) > 1 else "eq", index, group[0])
        result = fitter.emit(build.select(is_here, lane, result)) if result else lane
    assert result
    return result


@HANDLERS.on("insertelement")
def insert(inst: Instruction, fitter: Fitter) -> Result:
    source, scalar, index = inst.operands
    count = inst.type.count
    if (place := number(index)) is not None:
        lanes = list(fitter.with_lanes(source).lanes)
        if place < count:
            lanes[place] = _lane_for(scalar, fitter)
        return Fitted(inst.type, lane_map=lanes)
    layout = fitter.layouts.of(inst)
    # An index that does not survive this is out of range, and any result will do.
    width = max(layout.bits, ceil_power_of_two(max(8, count.bit_length())))
    if layout.bits and width > layout.bits:
        return _insert_in_each_piece(inst, fitter)
    index = fitter.emit(build.resize(index, width) if layout.bits else _wide_enough(index, count))
    indices, scalars = (
        fitter.take(Fitted(inst.type.of(each.type), lane_map=[(each, 0)] * count), layout)
        for each in (index, scalar)
    )
    pieces = []
    for group, piece, at, new in zip(
        layout.groups, fitter.take(source, layout), indices, scalars, strict=True
    ):
        own = numbers(index.type, group) if len(group) > 1 else Number(index.type, group[0])
        pieces.append(fitter.emit(build.select(build.compare("eq", at, own), new, piece)))
    return Fitted(inst.type, layout, pieces)


def _insert_in_each_piece(inst: Instruction, fitter: Fitter) -> Fitted:
    """Inserts into a vector that has more lanes than one of its lanes can number."""
    source, scalar, index = inst.operands
    layout, index = fitter.plain_layout(source), fitter.emit(_wide_enough(index, inst.type.count))
    pieces = []
    for group, piece in zip(layout.groups, fitter.take(source, layout), strict=True):
        place = index - group[0]
        changed = build.insert(piece, scalar, place) if len(group) > 1 else scalar
        pieces.append(
            fitter.emit(build.select(build.compare("ult", place, len(group)), changed, piece))
        )
    return Fitted(inst.type, layout, pieces)


@HANDLERS.on("bitcast")
def recast_whole(inst: Instruction, fitter: Fitter) -> Result | None:
    """A vector of floats that the target only passes around crosses the ABI as it is."""
    (source,), policy = inst.operands, fitter.policy
    if not (
        inst.type.count == source.type.count > 1 and fitter.target.family and inst.type.bits == 16
    ):
        return None
    arrives = not policy.holds(source.type) and source.op in ("", "call", "invoke")
    arrives &= not isinstance(source, Constant)
    leaves = not policy.holds(inst.type) and all(
        user.op in ("ret", "call", "invoke") for user in fitter.users(inst)
    )
    if not (arrives and policy.holds(inst.type)) and not (leaves and policy.holds(source.type)):
        return None
    return fitter.split(fitter.emit(build.bitcast(fitter.whole(source), inst.type)))


@HANDLERS.on("bitcast")
def bitcast(inst: Instruction, fitter: Fitter) -> Result | None:
    (source,), type_ = inst.operands, inst.type
    if source.type.count == type_.count or not (source.type.bits and type_.bits):
        return None
    in_lanes = all(
        each.count and each.element is not i1 and fitter.policy.holds(each)
        for each in (source.type, type_)
    )
    if in_lanes:
        return reloaded_as(source, type_, fitter) or _regrouped(inst, fitter)
    field = bits.bits_of(fitter, source)
    if not type_.count:
        return build.bitcast(field(0, type_.bits), type_)
    whole_pieces = not source.type.count or source.type.bits % (type_.bits * type_.count) == 0
    whole_pieces |= source.type.element is i1 and bits.freezes(fitter, source)
    return bits.from_bits(fitter, field, type_, lane_by_lane=not whole_pieces)


def _regrouped(inst: Instruction, fitter: Fitter) -> Fitted:
    """Between lanes of two widths that both stay in registers."""
    (source,), type_ = inst.operands, inst.type
    element, ratio = (
        type_.element,
        max(type_.bits, source.type.bits) // min(type_.bits, source.type.bits),
    )

    def finer(layout: Layout, bits_: int) -> Layout:
        groups = (
            tuple(PADDING if lane < 0 else lane * ratio + n for lane in group for n in range(ratio))
            for group in layout.groups
        )
        return Layout(tuple(groups), bits_)

    if type_.bits > source.type.bits:
        layout = fitter.layouts.of(inst)
        pieces = fitter.take(source, finer(layout, source.type.bits))
    else:
        own = fitter.fitted(source).layout
        own = (
            own
            if own and own.bits
            else fitter.layouts.at(source, source.type.count, source.type.bits)
        )
        layout, pieces = finer(own, type_.bits), fitter.take(source, own)
    cast = (
        build.bitcast(p, piece_type(element, g)) for p, g in zip(pieces, layout.groups, strict=True)
    )
    return Fitted(type_, layout, list(map(fitter.emit, cast)))
