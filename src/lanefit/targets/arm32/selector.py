"""32-bit Arm intrinsics for the portable operations, and exact float arithmetic."""

from dataclasses import replace
from functools import partial

from lanefit.analysis.ranges import value_range
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import numbers
from lanefit.ir.function import Function
from lanefit.ir.pieces import join
from lanefit.ir.types import Type, f32, f64, i1, i8, i32, void
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.llvm import client
from lanefit.passes.select import common, scalarizing
from lanefit.passes.select.common import Selector, dealt_registers, vector_bits
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.arm32.record import FLUSHING, MAY_FLUSH
from lanefit.targets.neon import selector as neon
from lanefit.targets.neon import sums
from lanefit.targets.shuffles import coarsened
from lanefit.targets.target import Target

RULES, WHOLE = Rules(), Rules()
_AARCH64 = "llvm.aarch64.neon."
_NAMES = {
    "sqdmulh": "vqdmulh",
    "sqrdmulh": "vqrdmulh",
    "urhadd": "vrhaddu",
    "srhadd": "vrhadds",
    "uhadd": "vhaddu",
    "shadd": "vhadds",
    "uabd": "vabdu",
    "sabd": "vabds",
    "sqxtn": "vqmovns",
    "sqxtun": "vqmovnsu",
    "uqxtn": "vqmovnu",
    "sqrshrn": "vqrshiftns",
    "sqrshrun": "vqrshiftnsu",
    "uqrshrn": "vqrshiftnu",
    "saddlp": "vpaddls",
    "uaddlp": "vpaddlu",
}
_LOOSE = "afn"  # the flag that gives up exact results


def _call(name: str, type_: Type, *operands: Value) -> Value:
    return build.call(f"llvm.arm.neon.{name}", type_, *operands)


@RULES.on(*(_AARCH64 + name for name in _NAMES))
def rename(inst: Instruction, context: Rewriter) -> Value:
    """For what the shared rules select. A shift right takes a vector of negative amounts here."""
    x, *others = inst.operands
    if "shr" in inst.op:
        assert isinstance(others[0], Number)
        others = [Number(x.type, -others[0].value)]
    return _call(_NAMES[inst.op.removeprefix(_AARCH64)], inst.type, x, *others)


@RULES.on(portable.LOAD_DEALT)
def load_dealt(inst: Instruction, context: Rewriter) -> Value:
    return _call(f"vld{len(inst.type.members())}", inst.type, *inst.operands, build.word(1))


@RULES.on(portable.STORE_DEALT)
def store_dealt(inst: Instruction, context: Rewriter) -> Value:
    registers = dealt_registers(inst)
    return _call(f"vst{len(registers)}", void, inst.operands[1], *registers, build.word(1))


def _halves(x: Value) -> list[Value]:
    return [build.subvector(x, start, 8) for start in range(0, x.type.count, 8)]


@RULES.on(portable.MASK_BITS)
def mask_bits(inst: Instruction, context: Rewriter) -> Value:
    """As on AArch64, but the pairwise sums take half registers."""
    parts = [half for mask in inst.operands for half in _halves(neon.own_bits(mask))]
    return neon.joined_bits(parts, inst.type, partial(_call, "vpadd"))


@RULES.on("bitcast")
def bits_of_a_short_mask(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM would move each lane to a general register."""
    (mask,) = inst.operands
    if mask.type.element is not i1 or mask.type.count not in (4, 8) or inst.type.count:
        return None
    bytes_ = neon.own_bits(build.zero_padded(mask, 8))
    return neon.joined_bits([bytes_], inst.type, partial(_call, "vpadd"))


def _table_call(name: str, type_: Type, *operands: Value) -> Value:
    return _call(f"v{name}", type_, *operands)


@RULES.on(portable.LOOKUP)
def lookup(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    (indices, *table), (length,) = inst.operands, inst.indices
    halves = [half for register in table for half in _halves(register)][: -(-length // 8)]
    low, *high = (neon.table_lookup(each, halves, _table_call) for each in _halves(indices))
    return build.shuffle(low, range(inst.type.count), *high)


@RULES.on("shufflevector")
def shuffle_by_table(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM moves narrow lanes one at a time, unless it knows the pattern or the vector is short."""
    (x, y), type_, mask = inst.operands, inst.type, inst.indices
    lanes, size = x.type.count, type_.bits // 8
    if size not in (1, 2) or not type_.is_int or vector_bits(x) != 128 or type_.count * size < 8:
        return None
    padded = (*mask, *[-1] * (lanes - len(mask)))
    if len(set(mask) - {-1}) < 2 or context.target.shuffles.of(padded, type_.bits) <= 1:
        return None
    if type_ is x.type and all(n < 0 or n % lanes == at for at, n in enumerate(mask)):
        first = numbers(type_.element, (-(n < lanes) for n in mask))
        return _call("vbsl", type_, first, build.freeze(x), build.freeze(y))
    if len(mask) > lanes or ((coarse := coarsened(padded)) and (size == 2 or coarsened(coarse))):
        return None
    places = numbers(i8, (max(n, 0) * size + byte for n in mask for byte in range(size)))
    table = [
        build.as_lanes(build.freeze(each), i8) for each in inst.operands[: 1 + max(mask) // lanes]
    ]
    moved = Instruction(portable.LOOKUP, places.type, [places, *table], indices=(16 * len(table),))
    return build.bitcast(moved, type_)


@WHOLE.on(*opcodes.DIVISIONS)
def divide_by_estimates(inst: Instruction, context: Rewriter) -> Value | None:
    """(|x| + 1/2) / |y| is further from any integer than 1 / 2|x| of itself. Two Newton steps make
    a reciprocal right to 21 bits, so the product of the two truncates to the quotient.
    """
    (x, y), signed = inst.operands, inst.op[0] == "s"
    if inst.type.count < 2 or inst.type.bits not in (8, 16, 32):
        return None
    largest = max(abs(bound) for each in (x, y) for bound in value_range(each, signed=signed))
    is_strict = "strictfp" in context.function.module.attribute_text(context.function.suffix)
    if largest >= 1 << 19 or isinstance(y, Constant) or y.op == portable.SPLAT or is_strict:
        return None
    dividend, divisor = (build.resize(each, 32, signed=signed) for each in (x, y))
    doubled = dividend + dividend
    nudged = doubled + (build.ashr(dividend, 31) | 1) if signed else doubled + 1
    numerator, denominator = (
        build.cast("sitofp", each, f32) for each in (nudged, divisor + divisor)
    )
    steps = "1" if largest < 1 << 11 else "2"  # one step gives 15 bits
    ratio = build.portable(portable.OWN, numerator.type, numerator, denominator, kind=steps)
    quotient = build.resize(build.cast("fptosi", ratio, i32), inst.type.bits)
    return quotient if inst.op.endswith("div") else x - quotient * y


@RULES.on(portable.OWN)
def estimate_ratio(inst: Instruction, context: Rewriter) -> Value:
    """The operands are whole numbers, so no denormal arises."""

    def times(x: Value, y: Value) -> Value:
        return Instruction("fmul", x.type, [x, y], flags=(_LOOSE,))

    x, y = inst.operands
    if not inst.type.count:
        return x / y
    reciprocal = _call("vrecpe", y.type, y)
    for _ in range(int(inst.predicate)):
        reciprocal = times(reciprocal, _call("vrecps", y.type, y, reciprocal))
    return times(x, reciprocal)


@RULES.on(*FLUSHING)
def keep_denormals(inst: Instruction, context: Rewriter) -> Value | None:
    """The scalar unit follows IEEE 754, and shares its registers with the vector unit."""
    x = inst.operands[-1]
    if x.type.element is not f32 or not {"fast", _LOOSE}.isdisjoint(inst.flags):
        return None
    if inst.op in traits.REDUCTIONS:
        return scalarizing.halve_then_combine_lanes(inst, context)
    return scalarizing.compute_each_lane(inst, context)


@RULES.on("llvm.minimum", "llvm.maximum", "llvm.minimumnum", "llvm.maximumnum")
def extreme_of_doubles(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM's own expansion makes an i64 that this machine lacks. Equals differ only in sign."""
    if inst.type is not f64:
        return None
    (x, y), is_least = inst.operands, "minimum" in inst.op
    signs = build.as_integers(x).combine("or" if is_least else "and", build.as_integers(y))
    tied = build.select(build.compare("oeq", x, y), build.bitcast(signs, f64), y)
    ordered = build.select(build.compare("olt" if is_least else "ogt", x, y), x, tied)
    unordered = x + y
    if inst.op.endswith("num"):
        other = build.select(build.compare("ord", y, y), y, unordered)
        unordered = build.select(build.compare("ord", x, x), x, other)
    return build.select(build.compare("uno", x, y), unordered, ordered)


@RULES.on("llvm.canonicalize")
def canonicalize_each_lane(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM 22 cannot select it on a vector."""
    if not inst.type.count:
        return None
    lanes = build.scalars_of(inst.operands[0])
    return join(inst.type, [inst.remade(each.type, [each]) for each in lanes], inst)


@RULES.on(f"{traits.CONSTRAINED}fma")
def call_for_a_strict_fma(inst: Instruction, context: Rewriter) -> Value | None:
    """Before VFPv4 the C library computes it, but LLVM 22 makes that call only for a plain one."""
    target, element = context.target, inst.type.element
    is_fused = client.implied_features(target.triple, target.cpu, target.features, ("vfp4",))
    if is_fused or element not in (f32, f64):
        return None
    call = partial(context.call_library, "fmaf" if element is f32 else "fma", element)
    if not inst.type.count:
        return call(*inst.operands[:3])
    return join(inst.type, list(map(call, *map(build.scalars_of, inst.operands[:3]))), inst)


def _refine(function: Function, target: Target) -> Target:
    """A function may say that denormals need not survive."""
    stated = function.module.string_attributes(function.suffix)
    mode = stated.get("denormal-fp-math-f32", stated.get("denormal-fp-math", ""))
    if set(mode.split(",")) == {"preserve-sign"} or stated.get("unsafe-fp-math") == "true":
        return replace(target, native=MAY_FLUSH.native)
    return target


SELECTOR = Selector(
    policy=neon.NeonPolicy,
    refine=_refine,
    handlers=sums.HANDLERS,
    whole=neon.WHOLE + WHOLE,
    pieces=RULES + neon.SHARED + sums.RULES + common.WIDENING,
)
