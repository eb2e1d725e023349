"""Lowers what SPIR-V lacks even on scalars: odd integers, masks as bits, and some functions."""

from dataclasses import replace

from lanefit.ir import build, traits
from lanefit.ir.build import compare, resize, select
from lanefit.ir.constants import real
from lanefit.ir.function import Function
from lanefit.ir.pieces import join
from lanefit.ir.types import Type, f32, half, i1, i8, integer, is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand import arithmetic, bit_twiddling, float_identities, odd_integers
from lanefit.passes.normalize import algebra
from lanefit.passes.select import scalarizing
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.spirv.record import is_for_shaders
from lanefit.targets.target import Target

RULES = Rules()  # for vectors of any length, and scalars
_FITTED = Rules()


@RULES.on("fcmp")
def compare_with_itself(inst: Instruction, context: Rewriter) -> Value | None:
    """OpOrdered and OpUnordered are for kernels only."""
    if inst.predicate not in ("ord", "uno") or not is_for_shaders(context.function.module.triple):
        return None
    x, y = (compare("oeq" if inst.predicate == "ord" else "une", v, v) for v in inst.operands)
    return x & y if inst.predicate == "ord" else x | y


@RULES.on("llvm.fptosi.sat", "llvm.fptoui.sat")
def saturate_from_float(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if x.type.element is not half or not x.type.count:
        return None
    return inst.remade(inst.type, [build.cast("fpext", x, f32)])


@RULES.on("llvm.powi")
def power_of_magnitude(inst: Instruction, context: Rewriter) -> Value | None:
    """A shader's Pow is undefined for a negative base."""
    x, exponent = inst.operands
    if isinstance(exponent, Number):
        return None
    real_exponent = build.splat(build.cast("sitofp", exponent, x.type.element), x.type.count)
    power = build.call("llvm.pow", x.type, build.absolute(x), real_exponent)
    return select(resize(exponent, 1), build.call("llvm.copysign", x.type, power, x), power)


def _is_odd(type_: Type, context: Rewriter) -> bool:
    return not type_.count and bool(odd_integers.container_of(type_, context.target))


def _as_word(x: Value, bits: int) -> Value:
    """The bits of a scalar or a piece, at the low end of an integer that SPIR-V has."""
    lanes = build.scalars_of(x) if x.type.count else [x]
    fields = [
        resize(build.as_integers(lane), bits) << n * x.type.bits for n, lane in enumerate(lanes)
    ]
    return build.tree(Value.__or__, fields)


@_FITTED.on("bitcast")
def bitcast_through_a_word(inst: Instruction, context: Rewriter) -> Value | None:
    """A boolean has no bits in SPIR-V, and there is no integer as wide as three bytes."""
    (x,), type_ = inst.operands, inst.type
    total = type_.bits * max(1, type_.count)
    if not any(each.element is i1 or _is_odd(each, context) for each in (x.type, type_)):
        return None
    word = _as_word(x, 32 if total <= 32 else 64)
    lanes = [
        build.bitcast(resize(word >> n * type_.bits, type_.bits), type_.element)
        for n in range(max(1, type_.count))
    ]
    return join(type_, lanes, inst) if type_.count else lanes[0]


@_FITTED.on("load", "store")
def access_odd_integer(inst: Instruction, context: Rewriter) -> Value | None:
    type_ = inst.type if inst.op == "load" else inst.operands[0].type
    if not _is_odd(type_, context):
        return None
    size, bits = context.data_layout.store_size(type_), 32 if type_.bits <= 32 else 64
    unit = integer(8 * size) if is_power_of_two(size) else i8
    starts = range(0, size, unit.bits // 8)
    if inst.op == "load":
        parts = [resize(build.load_part(inst, unit, at), bits) << 8 * at for at in starts]
        return resize(build.tree(Value.__or__, parts), type_.bits)
    word = context.emit(resize(inst.operands[0], bits))
    return context.emit_all(
        build.store_part(inst, resize(word >> 8 * at, unit.bits), at) for at in starts
    )


# LLVM would make the next three changes too, but often with wrong types.


@_FITTED.on("trunc")
def test_lowest_bit(inst: Instruction, context: Rewriter) -> Value | None:
    return compare("ne", inst.operands[0] & 1, 0) if inst.type.element is i1 else None


@_FITTED.on("zext", "sext", "uitofp", "sitofp")
def choose_between_constants(inst: Instruction, context: Rewriter) -> Value | None:
    if inst.operands[0].type.element is not i1:
        return None
    one = -1 if inst.op.startswith("s") else 1
    chosen = real(inst.type, one) if inst.type.is_float else Number(inst.type, one)
    return select(inst.operands[0], chosen, 0)


@_FITTED.on("zext", "sext")
def extend_in_place(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if x.op not in ("trunc", "sext") or _is_odd(inst.type, context):
        return None
    wide = resize(x.operands[0], inst.type.bits, signed=x.op == "sext")
    spare = inst.type.bits - x.type.bits
    return wide & (1 << x.type.bits) - 1 if inst.op == "zext" else build.ashr(wide << spare, spare)


_LOWERING = (
    algebra.RULES
    + scalarizing.RULES.only(["extractelement"])
    + RULES.only(["fcmp"])
    + _FITTED
    + odd_integers.RULES
    + arithmetic.RULES.only(traits.SATURATING)
    + bit_twiddling.RULES
    + float_identities.RULES
)


class _Lowering(Rewriter):
    def lacks(self, inst: Instruction) -> bool:
        return not self.target.has(inst.op, inst.operands[0].type)


def lower(function: Function, target: Target) -> None:
    target = replace(target, widens_scalars=True)
    odd_integers.CARRIER.retype_phis(function, target)
    _Lowering(function, target, _LOWERING).run()
