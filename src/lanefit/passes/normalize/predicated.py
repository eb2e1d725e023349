"""Vector-predicated intrinsics, and those that make or search masks, in plain operations."""

from lanefit.ir import build, opcodes, traits
from lanefit.ir.constants import number, poison
from lanefit.ir.types import Type, ceil_power_of_two, i1, i32, i64, integer
from lanefit.ir.values import Instruction, Number, Symbol, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()

_PLAIN_NAMES = {f"llvm.vp.{op.removeprefix('llvm.')}": op for op in sorted(traits.GENERIC_LANEWISE)}
_PLAIN_NAMES |= {"llvm.vp.trunc": "trunc", "llvm.vp.roundtozero": "llvm.trunc"}
del _PLAIN_NAMES["llvm.vp.select"]


def _count(inst: Instruction) -> int:
    """The lanes of a predicated operation, whose last operands are its mask and length."""
    return inst.operands[-2].type.count


def _first_lanes(count: int, length: Value) -> Value:
    return build.compare("ult", build.lane_indices(count, length.type), build.splat(length, count))


def _enabled(inst: Instruction) -> Value:
    """A mask lane past the length may be poison, and is still off."""
    mask, length = inst.operands[-2:]
    return build.select(_first_lanes(_count(inst), length), mask, 0)


@RULES.on(*_PLAIN_NAMES)
def lanewise(inst: Instruction, context: Rewriter) -> Value | None:
    """Lanes that are off give poison, so computing them is allowed unless it can trap."""
    if not _count(inst):
        return None
    op, operands, predicate = _PLAIN_NAMES[inst.op], inst.operands[:-2], ""
    if op in opcodes.COMPARES:
        named = operands.pop()
        assert isinstance(named, Symbol)
        predicate = named.text.strip('!"')
    if op in opcodes.DIVISIONS:
        operands[1] = build.select(_enabled(inst), operands[1], 1)
    flags = inst.flags if inst.type.is_float and op not in ("sitofp", "uitofp") else ()
    return Instruction(op, inst.type, operands, flags=flags, predicate=predicate)


@RULES.on("llvm.vp.select", "llvm.vp.merge")
def choose(inst: Instruction, context: Rewriter) -> Value | None:
    condition, chosen, otherwise, length = inst.operands
    if not inst.type.count:
        return None
    if inst.op.endswith("merge"):
        condition = build.select(_first_lanes(inst.type.count, length), condition, 0)
    return build.select(condition, chosen, otherwise)


@RULES.on(*(op.replace("vector.", "vp.") for op in traits.REDUCTIONS))
def reduction(inst: Instruction, context: Rewriter) -> Value | None:
    if not _count(inst):
        return None
    start, lanes = inst.operands[:2]
    plain = inst.op.replace("vp.", "vector.")
    op = traits.REDUCTIONS[plain]
    if op in traits.IDEMPOTENT:
        neutral = build.splat(start, _count(inst))
    else:
        neutral = traits.identity(op, lanes.type)
    lanes = build.select(_enabled(inst), lanes, neutral)
    if op in ("fadd", "fmul"):
        return Instruction(plain, inst.type, [start, lanes], flags=inst.flags)
    return start.combine(op, Instruction(plain, inst.type, [lanes], flags=inst.flags))


def _masked(inst: Instruction, pointer: Value, context: Rewriter) -> Value:
    """The masked access for a predicated one, which defaults to its type's own alignment."""
    stores = "store" in inst.op or "scatter" in inst.op
    type_ = inst.operands[0].type if stores else inst.type
    align = inst.align or context.data_layout.alignment(
        type_.element if pointer.type.count else type_
    )
    if stores:
        op = traits.SCATTER if pointer.type.count else traits.MASKED_STORE
        access = build.call(op, inst.type, inst.operands[0], pointer, _enabled(inst))
    else:
        op = traits.GATHER if pointer.type.count else traits.MASKED_LOAD
        access = build.call(op, type_, pointer, _enabled(inst), poison(type_))
    return build.aligned(access, align)


@RULES.on("llvm.vp.load", "llvm.vp.store", "llvm.vp.gather", "llvm.vp.scatter")
def access(inst: Instruction, context: Rewriter) -> Value | None:
    return _masked(inst, inst.operands[-3], context) if _count(inst) else None


@RULES.on("llvm.experimental.vp.strided.load", "llvm.experimental.vp.strided.store")
def strided_access(inst: Instruction, context: Rewriter) -> Value | None:
    if not (count := _count(inst)):
        return None
    base, stride = inst.operands[-4:-2]
    stride = build.resize(stride, context.data_layout.index_type(base.type).bits, signed=True)
    distances = build.splat(stride, count) * build.lane_indices(count, stride.type)
    inst.align = 1  # the stated alignment is the base's
    return _masked(inst, build.offset(base, distances), context)


@RULES.on("llvm.vp.load.ff")
def load_until_fault(inst: Instruction, context: Rewriter) -> Value | None:
    """It may stop after any lane but the first, and only the first is known not to fault."""
    if not _count(inst):
        return None
    pointer, mask, length = inst.operands
    length = build.umin(length, 1)
    first = build.call("llvm.vp.load", inst.type.members()[0], pointer, mask, length)
    return build.aggregate_of(inst.type, [build.aligned(first, inst.align), length])


def _lookup(table: Value, indices: Value) -> Value:
    return build.portable("lane.lookup", indices.type.of(table.type.element), indices, table)


@RULES.on("llvm.experimental.vp.reverse")
def reverse(inst: Instruction, context: Rewriter) -> Value | None:
    if not (count := inst.type.count):
        return None
    last = build.splat(inst.operands[2] - 1, count)
    return _lookup(inst.operands[0], last - build.lane_indices(count, i32))


@RULES.on("llvm.experimental.vp.splice")
def splice(inst: Instruction, context: Rewriter) -> Value | None:
    if not (count := inst.type.count):
        return None
    low, high, start, _, low_length, _ = inst.operands
    assert isinstance(start, Number)
    first = start if start.signed >= 0 else low_length + start
    place = build.lane_indices(count, i32) + build.splat(first, count)
    boundary = build.splat(low_length, count)
    index = build.select(build.compare("ult", place, boundary), place, place - boundary + count)
    return _lookup(build.concat(low, high), index)


@RULES.on("llvm.get.active.lane.mask")
def active_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    if not (count := inst.type.count):
        return None
    base, limit = inst.operands
    room = limit.combine("llvm.usub.sat", base)
    return _first_lanes(count, build.resize(room, max(room.type.bits, count.bit_length())))


def _index_type(count: int) -> Type:
    return integer(max(8, ceil_power_of_two(count.bit_length())))


def _is_set(x: Value) -> Value:
    return x if x.type.element is i1 else build.compare("ne", x, 0)


@RULES.on("llvm.experimental.cttz.elts", "llvm.vp.cttz.elts")
def first_set_lane(inst: Instruction, context: Rewriter) -> Value | None:
    if not (count := inst.operands[0].type.count):
        return None
    found, predicated = _is_set(inst.operands[0]), ".vp." in inst.op
    if predicated:
        found = build.select(_enabled(inst), found, 0)
    places = build.select(found, build.lane_indices(count, _index_type(count)), count)
    first = build.reduce("umin", places)
    if predicated:
        first = build.umin(build.resize(first, 32), inst.operands[-1])
    return build.resize(first, inst.type.bits)


@RULES.on("llvm.experimental.vector.extract.last.active")
def last_active(inst: Instruction, context: Rewriter) -> Value | None:
    data, mask, otherwise = inst.operands
    if not (count := data.type.count):
        return None
    last = build.reduce(
        "umax", build.select(mask, build.lane_indices(count, _index_type(count)), 0)
    )
    return build.select(build.reduce("or", mask), build.extract(data, last), otherwise)


@RULES.on("llvm.experimental.vector.match")
def match_any(inst: Instruction, context: Rewriter) -> Value | None:
    haystack, needles, mask = inst.operands
    if not (count := haystack.type.count):
        return None
    hits = [build.compare("eq", haystack, build.splat(n, count)) for n in build.scalars_of(needles)]
    return build.select(mask, build.tree(Value.__or__, hits), 0)


@RULES.on("llvm.loop.dependence.war.mask", "llvm.loop.dependence.raw.mask")
def lanes_without_hazard(inst: Instruction, context: Rewriter) -> Value | None:
    if not (count := inst.type.count):
        return None
    first, second = (build.cast("ptrtoint", pointer, i64) for pointer in inst.operands[:2])
    gap = second - first
    if ".raw." in inst.op:
        gap = build.absolute(gap)
    lanes = gap.combine("sdiv", number(inst.operands[2]) or 1)
    return _first_lanes(count, build.select(build.compare("sgt", lanes, 0), lanes, count))


@RULES.on("llvm.vector.partial.reduce.add", "llvm.vector.partial.reduce.fadd")
def partial_reduction(inst: Instruction, context: Rewriter) -> Value | None:
    sums, lanes = inst.operands
    if not (count := sums.type.count) or not lanes.type.count:
        return None
    parts = [build.subvector(lanes, start, count) for start in range(0, lanes.type.count, count)]
    return sums + build.tree(Value.__add__, parts)
