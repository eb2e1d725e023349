"""What a target family contributes, and the rules that serve all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lanefit.ir import build, portable
from lanefit.ir.constants import poison
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.types import Type, f32, i16, vector
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit.fitter import Handlers
from lanefit.passes.fit.widths import packed_order
from lanefit.passes.layout.layout import Policy
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

RULES = Rules()
SATURATING = Rules()  # for targets with saturating subtraction
WIDENING = Rules()  # for targets that multiply half a register into a whole one


@dataclass(frozen=True)
class Selector:
    policy: type[Policy] = Policy
    whole: Rules = field(default_factory=Rules)  # for whole vectors, ahead of `expand`'s
    handlers: Handlers = field(default_factory=Handlers)  # ahead of `fit`'s
    pieces: Rules = field(default_factory=Rules)  # for fitted operations, ahead of the shared ones
    skips: frozenset[str] = frozenset()  # steps of the pipeline that do not serve the target
    prepare: Callable[[Module, Target], Module] = lambda module, _: module  # before any function
    refine: Callable[[Function, Target], Target] = lambda _, target: target  # for one function
    lower: Callable[[Function, Target], None] = lambda _, __: None  # what `expand` leaves whole
    finish: Callable[[Function, Target], None] = lambda _, __: None


def vector_bits(value: Value) -> int:
    return value.type.count * value.type.bits


def in_registers(
    result: Type, operands: Sequence[Value], bits: int, make: Callable[..., Value]
) -> Value:
    """Calls `make(type, *operands)` on vectors padded to `bits`, and cuts its result back."""
    growth = max(1, bits // max(map(vector_bits, operands)))
    padded = [build.subvector(each, 0, each.type.count * growth) for each in operands]
    return build.subvector(
        make(vector(result.count * growth, result.element), *padded), 0, result.count
    )


def opaque(x: Value) -> Value:
    """The same register, at no cost. LLVM folds nothing across the fence."""
    floats = build.as_lanes(build.freeze(x), f32)
    return build.bitcast(build.call("llvm.arithmetic.fence", floats.type, floats), x.type)


def dealt_registers(store: Instruction) -> list[Value]:
    """The registers that a STORE_DEALT interleaves."""
    whole, registers = store.operands[0], list[Value]()
    while whole.op == "insertvalue":
        registers.insert(0, whole.operands[1])
        whole = whole.operands[0]
    return registers


def choose_by_bits(indices: Value, parts: Sequence[Value], first_bit: int) -> Value:
    """The part that each lane's index names, counting from `first_bit` up."""
    while len(parts) > 1:
        at_top = indices << indices.type.bits - 1 - first_bit
        if indices.type.bits == 8 and indices.type.count > 1:  # what enters from below is not read
            wide = build.as_lanes(build.freeze(indices), i16)
            at_top = build.bitcast(wide << 7 - first_bit, indices.type)
        is_set = build.compare("slt", at_top, 0)
        pairs = [parts[n : n + 2] for n in range(0, len(parts), 2)]
        parts = [build.select(is_set, pair[-1], pair[0]) for pair in pairs]
        first_bit += 1
    return parts[0]


def even_and_odd_bytes(x: Value, sign: str) -> tuple[Value, Value]:
    words = build.as_lanes(x, i16)
    if sign == "u":
        return words & 0xFF, words >> 8
    return build.ashr(words << 8, 8), build.ashr(words, 8)


def extended_halves(x: Value, *, signed: bool) -> list[Value]:
    return [build.resize(half, 2 * x.type.bits, signed=signed) for half in build.halves(x)]


@WIDENING.on(portable.UMULH, portable.SMULH)
def odd_halves_of_products(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None

    def high_halves(type_: Type, *factors: Value) -> Value:
        halves = (extended_halves(each, signed=inst.op == portable.SMULH) for each in factors)
        low, high = (build.bitcast(product, type_) for product in map(Value.__mul__, *halves))
        first = not context.data_layout.big_endian
        return build.shuffle(low, range(first, 2 * type_.count, 2), high)

    return in_registers(inst.type, inst.operands, context.target.register_bits, high_halves)


@SATURATING.on(portable.ABSOLUTE_DIFFERENCE)
def difference_both_ways(inst: Instruction, context: Rewriter) -> Value:
    x, y = inst.operands
    return x.combine("llvm.usub.sat", y) | y.combine("llvm.usub.sat", x)


@RULES.on(portable.NARROW)
def narrow_by_packing(inst: Instruction, context: Rewriter) -> Value | None:
    """A lone register is packed from its two halves, or with itself if it has none."""
    (x,), count = inst.operands, inst.type.count
    if not count or context.lacks(inst):
        return None
    if vector_bits(x) <= context.target.smallest_register_bits:
        x = build.subvector(x, 0, context.target.smallest_register_bits // x.type.bits)
        type_ = vector(2 * x.type.count, inst.type.element)
        return build.subvector(
            build.portable(portable.PACK, type_, x, x, kind=inst.predicate), 0, count
        )
    halves = build.halves(x)
    block = context.target.shuffles.block_bits // x.type.bits
    order = packed_order(tuple(range(count // 2)), tuple(range(count // 2, count)), block)
    packed = build.portable(portable.PACK, inst.type, *halves, kind=inst.predicate)
    return build.shuffle(packed, map(order.index, range(count)))


@RULES.on(portable.PAIR_DOT)
def scalar_pair_dot(inst: Instruction, context: Rewriter) -> Value | None:
    total, *factors = inst.operands
    if inst.type.count:
        return None
    x, y = (
        [
            build.resize(lane, inst.type.bits, signed=sign == "s")
            for lane in build.scalars_of(factor)
        ]
        for factor, sign in zip(factors, inst.predicate, strict=True)
    )
    return build.tree(Value.__add__, [total, *map(Value.__mul__, x, y)])


@RULES.on(portable.CONVERT)
def scalar_convert(inst: Instruction, context: Rewriter) -> Value | None:
    if inst.type.count:
        return None
    pair = build.subvector(inst.operands[0], 0, 2)
    return build.extract(build.portable(inst.op, vector(2, inst.type), pair), 0)


@RULES.on(portable.LOOKUP)
def scalar_lookup(inst: Instruction, context: Rewriter) -> Value | None:
    index, *table = inst.operands
    if inst.type.count:
        return None
    pair = inst.remade(vector(2, inst.type), [build.subvector(index, 0, 2), *table])
    return build.extract(pair, 0)


@RULES.on(portable.SPLAT)
def splat(inst: Instruction, context: Rewriter) -> Value:
    first = build.insert(poison(inst.type), inst.operands[0], 0)
    return build.shuffle(first, [0] * inst.type.count)


@RULES.on(portable.ANY_EXTEND)
def extend_with_zeros(inst: Instruction, context: Rewriter) -> Value:
    return build.resize(inst.operands[0], inst.type.bits)
