"""Walks a function and replaces each vector value by its pieces."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from lanefit.ir import build, edit, opcodes, traits
from lanefit.ir.constants import is_poison, lanes_of, poison
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i1, integer, vector, void
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.fit import masks
from lanefit.passes.fit.lanes import Fitted, Lane, Memory, Want, Window
from lanefit.passes.fit.planner import Planner
from lanefit.passes.fit.shuffler import Shuffler
from lanefit.passes.layout.layout import Layout, piece_type, scalars
from lanefit.passes.layout.webs import Layouts, vector_types
from lanefit.passes.normalize import algebra
from lanefit.rules.rewriter import ByOperation, Rewriter

# A fitted vector, one for each member of a struct, or a scalar or void result.
Result = Fitted | list[Fitted] | Value
Handler = Callable[[Instruction, "Fitter"], Result | None]
LANEWISE = "*"  # a handler's key for every lane-wise operation


class Handlers(ByOperation[Handler]):
    """How operations are fitted. A handler may decline with None, and the next one is asked."""


class Fitter(Rewriter):
    """An instruction that no handler takes, such as a call, gets and gives whole vectors."""

    def __init__(self, function: Function, layouts: Layouts, handlers: Handlers) -> None:
        super().__init__(function, layouts.policy.target, algebra.RULES)
        self.layouts, self.policy, self._handlers = layouts, layouts.policy, handlers.by_op
        self.members: dict[Value, list[Fitted]] = {}  # of lane-wise operations that give structs
        self.lane_behind: dict[Value, Lane] = {}  # of scalars that were extracted
        self.memories: dict[Hashable, Memory] = {}  # those that no write has ended yet
        self._fitted: dict[Value, Fitted] = {}
        self._planners: dict[Type, Planner] = {}
        self._anchored: dict[Instruction, list[Instruction]] = {}
        self._phis = {
            block: [phi for phi in block.phis() if phi.type.count and edit.can_split_phi(phi)]
            for block in function.blocks
        }
        self._piece_phis: dict[Instruction, list[Instruction]] = {}
        self._incoming: dict[tuple[Instruction, Block], Sequence[Value]] = {}
        self._arriving: dict[Block, list[Value]] = {function.blocks[0]: [*function.arguments]}

    # Reading values.

    def fitted(self, value: Value) -> Fitted:
        if known := self._fitted.get(value):
            return known
        if (lanes := lanes_of(value)) is None:  # a constant expression, or a phi left whole
            return self.split(value)
        lane_map = [None if is_poison(lane) else (lane, 0) for lane in lanes]
        return Fitted(value.type, lane_map=lane_map, whole=value)

    def take(self, value: Value | Fitted, layout: Layout) -> Sequence[Value]:
        """A value's pieces in this layout."""
        if isinstance(value, Number):
            element = value.type.element
            return [Number(piece_type(element, group), value.value) for group in layout.groups]
        fitted = value if isinstance(value, Fitted) else self.fitted(value)
        if fitted.layout and (fitted.layout is layout or fitted.layout.groups == layout.groups):
            return fitted.pieces
        if fitted.type.element is i1:
            return masks.take(self, fitted, layout)
        return self.gather(fitted.wants(layout.groups), fitted.type.element)

    def with_lanes(self, value: Value) -> Fitted:
        """The value in a form that has a lane map, which a mask may lack."""
        fitted = self.fitted(value)
        if fitted.carrier or (fitted.bits and not fitted.layout):
            layout = self.policy.plain(value.type.count, self.layouts.mask_bits(value))
            return Fitted(value.type, layout, self.take(fitted, layout))
        return fitted

    def planner(self, element: Type) -> Planner:
        if element not in self._planners:
            bits = self.data_layout.lane_bits(element)
            self._planners[element] = Planner(Shuffler(self.policy, element, bits))
        return self._planners[element]

    def gather(self, wants: Sequence[Want], element: Type) -> list[Value]:
        return [self.emit(plan) for plan in self.planner(element).plan(wants)]

    def anchor(self) -> Instruction:
        """Marks this place, for loads that are only decided on later."""
        anchor = self.block.append(Instruction("anchor", void))
        self._anchored[anchor] = []
        return anchor

    # Whole vectors, for the ABI.

    def plain_layout(self, value: Value) -> Layout:
        type_, bits = value.type, self.data_layout.lane_bits(value.type)
        if not self.policy.holds(type_):
            return scalars(type_.count)
        if type_.element is i1:
            bits = 8 if self.policy.fits(type_, 8) else self.layouts.mask_bits(value)
        return self.policy.plain(type_.count, bits)

    def split(self, whole: Value) -> Fitted:
        layout, pieces = self.plain_layout(whole), []
        for group in layout.groups:
            if len(group) == 1:
                pieces.append(build.extract(whole, group[0]))
            else:
                pieces.append(
                    whole if len(group) == whole.type.count else build.shuffle(whole, group)
                )
        return Fitted(whole.type, layout, [self.emit(piece) for piece in pieces], whole=whole)

    def whole(self, value: Value) -> Value:
        if value in self.members:
            return self.emit(build.aggregate_of(value.type, map(self._join, self.members[value])))
        if value not in self._fitted:
            return value
        return self._fitted[value].whole or self._join(self._fitted[value], value)

    def _join(self, fitted: Fitted, value: Value | None = None) -> Value:
        layout, count = self.plain_layout(value or poison(fitted.type)), fitted.type.count
        if not layout.joins_in_pairs:
            layout = scalars(count)
        pieces = self.take(fitted, layout)
        if not pieces[0].type.count:
            result: Value = poison(fitted.type)
            for lane, scalar in enumerate(pieces):
                result = build.insert(result, scalar, lane)
            return self.emit(result)
        pieces = [build.subvector(piece, 0, pieces[0].type.count) for piece in pieces]
        while len(pieces) > 2:
            pairs = [pieces[n : n + 2] for n in range(0, len(pieces), 2)]
            pieces = [_joined(pair, 2 * pair[0].type.count) for pair in pairs]
        return self.emit(_joined(pieces, count))

    # The walk.

    def start_block(self) -> None:
        super().start_block()
        self._planners, self.memories = {}, {}

    def visit(self, inst: Instruction) -> None:
        if isinstance(inst, Window):
            self._place_window(inst)
        elif inst.block is None:
            super().visit(inst)
        else:
            self._fit(inst)

    def _place_window(self, window: Window) -> None:
        anchor = window.memory.anchor
        for inst in window.memory.instructions_for(window):
            inst.block = anchor.block
            self._anchored[anchor].append(inst)

    def _fit(self, inst: Instruction) -> None:
        if inst.op == "phi" and inst in self._phis[self.block]:
            self._fitted[inst] = self._start_phi(inst)
            return
        if inst.op not in ("phi", "alloca"):
            for value in self._arriving.pop(self.block, ()):
                self._arrive(value)
        if inst.op == "#dbg":
            self.block.append(inst)
            return
        inst.operands = [each.resolved() for each in inst.operands]
        if inst.op in opcodes.TERMINATORS:
            self._leave(inst)
        if not (vector_types(inst) and self._handle(inst)):
            self._keep(inst)
        if traits.may_write(inst):
            self.memories = {}

    def _handle(self, inst: Instruction) -> bool:
        general = self._handlers.get(LANEWISE, ()) if traits.is_lanewise(inst) else ()
        results = (handler(inst, self) for handler in (*self._handlers.get(inst.op, ()), *general))
        match next((result for result in results if result is not None), None):
            case None:
                return False
            case Fitted() as fitted:
                self._fitted[inst] = fitted
                if len(fitted.pieces) == 1 and fitted.layout and fitted.layout.is_identity:
                    self._describe(inst, fitted.pieces[0])
            case list() as members:
                self.members[inst] = members
            case Value() as result:
                self.replace(inst, self.emit(result))
        return True

    def _describe(self, inst: Instruction, piece: Value) -> None:
        """Lets debug records follow a vector that is still in one piece."""
        if piece.type is inst.type:
            inst.described_by = piece

    def _keep(self, inst: Instruction) -> None:
        if inst.op != "phi":
            inst.operands = [self.whole(each) for each in inst.operands]
        super().visit(inst)
        if not inst.type.count:
            return
        if inst.op in opcodes.TERMINATORS:
            for successor in self.block.successors()[: 1 if inst.op == "invoke" else None]:
                self._arriving.setdefault(successor, []).append(inst)
        elif inst.op != "phi":
            self._arrive(inst)

    def _arrive(self, value: Value) -> None:
        if value.type.count:
            self._fitted[value.resolved()] = self.split(value.resolved())

    # Phis. A mask crosses blocks as integers, unless the target has registers for masks.

    def _carrier_type(self, phi: Instruction) -> Type:
        layout = self.layouts.of(phi)
        if phi.type.element is i1 and layout.bits and not self.target.mask_registers:
            return vector(phi.type.count, integer(layout.bits))
        return phi.type

    def _start_phi(self, phi: Instruction) -> Fitted:
        layout, type_ = self.layouts.of(phi), self._carrier_type(phi)
        pieces = [phi.remade(piece_type(type_.element, group), ()) for group in layout.groups]
        for piece in pieces:
            self.block.append(piece).incoming = phi.incoming
        self._piece_phis[phi] = pieces
        if len(pieces) == 1:
            self._describe(phi, pieces[0])
        fitted = Fitted(type_, layout, pieces)
        return fitted if type_ is phi.type else Fitted(phi.type, carrier=fitted)

    def _leave(self, terminator: Instruction) -> None:
        for successor in dict.fromkeys(
            each for each in terminator.operands if isinstance(each, Block)
        ):
            for phi in self._phis[successor]:
                layout = self.layouts.of(phi)
                value: Value | Fitted = phi.value_from(self.block)
                if isinstance(value, Value) and self._carrier_type(phi) is not phi.type:
                    value = masks.as_integers(self, self.fitted(value), layout)
                self._incoming[phi, self.block] = self.take(value, layout)

    def finish(self) -> None:
        for phi, pieces in self._piece_phis.items():
            for n, piece in enumerate(pieces):
                piece.operands = [self._incoming[phi, source][n] for source in phi.incoming]
        for block in self.function.blocks:
            placed = (self._anchored.get(inst, (inst,)) for inst in block.instructions)
            block.instructions = [inst for each in placed for inst in each]


def _joined(pieces: Sequence[Value], count: int) -> Value:
    """The first `count` lanes of one or two vectors, the second of which may be shorter."""
    if len(pieces) == 1:
        return build.subvector(pieces[0], 0, count)
    low, high = pieces
    return build.shuffle(low, range(count), build.subvector(high, 0, low.type.count))
