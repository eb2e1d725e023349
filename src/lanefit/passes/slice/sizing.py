"""Whether slicing a cluster pays, and how large a slice should be."""

from collections.abc import Iterable, Sequence
from math import gcd

from lanefit.analysis.cost import depths
from lanefit.ir import traits
from lanefit.ir.types import Type, i1
from lanefit.ir.values import Instruction
from lanefit.passes.expand import math
from lanefit.passes.slice.grains import Cluster, is_uniform
from lanefit.targets.target import Target

_LONGEST_BODY = 96  # instructions; past that, unrolling saves nothing
_LONGEST_UNSLICED = 3000


def _lane_bits(type_: Type) -> int:
    return max(type_.bits or 64, 8)


def registers(type_: Type, lanes: int, target: Target) -> float:
    """What so many lanes take. An element that the target lacks takes a register a lane."""
    return lanes * _lane_bits(type_) / target.register_bits if target.holds(type_) else lanes


def _grain_registers(cluster: Cluster, values: Iterable[Instruction], target: Target) -> float:
    return sum(registers(each.type, cluster.grain[each].result, target) for each in values)


def _widest(cluster: Cluster, target: Target) -> float:
    return max(registers(type_, lanes, target) for type_, lanes in cluster.vectors)


def fits_without_stack(cluster: Cluster, target: Target) -> bool:
    return _widest(cluster, target) * cluster.grains <= target.spill_threshold


def is_worth_slicing(
    cluster: Cluster, target: Target, *, through_stack: bool, guarded: bool
) -> bool:
    """Straight code in a good order needs few registers too, so a loop must come for free."""
    widest = _widest(cluster, target) * cluster.grains
    weight = _grain_registers(cluster, cluster.members, target) * cluster.grains
    for inst in cluster.members:
        if math.applies_to(inst, target):
            length = math.instructions(inst.op, inst.type)
            weight += length * _grain_registers(cluster, [inst], target) * cluster.grains
    if through_stack:
        return widest > target.registers and weight > _LONGEST_UNSLICED
    if weight <= target.longest_straight_code and widest <= 2 * target.registers:
        return False
    return widest > (target.registers if guarded else target.registers // 2)


def _whole_registers(vectors: Iterable[tuple[Type, int]], target: Target) -> list[int]:
    """For each vector, the fewest grains that fill its registers."""
    counts = []
    for type_, lanes in vectors:
        if type_.element is not i1 and target.holds(type_):
            per_register = target.register_bits // _lane_bits(type_)
            counts.append(per_register // gcd(lanes, per_register))
    return counts or [target.register_bits // 64 if type_.element is i1 else 1]


def grains_per_slice(cluster: Cluster, body: Sequence[Instruction], target: Target) -> int:
    """Enough registers side by side to hide latency and the loop's own instructions."""
    step = max(_whole_registers(cluster.vectors, target))
    weight, widest = _grain_registers(cluster, body, target), _widest(cluster, target)
    float_sums = sum(traits.REDUCTIONS.get(inst.op) in ("fadd", "fmul") for inst in body)
    wanted = min(8, target.registers // (2 * float_sums)) if float_sums else target.slice_registers
    while (
        widest * step < wanted
        and 2 * weight * step <= max(_LONGEST_BODY, target.longest_straight_code * 2 // 3)
        and 4 * step <= cluster.grains
    ):
        step *= 2
    return step


def carried_registers(cluster: Cluster, loop: Sequence[Instruction], target: Target) -> float:
    """What one grain keeps in registers round a loop: its phis, and a vector on its way in.

    What the loop only reads counts too if the stack is slow.
    """
    phis: dict[object, float] = {}  # by block: those of an inner loop or a join replace the others
    for phi in (inst for inst in loop if inst.op == "phi"):
        phis[phi.block] = phis.get(phi.block, 0) + _grain_registers(cluster, [phi], target)
    loads = (
        registers(inst.type, cluster.grain[inst].result, target)
        for inst in loop
        if inst.op == "load"
    )
    read = {
        value: registers(value.type, lanes, target)
        for inst in (loop if target.spill_threshold else ())
        for value, lanes in zip(inst.operands, cluster.grain[inst].operands, strict=True)
        if lanes and inst.op != "phi" and not is_uniform(value)
    }
    invariants = sum(read[value] for value in read.keys() - set(loop))
    return max(phis.values(), default=0) + max(loads, default=0) + invariants


def grains_per_carried_slice(cluster: Cluster, loop: Sequence[Instruction], target: Target) -> int:
    """As much as stays in registers, or more if the units would wait on too few chains."""
    per_grain, chains = (
        carried_registers(cluster, loop, target),
        _parallelism(cluster, loop, target),
    )
    step = min(_whole_registers(cluster.vectors, target))
    room = target.registers - target.spare_registers
    while 2 * step < cluster.grains and (
        2 * step * per_grain <= room or 2 * step * chains <= target.parallel_chains
    ):
        step *= 2
    return step


def has_chains_to_spare(cluster: Cluster, loop: Sequence[Instruction], target: Target) -> bool:
    """If not, spills cost less than the waiting that smaller slices would bring."""
    return cluster.grains * _parallelism(cluster, loop, target) > target.parallel_chains


def _parallelism(cluster: Cluster, loop: Sequence[Instruction], target: Target) -> float:
    """A grain's operations for each step of the longest chain that leads round the loop."""
    depth = depths(loop, (inst for inst in loop if inst.op == "phi"))
    work = _grain_registers(
        cluster, (inst for inst in loop if inst.op not in ("phi", "load")), target
    )
    return work / max(1, *depth.values())
