"""`compile` leaves a function to LLVM where LLVM does better, and `legalize` never does."""

import re

import pytest

import lanefit
from lanefit.llvm import client
from lanefit.targets import registry

# LLVM has one instruction, or none, where the general rules have several.
LLVMS = """
define <1 x i64> @one_lane(<1 x i64> %x, <1 x i64> %y) {
  %r = xor <1 x i64> %x, %y
  ret <1 x i64> %r
}
define <8 x i16> @"odd lanes"(<8 x i12> %x) {
  %r = sext <8 x i12> %x to <8 x i16>
  ret <8 x i16> %r
}
define void @largest_of_three(ptr noalias %out, ptr noalias %a) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %p = getelementptr <3 x float>, ptr %a, i64 %i
  %x = load <3 x float>, ptr %p, align 4
  %r = call float @llvm.vector.reduce.fmax(<3 x float> %x)
  %q = getelementptr float, ptr %out, i64 %i
  store volatile float %r, ptr %q
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 1000001
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""
OURS = """
define <16 x i16> @quotients(<16 x i16> %x, <16 x i16> %y) {
  %r = udiv <16 x i16> %x, %y
  ret <16 x i16> %r
}
"""


def instructions(assembly):
    return re.findall(r"(?m)^\t([a-z].*)", assembly.decode())


def by_llvm(ir, name):
    target = registry.named(name)
    text = client.read(ir, target.triple)[0]
    return client.emit(text, target.triple, target.cpu, target.features, assembly=True)


@pytest.mark.parametrize("target", ["sse4", "avx2", "neon"])
def test_each_function_goes_the_faster_way(target):
    theirs = instructions(by_llvm(LLVMS, target))
    both = instructions(lanefit.compile(LLVMS + OURS, target, assembly=True))
    ours = instructions(lanefit.compile(OURS, target, assembly=True))
    assert len(both) <= len(theirs) + len(ours)
    assert not any(re.match(r"u?div[wl]?\s", line) for line in both)


def test_legalize_still_makes_all_fit():
    assert not lanefit.check(lanefit.legalize(LLVMS, "neon"), target="neon")


def test_what_llvm_gets_wrong_is_never_left_to_it():
    ir = """define <4 x float> @f(<4 x float> %x) {
      %r = fmul <4 x float> %x, %x
      ret <4 x float> %r
    }"""
    assert lanefit.compile(ir, "arm32", assembly=True).count(b"vmul.f32\ts") == 4


@pytest.mark.parametrize(("slow", "fast"), [("skylake", "znver3"), ("neoverse-n1", "neoverse-v2")])
def test_the_cpu_sets_the_timings(slow, fast):
    name, line = ("avx2", "vpshufb\t%ymm0, %ymm1, %ymm2")
    if "neoverse" in slow:
        name, line = "neon", "add\tv0.4s, v1.4s, v2.4s"
    cycles = [registry.named(name, cpu).timings.cycles([line] * 8) for cpu in (slow, fast)]
    assert cycles[0] == 2 * cycles[1]


def test_a_loop_that_is_left_to_llvm_still_gets_a_wide_counter():
    ir = """define void @f(ptr noalias %out, ptr noalias %a, i32 %n) {
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %at = mul nuw nsw i32 %i, 192
      %p = getelementptr inbounds i8, ptr %a, i32 %at
      %q = getelementptr inbounds i8, ptr %out, i32 %at
      %x = load <24 x i64>, ptr %p, align 8
      %r = sdiv <24 x i64> %x, splat (i64 1000)
      store <24 x i64> %r, ptr %q, align 8
      %next = add nuw nsw i32 %i, 1
      %more = icmp slt i32 %next, %n
      br i1 %more, label %loop, label %done
    done:
      ret void
    }"""
    assembly = lanefit.compile(ir, "rvv", features="+zvl256b", assembly=True)
    assert b"addiw" not in assembly.partition(b"vle64")[2]


def test_a_short_loop_is_unrolled_whoever_wins():
    ir = """define <6 x i16> @f(ptr %a) {
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %sum = phi <6 x i16> [zeroinitializer, %entry], [%new, %loop]
      %half = ashr <6 x i16> %sum, splat (i16 1)
      %p = getelementptr inbounds [6 x i16], ptr %a, i32 %i
      %x = load <6 x i16>, ptr %p, align 2
      %new = add <6 x i16> %half, %x
      %next = add nuw nsw i32 %i, 1
      %more = icmp ult i32 %next, 24
      br i1 %more, label %loop, label %done
    done:
      ret <6 x i16> %new
    }"""
    assert lanefit.compile(ir, "neon", assembly=True).count(b"ssra") >= 4
