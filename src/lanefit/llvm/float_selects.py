"""Keeps LLVM 22 from miscompiling a select of floats for Hexagon.

It takes `x > y ? x : y` for `sfmax`, which differs on a NaN and on zeros of both signs, and it
drops the unordered case of a test by `ult`. A select of the floats' bits is right, and as cheap.
"""

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.values import Instruction


def kept_exact(text: str) -> str:
    if '\ntarget triple = "hexagon' not in text or " = fcmp " not in text:
        return text
    module = Module(text)
    for definition in module.definitions():
        if " = fcmp " in definition.text and " = select " in definition.text:
            _select_bits(definition.open())
            definition.close()
    return str(module)


def _select_bits(function: Function) -> None:
    for block in function.blocks:
        instructions, block.instructions = block.instructions, []
        for inst in instructions:
            if inst.op == "select" and inst.type.is_float and not _may_be_inexact(inst):
                test, *arms = inst.operands
                chosen, otherwise = map(build.as_integers, arms)
                bits = edit.place(build.select(test, chosen, otherwise), block, inst)
                inst.op, inst.operands, inst.flags, inst.template = "bitcast", [bits], (), None
                inst.metadata = tuple(each for each in inst.metadata if each[0] == "dbg")
            block.append(inst)


def _may_be_inexact(select: Instruction) -> bool:
    return "fast" in select.flags or {"nnan", "nsz"} <= set(select.flags)
