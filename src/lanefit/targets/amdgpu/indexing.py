"""Vectors that are indexed at run time stay in registers, as far as the budget goes.

A lane is reached by a compare and a select for each. Of a vector that is a little too long, only
the excess is left to get a home in scratch; a much longer one gets a home as a whole.
"""

from collections import Counter

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.passes.normalize import algebra, shapes
from lanefit.rules.rewriter import Rewriter, Rules, rewrite
from lanefit.targets.amdgpu.budget import budget_of
from lanefit.targets.target import Target

_INDEXING = ("insertelement", "extractelement")
_OTHER_VGPRS = 16  # for addresses, counters and the selects themselves
_MOST_SELECTS = 512  # for the vectors of one type; past that a home is far less code


def index_in_registers(function: Function, target: Target) -> None:
    indexed = dict.fromkeys(filter(_is_indexed, function.instructions()))
    kept = {
        type_: lanes
        for type_, uses in Counter(inst.operands[0].type for inst in indexed).items()
        if 0 < uses * (lanes := _kept(type_, function, target)) <= _MOST_SELECTS
    }
    if not kept:
        return
    rules = Rules()

    @rules.on(*_INDEXING)
    def select_by_index(inst: Instruction, context: Rewriter) -> Value | None:
        lanes = kept.get(inst.operands[0].type)
        return _selected(inst, lanes) if lanes and inst in indexed else None

    if too_long := {type_ for type_, lanes in kept.items() if lanes < type_.count}:
        edit.retype_phis(
            function,
            lambda phi: phi.type in too_long,
            lambda value: _parts(value, kept[value.type]),
            lambda _, parts: build.concat(*parts),
        )
        stays_in_scratch = {"amdgpu-promote-alloca-to-vector-max-regs": "0"}
        function.suffix = function.module.with_attributes(function.suffix, stays_in_scratch)
    rewrite(function, target, rules + algebra.RULES + shapes.RULES)


def _is_indexed(inst: Instruction) -> bool:
    if inst.op not in _INDEXING or isinstance(inst.operands[-1], Constant):
        return False
    is_table = isinstance(inst.operands[0], Constant) and inst.op == "extractelement"
    return bool(inst.operands[0].type.count) and not is_table  # a table is cheaper in memory


def _kept(type_: Type, function: Function, target: Target) -> int:
    """How many lanes stay in registers: all, the greater part, or none."""
    vgprs, pieces = budget_of(function, target).vgprs, target.registers_for(type_)
    if 4 * pieces <= vgprs:
        return type_.count
    lanes = int((vgprs - _OTHER_VGPRS) // 4 * type_.count / pieces)
    return lanes if 2 * lanes >= type_.count and pieces <= target.spill_threshold else 0


def _parts(x: Value, kept: int) -> tuple[Value, Value]:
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


def _selected(inst: Instruction, kept: int) -> Value:
    """An index that falls in the registers reads the home's first lane, and writes it back."""
    x, scalar = inst.operands[:2]
    index = build.freeze(build.resize(inst.operands[-1], 32))
    if kept == x.type.count:
        return _inserted(x, scalar, index) if inst.type.count else _extracted(x, index)
    near, far = _parts(x, kept)
    is_far = build.compare("uge", index, kept)
    far_index = build.select(is_far, index - kept, 0)
    old = build.extract(far, far_index)
    if not inst.type.count:
        return build.select(is_far, old, _extracted(near, index))
    far = build.insert(far, build.select(is_far, scalar, old), far_index)
    return build.concat(_inserted(near, scalar, index), far)
