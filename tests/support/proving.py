"""Applies one rule to one instruction, and asks the solver whether the result refines it."""

from dataclasses import dataclass

from solver import Before, BeforeAsInteger

from lanefit.ir import build, edit
from lanefit.ir.types import integer, vector, void
from lanefit.ir.values import Instruction
from lanefit.pipeline import read_module
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.shuffles import ShuffleCosts
from lanefit.targets.target import Target

_LANES = 64


@dataclass(frozen=True, eq=False)
class Capable(Target):
    """Has every operation but some."""

    lacking: tuple = ()

    def has(self, op, type_, kind=""):
        return op not in self.lacking


def inputs(bits):
    return [Instruction("input", vector(_LANES, integer(bits))) for _ in range(3)]


def function_returning(value):
    function = read_module("define void @f() {\nret void\n}", "").definitions()[0].open()
    function.blocks[0].instructions.clear()
    edit.place(Instruction("ret", void, [value]), function.blocks[0])
    return function


def counterexample_to_rule(rule, inst, lacking=(), as_integers=False, **facts):
    """None if the rule's result refines the instruction. The rule must apply."""
    shuffles = ShuffleCosts(two_sources={8: 1})
    target = Capable(
        "capable", register_bits=256, shuffles=shuffles, lacking=(inst.op, *lacking), **facts
    )
    context = Rewriter(function_returning(inst), target, Rules())
    before = [(BeforeAsInteger if as_integers else Before)(part) for part in _members(inst)]
    result = rule(inst, context)
    assert result is not None, f"{rule.__name__} declines {inst}"
    assert result.type is inst.type
    found = (old.counterexample_to(new) for old, new in zip(before, _members(result), strict=True))
    return next((each for each in found if each is not None), None)


def _members(value):
    return [build.extract_value(value, n) for n in range(len(value.type.members()))] or [value]
