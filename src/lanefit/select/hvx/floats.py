"""Float arithmetic in vector registers, from v68 on.

Its qfloat format rounds unlike IEEE's and knows no NaN, infinity or negative zero, so only
operations whose flags give all that up may use it. The others are done in scalar registers.
"""

from lanefit.ir import build
from lanefit.ir.types import Type, f32, half
from lanefit.ir.values import Instruction, Value
from lanefit.select.hvx.unit import PieceRules, Unit

RULES = PieceRules()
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


def may_use_qfloat(inst: Instruction) -> bool:
    op = "fmul" if inst.op in _PRODUCT_SUMS else inst.op
    is_free = "fast" in inst.flags or _LEEWAY.issubset(inst.flags)
    return inst.type.count > 1 and is_free and (op, inst.type.element) in _INSTRUCTIONS


@RULES.selects("fadd", "fsub", "fmul", *_PRODUCT_SUMS)
def arithmetic(inst: Instruction, unit: Unit) -> Value | None:
    if not may_use_qfloat(inst):
        return None
    if inst.op in _PRODUCT_SUMS:
        product = Instruction("fmul", inst.type, inst.operands[:2], flags=inst.flags)
        return Instruction("fadd", inst.type, [product, inst.operands[2]], flags=inst.flags)
    result = unit.vector(
        _INSTRUCTIONS[inst.op, inst.type.element], *map(unit.register, inst.operands)
    )
    name = "vconv_sf_qf32" if inst.type.element is f32 else "vconv_hf_qf16"
    return unit.piece(unit.vector(name, result), inst.type)


@RULES.selects("fneg", "llvm.fabs", "llvm.copysign")
def change_sign(inst: Instruction, unit: Unit) -> Value:
    (x, *other), sign = map(build.as_integers, inst.operands), 1 << inst.type.bits - 1
    result = x ^ sign if inst.op == "fneg" else x & sign - 1
    return build.bitcast(result | other[0] & sign if other else result, inst.type)
