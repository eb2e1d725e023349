"""The last resort for an operation that a target lacks and no rule expands: a lane at a time."""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, traits
from lanefit.ir.constants import poison
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.pieces import join
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.lane_by_lane import load_if, store_if
from lanefit.passes.fit.fitter import LANEWISE, Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.fit.lanewise import on_pieces
from lanefit.passes.layout.layout import scalars
from lanefit.passes.layout.webs import vector_types
from lanefit.passes.normalize.shapes import lane_of, picks_of
from lanefit.rules.rewriter import DONE, Rewriter, Rules
from lanefit.targets.target import Target

HANDLERS = Handlers()
RULES = Rules()  # for the pieces, since fitting itself builds operations

MOVES = frozenset({"load", "store", "bitcast", "freeze"})  # every target has them
_COMPUTATIONS = traits.GENERIC_LANEWISE - MOVES
_MASKED = (traits.MASKED_LOAD, traits.MASKED_STORE, traits.GATHER, traits.SCATTER)
_PACKING = (traits.EXPAND_LOAD, traits.COMPRESS_STORE)


def is_lacking(inst: Instruction, target: Target) -> bool:
    """A select or an access goes by the lanes that it moves; all else by its first vector."""
    types = vector_types(inst)
    if not types or inst.op in MOVES:
        return False
    moves_lanes = inst.op in ("select", *_MASKED, *_PACKING)
    type_ = accessed_value(inst).type if moves_lanes else types[0]
    return not (all(map(target.holds, types)) and target.has(inst.op, type_))


def _lane(value: Value, index: int) -> Value:
    """Looks through shuffles too, so that a vector between two unrolled operations dies."""
    value = value.resolved()
    if not value.type.count:
        return value
    while value.op == "shufflevector":
        if not (pick := picks_of(value)[index]):
            return poison(value.type.element)
        value, index = pick
    return lane_of(value, index)


@HANDLERS.on(LANEWISE, "zext", "sext", "trunc")
def on_scalars(inst: Instruction, fitter: Fitter) -> Result | None:
    if inst.op.startswith("lane.") or not inst.type.count or not is_lacking(inst, fitter.target):
        return None
    if inst.op in ("zext", "sext") and inst.operands[0].type.element is i1:
        return None  # it becomes a select
    layout = scalars(inst.type.count)
    return Fitted(inst.type, layout, on_pieces(inst, fitter, layout))


@RULES.on("zext", "sext")
def choose_between_constants(inst: Instruction, context: Rewriter) -> Value | None:
    (mask,) = inst.operands
    if mask.type.element is not i1 or not is_lacking(inst, context.target):
        return None
    return build.select(mask, Number(inst.type, 1 if inst.op == "zext" else -1), 0)


@RULES.on(*_COMPUTATIONS)
def compute_each_lane(inst: Instruction, context: Rewriter) -> Value | None:
    if not (inst.type.count and is_lacking(inst, context.target)):
        return None
    lanes = [
        inst.remade(inst.type.element, [_lane(each, n) for each in inst.operands])
        for n in range(inst.type.count)
    ]
    return join(inst.type, lanes, inst)


@RULES.on("extractelement")
def forward_lane(inst: Instruction, context: Rewriter) -> Value | None:
    source, index = inst.operands
    if not isinstance(index, Number) or index.value >= source.type.count:
        return None
    lane = _lane(source, index.value)
    return None if lane.op == inst.op and lane.operands[0] is source else lane


@RULES.on(*traits.REDUCTIONS)
def halve_then_combine_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    if not is_lacking(inst, context.target):
        return None
    x, reducer, target = inst.operands[-1], Reducer(inst), context.target
    while target.has(reducer.op, x.type) and x.type.count % 2 == 0 and not reducer.is_ordered:
        shorter = reducer.halved(x)
        if shorter.type.count == 1 or not target.fits(shorter.type, shorter.type.bits):
            break
        x = shorter
    return reducer.total([*reducer.start, *(_lane(x, n) for n in range(x.type.count))])


@RULES.on(*_MASKED, *_PACKING)
def access_each_lane(inst: Instruction, context: Rewriter) -> Value | None:
    if not is_lacking(inst, context.target):
        return None
    writes, pointer, type_ = inst.op in traits.WRITES, pointer_of(inst), accessed_value(inst).type
    data, mask = inst.operands[0 if writes else 2], inst.operands[2 if writes else 1]
    size, lanes = context.data_layout.size(type_.element), []
    for n in range(type_.count):
        enabled, align = context.emit(_lane(mask, n)), max(1, inst.align)
        if pointer.type.count:
            address = _lane(pointer, n)
        elif inst.op in _PACKING:
            address, align = pointer, alignment_at(align, size * n and size)
            pointer = context.emit(build.offset(pointer, build.resize(enabled, 32), type_.element))
        else:
            address, align = build.offset(pointer, n, type_.element), alignment_at(align, size * n)
        if writes:
            context.emit(store_if(_lane(data, n), address, enabled, align))
        else:
            access = load_if(type_.element, address, enabled, align)
            assert isinstance(access, Instruction)
            access.operands[2] = context.emit(_lane(data, n))
            lanes.append(context.emit(access))
    return DONE if writes else join(type_, lanes, inst)
