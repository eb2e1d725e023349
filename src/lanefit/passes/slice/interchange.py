"""Chooses the loops, and the runs of loops and branches, that are repeated for each slice."""

from itertools import takewhile

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import Flow, Loop
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction
from lanefit.passes.normalize.blocks import tidy_blocks
from lanefit.passes.slice import sizing
from lanefit.passes.slice.carried import Round
from lanefit.passes.slice.grains import Cluster, find_clusters
from lanefit.passes.slice.regions import isolate_forks_and_joins, regions_from
from lanefit.targets.target import Target


def interchange(function: Function, target: Target) -> bool:
    """Returns whether anything was sliced. Runs pay only where the stack is slow."""
    takes_runs, changed = bool(target.spill_threshold), False
    if takes_runs:
        isolate_forks_and_joins(function)
    while (_interchange_regions if takes_runs else _interchange_loops)(function, target):
        changed = True
        remove_dead_code(function)
    if takes_runs:
        tidy_blocks(function)
        remove_dead_code(function)
    return changed


def _interchange_loops(function: Function, target: Target) -> bool:
    flow = Flow(function)
    if not any(phi.type.count for loop in flow.loops for phi in loop.header.phis()):
        return False
    cluster_of = _cluster_of(function)
    round_ = Round(function, target, flow)
    for loop in reversed(flow.loops):
        if round_.postpones(loop):
            continue
        for cluster in _clusters_of_phis(loop.header, cluster_of):
            if _gains(cluster, loop, target) and round_.slice_with_loop(cluster, loop):
                break
    return round_.finish()


def _interchange_regions(function: Function, target: Target) -> bool:
    """Takes as many loops and branches together as it can, so that no lane waits between them."""
    flow, cluster_of = Flow(function), _cluster_of(function)
    round_, headers = Round(function, target, flow), {loop.header for loop in flow.loops}
    joins: dict[Block, Block] = {}  # by the block that dominates it
    for block in flow.order:
        if block.phis() and block not in headers:
            joins[flow.immediate_dominators[block]] = block
    for start in flow.order:
        merging = start if start in headers else joins.get(start)
        for cluster in _clusters_of_phis(merging, cluster_of) if merging else ():
            if _slice_largest_region(start, cluster, round_, headers):
                break
    return round_.finish()


def _slice_largest_region(
    start: Block, cluster: Cluster, round_: Round, headers: set[Block]
) -> bool:
    def admits(block: Block) -> bool:
        """A loop that carries none of the lanes would be repeated for nothing."""
        is_foreign = block in headers and cluster.grain.keys().isdisjoint(block.phis())
        return not is_foreign and round_.can_repeat(block, cluster)

    regions = regions_from(start, round_.flow, admits)
    if not regions or round_.postpones(regions[0]):
        return False
    gaining = takewhile(lambda region: _gains(cluster, region, round_.target), regions)
    return any(round_.slice_with_loop(cluster, region) for region in gaining)


def _cluster_of(function: Function) -> dict[Instruction, Cluster]:
    return {inst: cluster for cluster in find_clusters(function) for inst in cluster.members}


def _clusters_of_phis(block: Block, cluster_of: dict[Instruction, Cluster]) -> list[Cluster]:
    return list(dict.fromkeys(cluster_of[phi] for phi in block.phis() if phi in cluster_of))


def _gains(cluster: Cluster, loop: Loop, target: Target) -> bool:
    inside = [inst for block in loop.blocks for inst in block.instructions if inst in cluster.grain]
    pressure = sizing.carried_registers(cluster, inside, target) * cluster.grains
    if pressure <= target.registers - target.spare_registers:
        return False
    step = sizing.grains_per_carried_slice(cluster, inside, target)
    is_smaller = step < cluster.grains and 2 * step <= cluster.grains + 1
    return is_smaller and sizing.has_chains_to_spare(cluster, inside, target)
