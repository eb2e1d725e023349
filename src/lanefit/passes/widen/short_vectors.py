"""How much of a loop to do at once, if any."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from math import ceil, gcd

from lanefit.analysis.cost import depths, fitted_bits, lane_bits, sequence_length, shuffle_length
from lanefit.analysis.memory import accessed_value
from lanefit.ir import opcodes, portable, traits
from lanefit.ir.types import Type, i1, is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import UNLIMITED, Body
from lanefit.passes.widen.emit import Plan
from lanefit.passes.widen.folds import Reduction
from lanefit.passes.widen.graph import DeclinedError
from lanefit.targets.target import Target

_WIDEST_ITERATION = 32  # registers; the ragged end of a wider one costs too little to matter
_LONGEST_BODY = 64  # instructions, for unrolling
_LONGEST_FUSED_BODY = 400
_MOST_UNROLLED_ITERATIONS = 16  # up to so many are left to the original loop
_LONG_CHAIN = 24  # more than a processor looks past by itself
_LEAST_GAIN = 1.3
_LOOP_COST = 2
_DIVISION = 6  # instructions, once it is expanded; the cost model only knows it lane by lane
_LONGEST_LOOP = 200


@dataclass(frozen=True)
class Width:
    """Iterations at once. A fraction cuts across them, which only purely lane-wise loops allow."""

    iterations: Fraction
    may_repeat: bool = False  # doing some lanes twice is harmless


def plan_for(body: Body) -> Plan:
    data = [each for each in body.data() if each.op != "phi"]
    if any(each.pitch for each in body.streams):
        raise DeclinedError("its accesses lie too far apart")
    is_dense = all(body.size(a) == body.windows[a].stream.stride for a in data if a in body.windows)
    only_sums = all(isinstance(each, Reduction) for each in body.carried.values())
    is_usual = (
        is_dense
        and only_sums
        and not (body.tables or body.gathers or body.period > 1)
        and len(data) <= _LONGEST_LOOP
    )
    has_vectors = any(accessed_value(each).type.count for each in data)
    width = _choose_width(body, data, body.target) if is_usual and has_vectors else None
    if not width or width.iterations > body.most_iterations:
        raise DeclinedError("it would not be faster")
    return Plan((width.iterations,), width.may_repeat, copies_last=True)


def _types(body: Body, data: list[Instruction]) -> list[Type]:
    types = [accessed_value(inst).type for inst in data]
    return [type_ for type_ in types if type_.element is not i1] or types


def _choose_width(body: Body, data: list[Instruction], target: Target) -> Width | None:
    types = _types(body, data)
    scalar_work = (
        inst.op in traits.LIBRARY_MATH
        or inst.op == portable.ERF
        or (inst.op in opcodes.DIVISIONS and inst.type.bits > 32 and not target.mask_registers)
        for inst in data
        if not target.has(inst.op, inst.type)
    )
    registers = max(map(fitted_bits, types)) / target.register_bits
    if (
        not any(type_.count > 1 for type_ in types)
        or any(scalar_work)
        or registers > _WIDEST_ITERATION
    ):
        return None
    if any(
        inst.op.startswith("llvm.masked.") and not target.has(inst.op, accessed_value(inst).type)
        for inst in data
    ):
        return None  # the branches that stand in for them depend on each iteration's mask
    if _is_one_stream(body, data):
        return _along_the_stream(body, data, types, target)
    return _whole_iterations(body, data, types, target) or _side_by_side(
        body, data, registers, target
    )


def _is_one_stream(body: Body, data: list[Instruction]) -> bool:
    """Whether every lane of every iteration is treated alike."""
    count = accessed_value(data[0]).type.count

    def is_alike(inst: Instruction, position: int, operand: Value) -> bool:
        if not body.is_invariant(operand):
            return operand.type.count == count
        is_table = inst.op == portable.LOOKUP and position == 1
        return (
            is_table
            or not operand.type.count
            or isinstance(operand, Number)
            or operand.op == portable.SPLAT
        )

    has_counter = any(
        each in body.evolution.counters for inst in data for each in body.inputs(inst)
    )
    return (
        bool(count)
        and not has_counter
        and all(
            accessed_value(inst).type.count == count
            and (inst in body.windows or inst.op == portable.LOOKUP or traits.is_lanewise(inst))
            and all(is_alike(inst, *each) for each in enumerate(body.inputs(inst)))
            for inst in data
        )
    )


def _unrolled(
    lanes: int, body: Body, data: list[Instruction], types: list[Type], target: Target
) -> int:
    """More lanes while the loop's own instructions still count."""
    weight = sum(map(lane_bits, types)) / target.register_bits
    widest = max(map(lane_bits, types)) / target.register_bits
    most = _MOST_UNROLLED_ITERATIONS * types[0].count
    longest = max(_LONGEST_BODY, target.longest_unrolled_body // 2)
    registers = max(4, target.slice_registers)
    while lanes * widest < registers and 2 * lanes * weight <= longest and 2 * lanes <= most:
        lanes *= 2
    return lanes


def _along_the_stream(
    body: Body, data: list[Instruction], types: list[Type], target: Target
) -> Width | None:
    count, full = types[0].count, target.register_bits // min(map(lane_bits, types))
    if 0 < target.most_fused_iterations * count < full:
        return Width(Fraction(target.most_fused_iterations))
    lanes = _unrolled(full, body, data, types, target)
    # A loop of a known length is unrolled later, with no rest and with its accesses in order.
    is_unrolled = body.most_trips() < UNLIMITED and not body.carried
    if count % full == 0 and (is_unrolled or 2 * count > lanes):
        return None
    is_whole = lanes % count == 0  # then one array may still be passed as input and output
    if not (body.overwrites_input or body.carried or (body.checks and is_whole)):
        return Width(Fraction(lanes, count), may_repeat=True)
    exact = full // gcd(count, full)
    if exact * count <= 8 * lanes:
        return Width(Fraction(exact * max(1, lanes // (exact * count))))
    return Width(Fraction(lanes // count)) if lanes >= 2 * count else None


def _whole_iterations(
    body: Body, data: list[Instruction], types: list[Type], target: Target
) -> Width | None:
    """Enough to fill the registers, and to make a register of each iteration's scalars."""
    fills = []
    for type_ in types:
        full = target.register_bits // lane_bits(type_)
        fills.append(full // gcd(max(1, type_.count), full))
    vector_fill = max(fill for fill, type_ in zip(fills, types, strict=True) if type_.count)
    scalar_fill = min(
        (fill for fill, type_ in zip(fills, types, strict=True) if not type_.count), default=1
    )
    iterations = max(vector_fill, scalar_fill)
    iterations = min(iterations, target.most_fused_iterations or iterations)
    if any(_takes_many_patterns(inst, iterations, target) for inst in data):
        return None
    apart = _LOOP_COST + sum(_cost_alone(inst, target) for inst in data)
    together = _LOOP_COST + sum(_cost_fused(inst, iterations, target) for inst in data)
    if (
        iterations == 1
        or together > _LONGEST_FUSED_BODY
        or apart < _LEAST_GAIN * together / iterations
    ):
        return None
    # A last step must beat the iterations that it saves, half of them on average, and be small.
    pays = together <= min(_LONGEST_BODY, apart * iterations / 2)
    return Width(
        Fraction(iterations), pays and not (body.overwrites_input or body.carried or body.checks)
    )


def _takes_many_patterns(inst: Instruction, iterations: int, target: Target) -> bool:
    """Where iterations straddle registers, each register is shuffled by a constant of its own."""
    if inst.op != "shufflevector" and inst.op not in traits.REDUCTIONS:
        return False
    if inst.op == "shufflevector" and max(inst.indices) < (count := inst.operands[0].type.count):
        lanes = target.register_bits // lane_bits(inst.type)
        fused = [n * count + max(0, lane) for n in range(iterations) for lane in inst.indices]
        parts = (fused[n : n + lanes] for n in range(0, len(fused), lanes))
        patterns = {tuple(x - min(part) // lanes * lanes for x in part) for part in parts}
        if 4 * len(patterns) <= target.registers:
            return False
    odd = (x.type for x in (inst, *inst.operands) if not is_power_of_two(max(1, x.type.count)))
    return any(2 * _registers(each, iterations, target) > target.registers for each in odd)


def _side_by_side(
    body: Body, data: list[Instruction], registers: float, target: Target
) -> Width | None:
    """A long chain of a few registers leaves the units waiting, so two chains are interleaved."""
    longest = max(depths(data).values())
    work = sum(_registers(accessed_value(inst).type, 1, target) for inst in data)
    is_plain = all(
        inst.op == "shufflevector" or inst in body.windows or traits.is_lanewise(inst)
        for inst in data
    )
    has_room = registers == int(registers) and 4 * registers <= target.registers
    is_waiting = longest >= _LONG_CHAIN and work / longest < target.parallel_chains
    return Width(Fraction(2)) if is_plain and has_room and is_waiting else None


def _registers(type_: Type, iterations: int, target: Target) -> int:
    return ceil(iterations * fitted_bits(type_) / target.register_bits)


def _weight(inst: Instruction, target: Target) -> float:
    """Of one register's worth, in simple instructions."""
    return _DIVISION if inst.op in opcodes.DIVISIONS else sequence_length(inst, target)


def _cost_alone(inst: Instruction, target: Target) -> float:
    type_ = inst.operands[-1].type if inst.op in traits.REDUCTIONS else accessed_value(inst).type
    registers = _registers(type_, 1, target)
    if inst.op in traits.REDUCTIONS:
        steps = type_.count if traits.is_ordered(inst) else (type_.count // registers).bit_length()
        return registers + 2 * steps
    is_ragged = traits.touches_memory(inst) and not is_power_of_two(
        max(1, type_.count) * type_.bits
    )
    if inst.op == "shufflevector" and registers > 1:
        return registers * _shuffle_cost(type_, target) * max(1, _reach(inst, target) - 1)
    size = max(1, type_.count) * type_.bits
    splits_lines = (
        traits.touches_memory(inst) and target.masked_tails and size % target.register_bits
    )
    each = _weight(inst, target) + bool(splits_lines and size > target.register_bits)
    return registers * each + is_ragged


def _shuffle_cost(type_: Type, target: Target) -> float:
    """Of a register whose lanes come from two, in no simple order."""
    lanes = target.register_bits // lane_bits(type_)
    indices = tuple((3 * n + 1) % (2 * lanes) for n in range(lanes))
    return shuffle_length(indices, lane_bits(type_), target)


def _reach(inst: Instruction, target: Target) -> float:
    """How many registers one register of a shuffle's result draws on."""
    lanes = target.register_bits // lane_bits(inst.type)
    parts = [inst.indices[n : n + lanes] for n in range(0, len(inst.indices), lanes)]
    return sum(len({index // lanes for index in part}) for part in parts) / max(1, len(parts))


def _cost_fused(inst: Instruction, iterations: int, target: Target) -> float:
    if inst.op == "bitcast":
        return 0
    moves = not (
        traits.touches_memory(inst) or traits.is_lanewise(inst) or inst.op == portable.LOOKUP
    )
    if not moves:
        return _registers(accessed_value(inst).type, iterations, target) * _weight(inst, target)
    source = max((each.type for each in inst.operands), key=lambda type_: type_.count)
    each = _shuffle_cost(inst.type, target)
    if inst.op in traits.REDUCTIONS:  # halving while the count is even, then a full deinterleave
        odd = (
            source.count
            if traits.is_ordered(inst)
            else source.count // (source.count & -source.count)
        )
        registers = _registers(inst.type, iterations, target)
        return registers * (
            (source.count - odd) * (1 + min(each, 2) * 2) + odd * (1 + (odd - 1) * min(each, 1.5))
        )
    sources = max(1, max(1, source.count) / max(1, inst.type.count) - 1, _reach(inst, target) - 1)
    is_regular = all(is_power_of_two(max(1, type_.count)) for type_ in (source, inst.type))
    return _registers(inst.type, iterations, target) * sources * (1 if is_regular else each)
