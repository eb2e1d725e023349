"""Handlers for an `ExactPolicy`. The shared ones would make pieces of any power of two."""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, portable, traits
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.pieces import suffixed
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import Type, i8, void
from lanefit.ir.values import Instruction, Symbol, Value
from lanefit.passes.fit import bits
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted, Lane
from lanefit.passes.fit.lanewise import piece_by_piece
from lanefit.passes.fit.reductions import pieces_by_length
from lanefit.passes.layout.exact import ExactPolicy
from lanefit.passes.layout.layout import Group, Layout, piece_type, scalars

HANDLERS = Handlers()


def _address(pointer: Value, element: Type, at: int, number: int, fitter: Fitter) -> Value:
    """Steps over lanes, unless an array of them would have gaps where the vector has none."""
    size = fitter.data_layout.size(element)
    is_dense = 8 * size == fitter.data_layout.lane_bits(element)
    unit, steps = (element, at // size) if is_dense else (i8, at)
    if isinstance(pointer, Symbol) and at:
        text = f"getelementptr ({unit}, {pointer.type} {pointer.text}, i32 {steps})"
        return Symbol(pointer.type, text)
    address = build.offset(pointer, steps, unit)
    if isinstance(address, Instruction) and at:
        address.name = suffixed(pointer, f".i{number}")
    return address


@HANDLERS.on("load", "store")
def access_each_piece(inst: Instruction, fitter: Fitter) -> Result | None:
    """Pieces that are not whole bytes are left to the shared handlers, which go through words."""
    value, pointer, writes = accessed_value(inst), pointer_of(inst), inst.op == "store"
    if not value.type.count:
        return None
    layout, width = fitter.plain_layout(value), fitter.data_layout.lane_bits(value.type)
    if any(len(group) * width % 8 for group in layout.groups):
        return None
    element, pieces = value.type.element, []
    stored = fitter.take(value, layout) if writes else ()
    for number, group in enumerate(layout.groups):
        at = group[0] * width // 8
        address = _address(pointer, element, at, number, fitter)
        if writes:
            piece = inst.remade(void, [stored[number], address])
        else:
            piece = inst.remade(piece_type(element, group), [address])
        pieces.append(fitter.emit(build.aligned(piece, alignment_at(inst.align, at))))
    return pieces[-1] if writes else Fitted(inst.type, layout, pieces)


@HANDLERS.on("bitcast")
def recast_each_piece(inst: Instruction, fitter: Fitter) -> Result | None:
    """A piece that is whole lanes of the source is one bitcast; any other is made of bit fields."""
    (source,), type_, policy = inst.operands, inst.type, fitter.policy
    assert isinstance(policy, ExactPolicy)
    if source.type.count == type_.count:
        return None
    if source.type.count == 1 and not type_.count:
        return build.bitcast(fitter.take(source, scalars(1))[0], type_)
    if type_.count == 1 and not source.type.count:
        return Fitted(type_, scalars(1), [fitter.emit(build.bitcast(source, type_.element))])
    if not (source.type.bits and type_.bits):
        return None
    field, total = bits.bits_of(fitter, source), max(1, type_.count) * type_.bits

    def recast(group: Group) -> Value | None:
        first, rest = divmod(group[0] * type_.bits, source.type.bits)
        count, more = divmod(len(group) * type_.bits, source.type.bits)
        if rest or more:
            return None
        if count > 1 and not (
            policy.holds(source.type) and policy.permits(count, source.type.bits)
        ):
            return None
        run = Layout((tuple(range(first, first + count)),), 0)
        (lanes,) = fitter.take(source, run) if source.type.count else (source,)
        return fitter.emit(build.bitcast(lanes, piece_type(type_.element, group)))

    def from_field(group: Group) -> Value:
        start, width = group[0] * type_.bits, len(group) * type_.bits
        position = total - start - width if fitter.data_layout.big_endian else start
        return fitter.emit(build.bitcast(field(position, width), piece_type(type_.element, group)))

    if not type_.count:
        return recast((0,)) or from_field((0,))
    lanes: list[Lane] = []
    for group in fitter.plain_layout(inst).groups:
        if piece := recast(group) or (None if source.type.count else from_field(group)):
            lanes += [(piece, place) for place in range(len(group))]
        else:  # a poison lane of the source must not take the whole piece with it
            lanes += [(from_field((lane,)), 0) for lane in group]
    return Fitted(type_, lane_map=lanes)


@HANDLERS.on("zext", "sext", "trunc", portable.ANY_EXTEND)
def resize_each_piece(inst: Instruction, fitter: Fitter) -> Result | None:
    if inst.op == portable.ANY_EXTEND:
        inst.op = "zext"
    return piece_by_piece(inst, fitter)


@HANDLERS.on(portable.HIGH_HALF)
def shift_each_piece_down(inst: Instruction, fitter: Fitter) -> Result:
    layout, width = fitter.layouts.of(inst), inst.type.bits
    pieces = (build.resize(each >> width, width) for each in fitter.take(inst.operands[0], layout))
    return Fitted(inst.type, layout, list(map(fitter.emit, pieces)))


@HANDLERS.on(*traits.REDUCTIONS)
def reduce_each_length(inst: Instruction, fitter: Fitter) -> Result | None:
    """Pieces of one length are combined lane by lane; only scalars can join those of another."""
    value, reducer = inst.operands[-1], Reducer(inst)
    if not value.type.count or reducer.is_ordered:
        return None
    pieces = fitter.take(value, fitter.fitted(value).layout or fitter.plain_layout(value))
    totals = map(reducer.total, pieces_by_length(pieces).values())
    return reducer.total([*reducer.start, *map(reducer.to_scalar, totals)])
