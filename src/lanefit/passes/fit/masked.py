"""Fits masked, gathering and packing accesses. No piece touches a lane that is masked off."""

from collections.abc import Sequence

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.analysis.prefixes import prefix_of
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_all_ones
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import integer, void
from lanefit.ir.types import pointer as pointer_type
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit import masks
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.fit.memory import lane_bytes
from lanefit.passes.fit.staging import with_other_lanes
from lanefit.passes.layout.layout import Group, Layout, is_run, piece_type, scalars
from lanefit.rules.rewriter import DONE

HANDLERS = Handlers()


def _access_layout(inst: Instruction, fitter: Fitter) -> Layout:
    """Pieces of consecutive lanes. Only a plain masked access may touch a lane twice."""
    layout = fitter.layouts.of(inst)
    may_overlap = inst.op in (traits.MASKED_LOAD, traits.MASKED_STORE)
    if not layout.bits or (may_overlap and all(map(is_run, layout.groups))):
        return layout
    return fitter.policy.plain(accessed_value(inst).type.count, layout.bits)


def _piece_access(inst: Instruction, group: Group, operands: Sequence[Value], at: int) -> Value:
    """A masked access to one piece; for a single lane it is a conditional one."""
    type_ = void if inst.op in traits.WRITES else piece_type(inst.type.element, group)
    piece = inst.remade(type_, operands)
    piece.align = alignment_at(inst.align, at)
    if len(group) == 1:
        piece.op = portable.STORE_IF if inst.op in traits.WRITES else portable.LOAD_IF
        piece.predicate = ""
    return piece


@HANDLERS.on(traits.MASKED_LOAD, traits.MASKED_STORE)
def prefix_access(inst: Instruction, fitter: Fitter) -> Result | None:
    """A mask that is known to choose the first lanes need not be looked at."""
    writes, type_ = inst.op in traits.WRITES, accessed_value(inst).type
    mask, usual = inst.operands[2 if writes else 1], type_.bits >= 8 and fitter.policy.holds(type_)
    if (
        type_.count < 4
        or not usual
        or fitter.target.has(inst.op, type_)
        or fitter.data_layout.big_endian
    ):
        return None
    is_flat = pointer_of(inst).type is pointer_type(fitter.data_layout.stack_space)
    if not (is_flat and (prefix := prefix_of(mask))):
        return None
    length = prefix.length()
    layout, pieces = _access_layout(inst, fitter), []
    if any(len(group) < 2 for group in layout.groups):
        return None
    data = fitter.take(inst.operands[0 if writes else 2], layout)
    for group, piece, enabled in zip(layout.groups, data, fitter.take(mask, layout), strict=True):
        address = build.offset(pointer_of(inst), group[0] * type_.bits // 8)
        count = length - group[0]
        if writes:
            access = build.portable(portable.PREFIX_STORE, void, piece, address, count)
        else:
            loaded = build.portable(portable.PREFIX_LOAD, piece.type, address, count)
            access = with_other_lanes(loaded, enabled, piece)
        pieces.append(fitter.emit(access))
    return DONE if writes else Fitted(type_, layout, pieces)


@HANDLERS.on(traits.GATHER)
def gather_by_scalars(inst: Instruction, fitter: Fitter) -> Result | None:
    """With every lane on, a load for each index needs no vector of addresses."""
    addresses, mask, _ = inst.operands
    is_indexed = addresses.op == "getelementptr" and len(addresses.operands) == 2
    if not (
        inst.type.count and is_indexed and is_all_ones(mask) and fitter.target.gathers_by_scalars
    ):
        return None
    assert isinstance(addresses, Instruction)
    base, indices = addresses.operands
    base = base.operands[0] if base.op == portable.SPLAT else base
    if base.type.count or not indices.type.count:
        return None
    signed = indices.op != "zext"
    narrow = indices.operands[0] if indices.op in ("zext", "sext") else indices
    bits, loads = fitter.data_layout.index_type(base.type).bits, []
    for index in fitter.take(narrow, scalars(inst.type.count)):
        address = addresses.remade(base.type, [base, build.resize(index, bits, signed=signed)])
        loads.append(fitter.emit(build.load(inst.type.element, address, max(1, inst.align))))
    return Fitted(inst.type, scalars(inst.type.count), loads)


@HANDLERS.on(
    traits.MASKED_LOAD,
    traits.MASKED_STORE,
    traits.GATHER,
    traits.SCATTER,
    traits.EXPAND_LOAD,
    traits.COMPRESS_STORE,
)
def masked_access(inst: Instruction, fitter: Fitter) -> Result | None:
    writes, pointer, type_ = inst.op in traits.WRITES, pointer_of(inst), accessed_value(inst).type
    if not type_.count:
        return None
    layout, packs = (
        _access_layout(inst, fitter),
        inst.op in (traits.EXPAND_LOAD, traits.COMPRESS_STORE),
    )
    data = fitter.take(inst.operands[0 if writes else 2], layout)
    enabled = masks.padded_with_false(fitter, inst.operands[2 if writes else 1], layout)
    addresses = fitter.take(pointer, layout) if pointer.type.count else None
    size = fitter.data_layout.size(type_.element) if packs else lane_bytes(type_, fitter)
    pieces = []
    for n, (group, piece, mask) in enumerate(zip(layout.groups, data, enabled, strict=True)):
        at = 0 if addresses else size * bool(n) if packs else size * group[0]
        address = addresses[n] if addresses else pointer if packs else build.offset(pointer, at)
        operands = (piece, address, mask) if writes else (address, mask, piece)
        pieces.append(fitter.emit(_piece_access(inst, group, operands, at)))
        if packs:
            pointer = fitter.emit(build.offset(pointer, count_bits(mask), type_.element))
    return pieces[-1] if writes else Fitted(type_, layout, pieces)


def count_bits(mask: Value) -> Value:
    """How many lanes of one piece are set, as an i32."""
    lanes = max(1, mask.type.count)
    flags = build.resize(build.bitcast(mask, integer(lanes)), max(lanes, 32))
    return build.resize(build.call("llvm.ctpop", flags.type, flags), 32)
