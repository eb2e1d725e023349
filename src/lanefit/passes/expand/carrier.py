"""Moving lanes of an element that the target lacks inside lanes of one that it has."""

from collections.abc import Callable
from dataclasses import dataclass

from lanefit.ir import edit, portable
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

# The operations that only move lanes, and which of their operands hold those lanes.
_MOVES = {
    "shufflevector": slice(None),
    "select": slice(1, None),
    "freeze": slice(None),
    "insertelement": slice(2),
    "extractelement": slice(1),
    portable.SPLAT: slice(None),
    portable.BUILD: slice(None),
    portable.LOOKUP: slice(1, None),
    "llvm.experimental.vector.compress": slice(None, None, 2),
}


@dataclass(frozen=True)
class Carrier:
    """`carry` after `restore` must cancel, so that only the ends of a computation convert."""

    element_for: Callable[[Type, Target], Type | None]  # None for a vector that needs no carrier
    carry: Callable[[Value, Type], Value]
    restore: Callable[[Value, Type], Value]

    def retype_phis(self, function: Function, target: Target) -> None:
        def carried(value: Value) -> list[Value]:
            return [self.carry(value, self.element_for(value.type, target) or value.type)]

        edit.retype_phis(
            function,
            lambda phi: bool(self.element_for(phi.type, target)),
            carried,
            lambda phi, parts: self.restore(parts[0], phi.type.element),
        )

    def rules(self) -> Rules:
        rules = Rules()

        @rules.on(*_MOVES)
        def move_carriers(inst: Instruction, context: Rewriter) -> Value | None:
            moved = inst.operands[0] if inst.op == "extractelement" else inst
            if not (element := self.element_for(moved.type, context.target)):
                return None
            operands, lanes = list(inst.operands), _MOVES[inst.op]
            operands[lanes] = [self.carry(each, element) for each in operands[lanes]]
            result = inst.remade(inst.type.of(element), operands)
            result.flags = ()
            return self.restore(result, inst.type.element)

        return rules
