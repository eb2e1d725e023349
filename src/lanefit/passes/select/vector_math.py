"""Math functions from a vector library, by the names of the vector function ABI."""

from lanefit.ir import build, traits
from lanefit.ir.types import f32, ptr, vector
from lanefit.ir.values import Instruction, Symbol, Value
from lanefit.passes.expand.math import BUILTIN
from lanefit.passes.select.common import vector_bits
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_X86_LETTERS = {128: "b", 256: "d", 512: "e"}


@RULES.on(*traits.VECTOR_LIBRARY_MATH)
def call_library(inst: Instruction, context: Rewriter) -> Value | None:
    target, count = context.target, inst.type.count
    if not count or target.vector_library in ("", BUILTIN) or context.lacks(inst):
        return None
    bits = max(128, vector_bits(inst))
    type_ = vector(bits // inst.type.bits, inst.type.element)
    # Repeated lanes fill the register: garbage could send the library down its slow path.
    operands = [
        build.shuffle(x, (n % count for n in range(type_.count))) if type_.count > count else x
        for x in inst.operands
    ]
    letter = _X86_LETTERS[bits] if target.family == "x86" else "n"
    function = inst.op.removeprefix("llvm.") + ("f" if type_.element is f32 else "")
    name = f"@_ZGV{letter}N{type_.count}{'v' * len(operands)}_{function}"
    parameters = ", ".join([type_.text] * len(operands))
    context.function.module.declare(
        f"declare {type_} {name}({parameters}) nounwind willreturn memory(none)"
    )
    return build.subvector(Instruction("call", type_, [Symbol(ptr, name), *operands]), 0, count)
