"""Loads from neighbouring places at an address that depends on data, as in `palette[p][c]`.

Together they are a *record*: one short vector, which each iteration loads by itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.analysis.evolution import ITERATION, Polynomial
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.constants import number
from lanefit.ir.types import ptr, vector
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Access, Body, span_of
from lanefit.passes.widen.graph import ALWAYS, operands_first
from lanefit.passes.widen.tables import read_lookup, table_for

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

_LONGEST_RECORD = 64  # bytes
_MANY_LOADS = 16  # an iteration with so many has too few indices to fill the lanes of a lookup
_LONGEST_RECIPE = 8  # values; a longer index is cheaper to take from its vector


def read_indexed_loads(body: Body, loads: dict[Polynomial, list[Access]]) -> None:
    """`loads` is by address, less its constant part."""
    are_many = sum(map(len, loads.values())) >= _MANY_LOADS
    for base, group in loads.items():
        is_lookup = not are_many and table_for(body, base + group[0].span.start, group[0])
        if _is_record(body, group) and not is_lookup:
            _join(body, base, group)
        else:
            for access in group:
                read_lookup(body, base + access.span.start, access)


def _is_record(body: Body, group: list[Access]) -> bool:
    span, first = span_of(group), group[0].inst
    return (
        len({each.span for each in group}) > 1
        and first.type.bits in (8, 16, 32, 64)
        and not first.type.count
        and span.end - span.start <= _LONGEST_RECORD
        and all(x.inst.op == "load" and x.inst.type is first.type for x in group)
        and all(
            x.guard is ALWAYS and (x.span.start - span.start) % body.size(first) == 0 for x in group
        )
    )


def _join(body: Body, base: Polynomial, group: list[Access]) -> None:
    """What lies between two bytes that are read is in their pages."""
    span, first = span_of(group), min(group, key=lambda each: each.span).inst
    size = body.size(first)
    type_ = vector((span.end - span.start) // size, first.type)
    record = build.load(type_, pointer_of(first), first.align)
    body.flat.guards[record], body.flat.originals[record] = ALWAYS, body.flat.originals[first]
    body.gathers[record] = base + span.start
    for access in group:
        access.inst.replacement = build.extract(record, (access.span.start - span.start) // size)


def each_apart(load: Instruction, step: Step) -> Value:
    """A record, or one element, in every iteration of a step."""
    evolution, address = step.body.evolution, step.body.gathers[load]

    def in_iteration(lane: int) -> Value:
        def value_of(atom: int) -> Value:
            if atom == ITERATION:
                return step.position + lane
            return in_lane(evolution.atoms[atom].resolved(), lane, step)

        return build.load(load.type, evolution.evaluate(address, ptr, value_of), load.align)

    parts = [in_iteration(lane) for lane in range(step.width)]
    return build.concat(*parts) if load.type.count else build.from_scalars(parts)


def in_lane(value: Value, lane: int, step: Step) -> Value:
    """One iteration's value. If little lies between it and memory, that is done on scalars."""
    body = step.body

    def operands_of(each: Value) -> list[Value]:
        is_plain = isinstance(each, Instruction) and traits.is_lanewise(each)
        is_open = is_plain and not (body.is_uniform(each) or each in body.flat.guards)
        return body.inputs(each) if is_open and each not in body.carried else []

    def leaf(each: Value) -> Value:
        if body.is_uniform(each):
            return step.scalar(each)
        if each.op == "extractelement":
            whole, place = each.operands[0].resolved(), number(each.operands[1]) or 0
            return build.extract(step.lanes(whole), lane * whole.type.count + place)
        return build.extract(step.lanes(each), lane)

    recipe = list(operands_first([value], operands_of))
    is_from_memory = all(
        operands_of(x) or body.is_uniform(x) or x.op in ("load", "extractelement") for x in recipe
    )
    if len(recipe) > _LONGEST_RECIPE or not is_from_memory:
        return leaf(value)
    made: dict[Value, Value] = {}
    for each in recipe:
        operands = [made[operand] for operand in operands_of(each)]
        if operands and isinstance(each, Instruction):
            made[each] = each.remade(each.type, operands)
        else:
            made[each] = leaf(each)
    return made[value]
