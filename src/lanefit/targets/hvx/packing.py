"""Packs the chosen lanes of a piece to the front, and spreads them out again.

A byte has as far to go as the mask leaves out bytes before it. It travels that distance a bit at a
time, by one rotation of the whole register for each bit.
"""

from lanefit.ir import portable
from lanefit.ir.values import Instruction, Value
from lanefit.targets.hvx.unit import PieceRules, Unit, repeated

RULES = PieceRules()


def _distances(unit: Unit, chosen: Value) -> Value:
    return unit.vector("vprefixqb", unit.negated(chosen))


def _steps(inst: Instruction) -> list[int]:
    width = inst.type.bits // 8
    return [width << n for n in range(inst.type.count.bit_length() - 1)]


def _has_bit(unit: Unit, distances: Value, step: int) -> Value:
    return unit.test("vandvrt", distances, repeated(step, 8))


@RULES.selects(portable.COMPRESS)
def compress(inst: Instruction, unit: Unit) -> Value:
    """With the lowest bit first, no byte ever meets another."""
    (value, mask), nothing = inst.operands, unit.vector("vd0")
    data, chosen = unit.register(value), unit.predicate(mask, inst.type.bits)
    distances = unit.choose(chosen, _distances(unit, chosen), nothing)
    if (length := inst.type.count * inst.type.bits // 8) < unit.size:
        distances = unit.choose(unit.test("pred_scalar2", length), distances, nothing)
    for step in _steps(inst):
        moved = unit.vector("vror", distances, step)
        arrives = _has_bit(unit, moved, step)
        data = unit.choose(arrives, unit.vector("vror", data, step), data)
        staying = unit.choose(_has_bit(unit, distances, step), nothing, distances)
        distances = unit.choose(arrives, moved, staying)
    return unit.piece(data, inst.type)


@RULES.selects(portable.EXPAND)
def expand(inst: Instruction, unit: Unit) -> Value:
    """With the highest bit first. Neighbouring distances differ by at most one, so each place that
    a byte passes has a distance with the same high bits as its own.
    """
    value, mask = inst.operands
    data, distances = unit.register(value), _distances(unit, unit.predicate(mask, inst.type.bits))
    for step in reversed(_steps(inst)):
        moved = unit.vector("vror", data, unit.size - step)
        data = unit.choose(_has_bit(unit, distances, step), moved, data)
    return unit.piece(data, inst.type)
