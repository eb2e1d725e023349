"""Cuts a loop's body into stages, each short enough to run beside the others.

A body is mostly one chain, from a load to a store, and a packet can hold only one link of it. With
three stages a packet can hold three, each from another iteration.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil

from lanefit.analysis.cost import longest_chain
from lanefit.analysis.induction import CountedLoop
from lanefit.analysis.memory import Access, access_of, accessed_value
from lanefit.ir import traits
from lanefit.ir.values import Instruction, Value
from lanefit.targets.hvx.packets import fewest_packets, is_free
from lanefit.targets.target import Target

_AFFINE = ("add", "sub", "mul", "shl", "getelementptr", "ptrtoint", "freeze")
_MOST_STAGES, _SHORTEST_STAGE = 6, 4  # the latter in packets
# Of the packets that a stage may fill; the rest lets LLVM move things about. On 240 loops, a larger
# share gave more packets, and a smaller one no fewer.
_SLACK = 0.4
_LONGEST_BODY = 400
_LONGEST_FOR_LLVM = 27  # packets; its pipeliner tries no longer loop
_LEAST_GAIN = 1.2
_SCALAR_REGISTERS, _PREDICATE_REGISTERS = 20, 3


@dataclass(frozen=True)
class Stages:
    """`indices` follow from the counters alone, so each stage computes its own."""

    count: int
    indices: frozenset[Value]
    of: dict[Value, int]  # for all other instructions and phis
    order: list[Instruction]  # of the instructions, as the stages run side by side


def _indices(loop: CountedLoop) -> frozenset[Value]:
    found: set[Value] = {*loop.counters}
    for inst in loop.block.instructions:
        is_affine = inst.op in _AFFINE or inst is loop.block.terminator.operands[0]
        is_known = all(each in found or not loop.varies(each) for each in inst.operands)
        if is_affine and is_known and not inst.type.count:
            found.add(inst)
    return frozenset(found)


def _conflicts(body: list[Instruction], loop: CountedLoop) -> list[tuple[Value, Value]] | None:
    """The accesses that may meet, in this iteration or another. None if one must not move."""
    accesses: dict[Instruction, Access] = {}
    for inst in body:
        if access := access_of(inst, loop.layout):
            if (
                not access.objects
                or inst.op.startswith("llvm.lifetime")
                or "volatile" in inst.flags
            ):
                return None
            accesses[inst] = access.anywhere()
        elif not traits.is_pure(inst) or traits.may_trap(inst):
            return None
    return [
        (write, other)
        for write in accesses
        if accesses[write].writes
        for other in accesses
        if accesses[write].overlaps(accesses[other])
    ]


def _packets(inst: Instruction) -> int:
    return 0 if is_free(inst) else 1


def _heights(
    body: list[Instruction], waits_for: Callable[[Instruction], Iterable[Value]]
) -> dict[Value, int]:
    """How many packets must follow each instruction."""
    heights: dict[Value, int] = dict.fromkeys(body, 0)
    for inst in reversed(body):
        for each in waits_for(inst):
            if isinstance(each, Instruction) and each in heights:
                heights[each] = max(heights[each], heights[inst] + _packets(each))
    return heights


def _assign(
    body: list[Instruction],
    loop: CountedLoop,
    wanted: dict[Value, int],
    ties: list[tuple[Value, Value]],
) -> dict[Value, int]:
    """Moves instructions to earlier stages until none is after its user, or apart from a tie."""
    stage = wanted | dict.fromkeys(loop.others, max(wanted.values()))
    bounds: list[tuple[Value, Value]] = [
        (each, inst) for inst in reversed(body) for each in inst.operands if each in stage
    ]
    bounds += [(loop.following(phi), phi) for phi in loop.others if loop.following(phi) in stage]
    bounds += [*ties, *((other, one) for one, other in ties)]
    while late := [(first, then) for first, then in bounds if stage[first] > stage[then]]:
        for first, then in late:
            stage[first] = min(stage[first], stage[then])
    return stage


def _fits_registers(body: list[Instruction], stage: dict[Value, int], target: Target) -> bool:
    """What passes from stage to stage, and what the loop only reads, must leave room for work."""
    spans: dict[Value, int] = {}
    for inst in body:
        for each in inst.operands:
            span = stage[inst] - stage[each] + (each.op == "phi") if each in stage else 1
            if each.op or each.type.count:
                spans[each] = max(spans.get(each, 0), span)
    vectors = sum(
        n * x.type.count * 32 // target.register_bits for x, n in spans.items() if x.type.bits > 1
    )
    predicates = sum(n for x, n in spans.items() if x.type.bits == 1 and x in stage)
    scalars = sum(n for x, n in spans.items() if not x.type.count and x in stage)
    return (
        vectors <= target.registers - 8
        and predicates <= _PREDICATE_REGISTERS
        and scalars <= _SCALAR_REGISTERS
    )


def _longest_stage(body: list[Instruction], stage: dict[Value, int]) -> float:
    stages = ([inst for inst in body if stage[inst] == n] for n in {stage[inst] for inst in body})
    return max(max(longest_chain(each, length=_packets).values()) for each in stages)


def _side_by_side(
    body: list[Instruction], stage: dict[Value, int], ties: list[tuple[Value, Value]]
) -> list[Instruction]:
    """All stages end together, each instruction as late as it may be."""
    position: dict[Value, int] = {inst: n for n, inst in enumerate(body)}
    earlier: dict[Value, list[Value]] = {}
    for tie in ties:
        first, then = sorted(tie, key=position.__getitem__)
        earlier.setdefault(then, []).append(first)

    def waits_for(inst: Instruction) -> Iterable[Value]:
        inputs = (*inst.operands, *earlier.get(inst, ()))
        return (each for each in inputs if each is not inst and stage.get(each) == stage[inst])

    height = _heights(body, waits_for)
    return sorted(body, key=lambda inst: (-height[inst], -stage[inst]))


def _is_plain(body: list[Instruction], ties: list[tuple[Value, Value]]) -> bool:
    """LLVM's pipeliner does better than stages, if only whole registers pass through the loop."""
    own = set[Value](body)
    for inst in (each for each in body if not is_free(each)):
        type_ = accessed_value(inst).type
        if not type_.count or (type_.bits == 1 and not own.isdisjoint(inst.operands)):
            return False
    return all(other.op == "store" for _, other in ties)


def choose_stages(loop: CountedLoop, target: Target) -> Stages | None:
    indices = _indices(loop)
    body = [
        i for i in loop.block.instructions[:-1] if i.op not in ("phi", "#dbg") and i not in indices
    ]
    if not 0 < len(body) <= _LONGEST_BODY or not any(inst.type.count for inst in body):
        return None
    if loop.block.terminator.operands[0] not in indices or (ties := _conflicts(body, loop)) is None:
        return None
    packets = fewest_packets(body, target.register_bits // 8) + 0.5
    if packets < _LONGEST_FOR_LLVM and _is_plain(body, ties):
        return None
    ties += [
        (inst, inst.operands[0])
        for inst in body
        if inst.op == "ptrtoint" and inst.operands[0] in body
    ]
    heights = _heights(body, lambda inst: inst.operands)
    chain = max(heights.values()) + 1
    for count in range(
        min(_MOST_STAGES, ceil(chain / max(_SHORTEST_STAGE, _SLACK * packets))), 1, -1
    ):
        depth = ceil(chain / count)
        stage = _assign(body, loop, {x: count - 1 - h // depth for x, h in heights.items()}, ties)
        gains = chain + packets / 2 >= _LEAST_GAIN * max(packets, _longest_stage(body, stage))
        used = {stage[inst] for inst in body}
        if gains and used == set(range(count)) and _fits_registers(body, stage, target):
            return Stages(count, indices, stage, _side_by_side(body, stage, ties))
    return None
