"""Chooses layouts a web at a time.

A web is the values that lane-wise operations and phis connect. All its values of one lane width
share a layout, so phis agree and lanes move only where the web begins and ends.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from lanefit.analysis.groups import Partition
from lanefit.analysis.memory import address_of
from lanefit.ir import portable, traits
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.types import Type, ceil_power_of_two, i1
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.passes.layout.channels import by_channel, find_structures
from lanefit.passes.layout.layout import Layout, Order, Policy, scalars
from lanefit.passes.layout.members import ALIGNED, NARROWING, lane_operands, takes_in_order
from lanefit.passes.layout.runs import Crossings


@dataclass
class _Web:
    narrow_bits: int = 0  # 0 where each width is laid out by itself
    order: Order = Order.NATURAL
    is_plain: bool = False  # a short odd vector is padded, and not two ends that overlap
    run: int = 0  # the narrow lanes are dealt between the blocks in such runs; 0 if in order
    deals_words: bool = False  # whatever the order, 64-bit lanes are the even words, then the odd


def vector_types(inst: Value) -> list[Type]:
    """The fixed vectors among an instruction's operands and results."""
    types = [each.type for each in inst.operands if each.type.count]
    return [*types, *inst.type.vectors()]


def _takes_any_layout(value: Value) -> bool:
    return isinstance(value, Constant) or value.op in (portable.SPLAT, "load")


def _is_cheapest_in_plain_order(inst: Instruction) -> bool:
    """Lanes that move among themselves are, and so is the start of a longer load."""
    if inst.op != "shufflevector":
        return False
    is_start = inst.indices == tuple(range(inst.type.count))
    is_padded = is_start and inst.operands[0].type.count == ceil_power_of_two(inst.type.count)
    return is_padded or not all(map(_takes_any_layout, inst.operands))


class Layouts:
    def __init__(self, function: Function, policy: Policy) -> None:
        self.policy, self._function = policy, function
        self._lane_bits = function.data_layout.lane_bits
        self._partition, self._masks = Partition(), Partition()
        members = [inst for inst in function.instructions() if vector_types(inst)]
        for inst in members:
            for operand in lane_operands(inst):
                if not _takes_any_layout(operand):
                    self._partition.join(inst, operand)
        self._mask_bits = self._choose_mask_widths(members)
        self._users = function.users()
        self._structures = find_structures(members, policy)
        self._webs = {
            leader: self._choose(web) for leader, web in self._partition.groups(members).items()
        }

    def of(self, value: Value) -> Layout:
        """The layout that a value, or an operation on lanes, is computed in."""
        types = vector_types(value) if isinstance(value, Instruction) else [value.type]
        if not (isinstance(value, Instruction) and lane_operands(value)):
            types = list(value.type.vectors())
        elif value.op == portable.LOOKUP:
            types = [value.type, value.operands[0].type]
        if not all(map(self.policy.holds, types)):
            return scalars(types[0].count)
        widths = [self._lane_bits(type_) for type_ in types if type_.element is not i1]
        return self.at(value, types[0].count, max(widths) if widths else self.mask_bits(value))

    def at(self, value: Value, count: int, bits: int) -> Layout:
        """The layout of the value's web for lanes of this width."""
        if structures := self._structures.get(value):
            lanes = min(structures, self.policy.lanes_per_piece(bits))
            return by_channel(count, structures, lanes, bits)
        web = self._webs.get(self._partition.leader(value))
        if web and web.deals_words and bits == 64:
            return self.policy.split(self.at(value, count, 32), Order.DEALT)
        if web and web.narrow_bits:
            return self.policy.widened(count, web.narrow_bits, bits, web.order, web.run)
        if web and web.is_plain and count < self.policy.lanes_per_piece(bits):
            return self.policy.plain(count, bits)
        return self.policy.natural(count, bits)

    def is_by_channel(self, value: Value) -> bool:
        return value in self._structures

    def order(self, value: Value) -> Order:
        if self.is_by_channel(value):
            return Order.NATURAL
        web = self._webs.get(self._partition.leader(value), _Web())
        return Order.DEALT if web.deals_words and value.type.bits == 64 else web.order

    def mask_bits(self, mask: Value) -> int:
        """The width of the lanes that a mask is kept in, or that its register stands for."""
        return self._mask_bits.get(self._masks.leader(mask), 8)

    def _choose_mask_widths(self, members: list[Instruction]) -> dict[Value, int]:
        """Masks that are combined get one width: the commonest among their makers and users."""
        for inst in members:
            for operand in inst.operands:
                if inst.type.element is i1 is operand.type.element and not _takes_any_layout(
                    operand
                ):
                    self._masks.join(inst, operand)
        votes: dict[Value, Counter[int]] = {}
        for inst in members:
            if inst.op == "bitcast" and inst.type.element is i1:  # bits suit every width
                continue
            if widths := [self._lane_bits(t) for t in vector_types(inst) if t.element is not i1]:
                for mask in (inst, *inst.operands):
                    if mask.type.count and mask.type.element is i1:
                        votes.setdefault(self._masks.leader(mask), Counter())[max(widths)] += 1
        legal = (8, 16, 32, 64)
        return {mask: max(legal, key=count.__getitem__) for mask, count in votes.items()}

    def _widths(self, inst: Instruction) -> set[int]:
        values = (inst, *(inst.operands[:1] if inst.op == portable.LOOKUP else inst.operands))
        return {
            self.mask_bits(each) if each.type.element is i1 else self._lane_bits(each.type)
            for each in values
            if each.type.count and (each is inst or lane_operands(inst))
        }

    def _choose(self, web: list[Instruction]) -> _Web:
        if not all(self.policy.holds(type_) for inst in web for type_ in vector_types(inst)):
            return _Web()
        widths = {inst: self._widths(inst) for inst in web}
        resizing = [inst for inst in web if len(widths[inst]) > 1]
        is_free = all(x.op in traits.RESIZING and i1 not in _elements(x) for x in resizing)
        if deals_words := is_free and self._multiplies_words(web, resizing):
            widths = {inst: {min(32, bits) for bits in widths[inst]} for inst in web}
            resizing = [inst for inst in resizing if len(widths[inst]) > 1]
        every_width = set().union(*widths.values())
        narrow = min(every_width, default=8)
        order = self._order(web, resizing, narrow) if is_free and resizing else Order.NATURAL
        may_deal = is_free and not deals_words
        order, run = self._in_runs(web, order, narrow) if may_deal else (order, 0)
        if len(every_width) < 2 and not run:
            is_plain = any(map(_is_cheapest_in_plain_order, web))
            return _Web(is_plain=is_plain, deals_words=deals_words)
        narrows = any(self._lane_bits(inst.type) < max(widths[inst]) for inst in resizing)
        narrow = narrow if narrows or order is not Order.NATURAL else 0
        return _Web(narrow, order, run=run, deals_words=deals_words)

    def _in_runs(self, web: list[Instruction], order: Order, narrow: int) -> tuple[Order, int]:
        """Only a register of two blocks has runs to deal between them."""
        target = self.policy.target
        if target.register_bits != 2 * target.shuffles.block_bits or order is Order.DEALT:
            return order, 0
        return Crossings(web, self._users, target).best(order, narrow)

    def _multiplies_words(self, web: list[Instruction], resizing: list[Instruction]) -> bool:
        """Long products are made of even words as they lie. No long lane may need its place."""
        target = self.policy.target
        factors = (x for x in resizing if x.op in ("zext", "sext") and x.type.bits == 64)
        return (
            bool(target.shuffles.block_bits)
            and any(
                x.operands[0].type.bits == 32
                and target.registers_for(x.type) > 1
                and {user.op for user in self._users.get(x, ())} == {"mul"}
                for x in factors
            )
            and not any(self._crossings(inst, 32) for inst in web)
        )

    def _order(self, web: list[Instruction], resizing: list[Instruction], narrow: int) -> Order:
        crossings = sum(self._crossings(inst, narrow) for inst in web)
        if self.policy.deals(web, resizing, crossings):
            return Order.DEALT
        return self.policy.preferred_order(*self._gains(resizing, crossings))

    def _crossings(self, inst: Instruction, narrow: int) -> int:
        """How often wide lanes enter or leave the web here, where they must be in order."""

        def is_wide(value: Value) -> bool:
            bits = (
                self.mask_bits(value) if value.type.element is i1 else self._lane_bits(value.type)
            )
            return bool(value.type.count) and bits > narrow

        if inst.op in ALIGNED and inst.op != "phi":
            return any(map(is_wide, (inst, *inst.operands)))
        loads = sum(each.op == "load" and is_wide(each) for each in lane_operands(inst))
        if not is_wide(inst):
            return loads
        leaves = any(map(takes_in_order, self._users.get(inst, ())))
        return loads + (not lane_operands(inst)) + leaves

    def _gains(self, resizing: list[Instruction], crossings: int) -> tuple[int, int]:
        ops = Counter(inst.op for inst in resizing)
        pairs = [
            (inst.operands[n], inst.operands[n + 2])
            for inst in resizing
            if inst.op == portable.DOT
            for n in range(0, len(inst.operands) - 2, 4)
        ]
        narrowings = sum(ops[op] for op in NARROWING)
        dealt = 2 * sum(1 if self._are_neighbours(*pair) else -1 for pair in pairs) - narrowings
        dealt += 2 * sum(map(self._is_moved_up, resizing))
        blocks = narrowings + 2 * len(pairs) - ops["sext"]
        if pairs and not self.policy.target.packs_to_truncate:  # any order takes one permute
            blocks = 0
        return dealt - 2 * crossings, blocks - 2 * crossings

    def _is_moved_up(self, inst: Instruction) -> bool:
        """Lanes that go to the upper half, as bfloats do, are half there already in dealt order."""
        users = self._users.get(inst, []) if inst.op == "zext" else []
        is_shift = len(users) == 1 and users[0].op == "shl" and self.policy.target.extending_loads
        return is_shift and number(users[0].operands[1]) == inst.operands[0].type.bits

    def _are_neighbours(self, first: Value, second: Value) -> bool:
        """Whether two loads are one lane apart: in dealt order, their pairs are a plain load."""
        if not first.op == second.op == "load":
            return False
        layout = self._function.data_layout
        one, other = (address_of(each.operands[0], layout) for each in (first, second))
        return one.distance_to(other) == first.type.bits // 8


def _elements(inst: Instruction) -> list[Type]:
    return [type_.element for type_ in vector_types(inst)]
