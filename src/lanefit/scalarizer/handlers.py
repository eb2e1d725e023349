"""Where the Scalarizer's pieces differ from those that a machine would want."""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.fit import bits, lanewise, memory, movement, reductions
from lanefit.fit.fitter import Fitter, Handlers, Result
from lanefit.fit.lanes import Fitted, Lane
from lanefit.intrinsics import traits
from lanefit.ir import build
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import Type, i8, is_power_of_two, void
from lanefit.ir.values import Instruction, Number, Symbol, Value
from lanefit.layout.layout import Group, Layout, piece_type, scalars
from lanefit.scalarizer.cuts import Cuts
from lanefit.scalarizer.splitter import suffixed

_OWN = Handlers()


def _address(pointer: Value, element: Type, at: int, number: int, fitter: Fitter) -> Value:
    """Steps over lanes, unless an array of them would have gaps where the vector has none."""
    size = fitter.data_layout.size(element)
    unit, steps = (
        (element, at // size) if 8 * size == fitter.data_layout.lane_bits(element) else (i8, at)
    )
    if isinstance(pointer, Symbol) and at:
        text = f"getelementptr ({unit}, {pointer.type} {pointer.text}, i32 {steps})"
        return Symbol(pointer.type, text)
    address = build.offset(pointer, steps, unit)
    if isinstance(address, Instruction) and at:
        address.name = suffixed(pointer, f".i{number}")
    return address


@_OWN.on("load", "store")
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


@_OWN.on("bitcast")
def recast_each_piece(inst: Instruction, fitter: Fitter) -> Result | None:
    """A piece that is whole lanes of the source is one bitcast; any other is made of bit fields."""
    (source,), type_ = inst.operands, inst.type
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
        if rest or more or count > fitter.policy.lanes_per_piece(source.type.bits):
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


@_OWN.on("extractelement")
def choose_among_lanes(inst: Instruction, fitter: Fitter) -> Result | None:
    """Only names the chain of selects that the shared handler makes."""
    if not inst.operands[0].type.count or isinstance(inst.operands[1], Number):
        return None
    result = link = movement.extract(inst, fitter)
    for number in reversed(range(1, len(fitter.plain_layout(inst.operands[0]).groups))):
        if not isinstance(link, Instruction) or link.op != "select" or link.name:
            break
        link.name = inst.name if link is result else suffixed(inst, f".upto{number}")
        link = link.operands[2]
    return result


@_OWN.on(*traits.REDUCTIONS)
def reduce_odd_pieces(inst: Instruction, fitter: Fitter) -> Result | None:
    """The shared handler halves pieces, so those of three or five lanes go lane by lane."""
    *start, value = inst.operands
    if not value.type.count or traits.is_ordered(inst):
        return None
    fitted = fitter.fitted(value)
    lengths = {len(group) for group in fitter.layouts.of(value).groups}
    lengths |= {
        lane[0].type.count or 1 for lane in fitted.lanes if lane and isinstance(lane[0], Value)
    }
    if all(map(is_power_of_two, lengths)):
        return None
    op = traits.REDUCTIONS[inst.op]
    lanes = [*start, *fitter.take(value, scalars(value.type.count))]
    return build.tree(lambda x, y: Instruction(op, x.type, [x, y], flags=inst.flags), lanes)


def _at_constant_index(inst: Instruction, fitter: Fitter) -> Result | None:
    if not isinstance(inst.operands[-1], Number):
        return None
    return (movement.insert if inst.op == "insertelement" else movement.extract)(inst, fitter)


def handlers_for(cuts: Cuts) -> Handlers:
    """What no handler takes stays whole."""
    chosen = _OWN + lanewise.HANDLERS + movement.HANDLERS + memory.HANDLERS + reductions.HANDLERS
    if not cuts.load_store:
        for op in traits.READS | traits.WRITES:
            chosen.by_op.pop(op, None)
    if not cuts.variable_insert_extract:
        chosen.by_op["insertelement"] = chosen.by_op["extractelement"] = [_at_constant_index]
    return chosen
