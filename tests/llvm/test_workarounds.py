"""The faults of LLVM 22 that lanefit steps around, each shown on IR that is not fitted.

A failure here is good news: LLVM no longer has the fault, so the work-around in the test's name
can go, and the test with it.
"""

import re
import resource
import subprocess

import pytest
from running import ROOT, tool

from lanefit.errors import LanefitError
from lanefit.llvm.machine import Machine, Options
from lanefit.pipeline import read_module


def by_llvm(target, ir):
    """The assembly of the LLVM that lanefit uses."""
    machine = Machine(Options(target))
    module = read_module(ir, machine.default_triple)
    machine.retarget(module)
    return machine.emit(str(module), module.triple, assembly=True).decode()


def call(name, result, *parameters):
    listed = ", ".join(f"{type_} %a{n}" for n, type_ in enumerate(parameters))
    body = f"%r = call {result} @{name}({listed})\nret {result} %r"
    return f"define {result} @f({listed}) {{\n{body}\n}}"


def two_loads(second_address):
    return f"""
define <32 x i32> @f(ptr %p, i32 %i, i64 %j) {{
  %a = getelementptr <32 x i32>, ptr %p, i32 %i
  %b = getelementptr {second_address}
  %x = load <32 x i32>, ptr %a, align 1
  %y = load <32 x i32>, ptr %b, align 1
  %sum = add <32 x i32> %x, %y
  ret <32 x i32> %sum
}}"""


def choice(predicate):
    return f"""define float @f(float %x, float %y) {{
      %test = fcmp {predicate} float %x, %y
      %r = select i1 %test, float %x, float %y
      ret float %r
    }}"""


# The work-around, the target, the IR, and the wrong code.
WRONG_CODE = {
    "x86.hazards.round_without_folding_a_load": (
        "sse4",
        """define <4 x i32> @f(ptr %p) {
          %x = load <4 x float>, ptr %p, align 4
          %r = call <4 x i32> @llvm.lrint(<4 x float> %x)
          ret <4 x i32> %r
        }""",
        r"cvtps2dq\s+\(%rdi\)",
    ),
    "x86.hazards.divide_a_pair_twice": (
        "sse2",
        """define <2 x float> @f(<2 x float> %x, <2 x float> %y) {
          %a = shufflevector <2 x float> %x, <2 x float> %x, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
          %b = shufflevector <2 x float> %y, <2 x float> %y, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
          %q = fdiv <4 x float> %a, %b
          %r = shufflevector <4 x float> %q, <4 x float> poison, <2 x i32> <i32 0, i32 1>
          ret <2 x float> %r
        }""",
        r"f:[^\n]*\n(?:\s*\.[^\n]*\n)*\s*divps",
    ),
    "hvx.arithmetic._by_two_shifts": (
        "hvx",
        call("llvm.fshl", "i32", "i32", "i32", "i32"),
        r"asl\(r\d+:\d+,r2\)",
    ),
    "hvx.hazards.separate_stores": (
        "hvx",
        """define void @f(ptr %p, ptr %q, <32 x i32> %v, i32 %x) {
          store <32 x i32> %v, ptr %p, align 128
          store i32 %x, ptr %q
          ret void
        }""",
        r"\{[^}]*memw\([^}]*vmem\(",
    ),
    "hvx.hazards.keep_in_order": (
        "hvx",
        """target datalayout = "e-p:32:32"
        @small = global [4 x i32] zeroinitializer
        define <32 x i32> @f(i32 %x) {
          %block = call ptr @llvm.ptrmask(ptr @small, i32 -128)
          %before = load <32 x i32>, ptr %block, align 128
          store i32 %x, ptr @small
          %after = load <32 x i32>, ptr %block, align 128
          %change = sub <32 x i32> %after, %before
          ret <32 x i32> %change
        }""",
        r"vxor\(v0,v0\)",
    ),
    "llvm.hexagon (an extreme)": ("hvx", choice("ogt"), "sfmax"),
    "llvm.hexagon (a test by ult)": ("hvx", choice("ult"), r"(?s)\A(?!.*sfcmp\.uo)"),
    "llvm.hexagon (a rotation)": ("hvx", call("llvm.fshl", *["i32"] * 4), r"(?s)\A(?!.*and\()"),
    # These 129 bytes lie in two blocks, but a third is read.
    "hvx.memory._load": ("hvx", two_loads("i8, ptr %a, i32 1"), r"(?s)(?:vmem\(.*){3}"),
}
CRASHES = {
    "expand.arithmetic.funnel_shift": ("sse2", call("llvm.fshl", "i130", "i130", "i130", "i130")),
    "arm32.selector.canonicalize_each_lane": (
        "arm32",
        call("llvm.canonicalize", *["<4 x float>"] * 2),
    ),
    "fit.lanewise._is_scalar_work": ("neon", call("llvm.clmul", *["<2 x i64>"] * 3)),
    "hvx.hazards.index_by_words": ("hvx", two_loads("<32 x i32>, ptr %p, i64 %j")),
}
HANGS = {
    "hvx.hazards.fence_through_memory": (
        ["-mtriple=hexagon"],
        call("llvm.arithmetic.fence", "float", "float"),
    ),
    "x86.selector.words_across_blocks": (
        ["-mtriple=x86_64", "-mcpu=x86-64-v4"],
        (ROOT / "tests" / "regressions" / "repeated-words-across-blocks.ll").read_text(),
    ),
}


@pytest.mark.parametrize("workaround", WRONG_CODE)
def test_llvm_still_makes_wrong_code(workaround):
    target, ir, wrong = WRONG_CODE[workaround]
    assert re.search(wrong, by_llvm(target, ir))


@pytest.mark.parametrize("workaround", CRASHES)
def test_llvm_still_crashes(workaround):
    with pytest.raises(LanefitError, match="LLVM"):
        by_llvm(*CRASHES[workaround])


@pytest.mark.parametrize("workaround", HANGS)
def test_llvm_still_hangs(workaround):
    """A second of the processor's time is a hundred times what such a function takes."""
    options, ir = HANGS[workaround]
    done = subprocess.run(
        [tool("llc-22"), "-O3", *options, "-o", "-"],
        input=ir.encode(),
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (1, 1)),
        check=False,
    )
    assert done.returncode == -9
