"""Turns constant expressions that compute on vectors into instructions, which can be fitted."""

import re

from lanefit.ir import edit
from lanefit.ir.function import Function
from lanefit.ir.parser import Parser
from lanefit.ir.values import Instruction, Symbol, Value

_EXPRESSION = re.compile(r"([a-z ]+?)(?: inrange\([^)]*\))? \((.*<\d+ x .*)\)")


def unfold_constant_expressions(function: Function) -> None:
    for inst in list(function.instructions()):
        unfolded: dict[tuple[Value, Instruction], Value] = {}  # an edge that repeats has one value
        for n, operand in enumerate(inst.operands):
            if isinstance(operand, Symbol) and (value := _unfolded(operand, function)) != operand:
                user = inst.incoming[n].terminator if inst.op == "phi" else inst
                assert user.block
                if (operand, user) not in unfolded:
                    position = user.block.instructions.index(user)
                    unfolded[operand, user] = edit.place_at(value, user.block, position, user)
                inst.operands[n] = unfolded[operand, user]


def _unfolded(constant: Value, function: Function) -> Value:
    parts = _EXPRESSION.fullmatch(constant.text) if isinstance(constant, Symbol) else None
    if not parts or parts[1] in ("splat", "ptrauth"):
        return constant
    inst = Parser(function.module.named_type).instruction(f"  {parts[1]} {parts[2]}")
    inst.operands = [_unfolded(each, function) for each in inst.operands]
    # An address may only step over vectors.
    computes = any(each.type.count or edit.is_detached(each) for each in inst.operands)
    return inst if computes or inst.type.count else constant
