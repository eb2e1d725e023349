"""Long chains on several registers stay side by side in the machine code."""

import re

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
