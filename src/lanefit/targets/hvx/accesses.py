"""Fits loads and stores: whole registers where there is room, and else the first bytes of one."""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import is_undefined, lane_numbers
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import Type, i32, void
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit import masks, widths
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.layout.layout import PADDING, piece_type, scalars
from lanefit.passes.layout.webs import vector_types
from lanefit.targets.hvx.policy import HvxPolicy

HANDLERS = Handlers()


def _policy_for(type_: Type, fitter: Fitter) -> HvxPolicy | None:
    """None for what does not go through vector registers."""
    assert isinstance(fitter.policy, HvxPolicy)
    return (
        fitter.policy
        if type_.count > 1 and type_.bits >= 8 and fitter.policy.holds(type_)
        else None
    )


def _prefix(inst: Instruction, subject: Value | Type, at: int, count: Value) -> Instruction:
    """A load of this type or a store of this value, `at` bytes into the access `inst`."""
    address = build.offset(pointer_of(inst), at)
    if isinstance(subject, Type):
        access = inst.remade(subject, [address, count])
    else:
        access = inst.remade(void, [subject, address, count])
    access.op = portable.PREFIX_STORE if access.type is void else portable.PREFIX_LOAD
    return build.aligned(access, alignment_at(max(1, inst.align), at))


def _wants_scalars(user: Instruction, fitter: Fitter) -> bool:
    if user.op == "extractelement" or (user.op in opcodes.DIVISIONS and fitter.lacks(user)):
        return True
    return not all(map(fitter.policy.holds, vector_types(user)))


@HANDLERS.on("load")
def load(inst: Instruction, fitter: Fitter) -> Result | None:
    """Loading another window costs as much as a shuffle, so all is loaded here, and once."""
    type_ = inst.type
    policy = _policy_for(type_, fitter)
    if not policy or all(_wants_scalars(user, fitter) for user in fitter.users(inst)):
        return None
    layout = policy.in_memory(type_.count, type_.bits)
    pieces = [
        _prefix(inst, piece_type(type_.element, group), 0, build.word(type_.count))
        if PADDING in group
        else build.load_part(inst, piece_type(type_.element, group), group[0] * type_.bits // 8)
        for group in layout.groups
    ]
    loaded = Fitted(type_, layout, list(map(fitter.emit, pieces)))
    return widths.in_registers(fitter, loaded, policy.natural(type_.count, type_.bits))


def _is_scalars(value: Fitted) -> bool:
    if value.layout:
        return not value.layout.bits and len(value.layout.groups) == value.type.count
    sources = {lane[0] for lane in value.lanes if lane}
    return 2 * len(sources) > value.type.count and all(
        isinstance(each, Value) and not each.type.count for each in sources
    )


@HANDLERS.on("store")
def store(inst: Instruction, fitter: Fitter) -> Result | None:
    value, type_ = inst.operands[0], inst.operands[0].type
    if not (policy := _policy_for(type_, fitter)):
        return None
    fitted, size = fitter.fitted(value), type_.bits // 8
    if _is_scalars(fitted) and inst.align >= size and not fitted.whole:
        lanes = fitter.take(value, scalars(type_.count))
        return fitter.emit_all(build.store_part(inst, x, n * size) for n, x in enumerate(lanes))
    ordered = widths.in_registers(fitter, fitted, policy.natural(type_.count, type_.bits))
    layout = policy.in_memory(type_.count, type_.bits)
    return fitter.emit_all(
        _prefix(inst, piece, 0, build.word(type_.count))
        if PADDING in group
        else build.store_part(inst, piece, group[0] * size)
        for group, piece in zip(layout.groups, fitter.take(ordered, layout), strict=True)
    )


def _leading_lanes(mask: Value) -> Value | None:
    """How many lanes a mask enables, if they are the first ones. It may be more than there are."""
    if flags := lane_numbers(mask):
        return build.word(sum(flags)) if flags == sorted(flags, reverse=True) else None
    if mask.op != "icmp" or mask.predicate not in ("ult", "slt", "ugt", "sgt"):
        return None
    places, limits = mask.operands[:: 1 if mask.predicate[1] == "l" else -1]
    count, signed = mask.type.count, mask.predicate[0] == "s"
    if limits.op != portable.SPLAT or lane_numbers(places) != list(range(count)):
        return None
    if count > 1 << places.type.bits - signed:
        return None
    limit = build.smax(limits.operands[0], 0) if signed else limits.operands[0]
    return build.resize(build.umin(limit, count) if limit.type.bits > 32 else limit, 32)


def _is_only_stored_under(mask: Value, value: Value, fitter: Fitter) -> bool:
    """Then the lanes that the mask leaves out never matter."""
    seen, work = {value}, [value]
    while work:
        for user in fitter.users(work.pop()):
            if user.op == traits.MASKED_STORE and user.operands[2] is mask:
                continue
            if not (user.type.count and traits.is_lanewise(user)) or traits.may_trap(user):
                return False
            if user not in seen:
                seen.add(user)
                work.append(user)
    return True


@HANDLERS.on(traits.MASKED_LOAD, traits.MASKED_STORE)
def masked_access(inst: Instruction, fitter: Fitter) -> Result | None:
    """The tail of a loop needs no look at its mask to know which blocks it touches."""
    type_, writes = accessed_value(inst).type, inst.op in traits.WRITES
    policy, mask = _policy_for(type_, fitter), inst.operands[2 if writes else 1]
    if not policy or not (length := _leading_lanes(mask)):
        return None
    layout, length = policy.padded(type_.count, type_.bits), fitter.emit(length)
    if unsigned_range(length)[1] > type_.count:
        length = fitter.emit(build.umin(length, type_.count))
    data, pieces = inst.operands[0 if writes else 2], []
    for group, piece in zip(layout.groups, fitter.take(data, layout), strict=True):
        rest = build.smax(length - group[0], 0) if group[0] else length
        at = group[0] * type_.bits // 8
        pieces.append(fitter.emit(_prefix(inst, piece if writes else piece.type, at, rest)))
    if writes:
        return pieces[-1]
    if not (is_undefined(data) or _is_only_stored_under(mask, inst, fitter)):
        columns = fitter.take(mask, layout), pieces, fitter.take(data, layout)
        pieces = [fitter.emit(build.select(*each)) for each in zip(*columns, strict=True)]
    return Fitted(type_, layout, pieces)


@HANDLERS.on(traits.EXPAND_LOAD, traits.COMPRESS_STORE)
def packing_access(inst: Instruction, fitter: Fitter) -> Result | None:
    type_, writes, pointer = accessed_value(inst).type, inst.op in traits.WRITES, pointer_of(inst)
    if not (policy := _policy_for(type_, fitter)):
        return None
    layout, pieces = policy.padded(type_.count, type_.bits), []
    data = fitter.take(inst.operands[0 if writes else 2], layout)
    enabled = masks.padded_with_false(fitter, inst.operands[2 if writes else 1], layout)
    for piece, mask in zip(data, enabled, strict=True):
        count = fitter.emit(build.portable(portable.COUNT_TRUE, i32, mask))
        if writes:
            packed = build.portable(portable.COMPRESS, piece.type, piece, mask)
            access = build.portable(portable.PREFIX_STORE, void, packed, pointer, count)
        else:
            packed = build.portable(portable.PREFIX_LOAD, piece.type, pointer, count)
            spread = build.portable(portable.EXPAND, piece.type, packed, mask)
            access = build.select(mask, spread, piece)
        pieces.append(fitter.emit(access))
        pointer = fitter.emit(build.offset(pointer, count, type_.element))
    return pieces[-1] if writes else Fitted(type_, layout, pieces)
