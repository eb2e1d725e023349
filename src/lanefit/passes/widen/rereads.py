"""Loads at a place that is chosen among those that the iteration has read already.

In `if (row[c] > row[best]) best = c`, once it is unrolled, `row[best]` is a choice among values.
"""

from collections.abc import Callable
from functools import cache

from lanefit.analysis.evolution import Polynomial
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.types import Type, i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import ALWAYS, is_inside, operands_first, with_values

_LAST_PLACE = 127  # casts keep an index up to this one, whatever their widths and signs
Loaded = dict[tuple[Type, Polynomial], Value]
Select = Callable[[Value, Value, Value], Value]


def choose_among_loaded(body: Body) -> None:
    loaded, select = Loaded(), cache(build.select)  # each choice builds on the one before
    for load in (x for x in body.flat.events if isinstance(x, Instruction) and not x.replacement):
        if load.op in traits.WRITES:
            loaded = {}
        elif load.op == "load":
            address = body.evolution.of(pointer_of(load))
            if loaded and body.evolution.changing(address):
                load.replacement = _chosen(load, body, loaded, select)
            elif body.flat.guards[load] is ALWAYS:
                loaded[load.type, address] = load


def _chosen(load: Instruction, body: Body, loaded: Loaded, select: Select) -> Value | None:
    pointer = pointer_of(load).resolved()
    indices = [each for each in operands_first([pointer], _arithmetic) if len(_sides(each)) == 2]
    if len(indices) != 1:
        return None
    elements, addresses = dict[Value, Value](), list[Polynomial]()
    for value in operands_first(indices, _sides):
        if sides := [elements[each] for each in _sides(value)]:
            test = value.operands[0].resolved()
            elements[value] = select(test, *sides) if sides[1:] else sides[0]
            continue
        if not isinstance(value, Number) or value.value > _LAST_PLACE:
            return None
        (place,) = with_values([pointer], {indices[0]: Number(indices[0].type, value.value)})
        addresses.append(body.evolution.of(place))
        if not (element := loaded.get((load.type, addresses[-1]))):
            return None
        elements[value] = element
    for address in addresses:
        body.rely_on(address)
    return elements[indices[0]]


def _arithmetic(value: Value) -> list[Value]:
    is_followed = is_inside(value) and value.op != "load" and len(_sides(value)) < 2
    return [each.resolved() for each in value.operands] if is_followed else []


def _sides(index: Value) -> list[Value]:
    """What an index is one of."""
    if not is_inside(index) or index.type.count or not index.type.is_int or index.type.bits < 8:
        return []
    operands = [each.resolved() for each in index.operands]
    if index.op in ("zext", "sext") and operands[0].type is i1:
        return [Number(index.type, 1 if index.op == "zext" else -1), Number(index.type, 0)]
    if index.op == "select":
        return operands[1:]
    return operands if index.op in ("zext", "sext", "trunc") else []
