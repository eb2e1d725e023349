"""Orders each block so that its pieces stay in registers.

Fitting emits an operation on all pieces before the next operation. That keeps many chains in
flight, which hides latency, but also keeps every piece alive. Two orders are tried. In the first,
an operation waits only while it would take a register and free none. In the second, everything
waits until an effect needs it, so one piece is finished before the next is begun.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from lanefit.analysis.cost import depths
from lanefit.analysis.flow import Flow
from lanefit.analysis.memory import Access, access_of
from lanefit.ir import build, edit, opcodes, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.early_stores import with_early_stores
from lanefit.passes.reloads import spill_traffic, with_reloads
from lanefit.targets.target import Target

_MOST_WAITING_LOADS = 512
_LEAST_EXCESS = 4  # with fewer constants over, llvm-mca shows no gain from loading them
# Registers. With fused chains, llvm-mca puts so many spills below the cost of one chain at a time.
_MOST_SPILLED = 6
_ARITHMETIC = ("fadd", "fsub", "fmul", "llvm.fma", "llvm.fmuladd")  # LLVM needs to see the others'
Accesses = dict[Instruction, Access | None]
Users = dict[Value, list[Instruction]]


def schedule(function: Function, target: Target) -> None:
    users = function.users()
    is_little_endian = not function.data_layout.big_endian
    looping = {block for loop in Flow(function).loops for block in loop.blocks if is_little_endian}
    for block in function.blocks:
        if sum(map(_may_be_a_piece, block.instructions)) <= 8:
            continue
        accesses = {inst: access_of(inst, function.data_layout) for inst in block.instructions}
        order = _Scheduler(accesses, block, users, keeps_breadth=True).run()
        room = target.registers - 2 - _most_alive(order, block, users)
        may_load = block in looping and target.parallel_chains > 1 and target.timings
        least_room = -_MOST_SPILLED if any(inst.op == "llvm.fma" for inst in order) else 0
        if may_load and room >= least_room and (loaded := _constants_to_load(order, room)):
            order = _with_loads(order, loaded, function)
        elif room < 0:
            deep = _Scheduler(accesses, block, users, keeps_breadth=False).run()
            order = min(order, deep, key=partial(spill_traffic, registers=target.registers - 2))
            if target.timings:
                order = with_reloads(order, accesses, target.registers - 2)
        if target.timings:
            order = with_early_stores(order, accesses)
        block.instructions[edit.first_free_position(block) :] = order


def _may_be_a_piece(inst: Instruction) -> bool:
    return bool(inst.type.count) or inst.op in opcodes.DIVISIONS


def _constants_to_load(order: list[Instruction], room: int) -> set[Value]:
    """A loop's constants are loaded just before their uses, if there are far too many to keep.

    LLVM would hoist them all, and then save registers by finishing one chain before it starts the
    next. That waits on each latency, and loads each constant again for each chain.
    """
    uses = Counter(
        each
        for inst in order
        if inst.op in _ARITHMETIC
        for each in inst.operands
        if isinstance(each, Number) and each.type.count and each.value
    )
    room = max(room, 0)
    if len(uses) < room + _LEAST_EXCESS:
        return set()
    return {each for each, count in uses.most_common()[room:] if count > 1}


def _with_loads(
    order: list[Instruction], waiting: set[Value], function: Function
) -> list[Instruction]:
    loads: dict[Value, Instruction] = {}
    result = []
    for inst in order:
        for position, each in enumerate(inst.operands if inst.op in _ARITHMETIC else ()):
            if each in waiting and each not in loads:
                assert isinstance(each, Number)
                table = function.module.constant_table(each, opaque=True)
                load = loads[each] = build.load(each.type, table, 16)
                load.block = inst.block
                edit.inherit_location(load, inst)
                result.append(load)
            inst.operands[position] = loads.get(each, each)
        result.append(inst)
    return result


def _outlives(value: Value, block: Block, users: Users) -> bool:
    return any(user.block is not block or user.op == "phi" for user in users.get(value, ()))


def _most_alive(order: Sequence[Instruction], block: Block, users: Users) -> int:
    alive = {inst for inst in order if inst.type.count and _outlives(inst, block, users)}
    most = 0
    for inst in reversed(order):
        if inst.op != "#dbg":
            alive.discard(inst)
            alive.update(x for x in inst.operands if isinstance(x, Instruction) and x.type.count)
            most = max(most, len(alive))
    return most


class _Scheduler:
    def __init__(
        self, accesses: Accesses, block: Block, users: Users, *, keeps_breadth: bool
    ) -> None:
        self._accesses, self._block, self._users = accesses, block, users
        self._keeps_breadth = keeps_breadth
        self._instructions = block.instructions[edit.first_free_position(block) :]
        self._order: list[Instruction] = []
        self._waiting: dict[Value, None] = {}
        self._loads: dict[frozenset[Value], dict[Instruction, Access]] = {}  # by what they read
        self._objects: dict[Instruction, frozenset[Value]] = {}
        self._records: dict[Value, list[Instruction]] = {}
        self._depth = depths(self._instructions)
        self._placed_uses: Counter[Value] = Counter()
        self._placed: set[Value] = set()

    def run(self) -> list[Instruction]:
        instructions = self._instructions
        last = len(instructions) - 1
        if last and "musttail" in "".join(instructions[last - 1].template or ()):
            last -= 1
        for position, inst in enumerate(instructions):
            if position == last:
                self._place_the_rest()
            if inst.op == "#dbg":
                self._record(inst)
                continue
            self._waiting[inst] = None
            if (access := self._accesses[inst]) and not access.writes:
                self._loads.setdefault(access.objects, {})[inst] = access
                self._objects[inst] = access.objects
            elif position >= last or not traits.is_pure(inst):
                self._before_write(inst)
                self._pull(inst)
            elif self._keeps_breadth and any(
                self._ends_life_of(each, inst) for each in inst.operands
            ):
                self._pull(inst)
        return self._order

    def _ends_life_of(self, value: Value, inst: Instruction) -> bool:
        """Whether `inst` is the last user of a vector that is not just a load to be."""
        is_made = value in self._placed or value.op not in ("", "load")
        return (
            bool(value.type.count and inst.type.count)
            and is_made
            and self._users[value][-1] is inst
        )

    def _record(self, record: Instruction) -> None:
        """A debug record follows its value."""
        described = (each.resolved() for each in record.operands)
        if waiting := next((each for each in described if each in self._waiting), None):
            self._records.setdefault(waiting, []).append(record)
        else:
            self._order.append(record)

    def _before_write(self, inst: Instruction) -> None:
        if not (write := self._accesses[inst]):
            return
        for operand in inst.operands:
            self._pull(operand)
        for objects, loads in list(self._loads.items()):
            if write.overlaps(Access(False, objects)):
                everything = len(loads) > _MOST_WAITING_LOADS
                for load in [
                    each for each, access in loads.items() if everything or write.overlaps(access)
                ]:
                    self._pull(load)

    def _place_the_rest(self) -> None:
        """What only later blocks use, in the order in which it was made."""
        for inst in list(self._waiting):
            if _outlives(inst, self._block, self._users):
                self._pull(inst)
        for inst in list(self._waiting):
            self._pull(inst)

    def _pull(self, root: Value) -> None:
        stack = [root]
        while stack:
            inst = stack[-1]
            if inst not in self._waiting:
                stack.pop()
            elif needed := [each for each in inst.operands if each in self._waiting]:
                needed.sort(key=self._depth.__getitem__, reverse=True)
                stack += reversed(needed)  # the deepest goes first
            else:
                assert isinstance(inst, Instruction)
                self._place(inst)
                stack += self._now_freeing(inst)

    def _place(self, inst: Instruction) -> None:
        del self._waiting[inst]
        self._order += [inst, *self._records.get(inst, ())]
        self._placed.add(inst)
        self._placed_uses.update(inst.operands)
        if (objects := self._objects.pop(inst, None)) is not None:
            del self._loads[objects][inst]
            if not self._loads[objects]:
                del self._loads[objects]

    def _now_freeing(self, placed: Instruction) -> list[Value]:
        """Waiting operations that are ready, and are all that keeps some vector alive."""
        found: list[Value] = []
        for value in (*placed.operands, *([] if self._keeps_breadth else [placed])):
            users = self._users.get(value, ())
            if (
                value.type.count
                and value in self._placed
                and len(users) - self._placed_uses[value] <= 2
            ):
                left = {user for user in users if user not in self._placed}
                found += (user for user in left if len(left) == 1 and self._is_ready(user))
        return found

    def _is_ready(self, inst: Instruction) -> bool:
        return (
            inst in self._waiting
            and traits.is_pure(inst)
            and not any(each in self._waiting for each in inst.operands)
        )
