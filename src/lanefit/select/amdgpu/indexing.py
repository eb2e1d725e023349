"""Vectors that are indexed at run time stay in registers, as far as the budget goes.

A lane is reached by a compare and a select for each. Of a vector that is a little too long, only
the excess is left to get a home in scratch; a much longer one gets a home as a whole.
"""

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.normalize import algebra, shapes
from lanefit.rewrite import Rewriter, Rules, rewrite
from lanefit.select.amdgpu.budget import budget_of
from lanefit.targets.target import Target

_FITTING, _OVERFLOWING = Rules(), Rules()
_INDEXING = ("insertelement", "extractelement")
_OTHER_VGPRS = 16  # for addresses, counters and the selects themselves


def index_in_registers(function: Function, target: Target) -> None:
    types = {i.operands[0].type for i in function.instructions() if _is_indexed(i, target)}
    if not types:
        return
    rewrite(function, target, _FITTING)
    if too_long := {each for each in types if 0 < _kept(each, function, target) < each.count}:
        edit.retype_phis(
            function,
            lambda phi: phi.type in too_long,
            lambda value: _parts(value, function, target),
            lambda _, parts: build.concat(*parts),
        )
        rewrite(function, target, _OVERFLOWING + algebra.RULES + shapes.RULES)
        stays_in_scratch = {"amdgpu-promote-alloca-to-vector-max-regs": "0"}
        function.suffix = function.module.with_attributes(function.suffix, stays_in_scratch)


def _is_indexed(inst: Instruction, target: Target) -> bool:
    if inst.op not in _INDEXING or isinstance(inst.operands[-1], Constant):
        return False
    vector = inst.operands[0]
    is_table = isinstance(vector, Constant) and inst.op == "extractelement"  # cheaper in memory
    return not is_table and 0 < target.registers_for(vector.type) <= target.spill_threshold


def _kept(type_: Type, function: Function, target: Target) -> int:
    """How many lanes stay in registers: all, the greater part, or none."""
    vgprs, pieces = budget_of(function, target).vgprs, target.registers_for(type_)
    if 4 * pieces <= vgprs:
        return type_.count
    lanes = int((vgprs - _OTHER_VGPRS) // 4 * type_.count / pieces)
    return lanes if 2 * lanes >= type_.count else 0


def _parts(x: Value, function: Function, target: Target) -> tuple[Value, Value]:
    kept = _kept(x.type, function, target)
    return build.subvector(x, 0, kept), build.subvector(x, kept, x.type.count - kept)


def _extracted(x: Value, index: Value) -> Value:
    chosen, *others = build.scalars_of(x)
    for n, lane in enumerate(others, 1):
        chosen = build.select(build.compare("eq", index, n), lane, chosen)
    return chosen


def _inserted(x: Value, scalar: Value, index: Value) -> Value:
    lanes = enumerate(build.scalars_of(x))
    return build.from_scalars(
        [build.select(build.compare("eq", index, n), scalar, lane) for n, lane in lanes]
    )


def _excess(inst: Instruction, context: Rewriter) -> int | None:
    """The lanes for which there is no room; None if the instruction is not for these rules."""
    if not _is_indexed(inst, context.target):
        return None
    type_ = inst.operands[0].type
    kept = _kept(type_, context.function, context.target)
    return type_.count - kept if kept else None


@_FITTING.on(*_INDEXING)
def select_by_index(inst: Instruction, context: Rewriter) -> Value | None:
    if _excess(inst, context) != 0:
        return None
    x, index = inst.operands[0], build.resize(inst.operands[-1], 32)
    return _inserted(x, inst.operands[1], index) if inst.type.count else _extracted(x, index)


@_OVERFLOWING.on(*_INDEXING)
def select_or_reach_home(inst: Instruction, context: Rewriter) -> Value | None:
    """An index that falls in the registers reads the home's first lane, and writes it back."""
    if not _excess(inst, context):
        return None
    near, far = _parts(inst.operands[0], context.function, context.target)
    index = build.freeze(build.resize(inst.operands[-1], 32))
    is_far = build.compare("uge", index, near.type.count)
    far_index = build.select(is_far, index - near.type.count, 0)
    old = build.extract(far, far_index)
    if not inst.type.count:
        return build.select(is_far, old, _extracted(near, index))
    scalar = inst.operands[1]
    far = build.insert(far, build.select(is_far, scalar, old), far_index)
    return build.concat(_inserted(near, scalar, index), far)
