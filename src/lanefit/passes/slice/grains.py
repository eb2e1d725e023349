"""Which operations can be done a slice at a time, and how their lanes line up.

An operation repeats in *periods*: so many lanes of its result need so many of each operand. A
lane-wise one has periods of one lane; a shuffle that drops every fourth byte turns four lanes into
three. Connected operations form a cluster. Its *grain* is the least that they can all do whole.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from math import gcd, lcm

from lanefit.analysis.groups import Partition
from lanefit.analysis.memory import accessed_value
from lanefit.ir import edit, portable, traits
from lanefit.ir.constants import lanes_of
from lanefit.ir.function import Function
from lanefit.ir.types import Type, f32, f64, i1
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.passes.normalize.shapes import picks_of

_LONGEST_PERIOD = 256
_ACCESSES = (
    "load",
    "store",
    traits.MASKED_LOAD,
    traits.MASKED_STORE,
    traits.GATHER,
    traits.SCATTER,
)
FOLDS = (*traits.REDUCTIONS, portable.COUNT_TRUE, portable.ACCUMULATE, traits.COMPRESS_STORE)


@dataclass(frozen=True)
class Period:
    result: int  # 0 where the result is not sliced
    operands: tuple[int, ...]  # likewise

    def times(self, factor: int) -> Period:
        return Period(self.result * factor, tuple(lanes * factor for lanes in self.operands))


def is_uniform(value: Value) -> bool:
    """Whether any slice of it can be made on the spot."""
    return value.op == portable.SPLAT or (isinstance(value, Constant) and bool(lanes_of(value)))


def period_of(inst: Instruction, big_endian: bool) -> Period | None:
    vectors = [each.type for each in (inst, *inst.operands) if each.type.count]
    if not vectors or inst.op == portable.SPLAT or not all(map(_can_be_stored, vectors)):
        return None
    has_mask = any(type_.element is i1 for type_ in vectors)
    if has_mask and big_endian:
        return None
    period = _shuffle_period(inst) if inst.op == "shufflevector" else _plain_period(inst)
    return period and period.times(8 if has_mask else 1)  # a slice of a mask is whole bytes


def _can_be_stored(type_: Type) -> bool:
    return type_.element is i1 or type_.bits % 8 == 0


def _plain_period(inst: Instruction) -> Period | None:
    operands = tuple(int(bool(each.type.count)) for each in inst.operands)
    if inst.op == "bitcast" and inst.type.count and operands[0]:
        common = gcd(inst.type.count, inst.operands[0].type.count)
        return Period(inst.type.count // common, (inst.operands[0].type.count // common,))
    if inst.op == portable.LOOKUP:
        return Period(1, (1, 0))
    if inst.op == portable.ACCUMULATE:
        return Period(0, (0, 1, 1))
    if inst.op in FOLDS:
        is_usual = not inst.type.is_float or inst.type in (f32, f64)
        return Period(0, operands) if is_usual else None
    if inst.op in _ACCESSES:
        packed = inst.op not in ("load", "store") and accessed_value(inst).type.element is i1
        return None if packed else Period(int(bool(inst.type.count)), operands)
    is_phi = inst.op == "phi" and edit.can_split_phi(inst)
    if inst.type.count and (is_phi or (traits.is_lanewise(inst) and traits.is_pure(inst))):
        return Period(1, operands)
    return None


def _shuffle_period(inst: Instruction) -> Period | None:
    source = inst.operands[0]
    is_start = inst.indices == tuple(range(inst.type.count))
    if is_start and source.block is not inst.block and 2 * inst.type.count <= source.type.count + 1:
        return None  # a first slice that is cut already would make its whole cluster seem short
    picks, featureless = picks_of(inst), set(filter(_is_featureless, inst.operands))
    for lanes in range(1, min(_LONGEST_PERIOD, len(picks) // 4) + 1):
        steps: dict[Value, int] = {}
        for n, (this, later) in enumerate(zip(picks, picks[lanes:], strict=False)):
            if not (this and later):
                if this or later:
                    break
            elif this[0] != later[0]:
                break
            elif this[0] not in featureless:
                step = steps.setdefault(this[0], later[1] - this[1])
                if step != later[1] - this[1] or (n < lanes and this[1] >= step):
                    break
        else:
            return Period(lanes, tuple(steps.get(each, 0) for each in inst.operands))
    return None


def _is_featureless(value: Value) -> bool:
    """Whether all its lanes are the same, so that a shuffle may pick any."""
    return value.op == portable.SPLAT or (
        isinstance(value, Constant) and len(set(lanes_of(value) or ())) == 1
    )


@dataclass(eq=False)
class Cluster:
    """`grain` gives each member's lanes in one grain; `grains` is how many whole ones there are."""

    members: list[Instruction]
    grain: dict[Instruction, Period] = field(default_factory=dict)
    grains: int = 0

    def sliced_operands(self, inst: Instruction) -> list[Value]:
        pairs = zip(inst.operands, self.grain[inst].operands, strict=True)
        return [operand for operand, lanes in pairs if lanes and not is_uniform(operand)]

    @cached_property
    def vectors(self) -> list[tuple[Type, int]]:
        """Each type that is read or made, with its lanes in a grain, once."""
        pairs = [
            (value.type, lanes)
            for inst in self.members
            for value, lanes in zip(
                (inst, *inst.operands),
                (self.grain[inst].result, *self.grain[inst].operands),
                strict=True,
            )
            if lanes
        ]
        return list(dict.fromkeys(pairs))


def find_clusters(function: Function) -> list[Cluster]:
    big_endian = function.data_layout.big_endian
    periods = {
        inst: period for inst in function.instructions() if (period := period_of(inst, big_endian))
    }
    partition, links = Partition(), dict[Instruction, list[tuple[Instruction, Fraction]]]()
    for inst, period in periods.items():
        for operand, lanes in zip(inst.operands, period.operands, strict=True):
            if (
                lanes
                and isinstance(operand, Instruction)
                and (made := periods.get(operand))
                and made.result
            ):
                partition.join(inst, operand)
                links.setdefault(inst, []).append((operand, Fraction(lanes, made.result)))
                links.setdefault(operand, []).append((inst, Fraction(made.result, lanes)))
    clusters = (_solved(members, periods, links) for members in partition.groups(periods).values())
    return [cluster for cluster in clusters if cluster]


def _solved(
    members: list[Instruction],
    periods: dict[Instruction, Period],
    links: dict[Instruction, list[tuple[Instruction, Fraction]]],
) -> Cluster | None:
    """None if two paths disagree on how fast lanes are consumed."""
    rates, work = {members[0]: Fraction(1)}, [members[0]]
    while work:
        inst = work.pop()
        for other, ratio in links.get(inst, ()):
            rate = rates[inst] if ratio == 1 else rates[inst] * ratio
            if other not in rates:
                work.append(other)
            if rates.setdefault(other, rate) != rate:
                return None
    scale = lcm(*(rate.denominator for rate in rates.values()))
    cluster = Cluster(
        members, {inst: periods[inst].times(int(rates[inst] * scale)) for inst in members}
    )
    cluster.grains = min(type_.count // lanes for type_, lanes in cluster.vectors)
    return cluster
