"""AArch64 intrinsics for the portable operations."""

from collections.abc import Callable, Sequence
from functools import partial

from lanefit.analysis.memory import accessed_value
from lanefit.analysis.ranges import fits_in, limits, value_range
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_all_ones, is_poison, lane_numbers, number, numbers
from lanefit.ir.function import Function
from lanefit.ir.types import Type, f32, i8, i16, i32, integer, is_power_of_two, vector, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.division import shift_for_all_ones
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.layout.layout import Policy
from lanefit.passes.select import common, vector_math
from lanefit.passes.select.common import (
    Selector,
    dealt_registers,
    in_registers,
    opaque,
    vector_bits,
)
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.neon import sums
from lanefit.targets.neon.addresses import spare_additions
from lanefit.targets.neon.intrinsics import call
from lanefit.targets.shuffles import matches
from lanefit.targets.target import Target

RULES, WHOLE, HANDLERS = Rules(), Rules(), Handlers()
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


@SHARED.on(*_LANEWISE)
def lanewise(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    return in_registers(inst.type, inst.operands, 64, lambda *each: call(_LANEWISE[inst.op], *each))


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
            return call(name, type_, source, build.word(shift))
    return call(_NARROWS[kind], type_, x)


@WHOLE.on("udiv")
def divide_by_all_ones(inst: Instruction, context: Rewriter) -> Value | None:
    """A shift that accumulates is one instruction."""
    if not (shift := shift_for_all_ones(inst)):
        return None
    above = inst.operands[0] + 1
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
    doubled = in_registers(inst.type, (x, y), 64, lambda *each: call("sqdmulh", *each))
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


@RULES.on("llvm.fshl", "llvm.fshr")
def rotate_by_bytes(inst: Instruction, context: Rewriter) -> Value | None:
    """One lookup, for two shifts. Its indices must be loaded, so it pays only in a loop."""
    (x, low, amount), size = inst.operands, inst.type.bits // 8
    distance = (number(amount) or 0) % max(1, inst.type.bits)
    if x is not low or vector_bits(inst) != 128 or size < 4 or distance % 8:
        return None
    is_free = distance in (0, inst.type.bits // 2)  # rev swaps halves
    if is_free or context.data_layout.big_endian or not context.block.repeats:
        return None
    step = distance // 8 if inst.op == "llvm.fshr" else -distance // 8
    places = numbers(i8, (n - n % size + (n + step) % size for n in range(16)))
    return build.bitcast(table_lookup(places, [build.as_lanes(build.freeze(x), i8)]), inst.type)


@RULES.on("shufflevector")
def reverse_by_lookup(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM reverses each half and then swaps them. In a loop the indices stay in a register."""
    x, count = inst.operands[0], inst.type.count
    if x.type is not inst.type or vector_bits(x) != 128 or count < 4 or not context.block.repeats:
        return None
    if inst.indices != tuple(reversed(range(count))) or context.data_layout.big_endian:
        return None
    return Instruction(portable.TABLE, inst.type, [build.freeze(x)], indices=inst.indices)


@RULES.on("shufflevector")
def fill_lanes_by_logic(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM would copy the register, and then insert the zeros or the ones."""
    (x, filler), count = inst.operands, inst.type.count
    if x.type is not inst.type or not inst.type.is_int or vector_bits(x) not in (64, 128):
        return None
    is_blend = all(lane in (n, -1) or lane >= count for n, lane in enumerate(inst.indices))
    if not (is_blend and context.block.repeats and (number(filler) == 0 or is_all_ones(filler))):
        return None
    is_or = is_all_ones(filler)
    mask = numbers(inst.type.element, (-((lane >= count) == is_or) for lane in inst.indices))
    return build.freeze(x).combine("or" if is_or else "and", opaque(mask))


def _bit_test(mask: Value, context: Rewriter) -> tuple[Value, bool] | None:
    """For a mask that says whether two vectors have bits in common: those bits, and if it is
    true where there are some.
    """
    if mask.op != "icmp" or mask.predicate not in ("eq", "ne") or not mask.type.count:
        return None
    common_bits, other = mask.operands
    if common_bits.op != "and" or context.is_shared(common_bits) or context.is_shared(mask):
        return None
    if number(other) == 0:
        return common_bits, mask.predicate == "ne"
    is_one_bit = all(map(is_power_of_two, lane_numbers(other) or [0]))
    is_own_bit = is_one_bit and other == common_bits.operands[1]
    return (common_bits, mask.predicate == "eq") if is_own_bit else None


@RULES.on("select")
def select_by_bit_test(inst: Instruction, context: Rewriter) -> Value | None:
    """cmtst tests bits in one step, but LLVM would invert the test and take two."""
    mask, *arms = inst.operands
    test = _bit_test(mask, context)
    if not test or test[0].type.bits != inst.type.bits or vector_bits(inst) not in (64, 128):
        return None
    if any(map(is_all_ones, arms)):  # it has a use for the mask as it is
        return None
    bits, is_set = test
    chosen = opaque(build.resize(build.compare("ne", bits, 0), bits.type.bits, signed=True))
    return _bit_by_bit(chosen, *(arms if is_set else arms[::-1]))


@RULES.on("select")
def select_by_resized_mask(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM loses track of a mask that changed its width, and would compare it again."""
    mask, *arms = inst.operands
    if mask.predicate != "slt" or number(mask.operands[1]) != 0 or vector_bits(inst) != 128:
        return None
    lanes = mask.operands[0]
    if lanes.type is not inst.type.with_bits(inst.type.bits):
        return None
    is_mask = value_range(lanes, signed=True) == (-1, 0)
    return _bit_by_bit(build.freeze(lanes), *arms) if is_mask else None


def _bit_by_bit(mask: Value, chosen: Value, otherwise: Value) -> Value:
    """LLVM would take three instructions where one side is 1."""
    arms = (build.as_integers(each) for each in (chosen, otherwise))
    x, y = (opaque(each) if number(each) == 1 else build.freeze(each) for each in arms)
    return build.bitcast(x & mask | y & ~mask, chosen.type)


@WHOLE.on(portable.COUNT_TRUE)
def count_set_bit_tests(inst: Instruction, context: Rewriter) -> Value | None:
    """cmtst finds the lanes that have a bit in common, so the others are counted as the rest."""
    test = _bit_test(inst.operands[0], context)
    if not test or test[1]:
        return None
    others = inst.remade(inst.type, [build.compare("ne", test[0], 0)])
    return Number(inst.type, test[0].type.count) - others


@RULES.on("mul")
def one_register_for_a_weight(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM would keep a byte constant twice: for products of low halves, and of high ones."""
    x, weight = inst.operands
    if inst.type is not vector(8, i16) or x.op not in ("zext", "sext"):
        return None
    half, signed = x.operands[0], x.op == "sext"
    if not isinstance(weight, Number) or half.op != "shufflevector" or not context.block.repeats:
        return None
    if is_power_of_two(abs(weight.signed)) or not fits_in(weight, 8, signed=signed):
        return None
    start = half.indices[0]
    if start not in (0, 8) or half.indices != tuple(range(start, start + 8)):
        return None
    weights = build.subvector(opaque(Number(vector(16, i8), weight.value)), start, 8)
    return x * build.resize(weights, 16, signed=signed)


@HANDLERS.on("sitofp")
def bytes_to_floats(inst: Instruction, fitter: Fitter) -> Result | None:
    """Four lookups widen a register, where extending it twice takes six instructions.

    A signed byte goes to the top of its word, and is converted with 24 bits of fraction.
    """
    (words,), layout = inst.operands, fitter.layouts.of(inst)
    if words.op not in ("zext", "sext") or words.operands[0].type.element is not i8:
        return None
    if inst.type.element is not f32 or words.type.bits != 32 or fitter.is_shared(words):
        return None
    if inst.type.count % 16 or not fitter.block.repeats or fitter.data_layout.big_endian:
        return None
    own, signed = fitter.layouts.at(inst, inst.type.count, 8), words.op == "sext"
    places = [[own.places[lane] for lane in group] for group in layout.groups]
    if any(len({register for register, _ in each}) > 1 for each in places):
        return None
    registers, pieces = fitter.take(words.operands[0], own), []
    for each in places:
        picks = (at if n == 3 * signed else 255 for _, at in each for n in range(4))
        moved = table_lookup(numbers(i8, picks), [build.freeze(registers[each[0][0]])])
        wide = build.as_lanes(moved, i32)
        pieces.append(
            call("vcvtfxs2fp", wide.type.of(f32), wide, build.word(24))
            if signed
            else build.cast("sitofp", wide, f32)
        )
    return Fitted(inst.type, layout, list(map(fitter.emit, pieces)))


@RULES.on(portable.LOAD_DEALT)
def load_dealt(inst: Instruction, context: Rewriter) -> Value:
    return call(f"ld{len(inst.type.members())}", inst.type, *inst.operands)


@RULES.on(portable.STORE_DEALT)
def store_dealt(inst: Instruction, context: Rewriter) -> Value:
    registers = dealt_registers(inst)
    return call(f"st{len(registers)}", void, *registers, inst.operands[1])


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


def own_bits(mask: Value) -> Value:
    """Bytes in which each true lane has its own bit of eight."""
    return build.select(mask, numbers(i8, (1 << n % 8 for n in range(mask.type.count))), 0)


def joined_bits(parts: Sequence[Value], type_: Type, add_pairs: Callable[..., Value]) -> Value:
    """Three rounds of pairwise sums bring the bits of eight lanes together."""
    for _ in range(3):
        pairs = [parts[n : n + 2] for n in range(0, len(parts), 2)]
        parts = [add_pairs(pair[0].type, pair[0], pair[-1]) for pair in pairs]
    return build.resize(build.extract(build.as_lanes(parts[0], integer(64)), 0), type_.bits)


@RULES.on(portable.MASK_BITS)
def mask_bits(inst: Instruction, context: Rewriter) -> Value:
    return joined_bits(list(map(own_bits, inst.operands)), inst.type, partial(call, "addp"))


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


@SHARED.on("load")
def short_load_as_word(inst: Instruction, context: Rewriter) -> Value | None:
    """Other users gain from the wider lanes that LLVM loads it into."""
    users = context.users(inst)
    if not (_is_short(inst) and users and all(each.op == "shufflevector" for each in users)):
        return None
    return build.bitcast(build.load_part(inst, integer(vector_bits(inst))), inst.type)


@SHARED.on("shufflevector")
def shuffle_words(inst: Instruction, context: Rewriter) -> Value | None:
    (first, *_), sources = inst.operands, []
    if not _is_short(first) or _is_short(inst):
        return None
    for source in map(_unpadded, inst.operands):
        is_word = source.op == "bitcast" and not source.operands[0].type.count
        if source.op != "load" and not is_word and not is_poison(source):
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
    indices: Value, table: Sequence[Value], call: Callable[..., Value] = call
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


def _finish(function: Function, target: Target) -> None:
    spare_additions(function)
    _tune_for_large_cores(function, target)


SELECTOR = Selector(
    policy=NeonPolicy,
    whole=WHOLE,
    handlers=HANDLERS + sums.HANDLERS,
    finish=_finish,
    pieces=SHARED + sums.RULES + RULES + common.WIDENING + vector_math.RULES,
)
