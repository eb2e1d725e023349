"""Loads and stores of pieces.

A *block* is a register's worth of memory at an aligned address. It lies within one page, so it may
be read if any of its bytes may. Less than a register is reached through the one or two blocks that
hold it: a load aligns them, and a store rotates its bytes and writes each under a predicate.
"""

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_undefined, lane_numbers, number
from lanefit.ir.types import i8, i32, integer, ptr, vector, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.targets.hvx.unit import PieceRules, Unit

RULES = PieceRules()
BLOCK = "hvx.block"  # the name of an access that may reach past the object it is for


def _bits_of(pointer: Value) -> Value:
    """The result is frozen, or LLVM's strength reduction would keep a second counter for it."""
    return build.cast("ptrtoint", build.freeze(pointer), i32)


def _block_at(unit: Unit, pointer: Value) -> Value:
    return build.call("llvm.ptrmask", pointer.type, pointer, build.word(-unit.size))


def _load(unit: Unit, origin: Instruction, pointer: Value, align: int, kind: str = "") -> Value:
    """The words are loaded as pointers, which makes no difference to the instruction.

    LLVM 22 regroups neighbouring accesses to integer vectors into aligned ones, and may then read
    the block after the last byte. It leaves vectors of pointers alone.
    """
    load = build.load(vector(unit.size // 4, ptr), pointer, max(1, min(align, unit.size)))
    load.metadata, load.name = origin.remade(void, ()).metadata, kind
    return build.cast("ptrtoint", load, i32)


def _load_block(unit: Unit, origin: Instruction, pointer: Value) -> Value:
    return _load(unit, origin, _block_at(unit, pointer), unit.size, BLOCK)


def _store_block(unit: Unit, origin: Instruction, data: Value, block: Value, where: Value) -> Value:
    """Like LLVM, this relies on a store with no byte enabled not to fault."""
    store = origin.remade(void, [unit.lanes(data), block, where])
    store.op, store.align, store.name = traits.MASKED_STORE, unit.size, BLOCK
    return store


def _blocks_for(unit: Unit, pointer: Value, length: Value, align: int) -> list[Value]:
    """The blocks that so many bytes may lie in. If they lie in one, it may be named twice."""
    first = pointer if align >= unit.size else _block_at(unit, pointer)
    shortest, longest = unsigned_range(length)
    if longest <= align:
        return [first]
    if shortest:
        return [first, _block_at(unit, build.offset(pointer, length - 1))]
    return [first, build.offset(first, unit.size)]


def _unless_empty(unit: Unit, pointer: Value, length: Value) -> Value:
    """An empty load may have any address, so it gets one whose neighbours are there."""
    if unsigned_range(length)[0]:
        return pointer
    table = unit.context.function.module.constant_table(Number(vector(2, i8), 0))
    spare = build.cast("addrspacecast", build.offset(table, 1), pointer.type)
    return unit.context.emit(build.select(build.compare("eq", length, 0), spare, pointer))


def _load_bytes(
    unit: Unit, origin: Instruction, pointer: Value, length: Value, align: int
) -> Value:
    if number(length) == unit.size:
        return _load(unit, origin, pointer, align)
    if number(length) in (1, 2, 4) and align >= (size := number(length) or 0):
        return unit.splat(build.load(integer(8 * size), pointer, size), 8 * size)
    is_aligned, pointer = align >= unit.size, _unless_empty(unit, pointer, length)
    first = _load_block(unit, origin, pointer)
    if is_aligned:
        return first
    if unsigned_range(length)[1] <= align:
        return unit.vector("vror", first, _bits_of(pointer))
    last = _load_block(unit, origin, build.offset(pointer, length - 1))
    return unit.window(first, last, _bits_of(pointer))


def _store_bytes(
    unit: Unit, origin: Instruction, data: Value, pointer: Value, length: Value
) -> Value:
    """`places` numbers the bytes of the first block from the pointer on, so the earlier ones are
    negative. Those of the second block are a register further on.
    """
    size, align = unit.size, max(1, origin.align)
    if number(length) == size:
        store = origin.remade(void, [build.cast("inttoptr", data, ptr), pointer])
        store.op = "store"
        return build.aligned(store, min(align, size))
    blocks = _blocks_for(unit, pointer, length, align)
    if align >= size and number(length):
        return _store_block(unit, origin, data, pointer, unit.test("pred_scalar2", length))
    start, limit, known = _bits_of(pointer), unit.splat(length, 8), number(length)
    data = unit.vector("vlalignb", data, data, start)
    ramps = (unit.constant([(first + n) % 256 for n in range(size)]) for first in (0, -size))
    places = unit.vector("vlalignb", *ramps, start)
    beyond = (
        unit.splat(known - size, 8) if known else unit.vector("vsubb", limit, unit.splat(size, 8))
    )
    wheres = unit.test("vgtub", limit, places), unit.test("vgtb", beyond, places)
    return unit.context.emit_all(
        _store_block(unit, origin, data, *each) for each in zip(blocks, wheres, strict=False)
    )


def _length(unit: Unit, piece: Value, count: Value | None) -> Value:
    """The length in bytes of at most `count` lanes."""
    lanes, count = piece.type.count, count or build.word(piece.type.count)
    if unsigned_range(count)[1] > lanes:
        count = build.umin(count, lanes)
    return unit.context.emit(count * (piece.type.bits // 8))


@RULES.selects("load", portable.PREFIX_LOAD)
def load(inst: Instruction, unit: Unit) -> Value | None:
    pointer, count, *_ = *inst.operands, None
    assert pointer
    length = _length(unit, inst, count)
    if number(length) == 0:
        return unit.piece(unit.vector("vd0"), inst.type)
    return unit.piece(_load_bytes(unit, inst, pointer, length, inst.align), inst.type)


@RULES.selects("store", portable.PREFIX_STORE)
def store(inst: Instruction, unit: Unit) -> Value:
    value, pointer, *count = inst.operands
    length = _length(unit, value, count[0] if count else None)
    if number(length) == 0:
        return unit.context.emit_all(())
    return _store_bytes(unit, inst, unit.register(value), pointer, length)


def _halves_of_mask(unit: Unit, mask: Value, bits: int, pointer: Value) -> list[Value]:
    """A mask's predicates for the block of the pointer, and for the next."""
    length, nothing = mask.type.count * bits // 8, unit.vector("vd0")
    within = unit.constant([255 * (n < length) for n in range(unit.size)])
    flags = unit.choose(unit.predicate(mask, bits), within, nothing)
    moved = [
        unit.vector("vlalignb", *registers, _bits_of(pointer))
        for registers in ((flags, nothing), (nothing, flags))
    ]
    return [unit.test("vandvrt", each, -1) for each in moved]


@RULES.selects(traits.MASKED_LOAD)
def masked_load(inst: Instruction, unit: Unit) -> Value:
    """A block in which no lane is enabled may not be there, so another is read in its place."""
    (pointer, mask, otherwise), width = inst.operands, inst.type.bits // 8
    if (flags := lane_numbers(mask)) is None:
        halves = _halves_of_mask(unit, mask, inst.type.bits, pointer)
        first, last = (
            _load_block(
                unit, inst, _unless_empty(unit, build.offset(pointer, at), unit.count_bytes(half))
            )
            for at, half in zip((0, unit.size), halves, strict=True)
        )
    elif enabled := [lane * width for lane, flag in enumerate(flags) if flag]:
        ends = enabled[0], enabled[-1] + width - 1
        first, last = (_load_block(unit, inst, build.offset(pointer, at)) for at in ends)
    else:
        return otherwise
    loaded = unit.piece(unit.window(first, last, _bits_of(pointer)), inst.type)
    return loaded if is_undefined(otherwise) else build.select(mask, loaded, otherwise)


@RULES.selects(traits.MASKED_STORE)
def masked_store(inst: Instruction, unit: Unit) -> Value | None:
    if inst.name == BLOCK:
        return None
    (value, pointer, mask), data = inst.operands, unit.register(inst.operands[0])
    length = value.type.count * value.type.bits // 8
    if inst.align >= unit.size == length:
        return _store_block(unit, inst, data, pointer, unit.predicate(mask, value.type.bits))
    data = unit.vector("vlalignb", data, data, _bits_of(pointer))
    halves = _halves_of_mask(unit, mask, value.type.bits, pointer)
    blocks = _blocks_for(unit, pointer, build.word(length), inst.align)
    return unit.context.emit_all(
        _store_block(unit, inst, data, *each) for each in zip(blocks, halves, strict=False)
    )
