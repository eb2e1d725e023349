"""Operations that choose, move or combine lanes and members."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from lanefit.ir.types import Type, bfloat, f32, f64, half, member, vector
from lanefit.reference.faults import UndefinedBehaviour, Unsupported
from lanefit.reference.formats import encode, format_of, nearest, reals
from lanefit.reference.lanes import (
    Array,
    Datum,
    Lanes,
    all_poison,
    blended,
    integers,
    joined,
    splat,
)
from lanefit.reference.slack import excluded, flagged, spread, with_slack
from lanefit.reference.steps import Step, defines

REDUCERS = {"fmin": "minnum", "fmax": "maxnum", "fminimum": "minimum", "fmaximum": "maximum"}
_NATIVE: dict[Type, Any] = {half: np.float16, f32: np.float32, f64: np.float64}


@defines("select")
def _select(step: Step, condition: Lanes, chosen: Any, other: Any) -> Datum:
    if isinstance(chosen, tuple):
        return tuple(_select(step, condition, *pair) for pair in zip(chosen, other, strict=True))
    return flagged(step, blended(condition.bits != 0, chosen, other).spoiled(condition.poison))


@defines("freeze")
def _freeze(step: Step, x: Datum) -> Datum:
    if isinstance(x, tuple):
        return tuple(_freeze(step, each) for each in x)
    if x.poison is None or not step.state.concrete:
        return x
    return Lanes(x.type, np.where(x.poison, arbitrary(x.type).bits, x.bits))


def arbitrary(type_: Type) -> Lanes:
    """A choice for an open value, unlikely to be right by luck."""
    return splat(type_, 0xA5A5A5A5A5A5A5A5 & (1 << (type_.bits or 8)) - 1)


@defines("ssa.copy expect expect.with.probability arithmetic.fence annotation ptr.annotation")
@defines("launder.invariant.group strip.invariant.group threadlocal.address")
def _first(step: Step, x: Datum, *rest: object) -> Datum:
    return x


@defines("assume")
def _assume(step: Step, condition: Lanes, *bundles: object) -> None:
    if not step.number(condition, "condition"):
        raise UndefinedBehaviour("an assumption is false")


@defines("trap ubsantrap debugtrap unreachable")
def _stop(step: Step, *operands: object) -> None:
    raise UndefinedBehaviour(f"it reaches {step.op}")


@defines("extractvalue")
def _extract_member(step: Step, aggregate: Any) -> Any:
    for index in step.indices:
        aggregate = aggregate[index]
    return aggregate


@defines("insertvalue")
def _insert_member(step: Step, aggregate: Any, new: Datum, depth: int = 0) -> Datum:
    if depth == len(step.indices):
        return new
    index = step.indices[depth]
    changed = _insert_member(step, aggregate[index], new, depth + 1)
    return (*aggregate[:index], changed, *aggregate[index + 1 :])


def _place(index: Lanes, count: int) -> int | None:
    place = int(index.bits[0])
    return place if place < count and (index.poison is None or not index.poison[0]) else None


@defines("extractelement")
def _extract(step: Step, x: Lanes, index: Lanes) -> Lanes:
    place = _place(index, len(x))
    return all_poison(step.type) if place is None else x.pick(step.type, slice(place, place + 1))


@defines("insertelement")
def _insert(step: Step, x: Lanes, lane: Lanes, index: Lanes) -> Lanes:
    place = _place(index, len(x))
    if place is None:
        return all_poison(step.type)
    where = np.zeros(len(x), bool)
    where[place] = True
    return blended(where, lane, x)


@defines("shufflevector")
def _shuffle(step: Step, x: Lanes, y: Lanes) -> Lanes:
    mask = step.indices
    return joined(x.type, (x, y)).pick(step.type, mask).spoiled(mask < 0)


@defines("vector.reverse")
def _reverse(step: Step, x: Lanes) -> Lanes:
    return x.pick(x.type, slice(None, None, -1))


@defines("vector.splice vector.splice.left vector.splice.right")
def _splice(step: Step, x: Lanes, y: Lanes, offset: Lanes) -> Lanes:
    start = int(offset.signed()[0])
    if step.op.endswith("right"):
        start = len(x) - start
    elif start < 0:
        start += len(x)
    if not 0 <= start <= len(x):
        return all_poison(x.type)
    return joined(x.type, (x, y)).pick(x.type, slice(start, start + len(x)))


def _transposition(rows: int, columns: int) -> Array:
    return np.arange(rows * columns).reshape(rows, columns).T.ravel()


@defines(" ".join(f"vector.interleave{ways}" for ways in range(2, 9)))
def _interleave(step: Step, *parts: Lanes) -> Lanes:
    return joined(step.type, parts).pick(step.type, _transposition(len(parts), len(parts[0])))


@defines(" ".join(f"vector.deinterleave{ways}" for ways in range(2, 9)))
def _deinterleave(step: Step, x: Lanes) -> Datum:
    ways = int(step.op[-1])
    return tuple(x.pick(member(step.type, 0), slice(n, None, ways)) for n in range(ways))


@defines("vector.extract")
def _extract_part(step: Step, x: Lanes, index: Lanes) -> Lanes:
    start = step.number(index)
    return x.pick(step.type, slice(start, start + step.type.count))


@defines("vector.insert")
def _insert_part(step: Step, x: Lanes, part: Lanes, index: Lanes) -> Lanes:
    start, places = step.number(index), np.arange(len(x))
    places[start : start + len(part)] = len(x) + np.arange(len(part))
    return joined(x.type, (x, part)).pick(x.type, places)


@defines("stepvector")
def _steps(step: Step) -> Lanes:
    return integers(step.type, np.arange(step.type.count))


@defines("get.active.lane.mask")
def _active_lanes(step: Step, base: Lanes, end: Lanes) -> Lanes:
    room = max(0, min(int(end.bits[0]) - int(base.bits[0]), step.type.count))
    return integers(step.type, np.arange(step.type.count) < room, base, end)


@defines("loop.dependence.war.mask loop.dependence.raw.mask")
def _lanes_without_hazard(step: Step, first: Lanes, second: Lanes, size: Lanes) -> Lanes:
    gap = int(second.bits[0]) - int(first.bits[0])
    lanes, rest = divmod(abs(gap) if ".raw." in step.op else gap, step.number(size) or 1)
    safe = (np.arange(step.type.count) < min(lanes, step.type.count)) | (lanes <= 0)
    unsettled = step.state.memory.expose(first.bits) | step.state.memory.expose(second.bits)
    return step.left_open(integers(step.type, safe, first, second), unsettled | bool(rest))


@defines("experimental.get.vector.length")
def _vector_length(step: Step, count: Lanes, factor: Lanes, scalable: Lanes) -> Lanes:
    """A target may balance its last two iterations; this is LLVM's own choice, the most."""
    if scalable.bits[0]:
        raise Unsupported("scalable vectors")
    return integers(step.type, np.minimum(count.bits, step.number(factor)), count)


@defines("is.constant invariant.start")
def _unspecified(step: Step, *operands: object) -> Lanes:
    return step.left_open(splat(step.type, 0), np.ones(1, bool))


@defines("experimental.vector.compress")
def _compress(step: Step, x: Lanes, mask: Lanes, rest: Lanes) -> Lanes:
    chosen, places = np.flatnonzero(mask.bits), len(x) + np.arange(len(x))
    places[: len(chosen)] = chosen
    return joined(x.type, (x, rest)).pick(x.type, places).spoiled(_anywhere(mask))


def _anywhere(x: Lanes) -> Array:
    """Whether some lane is poison, as a flag for every lane of a result."""
    return np.array([x.poisoned().any()])


@defines("experimental.cttz.elts")
def _leading_false_lanes(step: Step, x: Lanes, none_is_poison: Lanes) -> Lanes:
    found = np.flatnonzero(x.bits)
    count = int(found[0]) if len(found) else len(x)
    poison = bool(count >> step.type.bits or (none_is_poison.bits[0] and not len(found)))
    return integers(step.type, np.array([count])).spoiled(_anywhere(x) | poison)


@defines("experimental.vector.extract.last.active")
def _last_active(step: Step, x: Lanes, mask: Lanes, otherwise: Lanes) -> Lanes:
    found = np.flatnonzero(mask.bits)
    return (x.pick(step.type, found[-1:]) if len(found) else otherwise).spoiled(_anywhere(mask))


@defines("experimental.vector.match")
def _match(step: Step, x: Lanes, needles: Lanes, mask: Lanes) -> Lanes:
    found = np.isin(x.bits, needles.bits) & (mask.bits != 0)
    return integers(step.type, found, x, mask).spoiled(_anywhere(needles))


@defines("vector.partial.reduce.add vector.partial.reduce.fadd")
def _partial_sum(step: Step, total: Lanes, x: Lanes) -> Lanes:
    """Which lane takes which terms is open; this is LLVM's own choice, a part after another."""
    step = replace(step, flags=step.flags | {"reassoc"}) if x.type.is_float else step
    for start in range(0, len(x), len(total)):
        part = x.pick(total.type, slice(start, start + len(total)))
        total = step.do(step.op.rpartition(".")[2], total.type, total, part)
    return total


@defines("vector.reduce.")
def _reduce(step: Step, *operands: Lanes) -> Lanes:
    name = step.op.rpartition(".")[2]
    x = joined(operands[-1].type, operands)  # a start value is the first lane
    if name not in ("fadd", "fmul"):
        return _reduce_by_halves(step, REDUCERS.get(name, name), x)
    if x.type.bits > 64 or (x.type.element is bfloat and "reassoc" not in step.flags):
        total = x.pick(step.type, slice(1))
        for place in range(1, len(x)):
            total = step.do(name, step.type, total, x.pick(step.type, slice(place, place + 1)))
        return total
    return _reduce_floats(step, name, x)


def _reduce_by_halves(step: Step, op: str, x: Lanes) -> Lanes:
    while len(x) > 1:
        pairs = len(x) // 2
        type_ = vector(pairs, step.type)
        low, high = x.pick(type_, slice(pairs)), x.pick(type_, slice(pairs, 2 * pairs))
        x = joined(type_, (step.do(op, type_, low, high), x.pick(type_, slice(2 * pairs, None))))
    return flagged(step, x.pick(step.type, slice(1)))


def _reduce_floats(step: Step, name: str, x: Lanes) -> Lanes:
    values, element = reals(x), step.type
    combine = np.add if name == "fadd" else np.multiply
    partial_results = combine.accumulate(values.astype(_NATIVE.get(element, np.float64)))
    result = nearest(element, partial_results[-1:].astype(np.float64))
    poison = x.spoiled(excluded(step, values, partial_results))
    lanes = Lanes(element, encode(element, result)).spoiled(_anywhere(poison))
    inherited, slack = spread(x, values), 0.0
    if "reassoc" in step.flags or inherited is not None:
        bound = _sum_error if name == "fadd" else _product_error
        slack = bound(element, values, np.zeros(len(x)) if inherited is None else inherited)
    return with_slack(step, lanes, result, np.array([slack]))


def _sum_error(element: Type, values: Array, slack: Array) -> float:
    """How far two orders of summation can be apart: each of n additions rounds a partial sum."""
    format_, finite = format_of(element), values[np.isfinite(values)]
    size = abs(finite).sum() + slack.sum()
    if size > format_.largest / 2:
        return np.inf
    quantum = format_.epsilon * 2.0 ** np.frexp(size)[1] / 2
    if not slack.any() and (size == 0 or not np.fmod(finite, quantum).any()):
        return 0.0  # every partial sum is exact
    return float(slack.sum() + len(values) * format_.epsilon * size)


def _product_error(element: Type, values: Array, slack: Array) -> float:
    format_, numbers = format_of(element), np.isfinite(values) & (values != 0)
    logarithms = np.log2(abs(values[numbers]))
    reach = max(logarithms[logarithms > 0].sum(), -logarithms[logarithms < 0].sum())
    if reach > format_.bias - 2 or slack[~numbers].any():
        return np.inf  # some order overflows or underflows
    growth = np.prod(1 + format_.epsilon + slack[numbers] / abs(values[numbers])) - 1
    return float(growth * 2.0 ** logarithms.sum() * 2) if numbers.all() else 0.0


@defines("matrix.transpose")
def _transpose(step: Step, x: Lanes, rows: Lanes, columns: Lanes) -> Lanes:
    return x.pick(x.type, _transposition(step.number(columns), step.number(rows)))


@defines("matrix.multiply")
def _matrix_product(step: Step, x: Lanes, y: Lanes, *shape: Lanes) -> Lanes:
    """Matrices are stored a column after another."""
    rows, inner, columns = map(step.number, shape)
    column, row = np.divmod(np.arange(rows * columns), rows)
    multiply, add = ("fmul", "fadd") if x.type.is_float else ("mul", "add")
    terms: list[Lanes] = [
        step.do(
            multiply,
            step.type,
            x.pick(step.type, k * rows + row),
            y.pick(step.type, column * inner + k),
        )
        for k in range(inner)
    ]
    total = terms[0]
    for term in terms[1:]:
        total = step.do(add, step.type, total, term)
    return total
