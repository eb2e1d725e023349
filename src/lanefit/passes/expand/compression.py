"""Moves the chosen lanes of a vector to its front, where the target has no instruction for it."""

from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_undefined, poison, zero
from lanefit.ir.types import i32, vector, void
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


@RULES.on(traits.COMPRESS)
def compress_on_the_stack(inst: Instruction, context: Rewriter) -> Value | None:
    value, mask, rest = inst.operands
    type_, target, layout = inst.type, context.target, context.data_layout
    if not type_.count:
        return None
    is_native = target.has(traits.COMPRESS_STORE, type_)
    if is_native and target.mask_registers and type_.count > 1:
        if target.fits(type_, type_.bits or 64):
            return None
        lanes = 1 << (type_.count - 1).bit_length()
        if target.fits(vector(lanes, type_.element), type_.bits or 64):
            return _compress_padded(value, mask, rest, lanes)
    if type_.count <= 4 or layout.lane_bits(type_) != 8 * layout.size(type_.element):
        return _filled(_compress_by_selects(value, mask), mask, rest)
    if target.lookup_lanes and target.holds(type_) and not is_native:
        spare = target.register_bits // layout.lane_bits(type_)
        slot = context.slot(build.array_for(vector(type_.count + spare, type_.element)))
        return _filled(_through(slot, value, mask, context, traits.ROOMY), mask, rest)
    slot = context.slot(build.array_for(type_))
    if not is_undefined(rest):
        context.emit(build.store(rest, slot, slot.align))
    return _through(slot, value, mask, context)


def _compress_padded(value: Value, mask: Value, rest: Value, lanes: int) -> Value:
    count = value.type.count
    chosen = build.shuffle(mask, (min(n, count) for n in range(lanes)), zero(mask.type))
    value, rest = (build.subvector(each, 0, lanes) for each in (value, rest))
    return build.subvector(build.call(traits.COMPRESS, value.type, value, chosen, rest), 0, count)


def _through(
    slot: Instruction, value: Value, mask: Value, context: Rewriter, kind: str = ""
) -> Value:
    store = Instruction(traits.COMPRESS_STORE, void, [value, slot, mask], predicate=kind)
    context.emit(build.aligned(store, slot.align))
    return build.load(value.type, slot, slot.align)


def _compress_by_selects(value: Value, mask: Value) -> Value:
    """From the last lane to the first: a chosen lane pushes the others up by one."""
    count = value.type.count
    packed: Value = poison(value.type)
    for lane in reversed(range(count)):
        pushed = build.shuffle(value, (lane, *range(count, 2 * count - 1)), packed)
        packed = build.select(build.extract(mask, lane), pushed, packed)
    return packed


def _filled(packed: Value, mask: Value, rest: Value) -> Value:
    if is_undefined(rest):
        return packed
    count = packed.type.count
    bits = next((n for n in (8, 16) if n >= packed.type.bits and count.bit_length() < n), 32)
    chosen = build.resize(build.portable(portable.COUNT_TRUE, i32, mask), bits)
    is_packed = build.compare(
        "slt", build.lane_indices(count, chosen.type), build.splat(chosen, count)
    )
    return build.select(is_packed, packed, rest)
