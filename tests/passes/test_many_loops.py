"""Any number of loops that carry wide vectors are sliced, also where one feeds another."""

import numpy as np
import pytest

import lanefit

LANES, WIDE = 1024, "<1024 x i32>"


def loops(count, distance):
    """Each loop sums rows, starting from the sum of the loop `distance` before it."""
    text = "define void @f(ptr noalias %out, ptr noalias %a, i32 %n) {\nbr label %after0\nafter0:\n"
    for k in range(count):
        start = f"%t{k - distance}" if k >= distance else "zeroinitializer"
        text += f"""br label %loop{k}
loop{k}:
  %i{k} = phi i32 [ 0, %after{k} ], [ %j{k}, %loop{k} ]
  %s{k} = phi {WIDE} [ {start}, %after{k} ], [ %t{k}, %loop{k} ]
  %p{k} = getelementptr inbounds {WIDE}, ptr %a, i32 %i{k}
  %x{k} = load {WIDE}, ptr %p{k}, align 4
  %y{k} = xor {WIDE} %x{k}, splat (i32 {k})
  %t{k} = add {WIDE} %s{k}, %y{k}
  %j{k} = add nsw i32 %i{k}, 1
  %c{k} = icmp slt i32 %j{k}, %n
  br i1 %c{k}, label %loop{k}, label %after{k + 1}
after{k + 1}:
  %q{k} = getelementptr inbounds {WIDE}, ptr %out, i32 {k}
  store {WIDE} %t{k}, ptr %q{k}, align 4
"""
    return text + "ret void\n}"


@pytest.mark.parametrize("distance", [1, 2, 3, 9])
def test_the_sums_are_right(distance):
    rows = np.random.default_rng(1).integers(0, 1000, (3, LANES), np.int32)
    out, expected = np.zeros((2, 9, LANES), np.int32)
    lanefit.jit(loops(9, distance)).f(out, rows, 3)
    for k in range(9):
        expected[k] = (rows ^ k).sum(0) + (expected[k - distance] if k >= distance else 0)
    assert (out == expected).all()


def test_no_loop_is_left_to_carry_its_sum_on_the_stack():
    assert " = alloca " not in lanefit.legalize(loops(70, 70), "avx2")
