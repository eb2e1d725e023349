"""Math functions as inline arithmetic, within 3.5 ULP over the whole range.

Until slicing is done, a function is one lane-wise operation. It is expanded after that, because
most functions test a whole slice for unusual arguments, and branch to slower code if there is one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from lanefit.ir import build, portable
from lanefit.ir.types import Type, f32, f64
from lanefit.ir.values import Instruction, Value
from lanefit.passes.expand.math import exponentials, logarithms, power, sigmoids, trigonometry
from lanefit.passes.expand.math.reals import Reals
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

RULES = Rules()
BUILTIN = "builtin"  # the vector library that asks for these functions whatever the flags say


class _Function(NamedTuple):
    name: str  # in the C library, for doubles
    build: Callable[..., Value]
    float_instructions: int  # for one register on the usual path, counted on AVX2
    double_instructions: int


FUNCTIONS = {
    "llvm.exp": _Function("exp", exponentials.exp, 13, 18),
    "llvm.exp2": _Function("exp2", exponentials.exp2, 12, 17),
    "llvm.log": _Function("log", logarithms.log, 14, 21),
    "llvm.log2": _Function("log2", logarithms.log2, 14, 20),
    "llvm.sin": _Function("sin", trigonometry.sin, 15, 19),
    "llvm.cos": _Function("cos", trigonometry.cos, 16, 20),
    "llvm.tanh": _Function("tanh", sigmoids.tanh, 20, 25),
    "llvm.pow": _Function("pow", power.power, 59, 67),
    portable.ERF: _Function("erf", sigmoids.erf, 16, 30),
}
_BY_NAME = {
    function.name + suffix: (op, element)
    for op, function in FUNCTIONS.items()
    for suffix, element in (("", f64), ("f", f32))
}
_NEEDED = ("fadd", "fmul", "fdiv", "fcmp", "llvm.sqrt")
# What one register of arguments keeps busy. Longer vectors go in groups, or they would spill.
_REGISTERS_EACH = 4


def operation_for(name: str) -> tuple[str, Type] | None:
    """The operation and the element that a function of the C library, such as `erff`, computes."""
    return _BY_NAME.get(name)


def is_inlined(op: str, type_: Type, flags: Collection[str], target: Target) -> bool:
    """Whether vectors of this operation become inline arithmetic. Only the element counts."""
    if op not in FUNCTIONS or type_.element not in (f32, f64) or target.has(op, type_):
        return False
    if not (target.holds(type_) and all(target.has(each, type_) for each in _NEEDED)):
        return False
    if target.vector_library == BUILTIN:
        return True
    # Exact products of doubles take so long without fusing that the C library is as fast.
    is_slow = op == "llvm.pow" and type_.element is f64 and not target.has("llvm.fma", type_)
    return ("afn" in flags or "fast" in flags) and not is_slow


def instructions(op: str, type_: Type) -> int:
    """About how many instructions an inlined operation takes for each register."""
    function = FUNCTIONS[op]
    return function.float_instructions if type_.element is f32 else function.double_instructions


def applies_to(inst: Instruction, target: Target) -> bool:
    """A scalar stays a call of the C library, but for erf, which LLVM has no intrinsic for."""
    if inst.op == portable.ERF:
        return True
    return bool(inst.type.count) and is_inlined(inst.op, inst.type, inst.flags, target)


@RULES.on(*FUNCTIONS)
def inline(inst: Instruction, context: Rewriter) -> Value | None:
    if not applies_to(inst, context.target):
        return None
    function, count, target = FUNCTIONS[inst.op], inst.type.count, context.target
    group = max(1, target.registers // _REGISTERS_EACH) * target.register_bits // inst.type.bits
    if count <= group:
        return function.build(Reals(inst.type, context), *inst.operands)
    results = []
    for start in range(0, count, group):
        parts = [build.subvector(each, start, min(group, count - start)) for each in inst.operands]
        results.append(context.emit(inst.remade(parts[0].type, parts)))
    return build.concat(*results)
