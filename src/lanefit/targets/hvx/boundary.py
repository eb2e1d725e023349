"""The last step: spells out what stood between pieces and registers while rules were at work."""

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import array, i8
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules, rewrite
from lanefit.targets.hvx import hazards
from lanefit.targets.hvx.movement import BUILT, EVERYWHERE, SPILLED, UNIFORM
from lanefit.targets.hvx.pipelining import pipeline_loops
from lanefit.targets.hvx.reuse import reuse_loads
from lanefit.targets.hvx.unit import MASK, PIECE, PREDICATE, REGISTER, Unit
from lanefit.targets.target import Target

CANCELLING, _SPELLING = Rules(), Rules()


@CANCELLING.on(REGISTER)
def known_register(inst: Instruction, context: Rewriter) -> Value | None:
    register = Unit(context).register(inst.operands[0])
    return None if register.op == REGISTER and register.operands == inst.operands else register


def finish(function: Function, target: Target) -> None:
    unit = Unit(Rewriter(function, target, Rules()))

    def is_short(phi: Value) -> bool:
        return unit.is_piece(phi.type) and phi.type.bits > 1 and phi.type is not unit.register_type

    if any(is_short(phi) for block in function.blocks for phi in block.phis()):
        edit.retype_phis(
            function,
            is_short,
            lambda value: [unit.register(value.resolved())],
            lambda phi, registers: unit.piece(registers[0], phi.type),
        )
        rewrite(function, target, CANCELLING)
    opaque = hazards.OPAQUE_BLOCKS if hazards.has_small_objects(function) else Rules()
    rewrite(function, target, _SPELLING + hazards.FENCES + hazards.WORD_INDICES + opaque)
    reuse_loads(function, target)
    hazards.separate_stores(function)
    pipeline_loops(function, target)
    for slot in function.blocks[0].instructions:  # so that they are no small objects
        if slot.private and slot.subject:
            size = function.data_layout.size(slot.subject)
            slot.subject = array(size + -size % unit.size, i8)


@_SPELLING.on(PIECE)
def first_lanes(inst: Instruction, context: Rewriter) -> Value:
    return build.subvector(build.as_lanes(inst.operands[0], inst.type.element), 0, inst.type.count)


@_SPELLING.on(REGISTER)
def padded(inst: Instruction, context: Rewriter) -> Value:
    """Frozen, so that a poison lane does not take the others of its word with it."""
    (x,) = inst.operands
    lanes = Unit(context).full(x.type.element).count
    return build.bitcast(build.freeze(build.subvector(x, 0, lanes)), inst.type)


@_SPELLING.on(MASK)
def mask_from_lanes(inst: Instruction, context: Rewriter) -> Value:
    (predicate,), (bits,), unit = inst.operands, inst.indices, Unit(context)
    if inst.type is predicate.type:
        return predicate
    lanes = unit.piece(unit.vector("vandqrt", predicate, -1), inst.type.with_bits(bits))
    return build.compare("ne", lanes, 0)


@_SPELLING.on(PREDICATE)
def predicate_from_lanes(inst: Instruction, context: Rewriter) -> Value:
    (mask,), (bits,), unit = inst.operands, inst.indices, Unit(context)
    return unit.test("vandvrt", unit.register(build.resize(mask, bits, signed=True)), -1)


@_SPELLING.on(EVERYWHERE, UNIFORM)
def without_note(inst: Instruction, context: Rewriter) -> Value:
    return inst.operands[-1]


@_SPELLING.on(SPILLED)
def spill(inst: Instruction, context: Rewriter) -> Value:
    (register,) = inst.operands
    slot = context.slot(build.array_for(register.type))
    context.emit(build.store(register, slot, slot.align))
    return slot


@_SPELLING.on(BUILT)
def build_on_the_stack(inst: Instruction, context: Rewriter) -> Value:
    slot = context.slot(build.array_for(inst.type))
    for register in inst.operands[len(inst.indices) :]:
        context.emit(build.store(register, slot, slot.align))
    for scalar, at in zip(inst.operands, inst.indices, strict=False):
        context.emit(build.store(scalar, build.offset(slot, at), min(8, scalar.type.bits // 8)))
    return build.load(inst.type, slot, slot.align)
