"""Keeps LLVM 22 from miscompiling scalar code for Hexagon."""

import re

from lanefit.ir import build, edit
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.types import i32
from lanefit.ir.values import Block, Constant, Instruction, Value

_SHIFT_OF_A_WORD = re.compile(r" = shl [a-z ]*i32 \S+, %|i32 @llvm\.fsh")


def kept_exact(text: str) -> str:
    if '\ntarget triple = "hexagon' not in text or not _is_at_risk(text):
        return text
    module = Module(text)
    for definition in module.definitions():
        if _is_at_risk(definition.text):
            _respell(definition.open())
            definition.close()
    return str(module)


def _is_at_risk(text: str) -> bool:
    return (" = fcmp " in text and " = select " in text) or bool(_SHIFT_OF_A_WORD.search(text))


def _respell(function: Function) -> None:
    users = function.users()
    for block in function.blocks:
        instructions, block.instructions = block.instructions, []
        for inst in instructions:
            if inst.op == "select" and inst.type.is_float and not _may_be_inexact(inst):
                _select_bits(inst, block)
            elif _may_be_a_rotation(inst, users.get(inst, [])):
                _hide_amount(inst, block)
            block.append(inst)


def _may_be_inexact(select: Instruction) -> bool:
    return "fast" in select.flags or {"nnan", "nsz"} <= set(select.flags)


def _select_bits(select: Instruction, block: Block) -> None:
    """LLVM takes `x > y ? x : y` for `sfmax`, which differs on a NaN and on zeros of both signs,
    and it drops the unordered case of a test by `ult`.
    """
    test, *arms = select.operands
    bits = edit.place(build.select(test, *map(build.as_integers, arms)), block, select)
    select.op, select.operands, select.flags, select.template = "bitcast", [bits], (), None
    select.metadata = tuple(each for each in select.metadata if each[0] == "dbg")


def _may_be_a_rotation(inst: Instruction, users: list[Instruction]) -> bool:
    """The code generator also makes one of `~(1 << n)`, and of two opposite shifts."""
    is_shift = inst.op in ("shl", "llvm.fshl", "llvm.fshr") and inst.type is i32
    if not is_shift or isinstance(inst.operands[-1], Constant):
        return False
    partners: list[Value] = [each for user in users for each in user.operands]
    is_half = number(inst.operands[0]) == 1 or any(each.op == "lshr" for each in partners)
    return inst.op != "shl" or is_half


def _hide_amount(shift: Instruction, block: Block) -> None:
    """LLVM does not take a rotation's amount modulo 32, and drops a plain mask that does."""
    amount = build.call("llvm.hexagon.A2.andir", i32, shift.operands[-1], build.word(31))
    shift.operands = [*shift.operands[:-1], edit.place(amount, block, shift)]
