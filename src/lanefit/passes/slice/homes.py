"""Where a slice loop finds the vectors that it does not compute itself."""

from __future__ import annotations

from lanefit.analysis.dependence import Writes
from lanefit.analysis.memory import access_of, accessed_value, address_of, pointer_of
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Instruction, Value
from lanefit.passes.slice.grains import Cluster
from lanefit.targets.target import Target


def same_pace(one: Instruction, other: Instruction, cluster: Cluster, function: Function) -> bool:
    """Whether two accesses move through memory by the same number of bytes a slice."""

    def bits(inst: Instruction) -> int:
        lanes = cluster.grain[inst].result or cluster.grain[inst].operands[0]
        return lanes * function.data_layout.lane_bits(accessed_value(inst).type)

    return bits(one) == bits(other)


def in_step(one: Instruction, other: Instruction, cluster: Cluster, function: Function) -> bool:
    """Whether each slice of one access touches only what the same slice of the other does."""
    if any(
        pointer_of(each).type.count or each.op == traits.COMPRESS_STORE for each in (one, other)
    ):
        return False
    first, second = (address_of(pointer_of(each), function.data_layout) for each in (one, other))
    return first.distance_to(second) == 0 and same_pace(one, other, cluster, function)


class Homes:
    """A value's home is written once, right after the value is made."""

    def __init__(self, function: Function, target: Target) -> None:
        self._function, self._target = function, target
        self._users = function.users()
        self._slots: dict[Value, Instruction] = {}
        self._stores: set[Instruction] = set()
        self._unfilled: list[Value] = []
        before_return = (inst for inst in function.instructions() if inst.op != "ret")
        self._writes = Writes(before_return, function.data_layout)

    def use_count(self, value: Value) -> int:
        return len(self._users.get(value, ()))

    def slot(self, type_: Type, *, carried: bool = False) -> Instruction:
        align = self._target.register_bits // 8
        return self._function.stack_slot(build.array_for(type_), align, carried=carried)

    def has(self, value: Value) -> bool:
        return value in self._slots

    def reads_in_place(self, value: Value) -> bool:
        """A load of memory that the function never writes needs no copy."""
        if not isinstance(value, Instruction) or value.op != "load":
            return False
        access = access_of(value, self._function.data_layout)
        return access is not None and not self._writes.may_change(access)

    def store(self, value: Value) -> Instruction:
        """The store that gives a value its home; the caller places it."""
        self._slots[value] = slot = self.slot(value.type)
        store = build.store(value, slot, slot.align)
        self._stores.add(store)
        return store

    def is_store(self, inst: Instruction) -> bool:
        return inst in self._stores

    def load(self, value: Value) -> Instruction:
        """A detached load of the whole value. One that no loop stores is stored by `finish`."""
        if not self.has(value) and self.reads_in_place(value):
            assert isinstance(value, Instruction)
            return value.remade(value.type, [value.operands[0].resolved()])
        if not self.has(value):
            self._slots[value] = self.slot(value.type)
            self._unfilled.append(value)
        slot = self._slots[value]
        return build.load(value.type, slot, slot.align)

    def finish(self) -> None:
        fills: dict[Value, list[Instruction]] = {}
        for value in self._unfilled:
            slot, made = self._slots[value], value.resolved()
            fills.setdefault(made if made.block else slot, []).append(
                build.store(made, slot, slot.align)
            )
        edit.place_after(self._function, fills)
