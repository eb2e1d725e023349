"""RISC-V V: groups of registers as pieces, and intrinsics for the portable operations."""

from dataclasses import replace

from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_poison, lane_numbers, poison
from lanefit.ir.function import Function
from lanefit.ir.types import Type, ceil_power_of_two, i1, i8, i64, pointer, scalable, vector, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.fit.masked import count_bits
from lanefit.passes.layout.layout import PADDING, Layout, Policy
from lanefit.passes.select.common import Selector, dealt_registers
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

HANDLERS, RULES = Handlers(), Rules()

_BLOCK_BITS = 64  # what one step of LLVM's `vscale` stands for
_ROUND_TO_NEAREST = 0
_LANEWISE = {portable.UMULH: "vmulhu", portable.SMULH: "vmulh"}
_ROUNDING = {portable.AVERAGE: "vaaddu", portable.SATURATED_MULH: "vsmul"}


class _Policy(Policy):
    def lanes_per_piece(self, bits: int) -> int:
        """A byte can index only 256 lanes, which LLVM's shuffles and compressions count on."""
        return min(256, self.target.register_group * super().lanes_per_piece(bits))

    def masks_short_access(self, count: int, piece: Type) -> bool:
        """Any length is only a matter of setting `vl`."""
        return True


def _word(value: int, context: Rewriter) -> Value:
    return Number(context.data_layout.index_type(pointer(0)), value)


def _instruction(
    name: str, type_: Type, vectors: list[Value], context: Rewriter, *scalars: int
) -> Value:
    """The intrinsics take scalable vectors, so each piece goes into the least one that holds it."""
    longest = max(each.type.count for each in vectors)
    minimum = max(1, longest * _BLOCK_BITS // context.target.register_bits)

    def held(x: Value) -> Value:
        holder = poison(scalable(minimum, x.type.element))
        return build.call("llvm.vector.insert", holder.type, holder, x, Number(i64, 0))

    result = scalable(minimum, type_.element)
    words = (_word(each, context) for each in (*scalars, type_.count))
    call = build.call(f"llvm.riscv.{name}", result, poison(result), *map(held, vectors), *words)
    return build.call("llvm.vector.extract", type_, call, Number(i64, 0))


@RULES.on(*_LANEWISE, *_ROUNDING)
def lanewise(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    if inst.op in _LANEWISE:
        return _instruction(_LANEWISE[inst.op], inst.type, inst.operands, context)
    return _instruction(_ROUNDING[inst.op], inst.type, inst.operands, context, _ROUND_TO_NEAREST)


@RULES.on(portable.NARROW)
def narrow(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM finds vnclip in a clamp and a truncation."""
    (x,), bits = inst.operands, inst.type.bits
    if inst.predicate == "ss":
        return build.resize(build.smin(build.smax(x, -1 << bits - 1), (1 << bits - 1) - 1), bits)
    positive = build.smax(x, 0) if inst.predicate == "su" else x
    return build.resize(build.umin(positive, (1 << bits) - 1), bits)


@RULES.on(portable.PACK)
def pack(inst: Instruction, context: Rewriter) -> Value:
    half = vector(inst.type.count // 2, inst.type.element)
    low, high = (
        build.portable(portable.NARROW, half, x, kind=inst.predicate) for x in inst.operands
    )
    return build.shuffle(low, range(inst.type.count), high)


@HANDLERS.on(portable.LOOKUP)
def table_in_one_group(inst: Instruction, fitter: Fitter) -> Result:
    indices, table = inst.operands
    layout, count = fitter.layouts.of(inst), table.type.count
    padding = [PADDING] * (max(2, ceil_power_of_two(count)) - count)
    (group,) = fitter.take(table, Layout(((*range(count), *padding),), table.type.bits))
    pieces = [
        Instruction(inst.op, each.type, [each, group], indices=(count,))
        for each in fitter.take(indices, layout)
    ]
    return Fitted(inst.type, layout, list(map(fitter.emit, pieces)))


@RULES.on(portable.LOOKUP)
def lookup(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    indices, table = inst.operands
    return _instruction("vrgather.vv", inst.type, [table, indices], context)


def _all_lanes(type_: Type, context: Rewriter) -> tuple[Value, Value]:
    return Number(type_.of(i1), 1), _word(type_.count, context)


@RULES.on(portable.LOAD_DEALT)
def load_segments(inst: Instruction, context: Rewriter) -> Value:
    fields = inst.type.members()
    name = f"llvm.riscv.seg{len(fields)}.load.mask"
    return build.call(name, inst.type, *inst.operands, *_all_lanes(fields[0], context))


@RULES.on(portable.STORE_DEALT)
def store_segments(inst: Instruction, context: Rewriter) -> Value:
    fields, address = dealt_registers(inst), inst.operands[1]
    name = f"llvm.riscv.seg{len(fields)}.store.mask"
    return build.call(name, void, *fields, address, *_all_lanes(fields[0].type, context))


@RULES.on(traits.MASKED_LOAD, traits.MASKED_STORE)
def set_length_for_prefix(inst: Instruction, context: Rewriter) -> Value | None:
    """A constant mask of the first lanes needs no mask register."""
    writes = inst.op in traits.WRITES
    mask = inst.operands[2 if writes else 1]
    chosen = lane_numbers(mask)
    if not chosen or chosen != sorted(chosen, reverse=True):
        return None
    if not (writes or is_poison(inst.operands[2])):
        return None
    name, operands = ("store", inst.operands[:2]) if writes else ("load", inst.operands[:1])
    length = build.word(sum(chosen))
    access = build.call(f"llvm.vp.{name}", inst.type, *operands, Number(mask.type, 1), length)
    return build.aligned(access, max(1, inst.align))


@RULES.on(traits.COMPRESS_STORE)
def compress_then_store_bytes(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM goes lane by lane unless the lanes are aligned."""
    value, address, mask = inst.operands
    size = value.type.bits // 8
    if not value.type.count or max(1, inst.align) >= size or value.type.count * size > 256:
        return None
    packed = build.call(traits.COMPRESS, value.type, value, mask, poison(value.type))
    data, length = build.as_lanes(packed, i8), count_bits(mask) * size
    every = Number(data.type.of(i1), 1)
    return build.aligned(build.call("llvm.vp.store", void, data, address, every, length), 1)


def _refine(function: Function, target: Target) -> Target:
    """Segment accesses may trap unless their lanes are aligned; plain ones can move bytes."""
    accesses = (inst for inst in function.instructions() if inst.op in ("load", "store"))
    types = (
        (inst.operands[0].type if inst.op == "store" else inst.type, inst) for inst in accesses
    )
    if all(inst.align * 8 >= type_.bits for type_, inst in types if type_.count):
        return target
    return replace(target, shuffles=replace(target.shuffles, interleaved_accesses=0))


SELECTOR = Selector(policy=_Policy, refine=_refine, handlers=HANDLERS, pieces=RULES)
