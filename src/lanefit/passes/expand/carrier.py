"""Moving lanes of an element that the target lacks inside lanes of one that it has."""

from collections.abc import Callable
from dataclasses import dataclass

from lanefit.ir import edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target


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

        @rules.on(*traits.MOVING)
        def move_carriers(inst: Instruction, context: Rewriter) -> Value | None:
            moved = inst.operands[0] if inst.op == "extractelement" else inst
            if not (element := self.element_for(moved.type, context.target)):
                return None
            operands = list(inst.operands)
            for position in traits.moved_positions(inst):
                operands[position] = self.carry(operands[position], element)
            result = inst.remade(inst.type.of(element), operands)
            result.flags = ()
            return self.restore(result, inst.type.element)

        return rules
