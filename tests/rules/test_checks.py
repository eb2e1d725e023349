"""A mistake in a rule or a step is reported with its name."""

import pytest
from running import lanefit_cli

import lanefit
from lanefit import pipeline
from lanefit.errors import BrokenIRError
from lanefit.ir import build, portable
from lanefit.ir.constants import real
from lanefit.ir.types import bfloat, f32, f64, half, i16, i32, vector
from lanefit.ir.values import Argument, Instruction
from lanefit.rules.rewriter import Rules, rewrite

IR = """
define <4 x i8> @f(<4 x i8> %a, <4 x i8> %b) {
  %x = zext <4 x i8> %a to <4 x i32>
  %y = zext <4 x i8> %b to <4 x i32>
  %sum = add <4 x i32> %x, %y
  %half = lshr <4 x i32> %sum, splat (i32 1)
  %mean = trunc <4 x i32> %half to <4 x i8>
  ret <4 x i8> %mean
}"""


def test_a_number_beside_a_float_means_its_value():
    twos = {half: 0x4000, bfloat: 0x4000, f32: 0x40000000, f64: 0x4000000000000000}
    for element, bits in twos.items():
        x = Argument(vector(4, element), "x")
        assert (x * 2).operands[1].value == bits
        assert build.compare("olt", x, 0.5).operands[1] == real(x.type, 0.5)


def test_the_builder_rejects_mismatched_types():
    x, y = Argument(vector(4, i32), "x"), Argument(vector(4, i16), "y")
    mistakes = [
        lambda: x + y,
        lambda: x * 0.5,
        lambda: build.compare("eq", x, y),
        lambda: build.select(x, x, x),
        lambda: build.insert(x, build.extract(y, 0), 0),
        lambda: build.portable(portable.AVERAGE, x.type, x),
        lambda: build.portable(portable.NARROW, y.type, x, kind="us"),
    ]
    for mistake in mistakes:
        with pytest.raises(BrokenIRError):
            mistake()


def failure(monkeypatch, step):
    monkeypatch.setattr(pipeline, "STEPS", [("planted", step)])
    with pytest.raises(BrokenIRError, match="step 'planted' of @f: ") as caught:
        lanefit.legalize(IR, "generic128")
    return str(caught.value)


def applying(rule):
    rules = Rules()
    rules.on("add")(rule)
    return lambda function, target: rewrite(function, target, rules)


def test_a_rule_that_loops_is_named(monkeypatch):
    def swap_for_ever(inst, context):
        return inst.operands[1] + inst.operands[0]

    assert "never finish" in (message := failure(monkeypatch, applying(swap_for_ever)))
    assert message.endswith(": swap_for_ever")


def test_a_rule_that_mistypes_an_operand_is_named(monkeypatch):
    def subtract_bytes(inst, context):
        x, y = inst.operands
        return Instruction("sub", inst.type, [x, y.operands[0]])

    message = failure(monkeypatch, applying(subtract_bytes))
    assert "rule 'subtract_bytes'" in message
    assert "has <4 x i8> for 'y', which must be of the result's type" in message


def test_a_step_that_misplaces_a_value_is_named(monkeypatch):
    def move_first_value_down(function, target):
        instructions = function.blocks[0].instructions
        instructions.insert(3, instructions.pop(0))

    assert "which does not dominate it" in failure(monkeypatch, move_first_value_down)


def test_print_after_shows_a_step_and_changes_nothing():
    command = "legalize", "-", "--target", "neon"
    done = lanefit_cli(*command, "--print-after", "lift", stdin=IR)
    assert done.stderr.startswith("; after lift\n")
    assert "lane.halving_add <4 x i8> (<4 x i8> %a, <4 x i8> %b)" in done.stderr
    assert done.stdout == lanefit_cli(*command, stdin=IR).stdout
    refused = lanefit_cli(*command, "--print-after", "lifted", stdin=IR)
    assert refused.returncode == 2
    assert "unknown step 'lifted'; the steps are read, " in refused.stderr
