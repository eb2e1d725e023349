"""Long chains stay side by side in the machine code, and stores lie among the loads."""

import re

import pytest

import lanefit
from lanefit.verifier import Status, verify

TYPE = "<32 x float>"
STEPS = "\n".join(
    f"%y{n + 1} = call {TYPE} @llvm.fma({TYPE} %y{n}, {TYPE} %y0, {TYPE} splat (float {n / 64}))"
    for n in range(24)
)
POLYNOMIAL = f"""define void @f(ptr noalias %out, ptr noalias %a) {{
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %p = getelementptr float, ptr %a, i64 %i
  %q = getelementptr float, ptr %out, i64 %i
  %y0 = load {TYPE}, ptr %p, align 4
  {STEPS}
  store {TYPE} %y24, ptr %q, align 4
  %next = add i64 %i, 32
  %more = icmp slt i64 %next, 160
  br i1 %more, label %loop, label %done
done:
  ret void
}}"""


def test_many_constants_do_not_put_chains_one_after_another():
    code = lanefit.compile(POLYNOMIAL, "avx2", assembly=True).decode()
    results = re.findall(r"vfmadd.*(%ymm\d+)\n", code)
    assert len(set(results[40:44])) == 4
    fitted = lanefit.legalize(POLYNOMIAL, "avx2")
    assert verify(POLYNOMIAL, against=fitted, cases=2).verdicts[0].status is Status.SAME


@pytest.mark.parametrize(
    ("attribute", "order"), [("noalias", "llsllsllslls"), ("", "llllllllssss")]
)
def test_a_store_passes_only_the_loads_that_it_cannot_change(attribute, order):
    ir = f"""define void @f(ptr {attribute} %out, ptr %a, ptr %b) {{
      %x = load <16 x i32>, ptr %a, align 4
      %y = load <16 x i32>, ptr %b, align 4
      %product = mul <16 x i32> %x, %y
      %sum = add <16 x i32> %product, %x
      store <16 x i32> %sum, ptr %out, align 4
      ret void
    }}"""
    accesses = re.findall(r"\b(load|store) <", lanefit.legalize(ir, "sse4"))
    assert "".join(each[0] for each in accesses) == order
