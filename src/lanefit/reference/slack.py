"""How far a float may lie from the value that the interpreter computed.

Slack starts where the IR leaves a choice (a NaN's payload, a fast-math flag, a library function),
and is carried through later operations by trying the ends of their operands' ranges.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from lanefit.reference import rationals
from lanefit.reference.formats import decode, encode, format_of, nearest, reals, ulp
from lanefit.reference.lanes import Array, Lanes, any_poison, some
from lanefit.reference.steps import Step

LEAST = 5e-324  # admits no other number: only a zero's other sign, or another NaN
Formula = Callable[..., Array]


def spread(x: Lanes, values: Array) -> Array | None:
    """The slack of the lanes that are numbers."""
    return None if x.slack is None else some(np.where(np.isnan(values), 0, x.slack))


def corners(operands: Sequence[Lanes], values: Sequence[Array]) -> Iterator[tuple[Array, ...]]:
    """Each combination of the operands' least and greatest values; none if all are exact."""
    ends = [
        (value,)
        if (slack := spread(x, value)) is None
        else (_end(value, -slack), _end(value, slack))
        for x, value in zip(operands, values, strict=True)
    ]
    if any(len(pair) > 1 for pair in ends):
        yield from product(*ends)


def _end(values: Array, slack: Array) -> Array:
    return np.where(slack == 0, values, values + slack)


def distance(one: Array, other: Array) -> Array:
    """The least slack around one that admits the other; infinite if only one is a number."""
    same = (one == other) & (np.signbit(one) == np.signbit(other)) | np.isnan(one) & np.isnan(other)
    gap = np.nextafter(abs(one - other), np.inf)
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def computed(
    step: Step, formula: Formula, operands: Sequence[Lanes], freedom: Formula | None = None
) -> Lanes:
    """The rounded result of a formula that is monotonic in each operand.

    `freedom` gives the operation's own slack, from its result and its operands.
    """
    element, values = step.type.element, [reals(x) for x in operands]
    bits = encode(element, formula(*values))
    result = decode(element, bits)
    lanes = Lanes(step.type, bits, any_poison(operands, len(bits)))
    if step.flags:
        lanes = lanes.spoiled(excluded(step, result, *values))
    if step.state.concrete:
        return lanes
    slack = np.zeros(len(bits))
    for corner in corners(operands, values):
        slack = np.maximum(slack, distance(result, nearest(element, formula(*corner))))
    if freedom:
        slack += freedom(result, *values)
    return with_slack(step, lanes, result, slack)


def with_slack(step: Step, lanes: Lanes, values: Array, slack: Array) -> Lanes:
    """Gives a computed result its slack. A lane that may overflow could be anything."""
    if step.state.concrete:
        return lanes
    if np.count_nonzero(slack):
        bounded = abs(values) + slack <= format_of(lanes.type.element).largest
        lanes = lanes.spoiled(np.where(np.isfinite(values), ~bounded, ~np.isfinite(slack)))
        slack = np.where(bounded, slack, 0)
    free = np.isnan(values) | (values == 0) if "nsz" in step.flags else np.isnan(values)
    return Lanes(lanes.type, lanes.bits, lanes.poison, some(np.maximum(slack, free * LEAST)))


def excluded(step: Step, *values: Array) -> Array | None:
    """The lanes that `nnan` or `ninf` make poison."""
    tests = [test for flag, test in (("nnan", np.isnan), ("ninf", np.isinf)) if flag in step.flags]
    found = [test(each) for test in tests for each in values]
    return np.logical_or.reduce(np.broadcast_arrays(*found)) if found else None


def flagged(step: Step, lanes: Lanes) -> Lanes:
    """A float that was only moved, under the fast-math flags of the instruction that moved it."""
    if not (step.flags and lanes.type.is_float):
        return lanes
    if lanes.type.bits > 64:
        return step.left_open(lanes, rationals.is_special(lanes))
    values = reals(lanes)
    lanes = lanes.spoiled(excluded(step, values))
    if "nsz" not in step.flags or step.state.concrete:
        return lanes
    slack = some(np.maximum(lanes.slacks(), (values == 0) * LEAST))
    return Lanes(lanes.type, lanes.bits, lanes.poison, slack)


def ulps(step: Step, count: float, values: Array) -> Array:
    """Slack for an error of that many units in the last place of each finite value."""
    return np.where(np.isfinite(values), ulp(step.type.element, values) * (count + 0.5), 0)


def unless_moderate(step: Step, *values: Array) -> Array:
    """Infinite slack where regrouping products of these values could overflow or underflow."""
    bound = 2.0 ** (format_of(step.type.element).bias / 3)
    moderate = [(abs(each) < bound) & ((abs(each) > 1 / bound) | (each == 0)) for each in values]
    return np.where(np.logical_and.reduce(moderate), 0, np.inf)


def admits(expected: Lanes, bits: Array) -> Array:
    """For each lane, whether these bits are among the values that `expected` stands for."""
    same: Array = (expected.bits == bits) | expected.poisoned()
    if expected.slack is None:
        return same
    with np.errstate(all="ignore"):
        wanted, got = reals(expected), decode(expected.type.element, bits)
        near = (abs(wanted - got) < expected.slack) | np.isnan(wanted) & np.isnan(got)
    return np.asarray(same | near & (expected.slack > 0))
