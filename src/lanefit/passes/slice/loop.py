"""Emits a region for each slice: in a loop with one more copy for the rest, or as copies alone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from lanefit.analysis.memory import accessed_value, base_and_distance, pointer_of
from lanefit.ir import build, edit, portable, traits
from lanefit.ir.constants import lane_numbers, lanes_of, numbers, poison, real, vector_of
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.function import Function
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import Type, i8, i32, ptr, vector
from lanefit.ir.values import Block, Constant, Instruction, Number, Value
from lanefit.passes.loops import toolkit
from lanefit.passes.normalize.shapes import picks_of
from lanefit.passes.slice.grains import FOLDS, Period


@dataclass
class Region:
    """Blocks with one way in and one way out. They are only a pattern, to be copied.

    The last block has no terminator. What is not in `grain` is repeated as it is for each slice.
    """

    blocks: list[Block]
    grain: dict[Instruction, Period]
    grains: int
    stand_ins: dict[Value, Instruction] = field(default_factory=dict)  # loads for outside vectors


def emit_slices(
    function: Function, region: Region, step: int, before: Block, *, backward: bool = False
) -> tuple[list[Block], dict[Value, Value]]:
    """Continues the open block `before`. Returns the new blocks, the last of them open, and the
    values that now stand for the region's folds and scalars. Only a region without folds can
    run `backward`, from its last lanes to its first.
    """
    folds = _folds(region)
    trips = region.grains // step
    index_type = function.data_layout.index_type(ptr)
    tail = _Slice(function, region, step, Number(index_type, trips), Block("rest"))
    if backward:
        early = _Slice(function, region, step, Number(index_type, trips), before)
        early.copy_if_any()
        before = early.block
    counter = build.phi(index_type, (Number(index_type, 0), before))
    index = Number(index_type, trips - 1) - counter if backward else counter
    body = _Slice(function, region, step, index, Block("slice"))
    body.block.append(counter)
    edit.place(index, body.block)
    for fold in folds:
        start = edit.place(_initial(fold, region.grain[fold].operands[-1] * step), before, fold)
        body.carried[fold] = body.block.append(build.phi(start.type, (start, before)))
    before.append(build.jump(body.block))
    body.copy()

    following = edit.place(counter + 1, body.block)
    toolkit.add_edge(body.blocks[0], body.block, [following, *body.carried.values()])
    again = build.branch(build.compare("ne", following, trips), body.blocks[0], tail.block)
    # An optimizer that runs later must not undo the slicing.
    toolkit.set_options(function.module, [again], toolkit.NO_UNROLLING)
    edit.place(again, body.block)

    tail.carried = dict(body.carried)
    if not backward:
        tail.copy_if_any()
    results = {**body.values, **tail.values}
    for fold in folds:
        results[fold] = edit.place(_final(fold, tail.carried[fold], results), tail.block, fold)
    return [*body.blocks, *tail.blocks], results


def emit_copies(
    function: Function, region: Region, step: int, before: Block, leaving: Iterable[Value]
) -> tuple[list[Block], dict[Value, Value]]:
    """Like `emit_slices`, but with no loop, and so with no need of the stack. A copy takes its
    lanes straight from the vectors outside, and those that are `leaving` are joined again.
    """
    index_type, copies = function.data_layout.index_type(ptr), list[_Slice]()
    carried = {
        fold: edit.place(_initial(fold, region.grain[fold].operands[-1] * step), before, fold)
        for fold in _folds(region)
    }
    last, results = before, dict[Value, Value]()
    for index in range(region.grains // step + 1):
        copy = _Slice(function, region, step, Number(index_type, index), Block("slice"))
        last.append(build.jump(copy.block))
        copy.carried = carried
        copy.copy_if_any()
        copies.append(copy)
        last, results = copy.block, results | copy.values
    for fold, total in carried.items():
        results[fold] = edit.place(_final(fold, total, results), last, fold)
    for value in leaving:
        parts = (copy.values[value] for copy in copies if value in copy.values)
        results[value] = edit.place(build.concat(*parts), last)
    return [block for copy in copies for block in copy.blocks], results


def _folds(region: Region) -> list[Instruction]:
    instructions = (inst for block in region.blocks for inst in block.instructions)
    return [inst for inst in instructions if inst.op in FOLDS and inst in region.grain]


def _sliced(inst: Instruction, grain: Period) -> list[tuple[Value, int]]:
    """The vector whose length says whether a slice has work for this instruction."""
    if grain.result:
        return [(inst, grain.result)]
    return [
        (value, lanes) for value, lanes in zip(inst.operands, grain.operands, strict=True) if lanes
    ][:1]


def _initial(fold: Instruction, lanes: int) -> Value:
    """What a fold carries from slice to slice, before the first."""
    if fold.op == portable.COUNT_TRUE:
        return Number(fold.type, 0)
    if fold.op == traits.COMPRESS_STORE:
        return pointer_of(fold)
    if fold.op == portable.ACCUMULATE or traits.is_ordered(fold):
        return fold.operands[0]
    op, type_ = traits.REDUCTIONS[fold.op], vector(lanes, fold.type)
    if op not in traits.FLOAT_EXTREMES:
        return traits.identity(op, type_)
    flags = {"nnan", "ninf"} if "fast" in fold.flags else set(fold.flags)
    if op.endswith("num") and "nnan" not in flags:
        return real(type_, float("nan"))
    sign = ("max" in op) << type_.bits - 1
    return Number(type_, real(type_, float("inf")).value - ("ninf" in flags) | sign)


def _final(fold: Instruction, carried: Value, results: dict[Value, Value]) -> Value:
    if fold.op not in traits.REDUCTIONS or traits.is_ordered(fold):
        return carried
    return fold.remade(
        fold.type, [*(results.get(each, each) for each in fold.operands[:-1]), carried]
    )


class _Slice:
    """One copy of a region: for slice `index`. The one past the last whole slice is the rest."""

    def __init__(
        self, function: Function, region: Region, step: int, index: Value, block: Block
    ) -> None:
        self._function, self._region, self._step, self._index = function, region, step, index
        self._is_rest = isinstance(index, Number) and index.value == region.grains // step
        self.blocks, self.block = [block], block
        self.values: dict[Value, Value] = {}
        self.carried: dict[Instruction, Value] = {}

    def lanes(self, whole: Type, in_grain: int) -> int:
        if self._is_rest:
            return max(0, whole.count - self._first_lane(in_grain))
        return self._step * in_grain

    def _first_lane(self, in_grain: int) -> int:
        assert isinstance(self._index, Number)
        return self._index.value * self._step * in_grain

    def copy_if_any(self) -> None:
        """The rest may have no lanes."""
        sliced = (each for item in self._region.grain.items() for each in _sliced(*item))
        if any(self.lanes(value.type, lanes) for value, lanes in sliced):
            self.copy()

    def copy(self) -> None:
        patterns = self._region.blocks
        self.blocks += [Block(pattern.name) for pattern in patterns[1:]]
        self.values |= zip(patterns, self.blocks, strict=True)
        phis = []
        for pattern, block in zip(patterns, self.blocks, strict=True):
            self.block = block
            for inst in pattern.instructions:
                grain = self._region.grain.get(inst)
                if grain and not all(
                    self.lanes(value.type, lanes) for value, lanes in _sliced(inst, grain)
                ):
                    continue
                if inst.op == "phi":
                    phis.append(inst)
                    type_ = (
                        vector(self.lanes(inst.type, grain.result), inst.type.element)
                        if grain
                        else inst.type
                    )
                    self.values[inst] = self.block.append(inst.remade(type_, ()))
                elif grain:
                    self._copy_member(inst, grain)
                else:
                    self.values[inst] = copy = self.block.append(inst.clone())
                    copy.operands = [self.values.get(each, each) for each in inst.operands]
        for phi in phis:
            self._complete(phi)

    def _complete(self, phi: Instruction) -> None:
        copy, grain = self.values[phi], self._region.grain.get(phi)
        assert isinstance(copy, Instruction)
        copy.incoming = [self.blocks[self._region.blocks.index(source)] for source in phi.incoming]
        for value, source in zip(phi.operands, copy.incoming, strict=True):
            operand = self._operand(value, grain.result if grain else 0)
            copy.operands.append(edit.place_at(operand, source, -1, source.terminator))

    def _operand(self, value: Value, in_grain: int) -> Value:
        if not in_grain:
            return self.values.get(value, value)
        if value.op == portable.SPLAT:
            return build.splat(
                self._operand(value.operands[0], 0), self.lanes(value.type, in_grain)
            )
        if load := self._region.stand_ins.get(value):
            return self._access(load, [load.operands[0]], in_grain)
        if isinstance(value, Constant):
            return self._constant(value, in_grain)
        if value in self.values:
            return self.values[value]
        return build.subvector(value, self._first_lane(in_grain), self.lanes(value.type, in_grain))

    def _constant(self, whole: Constant, in_grain: int) -> Value:
        count, element = self.lanes(whole.type, in_grain), whole.type.element
        if isinstance(whole, Number):
            return Number(vector(count, element), whole.value)
        lanes = lanes_of(whole) or ()
        if isinstance(self._index, Number):
            return vector_of(lanes[self._first_lane(in_grain) :][:count])
        if lanes[count:] == lanes[:-count]:
            return vector_of(lanes[:count])
        values = lane_numbers(whole) if element.is_int else None
        steps = {
            Number(element, b - a)
            for a, b in zip(values or (), (values or ())[count:], strict=False)
        }
        if values and len(steps) == 1:
            growth = build.resize(self._index, element.bits) * steps.pop()
            return build.splat(growth, count) + numbers(element, values[:count])
        if element.bits == 1:
            as_bytes = self._constant(numbers(i8, values or ()), in_grain)
            return build.compare("ne", as_bytes, 0)
        table = build.load(whole.type, self._function.module.constant_table(whole), 128)
        return self._access(table, table.operands, in_grain)

    def _access(self, whole: Instruction, operands: list[Value], in_grain: int) -> Instruction:
        """A slice of a load or store, given its operands with the address still unchanged."""
        type_, writes = accessed_value(whole).type, whole.op in traits.WRITES
        size = self._step * in_grain * self._function.data_layout.lane_bits(type_) // 8
        operands = list(operands)
        # A constant step is taken last, so that the rows of one array share a register.
        base, distance = base_and_distance(pointer_of(whole))
        start = build.offset(self._operand(base, 0), self._index * size)
        operands[writes] = build.offset(start, distance)
        part = whole.remade(
            whole.type if writes else vector(self.lanes(type_, in_grain), type_.element), operands
        )
        part.align = alignment_at(whole.align, size)
        return part

    def _copy_member(self, inst: Instruction, grain: Period) -> None:
        if inst.op == "shufflevector":
            self.values[inst] = edit.place(self._shuffle(inst, grain), self.block, inst)
            return
        operands = list(map(self._operand, inst.operands, grain.operands))
        if inst.op in FOLDS:
            self.carried[inst] = edit.place(self._fold(inst, operands), self.block, inst)
            return
        copy: Instruction
        if traits.touches_memory(inst) and not pointer_of(inst).type.count:
            copy = self._access(inst, operands, _sliced(inst, grain)[0][1])
        else:
            count = self.lanes(inst.type, grain.result) if grain.result else 0
            copy = inst.remade(vector(count, inst.type.element) if count else inst.type, operands)
        self.values[inst] = edit.place(copy, self.block, inst)

    def _shuffle(self, inst: Instruction, grain: Period) -> Value:
        in_grain = dict(zip(inst.operands, grain.operands, strict=True))
        picks = picks_of(inst)[
            : self.lanes(inst.type, grain.result)
        ]  # every slice picks as the first does
        starts, sources, length = dict[Value, int](), [], 0
        for source in dict.fromkeys(pick[0] for pick in picks if pick):
            if in_grain[source]:
                sources.append(self._operand(source, in_grain[source]))
            elif source.op == portable.SPLAT:
                sources.append(build.splat(self._operand(source.operands[0], 0), 2))
            else:
                sources.append(vector_of((lanes_of(source) or ())[:1]))
            starts[source], length = length, length + sources[-1].type.count
        if not sources:
            return poison(vector(len(picks), inst.type.element))
        mask = (
            starts[pick[0]] + pick[1] * bool(in_grain[pick[0]]) if pick else -1 for pick in picks
        )
        return build.permute(sources, mask)

    def _fold(self, inst: Instruction, operands: list[Value]) -> Value:
        carried, lanes = self.carried[inst], operands[-1]
        if inst.op == portable.COUNT_TRUE:
            return carried + inst.remade(inst.type, operands)
        if inst.op == traits.COMPRESS_STORE:
            part = inst.remade(inst.type, [operands[0], carried, lanes])
            part.align = alignment_at(inst.align, operands[0].type.bits // 8 or 1)
            edit.place(part, self.block, inst)
            count = build.portable(portable.COUNT_TRUE, i32, lanes)
            return build.offset(carried, count, operands[0].type.element)
        if inst.op == portable.ACCUMULATE or traits.is_ordered(inst):
            return inst.remade(inst.type, [carried, *operands[1:]])
        if self._is_rest:
            return build.concat(carried, lanes)
        return Reducer(inst).combine(carried, lanes)
