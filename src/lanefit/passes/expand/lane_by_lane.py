"""Memory operations that have no form on pieces, a lane at a time."""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import poison
from lanefit.ir.types import Type, integer, void
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import DONE, Rewriter, Rules

RULES = Rules()


def load_if(type_: Type, address: Value, condition: Value, align: int = 1) -> Value:
    access = build.call(portable.LOAD_IF, type_, address, condition, poison(type_))
    return build.aligned(access, align)


def store_if(value: Value, address: Value, condition: Value, align: int = 1) -> Value:
    return build.aligned(build.call(portable.STORE_IF, void, value, address, condition), align)


@RULES.on(traits.MASKED_LOAD, traits.MASKED_STORE)
def masked_bit_fields(inst: Instruction, context: Rewriter) -> Value | None:
    """Lanes that are packed across bytes: each reaches only the bytes that it has bits in."""
    type_, writes = accessed_value(inst).type, inst.op in traits.WRITES
    if not type_.count or type_.bits % 8 == 0:
        return None
    bits, big_endian, lanes = type_.bits, context.data_layout.big_endian, []
    spare = -type_.count * bits % 8 if big_endian else 0
    for lane in range(type_.count):
        start = spare + lane * bits
        word_type = integer((start % 8 + bits + 7) // 8 * 8)
        shift = word_type.bits - bits - start % 8 if big_endian else start % 8
        address = build.offset(pointer_of(inst), start // 8)
        enabled = build.extract(inst.operands[2 if writes else 1], lane)
        word = context.emit(load_if(word_type, address, enabled))
        if writes:
            field = build.resize(
                build.freeze(build.extract(inst.operands[0], lane)), word_type.bits
            )
            others = build.freeze(word) & ~((1 << bits) - 1 << shift)
            context.emit(store_if(others | field << shift, address, enabled))
        else:
            otherwise = build.extract(inst.operands[2], lane)
            lanes.append(build.select(enabled, build.resize(word >> shift, bits), otherwise))
    return DONE if writes else build.from_scalars(lanes)


_HISTOGRAM = "llvm.experimental.vector.histogram."


@RULES.on(*(_HISTOGRAM + name for name in ("add", "uadd.sat", "umin", "umax")))
def histogram(inst: Instruction, context: Rewriter) -> Value | None:
    addresses, amount, mask = inst.operands
    if not addresses.type.count:
        return None
    name, align = inst.op.removeprefix(_HISTOGRAM), context.data_layout.alignment(amount.type)
    for address, enabled in zip(build.scalars_of(addresses), build.scalars_of(mask), strict=True):
        old = load_if(amount.type, address, enabled, align)
        new = old.combine(name if name == "add" else f"llvm.{name}", amount)
        context.emit(store_if(new, address, enabled, align))
    return DONE


@RULES.on("llvm.fake.use")
def keep_lanes_alive(inst: Instruction, context: Rewriter) -> Value | None:
    """It only keeps a variable visible in a debugger, which cannot follow one in pieces."""
    unfit = any(context.target.registers_for(each.type) > 1 for each in inst.operands)
    return DONE if unfit else None


@RULES.on("llvm.is.constant")
def known_to_be_constant(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    return Number(inst.type, isinstance(x, Number)) if x.type.holds_vector else None
