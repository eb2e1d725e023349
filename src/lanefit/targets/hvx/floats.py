"""Floats in vector registers.

Signs, compares, extremes and conversions are done exactly, on the bits. Arithmetic needs the qfloat
format of v68, which rounds unlike IEEE's and knows no NaN, infinity or negative zero; so only
operations whose flags give all that up may use it. The others are done in scalar registers.
"""

from collections.abc import Sequence

from lanefit.ir import build, traits
from lanefit.ir.build import compare, select
from lanefit.ir.types import Type, f32, half, i1, precision
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.layout.webs import vector_types
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.idioms import is_held
from lanefit.targets.hvx.unit import PieceRules, Unit

RULES, ON_BITS = PieceRules(), Rules()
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
_MOVES = traits.READS | traits.WRITES | {"phi", "shufflevector", "insertelement", "extractelement"}


def _may_use_qfloat(inst: Instruction) -> bool:
    op = "fmul" if inst.op in _PRODUCT_SUMS else inst.op
    is_free = "fast" in inst.flags or _LEEWAY.issubset(inst.flags)
    return inst.type.count > 1 and is_free and (op, inst.type.element) in _INSTRUCTIONS


def _needs_scalars(inst: Instruction) -> bool:
    elements = {type_.element for type_ in vector_types(inst)}
    if not any(each.is_float for each in elements):
        return False
    if any(each.bits > 32 or (each.is_float and each is not f32) for each in elements):
        return True
    is_exact = inst.op in (*ON_BITS.by_op, "select", "bitcast", "freeze") or inst.op.endswith(
        "i.sat"
    )
    return not is_exact and inst.op not in _MOVES


def held_elements(instructions: Sequence[Instruction], *, qfloat: bool) -> frozenset[Type]:
    """Lanes stay in scalar registers if that is where all arithmetic on them is done anyway."""
    elements = {inst.type.element for inst in instructions if qfloat and _may_use_qfloat(inst)}
    if not any(map(_needs_scalars, instructions)):
        elements = {each.element for inst in instructions for each in vector_types(inst)} & {f32}
    return frozenset(elements)


@RULES.selects("fadd", "fsub", "fmul", *_PRODUCT_SUMS)
def arithmetic(inst: Instruction, unit: Unit) -> Value | None:
    if not _may_use_qfloat(inst):
        return None
    if inst.op in _PRODUCT_SUMS:
        product = Instruction("fmul", inst.type, inst.operands[:2], flags=inst.flags)
        return Instruction("fadd", inst.type, [product, inst.operands[2]], flags=inst.flags)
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
    if not is_held(inst, context) or inst.type.element is not f32 or x.type.bits > 32:
        return None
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
    if not is_held(x, context) or x.type.element is not f32 or inst.type.bits > 32:
        return None
    bits = build.as_integers(x)
    shift, sign = Number(bits.type, 158) - (_magnitude(x) >> 23), build.ashr(bits, 31)
    whole = select(compare("ult", shift, 32), (bits << 8 | 1 << 31) >> shift, 0)
    return build.resize((whole ^ sign) - sign if inst.op == "fptosi" else whole, inst.type.bits)
