"""The fitter as the Scalarizer needs it: pieces have names, and all else stays as it was."""

from __future__ import annotations

from collections.abc import Sequence

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.pieces import join, suffixed
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit.fitter import Fitter, Handlers
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.layout.layout import Layout
from lanefit.passes.normalize import algebra
from lanefit.rules.rewriter import Rewriter, Rule, Rules
from lanefit.tools.scalarize.cuts import CutLayouts, Cuts


def is_new(inst: Instruction) -> bool:
    return inst.block is None


def _for_new_instructions(rule: Rule) -> Rule:
    return lambda inst, context: rule(inst, context) if is_new(inst) else None


_SIMPLIFYING = Rules()
for _op, _rules in algebra.RULES.by_op.items():
    _SIMPLIFYING.by_op[_op] = list(map(_for_new_instructions, _rules))


class Conservative(Rewriter):
    """Never merges two instructions of the input, or two pieces whose metadata may differ."""

    def append(self, inst: Instruction) -> None:
        if is_new(inst) and all(kind == "dbg" for kind, _ in inst.metadata):
            super().append(inst)
        else:
            self.block.append(inst)


class Splitter(Fitter, Conservative):
    def __init__(self, function: Function, cuts: Cuts, handlers: Handlers) -> None:
        super().__init__(function, CutLayouts(function, cuts), handlers)
        self.cuts, self._rules = cuts, _SIMPLIFYING.by_op
        self._birthplaces: dict[Value, Instruction] = {}
        self._rebuilt: dict[Value, list[Instruction]] = {}
        for phis in self._phis.values():
            phis[:] = [phi for phi in phis if not cuts.leaves_alone(phi)]

    def lacks(self, inst: Instruction) -> bool:
        return False

    def plain_layout(self, value: Value) -> Layout:
        return self.cuts.pieces_of(value.type)

    def split(self, whole: Value) -> Fitted:
        start, fitted = len(self.block.instructions), super().split(whole)
        self._name(fitted.pieces, whole, start)
        return fitted

    def _name(self, pieces: Sequence[Value], whole: Value, start: int) -> None:
        """Names those pieces that the block has gained from `start` on."""
        fresh = set(self.block.instructions[start:])
        for number, piece in reversed(list(enumerate(pieces))):
            if isinstance(piece, Instruction) and piece in fresh:
                piece.name = suffixed(whole, f".i{number}")

    def _handle(self, inst: Instruction) -> bool:
        start = len(self.block.instructions)
        if _is_valid_ir(inst) and self.cuts.leaves_alone(inst):
            return False
        if not super()._handle(inst):
            return False
        if fitted := self._fitted.get(inst):
            if not fitted.layout:
                layout = self.plain_layout(inst)
                fitted.pieces, fitted.layout = self.take(fitted, layout), layout
            self._name(fitted.pieces, inst, start)
        elif members := self.members.get(inst):
            self._name([piece.operands[0] for piece in members[0].pieces], inst, start)
        elif isinstance(result := inst.resolved(), Instruction):
            result.name = result.name or inst.name
        self._birthplaces[inst] = self.anchor()
        return True

    def _start_phi(self, phi: Instruction) -> Fitted:
        start, fitted = len(self.block.instructions), super()._start_phi(phi)
        self._name(fitted.pieces, phi, start)
        self._birthplaces[phi] = self.block.instructions[-1]
        return fitted

    def whole(self, value: Value) -> Value:
        """Joins the pieces beside their definition, once, for all that need the whole value."""
        if value not in self._birthplaces or not isinstance(value, Instruction):
            return value
        if not value.described_by:
            if members := self.members.get(value):
                joined = build.aggregate_of(value.type, (_joined(each, value) for each in members))
            else:
                joined = _joined(self._fitted[value], value)
            place, steps = self._birthplaces[value], []
            for inst in edit.detached_operations(joined):
                edit.inherit_location(inst, value)
                inst.block = place.block
                steps.append(inst)
            if steps:
                steps[-1].name = value.name
            self._rebuilt[place], value.described_by = steps, joined
        return value.described_by

    def finish(self) -> None:
        for phi in (phi for block in self.function.blocks for phi in block.phis()):
            phi.operands = [self.whole(each.resolved()) for each in phi.operands]
        edit.place_after(self.function, self._rebuilt)
        super().finish()


def _is_valid_ir(inst: Instruction) -> bool:
    """Rules may build portable operations and shuffles that only fitting can take apart."""
    if inst.op == "shufflevector":
        return len(inst.operands) == 2 and inst.operands[0].type is inst.operands[1].type
    return not inst.op.startswith("lane.")


def _joined(fitted: Fitted, whole: Value) -> Value:
    return join(fitted.type, fitted.pieces, whole)
