"""Vector-predicated and constrained intrinsics, in terms of the plain operations."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from lanefit.ir.types import member
from lanefit.reference.accesses import enabled, gather, scatter, strided
from lanefit.reference.faults import UndefinedBehaviour, Unsupported
from lanefit.reference.lanes import Datum, Lanes, all_poison, blended, joined, some, splat
from lanefit.reference.steps import Step, defines
from lanefit.reference.vectors import REDUCERS


def _length(step: Step, length: Lanes, count: int) -> int:
    if (number := step.number(length, "vector length")) > count:
        raise UndefinedBehaviour(f"the vector length of {step.op} exceeds its lanes")
    return number


def _active(step: Step, mask: Lanes, length: Lanes) -> Lanes:
    within = np.arange(len(mask)) < _length(step, length, len(mask))
    return Lanes(mask.type, mask.bits * within, some(mask.poisoned() & within))


def _only(active: Lanes, result: Lanes) -> Lanes:
    return result.spoiled(active.poisoned() | (active.bits == 0))


@defines("vp.")
def _lanewise(step: Step, *operands: Any) -> Lanes:
    op, (*plain, mask, length) = step.op.removeprefix("vp."), operands
    active = _active(step, mask, length)
    if op == "roundtozero":
        op = "ftrunc"
    elif op in ("icmp", "fcmp"):
        step = replace(step, predicate=plain.pop().strip('!"'))
    elif op in ("udiv", "sdiv", "urem", "srem"):
        plain[1] = blended(step.defined(active, "mask") != 0, plain[1], splat(step.type, 1))
        plain[0] = blended(active.bits != 0, plain[0], splat(step.type, 0))
    return _only(active, step.do(op, step.type, *plain))


@defines("vp.select vp.merge")
def _select(step: Step, mask: Lanes, chosen: Lanes, other: Lanes, length: Lanes) -> Lanes:
    result: Lanes = step.do("select", step.type, _active(step, mask, length), chosen, other)
    beyond = np.arange(len(mask)) >= step.number(length)
    return result.spoiled(beyond) if step.op == "vp.select" else result


@defines(" ".join(f"vp.reduce.{op}" for op in "add mul and or xor smin smax umin umax".split()))
@defines(" ".join(f"vp.reduce.{op}" for op in ("fadd", "fmul", *REDUCERS)))
def _reduce(step: Step, start: Lanes, x: Lanes, mask: Lanes, length: Lanes) -> Lanes:
    active = _active(step, mask, length)
    terms = joined(x.type, (start, x.pick(x.type, np.flatnonzero(active.bits))))
    result: Lanes = step.do(step.op.replace("vp.", "vector."), step.type, terms)
    if start.type.is_float and len(terms) == 1:  # the start may still meet a neutral value
        result = step.do("canonicalize", step.type, result)
    return result.spoiled(np.array([active.poisoned().any()]))


@defines("vp.cttz.elts")
def _leading_false_lanes(step: Step, x: Lanes, flag: Lanes, mask: Lanes, length: Lanes) -> Any:
    count = _length(step, length, len(x))
    kept = blended(mask.bits != 0, x, splat(x.type, 0)).spoiled(mask.poison)
    return step.do("experimental.cttz.elts", step.type, kept.pick(x.type, slice(count)), flag)


@defines("vp.load vp.gather")
def _load(step: Step, pointer: Lanes, mask: Lanes, length: Lanes) -> Any:
    whole = step.op == "vp.load"
    align = step.align or step.state.layout.alignment(step.type if whole else step.type.element)
    op, active = step.op.replace("vp.", "masked."), _active(step, mask, length)
    return replace(step, align=align).do(op, step.type, pointer, active, all_poison(step.type))


@defines("vp.load.ff")
def _load_until_fault(step: Step, pointer: Lanes, mask: Lanes, length: Lanes) -> Datum:
    """It may stop after the first lane, so only that one is settled."""
    count = _length(step, length, len(mask))
    first = splat(length.type, min(count, 1))
    loaded = step.do("vp.load", member(step.type, 0), pointer, mask, first)
    return loaded, step.left_open(first, np.array([count > 1]))


@defines("vp.store vp.scatter")
def _store(step: Step, x: Lanes, pointer: Lanes, mask: Lanes, length: Lanes) -> None:
    whole = step.op == "vp.store"
    align = step.align or step.state.layout.alignment(x.type if whole else x.type.element)
    op, active = step.op.replace("vp.", "masked."), _active(step, mask, length)
    replace(step, align=align).do(op, step.type, x, pointer, active)


@defines("experimental.vp.strided.load")
def _strided_load(step: Step, pointer: Lanes, stride: Lanes, mask: Lanes, length: Lanes) -> Lanes:
    lanes = enabled(step, _active(step, mask, length))
    addresses = strided(step, pointer, lanes, int(stride.signed()[0]))
    align = step.align or step.state.layout.alignment(step.type.element)
    return gather(step, addresses, lanes, all_poison(step.type), align)


@defines("experimental.vp.strided.store")
def _strided_store(
    step: Step, x: Lanes, pointer: Lanes, stride: Lanes, mask: Lanes, length: Lanes
) -> None:
    lanes = enabled(step, _active(step, mask, length))
    addresses = strided(step, pointer, lanes, int(stride.signed()[0]))
    scatter(step, addresses, lanes, x, step.align or step.state.layout.alignment(x.type.element))


@defines("experimental.vp.splat")
def _splat(step: Step, x: Lanes, mask: Lanes, length: Lanes) -> Lanes:
    return _only(_active(step, mask, length), x.pick(step.type, np.zeros(len(mask), np.intp)))


@defines("experimental.vp.reverse")
def _reverse(step: Step, x: Lanes, mask: Lanes, length: Lanes) -> Lanes:
    places = _length(step, length, len(x)) - 1 - np.arange(len(x))
    return _only(_active(step, mask, length), x.pick(x.type, places))


@defines("experimental.vp.splice")
def _splice(
    step: Step, x: Lanes, y: Lanes, offset: Lanes, mask: Lanes, first: Lanes, second: Lanes
) -> Lanes:
    length, start = _length(step, first, len(x)), int(offset.signed()[0])
    if not -length <= start < length:
        raise UndefinedBehaviour("a splice starts outside its first vector")
    both = joined(x.type, (x.pick(x.type, slice(length)), y))
    return _only(_active(step, mask, second), both.pick(x.type, start % length + np.arange(len(x))))


@defines("experimental.constrained.")
def _constrained(step: Step, *operands: Any) -> Any:
    """Values only: the flags that an operation raises are not modelled."""
    notes = [each.strip('!"') for each in operands if isinstance(each, str)]
    for note in notes:
        if note.startswith("round.") and note not in ("round.dynamic", "round.tonearest"):
            raise Unsupported(f"the rounding mode {note}")
    op = step.op.removeprefix("experimental.constrained.").replace("fcmps", "fcmp")
    plain = [each for each in operands if not isinstance(each, str)]
    return replace(step, predicate=notes[0]).do(op, step.type, *plain)
