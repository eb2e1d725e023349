"""Arithmetic on i1 lanes, in terms of logic or of bytes."""

from collections.abc import Callable

from lanefit.ir import build, portable, traits
from lanefit.ir.types import i1, integer
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()

# As a signed number, true is -1.
_SAME_AS = {
    **dict.fromkeys(("add", "sub"), "xor"),
    **dict.fromkeys(("mul", "llvm.umin", "llvm.smax"), "and"),
    **dict.fromkeys(("llvm.umax", "llvm.smin", "llvm.uadd.sat", "llvm.sadd.sat"), "or"),
}
_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": lambda x, y: ~(x ^ y),
    "ne": lambda x, y: x ^ y,
    **dict.fromkeys(("ugt", "slt"), lambda x, y: x & ~y),
    **dict.fromkeys(("ult", "sgt"), lambda x, y: ~x & y),
    **dict.fromkeys(("uge", "sle"), lambda x, y: x | ~y),
    **dict.fromkeys(("ule", "sge"), lambda x, y: ~x | y),
}


def _is_mask(value: Value) -> bool:
    return bool(value.type.count) and value.type.element is i1


@RULES.on(*_SAME_AS)
def arithmetic_as_logic(inst: Instruction, context: Rewriter) -> Value | None:
    return Instruction(_SAME_AS[inst.op], inst.type, inst.operands) if _is_mask(inst) else None


@RULES.on("udiv", "sdiv", "shl", "lshr", "ashr", "urem", "srem")
def only_defined_case(inst: Instruction, context: Rewriter) -> Value | None:
    """A divisor can only be true, and a shift only by nothing."""
    if not _is_mask(inst):
        return None
    return Number(inst.type, 0) if inst.op.endswith("rem") else inst.operands[0]


@RULES.on("llvm.bitreverse")
def reverse_one_bit(inst: Instruction, context: Rewriter) -> Value | None:
    return inst.operands[0] if _is_mask(inst) else None


@RULES.on("icmp")
def compare_masks(inst: Instruction, context: Rewriter) -> Value | None:
    return _COMPARISONS[inst.predicate](*inst.operands) if _is_mask(inst.operands[0]) else None


@RULES.on(*(name for name, op in traits.REDUCTIONS.items() if op in _SAME_AS))
def reduce_with_logic(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    return build.reduce(_SAME_AS[traits.REDUCTIONS[inst.op]], x) if _is_mask(x) else None


@RULES.on("insertelement", "extractelement")
def index_bits(inst: Instruction, context: Rewriter) -> Value | None:
    """A mask that is bits already, or can cheaply be, is indexed by a shift; others as bytes."""
    mask, *flag, index = inst.operands
    if not _is_mask(mask) or isinstance(index, Constant):
        return None
    count = mask.type.count
    is_bits = context.target.mask_registers or mask.op in ("load", "bitcast")
    if count > 64 or not is_bits or context.data_layout.big_endian:
        wide = [build.resize(each, 8) for each in (mask, *flag)]
        return build.resize(inst.remade(inst.type.with_bits(8), [*wide, index]), 1)
    source = mask if mask.op == "load" else build.freeze(mask)
    bits, place = build.bitcast(source, integer(count)), build.resize(index, count)
    if not flag:
        return build.resize(bits >> place, 1)
    bit = Number(bits.type, 1) << place
    changed = build.select(build.freeze(flag[0]), bits | bit, bits & ~bit)
    return build.bitcast(changed, inst.type)


@RULES.on(portable.LOOKUP, traits.COMPRESS)
def move_as_bytes(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_mask(inst):
        return None
    unchanged = int(inst.op == traits.COMPRESS)
    operands = [x if n == unchanged else build.resize(x, 8) for n, x in enumerate(inst.operands)]
    return build.resize(inst.remade(inst.type.with_bits(8), operands), 1)
