"""AArch64 intrinsics for the portable operations."""

from collections.abc import Callable, Sequence

from lanefit.analysis.memory import accessed_value
from lanefit.analysis.ranges import limits, value_range
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_poison, number, numbers
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i8, i16, integer, vector, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.layout.layout import Policy
from lanefit.passes.select import common, vector_math
from lanefit.passes.select.common import (
    Selector,
    dealt_registers,
    extended_halves,
    in_registers,
    vector_bits,
)
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.shuffles import matches
from lanefit.targets.target import Target

RULES, WHOLE = Rules(), Rules()
SHARED = Rules()  # for the instructions that 32-bit Arm has too, under other names

_LANEWISE = {
    portable.SATURATED_MULH: "sqrdmulh",
    portable.AVERAGE: "urhadd",
    portable.SIGNED_AVERAGE: "srhadd",
    portable.HALVING_ADD: "uhadd",
    portable.SIGNED_HALVING_ADD: "shadd",
    portable.HALVING_SUBTRACT: "shsub",
    portable.ABSOLUTE_DIFFERENCE: "uabd",
    portable.SIGNED_DIFFERENCE: "sabd",
}
_NARROWS = {"ss": "sqxtn", "su": "sqxtun", "uu": "uqxtn"}
_ROUNDING_NARROWS = {"ss": "sqrshrn", "su": "sqrshrun", "uu": "uqrshrn"}
_DOTS = {"uu": ("udot", "dotprod"), "ss": ("sdot", "dotprod"), "us": ("usdot", "i8mm")}


def _call(name: str, type_: Type, *operands: Value) -> Value:
    return build.call(f"llvm.aarch64.neon.{name}", type_, *operands)


@SHARED.on(*_LANEWISE)
def lanewise(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    return in_registers(
        inst.type, inst.operands, 64, lambda *each: _call(_LANEWISE[inst.op], *each)
    )


def _narrowed(kind: str, type_: Type, x: Value) -> Value:
    """A narrowing also does a rounding shift before it, if the rounding cannot have wrapped."""
    if kind == portable.WRAPPING:
        return build.resize(x, type_.bits)  # LLVM finds shrn and rshrn in this
    shift = number(x.operands[1]) if x.op in ("lshr", "ashr") else None
    if shift and shift <= type_.bits and (total := x.operands[0]).op == "add":
        (source, half), signed = total.operands, x.op == "ashr"
        stays = (
            value_range(source, signed=signed)[1] + (1 << shift - 1)
            <= limits(x.type.bits, signed=signed)[1]
        )
        name = _ROUNDING_NARROWS.get(kind if signed else "u" + kind[1])
        if name and number(half) == 1 << shift - 1 and stays and (not signed or kind[0] == "s"):
            return _call(name, type_, source, build.word(shift))
    return _call(_NARROWS[kind], type_, x)


@WHOLE.on("udiv")
def divide_by_all_ones(inst: Instruction, context: Rewriter) -> Value | None:
    """1 / 255 is 1 / 256 + 1 / 256**2 + ..., and a shift that accumulates is one instruction."""
    x, divisor = inst.operands[0], number(inst.operands[1]) or 0
    shift, largest = divisor.bit_length(), value_range(x, signed=False)[1] if divisor else 0
    if not inst.type.count or divisor < 3 or divisor & divisor + 1:
        return None
    if largest >= (1 << 2 * shift) - 1 or largest + 1 + (largest + 1 >> shift) >> inst.type.bits:
        return None
    above = x + 1
    return above + (above >> shift) >> shift


@SHARED.on(portable.UMULH, portable.SMULH)
def half_of_doubled_product(inst: Instruction, context: Rewriter) -> Value | None:
    """sqdmulh takes signed factors, and saturates only if both are the least number."""
    (x, y), signed = inst.operands, inst.op == portable.SMULH
    if inst.type.count < 2 or inst.type.bits not in (16, 32):
        return None
    least, most = limits(inst.type.bits, signed=True)
    factor = y.signed if signed and isinstance(y, Number) else number(y)
    is_even = factor is not None and factor % 2 == 0
    y = Number(y.type, factor // 2) if factor is not None and is_even else y
    ranges = [value_range(each, signed=signed) for each in (x, y)]
    if any(high > most for _, high in ranges) or all(low == least for low, _ in ranges):
        return None
    doubled = in_registers(inst.type, (x, y), 64, lambda *each: _call("sqdmulh", *each))
    return doubled if is_even else doubled.combine("ashr" if signed else "lshr", 1)


@SHARED.on(portable.NARROW)
def narrow(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    return in_registers(
        inst.type, inst.operands, 128, lambda *each: _narrowed(inst.predicate, *each)
    )


@SHARED.on(portable.PACK)
def pack(inst: Instruction, context: Rewriter) -> Value:
    """LLVM makes the second narrowing write the upper half."""
    half = vector(inst.type.count // 2, inst.type.element)
    low, high = (_narrowed(inst.predicate, half, each) for each in inst.operands)
    return build.shuffle(low, range(inst.type.count), high)


def _pair_sums(x: Value, *, signed: bool) -> Value:
    return _call(
        "saddlp" if signed else "uaddlp", vector(x.type.count // 2, integer(2 * x.type.bits)), x
    )


@SHARED.on(portable.ACCUMULATE)
def accumulate(inst: Instruction, context: Rewriter) -> Value:
    (sums, x, y), kind = inst.operands, inst.predicate
    if kind == portable.DIFFERENCES:
        x = x if y == Number(y.type, 0) else _call("uabd", x.type, x, y)
        if x.type.bits == 16:
            return sums + _pair_sums(x, signed=False)
        if "dotprod" not in context.target.extensions:
            return sums + _pair_sums(_pair_sums(x, signed=False), signed=False)
        y, kind = Number(x.type, 1), "uu"
    name, feature = _DOTS[kind]
    if x.type.bits == 8 and feature in context.target.extensions:
        return _call(name, sums.type, sums, x, y)
    if kind == "us" and "dotprod" in context.target.extensions:  # x is (x - 128) + 64 + 64
        for part in (x ^ 0x80, Number(x.type, 64), Number(x.type, 64)):
            sums = _call("sdot", sums.type, sums, part, y)
        return sums
    halves = (
        extended_halves(each, signed=sign == "s") for each, sign in zip((x, y), kind, strict=True)
    )
    for product in map(Value.__mul__, *halves):
        sums += _pair_sums(product, signed=kind != "uu") if product.type.element is i16 else product
    return sums


@RULES.on(portable.LOAD_DEALT)
def load_dealt(inst: Instruction, context: Rewriter) -> Value:
    return _call(f"ld{len(inst.type.members())}", inst.type, *inst.operands)


@RULES.on(portable.STORE_DEALT)
def store_dealt(inst: Instruction, context: Rewriter) -> Value:
    registers = dealt_registers(inst)
    return _call(f"st{len(registers)}", void, *registers, inst.operands[1])


@RULES.on(traits.MASKED_LOAD, traits.MASKED_STORE)
def fill_masked_register(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM uses SVE for a masked access only if it is to a whole register."""
    type_, writes = accessed_value(inst).type, inst.op in traits.WRITES
    if not context.target.has(inst.op, type_) or not 0 < type_.count * type_.bits < 128:
        return None
    lanes = 128 // type_.bits
    operands = [
        build.zero_padded(each, lanes) if each.type.count else each for each in inst.operands
    ]
    access = inst.remade(void if writes else vector(lanes, type_.element), operands)
    return access if writes else build.subvector(access, 0, type_.count)


@RULES.on(portable.MASK_BITS)
def mask_bits(inst: Instruction, context: Rewriter) -> Value:
    """Each lane keeps its own bit, and three rounds of pairwise sums bring eight together."""
    weights = numbers(i8, (1 << n % 8 for n in range(16)))
    parts = [build.select(mask, weights, 0) for mask in inst.operands]
    for _ in range(3):
        pairs = [parts[n : n + 2] for n in range(0, len(parts), 2)]
        parts = [_call("addp", weights.type, pair[0], pair[-1]) for pair in pairs]
    return build.resize(build.extract(build.as_lanes(parts[0], integer(64)), 0), inst.type.bits)


def _is_short(value: Value) -> bool:
    """LLVM keeps a vector of under 64 bits in wider lanes, and converts it one lane at a time."""
    return value.type.count > 1 and value.type.bits >= 8 and vector_bits(value) < 64


def _unpadded(x: Value) -> Value:
    is_padding = x.op == "shufflevector" and matches(x.indices, range(x.type.count))
    return (
        x.operands[0]
        if is_padding and max(x.indices) < x.operands[0].type.count <= x.type.count
        else x
    )


@SHARED.on("shufflevector")
def short_loads_as_words(inst: Instruction, context: Rewriter) -> Value | None:
    (first, *_), sources = inst.operands, []
    if not _is_short(first) or _is_short(inst):
        return None
    for source in map(_unpadded, inst.operands):
        if source.op != "load" and not is_poison(source):
            return None
        word = build.bitcast(source, integer(vector_bits(source)))
        sources.append(
            build.as_lanes(build.subvector(word, 0, 64 // word.type.bits), first.type.element)
        )
    growth = sources[0].type.count - first.type.count
    return build.shuffle(
        sources[0], (n + growth * (n >= first.type.count) for n in inst.indices), sources[1]
    )


@SHARED.on("store")
def short_store_as_word(inst: Instruction, context: Rewriter) -> Value | None:
    value = inst.operands[0]
    if not _is_short(value) or value.op != "shufflevector" or _is_short(value.operands[0]):
        return None
    count = value.type.count
    long = build.shuffle(
        value.operands[0],
        (*value.indices, *[-1] * (64 // value.type.bits - count)),
        value.operands[1],
    )
    # One poison lane must not take its neighbours with it.
    return build.store_part(
        inst, build.extract(build.as_lanes(build.freeze(long), integer(vector_bits(value))), 0)
    )


def table_lookup(
    indices: Value, table: Sequence[Value], call: Callable[..., Value] = _call
) -> Value:
    """tbl reads four registers. tbx does too, and leaves the lanes whose index is past them."""
    result = call(f"tbl{len(table[:4])}", indices.type, *table[:4], indices)
    for start in range(4, len(table), 4):
        part, skipped = table[start : start + 4], start * table[0].type.count
        result = call(f"tbx{len(part)}", indices.type, result, *part, indices - skipped)
    return result


@RULES.on(portable.LOOKUP)
def lookup(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    indices, *table = inst.operands
    table = [build.subvector(each, 0, 16) for each in table]
    return in_registers(inst.type, [indices], 64, lambda _, padded: table_lookup(padded, table))


@RULES.on(portable.TABLE)
def constant_lookup(inst: Instruction, context: Rewriter) -> Value:
    size = context.data_layout.lane_bits(inst.type) // 8
    places = numbers(
        i8, (lane * size + n if lane >= 0 else 255 for lane in inst.indices for n in range(size))
    )
    table = [build.as_lanes(each, i8) for each in inst.operands]
    moved = Instruction(portable.LOOKUP, places.type, [places, *table])
    assert vector_bits(moved) <= 128
    return build.bitcast(moved, inst.type)


class NeonPolicy(Policy):
    def piece_lanes(self, lanes: int, bits: int) -> int:
        """No piece is shorter than the short registers."""
        return max(super().piece_lanes(lanes, bits), 64 // max(bits, 8))


def _tune_for_large_cores(function: Function, target: Target) -> None:
    """LLVM's generic model is an in-order core, for which it loads so early that it spills."""
    module = function.module
    if {target.cpu, module.string_attributes(function.suffix).get("tune-cpu", "")} <= {
        "",
        "generic",
    }:
        function.suffix = module.with_attributes(function.suffix, {"tune-cpu": "neoverse-v2"})


SELECTOR = Selector(
    policy=NeonPolicy,
    whole=WHOLE,
    finish=_tune_for_large_cores,
    pieces=SHARED + RULES + common.WIDENING + vector_math.RULES,
)
