"""Turns every way of moving lanes into three: a splat, a build from scalars, and a shuffle."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from lanefit.ir import build, portable
from lanefit.ir.constants import (
    is_poison,
    is_undefined,
    item_of,
    lane_numbers,
    number,
    poison,
    vector_of,
)
from lanefit.ir.types import vector
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
Pick = tuple[Value, int] | None  # a lane of a vector, or poison


def picks_of(shuffle: Value) -> list[Pick]:
    """Where each lane of a shuffle comes from."""
    sources = shuffle.operands
    starts = [0, *accumulate(source.type.count for source in sources)]
    usable = [not is_poison(source) for source in sources]
    picks: list[Pick] = []
    for index in shuffle.indices:
        which = bisect_right(starts, index) - 1
        picks.append(
            (sources[which], index - starts[which]) if index >= 0 and usable[which] else None
        )
    return picks


def shuffle_of(picks: Sequence[Pick], like: Value) -> Value:
    """The simplest value with these lanes, whose element is that of `like`."""
    element = like.type.element
    sources = list(dict.fromkeys(pick[0] for pick in picks if pick))
    if all(item_of(source, 0) for source in sources):
        return vector_of([(pick and item_of(*pick)) or poison(element) for pick in picks])
    starts = dict(
        zip(sources, accumulate((each.type.count for each in sources), initial=0), strict=False)
    )
    mask = [starts[pick[0]] + pick[1] if pick else -1 for pick in picks]
    if sources[0].type.count == len(mask) and all(m in (n, -1) for n, m in enumerate(mask)):
        return sources[0]
    return build.permute(sources, mask)


def lane_of(source: Value, index: int) -> Value:
    """One lane as a scalar, without a detour through the vector where it can be had."""
    while source.op == "insertelement" and (written := number(source.operands[2])) is not None:
        if written == index:
            return source.operands[1]
        source = source.operands[0]
    if source.op in (portable.SPLAT, portable.BUILD):
        return source.operands[index if source.op == portable.BUILD else 0]
    return item_of(source, index) or build.extract(source, index)


@RULES.on("shufflevector")
def simplify_shuffle(inst: Instruction, context: Rewriter) -> Value | None:
    """Looks through other shuffles, unless that would repeat their work."""
    inner = {
        source: picks_of(source)
        for source in inst.operands
        if source.op == "shufflevector"
        and (not context.is_shared(source) or _only_regroups(source))
    }
    picks = [
        inner[pick[0]][pick[1]] if pick and pick[0] in inner else pick for pick in picks_of(inst)
    ]
    distinct = {(pick[0], 0) if pick[0].op == portable.SPLAT else pick for pick in picks if pick}
    # Where each word is a register, filling a poison lane would take an instruction.
    may_fill = context.target.smallest_register_bits > 32 or None not in picks
    if len(distinct) == 1 and inst.type.count > 1 and may_fill:
        return build.splat(lane_of(*distinct.pop()), inst.type.count)
    result = shuffle_of(picks, inst)
    return None if isinstance(result, Instruction) and result.key() == inst.key() else result


def _only_regroups(shuffle: Value) -> bool:
    """Whether it joins, cuts or pads, which costs nothing."""
    return len({index - n for n, index in enumerate(shuffle.indices) if index >= 0}) == 1


@RULES.on("extractelement")
def extract_known_lane(inst: Instruction, context: Rewriter) -> Value | None:
    source, index = inst.operands[0], number(inst.operands[1])
    if not source.type.count:
        return None
    if source.op == portable.SPLAT:
        return source.operands[0]
    if index is None:
        return poison(inst.type) if is_undefined(inst.operands[1]) else None
    if index >= source.type.count:
        return poison(inst.type)
    if source.op == portable.BUILD:
        return source.operands[index]
    return None


@RULES.on("insertelement")
def gather_inserts(inst: Instruction, context: Rewriter) -> Value | None:
    """At its last link, a chain of inserts at constant places becomes one operation."""
    count, index = inst.type.count, number(inst.operands[2])
    if not count or index is None:
        return None
    if index >= count:
        return poison(inst.type)
    users = context.users(inst)
    if len(users) == 1 and _is_constant_insert(users[0]) and users[0].block is inst.block:
        return None
    scalars: dict[int, Value] = {}
    base: Value = inst
    while _is_constant_insert(base) and (base is inst or base.block is context.block):
        scalars.setdefault(number(base.operands[2]) or 0, base.operands[1])
        base = base.operands[0]
    if len(scalars) == count or item_of(base, 0):
        return build.from_scalars([scalars.get(n) or lane_of(base, n) for n in range(count)])
    if len(scalars) == 1:
        return None
    rank = {lane: count + n for n, lane in enumerate(sorted(scalars))}
    added = build.from_scalars([scalars[lane] for lane in rank])
    return build.permute([base, added], (rank.get(n, n) for n in range(count)))


def _is_constant_insert(value: Value) -> bool:
    if value.op != "insertelement":
        return False
    index = number(value.operands[2])
    return index is not None and index < value.type.count


@RULES.on(portable.BUILD)
def simplify_build(inst: Instruction, context: Rewriter) -> Value | None:
    scalars = inst.operands
    if len(constants := [each for each in scalars if isinstance(each, Constant)]) == len(scalars):
        return vector_of(constants)
    if len(scalars) > 1 and scalars.count(scalars[0]) == len(scalars):
        return build.splat(scalars[0], len(scalars))
    picks: list[Pick] = []
    for scalar in scalars:
        index = number(scalar.operands[1]) if scalar.op == "extractelement" else None
        if index is not None and scalar.operands[0].type.count:
            picks.append((scalar.operands[0], index))
        elif is_poison(scalar):
            picks.append(None)
        else:
            return None
    return shuffle_of(picks, inst)


@RULES.on(portable.SPLAT)
def constant_splat(inst: Instruction, context: Rewriter) -> Value | None:
    (scalar,) = inst.operands
    if not isinstance(scalar, Constant):
        return None
    return vector_of([scalar] * inst.type.count)


def _is_fixed(inst: Instruction) -> bool:
    return "vscale" not in "".join(each.type.text for each in (inst, *inst.operands))


@RULES.on("llvm.vector.reverse")
def reverse(inst: Instruction, context: Rewriter) -> Value | None:
    count = inst.type.count
    return build.shuffle(inst.operands[0], reversed(range(count))) if count else None


@RULES.on("llvm.vector.splice.left", "llvm.vector.splice.right")
def splice(inst: Instruction, context: Rewriter) -> Value | None:
    (low, high, amount), count = inst.operands, inst.type.count
    if not count or (distance := number(amount)) is None:
        return None
    start = distance if inst.op.endswith("left") else count - distance
    return build.shuffle(low, range(start, start + count), high)


@RULES.on("llvm.vector.extract")
def extract_subvector(inst: Instruction, context: Rewriter) -> Value | None:
    source, start = inst.operands[0], number(inst.operands[1]) or 0
    return build.subvector(source, start, inst.type.count) if _is_fixed(inst) else None


@RULES.on("llvm.vector.insert")
def insert_subvector(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_fixed(inst):
        return None
    (whole, part, _), start, count = inst.operands, number(inst.operands[2]) or 0, inst.type.count
    inside = range(start, start + part.type.count)
    return build.permute(
        [whole, part], (count + n - start if n in inside else n for n in range(count))
    )


@RULES.on(*(f"llvm.vector.interleave{ways}" for ways in range(2, 9)))
def interleave(inst: Instruction, context: Rewriter) -> Value | None:
    return build.interleave(*inst.operands) if _is_fixed(inst) else None


@RULES.on(*(f"llvm.vector.deinterleave{ways}" for ways in range(2, 9)))
def deinterleave(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_fixed(inst):
        return None
    ways = len(inst.type.members())
    return build.aggregate_of(
        inst.type, (build.every(inst.operands[0], ways, n) for n in range(ways))
    )


@RULES.on("llvm.stepvector")
def steps(inst: Instruction, context: Rewriter) -> Value | None:
    return build.lane_indices(inst.type.count, inst.type.element) if inst.type.count else None


@RULES.on("select")
def constant_blend(inst: Instruction, context: Rewriter) -> Value | None:
    condition, chosen, otherwise = inst.operands
    count = condition.type.count
    if not (count and (taken := lane_numbers(condition))):
        return None
    return build.shuffle(
        chosen, (n if bit else count + n for n, bit in enumerate(taken)), otherwise
    )


@RULES.on("bitcast")
def bitcast_of_one_lane(inst: Instruction, context: Rewriter) -> Value | None:
    (source,) = inst.operands
    if source.type.count == 1 and inst.type.count != 1:
        return build.bitcast(build.extract(source, 0), inst.type)
    if inst.type.count == 1 and source.type is not vector(1, source.type.element):
        return build.from_scalars([build.bitcast(source, inst.type.element)])
    return None
