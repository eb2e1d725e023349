"""Truncation by saturating instructions, which also do the work of a clamp before it."""

from lanefit.analysis.ranges import limits, signed_range, value_range
from lanefit.ir import build, portable
from lanefit.ir.constants import number
from lanefit.ir.types import integer
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def without_clamps(x: Value, bits: int, kind: str) -> Value | None:
    """What a narrowing of this kind turns into the truncation of `x`, if anything."""
    low, high = limits(bits, signed=kind[1] == "s")
    least, greatest = value_range(x, signed=kind[0] == "s")
    if least < low or greatest > high:
        return None
    while x.op in ("llvm.smin", "llvm.smax", "llvm.umin") and isinstance(x.operands[1], Number):
        inner, bound = x.operands[0], x.operands[1]
        same_reading = x.op[len("llvm.")] == kind[0] or signed_range(inner)[0] >= 0
        if not same_reading or bound.signed != (low if x.op.endswith("max") else high):
            break
        x = inner
    return x


def _steps(x: Value, bits: int, kind: str, context: Rewriter) -> Value | None:
    """Only the last step changes signedness."""
    while x.type.bits > bits:
        step = kind if x.type.bits == 2 * bits else kind[0] * 2
        if not context.target.has(portable.NARROW, x.type, step):
            return None
        x = build.portable(portable.NARROW, x.type.with_bits(x.type.bits // 2), x, kind=step)
    return x


@RULES.on("trunc")
def take_high_halves(inst: Instruction, context: Rewriter) -> Value | None:
    """Where truncating is a shuffle anyway, that shuffle can do the shift too."""
    (x,), target = inst.operands, context.target
    if (
        x.op not in ("lshr", "ashr")
        or not 2 * inst.type.bits == 2 * (number(x.operands[1]) or 0) == x.type.bits
    ):
        return None
    if x.operands[0].op == "add" and target.has(portable.NARROW, x.type, portable.SHIFTED):
        return None  # that may round as well
    is_shuffle = _permutes_freely(inst, context) and not target.packs_to_truncate
    if (
        not is_shuffle
        or target.registers_for(x.type) <= 1
        or not target.holds(inst.type)
        or inst.type.bits < 8
    ):
        return None
    return (
        build.portable(portable.HIGH_HALF, inst.type, x.operands[0])
        if target.holds(x.type)
        else None
    )


@RULES.on("trunc")
def shift_while_truncating(inst: Instruction, context: Rewriter) -> Value | None:
    """One instruction for each register does the shift, its rounding and the truncation."""
    (x,), half = inst.operands, inst.operands[0].type.bits // 2
    if x.op not in ("lshr", "ashr") or not 0 < (number(x.operands[1]) or 0) <= half:
        return None
    if inst.type.count < 2 or not 8 <= inst.type.bits <= half or context.is_shared(x):
        return None
    if not context.target.has(portable.NARROW, x.type, portable.WRAPPING):
        return None
    narrow = build.portable(portable.NARROW, x.type.with_bits(half), x, kind=portable.WRAPPING)
    return build.resize(narrow, inst.type.bits)


@RULES.on("trunc")
def truncate_by_saturating(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), bits, target = inst.operands, inst.type.bits, context.target
    if inst.type.count < 2 or bits < 8 or not (target.holds(x.type) and target.holds(inst.type)):
        return None
    candidates = [(kind, without_clamps(x, bits, kind)) for kind in ("ss", "su", "uu")]
    # Those that save a clamp come first.
    for kind, source in sorted(candidates, key=lambda candidate: candidate[1] is x):
        worthwhile = source is not x or (
            target.packs_to_truncate and target.registers_for(x.type) > 1
        )
        worthwhile |= x.op in ("lshr", "ashr") and target.has(
            portable.NARROW, x.type, portable.SHIFTED
        )
        if source and worthwhile and (result := _steps(source, bits, kind, context)):
            return result
    if (
        not target.packs_to_truncate
        or target.registers_for(x.type) <= 1
        or _permutes_freely(inst, context)
    ):
        return None
    if x.type.bits == 64:
        return build.resize(build.freeze(build.resize(x, 32)), bits) if bits < 32 else None
    return _steps(x & (1 << bits) - 1, bits, "su", context)


def _permutes_freely(inst: Instruction, context: Rewriter) -> bool:
    return any(bits <= inst.type.bits for bits in context.target.shuffles.two_sources)


@RULES.on("select")
def signs_in_own_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    """Packing keeps signs and a load extends them, so no mask has to change its width."""
    (test, *arms), target, bits = inst.operands, context.target, inst.type.bits
    if test.predicate != "slt" or not test.type.count or number(test.operands[1]) != 0:
        return None
    x = test.operands[0]
    if target.mask_registers or not target.packs_to_truncate or context.is_shared(test):
        return None
    if min(bits, x.type.bits) < 8 or not (target.holds(inst.type) and target.holds(x.type)):
        return None
    if x.op == "load" and x.type.bits < bits:
        copies = (lane for lane in range(x.type.count) for _ in range(bits // x.type.bits))
        x = build.as_lanes(build.shuffle(x, copies), integer(bits))
    while x.type.bits > bits and target.has(portable.NARROW, x.type, "ss"):
        x = build.portable(portable.NARROW, x.type.with_bits(x.type.bits // 2), x, kind="ss")
    if x is test.operands[0]:
        return None
    return inst.remade(inst.type, [build.compare("slt", x, 0), *arms])
