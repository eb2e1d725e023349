"""Orders each block so that one piece is finished before the next is begun.

Fitting emits an operation on all pieces before the next operation, which keeps every piece alive.
Here each effect stays in its order and pulls in what it needs, depth first.
"""

from lanefit.analysis.memory import Access, access_of
from lanefit.intrinsics import traits
from lanefit.ir import edit
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Value

_MOST_WAITING_LOADS = 512


def schedule(function: Function) -> None:
    users = function.users()
    for block in function.blocks:
        if sum(bool(inst.type.count) for inst in block.instructions) > 8:
            _Scheduler(function, block, users).run()


class _Scheduler:
    def __init__(
        self, function: Function, block: Block, users: dict[Value, list[Instruction]]
    ) -> None:
        self._layout, self._block, self._users = function.data_layout, block, users
        self._waiting: dict[Value, None] = {}
        self._loads: dict[frozenset[Value], dict[Instruction, Access]] = {}  # by what they read
        self._objects: dict[Instruction, frozenset[Value]] = {}
        self._records: dict[Value, list[Instruction]] = {}
        self._depth: dict[Value, int] = {}

    def run(self) -> None:
        block = self._block
        fixed = edit.first_free_position(block)
        instructions = block.instructions[fixed:]
        del block.instructions[fixed:]
        last = len(instructions) - 1
        if last and "musttail" in "".join(instructions[last - 1].template or ()):
            last -= 1
        for position, inst in enumerate(instructions):
            if position == last:
                self._place_the_rest()
            if inst.op == "#dbg":
                self._record(inst)
            elif position < last and (traits.is_pure(inst) or inst.op == "load"):
                self._defer(inst)
            else:
                self._before_write(inst)
                self._place(inst)

    def _defer(self, inst: Instruction) -> None:
        self._waiting[inst] = None
        self._depth[inst] = 1 + max((self._depth.get(each, 0) for each in inst.operands), default=0)
        if access := access_of(inst, self._layout):
            self._loads.setdefault(access.objects, {})[inst] = access
            self._objects[inst] = access.objects

    def _record(self, record: Instruction) -> None:
        """A debug record follows its value."""
        if described := next(
            (each for each in record.operands if each.resolved() in self._waiting), None
        ):
            self._records.setdefault(described.resolved(), []).append(record)
        else:
            self._block.append(record)

    def _before_write(self, inst: Instruction) -> None:
        if not (traits.may_write(inst) and (write := access_of(inst, self._layout))):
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
            if any(
                user.block is not self._block or user.op == "phi"
                for user in self._users.get(inst, ())
            ):
                self._pull(inst)
        for inst in list(self._waiting):
            self._pull(inst)

    def _place(self, inst: Instruction) -> None:
        for operand in inst.operands:
            self._pull(operand)
        self._block.append(inst)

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
                del self._waiting[inst]
                self._block.instructions += [inst, *self._records.get(inst, ())]
                if inst.op == "load":
                    self._forget(inst)

    def _forget(self, load: Instruction) -> None:
        objects = self._objects.pop(load)
        del self._loads[objects][load]
        if not self._loads[objects]:
            del self._loads[objects]
