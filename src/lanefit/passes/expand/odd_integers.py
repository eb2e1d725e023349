"""Computes on lanes such as i4 or i24 in the next wider element that the target has.

Each result is truncated back, and each operand extended as its operation needs. The pairs
cancel, or leave a mask or two shifts.
"""

from lanefit.analysis.ranges import fits_in, limits
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import lane_numbers, number
from lanefit.ir.types import Type, i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.carrier import Carrier
from lanefit.rules.rewriter import Rewriter
from lanefit.targets.target import Target

_ANY = portable.ANY_EXTEND
# How each operation needs its operands extended. The last entry serves any further operands.
_EXTENSIONS = {
    **dict.fromkeys(("add", "sub", "mul", "and", "or", "xor"), (_ANY,)),
    "shl": (_ANY, "zext"),
    "ashr": ("sext", "zext"),
    **dict.fromkeys(("lshr", "udiv", "urem", "llvm.umin", "llvm.umax"), ("zext",)),
    **dict.fromkeys(("llvm.ctpop", "llvm.usub.sat", "uitofp", "inttoptr"), ("zext",)),
    **dict.fromkeys(("sdiv", "srem", "llvm.smin", "llvm.smax", "llvm.abs", "sitofp"), ("sext",)),
}
_EXTENSIONS |= {
    name: _EXTENSIONS[op] for name, op in traits.REDUCTIONS.items() if op in _EXTENSIONS
}


def container_of(type_: Type, target: Target) -> Type | None:
    is_odd = type_.is_int and type_.element is not i1 and not target.holds(type_)
    is_ours = type_.count or target.widens_scalars
    return target.container(type_.bits) if is_odd and is_ours else None


def _carry(x: Value, element: Type) -> Value:
    return build.cast(_ANY if x.type.count else "zext", x, element)


CARRIER = Carrier(container_of, _carry, lambda x, element: build.cast("trunc", x, element))
RULES = CARRIER.rules()


@RULES.on("zext", "sext", _ANY)
def extend_in_container(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    container = container_of(x.type, context.target)
    if not (container and context.target.holds(inst.type)):
        return None
    if x.op == "trunc":
        # Stay in the width that the lanes are in already, if the result needs that anyway.
        bits = max(container.bits, min(x.operands[0].type.bits, inst.type.bits))
        wide = build.resize(x.operands[0], bits)
    elif x.op in ("zext", "sext"):
        wide = build.cast(x.op, x.operands[0], container)
    else:
        return None
    wide = _extended_in_place(context.emit(wide), x.type.bits, inst.op)
    return build.cast(inst.op, wide, inst.type.element)


def _extended_in_place(wide: Value, bits: int, op: str) -> Value:
    spare = wide.type.bits - bits
    if op == _ANY or fits_in(wide, bits, signed=op == "sext"):
        return wide
    if op == "zext":
        return wide & (1 << bits) - 1
    if wide.op == "lshr" and number(wide.operands[1]) == spare:
        return build.ashr(wide.operands[0], spare)
    if wide.type.bits == 8:  # few targets shift bytes well
        sign = 1 << bits - 1
        return (wide & 2 * sign - 1 ^ sign) - sign
    if wide.op == "lshr" and max(lane_numbers(wide.operands[1]) or [spare + 1]) <= spare:
        return build.ashr(wide.operands[0] << Number(wide.type, spare) - wide.operands[1], spare)
    return build.ashr(wide << spare, spare)


def _widened(inst: Instruction, container: Type, kinds: tuple[str, ...]) -> list[Value]:
    odd = inst.operands[0].type
    return [
        build.cast(kinds[min(n, len(kinds) - 1)], each, container) if each.type is odd else each
        for n, each in enumerate(inst.operands)
    ]


@RULES.on(*_EXTENSIONS, "icmp", "llvm.scmp", "llvm.ucmp")
def compute_in_container(inst: Instruction, context: Rewriter) -> Value | None:
    odd = inst.operands[0].type
    if not (container := container_of(odd, context.target)):
        return None
    if inst.op.endswith("tofp") and inst.operands[0].op == "trunc":  # no detour through short lanes
        present = min(32, inst.operands[0].operands[0].type.bits)
        container = context.target.container(max(present, odd.bits)) or container
    signed = inst.predicate.startswith("s") or inst.op == "llvm.scmp"
    kinds = _EXTENSIONS.get(inst.op, ("sext" if signed else "zext",))
    keeps_type = inst.type.element is not odd.element or "cmp" in inst.op
    type_ = inst.type if keeps_type else inst.type.of(container)
    result = Instruction(inst.op, type_, _widened(inst, container, kinds), predicate=inst.predicate)
    return result if keeps_type else build.resize(result, odd.bits)


@RULES.on("llvm.sadd.sat", "llvm.ssub.sat", "llvm.uadd.sat")
def saturate_in_container(inst: Instruction, context: Rewriter) -> Value | None:
    """At the container's top its own limits apply. Otherwise the exact result is clamped."""
    if not (container := container_of(inst.type, context.target)):
        return None
    if 8 < container.bits <= context.target.widest_saturating and inst.type.count:
        spare = container.bits - inst.type.bits
        x, y = (context.emit(each) for each in _widened(inst, container, (_ANY,)))
        # What lies below the first operand makes no carry, as long as the second has zeros there.
        is_there = x.op == "lshr" and number(x.operands[1]) == spare
        total = (x.operands[0] if is_there else x << spare).combine(inst.op, y << spare)
        return build.resize(total >> spare, inst.type.bits)
    signed = inst.op.startswith("llvm.s")
    x, y = _widened(inst, container, ("sext" if signed else "zext",))
    exact = x - y if "sub" in inst.op else x + y
    return build.resize(clamped(exact, inst.type.bits, signed=signed), inst.type.bits)


def clamped(x: Value, bits: int, *, signed: bool) -> Value:
    """Lanes limited to what `bits` can hold."""
    low, high = limits(bits, signed=signed)
    return build.smax(build.smin(x, high), low) if signed else build.umin(x, high)


@RULES.on("llvm.ctlz", "llvm.cttz", "llvm.bitreverse", "llvm.bswap")
def count_or_reverse_bits(inst: Instruction, context: Rewriter) -> Value | None:
    if not (container := container_of(inst.type, context.target)):
        return None
    bits = inst.type.bits
    (x, *rest), spare = _widened(inst, container, ("zext",)), container.bits - bits
    result: Value = build.call(inst.op, x.type, x | 1 << bits if "cttz" in inst.op else x, *rest)
    if "cttz" not in inst.op:
        result = result - spare if "ctlz" in inst.op else result >> spare
    return build.resize(result, bits)


@RULES.on(
    "fptosi", "fptoui", "ptrtoint", "llvm.scmp", "llvm.ucmp", "llvm.fptosi.sat", "llvm.fptoui.sat"
)
def convert_to_container(inst: Instruction, context: Rewriter) -> Value | None:
    if not (container := container_of(inst.type, context.target)):
        return None
    result: Value = inst.remade(inst.type.of(container), inst.operands)
    if inst.op.endswith(".sat"):
        result = clamped(result, inst.type.bits, signed="fptosi" in inst.op)
    return build.resize(result, inst.type.bits)


@RULES.on("getelementptr")
def index_in_container(inst: Instruction, context: Rewriter) -> Value | None:
    containers = [container_of(each.type, context.target) for each in inst.operands]
    if not any(containers):
        return None
    pairs = zip(inst.operands, containers, strict=True)
    return inst.remade(inst.type, [build.cast("sext", x, to) if to else x for x, to in pairs])
