"""Deals the lanes of a web between the two blocks of a register, in runs that suit its memory.

The order of a web's lanes is free as long as all its values share it. With four bytes a pixel:

    memory           0 1 2 3 | 4 5 6 7    8 9 10 11 | 12 13 14 15
    runs of four     0 1 2 3 8 9 10 11 | 4 5 6 7 12 13 14 15

Now no lane leaves its block when the channels are split or joined. Costs here are in shuffles.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from lanefit.analysis.memory import accessed_value
from lanefit.ir import portable, traits
from lanefit.ir.types import i1, is_power_of_two
from lanefit.ir.values import Instruction, Value
from lanefit.passes.layout.layout import Order
from lanefit.passes.layout.members import NARROWING, lane_operands, takes_in_order
from lanefit.passes.normalize.shapes import picks_of
from lanefit.targets.target import Target

_JOINED_LOAD = 0.7  # for each register, where loads can put whole blocks in their places
_LEAST_SAVING = 0.9
_IN_ANY_ORDER = ("load", portable.SPLAT, portable.BUILD)


class _Port(NamedTuple):
    """Where the lanes of a value enter or leave the web."""

    value: Value
    pitch: int  # the bits from each lane to the next on the other side; 0 if they lie unevenly
    is_loaded: bool = False


class Crossings:
    """Counts how often the lanes of one web must cross between blocks, in each order."""

    def __init__(
        self, web: Sequence[Instruction], users: Mapping[Value, list[Instruction]], target: Target
    ) -> None:
        self._web, self._users, self._target = web, users, target
        self._block = target.shuffles.block_bits
        ports = [port for inst in web for port in self._ports_of(inst)]
        self._ports = list(filter(_is_regular, ports))
        self._odd_ports = [each for each in ports if not _is_regular(each)]

    def best(self, order: Order, narrow: int) -> tuple[Order, int]:
        """An order that is clearly better than the given one, or that one; and its run, or 0."""
        odd = self._odd_ports
        # Without runs, narrow lanes are in order either way, however they are loaded.
        if not self._ports or not all(x.is_loaded and x.value.type.bits == narrow for x in odd):
            return order, 0
        lanes = min(self._ports[0].value.type.count // 2, self._block // narrow)
        fitting = {self._block // port.pitch for port in self._ports if not odd}
        runs = sorted(run for run in fitting if 0 < run < lanes)
        costs = {(Order.BLOCKS, run): self._in_blocks(run or lanes) for run in (0, *runs)}
        costs[Order.NATURAL, 0] = self._in_natural_order()
        costs[order, 0] -= _LEAST_SAVING
        return min(costs, key=costs.__getitem__)

    def _in_blocks(self, run: int) -> float:
        return sum(self._at(port, run) for port in self._ports)

    def _in_natural_order(self) -> float:
        """A pack leaves its lanes in the runs of the widest of them."""
        runs = (self._block // _unpacked(each.value).type.bits for each in self._ports)
        return sum(map(self._at, self._ports, runs)) + sum(map(self._resizing, self._web))

    def _at(self, port: _Port, run: int) -> float:
        half = port.value.type.count // 2 * port.pitch
        if (unit := min(run * port.pitch, half)) == min(self._block, half):
            return 0
        each = _JOINED_LOAD if port.is_loaded and unit > self._block else 1 if unit >= 32 else 2
        return each * self._registers(port.value)

    def _resizing(self, inst: Instruction) -> float:
        """What natural order costs here beyond the order of blocks."""
        if inst.op not in traits.RESIZING:
            return 0
        source = inst.operands[0]
        if inst.op == portable.DOT:
            return len(inst.operands) // 2 * self._registers(source)
        if inst.op in NARROWING:
            users = (each for each in self._users.get(inst, ()) if each.op not in NARROWING)
            is_computed_on = any(lane_operands(each) and each.op != "store" for each in users)
            return is_computed_on * self._registers(inst)
        is_split = source.op != "load" and self._target.registers_for(inst.type) > 1
        return (is_split - (inst.op == "sext")) * self._registers(source)

    def _registers(self, value: Value) -> float:
        return max(1, self._target.registers_for(value.type))

    def _ports_of(self, inst: Instruction) -> Iterator[_Port]:
        yield from (_way_in(each) for each in lane_operands(inst) if each.op == "load")
        if inst.op in traits.READS | traits.WRITES and inst.op != "load":
            yield _Port(value := accessed_value(inst), value.type.bits)
        elif inst.type.count and not (lane_operands(inst) or inst.op in _IN_ANY_ORDER):
            yield _way_in(inst)
        for user in self._users.get(inst, ()) if inst.type.count and inst.op != "load" else ():
            if user.op == "shufflevector":
                # The lanes of half a register are all in one block, in whatever order.
                is_whole = self._target.registers_for(inst.type) >= 1
                yield _Port(inst, _stride_in(user, inst) * inst.type.bits * is_whole)
            elif takes_in_order(user):
                yield _Port(inst, inst.type.bits)


def _way_in(value: Value) -> _Port:
    source = value.operands[0] if value.op == "bitcast" else value
    parts = source.type.count // value.type.count
    if source.op != "shufflevector" or not parts:
        return _Port(value, value.type.bits, source.op == "load")
    lanes, bits = list(range(0, source.type.count, parts)), source.type.bits
    while source.op == "shufflevector":
        picks = picks_of(source)
        found = [pick for lane in lanes if (pick := picks[lane])]
        if len(found) < len(lanes) or len({pick[0] for pick in found}) > 1:
            return _Port(value, 0)
        source, lanes = found[0][0], [pick[1] for pick in found]
    return _Port(value, _stride(lanes) * bits, source.op == "load")


def _stride_in(shuffle: Value, operand: Value) -> int:
    picks = enumerate(picks_of(shuffle))
    places = [(pick[1], n) for n, pick in picks if pick and pick[0] is operand]
    is_in_order = [lane for lane, _ in places] == list(range(operand.type.count))
    return _stride([place for _, place in places]) if is_in_order else 0


def _stride(places: list[int]) -> int:
    first, *others = {b - a for a, b in pairwise(places)} or {0}
    return 0 if others else first


def _is_regular(port: _Port) -> bool:
    type_ = port.value.type
    sizes = port.pitch, type_.bits, type_.count
    return type_.element is not i1 and all(each > 1 and is_power_of_two(each) for each in sizes)


def _unpacked(value: Value) -> Value:
    while value.op in NARROWING:
        value = value.operands[0]
    return value
