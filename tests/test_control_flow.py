"""Control flow that the graph does not show, and the floating-point environment."""

import re

import numpy as np
import pytest
from running import ROOT, require_host_runs, run, tool

import lanefit

PROGRAMS = ROOT / "tests" / "programs"


def output_of(name, flags, folder, target=None):
    """lanefit fits what clang has optimized, and clang generates the code."""
    clang = tool("clang++-22" if name.endswith("pp") else "clang-22")
    ir = run(clang, "-O2", *flags, "-S", "-emit-llvm", PROGRAMS / name, "-o-")
    later = [] if "-disable-llvm-passes" in flags else ["-Xclang", "-disable-llvm-passes"]
    fitted = lanefit.legalize(ir, target)
    run(clang, "-O2", *later, "-xir", "-", "-lm", stdin=fitted, cwd=folder)
    return run(folder / "a.out")


def test_a_vector_keeps_its_value_across_longjmp(tmp_path):
    assert output_of("setjmp.c", [], tmp_path) == "105\n"


@pytest.mark.parametrize("flags", [[], ["-fno-discard-value-names"]])
def test_computed_goto_finds_its_labels(flags, tmp_path):
    assert output_of("computed_goto.c", flags, tmp_path) == "naps=3 acc=1\n"


def test_numbered_labels_stay_with_their_blocks():
    fitted = lanefit.legalize(PROGRAMS / "numbered_labels.ll", "avx2")
    first, second = re.findall(r"blockaddress\(@f, %(\w+)\)", fitted)
    assert re.search(rf"\n{first}:.*\n  store i32 1,", fitted)
    assert re.search(rf"\n{second}:.*\n  ret void", fitted)


@pytest.mark.parametrize("before_splitting", [[], ["-Xclang", "-disable-llvm-passes"]])
def test_coroutines(before_splitting, tmp_path):
    run(tool("clang++-22"), "-std=c++20", PROGRAMS / "coroutine.cpp", cwd=tmp_path)
    expected = run(tmp_path / "a.out")
    assert output_of("coroutine.cpp", ["-std=c++20", *before_splitting], tmp_path) == expected


def test_a_handler_on_windows_keeps_its_math_and_its_vectors():
    source = """typedef float V __attribute__((ext_vector_type(600), aligned(4)));
    void risky(), handled();
    void f(V *p, V *q) {
      V x = *p * *q;
      try { risky(); x += *p; risky(); }
      catch (...) { *q = __builtin_elementwise_exp(x); handled(); }
    }"""
    flags = "--target=x86_64-windows-msvc", "-O2", "-S", "-emit-llvm", "-xc++", "-", "-o-"
    ir = run(tool("clang-22"), *flags, stdin=source)
    assert b"handled" in lanefit.compile(ir, veclib="libmvec", assembly=True)


@pytest.mark.parametrize("target", ["sse2", "avx2", "avx512"])
def test_integer_division_raises_no_floating_point_exception(target, tmp_path):
    require_host_runs(target)
    assert output_of("division_traps.c", [], tmp_path, target) == ""


@pytest.mark.parametrize(
    "rounding",
    [
        "%r = call <7 x i32> @llvm.lrint(<7 x float> %x)",
        "%w = call <7 x float> @llvm.rint(<7 x float> %x)\n%r = fptosi <7 x float> %w to <7 x i32>",
    ],
)
def test_rounding_takes_no_unaligned_operand_from_memory(rounding):
    source = f"""define void @k(ptr noalias %o, ptr noalias %p) {{
      %x = load <7 x float>, ptr %p, align 4
      {rounding}
      store <7 x i32> %r, ptr %o, align 4
      ret void
    }}"""
    assert not re.search(rb"cvtps2dq\s+\d*\(", lanefit.compile(source, "sse4", assembly=True))
    out = np.zeros(7, "i4")
    lanefit.jit(source, "sse4").k(out, np.arange(7, dtype="f4") + 0.75)
    assert list(out) == [1, 2, 3, 4, 5, 6, 7]
