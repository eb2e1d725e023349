"""What the stores of one window leave in memory, when later ones cover earlier ones.

The branches of a loop may write one pixel as a word, as four bytes or by `memset`.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

from lanefit.analysis.dependence import Span
from lanefit.ir import build
from lanefit.ir.constants import poison, zero
from lanefit.ir.types import Type, i8, integer, vector
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.body import Access
from lanefit.passes.widen.graph import ALWAYS, FALSE, Guard, either


class _Part(NamedTuple):
    span: Span
    value: Value
    guard: Guard

    @property
    def is_zero(self) -> bool:
        return isinstance(self.value, Number) and not self.value.value


def overlaid(stores: list[Access]) -> tuple[Value, Value | None]:
    """The value of the window, and which of its lanes are written unless all are."""
    in_order = sorted(stores, key=lambda each: each.order)
    parts = [_Part(each.span, each.inst.operands[0], each.guard) for each in in_order]
    spans = sorted({each.span for each in parts})
    if any(one.overlaps(other) for one, other in pairwise(spans)):
        parts = _with_zeros_joined(parts)
        element = _element(parts, [each for each in parts if not each.is_zero] or parts)
        parts = [lane for each in parts for lane in _split(each, element)]
    parts = _topmost(parts)
    element, values, guards = _element(parts, parts), list[Value](), list[Guard | None]()
    for lane in (lane for each in parts for lane in _split(each, element)):
        gap = (lane.span.start - spans[0].start) * 8 // element.bits - len(values)
        values += [*[poison(element)] * gap, lane.value]
        guards += [*[None] * gap, lane.guard]
    return build.from_scalars(values) if parts[1:] else parts[0].value, _mask(guards)


def _with_zeros_joined(parts: list[_Part]) -> list[_Part]:
    """So that they can be cut into lanes of any width."""
    joined = parts[:1]
    for part in parts[1:]:
        last = joined[-1]
        goes_on = last.guard is part.guard and last.span.end == part.span.start
        if goes_on and last.is_zero and part.is_zero:
            span = Span(last.span.start, part.span.end)
            joined[-1] = _Part(span, zero(vector(span.end - span.start, i8)), part.guard)
        else:
            joined.append(part)
    return joined


def _element(parts: list[_Part], deciding: list[_Part]) -> Type:
    elements = {each.value.type.element for each in deciding}
    element = integer(min(x.bits for x in elements)) if len(elements) > 1 else elements.pop()
    edges = (edge - parts[0].span.start for each in parts for edge in each.span)
    return i8 if any(8 * each % element.bits for each in edges) else element


def _split(part: _Part, element: Type) -> list[_Part]:
    size, value = element.bits // 8, part.value
    places = range(part.span.start, part.span.end, size)
    if part.is_zero:
        lanes: list[Value] = [zero(element)] * len(places)
    else:
        value = value if value.type.element is element else build.as_lanes(value, element)
        lanes = build.scalars_of(value) if value.type.count else [value]
    return [_Part(Span(at, at + size), x, part.guard) for at, x in zip(places, lanes, strict=True)]


def _topmost(parts: list[_Part]) -> list[_Part]:
    """One part for each place, in the order of memory."""
    places: dict[Span, _Part] = {}
    either_once = cache(either)  # lanes with the same guards keep one mask
    for span, value, guard in parts:
        if (earlier := places.get(span)) and guard is not ALWAYS:
            chosen = build.select(guard.value, value, build.bitcast(earlier.value, value.type))
            places[span] = _Part(span, chosen, either_once((earlier.guard, guard)))
        else:
            places[span] = _Part(span, value, guard)
    return sorted(places.values(), key=lambda each: each.span)


def _mask(guards: list[Guard | None]) -> Value | None:
    if (first := guards[0]) and all(each is first for each in guards):
        return None if first is ALWAYS else first.value
    return build.from_scalars([each.value if each else FALSE for each in guards])
