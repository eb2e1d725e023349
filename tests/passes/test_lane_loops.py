"""Loops over the lanes of a vector become vector operations, and others stay right."""

import pytest

import lanefit


def loop(body, start="undef", first=0, step=1, bound=32):
    return f"""
    define void @f(ptr %out, ptr %p, ptr %q, i8 %k) {{
    entry:
      %a = load <32 x i8>, ptr %p
      %b = load <32 x i8>, ptr %q
      br label %loop
    loop:
      %i = phi i64 [ {first}, %entry ], [ %next, %loop ]
      %r = phi <32 x i8> [ {start}, %entry ], [ %done, %loop ]
      %x = extractelement <32 x i8> %a, i64 %i
      {body}
      %done = insertelement <32 x i8> %r, i8 %z, i64 %i
      %next = add i64 %i, {step}
      %last = icmp eq i64 %next, {bound}
      br i1 %last, label %exit, label %loop
    exit:
      store <32 x i8> %done, ptr %out
      ret void
    }}"""


OWN = "%y = extractelement <32 x i8> %r, i64 %i\n%z = call i8 @llvm.uadd.sat(i8 %x, i8 %y)"
LIFTED = {
    "in place": loop(OWN, "%b"),
    "with the index": loop("%n = trunc i64 %i to i8\n%y = mul i8 %n, %k\n%z = xor i8 %x, %y"),
    "a flag": loop("%z = call i8 @llvm.abs(i8 %x, i1 false)"),
    "a lookup": loop("%n = and i8 %x, 31\n%z = extractelement <32 x i8> %b, i8 %n"),
    "reversed": loop("%n = sub i64 31, %i\n%z = extractelement <32 x i8> %b, i64 %n"),
}
KEPT = {
    "every other lane": loop(OWN, "%b", step=2),
    "a prefix sum": loop(
        "%n = sub i64 %i, 1\n%m = and i64 %n, 31\n%y = extractelement <32 x i8> %r, i64 %m\n"
        "%z = add i8 %x, %y",
        "%b",
    ),
}


@pytest.mark.parametrize("name", [*LIFTED, *KEPT])
def test_lane_loops(name):
    ir = (LIFTED | KEPT)[name]
    assert (" = phi " in lanefit.legalize(ir, "sse4")) == (name in KEPT)
    assert lanefit.verify(ir, "sse4").ok
