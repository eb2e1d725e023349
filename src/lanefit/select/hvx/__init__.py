"""Hexagon HVX: every piece becomes intrinsics, so that LLVM only allocates, packs and encodes."""

from dataclasses import replace
from functools import cache

from lanefit.ir.function import Function
from lanefit.ir.types import Type, i1, i8, i16, i32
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
    sums,
    widths,
)
from lanefit.select.hvx.policy import HvxPolicy
from lanefit.targets.hvx import QFLOAT
from lanefit.targets.target import Target

_LOWERING = (
    algebra.RULES
    + shapes.RULES
    + division.RULES
    + doublewords.RULES
    + doublewords.FOLLOWING
    + idioms.PRODUCTS
)


def _moves_lanes(inst: Instruction) -> bool:
    """Lanes that are packed, or split in two words, will be shuffled too."""
    if inst.op == "shufflevector":
        return len(set(inst.indices)) > 1
    return any(type_.element not in (i1, i8, i16, i32) for type_ in vector_types(inst))


@cache
def _variant(target: Target, padded: bool, float_elements: frozenset[Type]) -> Target:
    native = {"fadd": float_elements}
    held = target.extend(target.name, native=native, elements=target.elements | float_elements)
    return replace(held, masked_tails=padded)


def _refine(function: Function, target: Target) -> Target:
    """Floats are held in vector registers only if some arithmetic can be done there."""
    instructions = list(function.instructions())
    in_qfloat = filter(floats.may_use_qfloat, instructions if QFLOAT in target.extensions else ())
    elements = frozenset(inst.type.element for inst in in_qfloat)
    return _variant(target, any(map(_moves_lanes, instructions)), elements)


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
    + floats.RULES
    + doublewords.RULES
    + idioms.PRODUCTS
    + movement.LAST_RESORT,
    finish=boundary.finish,
)
