"""Turns wide lane-wise regions into loops over slices, so code does not grow with width."""

from dataclasses import replace

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import Flow
from lanefit.analysis.memory import access_of
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Block
from lanefit.passes.normalize import BASICS
from lanefit.passes.slice import sizing
from lanefit.passes.slice.grains import FOLDS, Cluster, find_clusters
from lanefit.passes.slice.homes import Homes, in_step
from lanefit.passes.slice.interchange import interchange
from lanefit.passes.slice.straight import BlockSlicer
from lanefit.passes.slice.streams import load_streams
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target


def slice_function(function: Function, target: Target) -> None:
    widths = [
        target.registers_for(inst.type) for inst in function.instructions() if inst.type.count
    ]
    stored = (
        target.registers_for(i.operands[0].type) for i in function.instructions() if i.op == "store"
    )
    phis = (target.registers_for(phi.type) for block in function.blocks for phi in block.phis())
    if max([0, *widths, *stored]) <= target.registers // 2 and sum(phis) <= target.registers // 2:
        return
    if function.is_optimized_for_size:
        target = replace(target, slice_registers=1, longest_straight_code=0)
    load_streams(function)
    changed = interchange(function, target)
    if _slice_blocks(function, target) or changed:
        rewrite(function, target, BASICS)


def _chosen_clusters(function: Function, target: Target) -> list[Cluster]:
    users, chosen = function.users(), []
    for cluster in find_clusters(function):
        inputs = (each for inst in cluster.members for each in cluster.sliced_operands(inst))
        outputs = (
            user
            for inst in cluster.members
            if inst.type.count and inst.op not in FOLDS
            for user in users.get(inst, ())
        )
        crosses_blocks = any(inst.op == "phi" for inst in cluster.members)
        through_stack = crosses_blocks or any(
            each not in cluster.grain for each in (*inputs, *outputs)
        )
        guarded = cluster.grains > 1 and _may_overlap(cluster, function)
        needs_homes = through_stack or guarded or len({inst.block for inst in cluster.members}) > 1
        if needs_homes and sizing.fits_without_stack(cluster, target):
            continue
        if cluster.grains > 1 and sizing.is_worth_slicing(
            cluster, target, through_stack=through_stack, guarded=guarded
        ):
            chosen.append(cluster)
    return chosen


def _may_overlap(cluster: Cluster, function: Function) -> bool:
    accesses = {
        inst: access
        for inst in cluster.members[:256]
        if (access := access_of(inst, function.data_layout))
    }
    return any(
        access.overlaps(accesses[write]) and not in_step(inst, write, cluster, function)
        for write in accesses
        if write.op in traits.WRITES
        for inst, access in accesses.items()
        if inst is not write
    )


def _demote_phis(function: Function, target: Target, clusters: list[Cluster]) -> None:
    """A phi that stays too wide for registers becomes stores before it and a load in its place."""
    homes = Homes(function, target)
    for cluster in clusters:
        for phi in [inst for inst in cluster.members if inst.op == "phi"]:
            slot, block = homes.slot(phi.type, carried=True), phi.block
            assert block
            for source, value in dict(zip(phi.incoming, phi.operands, strict=True)).items():
                edit.place_at(build.store(value, slot, slot.align), source, -1, source.terminator)
            load = build.load(phi.type, slot, slot.align)
            phi.replacement = edit.place_at(load, block, edit.first_free_position(block), phi)
    remove_dead_code(function)


def _slice_blocks(function: Function, target: Target) -> bool:
    clusters = _chosen_clusters(function, target)
    if any(inst.op == "phi" for cluster in clusters for inst in cluster.members):
        _demote_phis(function, target, clusters)
        clusters = [
            cluster
            for cluster in _chosen_clusters(function, target)
            if all(i.op != "phi" for i in cluster.members)
        ]
    if not clusters:
        return False
    cluster_of = {inst: cluster for cluster in clusters for inst in cluster.members}
    homes, additions = Homes(function, target), dict[Block, list[Block]]()
    busy = {
        inst.block
        for inst in function.instructions()
        if inst in cluster_of or not cluster_of.keys().isdisjoint(inst.operands)
    }
    for block in Flow(function).order:
        if block in busy:
            slicer = BlockSlicer(function, target, cluster_of, homes, block)
            slicer.run()
            additions[block] = slicer.added
    edit.insert_blocks(function, additions)
    homes.finish()
    return True
