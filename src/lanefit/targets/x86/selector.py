"""x86 intrinsics for the portable operations."""

from collections.abc import Sequence

from lanefit.analysis.ranges import fits_in
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import is_poison, number, numbers, zero
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import Type, i1, i8, i16, i32, i64, integer, is_power_of_two, vector, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand import float_identities
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.masked import count_bits
from lanefit.passes.fit.masks import padded_with_false
from lanefit.passes.layout.layout import PADDING, Layout
from lanefit.passes.select import common, fused, vector_math
from lanefit.passes.select.common import (
    Selector,
    choose_by_bits,
    even_and_odd_bytes,
    in_registers,
    opaque,
    vector_bits,
)
from lanefit.rules.rewriter import DONE, Rewriter, Rules
from lanefit.targets.shuffles import coarsened
from lanefit.targets.x86 import hazards

HANDLERS, RULES = Handlers(), Rules()

# One instruction's names for 128, 256 and 512 bits.
Names = tuple[str, str, str]


def _names(stem: str, first: str = "") -> Names:
    return first or f"sse2.{stem}", f"avx2.{stem}", f"avx512.{stem}.512"


_LANEWISE = {
    (portable.UMULH, 16): _names("pmulhu.w"),
    (portable.SMULH, 16): _names("pmulh.w"),
    (portable.ROUNDED_MULH, 16): _names("pmul.hr.sw", "ssse3.pmul.hr.sw.128"),
    (portable.AVERAGE, 8): _names("pavg.b"),
    (portable.AVERAGE, 16): _names("pavg.w"),
}
_PACKS = {
    ("ss", 8): _names("packsswb", "sse2.packsswb.128"),
    ("ss", 16): _names("packssdw", "sse2.packssdw.128"),
    ("su", 8): _names("packuswb", "sse2.packuswb.128"),
    ("su", 16): _names("packusdw", "sse41.packusdw"),
}
_WORD_PAIRS = "sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"
_BYTE_PAIRS = "ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"
_BYTE_QUADS = "avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"
_DIFFERENCE_SUMS = _names("psad.bw")
_BYTE_SHUFFLE = _names("pshuf.b", "ssse3.pshuf.b.128")


def _instruction(names: Names, element: Type, *operands: Value) -> Value:
    """A call whose result has as many bits as each operand."""

    def call(type_: Type, *registers: Value) -> Value:
        return build.call(f"llvm.x86.{names[vector_bits(registers[0]) // 256]}", type_, *registers)

    return in_registers(
        vector(vector_bits(operands[0]) // element.bits, element), operands, 128, call
    )


@RULES.on(*{op for op, _ in _LANEWISE})
def lanewise(inst: Instruction, context: Rewriter) -> Value | None:
    names = _LANEWISE.get((inst.op, inst.type.bits))
    return (
        _instruction(names, inst.type.element, *inst.operands)
        if names and inst.type.count
        else None
    )


@RULES.on(portable.UMULH, portable.SMULH)
def high_words(inst: Instruction, context: Rewriter) -> Value | None:
    """pmuludq multiplies the even lanes; the odd ones are moved there for a second one."""
    if inst.type.bits != 32 or not inst.type.count:
        return None
    count, signed = inst.type.count, inst.op == portable.SMULH

    def widened(x: Value, parity: int) -> Value:
        pairs = ((count, n) if signed else (n, count) for n in range(parity, count, 2))
        wide = build.as_lanes(
            build.shuffle(x, (n for pair in pairs for n in pair), zero(x.type)), i64
        )
        return build.ashr(wide, 32) if signed else wide

    def products(type_: Type, x: Value, y: Value) -> Value:
        even, odd = (build.bitcast(widened(x, n) * widened(y, n), type_) for n in (0, 1))
        return build.shuffle(even, (n | 1 if n % 2 == 0 else count + n for n in range(count)), odd)

    count = max(count, 4)
    return in_registers(inst.type, inst.operands, 128, products)


@RULES.on("mul")
def signed_words_product(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM needs to see the sign of a splat extended, in this form, before it uses pmuldq."""
    if inst.type.bits != 64 or not inst.type.count or "sse4.1" not in context.target.extensions:
        return None
    for x, y in (inst.operands, inst.operands[::-1]):
        is_splat = y.op == "shufflevector" and set(y.indices) == {0}
        are_words = fits_in(x, 32, signed=True) and fits_in(y, 32, signed=True)
        if is_splat and are_words and not fits_in(y, 32, signed=False):
            return x * build.ashr(y << 32, 32)
    return None


@RULES.on("icmp")
def range_test_as_signed(inst: Instruction, context: Rewriter) -> Value | None:
    """Before AVX-512 only signed lanes are compared, and the offset can flip the top bit."""
    moved, limit = inst.operands
    top = (1 << moved.type.bits) // 2
    if inst.predicate not in ("ult", "ugt") or moved.op != "add" or context.target.mask_registers:
        return None
    x, offset = moved.operands
    if not (inst.type.count and isinstance(offset, Number) and isinstance(limit, Number)):
        return None
    flipped = x + (offset.value ^ top)
    return build.compare(f"s{inst.predicate[1:]}", flipped, flipped.matching(limit.value ^ top))


@RULES.on("llvm.ctlz")
def leading_zeros_of_shorts(inst: Instruction, context: Rewriter) -> Value | None:
    """vplzcntd counts for the odd lanes, and after a shift for the even ones."""
    if inst.type.bits != 16 or inst.type.count < 8 or not context.target.mask_registers:
        return None
    pairs = build.as_lanes(build.freeze(inst.operands[0]), i32)
    even, odd = (
        build.call("llvm.ctlz", pairs.type, each | 0x8000, Number(i1, 1))
        for each in (pairs << 16, pairs)
    )
    return build.bitcast(even | odd << 16, inst.type)


@RULES.on(portable.CONVERT)
def convert(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if vector_bits(x) == 512:
        current_rounding = build.word(4)
        operands = x, zero(inst.type), Number(i16, -1), current_rounding
        return build.call("llvm.x86.avx512.mask.cvttps2dq.512", inst.type, *operands)
    return (
        _instruction(("sse2.cvttps2dq", "avx.cvtt.ps2dq.256", ""), i32, x) if x.type.count else None
    )


@RULES.on(portable.PACK)
def pack(inst: Instruction, context: Rewriter) -> Value:
    return _instruction(_PACKS[inst.predicate, inst.type.bits], inst.type.element, *inst.operands)


@RULES.on(portable.PAIR_DOT)
def pair_dot(inst: Instruction, context: Rewriter) -> Value | None:
    sums, x, y = inst.operands
    names = _WORD_PAIRS if inst.type.bits == 32 else _BYTE_PAIRS
    return _instruction(names, inst.type.element, x, y) + sums if inst.type.count else None


@RULES.on(portable.ACCUMULATE)
def accumulate(inst: Instruction, context: Rewriter) -> Value:
    (sums, x, y), kind = inst.operands, inst.predicate
    if kind == portable.DIFFERENCES:
        return sums + build.as_lanes(_instruction(_DIFFERENCE_SUMS, i64, x, y), i32)
    if x.type.bits == 16:
        return sums + _instruction(_WORD_PAIRS, i32, x, y)
    extensions = context.target.extensions
    if "avx512vnni" in extensions or ("avxvnni" in extensions and vector_bits(x) < 512):
        return _byte_quads(sums, x, y, kind)
    if "ssse3" in extensions and (pairs := _exact_byte_pairs(x, y, kind)):
        return sums + _instruction(_WORD_PAIRS, i32, pairs, Number(pairs.type, 1))
    if kind == "us" and "ssse3" in extensions:
        # Without its top bit, or with nothing else, a byte cannot make pmaddubsw saturate.
        parts = [_instruction(_BYTE_PAIRS, i16, x & bits, y) for bits in (0x7F, 0x80)]
        low, high = (_instruction(_WORD_PAIRS, i32, each, Number(each.type, 1)) for each in parts)
        return sums + (low + high)
    halves = zip(_as_words(x, kind[0], context), _as_words(y, kind[1], context), strict=True)
    even, odd = (_instruction(_WORD_PAIRS, i32, *factors) for factors in halves)
    return sums + (even + odd)


def _exact_byte_pairs(x: Value, y: Value, kind: str) -> Value | None:
    """pmaddubsw cannot saturate if either factor has a bit to spare, as small weights have."""
    for first, second, signs in ((x, y, kind), (y, x, kind[::-1])):
        is_signed = signs[1] == "s" or fits_in(second, 7, signed=False)
        if is_signed and fits_in(first, 7, signed=False):
            return _instruction(_BYTE_PAIRS, i16, first, second)
        if is_signed and fits_in(second, 7, signed=True):
            if signs[0] == "u":
                return _instruction(_BYTE_PAIRS, i16, first, second)
            excess = _instruction(_BYTE_PAIRS, i16, Number(first.type, 0x80), second)
            return _instruction(_BYTE_PAIRS, i16, first ^ 0x80, second) - excess
    return None


def _as_words(x: Value, sign: str, context: Rewriter) -> tuple[Value, Value]:
    """The even bytes and the odd ones. Multiplying by one extends a sign in a single step."""
    even, odd = even_and_odd_bytes(x, sign)
    if sign == "s" and "ssse3" in context.target.extensions:
        even = _instruction(_BYTE_PAIRS, i16, build.bitcast(Number(odd.type, 1), x.type), x)
    return even, odd


def _byte_quads(sums: Value, x: Value, y: Value, kind: str) -> Value:
    """vpdpbusd wants unsigned times signed. Flipping a top bit changes a factor by 128."""
    flip = Number(x.type, 0x80)
    if kind == "us":
        return _instruction(_BYTE_QUADS, i32, sums, x, y)
    flipped, excess = ((x ^ flip, y), (flip, y)) if kind == "ss" else ((x, y ^ flip), (x, flip))
    correction = _instruction(_BYTE_QUADS, i32, zero(sums.type), *excess)
    return _instruction(_BYTE_QUADS, i32, sums - correction, *flipped)


@RULES.on(*(f"llvm.vector.reduce.{sign}{which}" for sign in "su" for which in ("min", "max")))
def extreme_in_one_step(inst: Instruction, context: Rewriter) -> Value | None:
    """phminposuw finds the least unsigned word; flipping bits makes other extremes that."""
    (x,), bits, op = inst.operands, inst.type.bits, traits.REDUCTIONS[inst.op]
    if bits not in (8, 16) or vector_bits(x) < 128 or "sse4.1" not in context.target.extensions:
        return None
    while vector_bits(x) > 128:
        x = Reducer(inst).halved(x)
    flip = -("max" in op) ^ (op.startswith("llvm.s") << bits - 1)
    x ^= flip
    if bits == 8:  # this also clears each word's upper byte
        x = build.umin(x, build.bitcast(build.as_lanes(x, i16) >> 8, x.type))
    least = build.call("llvm.x86.sse41.phminposuw", vector(8, i16), build.as_lanes(x, i16))
    return build.extract(build.bitcast(least, x.type) ^ flip, 0)


@RULES.on("shufflevector")
def permute_in_one_step(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM takes a shuffle of narrow lanes apart if it interleaves, or has a short operand."""
    (x, y), target, bits = inst.operands, context.target, inst.type.bits
    lanes = max(x.type.count, inst.type.count)
    if (
        bits not in (8, 16)
        or not inst.type.is_int
        or lanes * bits < 256
        or bits < min(target.shuffles.two_sources)
    ):
        return None
    mask, low, high = _at_one_length(inst, lanes)
    if isinstance(y, Number) or target.shuffles.of(mask, bits) <= 1 or coarsened(mask):
        return None
    if max(mask) == 0:  # a broadcast
        return None
    indices = numbers(inst.type.element, (max(n, 0) for n in mask))
    return build.subvector(_by_registers(indices, [low, high], context), 0, inst.type.count)


def _at_one_length(shuffle: Instruction, lanes: int) -> tuple[tuple[int, ...], Value, Value]:
    """The mask and both sources, padded to so many lanes."""
    x, y = shuffle.operands
    growth = lanes - x.type.count
    mask = (
        *(n + growth * (n >= x.type.count) for n in shuffle.indices),
        *[-1] * (lanes - shuffle.type.count),
    )
    low, high = (build.subvector(each, 0, lanes) for each in (x, x if is_poison(y) else y))
    return mask, low, high


@RULES.on("shufflevector")
def words_across_blocks(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM 22 never finishes lowering some shuffles of 64 bytes that move whole words."""
    if inst.type != vector(64, i8) or len(set(inst.indices) - {-1}) <= 8:
        return None
    mask, x, y = _at_one_length(inst, 64)
    if all(n < 0 or n % 64 // 16 == at // 16 for at, n in enumerate(mask)):
        return None
    while wider := coarsened(mask):
        mask = wider
    if not 8 <= len(mask) <= 32:
        return None
    words = vector(len(mask), integer(512 // len(mask)))
    sources = (x,) if max(mask) < len(mask) else (x, y)
    table = [build.bitcast(build.freeze(each), words) for each in sources]
    indices = numbers(words.element, (max(n, 0) for n in mask))
    return build.bitcast(_by_registers(indices, table, context), inst.type)


@RULES.on("shufflevector")
def bytes_without_vbmi(inst: Instruction, context: Rewriter) -> Value | None:
    """Spelled out, since LLVM would make such shuffles of words from these, and not finish."""
    if inst.type != vector(64, i8) or "avx512vbmi" in context.target.extensions:
        return None
    mask, x, y = _at_one_length(inst, 64)
    if coarsened(mask) or len({n for n in mask if n >= 0}) < 2:
        return None
    if all(n < 0 or n // 16 == at // 16 for at, n in enumerate(mask)):
        return _instruction(_BYTE_SHUFFLE, i8, x, numbers(i8, (n % 16 for n in mask)))
    if context.target.shuffles.of(mask, 8) < 4:
        return None
    # Even and odd places in turn: each gets the word that holds its byte, and picks the byte.
    low, high = (build.bitcast(build.freeze(each), vector(32, i16)) for each in (x, y))
    halves = []
    for odd in (0, 1):
        words = build.shuffle(low, (n // 2 for n in mask[odd::2]), high)
        picks = (at % 16 - odd + n % 2 if at % 2 == odd else 128 for at, n in enumerate(mask))
        halves.append(
            _instruction(_BYTE_SHUFFLE, i8, build.bitcast(words, inst.type), numbers(i8, picks))
        )
    return halves[0] | halves[1]


@RULES.on("shufflevector")
def keep_shuffle_after_operation(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM would move it onto both operands, where it repeats or tangles their own shuffles."""
    x, y = inst.operands
    if not is_poison(y) or x.type is not inst.type or vector_bits(x) < 128 or x.type.bits < 8:
        return None
    if x.op not in opcodes.BINARY | traits.INTEGER_EXTREMES:
        return None
    shuffles = (each for each in x.operands if each.op == inst.op)
    if not any(context.is_shared(each) or not is_poison(each.operands[1]) for each in shuffles):
        return None
    return build.shuffle(opaque(x), inst.indices)


@RULES.on("add", "sub", "fadd", "fsub")
def avoid_horizontal_sums(inst: Instruction, context: Rewriter) -> Value | None:
    """Each of them shuffles anew, and Zen takes longer for one than for its three parts."""
    x, y = inst.operands
    if not x.op == y.op == "shufflevector" or x.operands != y.operands or vector_bits(x) < 128:
        return None
    is_shared = context.is_shared(x) and context.is_shared(y) and x.type.bits >= 16
    are_neighbours = {m ^ n for m, n in zip(x.indices, y.indices, strict=True)} == {1}
    is_unzip = are_neighbours and x.type.bits >= 32 and not is_poison(x.operands[1])
    return inst.remade(inst.type, [opaque(x), y]) if is_shared or is_unzip else None


@RULES.on(portable.LOOKUP)
def lookup(inst: Instruction, context: Rewriter) -> Value | None:
    """Each instruction reads a part of the table, and the index's higher bits choose among them."""
    if not inst.type.count:
        return None
    (indices, *table), (length,) = inst.operands, inst.indices
    bits, extensions = inst.type.bits, context.target.extensions
    if bits == 8 and (length <= 16 or "avx512vbmi" not in extensions):
        return in_registers(inst.type, [indices], 128, lambda _, x: _by_blocks(x, table, length))
    if (
        indices.op == "and"
        and number(indices.operands[1]) == length - 1
        and is_power_of_two(length)
    ):
        indices = indices.operands[0]  # higher bits are not read, or choose among repeats
    register = max(vector_bits(table[0]), 256)
    table = [build.subvector(each, 0, register // bits) for each in table]
    return in_registers(
        inst.type, [indices], register, lambda _, x: _by_registers(x, table, context)
    )


def _by_blocks(indices: Value, table: Sequence[Value], length: int) -> Value:
    """pshufb reads 16 bytes, and gives zero for an index with its top bit set."""
    lanes, count = table[0].type.count, indices.type.count
    places = indices & 15 if length > 128 else indices
    parts = []
    for start in range(0, length, 16):
        block = (start % lanes + n % min(16, lanes) for n in range(count))
        parts.append(
            _instruction(_BYTE_SHUFFLE, i8, build.shuffle(table[start // lanes], block), places)
        )
    return choose_by_bits(indices, parts, 4)


def _by_registers(indices: Value, table: Sequence[Value], context: Rewriter) -> Value:
    type_, size = indices.type, vector_bits(indices)
    lane_bit = type_.count.bit_length() - 1
    if "avx512" not in context.target.extensions:
        parts = [build.call("llvm.x86.avx2.permd", type_, each, indices) for each in table]
        return choose_by_bits(indices, parts, lane_bit)
    suffix = {i8: "qi", i16: "hi", i32: "d", i64: "q"}[integer(type_.bits)]
    if len(table) == 1 and size == 512:
        name = {"d": "si", "q": "di"}.get(suffix, suffix)
        return build.call(f"llvm.x86.avx512.permvar.{name}.512", type_, table[0], indices)
    name = f"llvm.x86.avx512.vpermi2var.{suffix}.{size}"
    pairs = [table[n : n + 2] for n in range(0, len(table), 2)]
    parts = [build.call(name, type_, pair[0], indices, pair[-1]) for pair in pairs]
    return choose_by_bits(indices, parts, lane_bit + 1)


@HANDLERS.on(traits.COMPRESS_STORE)
def compress_in_registers(inst: Instruction, fitter: Fitter) -> Result | None:
    """Where it cannot be done into memory. Without VBMI2, narrow lanes are widened for it."""
    (value, cursor, mask), target = inst.operands, fitter.target
    type_ = value.type
    if not target.mask_registers or type_.count < 2 or type_.bits not in (8, 16, 32, 64):
        return None
    if not target.holds(type_) or target.has(inst.op, type_):
        return None
    bits = type_.bits if "avx512vbmi2" in target.extensions else max(32, type_.bits)
    plain = fitter.policy.plain(type_.count, bits)
    layout = Layout(tuple(g if len(g) > 1 else (*g, PADDING) for g in plain.groups), type_.bits)
    masks = padded_with_false(fitter, mask, layout)
    for piece, chosen in zip(fitter.take(value, layout), masks, strict=True):
        filling = max(bits, 128 // piece.type.count)  # LLVM crashes on less than a register
        wide, count = build.resize(build.as_integers(piece), filling), count_bits(chosen)
        packed = build.call(traits.COMPRESS, wide.type, wide, chosen, zero(wide.type))
        lanes = piece.type.count
        if lanes < 64:
            flags = ~(Number(i64, -1) << build.resize(count, 64))
            first = build.bitcast(build.resize(flags, lanes), chosen.type)
        else:
            limits = build.splat(build.resize(count, 8), lanes)
            first = build.compare("ult", build.lane_indices(lanes, i8), limits)
        store = build.call(
            traits.MASKED_STORE, void, build.resize(packed, type_.bits), cursor, first
        )
        fitter.emit(build.aligned(store, 1))
        cursor = fitter.emit(build.offset(cursor, count, type_.element))
    return DONE


SELECTOR = Selector(
    whole=float_identities.RULES.only(float_identities.TO_INTEGERS),
    handlers=HANDLERS,
    pieces=hazards.RULES + RULES + common.SATURATING + fused.RULES + vector_math.RULES,
    finish=hazards.fence_masked_loads,
)
