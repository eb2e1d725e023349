"""Programs behave the same when one part goes through lanefit, whatever the target's registers."""

import re
import sys

import pytest
from running import ROOT, require_host_runs, run, tool

import lanefit

PROGRAMS = ROOT / "tests" / "programs"
CPUS = {"sse2": "x86-64", "avx2": "x86-64-v3", "avx512": "x86-64-v4"}


def targets_that_run(*targets):
    """None, for each function's own features, and as many of the others as this machine has."""
    yield None
    for target in targets:
        require_host_runs(target)
        yield target


def assert_same_output(ir, own, link, targets):
    """`link` makes a program of an object: the compiler's own, and then each of lanefit's."""
    expected = run(link(own))
    assert len(expected) > 100
    for target in targets_that_run(*targets):
        own.write_bytes(lanefit.compile(ir, target))
        assert run(link(own)) == expected, target


def clang_program(driver, flags, part, rest, folder):
    ir, own, other, program = (folder / name for name in ("ir.bc", "own.o", "rest.o", "program"))
    flags = [*flags, "-g", "-ffp-contract=off", "-Wno-psabi", "-c"]
    run(driver, *flags, part, "-emit-llvm", "-o", ir)
    run(driver, *flags, part, "-o", own)
    run(driver, *flags, *rest, "-o", other)
    tool("ld.lld-22")

    def link(code):
        run(driver, "-fuse-ld=lld", code, other, "-o", program)
        return program

    return ir, own, link


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("made_for", CPUS)
def test_c(made_for, level, tmp_path):
    require_host_runs(made_for)
    flags = [level, f"-march={CPUS[made_for]}"]
    built = clang_program(
        tool("clang-22"), flags, PROGRAMS / "library.c", [PROGRAMS / "main.c"], tmp_path
    )
    assert_same_output(*built, [each for each in CPUS if each != made_for])


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(("made_for", "target"), [("sse2", "avx2"), ("avx2", "sse2")])
def test_cpp_with_exceptions(made_for, target, level, tmp_path):
    require_host_runs(made_for)
    source, flags = PROGRAMS / "exceptions.cpp", [level, f"-march={CPUS[made_for]}"]
    built = clang_program(tool("clang++-22"), flags, source, [source, "-DTHROWER"], tmp_path)
    assert "invoke void @lanefit.call." in lanefit.legalize(built[0], target)
    assert_same_output(*built, [target])


@pytest.mark.parametrize("mode", ["Debug", "ReleaseFast"])
@pytest.mark.parametrize(("made_for", "target"), [("sse2", "avx2"), ("avx2", "sse2")])
def test_zig(made_for, target, mode, tmp_path):
    require_host_runs(made_for)
    zig = [sys.executable, "-m", "ziglang", "build-obj", f"-O{mode}", "-fllvm", "-fPIC", "-lc"]
    zig += ["-fno-stack-check", "-mcpu", CPUS[made_for].replace("-", "_")]
    run(*zig, PROGRAMS / "library.zig", "-femit-llvm-bc", cwd=tmp_path)
    run(*zig, PROGRAMS / "caller.zig", cwd=tmp_path)

    def link(code):
        run(tool("clang-22"), code, "caller.o", "-o", "program", cwd=tmp_path)
        return tmp_path / "program"

    assert_same_output(tmp_path / "library.bc", tmp_path / "library.o", link, [target])


@pytest.mark.parametrize("level", [0, 2])
def test_rust(level, tmp_path, monkeypatch):
    require_host_runs("avx2")
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    rustc = [tool("rustc"), "--edition=2021", "-g", f"-Copt-level={level}"]
    rustc += ["-Ctarget-cpu=x86-64-v3", "-Ccodegen-units=1"]
    run(*rustc, PROGRAMS / "library.rs", "--crate-type=lib", "--emit=obj,llvm-bc", cwd=tmp_path)

    def link(code):
        run(*rustc, PROGRAMS / "caller.rs", f"-Clink-arg={code}", cwd=tmp_path)
        return tmp_path / "caller"

    assert_same_output(tmp_path / "library.bc", tmp_path / "library.o", link, ["sse2", "avx512"])


def test_legalized_ir_works_through_llc(tmp_path):
    built = clang_program(
        tool("clang-22"), ["-O2"], PROGRAMS / "library.c", [PROGRAMS / "main.c"], tmp_path
    )
    ir, own, link = built
    expected = run(link(own))
    for target in targets_that_run("generic128", "avx2", "avx512"):
        fitted = lanefit.legalize(ir, target)
        run(
            tool("llc-22"),
            "-O3",
            "--relocation-model=pic",
            "--filetype=obj",
            "-o",
            own,
            stdin=fitted,
        )
        assert run(link(own)) == expected, target


STATED = """
target triple = "x86_64-unknown-linux-gnu"
define internal <8 x float> @twice(<8 x float> %x) noinline #0 {
  %sum = fadd <8 x float> %x, %x
  ret <8 x float> %sum
}
define void @entry(ptr %p) #0 {
  %x = load <8 x float>, ptr %p
  %y = call <8 x float> @twice(<8 x float> %x)
  store <8 x float> %y, ptr %p
  ret void
}
attributes #0 = { "target-cpu"="x86-64-v3" }
"""


def test_a_function_that_only_the_module_calls_needs_no_thunk():
    assert b"ymm" not in lanefit.compile(STATED, "sse2", assembly=True)


def test_a_function_whose_address_escapes_keeps_its_registers():
    assembly = lanefit.compile(STATED + "@table = global ptr @twice", "sse2", assembly=True)
    assert re.search(rb"(?s)\ntwice:.*?ymm0.*?lanefit\.body", assembly)


def test_a_thunk_does_not_inherit_the_features_of_the_target():
    baseline = STATED.replace("x86-64-v3", "x86-64").replace("internal ", "")
    assembly = lanefit.compile(baseline, "sse2", features="+avx2", assembly=True)
    entry = re.search(rb"(?s)\ntwice:.*?retq", assembly)[0]
    assert b"xmm1" in entry
    assert b"ymm" not in entry
