"""Chooses the lane width of each integer operation in a function.

1. From users to operands: the narrowest lanes that each operation's range and demanded bits allow.
2. From operands to users: nothing is narrower than its operands, so nothing has to be truncated.
3. A region does go narrower, where the registers that it saves outweigh the conversions around it.
4. From users to operands again, since a user that stayed wide may demand more bits.
"""

from collections.abc import Iterator
from functools import cached_property

from lanefit.analysis import widths
from lanefit.analysis.flow import reverse_post_order
from lanefit.analysis.groups import Partition
from lanefit.analysis.widths import CASTS, NARROWABLE, Form, written_bits
from lanefit.ir import edit, opcodes, portable
from lanefit.ir.function import Function
from lanefit.ir.types import i1, integer
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.targets.target import Target

# Costs are in instructions for one narrow register, which holds the lanes of two wide ones.
_CONVERSION = 2  # two extensions, or a pack and what it needs beforehand
_SLOW_OPERATION = 4  # most targets make an i64 product from three others, and a quotient from more
_MOST_READERS = 32  # a conversion that more operations share costs each of them next to nothing
_SLOW_ON_BYTES = ("mul", "shl", "ashr")  # most targets do these in i16 lanes


class LaneWidths:
    def __init__(self, function: Function, target: Target) -> None:
        self._widths = [bits for bits in widths.WIDTHS if target.holds(integer(bits))]
        self._instructions = [
            inst
            for block in reverse_post_order(function)
            for inst in block.instructions
            if inst.op != "#dbg"
        ]
        # For each operation and cast that may change, its data operands with their positions.
        self._data: dict[Value, list[tuple[int, Value]]] = {
            inst: [(n, inst.operands[n]) for n in widths.data_positions(inst)]
            for inst in self._instructions
            if _may_change(inst)
        }
        self._nodes = [inst for inst in self._instructions if inst in self._data]
        self._fixed = self._operands_of_others()
        self._bits: dict[Value, int] = {}  # 0 for a value that is as cheap in any lanes
        self._wanted: dict[Value, int] = {}  # the widest lanes that a user takes the value in
        self.demanded: dict[Value, int] = {}
        self.forms: dict[Value, Form] = {}  # of the operations that become narrower

        self._follow_users(is_final=False)
        if self.forms:
            narrowest = self.forms
            self._follow_operands(narrowest)
            for bits in reversed(self._widths):
                self._narrow_regions(narrowest, bits)
            self._follow_users(is_final=True)

    def may_be_inexact(self, value: Value) -> bool:
        """Whether bits that nobody demands may differ once the forms are applied."""
        return value in self._data and self.demanded.get(value, 0) < value.type.bits

    def _operands_of_others(self) -> set[Value]:
        """The values that something reads whole, in the lanes that they are written in."""
        fixed: set[Value] = set()
        for inst in self._instructions:
            data = dict(self._data.get(inst, ()))
            fixed.update(each for n, each in enumerate(inst.operands) if n not in data)
        return fixed

    def _follow_users(self, *, is_final: bool) -> None:
        self.forms = {}
        self.demanded = {inst: inst.type.bits for inst in self._nodes if inst in self._fixed}
        self.demanded |= {inst: 1 for inst in self._nodes if inst.op == "icmp"}
        self._wanted = dict(self.demanded)
        waiting = dict.fromkeys(self._nodes)
        while waiting:
            inst, _ = waiting.popitem()
            if inst not in self.demanded:
                continue
            for operand, bits, demand in self._needs(inst, is_final):
                if not (isinstance(operand, Instruction) and operand in self._data):
                    continue
                demanded, wanted = self.demanded.get(operand, 0), self._wanted.get(operand, 0)
                if demand > demanded or bits > wanted:
                    self.demanded[operand] = max(demand, demanded)
                    self._wanted[operand] = max(bits, wanted)
                    waiting.setdefault(operand)

    def _needs(self, inst: Instruction, is_final: bool) -> Iterator[tuple[Value, int, int]]:
        """Settles an operation's form. Gives each data operand, its lanes and its demand."""
        demanded = self.demanded[inst]
        if inst.op in CASTS:
            (x,) = inst.operands
            yield x, min(self._wanted[inst], x.type.bits), min(demanded, x.type.bits)
            return
        bits, floor = written_bits(inst), self._floor(inst) if is_final else 0
        self.forms.pop(inst, None)
        for narrow in self._widths:
            if floor <= narrow < bits and (form := widths.form_in(inst, narrow, demanded)):
                self.forms[inst], bits = form, narrow
                break
        if inst.op == "phi":  # whole bytes, so that a loop is gone round only a few times
            demanded += -demanded % 8
        for position, operand in self._data[inst]:
            yield operand, bits, widths.demand_on(inst, position, bits, demanded)

    def _floor(self, inst: Instruction) -> int:
        """Some operations gain nothing from lanes that their users would extend at once."""
        bits, wanted = self._bits.get(inst, written_bits(inst)), self._wanted[inst]
        if not bits or (inst.op == "shufflevector" and _adds_lanes(inst)):
            return max(bits, wanted)
        return 16 if bits == 8 < wanted and inst.op in _SLOW_ON_BYTES else bits

    def _follow_operands(self, narrowest: dict[Value, Form]) -> None:
        """A loop is entered once, so its phis follow only what comes round."""
        position: dict[Value, int] = {inst: n for n, inst in enumerate(self._nodes)}
        self._bits = dict.fromkeys(self._nodes, 0)
        is_settled = False
        while not is_settled:
            is_settled, has_loops = True, False
            for inst in self._nodes:
                operands = [operand for _, operand in self._data[inst]]
                if inst.op == "phi":
                    later = [each for each in operands if position.get(each, -1) > position[inst]]
                    operands, has_loops = later or operands, has_loops or bool(later)
                bits = min(max(map(self._available, operands)), written_bits(inst))
                if inst.op not in CASTS and inst not in narrowest:
                    bits = written_bits(inst)
                elif inst.op not in CASTS and bits:
                    bits = max(bits, narrowest[inst].bits)
                if bits > self._bits[inst]:
                    self._bits[inst], is_settled = bits, False
            is_settled |= not has_loops

    def _available(self, value: Value) -> int:
        """The lanes that a value is computed in. A mask has those of its compare."""
        if isinstance(value, Constant) or value.op == portable.SPLAT or not value.type.count:
            return 0
        if value.type.element is not i1:
            return self._bits.get(value, value.type.bits)
        if compare := widths.compare_behind(value):
            return self._bits.get(compare, compare.operands[0].type.bits)
        return widths.WIDTHS[-1]

    def _narrow_regions(self, narrowest: dict[Value, Form], bits: int) -> None:
        """Takes connected operations down to `bits`, if that is clearly cheaper."""
        candidates = [
            inst
            for inst in self._nodes
            if inst in narrowest and narrowest[inst].bits <= bits < self._bits[inst]
        ]
        if not candidates:
            return
        members, regions = set[Value](candidates), Partition()
        for inst in candidates:
            for _, operand in self._data[inst]:
                if (source := self._source(operand)) in members:
                    regions.join(inst, source)
        for region in regions.groups(candidates).values():
            sources = {self._source(each) for inst in region for _, each in self._data[inst]}
            border = sources.union(region)
            before = self._conversions(border, bits, set())
            after = self._conversions(border, bits, set(region))
            # Narrowing in two places can cost one conversion more than doing it in one.
            if sum(_saving(inst, bits) for inst in region) > _CONVERSION * (after - before + 1):
                self._bits |= dict.fromkeys(region, bits)

    def _source(self, value: Value) -> Value:
        while value.op in CASTS and value in self._data:
            value = value.operands[0]
        return value

    @cached_property
    def _readers(self) -> dict[Value, list[Value]]:
        """The operations that read each value, through any casts."""
        readers: dict[Value, list[Value]] = {}
        for inst in self._nodes:
            if inst.op not in CASTS:
                for _, operand in self._data[inst]:
                    readers.setdefault(self._source(operand), []).append(inst)
        return readers

    @cached_property
    def _fixed_widths(self) -> dict[Value, set[int]]:
        """The lanes in which other instructions read each value, through any casts."""
        found: dict[Value, set[int]] = {}
        for value in self._fixed:
            found.setdefault(self._source(value), set()).add(value.type.bits)
        return found

    def _conversions(self, values: set[Value], bits: int, narrowed: set[Value]) -> int:
        """How many of the values are needed both in lanes wider than `bits` and in others."""
        count = 0
        for value in values:
            if value.op == "icmp" or not (own := self._available(value)):
                continue
            if len(self._readers.get(value, ())) > _MOST_READERS:
                continue
            lanes = [bits if value in narrowed else own, *self._fixed_widths.get(value, ())]
            for reader in self._readers.get(value, ()):
                lanes.append(bits if reader in narrowed else self._bits[reader])
            count += min(lanes) <= bits < max(lanes)
        return count


def _may_change(inst: Instruction) -> bool:
    if not inst.type.count or not inst.type.is_int:
        return False
    if inst.op in CASTS:
        return inst.type.element is not i1
    if inst.op == "phi" and not edit.can_split_phi(inst):
        return False
    is_on_pointers = inst.op == "icmp" and not inst.operands[0].type.is_int
    return inst.op in NARROWABLE and written_bits(inst) > 8 and not is_on_pointers


def _adds_lanes(shuffle: Instruction) -> bool:
    sources = [each for each in shuffle.operands if not isinstance(each, Constant)]
    return shuffle.type.count > sum(each.type.count for each in sources)


def _saving(inst: Instruction, bits: int) -> int:
    if bits == 8 and inst.op in _SLOW_ON_BYTES:
        return 0
    is_slow = inst.op in opcodes.DIVISIONS or (inst.op == "mul" and bits == 32)
    return _SLOW_OPERATION if is_slow else 1
