"""Hexagon HVX: every piece becomes intrinsics, so that LLVM only allocates, packs and encodes."""

from functools import cache

from lanefit.analysis.memory import accessed_value
from lanefit.intrinsics import traits
from lanefit.ir.function import Function
from lanefit.ir.types import Type, f32, i1, i8, i16, i32
from lanefit.ir.values import Instruction
from lanefit.layout.webs import vector_types
from lanefit.normalize import algebra, shapes
from lanefit.rewrite import rewrite
from lanefit.select.common import Selector
from lanefit.select.hvx import (
    accesses,
    arithmetic,
    boundary,
    division,
    doublewords,
    floats,
    idioms,
    masks,
    memory,
    movement,
    packing,
    sums,
    widths,
)
from lanefit.select.hvx.policy import HvxPolicy
from lanefit.targets.hvx import QFLOAT
from lanefit.targets.target import Target

_LOWERING = (
    algebra.RULES
    + shapes.RULES
    + floats.ON_BITS
    + division.RULES
    + doublewords.RULES
    + doublewords.FOLLOWING
    + idioms.PRODUCTS
)


def _moves_lanes(inst: Instruction) -> bool:
    """Lanes that are packed, or split in two words, will be shuffled too."""
    if inst.op == "shufflevector":
        return len(set(inst.indices)) > 1
    return any(type_.element not in (i1, i8, i16, i32, f32) for type_ in vector_types(inst))


def _is_long_masked_access(inst: Instruction, target: Target) -> bool:
    """Fused, it would lose the shape of its mask, which is worth more than the idle lanes."""
    is_masked = inst.op in (traits.MASKED_LOAD, traits.MASKED_STORE)
    return is_masked and target.registers_for(accessed_value(inst).type) > 1 / 4


@cache
def _variant(target: Target, float_elements: frozenset[Type], **changes: bool) -> Target:
    native, elements = {"fadd": float_elements}, target.elements | float_elements
    return target.extend(target.name, native=native, lacks=None, elements=elements, **changes)


def _refine(function: Function, target: Target) -> Target:
    instructions = list(function.instructions())
    return _variant(
        target,
        floats.held_elements(instructions, qfloat=QFLOAT in target.extensions),
        masked_tails=any(map(_moves_lanes, instructions)),
        fuses_loops=not any(_is_long_masked_access(inst, target) for inst in instructions),
    )


def _lower(function: Function, target: Target) -> None:
    doublewords.split_phis(function)
    rewrite(function, target, _LOWERING)


SELECTOR = Selector(
    policy=HvxPolicy,
    refine=_refine,
    whole=idioms.RULES + masks.WHOLE,
    lower=_lower,
    handlers=accesses.HANDLERS + widths.HANDLERS + masks.HANDLERS + movement.HANDLERS,
    pieces=boundary.CANCELLING
    + masks.RULES
    + sums.RULES
    + arithmetic.RULES
    + widths.RULES
    + movement.RULES
    + memory.RULES
    + packing.RULES
    + floats.RULES
    + doublewords.RULES
    + idioms.PRODUCTS
    + movement.LAST_RESORT,
    finish=boundary.finish,
)
