"""WebAssembly intrinsics for the portable operations."""

from lanefit.ir import build, portable
from lanefit.ir.constants import lane_numbers, numbers
from lanefit.ir.function import Function
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import Type, f64, i1, i8, i16, i32, i64, integer, is_power_of_two, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand import float_identities
from lanefit.passes.select import common, fused
from lanefit.passes.select.common import (
    Selector,
    even_and_odd_bytes,
    in_registers,
    opaque,
    vector_bits,
)
from lanefit.rules.rewriter import Rewriter, Rules, rewrite
from lanefit.targets.shuffles import matches
from lanefit.targets.target import Target
from lanefit.targets.wasm.offsets import fold_offsets
from lanefit.targets.wasm.record import FLOATS_BY_LANES

RULES, _LAST = Rules(), Rules()
_FLOATS = float_identities.RULES.only(FLOATS_BY_LANES)


def _call(name: str, type_: Type, *operands: Value) -> Value:
    return in_registers(type_, operands, 128, lambda *each: build.call(f"llvm.wasm.{name}", *each))


@RULES.on(portable.AVERAGE)
def average(inst: Instruction, context: Rewriter) -> Value | None:
    return _call("avgr.unsigned", inst.type, *inst.operands) if inst.type.count else None


@RULES.on(portable.PACK)
def pack(inst: Instruction, context: Rewriter) -> Value:
    return _call(
        "narrow.signed" if inst.predicate == "ss" else "narrow.unsigned", inst.type, *inst.operands
    )


@RULES.on(portable.PAIR_DOT)
def pair_dot(inst: Instruction, context: Rewriter) -> Value | None:
    sums, x, y = inst.operands
    return _call("dot", inst.type, x, y) + sums if inst.type.count else None


@RULES.on(portable.ACCUMULATE)
def accumulate(inst: Instruction, context: Rewriter) -> Value:
    (sums, x, y), kind = inst.operands, inst.predicate
    if kind == portable.DIFFERENCES:
        lanes = (
            x
            if y == Number(y.type, 0)
            else build.portable(portable.ABSOLUTE_DIFFERENCE, x.type, x, y)
        )
        for bits in (16, 32):
            lanes = _call("extadd.pairwise.unsigned", vector(128 // bits, integer(bits)), lanes)
        return sums + lanes
    if x.type.element is i16:
        return sums + _call("dot", sums.type, x, y)
    halves = zip(even_and_odd_bytes(x, kind[0]), even_and_odd_bytes(y, kind[1]), strict=True)
    even, odd = (_call("dot", sums.type, *factors) for factors in halves)
    return sums + (even + odd)


@RULES.on(portable.LOOKUP)
def lookup(inst: Instruction, context: Rewriter) -> Value | None:
    """A swizzle gives zero for an index past its register, so the parts can be or-ed."""
    if not inst.type.count:
        return None
    indices, *table = inst.operands
    places = build.subvector(indices, 0, 16)
    parts = [
        _call("swizzle", places.type, build.subvector(register, 0, 16), places - 16 * n)
        for n, register in enumerate(table)
    ]
    return build.subvector(build.tree(Value.__or__, parts), 0, inst.type.count)


@RULES.on("bitcast")
def mask_bits(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM only finds this instruction right behind a comparison."""
    (frozen,), count = inst.operands, inst.operands[0].type.count
    if frozen.type.element is not i1 or inst.type.count or count not in (2, 4, 8, 16):
        return None
    mask = frozen.operands[0] if frozen.op == "freeze" else frozen
    bits = max(8, min(128 // count, mask.operands[0].type.bits if mask.predicate else 128))
    lanes = build.subvector(build.resize(mask, bits, signed=True), 0, 128 // bits)
    return build.resize(build.call("llvm.wasm.bitmask", i32, build.freeze(lanes)), count)


@RULES.on("shl", "lshr", "ashr")
def shift_each_lane(inst: Instruction, context: Rewriter) -> Value | None:
    """Every lane shifts by the same amount here, so each bit of the amounts takes one step.

    A product with powers of two is faster, if LLVM cannot turn it back into a shift.
    """
    (x, amounts), bits = inst.operands, inst.type.bits
    is_uniform = isinstance(amounts, Number) or (
        amounts.op == "shufflevector" and not any(amounts.indices)
    )
    if inst.type.count < 4 or is_uniform:
        return None
    known = lane_numbers(amounts)
    if known and inst.op == "shl" and bits > 8:
        powers = numbers(inst.type.element, (1 << min(each, bits) for each in known))
        return x * in_registers(inst.type, [powers], 128, lambda _, whole: opaque(whole))
    for bit in range(bits.bit_length() - 1):
        shifted = x.combine(inst.op, 1 << bit)
        if known:
            x = build.select(numbers(i1, (each >> bit for each in known)), shifted, x)
        else:
            x = build.select(build.compare("slt", amounts << bits - 1 - bit, 0), shifted, x)
    return x


@RULES.on("llvm.vector.reduce.fmin", "llvm.vector.reduce.fmax")
def extreme_by_halving(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), reducer = inst.operands, Reducer(inst)
    if not (is_power_of_two(count := x.type.count) and context.target.holds(x.type)):
        return None
    for bit in range(count.bit_length() - 1):
        x = reducer.combine(x, build.shuffle(x, (lane ^ 1 << bit for lane in range(count))))
    return build.extract(x, 0)


@RULES.on("llvm.ctpop")
def add_counts_of_bytes(inst: Instruction, context: Rewriter) -> Value | None:
    if inst.type.element not in (i16, i32) or not inst.type.count:
        return None

    def count(type_: Type, register: Value) -> Value:
        lanes: Value = build.call("llvm.ctpop", vector(16, i8), build.as_lanes(register, i8))
        while lanes.type is not type_:
            wider = vector(lanes.type.count // 2, integer(2 * lanes.type.bits))
            lanes = _call("extadd.pairwise.unsigned", wider, lanes)
        return lanes

    return in_registers(inst.type, inst.operands, 128, count)


@RULES.on("fptosi", "llvm.fptosi.sat", "llvm.fptoui.sat")
def words_from_doubles(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM only finds the instruction where the zeros that it makes are used too."""
    (x,) = inst.operands
    if x.type is not vector(2, f64) or inst.type.element is not i32 or not context.users(inst):
        return None
    op = "llvm.fptosi.sat" if inst.op == "fptosi" else inst.op
    words = build.call(op, inst.type, x)  # it has no users yet, so it stays
    return build.subvector(opaque(build.concat(words, Number(inst.type, 0))), 0, 2)


@RULES.on("icmp")
def compare_with_signs(inst: Instruction, context: Rewriter) -> Value | None:
    """Lanes of 64 bits have no unsigned order. Flipping their top bits gives the signed one."""
    if inst.operands[0].type is not vector(2, i64) or inst.predicate[0] != "u":
        return None
    return build.compare(f"s{inst.predicate[1:]}", *(each ^ 1 << 63 for each in inst.operands))


@_LAST.on("shufflevector")
def keep_to_one_source(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM names any register as the unused side, and an engine then shuffles two."""
    x, size, lanes = inst.operands[0], inst.type.bits // 8, set(inst.indices) - {-1}
    if size not in (1, 2) or x.type is not inst.type or vector_bits(x) != 128:
        return None
    if len(lanes) < 2 or max(lanes) >= x.type.count or matches(inst.indices, range(x.type.count)):
        return None
    data = build.as_lanes(build.freeze(x), i8)
    places = (build.word(max(0, lane) * size + n) for lane in inst.indices for n in range(size))
    return build.bitcast(build.call("llvm.wasm.shuffle", data.type, data, data, *places), inst.type)


def _finish(function: Function, target: Target) -> None:
    rewrite(function, target, _LAST)
    fold_offsets(function, target)


SELECTOR = Selector(
    whole=_FLOATS,
    pieces=RULES + _FLOATS + common.WIDENING + common.SATURATING + fused.RULES,
    finish=_finish,
)
