import re

import pytest
from running import require_host_runs
from shaped_kernels import assert_same

import lanefit

PROGRAM = """
define internal fastcc noundef <11 x i32> @step(
    <11 x i32> noundef %x, i8 signext %n, {<40 x i1>, i16} %m, <9 x i4> %z) noinline {
  %last = icmp slt i8 %n, 1
  br i1 %last, label %done, label %again
again:
  %less = lshr i8 %n, 1
  %mask = extractvalue {<40 x i1>, i16} %m, 0
  %some = call <11 x i1> @llvm.vector.extract(<40 x i1> %mask, i64 22)
  %lane = extractelement <9 x i4> %z, i32 8
  %wide = sext i4 %lane to i32
  %other = insertelement <11 x i32> splat (i32 3), i32 %wide, i32 10
  %factor = select <11 x i1> %some, <11 x i32> %x, <11 x i32> %other
  %y = mul <11 x i32> %x, %factor
  %r = tail call fastcc noundef <11 x i32> @step(
    <11 x i32> noundef %y, i8 signext %less, {<40 x i1>, i16} %m, <9 x i4> %z)
  ret <11 x i32> %r
done:
  ret <11 x i32> %x
}
define private nofpclass(nan) <20 x half> @halves(<20 x half> returned %x) noinline {
  ret <20 x half> %x
}
define void @kernel(ptr noalias %p, ptr noalias %q, i8 %n) personality ptr null {
  %x = load <11 x i32>, ptr %p, align 1
  %mask = load <40 x i1>, ptr %p, align 1
  %z = trunc <9 x i8> splat (i8 13) to <9 x i4>
  %m = insertvalue {<40 x i1>, i16} zeroinitializer, <40 x i1> %mask, 0
  %r = call fastcc <11 x i32> @step(
    <11 x i32> %x, i8 signext %n, {<40 x i1>, i16} %m, <9 x i4> %z)
  store <11 x i32> %r, ptr %p, align 1
  %b = load <20 x i8>, ptr %q, align 1
  %h = sitofp <20 x i8> %b to <20 x half>
  %same = call fast <20 x half> @halves(<20 x half> %h)
  store <20 x half> %same, ptr %q, align 1
  ret void
}
"""
IDENTITY = """
define {linkage} <24 x float> @same(<24 x float> %x) noinline {{
  ret <24 x float> %x
}}
define void @kernel(ptr %p) personality ptr @personality {{
  %x = load <24 x float>, ptr %p
  {call}
  store <24 x float> %y, ptr %p
  ret void
}}
declare i32 @personality(...)
"""
CALL = "%y = call <24 x float> @same(<24 x float> %x)"


@pytest.mark.parametrize("target", ["sse2", "avx2", "avx512", "neon", "wasm", "opencl"])
def test_wide_vectors_travel_as_pieces(target):
    text = lanefit.legalize(PROGRAM, target)
    assert not re.search("<(11|40|9|20) x", text)
    if "@llvm.x86." in text:  # the reference leaves these to the machine
        require_host_runs(target)
    assert_same(PROGRAM, text)


def test_compiled_pieces_arrive():
    require_host_runs("avx2")
    report = lanefit.verify(PROGRAM, "avx2", functions=["kernel"], cases=4)
    assert report.ok, report


def test_an_invoke_gets_its_pieces_beyond_its_edge():
    invoke = """%y = invoke <24 x float> @same(<24 x float> %x) to label %fine unwind label %thrown
    thrown:
      %pad = landingpad { ptr, i32 } cleanup
      resume { ptr, i32 } %pad
    fine:"""
    original = IDENTITY.format(linkage="internal", call=invoke)
    text = lanefit.legalize(original, "avx2")
    assert "<24 x" not in text
    assert_same(original, text, "kernel")


@pytest.mark.parametrize(
    ("linkage", "call"),
    [
        ("", CALL),
        ("linkonce_odr", CALL),
        ("internal", f"{CALL}\nstore volatile ptr @same, ptr %p"),
        ("internal", f"{CALL}\ncall void @same()"),
    ],
)
def test_a_signature_that_others_may_rely_on_stays(linkage, call):
    text = lanefit.legalize(IDENTITY.format(linkage=linkage, call=call), "generic128")
    assert "<24 x float> @same(<24 x float> %x)" in text
