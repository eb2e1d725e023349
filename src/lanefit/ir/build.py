"""Builders for the instructions that have no operator. All return detached values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from lanefit.errors import BrokenIRError
from lanefit.ir.constants import numbers, poison, zero
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.definitions import checked
from lanefit.ir.types import Type, array, f32, i1, i8, i32, integer, member, vector, void
from lanefit.ir.values import Block, Instruction, Number, Value


def call(name: str, type_: Type, *operands: Value) -> Instruction:
    """An intrinsic, named without its type suffix."""
    return Instruction(name, type_, operands)


def _binary(op: str) -> Callable[[Value, Value | int], Value]:
    return lambda x, y: x.combine(op, y)


ashr = _binary("ashr")
smin, smax = _binary("llvm.smin"), _binary("llvm.smax")
umin, umax = _binary("llvm.umin"), _binary("llvm.umax")


def absolute(x: Value) -> Value:
    if x.type.is_float:
        return call("llvm.fabs", x.type, x)
    return call("llvm.abs", x.type, x, Number(i1, 0))


def compare(predicate: str, x: Value, y: Value | float) -> Value:
    op = "fcmp" if x.type.is_float else "icmp"
    return Instruction(op, x.type.of(i1), [x, x.matching(y)], predicate=predicate)


def select(condition: Value, chosen: Value, otherwise: Value | float) -> Value:
    if condition.type is not i1 and condition.type is not chosen.type.of(i1):
        raise BrokenIRError(f"{condition.type} cannot choose among {chosen.type}")
    return Instruction("select", chosen.type, [condition, chosen, chosen.matching(otherwise)])


def portable(op: str, type_: Type, *operands: Value, kind: str = "") -> Value:
    """One of the operations that `ir.portable` defines."""
    return checked(Instruction(op, type_, operands, predicate=kind))


def freeze(x: Value) -> Value:
    return Instruction("freeze", x.type, [x])


def cast(op: str, x: Value, element: Type) -> Value:
    """A conversion of each lane to `element`."""
    return x if x.type.element is element else Instruction(op, x.type.of(element), [x])


def resize(x: Value, bits: int, *, signed: bool = False) -> Value:
    """Integer lanes truncated or extended to `bits`."""
    op = "trunc" if bits < x.type.bits else "sext" if signed else "zext"
    return cast(op, x, integer(bits))


def bitcast(x: Value, type_: Type) -> Value:
    return x if x.type is type_ else Instruction("bitcast", type_, [x])


def as_lanes(x: Value, element: Type) -> Value:
    """The same bits as a vector of `element`."""
    return bitcast(x, vector((x.type.count or 1) * x.type.bits // element.bits, element))


def as_integers(x: Value) -> Value:
    return bitcast(x, x.type.with_bits(x.type.bits))


def word(value: int) -> Number:
    return Number(i32, value)


def unseen(value: int) -> Value:
    """An i32 that LLVM must keep in a register, since it cannot fold a fence away."""
    return bitcast(call("llvm.arithmetic.fence", f32, Number(f32, value)), i32)


def extract(x: Value, index: Value | int) -> Value:
    lane = word(index) if isinstance(index, int) else index
    return Instruction("extractelement", x.type.element, [x, lane])


def insert(x: Value, scalar: Value, index: Value | int) -> Value:
    lane = word(index) if isinstance(index, int) else index
    if scalar.type is not x.type.element:
        raise BrokenIRError(f"{scalar.type} cannot be a lane of {x.type}")
    return Instruction("insertelement", x.type, [x, scalar, lane])


def scalars_of(x: Value) -> list[Value]:
    return [extract(x, lane) for lane in range(x.type.count)]


def from_scalars(scalars: Sequence[Value]) -> Value:
    return Instruction("lane.build", vector(len(scalars), scalars[0].type), scalars)


def shuffle(x: Value, mask: Iterable[int], y: Value | None = None) -> Value:
    """Lanes of `x`, then of `y`, by index; -1 gives poison."""
    indices = tuple(mask)
    type_ = vector(len(indices), x.type.element)
    return Instruction("shufflevector", type_, [x, y or poison(x.type)], indices=indices)


def subvector(x: Value, start: int, count: int) -> Value:
    """`count` lanes from `start` on; those past the end are poison."""
    if not x.type.count:
        return insert(poison(vector(count, x.type)), x, 0)
    if (start, count) == (0, x.type.count):
        return x
    return shuffle(x, (n if n < x.type.count else -1 for n in range(start, start + count)))


def halves(x: Value) -> tuple[Value, Value]:
    """The low lanes and as many high ones. An odd last lane is in neither."""
    half = x.type.count // 2
    return subvector(x, 0, half), subvector(x, half, half)


def zero_padded(x: Value, count: int) -> Value:
    own = x.type.count
    return x if count == own else shuffle(x, (min(n, own) for n in range(count)), zero(x.type))


def permute(sources: Sequence[Value], mask: Iterable[int]) -> Value:
    """A shuffle of any number of vectors of any lengths, indexed as if they were joined.

    LLVM has no such instruction; fitting turns it into ordinary shuffles.
    """
    indices = tuple(mask)
    type_ = vector(len(indices), sources[0].type.element)
    return Instruction("shufflevector", type_, sources, indices=indices)


def concat(*parts: Value) -> Value:
    return permute(parts, range(sum(part.type.count for part in parts)))


def interleave(*parts: Value) -> Value:
    count, ways = parts[0].type.count, len(parts)
    return permute(parts, (n % ways * count + n // ways for n in range(count * ways)))


def every(x: Value, step: int, start: int = 0) -> Value:
    """Lanes `start`, `start + step` and so on."""
    return shuffle(x, range(start, x.type.count, step))


def splat(scalar: Value, count: int) -> Value:
    """`scalar` in every lane; a count of 0 leaves it a scalar."""
    if not count:
        return scalar
    if isinstance(scalar, Number):
        return Number(vector(count, scalar.type), scalar.value)
    return Instruction("lane.splat", vector(count, scalar.type), [scalar])


def lane_indices(count: int, element: Type) -> Value:
    return numbers(element, range(count))


def reduce(op: str, x: Value) -> Value:
    """An integer reduction, such as `add` or `umin`."""
    return call(f"llvm.vector.reduce.{op}", x.type.element, x)


def extract_value(aggregate: Value, *path: int) -> Value:
    return Instruction("extractvalue", member(aggregate.type, *path), [aggregate], indices=path)


def aggregate_of(type_: Type, members: Iterable[Value]) -> Value:
    result: Value = poison(type_)
    for index, value in enumerate(members):
        result = Instruction("insertvalue", type_, [result, value], indices=(index,))
    return result


def offset(pointer: Value, distance: Value | int, unit: Type = i8) -> Value:
    """The address `distance` units further on."""
    if isinstance(distance, int):
        if not distance:
            return pointer
        distance = Number(i32 if abs(distance) < 1 << 31 else integer(64), distance)
    type_ = pointer.type if pointer.type.count else distance.type.of(pointer.type)
    address = Instruction("getelementptr", type_, [pointer, distance])
    address.subject = unit
    return address


def array_for(type_: Type) -> Type:
    """An array with room for a vector: memory must not mention a vector that does not fit."""
    if type_.is_pointer or type_.bits in (8, 16, 32, 64):
        return array(type_.count, type_.element)
    return array((type_.count * type_.bits + 7) // 8, i8)


def load(type_: Type, pointer: Value, align: int) -> Instruction:
    inst = Instruction("load", type_, [pointer])
    inst.align = align
    return inst


def store(value: Value, pointer: Value, align: int) -> Instruction:
    inst = Instruction("store", void, [value, pointer])
    inst.align = align
    return inst


def load_part(whole: Instruction, type_: Type, at: int = 0) -> Instruction:
    """A load from `at` bytes into what the load `whole` reads, with its alias metadata."""
    part = whole.remade(type_, [offset(whole.operands[0], at)])
    part.align = alignment_at(whole.align, at)
    return part


def store_part(whole: Instruction, value: Value, at: int = 0) -> Instruction:
    part = whole.remade(void, [value, offset(whole.operands[1], at)])
    part.align = alignment_at(whole.align, at)
    return part


def copy_bytes(destination: Value, source: Value, size: Value) -> Instruction:
    return call("llvm.memcpy", void, destination, source, size, Number(i1, 0))


def aligned(inst: Instruction, align: int) -> Instruction:
    inst.align = align
    return inst


def phi(type_: Type, *edges: tuple[Value, Block]) -> Instruction:
    inst = Instruction("phi", type_, [value for value, _ in edges])
    inst.incoming = [block for _, block in edges]
    return inst


def jump(destination: Block) -> Instruction:
    return Instruction("br", void, [destination])


def branch(condition: Value, taken: Block, otherwise: Block) -> Instruction:
    return Instruction("br", void, [condition, taken, otherwise])


def tree(combine: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """Combines values pairwise, so that the chain of dependences stays short."""
    if len(values) == 1:
        return values[0]
    middle = (len(values) + 1) // 2
    return combine(tree(combine, values[:middle]), tree(combine, values[middle:]))
