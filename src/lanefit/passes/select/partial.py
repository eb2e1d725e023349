"""Accesses to part of a register, for targets that have no masked ones.

A mask is tested as an integer. All lanes take one plain access, and the first few lanes take two
overlapping ones; only a scattered mask goes lane by lane.
"""

from functools import partial

from lanefit.ir import build, portable, traits
from lanefit.ir.constants import numbers, poison
from lanefit.ir.types import Type, i8, i32, integer, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import DONE, Rewriter, Rules

RULES = Rules()
_MOST_UNROLLED_LANES = 16


@RULES.on(portable.LOAD_IF)
def load_if(inst: Instruction, context: Rewriter) -> Value:
    pointer, condition, otherwise = inst.operands
    load = build.load(inst.type, pointer, max(1, inst.align))
    if isinstance(condition, Number):
        return load if condition.value else otherwise
    return context.branch(condition, lambda: load, lambda: otherwise)


@RULES.on(portable.STORE_IF)
def store_if(inst: Instruction, context: Rewriter) -> Value:
    value, pointer, condition = inst.operands
    store = build.store(value, pointer, max(1, inst.align))
    if isinstance(condition, Number):
        return store if condition.value else DONE
    return context.branch(condition, lambda: store)


@RULES.on(portable.COPY_IF)
def copy_if(inst: Instruction, context: Rewriter) -> Value:
    source, destination, size, condition = inst.operands
    return context.branch(condition, lambda: build.copy_bytes(destination, source, size))


def _needs_help(inst: Instruction, type_: Type, mask: Value, context: Rewriter) -> bool:
    """LLVM itself turns a constant mask into plain accesses."""
    pointer = inst.operands[inst.op in traits.WRITES]
    flat = pointer.type.text == "ptr" and context.data_layout.stack_space == 0
    usual = type_.count >= 4 and type_.bits >= 8 and not context.data_layout.big_endian
    return (
        usual and flat and isinstance(mask, Instruction) and not context.target.has(inst.op, type_)
    )


def _mask_bits(mask: Value, context: Rewriter) -> Value:
    return context.emit(
        build.resize(build.bitcast(mask, integer(mask.type.count)), max(32, mask.type.count))
    )


def _is_prefix(bits: Value) -> Value:
    return build.compare("eq", bits & bits + 1, 0)


def _prefix_length(bits: Value) -> Value:
    return build.resize(build.call("llvm.cttz", bits.type, ~bits, Number(integer(1), 1)), 32)


@RULES.on(traits.MASKED_LOAD)
def masked_load(inst: Instruction, context: Rewriter) -> Value | None:
    (pointer, mask, otherwise), type_ = inst.operands, inst.type
    if not _needs_help(inst, type_, mask, context):
        return None
    bits, ends = _mask_bits(mask, context), 1 | 1 << type_.count - 1

    def part() -> Value:
        return context.branch(
            _is_prefix(bits),
            lambda: _load_first(type_, pointer, context.emit(_prefix_length(bits)), context),
            lambda: _lane_by_lane(type_, pointer, bits, None, context),
        )

    # The lanes between two that may be read are in the same object.
    loaded = context.branch(
        build.compare("eq", bits & ends, ends), lambda: build.load(type_, pointer, 1), part
    )
    return build.select(mask, loaded, otherwise)


@RULES.on(traits.MASKED_STORE)
def masked_store(inst: Instruction, context: Rewriter) -> Value | None:
    value, pointer, mask = inst.operands
    if not _needs_help(inst, value.type, mask, context):
        return None
    bits = _mask_bits(mask, context)

    def part() -> Value:
        if value.type.count <= 8:  # too few to repay a look for a prefix
            return _store_scattered(value, pointer, bits, context)
        return context.branch(
            _is_prefix(bits),
            lambda: _store_first(value, pointer, context.emit(_prefix_length(bits)), context),
            lambda: _store_scattered(value, pointer, bits, context),
        )

    is_full = build.compare("eq", bits, (1 << value.type.count) - 1)
    return context.branch(is_full, lambda: build.store(value, pointer, 1), part)


def _store_scattered(value: Value, pointer: Value, bits: Value, context: Rewriter) -> Value:
    """A test for each of a few lanes costs less than the stack and a loop."""
    type_ = value.type
    if type_.count > _MOST_UNROLLED_LANES:
        return _lane_by_lane(type_, pointer, bits, value, context)
    for lane in range(type_.count):
        address = build.offset(pointer, lane, type_.element)
        store = partial(build.store, build.extract(value, lane), address, 1)
        context.emit(context.branch(build.compare("ne", bits & 1 << lane, 0), store))
    return DONE


def _lane_by_lane(
    type_: Type, pointer: Value, bits: Value, stored: Value | None, context: Rewriter
) -> Value:
    """Copies the chosen lanes between memory and the stack, in a loop over the set bits."""
    slot, element = context.slot(build.array_for(type_)), type_.element
    source, destination = (slot, pointer) if stored else (pointer, slot)
    if stored:
        context.emit(build.store(stored, slot, slot.align))

    def copy_lowest(remaining: Value) -> Value:
        lane = build.call("llvm.cttz", bits.type, remaining, Number(integer(1), 1))
        scalar = build.load(element, build.offset(source, lane, element), 1)
        context.emit(build.store(scalar, build.offset(destination, lane, element), 1))
        return remaining & remaining - 1

    context.repeat_until_zero(bits, copy_lowest)
    return DONE if stored else build.load(type_, slot, slot.align)


@RULES.on(portable.PREFIX_LOAD)
def prefix_load(inst: Instruction, context: Rewriter) -> Value:
    pointer, count = inst.operands
    return context.branch(
        build.compare("sge", count, inst.type.count),
        lambda: build.load(inst.type, pointer, 1),
        lambda: context.branch(
            build.compare("sgt", count, 0),
            lambda: _load_first(inst.type, pointer, count, context),
            lambda: poison(inst.type),
        ),
    )


@RULES.on(portable.PREFIX_STORE)
def prefix_store(inst: Instruction, context: Rewriter) -> Value:
    value, pointer, count = inst.operands
    return context.branch(
        build.compare("sge", count, value.type.count),
        lambda: build.store(value, pointer, 1),
        lambda: _store_first(value, pointer, count, context),
    )


def _load_first(type_: Type, pointer: Value, count: Value, context: Rewriter) -> Value:
    """Fewer lanes than the type has. From half of them on, two halves that overlap cover them."""
    lanes, element = type_.count // 2, type_.element
    half = vector(lanes, element)

    def two_halves() -> Value:
        low = build.load(half, pointer, 1)
        last = build.load(half, build.offset(pointer, count - lanes, element), 1)
        repeated = (Number(i32, type_.count) - count) * (element.bits // 8)
        return build.shuffle(low, range(type_.count), _without_first_bytes(last, repeated, context))

    def less() -> Value:
        if lanes == 1:
            return poison(type_)
        return build.subvector(_load_first(half, pointer, count, context), 0, type_.count)

    if lanes == 1:  # a vector of one lane does not fit
        scalar = build.load(element, pointer, 1)
        return context.branch(
            build.compare("ne", count, 0), lambda: build.subvector(scalar, 0, 2), less
        )
    return context.branch(build.compare("uge", count, lanes), two_halves, less)


def _without_first_bytes(x: Value, distance: Value, context: Rewriter) -> Value:
    """Moves the bytes down by a run-time distance. What enters is arbitrary."""
    size = x.type.count * x.type.bits // 8
    if size <= 8:
        word = build.bitcast(build.freeze(x), integer(8 * size))
        return build.bitcast(word >> build.resize(distance * 8 & 8 * size - 1, 8 * size), x.type)
    if context.target.lookup_lanes.get(8, 0) >= size:
        places = build.lane_indices(size, i8) + build.splat(build.resize(distance, 8), size)
        moved = Instruction(
            portable.LOOKUP, places.type, [places & size - 1, build.as_lanes(x, i8)]
        )
        moved.indices = (size,)
        return build.bitcast(moved, x.type)
    slot = context.slot(build.array_for(vector(2 * size, i8)))
    context.emit(build.store(x, slot, slot.align))
    return build.load(x.type, build.offset(slot, distance), 1)


def _store_first(value: Value, pointer: Value, count: Value, context: Rewriter) -> Value:
    """Fewer lanes than the value has, as two overlapping stores of the largest size that fits."""
    element = value.type.element
    slot = context.slot(build.array_for(value.type))

    def copy(lanes: int) -> Value:
        type_ = vector(lanes, element) if lanes > 1 else element
        for start in (0, count - lanes) if lanes > 1 else (0,):
            part = build.load(type_, build.offset(slot, start, element), 1)
            context.emit(build.store(part, build.offset(pointer, start, element), 1))
        return DONE

    def at_most(lanes: int) -> Value:
        if lanes == 1:
            return copy(1)
        return context.branch(
            build.compare("uge", count, lanes), lambda: copy(lanes), lambda: at_most(lanes // 2)
        )

    def some() -> Value:
        context.emit(build.store(value, slot, slot.align))
        return at_most(value.type.count // 2)

    return context.branch(build.compare("sgt", count, 0), some)


@RULES.on(portable.COMPRESS, portable.EXPAND)
def pack_by_table(inst: Instruction, context: Rewriter) -> Value:
    """A table has the shuffle for each mask: in bytes, or in words where a register is long."""
    value, flags = inst.operands
    count, in_words = inst.type.count, inst.type.count * inst.type.bits > 128
    unit = i32 if in_words else i8
    ratio = inst.type.bits // unit.bits
    rows = []
    for bits in range(1 << count):
        chosen = [lane for lane in range(count) if bits >> lane & 1]
        ranks = [(bits & (1 << lane) - 1).bit_count() for lane in range(count)]
        lanes = [*chosen, *[0] * (count - len(chosen))] if inst.op == portable.COMPRESS else ranks
        rows += [lane * ratio + n for lane in lanes for n in range(ratio)]
    table, row = context.function.module.constant_table(numbers(i8, rows)), count * ratio
    address = build.offset(table, flags * row)
    places = build.resize(build.load(vector(row, i8), address, row), unit.bits)
    units = build.as_lanes(value, unit)
    moved = Instruction(portable.LOOKUP, places.type, [places, units], indices=(row,))
    return build.bitcast(moved, inst.type)
