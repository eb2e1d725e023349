"""A short times a constant fraction is one high product."""

from itertools import product

import pytest
from runnable import require

import lanefit
from lanefit.verifier import Status, verify


def scaling(name, extension, factor, rounds, op, shift):
    return f"""define void @{name}(ptr noalias %out, ptr %a) {{
  %x = load <64 x i16>, ptr %a, align 2
  %wide = {extension} <64 x i16> %x to <64 x i32>
  %product = mul <64 x i32> %wide, splat (i32 {factor})
  %sum = add <64 x i32> %product, splat (i32 {rounds << shift - 1})
  %r = {op} <64 x i32> %sum, splat (i32 {shift})
  store <64 x i32> %r, ptr %out, align 4
  ret void
}}
"""


@pytest.mark.parametrize("target", ["avx2", "neon", "hvx", "rvv"])
def test_every_sign_and_rounding(target):
    require(target)
    factors = [(181, 12), (-127, 8), (255, 8), (-32767, 15)]
    cases = product(("sext", "zext"), factors, (0, 1), ("ashr", "lshr"))
    ir = "".join(
        scaling(f"f{n}", extension, factor, rounds, op, shift)
        for n, (extension, (factor, shift), rounds, op) in enumerate(cases)
    )
    verdicts = verify(ir, target, cases=4, witness=False).verdicts
    assert {each.status for each in verdicts} == {Status.SAME}, verdicts


@pytest.mark.parametrize(
    ("target", "name"), [("avx2", "pmul.hr.sw"), ("neon", "sqrdmulh"), ("hvx", "vmpyhvsrs")]
)
def test_it_takes_no_wide_product(target, name):
    assert name in lanefit.legalize(scaling("f", "sext", 181, 1, "ashr", 12), target)
