"""RISC-V V: groups of registers as pieces, and intrinsics for the portable operations."""

from dataclasses import replace

from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_poison, lane_numbers, number, poison
from lanefit.ir.function import Function
from lanefit.ir.types import (
    Type,
    ceil_power_of_two,
    f32,
    f64,
    half,
    i1,
    i8,
    i64,
    pointer,
    scalable,
    vector,
    void,
)
from lanefit.ir.values import Instruction, Number, Value
from lanefit.llvm import client
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.fit.masked import count_bits
from lanefit.passes.layout.layout import PADDING, Layout, Policy
from lanefit.passes.select.common import Selector, dealt_registers
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

HANDLERS, RULES, WHOLE = Handlers(), Rules(), Rules()

_BLOCK_BITS = 64  # what one step of LLVM's `vscale` stands for
_ROUND_TO_NEAREST = 0
_AGNOSTIC = 3  # lanes past the length, and those masked off, may get any value
_SHORTEST_COLUMN = 16  # lanes, for which a strided load and its address are worth two instructions
_STRIDED_LOAD = "llvm.experimental.vp.strided.load"
_LANEWISE = {portable.UMULH: "vmulhu", portable.SMULH: "vmulh"}
_ROUNDING = {portable.AVERAGE: "vaaddu", portable.SATURATED_MULH: "vsmul"}
_ROUNDING_TO_HALF: dict[Type, str] = {f32: "__truncsfhf2", f64: "__truncdfhf2"}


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
    name: str,
    type_: Type,
    vectors: list[Value],
    context: Rewriter,
    *scalars: int,
    accumulates: bool = False,
) -> Value:
    """The intrinsics take scalable vectors, so each piece goes into the least one that holds it."""
    longest = max(each.type.count for each in vectors)
    minimum = max(1, longest * _BLOCK_BITS // context.target.register_bits)

    def held(x: Value) -> Value:
        holder = poison(scalable(minimum, x.type.element))
        inserted = build.call("llvm.vector.insert", holder.type, holder, x, Number(i64, 0))
        return inserted if x.type.count else x

    result = scalable(minimum, type_.element)
    # One that accumulates takes a policy for the other lanes, and the rest take their values.
    others, policy = ([], [_AGNOSTIC]) if accumulates else ([poison(result)], [])
    words = (_word(each, context) for each in (*scalars, type_.count, *policy))
    call = build.call(f"llvm.riscv.{name}", result, *others, *map(held, vectors), *words)
    return build.call("llvm.vector.extract", type_, call, Number(i64, 0))


@RULES.on(*_LANEWISE, *_ROUNDING)
def lanewise(inst: Instruction, context: Rewriter) -> Value | None:
    if not inst.type.count:
        return None
    if inst.op in _LANEWISE:
        return _instruction(_LANEWISE[inst.op], inst.type, inst.operands, context)
    return _instruction(_ROUNDING[inst.op], inst.type, inst.operands, context, _ROUND_TO_NEAREST)


@RULES.on("llvm.fshl", "llvm.fshr")
def rotate_by_multiplying(inst: Instruction, context: Rewriter) -> Value | None:
    """Without Zvkb's rotations, a multiply-add is the shift left and the `or` in one."""
    (high, low, amount), bits = inst.operands, inst.type.bits
    distance = (number(amount) or 0) % bits
    if (
        not (inst.type.count and distance and 8 <= bits <= 32)
        or "zvkb" in context.target.extensions
    ):
        return None
    left = distance if inst.op == "llvm.fshl" else bits - distance
    operands = [low >> bits - left, Number(inst.type.element, 1 << left), high]
    return _instruction("vmacc", inst.type, operands, context, accumulates=True)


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


@WHOLE.on("load")
def load_columns(inst: Instruction, context: Rewriter) -> Value | None:
    """A transpose with more columns than a segment load deals takes a strided load for each.

    In registers it would be gathers across whole groups, whose time grows with the square.
    """
    users, type_, target = context.users(inst), inst.type, context.target
    if len(users) != 1 or users[0].op != "shufflevector" or not target.holds(type_):
        return None
    indices, size = users[0].indices, type_.bits // 8
    columns = indices[1] if len(indices) == type_.count > 1 else 0
    if columns <= target.shuffles.interleaved_accesses or not 0 < size <= inst.align:
        return None
    rows = type_.count // columns
    order = [row * columns + column for column in range(columns) for row in range(rows)]
    part = vector(rows, type_.element)
    if list(indices) != order or users[0].operands[0] is not inst or rows < _SHORTEST_COLUMN:
        return None
    if not target.fits(part, type_.bits) or target.registers_for(type_) <= target.register_group:
        return None
    rest = _word(columns * size, context), Number(part.of(i1), 1), build.word(rows)
    addresses = (build.offset(inst.operands[0], n * size) for n in range(columns))
    loads = [build.call(_STRIDED_LOAD, part, each, *rest) for each in addresses]
    return build.permute(loads, sorted(range(type_.count), key=order.__getitem__))


@RULES.on(*(traits.CONSTRAINED + name for name in ("fptrunc", "sitofp", "uitofp")))
def call_for_a_strict_half(inst: Instruction, context: Rewriter) -> Value | None:
    """Without Zfhmin the runtime library rounds it. LLVM 22 stops before it makes that call."""
    x, machine = inst.operands[0], context.target
    if inst.type is not half or not (x.type.is_int or x.type in _ROUNDING_TO_HALF):
        return None
    if client.implied_features(machine.triple, machine.cpu, machine.features, ("zfhmin",)):
        return None
    if x.type.is_int:  # a float holds every integer that does not overflow a half
        x = inst.remade(f32, inst.operands)
    return context.call_library(_ROUNDING_TO_HALF[x.type], half, x)


def _refine(function: Function, target: Target) -> Target:
    """Segment accesses may trap unless their lanes are aligned; plain ones can move bytes."""
    accesses = (inst for inst in function.instructions() if inst.op in ("load", "store"))
    types = (
        (inst.operands[0].type if inst.op == "store" else inst.type, inst) for inst in accesses
    )
    if all(inst.align * 8 >= type_.bits for type_, inst in types if type_.count):
        return target
    return replace(target, shuffles=replace(target.shuffles, interleaved_accesses=0))


SELECTOR = Selector(policy=_Policy, refine=_refine, whole=WHOLE, handlers=HANDLERS, pieces=RULES)
