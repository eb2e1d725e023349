"""Options that keep their meaning under `lanefit cc`."""

import re
import sys

import pytest
from running import run, tool

LAUNCHER = [sys.executable, "-m", "lanefit", "cc"]


@pytest.mark.parametrize(
    "flags", [["-c"], ["-c", "-o", "x.o"], ["-shared"], ["-c", "-foptimization-record-file=r.yaml"]]
)
def test_optimization_records_have_the_passes_of_both_stages(flags, tmp_path):
    passes = []
    for folder, launcher in ((tmp_path / "alone", []), (tmp_path / "fitted", LAUNCHER)):
        folder.mkdir()
        (folder / "k.c").write_text("void f(int *p) { for (int i = 0; i < 64; i++) p[i] *= 3; }")
        command = tool("clang-22"), "-O2", "-fsave-optimization-record", "k.c", *flags
        run(*launcher, *command, cwd=folder)
        (record,) = folder.glob("*.yaml")
        passes.append((record.name, set(re.findall(r"Pass: +(\S+)", record.read_text()))))
    assert passes[0][0] == passes[1][0]
    assert {"loop-vectorize", "asm-printer"} <= passes[0][1] & passes[1][1]


def test_a_vector_library_is_called_for_a_vector_that_fits():
    source = "typedef float V __attribute__((ext_vector_type(8)));"
    source += "void f(V *p) { *p = __builtin_elementwise_exp(*p); }"
    command = tool("clang-22"), "-O2", "-march=x86-64-v3", "-S", "-xc", "-", "-o", "-"
    code = run(*LAUNCHER, "--veclib", "libmvec", *command, stdin=source)
    assert re.findall(r"call\w*\s+(\w+)", code) == ["_ZGVdN8v_expf"]


def test_intrinsics_leave_a_function_alone_unless_it_has_other_vectors():
    source = "#include <emmintrin.h>\ntypedef unsigned short V __attribute__((vector_size(16)));"
    source += "void f(V *p) { *p = (V)_mm_madd_epi16(p[1], p[2]) OPERATOR p[3]; }"
    command = tool("clang-22"), "-O2", "-S", "-xc", "-", "-o", "-"
    adding, dividing = (source.replace("OPERATOR", each) for each in "+/")
    assert run(*LAUNCHER, *command, stdin=adding) == run(*command, stdin=adding)
    assert "divps" in run(*LAUNCHER, *command, stdin=dividing)
