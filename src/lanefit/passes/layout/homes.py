"""Gives a wide vector that is indexed at run time one home on the stack.

Inserts that follow each other, through phis too, update the home in place. The pass tracks which
value the home holds; a value that is needed after it was overwritten is copied out at its birth.
"""

from __future__ import annotations

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import Flow
from lanefit.analysis.groups import Partition
from lanefit.analysis.memory import access_of
from lanefit.ir import build, edit
from lanefit.ir.constants import lanes_of, number
from lanefit.ir.function import Function
from lanefit.ir.types import Type, ceil_power_of_two, is_power_of_two
from lanefit.ir.values import Block, Constant, Instruction, Number, Value
from lanefit.passes.layout.destinations import work_in_destinations
from lanefit.passes.layout.layout import Policy

_SELECTS_WORTH_A_HOME = 12  # an insert without a home is a compare and a select for each piece


def give_homes(function: Function, policy: Policy) -> None:
    homes = _IndexedVectors(function, policy)
    if homes.indexed:
        homes.run()
        remove_dead_code(function)
        work_in_destinations(function, homes.slots)


def safe_index(index: Value, count: int) -> Value:
    """An index that stays inside `count` lanes even when it is out of range or poison."""
    if index.op == "and" and (mask := number(index.operands[1])) is not None and mask < count:
        return build.resize(build.freeze(index.operands[0]), 32) & mask
    index = build.resize(build.freeze(index), 32)
    return index & count - 1 if is_power_of_two(count) else build.umin(index, count - 1)


def _is_indexed(inst: Instruction) -> bool:
    return inst.op in ("extractelement", "insertelement") and not isinstance(
        inst.operands[-1], Constant
    )


class _IndexedVectors:
    def __init__(self, function: Function, policy: Policy) -> None:
        self._function, self._policy, self._layout = function, policy, function.data_layout
        self.indexed = [
            inst
            for inst in function.instructions()
            if _is_indexed(inst) and self._pieces(inst.operands[0].type) > 1
        ]
        self._home_of: dict[Value, Value] = {}  # the members: values that live in a shared home
        self._tables: dict[Value, Value] = {}  # read-only homes of other values
        self._copies: dict[Value, Value] = {}
        self._after: dict[Value, list[Instruction]] = {}  # to be placed right after a definition
        self._holds: dict[Value, Value] = {}
        self._fresh_loads: list[Instruction] = []

    @property
    def slots(self) -> list[Value]:
        return list(dict.fromkeys(self._home_of.values()))

    def _pieces(self, type_: Type) -> int:
        """0 for lanes that have no address of their own."""
        bits = self._layout.lane_bits(type_)
        if not type_.count or bits != 8 * self._layout.size(type_.element):
            return 0
        lanes = self._policy.lanes_per_piece(bits) if self._policy.holds(type_) else 1
        return -(-type_.count // lanes)

    def _slot(self, type_: Type, *, carried: bool = False) -> Instruction:
        align = min(
            self._policy.target.register_bits // 8, ceil_power_of_two(self._layout.size(type_))
        )
        align = max(align, self._align(type_))
        return self._function.stack_slot(build.array_for(type_), align, carried=carried)

    def _find_members(self) -> None:
        users, partition = self._function.users(), Partition()
        members = dict.fromkeys(inst for inst in self.indexed if inst.op == "insertelement")
        work = list(members)
        while work:
            inst = work.pop()
            sources = inst.operands if inst.op == "phi" else inst.operands[:1]
            followers = [
                user
                for user in users.get(inst, ())
                if inst in user.operands[:1] or user.op == "phi"
            ]
            for other in (*sources, *followers):
                if not isinstance(other, Instruction):
                    continue
                if other.op == "insertelement" or (other.op == "phi" and edit.can_split_phi(other)):
                    partition.join(inst, other)
                    if other not in members:
                        members[other] = None
                        work.append(other)
        for web in partition.groups(members).values():
            phis = [inst for inst in web if inst.op == "phi"]
            edges = [source for phi in phis for source in set(phi.incoming)]
            if self._phis_disagree(phis, edges):
                web, phis = [inst for inst in web if inst.op != "phi"], []  # noqa: PLW2901
            selects = sum(map(_is_indexed, web)) * self._pieces(web[0].type)
            if phis or selects >= _SELECTS_WORTH_A_HOME:
                self._home_of |= dict.fromkeys(web, self._slot(web[0].type, carried=bool(phis)))

    @staticmethod
    def _phis_disagree(phis: list[Instruction], edges: list[Block]) -> bool:
        """Whether some block would have to leave two values in the home."""
        leaving = {pair for phi in phis for pair in zip(phi.incoming, phi.operands, strict=True)}
        return len(leaving) > len(set(edges)) or len({phi.block for phi in phis}) < len(phis)

    def run(self) -> None:
        self._find_members()
        flow, wanted = Flow(self._function), set(self.indexed)
        phis = {block: [p for p in block.phis() if p in self._home_of] for block in flow.order}
        at_exit: dict[Block, dict[Value, Value]] = {}
        for block in flow.order:
            first, *others = [at_exit.get(each, {}) for each in flow.predecessors[block]] or [{}]
            self._holds = {h: v for h, v in first.items() if all(o.get(h) is v for o in others)}
            self._holds |= {self._home_of[phi]: phi for phi in phis[block]}
            self._fresh_loads = []
            instructions, block.instructions = self._reads_first(block), []
            for inst in instructions:
                if inst is instructions[-1]:
                    self._leave(block, inst, phis)
                self._visit(inst, block, inst in wanted)
            at_exit[block] = self._holds
        edit.place_after(self._function, self._after)

    def _reads_first(self, block: Block) -> list[Instruction]:
        """Moves an extract before the insert that overwrites its vector, where its index allows."""
        position = {inst: 2 * n for n, inst in enumerate(block.instructions)}
        overwritten: dict[Value, int] = {}
        for inst in block.instructions:
            if inst.op == "insertelement":
                overwritten.setdefault(inst.operands[0], position[inst])
            elif inst.op == "extractelement" and (limit := overwritten.get(inst.operands[0])):
                index = inst.operands[1]
                if not isinstance(index, Instruction) or position.get(index, -1) < limit - 1:
                    position[inst] = limit - 1
        return sorted(block.instructions, key=position.__getitem__)

    def _leave(self, block: Block, jump: Instruction, phis: dict[Block, list[Instruction]]) -> None:
        for successor in jump.operands:
            for phi in phis[successor] if isinstance(successor, Block) else ():
                self._fill(self._home_of[phi], phi.value_from(block), block, jump)

    def _visit(self, inst: Instruction, block: Block, indexed: bool) -> None:
        if inst in self._home_of:
            if inst.op == "insertelement":
                source, scalar, index = inst.operands
                home = self._home_of[inst]
                self._fill(home, source, block, inst)
                address = self._lane_address(home, inst.type, index)
                edit.place(
                    build.store(scalar.resolved(), address, self._align(inst.type)), block, inst
                )
                self._holds[home] = inst
            block.append(inst)  # marks its place; dead code removal drops it
        elif inst.op == "extractelement" and (indexed or inst.operands[0] in self._home_of):
            source, index = inst.operands
            pointer, align = self._readable(source)
            address = self._lane_address(pointer, source.type, index)
            load = build.load(inst.type, address, min(align, self._align(source.type)))
            inst.replacement = edit.place(load, block, inst)
        else:
            if inst.op != "#dbg":
                inst.operands = [self._in_registers(each, inst, block) for each in inst.operands]
            self._track_loads(block.append(inst))
            if inst.callee and self._function.calls_setjmp:
                self._holds = {}  # by its second return, any later insert may have happened

    def _track_loads(self, inst: Instruction) -> None:
        if (access := access_of(inst, self._layout)) and access.writes:
            self._fresh_loads = [
                load
                for load in self._fresh_loads[-16:]
                if not access.overlaps(access_of(load, self._layout) or access)
            ]
        elif inst.op == "load" and inst.type.count:
            self._fresh_loads.append(inst)

    def _align(self, type_: Type) -> int:
        return self._layout.alignment(type_.element)

    def _lane_address(self, pointer: Value, type_: Type, index: Value) -> Value:
        if not isinstance(index, Number):
            index = safe_index(index.resolved(), type_.count)
        return build.offset(pointer, build.resize(index, 32), type_.element)

    def _fill(self, home: Value, value: Value, block: Block, origin: Instruction) -> None:
        if self._holds.get(home) is not value:
            assert isinstance(home, Instruction)
            edit.place(build.store(self._copy(value), home, home.align), block, origin)
            self._holds[home] = value

    def _in_registers(self, value: Value, user: Instruction, block: Block) -> Value:
        home = self._home_of.get(value)
        if isinstance(home, Instruction) and self._holds.get(home) is value and user.op != "phi":
            return edit.place(build.load(value.type, home, home.align), block, user)
        return self._copy(value)

    def _copy(self, value: Value) -> Value:
        """The value as it was made, whatever has happened to its home since."""
        if not isinstance(home := self._home_of.get(value), Instruction):
            return value
        if value not in self._copies:
            self._copies[value] = copy = build.load(value.type, home, home.align)
            copy.block = value.block
            self._after.setdefault(value, []).append(copy)
        return self._copies[value]

    def _readable(self, value: Value) -> tuple[Value, int]:
        """An address at which the value can be read now, and its alignment."""
        if (home := self._home_of.get(value)) and self._holds.get(home) is value:
            return home, self._align(value.type)
        if isinstance(value, Instruction) and value in self._fresh_loads[-16:]:
            return value.operands[0], value.align
        if value not in self._tables:
            if isinstance(value, Constant) and lanes_of(value):
                self._tables[value] = self._function.module.constant_table(value)
            else:
                self._tables[value] = slot = self._slot(value.type)
                fill = build.store(self._copy(value), slot, slot.align)
                self._after.setdefault(value if value.block else slot, []).append(fill)
        return self._tables[value], self._align(value.type)
