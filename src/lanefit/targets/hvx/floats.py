"""Floats in vector registers.

Signs, compares, extremes and conversions are done exactly, on the bits. From v68 on there is
arithmetic of two kinds. That of `+hvx-ieee-fp` is exact. The qfloat format rounds unlike IEEE's and
knows no NaN, infinity or negative zero, so only operations whose flags give all that up may use it.
The others are done in scalar registers.
"""

from collections.abc import Sequence

from lanefit.ir import build, traits
from lanefit.ir.build import compare, select
from lanefit.ir.types import Type, f32, half, i1, precision
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.layout.webs import vector_types
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.idioms import is_held
from lanefit.targets.hvx.record import IEEE, QFLOAT
from lanefit.targets.hvx.unit import PieceRules, Unit

RULES, ON_BITS, WHOLE = PieceRules(), Rules(), Rules()
_LEEWAY = frozenset({"afn", "nnan", "ninf", "nsz"})
_INSTRUCTIONS: dict[tuple[str, Type], str] = {
    ("fadd", f32): "vadd_sf",
    ("fsub", f32): "vsub_sf",
    ("fmul", f32): "vmpy_qf32_sf",
    ("fadd", half): "vadd_hf",
    ("fsub", half): "vsub_hf",
    ("fmul", half): "vmpy_qf16_hf",
}
_PRODUCT_SUMS = ("llvm.fmuladd", "llvm.fma")
_MOVES = (traits.READS | traits.WRITES).union(
    "phi select bitcast freeze shufflevector insertelement extractelement".split()
)


def _may_use_qfloat(inst: Instruction) -> bool:
    op = "fmul" if inst.op in _PRODUCT_SUMS else inst.op
    is_free = "fast" in inst.flags or _LEEWAY.issubset(inst.flags)
    return inst.type.count > 1 and is_free and (op, inst.type.element) in _INSTRUCTIONS


def _has_instruction(inst: Instruction, extensions: frozenset[str]) -> bool:
    op = "fmul" if inst.op == "llvm.fmuladd" else inst.op
    is_ieee = IEEE in extensions and (op, inst.type.element) in _INSTRUCTIONS
    return is_ieee or (QFLOAT in extensions and _may_use_qfloat(inst))


def _elements(inst: Instruction) -> set[Type]:
    return {each.type.element for each in (inst, *inst.operands) if each.type.bits}


def _is_exact_on_bits(inst: Instruction) -> bool:
    is_known = inst.op in ON_BITS.by_op or inst.op in _MOVES or inst.op.endswith("i.sat")
    return is_known and all(each.bits <= 32 for each in _elements(inst))


def held_elements(
    instructions: Sequence[Instruction], extensions: frozenset[str]
) -> frozenset[Type]:
    """Lanes stay in scalar registers if that is where all arithmetic on them is done anyway.

    Where no float is in a vector yet, the scalar ones decide, since their loops may be widened.
    """
    with_floats = [inst for inst in instructions if any(each.is_float for each in _elements(inst))]
    with_floats = [inst for inst in with_floats if vector_types(inst)] or with_floats
    computing = [inst for inst in with_floats if not _is_exact_on_bits(inst)]
    native = [inst for inst in computing if _has_instruction(inst, extensions)]
    if len(native) < len(computing):
        return frozenset(inst.type.element for inst in native)
    used = {each for inst in with_floats for each in _elements(inst)}
    return frozenset({f32, *used & {half}} if with_floats else ())


@RULES.selects("fadd", "fsub", "fmul", *_PRODUCT_SUMS)
def arithmetic(inst: Instruction, unit: Unit) -> Value | None:
    extensions = unit.context.target.extensions
    if not _has_instruction(inst, extensions):
        return None
    if inst.op in _PRODUCT_SUMS:
        product = Instruction("fmul", inst.type, inst.operands[:2], flags=inst.flags)
        return Instruction("fadd", inst.type, [product, inst.operands[2]], flags=inst.flags)
    if IEEE in extensions:
        format_ = "sf" if inst.type.element is f32 else "hf"
        name = f"v{'mpy' if inst.op == 'fmul' else inst.op[1:]}_{format_}_{format_}"
        return unit.apply(name, inst.type, *inst.operands)
    result = unit.vector(
        _INSTRUCTIONS[inst.op, inst.type.element], *map(unit.register, inst.operands)
    )
    name = "vconv_sf_qf32" if inst.type.element is f32 else "vconv_hf_qf16"
    return unit.piece(unit.vector(name, result), inst.type)


@ON_BITS.on("fneg", "llvm.fabs", "llvm.copysign")
def change_sign(inst: Instruction, context: Rewriter) -> Value | None:
    if not is_held(inst, context):
        return None
    (x, *other), sign = map(build.as_integers, inst.operands), 1 << inst.type.bits - 1
    result = x ^ sign if inst.op == "fneg" else x & sign - 1
    return build.bitcast(result | other[0] & sign if other else result, inst.type)


def _magnitude(x: Value) -> Value:
    return build.as_integers(x) & (1 << x.type.bits - 1) - 1


def _is_nan(magnitude: Value, type_: Type) -> Value:
    return compare("sgt", magnitude, (1 << type_.bits - 1) - (1 << precision(type_) - 1))


def _rank(x: Value, *, zeros_differ: bool) -> Value:
    """An integer that is ordered as the number is."""
    sign = build.ashr(build.as_integers(x), x.type.bits - 1)
    return _magnitude(x) ^ sign if zeros_differ else (_magnitude(x) ^ sign) - sign


@ON_BITS.on("fcmp")
def compare_ranks(inst: Instruction, context: Rewriter) -> Value | None:
    (x, y), relation = inst.operands, inst.predicate
    if not is_held(x, context):
        return None
    if relation in ("true", "false"):
        return Number(inst.type, relation == "true")
    unordered = _is_nan(build.smax(_magnitude(x), _magnitude(y)), x.type)
    if relation in ("ord", "uno"):
        return unordered ^ (relation == "ord")
    sign = "" if relation[1:] in ("eq", "ne") else "s"
    holds = compare(sign + relation[1:], *(_rank(each, zeros_differ=False) for each in (x, y)))
    return holds | unordered if relation[0] == "u" else holds & ~unordered


@ON_BITS.on("llvm.minnum", "llvm.maxnum", "llvm.minimum", "llvm.maximum")
def choose_extreme(inst: Instruction, context: Rewriter) -> Value | None:
    if not is_held(inst, context):
        return None
    x, y = inst.operands
    ranks = (_rank(each, zeros_differ=True) for each in (x, y))
    wins = compare("slt" if inst.op.startswith("llvm.min") else "sgt", *ranks)
    first, second = (_is_nan(_magnitude(each), inst.type) for each in (x, y))
    for_x, for_y = (second, first) if inst.op.endswith("num") else (first, second)
    return select(for_x | wins & ~for_y, x, y)


@ON_BITS.on("sitofp", "uitofp")
def from_integers(inst: Instruction, context: Rewriter) -> Value | None:
    """The leading one is kept, and adds one to the exponent; so may the rounding, to even."""
    (x,), signed = inst.operands, inst.op == "sitofp"
    if not is_held(inst, context) or x.type.bits > 32:
        return None
    if inst.type.element is half:  # what a float cannot hold exactly is past half's range
        return build.cast("fptrunc", build.cast(inst.op, x, f32), half)
    x = build.resize(x, 32, signed=signed)
    magnitude = build.absolute(x) if signed else x
    zeros = build.call("llvm.ctlz", x.type, magnitude, Number(i1, 0))
    normal = magnitude << (zeros & 31)
    carry = (normal & 0xFF) + (normal >> 8 & 1) + 0x7F >> 8
    bits = (Number(x.type, 157) - zeros << 23) + (normal >> 8) + carry
    bits = select(compare("ne", x, 0), bits, 0)
    return build.bitcast(bits | x & 1 << 31 if signed else bits, inst.type)


@ON_BITS.on("fptosi", "fptoui")
def to_integers(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if not is_held(x, context) or inst.type.bits > 32:
        return None
    if x.type.element is half:
        return build.cast(inst.op, build.cast("fpext", x, f32), inst.type.element)
    bits = build.as_integers(x)
    shift, sign = Number(bits.type, 158) - (_magnitude(x) >> 23), build.ashr(bits, 31)
    whole = select(compare("ult", shift, 32), (bits << 8 | 1 << 31) >> shift, 0)
    return build.resize((whole ^ sign) - sign if inst.op == "fptosi" else whole, inst.type.bits)


@WHOLE.on("llvm.fptosi.sat", "llvm.fptoui.sat")
def saturate_halves_as_floats(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if x.type.element is not half or not is_held(x, context):
        return None
    return inst.remade(inst.type, [build.cast("fpext", x, f32)])


@ON_BITS.on("fpext")
def from_halves(inst: Instruction, context: Rewriter) -> Value | None:
    """A denormal is shifted up until its leading one is the exponent's lowest bit."""
    (x,) = inst.operands
    if not (is_held(x, context) and is_held(inst, context)):
        return None
    bits = build.resize(build.as_integers(x), 32)
    magnitude = bits & 0x7FFF
    shift = build.smax(build.call("llvm.ctlz", bits.type, magnitude | 1, Number(i1, 0)) - 21, 0)
    bias = select(compare("sge", magnitude, 0x7C00), Number(bits.type, 224), 112) - shift
    result = select(compare("ne", magnitude, 0), (magnitude << shift + 13) + (bias << 23), 0)
    return build.bitcast(result | (bits & 0x8000) << 16, inst.type)


@ON_BITS.on("fptrunc")
def to_halves(inst: Instruction, context: Rewriter) -> Value | None:
    """A result that is denormal drops more bits, the leading one among them. Ties go to even."""
    (x,) = inst.operands
    if not (is_held(x, context) and is_held(inst, context)):
        return None
    magnitude = _magnitude(x)
    exponent = build.smin(build.smax(magnitude >> 23, 101), 113)
    dropped = Number(magnitude.type, 126) - exponent
    rebiased = build.smax(magnitude - (exponent - 1 << 23), 0)
    below_half = (Number(magnitude.type, 1) << dropped - 1) - 1
    rounded = rebiased + below_half + (rebiased >> dropped & 1) >> dropped
    result = select(
        _is_nan(magnitude, x.type), Number(rounded.type, 0x7E00), build.umin(rounded, 0x7C00)
    )
    sign = build.as_integers(x) >> 16 & 0x8000
    return build.bitcast(build.resize(result | sign, 16), inst.type)
