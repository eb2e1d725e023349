"""What instructions cost, in cycles of a wide out-of-order core.

It prices scalar code and vectors that fit. The numbers are rounded from the tables that llvm-mca
has for Skylake, Zen 3 and Neoverse V2; where those differ much, the target's record decides.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.induction import fixed_trips
from lanefit.analysis.memory import accessed_value
from lanefit.analysis.ranges import fits_in
from lanefit.ir import opcodes, traits
from lanefit.ir.constants import number
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import Type, ceil_power_of_two, i1, i64, is_power_of_two
from lanefit.ir.values import ASIDE, Block, Instruction, Number, Value
from lanefit.targets.target import Target

SCALAR, VECTOR, SHUFFLE, LANE_MOVE = 0.25, 0.4, 0.6, 0.7  # one simple instruction of each kind
_FREE = frozenset(
    "phi getelementptr freeze bitcast ptrtoint inttoptr extractvalue insertvalue #dbg".split()
)
_SCALAR_COSTS = {
    **dict.fromkeys(("zext", "sext", "trunc"), 0.05),
    **dict.fromkeys(("load", "fadd", "fsub", "fmul", "llvm.fmuladd", "llvm.fma", "br"), 0.4),
    **dict.fromkeys(("store", "mul", "llvm.abs", *traits.INTEGER_EXTREMES), 0.55),
    **dict.fromkeys(("sitofp", "uitofp", "fptosi", "fptoui", "fcmp", *traits.SATURATING), 0.8),
    **dict.fromkeys(("fdiv", "llvm.sqrt", "switch"), 3.0),
    **dict.fromkeys(opcodes.DIVISIONS, 7.0),
    **dict.fromkeys((*traits.LIBRARY_MATH, "call"), 20.0),
}
_LATENCIES = {
    **dict.fromkeys(("mul", "fadd", "fsub", "fmul", "fcmp", "extractelement"), 3),
    **dict.fromkeys(("load", "llvm.fmuladd", "llvm.fma", "sitofp", "fptosi"), 4),
    **dict.fromkeys(("fdiv", "llvm.sqrt", *opcodes.DIVISIONS), 13),
}
_BY_A_CONSTANT = 1.3  # a division, as a high product and a shift
_UNKNOWN_TRIPS = 8
_MISPREDICTIONS = 1.5  # of a branch on data: 15 cycles, one time in ten
_UNFORESEEN_END = 7  # of an inner loop whose length depends on data: likewise, every other time


def lane_bits(type_: Type) -> int:
    """What a lane takes in a register once it is fitted."""
    return max(8, ceil_power_of_two(type_.bits))


def fitted_bits(type_: Type) -> int:
    """Likewise for all lanes. A scalar counts as one."""
    return max(1, type_.count) * lane_bits(type_)


def is_part_of_its_user(inst: Instruction, target: Target) -> bool:
    """Where loads do not extend, instructions widen half a register as they read it."""
    is_half = inst.op == "shufflevector" and inst.type.count < inst.operands[0].type.count
    is_extension = bool(inst.type.count) and inst.op in ("zext", "sext")
    return not target.extending_loads and (is_half or is_extension)


def latency(inst: Instruction) -> float:
    is_free = inst.op in _FREE or (inst.op in ("zext", "sext", "trunc") and not inst.type.count)
    return 0 if is_free else _LATENCIES.get(inst.op, 1)


def throughput(inst: Instruction, target: Target) -> float:
    """The cycles that it takes among many that do not wait for each other."""
    if inst.op in _FREE:
        is_mask = inst.op == "bitcast" and inst.operands[0].type.element is i1
        return LANE_MOVE * is_mask
    lanes = max(each.type.count for each in (inst, *inst.operands))
    if not lanes:
        if inst.op in opcodes.DIVISIONS and isinstance(inst.operands[1], Number):
            # A sign is added back, and a product of 128 bits takes a slower instruction.
            return _BY_A_CONSTANT + 2 * SCALAR * (inst.op.startswith("s") + (inst.type.bits == 64))
        return _SCALAR_COSTS.get(inst.op, SCALAR)
    if inst.op in ("extractelement", "insertelement"):
        return LANE_MOVE
    if inst.op == "shufflevector":
        return _shuffle(inst, target)
    if inst.op in traits.REDUCTIONS:
        steps = lanes if traits.is_ordered(inst) else lanes.bit_length()
        return 1 if inst.type is i1 else steps * (VECTOR + SHUFFLE)
    if inst.op in ("load", "store"):
        return 0.5 if inst.op == "load" else 1
    if inst.op in traits.READS or inst.op in traits.WRITES:
        is_native = target.has(inst.op, accessed_value(inst).type)
        if inst.op == traits.MASKED_STORE and is_native and target.slow_masked_stores:
            return 12  # as on Zen 3; Skylake takes one
        return lanes * 0.8 if inst.op == traits.GATHER or not is_native else 2
    if inst.op in traits.GENERIC_LANEWISE and not target.has(inst.op, inst.operands[0].type):
        by_lanes = inst.op in opcodes.DIVISIONS or inst.op in traits.LIBRARY_MATH
        return lanes * (_SCALAR_COSTS[inst.op] + 2 * LANE_MOVE) if by_lanes else 6 * VECTOR
    return VECTOR * sequence_length(inst, target)


def sequence_length(inst: Instruction, target: Target) -> float:
    """In simple instructions, for what LLVM accepts but few machines do in one."""
    if inst.op in ("fdiv", "llvm.sqrt"):
        return 12
    if inst.op in ("llvm.ctlz", "llvm.cttz", "llvm.ctpop", "llvm.bitreverse"):
        return 2 if target.mask_registers or not target.extending_loads else 10
    if inst.op == "mul" and inst.type.bits == 64 and _multiplies_words(inst):
        return 1
    if inst.op == "mul":
        return {8: 4, 32: 1.5, 64: 2 if target.has("sitofp", i64) else 4}.get(inst.type.bits, 1)
    is_uneven = inst.op in opcodes.SHIFTS and not isinstance(inst.operands[1], Number)
    if is_uneven and target.extending_loads and inst.operands[1].op != "shufflevector":
        is_direct = target.shifts_words_apart and inst.type.bits >= (
            16 if target.mask_registers else 32
        )
        return 1 if is_direct else 6
    return 1.5 if inst.op in ("zext", "sext", "trunc", "select") else 1


def _multiplies_words(inst: Instruction) -> bool:
    return all(fits_in(each, 32, signed=False) for each in inst.operands)


def _shuffle(inst: Instruction, target: Target) -> float:
    lanes = inst.operands[0].type.count
    if inst.type.count != lanes or not is_power_of_two(lanes) or inst.type.bits < 8:
        return SHUFFLE * (inst.indices[0] > 0 or inst.type.count > lanes)
    mask = inst.indices
    if number(inst.operands[-1]) == 0:  # most shuffles can make zeros as they go
        mask = tuple(lane if lane < lanes else -1 for lane in mask)
        return SHUFFLE * max(1, shuffle_length(mask, inst.type.bits, target))
    return SHUFFLE * shuffle_length(mask, inst.type.bits, target)


def shuffle_length(indices: tuple[int, ...], bits: int, target: Target) -> float:
    """In simple shuffles, for a register whose lanes come from one or two."""
    return min(8, target.shuffles.of(indices, bits))


def longest_chain(
    instructions: Iterable[Instruction],
    starts: Iterable[Value] | None = None,
    length: Callable[[Instruction], float] = latency,
) -> dict[Value, float]:
    """When each result is ready. With `starts`, only chains from those values count."""
    ready: dict[Value, float] = dict.fromkeys(starts or (), 0)
    for inst in instructions:
        known = [ready[each] for each in inst.operands if each in ready]
        if inst not in ready and (known or starts is None):
            ready[inst] = length(inst) + max(known, default=0)
    return ready


def depths(
    instructions: Iterable[Instruction], starts: Iterable[Value] | None = None
) -> dict[Value, float]:
    """The longest chain to each result, in instructions."""
    return longest_chain(instructions, starts, lambda _: 1)


def recurrence(loop: Loop) -> float:
    """The longest chain from a phi to its own next value. No iteration can take less."""
    instructions = [inst for block in loop.blocks for inst in block.instructions]
    chains = [0.0]
    for phi in loop.header.phis()[:32]:
        ready = longest_chain(instructions, [phi])
        chains += (ready.get(each, 0) for each in phi.operands)
    return max(chains)


def inner_trips(loop: Loop, flow: Flow, layout: DataLayout) -> int:
    """What to assume for the inner loops of its wide form, whose counters are harder to read."""
    inner = (each for each in flow.loops if each.parent is loop)
    return max([_UNKNOWN_TRIPS, *(fixed_trips(each, layout) for each in inner)])


def iteration_cost(
    loop: Loop,
    flow: Flow,
    layout: DataLayout,
    target: Target,
    *,
    rare: Collection[Block] = (),
    unknown_trips: int = _UNKNOWN_TRIPS,
) -> float:
    """Each side of a branch is taken to be as likely, unless it leaves or is marked as rare."""
    children = {each.header: each for each in flow.loops if each.parent is loop}
    weights, total, loaded = {loop.header: 1.0}, 0.0, _loaded_values(loop)
    for block in (each for each in loop.blocks if each in weights):
        if child := children.get(block):
            trips = fixed_trips(child, layout) or unknown_trips
            cycles = trips * iteration_cost(child, flow, layout, target)
            onward = [each for _, each in child.exits() if each in loop]
            if any(each.terminator.operands[0] in loaded for each, _ in child.exits()):
                cycles += _UNFORESEEN_END
        else:
            cycles = sum(throughput(inst, target) for inst in block.instructions)
            onward = [each for each in _likely_successors(block, loop, flow) if each not in rare]
            if len(set(onward)) > 1 and block.terminator.operands[0] in loaded:
                cycles += _MISPREDICTIONS
        total += weights[block] * cycles
        for successor, share in _shares(block, onward, flow):
            weights[successor] = weights.get(successor, 0) + weights[block] * share
    return max(total, recurrence(loop))


def _shares(block: Block, onward: list[Block], flow: Flow) -> list[tuple[Block, float]]:
    """Many ways out to one block, with only arithmetic between them, are a loop that LLVM has
    unrolled. It is taken to run about as long as if it were still a loop.
    """
    if len(onward) == 2 and all(inst.op != "load" for inst in block.instructions):
        stay, leave = sorted(onward, key=lambda each: len(flow.predecessors[each]))
        if len(flow.predecessors[leave]) >= _UNKNOWN_TRIPS:
            return [(stay, 1 - 1 / _UNKNOWN_TRIPS), (leave, 1 / _UNKNOWN_TRIPS)]
    return [(each, 1 / len(onward)) for each in onward]


def _loaded_values(loop: Loop) -> set[Value]:
    """Those that depend on what an iteration loads."""
    found: set[Value] = set()
    for inst in (each for block in loop.blocks for each in block.instructions):
        if inst.op == "load" or not found.isdisjoint(inst.operands):
            found.add(inst)
    return found


def _likely_successors(block: Block, loop: Loop, flow: Flow) -> list[Block]:
    inside = (each for each in block.successors() if each in loop and each.name != ASIDE)
    return [each for each in inside if flow.position[each] > flow.position[block]]
