"""Several reductions, each wanted in one lane of a vector, share their shuffles.

Each round combines the lanes of two vectors in pairs, and so halves the number of vectors.
"""

from collections.abc import Sequence

from lanefit.analysis.cost import lane_bits
from lanefit.ir import build
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import ceil_power_of_two, i8, i16, i32, is_power_of_two
from lanefit.ir.values import Value
from lanefit.targets.target import Target

_WIDEST_REGISTER = 512  # bits; in longer ones, runs move no more cheaply than single lanes
_BLOCK_BITS = 128  # runs of this length move about as cheaply as whole registers


def totals_of_rows(
    reducer: Reducer, start: Sequence[Value], lanes: Value, count: int, target: Target
) -> Value:
    """Of rows of `count` lanes that lie end to end."""
    if reducer.op == "add" and (bits := _bits_of_a_total(lanes, count)) < lanes.type.bits:
        terms = build.resize(lanes.operands[0], bits, signed=lanes.op == "sext")
        totals = totals_of_rows(reducer, (), terms, count, target)
        return build.cast(lanes.op, totals, lanes.type.element)
    bits, paired = lanes.type.bits, _neighbours_in_a_dot(lanes) if reducer.op == "add" else 1
    is_regular = is_power_of_two(lanes.type.count // count) and bits >= 8
    is_regular &= target.register_bits <= _WIDEST_REGISTER
    while count % 2 == 0 and not reducer.is_ordered:
        if paired < 2 and is_regular and count * bits % _BLOCK_BITS == 0:
            return reducer.total([*start, _in_registers(reducer, lanes, count, target)])
        is_a_word = count * bits in (32, 64) and lanes.type.element in (i8, i16)
        if paired < 2 and is_a_word and target.packs_to_truncate:
            return _in_words(reducer, lanes, count)
        lanes, count, paired = reducer.total(_dealt(lanes, 2)), count // 2, paired // 2
    return reducer.total([*start, *_dealt(lanes, count)])


def _bits_of_a_total(lanes: Value, count: int) -> int:
    """The registers are cut here, so the lanes cannot be left for a later step to narrow."""
    if lanes.op not in ("zext", "sext"):
        return lanes.type.bits
    return max(8, ceil_power_of_two(lanes.operands[0].type.bits + (count - 1).bit_length()))


def _neighbours_in_a_dot(lanes: Value) -> int:
    """How many neighbours are best added first, as they are made wider."""
    factors = lanes.operands if lanes.op == "mul" else [lanes]
    narrow = [each.operands[0].type.bits for each in factors if each.op in ("zext", "sext")]
    return min(32, lanes.type.bits) // max(narrow) if narrow and max(narrow) >= 8 else 1


def _dealt(lanes: Value, ways: int, run: int = 1) -> list[Value]:
    """Runs of lanes go to each of several vectors in turn."""
    places = range(lanes.type.count)
    return [build.shuffle(lanes, (n for n in places if n // run % ways == k)) for k in range(ways)]


def _in_words(reducer: Reducer, lanes: Value, count: int) -> Value:
    """Where narrow lanes are dear to part, those of one word meet by shifts."""
    bits = lanes.type.bits
    if count * bits > 32:
        lanes = reducer.total(_dealt(lanes, 2, count // 2))
    for shift in range(16, bits - 1, -8):
        moved = build.bitcast(build.as_lanes(lanes, i32) >> shift, lanes.type)
        lanes = reducer.combine(lanes, moved)
    return build.resize(build.as_lanes(lanes, i32), bits)


def _in_registers(reducer: Reducer, lanes: Value, count: int, target: Target) -> Value:
    register = target.register_bits // lane_bits(lanes.type)
    run = min(count & -count, register)
    lanes = reducer.total(_dealt(lanes, count // run, run))
    size = min(register, lanes.type.count)
    parts = [build.subvector(lanes, n, size) for n in range(0, lanes.type.count, size)]
    return totals_side_by_side(reducer, parts, run, target)


def totals_side_by_side(reducer: Reducer, parts: list[Value], count: int, target: Target) -> Value:
    """Of rows of `count` lanes, one or more in each part. All these numbers are powers of two."""
    lanes, bits = parts[0].type.count, parts[0].type.bits
    block = min(lanes, max(2, target.shuffles.block_bits // bits or lanes))
    takes_neighbours = not target.shuffles.block_bits  # without blocks, one step parts any lanes
    rows = [n // count for n in range(lanes * len(parts))]
    owners = [rows[n : n + lanes] for n in range(0, len(rows), lanes)]  # the row of each lane
    while len(set(first := owners[0])) < (lanes := len(first)):
        is_paired, span = len(parts) > 1, first.index(first[0], 1)
        if is_paired and not takes_neighbours and first[block // 2] == first[0]:
            low, span = _interleaved(lanes, span, block), block // 2
        else:
            if not (is_paired or takes_neighbours):  # longer runs are cheaper to move
                span = max(n for n in range(lanes) if is_power_of_two(n) and first[n] == first[0])
            low = _lower_lanes(lanes, span, block, is_paired=is_paired)
        pairs = [(n, n + is_paired) for n in range(0, len(parts), 2)]
        parts = [
            reducer.combine(
                build.shuffle(parts[a], low, parts[b]),
                build.shuffle(parts[a], (n + span for n in low), parts[b]),
            )
            for a, b in pairs
        ]
        owners = [[(owners[a] + owners[b])[n] for n in low] for a, b in pairs]
    places = [owner for each in owners for owner in each]
    return build.permute(parts, map(places.index, range(len(places))))


def _interleaved(count: int, unit: int, block: int) -> list[int]:
    """The lower half of each block of two vectors, `unit` lanes from each in turn."""
    return [
        source + start + lane
        for first in range(0, count, block)
        for start in range(first, first + block // 2, unit)
        for source in (0, count)
        for lane in range(unit)
    ]


def _lower_lanes(count: int, span: int, block: int, *, is_paired: bool) -> list[int]:
    """The lanes whose partner is `span` further on. They stay within blocks while they can."""
    size = min(count, block if span < block else 2 * span)
    return [
        source + lane
        for start in range(0, count, size)
        for source in ((0, count) if is_paired else (0,))
        for lane in range(start, start + size)
        if not lane & span
    ]
