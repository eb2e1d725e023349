"""Keeps half and bfloat lanes as i16, and computes on them in float.

Float has over twice their precision, so rounding a sum, product, quotient or root to float first
does not change what it rounds to in the end.
"""

from lanefit.analysis.memory import accessed_value
from lanefit.analysis.ranges import fits_in
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import real
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import Type, bfloat, f32, f64, half, i1, i16, struct, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.carrier import Carrier
from lanefit.rules.rewriter import Rewriter
from lanefit.targets.target import Target

_SIGN, _INFINITY = 0x8000, 0x7F800000
_THROUGH_FLOAT = opcodes.FLOAT_BINARY | traits.ROUNDINGS | traits.FLOAT_EXTREMES | {"llvm.sqrt"}
_TWO_RESULTS = {"llvm.frexp", "llvm.sincos", "llvm.sincospi", "llvm.modf"}
_THROUGH_FLOAT |= traits.LIBRARY_MATH - _TWO_RESULTS | {"llvm.canonicalize"}
_TO_OTHER_TYPES = (
    "fcmp",
    "fptosi",
    "fptoui",
    "llvm.fptosi.sat",
    "llvm.fptoui.sat",
    "llvm.lrint",
    "llvm.llrint",
    "llvm.lround",
    "llvm.llround",
)
COMPUTING = (*_THROUGH_FLOAT, *_TO_OTHER_TYPES, "fpext", "fptrunc")


def _is_small(type_: Type, target: Target) -> bool:
    lacking = type_.element in (half, bfloat) and not target.has("fadd", type_)
    return bool(type_.count) and lacking and target.holds(i16)


def _is_ours(type_: Type, target: Target) -> bool:
    """LLVM's code generators round a scalar bfloat twice, call a library, or give up."""
    is_scalar = type_ is bfloat and bool(target.triple) and not target.has("fadd", type_)
    return is_scalar or _is_small(type_, target)


def _recast(x: Value, element: Type) -> Value:
    return build.bitcast(x, x.type.of(element))


CARRIER = Carrier(lambda type_, target: i16 if _is_small(type_, target) else None, _recast, _recast)
RULES = CARRIER.rules()


@RULES.on(*(op for op in traits.READS | traits.WRITES if not op.startswith("lane.")))
def access_as_integers(inst: Instruction, context: Rewriter) -> Value | None:
    """A scalar too, since LLVM 22 fails on the sign bit of a bfloat that it loads as one."""
    small = accessed_value(inst).type
    if not (_is_ours if inst.op == "load" else _is_small)(small, context.target):
        return None
    operands = [_recast(each, i16) if each.type is small else each for each in inst.operands]
    if inst.type is void:
        return inst.remade(void, operands)
    return _recast(inst.remade(small.of(i16), operands), small.element)


@RULES.on("fneg", "llvm.fabs", "llvm.copysign")
def change_sign(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_small(inst.type, context.target):
        return None
    x, *sign = (_recast(each, i16) for each in inst.operands)
    result = x ^ _SIGN if inst.op == "fneg" else x & _SIGN - 1
    return _recast(result | sign[0] & _SIGN if sign else result, inst.type.element)


@RULES.on("fsub")
def negate(inst: Instruction, context: Rewriter) -> Value | None:
    """A difference from -0 needs no rounding."""
    zero, x = inst.operands
    is_negation = isinstance(zero, Number) and zero.value == _SIGN
    is_ours = _is_small(inst.type, context.target)
    return Instruction("fneg", inst.type, [x]) if is_negation and is_ours else None


@RULES.on(*_THROUGH_FLOAT, *_TO_OTHER_TYPES, "llvm.fma")
def compute_in_float(inst: Instruction, context: Rewriter) -> Value | None:
    """A half's fused multiply-add needs a double, and a bfloat's needs more."""
    small = inst.operands[0].type
    if not _is_ours(small, context.target):
        return None
    wide = f64 if inst.op == "llvm.fma" else f32
    operands = [build.cast("fpext", x, wide) if x.type is small else x for x in inst.operands]
    if inst.op in _TO_OTHER_TYPES:
        return inst.remade(inst.type, operands)
    if (inst.op, small.element) == ("llvm.fma", bfloat):
        x, y, z = operands
        return build.cast("fptrunc", _sum_rounded_to_odd(x * y, z), bfloat)
    return build.cast("fptrunc", inst.remade(small.of(wide), operands), small.element)


@RULES.on(*_TWO_RESULTS)
def compute_both_in_float(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), results = inst.operands, inst.type.members()
    if not _is_ours(x.type, context.target):
        return None
    wide = struct(*(each.of(f32) if each.is_float else each for each in results))
    both = inst.remade(wide, [build.cast("fpext", x, f32)])
    parts = [build.extract_value(both, n) for n in range(len(results))]
    narrowed = (build.cast("fptrunc", p, x.type.element) if p.type.is_float else p for p in parts)
    return build.aggregate_of(inst.type, narrowed)


def _sum_rounded_to_odd(x: Value, y: Value) -> Value:
    """Knuth's two-sum finds what rounding lost, and so on which side the exact sum lies."""
    total = x + y
    from_y = total - x
    lost = (x - (total - from_y)) + (y - from_y)
    bits, inexact = build.as_integers(total), build.compare("one", lost, 0)
    toward_zero = bits - ((bits ^ build.as_integers(lost)) >> 63)
    return _recast(build.select(inexact, toward_zero | 1, bits), f64)


@RULES.on("llvm.fmuladd")
def multiply_then_add(inst: Instruction, context: Rewriter) -> Value | None:
    x, y, z = inst.operands
    return x * y + z if _is_ours(inst.type, context.target) else None


@RULES.on("sitofp", "uitofp")
def convert_through_float(inst: Instruction, context: Rewriter) -> Value | None:
    """It must not round twice. What float cannot hold is past half's range anyway."""
    if not _is_ours(inst.type, context.target):
        return None
    (x,), small = inst.operands, inst.type.element
    if small is half or fits_in(x, 24, signed=inst.op == "sitofp"):
        return build.cast("fptrunc", build.cast(inst.op, x, f32), small)
    if x.type.bits <= 53:
        return build.cast("fptrunc", build.cast(inst.op, x, f64), small)
    magnitude = build.absolute(x) if inst.op == "sitofp" else x
    zeros = build.call("llvm.ctlz", x.type, magnitude | 1, Number(i1, 0))
    dropped = Number(x.type, -1) >> zeros >> 24
    to_odd = (magnitude | (magnitude & dropped) + dropped) & ~dropped
    exact = build.cast("uitofp", to_odd, f32)
    if inst.op == "sitofp":
        exact = build.select(build.compare("slt", x, 0), -exact, exact)
    return build.cast("fptrunc", exact, small)


@RULES.on(*traits.REDUCTIONS)
def reduce_by_halves(inst: Instruction, context: Rewriter) -> Value | None:
    *start, x = inst.operands
    if not _is_small(x.type, context.target) or traits.is_ordered(inst) or x.type.count < 4:
        return None
    if "fast" in inst.flags and traits.REDUCTIONS[inst.op] == "fadd":  # it may round only once
        in_floats = inst.remade(f32, [build.cast("fpext", each, f32) for each in inst.operands])
        return build.cast("fptrunc", in_floats, inst.type)
    return inst.remade(inst.type, [*start, Reducer(inst).halved(x)])


@RULES.on("fpext")
def widen(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if not _is_ours(x.type, context.target):
        return None
    if inst.type.element is not f32:
        return build.cast("fpext", build.cast("fpext", x, f32), inst.type.element)
    if context.target.has("fpext", x.type):
        return None
    bits = build.resize(_recast(x, i16), 32)
    return _recast(bits << 16 if x.type.element is bfloat else _half_to_float(bits), f32)


def _half_to_float(bits: Value) -> Value:
    """Rebiases the exponent. A denormal is (2**-14 + it) - 2**-14, in normal floats."""
    magnitude = (bits & _SIGN - 1) << 13
    normal = magnitude + (112 << 23)
    denormal = _recast(normal + (1 << 23), f32) - real(bits.type.of(f32), 2.0**-14)
    finite = build.select(
        build.compare("slt", magnitude, 1 << 23), build.as_integers(denormal), normal
    )
    special = build.compare("sge", magnitude, 31 << 23)
    return build.select(special, magnitude | _INFINITY, finite) | (bits & _SIGN) << 16


@RULES.on("fptrunc")
def narrow(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), small = inst.operands, inst.type.element
    if not _is_ours(inst.type, context.target):
        return None
    if x.type.element is f64:
        return build.cast("fptrunc", _rounded_to_odd(x), small)
    if x.type.element is not f32 or context.target.has("fpext", inst.type):
        return None
    bits = _float_to_bfloat(x, context.target) if small is bfloat else _float_to_half(x)
    return _recast(build.resize(bits, 16), small)


def _rounded_to_odd(x: Value) -> Value:
    """A float whose last bit says whether it is inexact, so that rounding it again is right."""
    nearest = build.cast("fptrunc", x, f32)
    back = build.cast("fpext", nearest, f64)
    too_large = build.compare("ogt", build.absolute(back), build.absolute(x))
    toward_zero = build.as_integers(nearest) - build.resize(too_large, 32)
    return _recast(toward_zero | build.resize(build.compare("one", back, x), 32), f32)


def _rounded_shift(bits: Value, dropped: int) -> Value:
    """Shifts right, and rounds to nearest with ties to even."""
    return bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1) >> dropped


def _is_widened_bfloat(x: Value) -> bool:
    source = x.operands[0] if x.op == "bitcast" else x
    if isinstance(source, Number):
        return source.value & 0xFFFF == 0
    return source.op == "shl" and source.operands[1] == Number(source.type, 16)


def _float_to_bfloat(x: Value, target: Target) -> Value:
    bits = build.as_integers(x)
    # A NaN that came from bfloats has nothing in its low half that could round it to a number.
    is_of_bfloats = x.op in opcodes.FLOAT_BINARY and all(map(_is_widened_bfloat, x.operands))
    is_safe = x.op in ("sitofp", "uitofp") or (is_of_bfloats and target.plain_nans)
    splits_well = target.holds(i16) and target.register_bits >= 128 and not target.packs_to_truncate
    if not splits_well or target.registers_for(x.type) < 2:
        rounded, quiet = _rounded_shift(bits, 16), bits >> 16 | 0x40
    else:  # splitting lanes is one shuffle, and rounding the halves takes half the registers
        high = build.portable(portable.HIGH_HALF, bits.type.of(i16), bits)
        rounds_up = build.compare("ugt", build.resize(bits, 16) | high & 1, _SIGN)
        rounded, quiet = build.select(rounds_up, high + 1, high), high | 0x40
    return rounded if is_safe else build.select(build.compare("uno", x, x), quiet, rounded)


def _float_to_half(x: Value) -> Value:
    """Adding 0.5 leaves a denormal half, rounded by the hardware, in the low bits of the sum."""
    bits = build.as_integers(x)
    magnitude, one_half = bits & 0x7FFFFFFF, real(x.type, 0.5)
    denormal = build.as_integers(_recast(magnitude, f32) + one_half) - one_half.value
    normal = build.smin(_rounded_shift(magnitude - (112 << 23), 13), 0x7C00)
    finite = build.select(build.compare("slt", magnitude, 113 << 23), denormal, normal)
    quiet = magnitude >> 13 & 0x3FF | 0x7E00
    return (
        build.select(build.compare("sgt", magnitude, _INFINITY), quiet, finite) | bits >> 16 & _SIGN
    )
