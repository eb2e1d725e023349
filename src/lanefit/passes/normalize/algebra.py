"""Identities that hold at any width. Every step applies them to what it builds."""

from lanefit.analysis.ranges import fits_in, unsigned_range
from lanefit.ir import build, portable
from lanefit.ir.constants import is_all_ones, is_undefined, item_of, lanes_of, number, vector_of
from lanefit.ir.values import Constant, Instruction, Number, Symbol, Value
from lanefit.passes.normalize import folding
from lanefit.rules.rewriter import Rewriter, Rules

_RULES = Rules()
EXTENSIONS = ("zext", "sext", portable.ANY_EXTEND)


@_RULES.on("add", "mul", "and", "or", "xor", "llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax")
def constant_last(inst: Instruction, context: Rewriter) -> Value | None:
    x, y = inst.operands
    if isinstance(x, Constant) and not isinstance(y, Constant):
        return inst.remade(inst.type, [y, x])
    return None


@_RULES.on("add", "sub", "or", "xor", "shl", "lshr", "ashr")
def with_zero(inst: Instruction, context: Rewriter) -> Value | None:
    return inst.operands[0] if number(inst.operands[1]) == 0 else None


@_RULES.on("mul")
def times_one_or_zero(inst: Instruction, context: Rewriter) -> Value | None:
    x, y = inst.operands
    if number(y) == 1:
        return x
    return y if number(y) == 0 else None


@_RULES.on("and")
def needless_mask(inst: Instruction, context: Rewriter) -> Value | None:
    x, y = inst.operands
    if (mask := number(y)) is None:
        return None
    if mask == 0:
        return y
    covered = is_all_ones(y) or (mask & (mask + 1) == 0 and unsigned_range(x)[1] <= mask)
    return x if covered else None


@_RULES.on("select")
def known_choice(inst: Instruction, context: Rewriter) -> Value | None:
    condition, chosen, otherwise = inst.operands
    if chosen == otherwise or number(condition) == 1:
        return chosen
    return otherwise if number(condition) == 0 else None


@_RULES.on("freeze")
def freeze_constant(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if isinstance(x, Number) or x.op == "freeze":
        return x
    return Number(inst.type, 0) if is_undefined(x) and inst.type.bits else None


@_RULES.on("trunc")
def truncate_resized(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if not inst.type.bits or x.op not in (*EXTENSIONS, "trunc"):
        return None
    source = x.operands[0]
    return build.cast(
        x.op if source.type.bits < inst.type.bits else "trunc", source, inst.type.element
    )


@_RULES.on(*EXTENSIONS)
def extend_extended(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if inst.type.bits and x.op in ("zext", "sext") and (inst.op, x.op) != ("zext", "sext"):
        return build.cast(x.op, x.operands[0], inst.type.element)
    return None


@_RULES.on(*EXTENSIONS)
def extend_truncated(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if x.op != "trunc" or not inst.type.bits:
        return None
    source, signed = x.operands[0], inst.op == "sext"
    if inst.op == portable.ANY_EXTEND or fits_in(source, x.type.bits, signed=signed):
        return build.resize(source, inst.type.bits, signed=signed)
    return None


@_RULES.on("sext")
def mask_as_it_is(inst: Instruction, context: Rewriter) -> Value | None:
    (mask,) = inst.operands
    if not inst.type.count or mask.predicate != "slt" or number(mask.operands[1]) != 0:
        return None
    lanes = mask.operands[0]
    return lanes if lanes.type is inst.type and fits_in(lanes, 1, signed=True) else None


@_RULES.on("bitcast")
def bitcast_chain(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if x.type is inst.type:
        return x
    if not (x.type.bits and inst.type.bits):
        return None
    if x.op == "bitcast" and x.operands[0].type.bits:
        return build.bitcast(x.operands[0], inst.type)
    if isinstance(x, Symbol) and is_undefined(x):
        return Symbol(inst.type, x.text)
    return _recast_constant(x, inst, context.data_layout.big_endian)


def _recast_constant(x: Value, inst: Instruction, big_endian: bool) -> Value | None:
    type_ = inst.type
    if "ppc_fp128" in (type_.element.text, x.type.element.text):
        return None
    if isinstance(x, Number) and (x.type.bits == type_.bits or not x.value):
        return Number(type_, x.value)
    lanes = (lanes_of(x) if x.type.count else [x]) or ()
    values = [lane.value for lane in lanes if isinstance(lane, Number)]
    if len(values) < max(1, x.type.count):
        return None
    # The digits of one long number. On a little-endian machine its first lane comes last.
    ordered = values if big_endian else reversed(values)
    digits = "".join(f"{value:0{x.type.bits}b}" for value in ordered)
    starts = range(0, len(digits), type_.bits)
    items = [Number(type_.element, int(digits[n : n + type_.bits], 2)) for n in starts]
    if not big_endian:
        items.reverse()
    return vector_of(items) if type_.count else items[0]


@_RULES.on("extractelement")
def extract_from_constant(inst: Instruction, context: Rewriter) -> Value | None:
    source, index = inst.operands[0], number(inst.operands[1])
    if index is None or index >= source.type.count:
        return None
    return item_of(source, index)


@_RULES.on("getelementptr")
def join_byte_offsets(inst: Instruction, context: Rewriter) -> Value | None:
    """Only steps without flags, as lanefit builds them."""
    base, step = inst.operands[0], inst.operands[-1]
    if not (_is_byte_step(inst) and isinstance(step, Number)):
        return None
    if _is_byte_step(base) and isinstance(first := base.operands[1], Number):
        return build.offset(base.operands[0], first.signed + step.signed)
    return None if step.value else base


def _is_byte_step(value: Value) -> bool:
    if not isinstance(value, Instruction) or value.op != "getelementptr" or value.flags:
        return False
    return (
        value.type.text.startswith("ptr")
        and str(value.subject) == "i8"
        and len(value.operands) == 2
    )


RULES = folding.RULES + _RULES
