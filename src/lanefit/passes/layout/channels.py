"""Finds vectors of short structures, such as points or pixels, that are best split by channel.

    in order      x0 y0 z0 x1 | y1 z1 x2 y2 | z2 x3 y3 z3
    by channel    x0 x1 x2 x3 | y0 y1 y2 y3 | z0 z1 z2 z3

By channel, a shuffle within each structure only renames registers, and the accesses pay instead.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from lanefit.analysis.groups import Partition
from lanefit.analysis.memory import accessed_value
from lanefit.ir import portable, traits
from lanefit.ir.types import Type, i1
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.passes.layout.layout import Layout, Policy
from lanefit.passes.normalize.shapes import picks_of

_CHANNELS = (2, 3, 4)
# A plain split into channels and back costs the same either way, and must stay as it is.
_LEAST_GAIN = 1.25
_DEALING_ACCESS = 0.75  # shuffles a register: what ld3 and st3 cost beyond ldp and stp


@lru_cache(maxsize=256)
def by_channel(count: int, structures: int, lanes: int, bits: int) -> Layout:
    """For a vector of so many structures, in pieces of so many lanes."""
    channels = count // structures
    groups = (
        tuple(n * channels + channel for n in range(start, start + lanes))
        for channel in range(channels)
        for start in range(0, structures, lanes)
    )
    return Layout(tuple(groups), bits)


def find_structures(members: Sequence[Instruction], policy: Policy) -> dict[Value, int]:
    """For each instruction that is to be laid out by channel, how many structures it has."""
    if not policy.target.splits_channels or all(inst.op != "shufflevector" for inst in members):
        return {}
    partition, found = Partition(), dict[Value, int]()
    for inst in members:
        for operand in _own_vectors(inst):
            if operand.op != "load":
                partition.join(inst, operand)
    inner = [inst for inst in members if inst.op != "load"]
    for group in partition.groups(inner).values():
        if structures := _structures_in(group, policy):
            found |= dict.fromkeys(group, structures)
    return found


def _own_vectors(inst: Instruction) -> Iterator[Value]:
    """Its vector operands, but for those that cost nothing in any order."""
    for each in inst.operands:
        if each.type.count and not isinstance(each, Constant) and each.op != portable.SPLAT:
            yield each


def _structures_in(group: list[Instruction], policy: Policy) -> int:
    """0 if the group is best left in order."""
    shuffles = [inst for inst in group if inst.op == "shufflevector"]
    if not shuffles or not all(map(_keeps_structures, group)):
        return 0
    operands = dict.fromkeys(each for inst in group for each in _own_vectors(inst))
    types = {each.type for each in (*operands, *map(accessed_value, group))}
    if not all(each.op and policy.holds(each.type) for each in operands):
        return 0
    if not all(type_.count and type_.bits and policy.holds(type_) for type_ in types):
        return 0
    if any(inst.type.element is i1 for inst in shuffles):
        return 0
    lanes = policy.lanes_per_piece(min(type_.bits for type_ in types if type_.element is not i1))
    longest = max(type_.count for type_ in types)
    for structures in (longest // n for n in _CHANNELS if longest % (n * lanes) == 0):
        if all(type_.count % structures == 0 for type_ in types) and all(
            _is_within_structures(inst, structures) for inst in shuffles
        ):
            accessed = [each.type for each in operands if each.op == "load"]
            accessed += (inst.operands[0].type for inst in group if inst.op == "store")
            split = sum(_splitting_cost(type_, structures, policy) for type_ in accessed)
            in_order = sum(_shuffle_cost(inst, structures, policy) for inst in shuffles)
            return structures if in_order > _LEAST_GAIN * split else 0
    return 0


def _keeps_structures(inst: Instruction) -> bool:
    if inst.op in ("shufflevector", "store"):
        return True
    counts = {each.type.count for each in (inst, *_own_vectors(inst))}
    return traits.is_lanewise(inst) and len(counts) == 1 and 0 not in counts


def _is_within_structures(shuffle: Instruction, structures: int) -> bool:
    """Whether each structure picks the same channels of its own."""
    own, channels = set(_own_vectors(shuffle)), shuffle.type.count // structures
    sources: dict[int, tuple[Value, int]] = {}
    for lane, pick in enumerate(picks_of(shuffle)):
        if not pick:
            continue
        source, channel = pick[0], 0
        if source in own:
            structure, channel = divmod(pick[1], source.type.count // structures)
            if structure != lane // channels:
                return False
        if sources.setdefault(lane % channels, (source, channel)) != (source, channel):
            return False
    return True


def _splitting_cost(type_: Type, structures: int, policy: Policy) -> float:
    """In shuffles, for a load or a store."""
    channels, costs = type_.count // structures, policy.target.shuffles
    each: float = min(2, channels - 1)
    if channels <= costs.interleaved_accesses and type_.bits <= costs.widest_interleaved:
        each = min(each, _DEALING_ACCESS)
    return each * policy.target.registers_for(type_)


def _shuffle_cost(shuffle: Instruction, structures: int, policy: Policy) -> float:
    """In order. One that splits a load or joins for a store costs what it does by channel."""
    own = list(_own_vectors(shuffle))
    if own and all(each.type.count == structures for each in own):
        joins = len({pick[0] for pick in picks_of(shuffle) if pick}) > 1
        if joins:
            return _splitting_cost(shuffle.type, structures, policy)
    if shuffle.type.count == structures and own and all(each.op == "load" for each in own):
        whole = own[0].type
        return _splitting_cost(whole, structures, policy) * structures / whole.count
    lanes, picks = policy.lanes_per_piece(shuffle.type.bits), picks_of(shuffle)
    pieces = (picks[n : n + lanes] for n in range(0, len(picks), lanes))
    reaches = (len({(pick[0], pick[1] // lanes) for pick in each if pick}) for each in pieces)
    return sum(min(2, max(1, reach - 0.5)) for reach in reaches)
