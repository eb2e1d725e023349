"""Accesses to the first lanes of a register, and exact copies, for targets without masks.

Any length between one power of two and the next is two accesses of the smaller that overlap.
"""

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, portable
from lanefit.ir.constants import number, numbers, poison
from lanefit.ir.types import Type, floor_power_of_two, i8, i32, integer, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import DONE, Rewriter, Rules

RULES = Rules()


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
    """The copies are short, and a call would make LLVM save every vector register."""
    source, destination, size, condition = inst.operands
    if number(condition) == 1:
        return _copy(source, destination, size, context)
    return context.branch(condition, lambda: _copy(source, destination, size, context))


def _copy(source: Value, destination: Value, size: Value, context: Rewriter) -> Value:
    """The source and the destination do not overlap."""
    factor = number(size.operands[1]) if size.op == "mul" else None
    register, longest = context.target.register_bits // 8, unsigned_range(size)[1]
    unit = min(register, factor & -factor) if factor else 1

    def move(length: int, start: Value | int) -> None:
        type_ = vector(length, i8) if length > 8 else integer(8 * length)
        part = build.load(type_, build.offset(source, start), 1)
        context.emit(build.store(part, build.offset(destination, start), 1))

    def move_register_before(end: Value) -> Value:
        move(register, end - register)
        return build.freeze(end - register)  # too few trips to be worth counting and unrolling

    def at_least(length: int) -> Value:
        """The end goes first, so that a later load of any other register meets one store."""
        if length > unit or longest >= 2 * length == 2 * register:
            move(length, size - length)
        if length == register and longest > 2 * register:
            context.repeat_until_zero(context.emit(size & -register), move_register_before)
        else:
            move(length, 0)
        return DONE

    def below_twice(length: int) -> Value:
        if length < unit:
            return DONE
        is_enough = build.compare("uge", size, length)
        return context.branch(is_enough, lambda: at_least(length), lambda: below_twice(length // 2))

    size = context.emit(build.resize(size, context.data_layout.index_type(source.type).bits))
    return below_twice(min(register, floor_power_of_two(max(1, longest))))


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
        lambda: context.branch(
            build.compare("sgt", count, 0), lambda: _store_first(value, pointer, count, context)
        ),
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
    """Fewer lanes than the value has."""
    slot = context.slot(build.array_for(value.type))
    context.emit(build.store(value, slot, slot.align))
    lanes = context.emit(count & value.type.count - 1)
    return _copy(slot, pointer, context.emit(lanes * (value.type.bits // 8)), context)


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
