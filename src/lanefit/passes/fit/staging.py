"""Masked accesses on targets that have none, without a branch for each lane.

The lanes pass through a stack slot, which whole registers may read and write. Only the copy between
the slot and memory has to be exact.
"""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.analysis.prefixes import prefix_of
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_undefined
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i1, integer, pointer, void
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.rules.rewriter import DONE, Rewriter, Rules
from lanefit.targets.target import Target

RULES = Rules()
MASKED = (traits.MASKED_LOAD, traits.MASKED_STORE)
# A loop over the set bits mispredicts its end, which costs as much as storing this many lanes.
_MOST_UNROLLED_LANES = 16


def mask_of(access: Instruction) -> Value:
    return access.operands[2 if access.op in traits.WRITES else 1]


def can_be_staged(access: Instruction, function: Function, target: Target) -> bool:
    type_, layout = accessed_value(access).type, function.data_layout
    is_usual = type_.count >= 4 and type_.bits in (8, 16, 32, 64) and target.holds(type_)
    is_flat = pointer_of(access).type is pointer(layout.stack_space) and not layout.big_endian
    return target.stages_accesses and is_usual and is_flat


def copy_lanes(source: Value, destination: Value, count: Value, type_: Type) -> Value:
    """Between a stack slot and other memory."""
    size = count * (type_.bits // 8)
    return build.portable(portable.COPY_IF, void, source, destination, size, Number(i1, 1))


def with_other_lanes(loaded: Value, mask: Value, otherwise: Value) -> Value:
    return loaded if is_undefined(otherwise) else build.select(mask, loaded, otherwise)


def _needs_staging(inst: Instruction, context: Rewriter) -> bool:
    """LLVM itself turns a constant mask into plain accesses, and a prefix has a handler."""
    mask, target = mask_of(inst), context.target
    if isinstance(mask, Constant) or prefix_of(mask):
        return False
    lacks = not target.has(inst.op, accessed_value(inst).type)
    return lacks and can_be_staged(inst, context.function, target)


def _word_bits(inst: Instruction, context: Rewriter) -> int:
    return context.data_layout.index_type(pointer_of(inst).type).bits


def _mask_bits(inst: Instruction, context: Rewriter) -> Value:
    mask = mask_of(inst)
    bits = build.bitcast(mask, integer(mask.type.count))
    return context.emit(build.resize(bits, _word_bits(inst, context)))


def _zeros(end: str, bits: Value) -> Value:
    """The zeros at one end of a word that is not zero."""
    return build.call(f"llvm.{end}", bits.type, bits, Number(i1, 1))


@RULES.on(*MASKED)
def a_word_of_lanes_at_a_time(inst: Instruction, context: Rewriter) -> Value | None:
    type_, step = accessed_value(inst).type, _word_bits(inst, context)
    if type_.count <= step or not _needs_staging(inst, context):
        return None
    parts = []
    for end in range(type_.count, 0, -step)[::-1]:
        start = max(0, end - step)
        count = max(4, end - start)  # a lane may be accessed twice
        operands = [
            build.subvector(each, start, count)
            if each.type.count
            else build.offset(each, start, type_.element)
            for each in inst.operands
        ]
        part = inst.remade(void if inst.type is void else operands[-1].type, operands)
        parts.append((context.emit(build.aligned(part, 1)), end - start))
    if inst.type is void:
        return DONE
    return build.concat(*(build.subvector(part, 0, count) for part, count in parts))


@RULES.on(traits.MASKED_LOAD)
def load_from_first_to_last(inst: Instruction, context: Rewriter) -> Value | None:
    """The lanes between two that may be read are in the same object."""
    if not _needs_staging(inst, context):
        return None
    (address, mask, otherwise), type_ = inst.operands, inst.type
    bits, slot = _mask_bits(inst, context), context.slot(build.array_for(type_))

    def copy_span() -> Value:
        first = context.emit(_zeros("cttz", bits))
        count = Number(bits.type, bits.type.bits) - _zeros("ctlz", bits) - first
        ends = (build.offset(each, first, type_.element) for each in (address, slot))
        return copy_lanes(next(ends), next(ends), build.umin(count, type_.count), type_)

    def staged() -> Value:
        context.emit(context.branch(build.compare("ne", bits, 0), copy_span))
        return slot

    both_ends = 1 | 1 << type_.count - 1
    source = context.branch(
        build.compare("eq", bits & both_ends, both_ends), lambda: address, staged
    )
    return with_other_lanes(build.load(type_, source, 1), mask, otherwise)


@RULES.on(traits.MASKED_STORE)
def store_chosen_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    if not _needs_staging(inst, context):
        return None
    (value, address, _), type_ = inst.operands, inst.operands[0].type
    bits, slot = _mask_bits(inst, context), context.slot(build.array_for(type_))
    scatter = _store_every_lane if type_.count <= _MOST_UNROLLED_LANES else _store_set_lanes

    def some() -> Value:
        return context.branch(
            build.compare("ne", bits, 0), lambda: scatter(value, address, bits, slot, context)
        )

    is_full = build.compare("eq", bits, (1 << type_.count) - 1)
    return context.branch(is_full, lambda: build.store(value, address, 1), some)


def _store_every_lane(
    value: Value, address: Value, bits: Value, slot: Instruction, context: Rewriter
) -> Value:
    """A lane that is masked off goes to the slot, which nothing reads."""
    unpredictable = ("unpredictable", context.function.module.metadata_node("!{}"))
    for lane in range(value.type.count):
        base = build.select(build.compare("ne", bits & 1 << lane, 0), address, slot)
        assert isinstance(base, Instruction)
        base.metadata = (unpredictable,)
        place = build.offset(base, lane, value.type.element)
        context.emit(build.store(build.extract(value, lane), place, 1))
    return DONE


def _store_set_lanes(
    value: Value, address: Value, bits: Value, slot: Instruction, context: Rewriter
) -> Value:
    element = value.type.element
    context.emit(build.store(value, slot, slot.align))

    def copy_lowest(remaining: Value) -> Value:
        lane = _zeros("cttz", remaining)
        scalar = build.load(element, build.offset(slot, lane, element), 1)
        context.emit(build.store(scalar, build.offset(address, lane, element), 1))
        return remaining & remaining - 1

    def one_by_one() -> Value:
        context.repeat_until_zero(bits, copy_lowest)
        return DONE

    def first_lanes() -> Value:
        count = build.umin(_zeros("cttz", ~bits), value.type.count)
        return copy_lanes(slot, address, count, value.type)

    return context.branch(build.compare("eq", bits & bits + 1, 0), first_lanes, one_by_one)
