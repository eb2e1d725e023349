"""The recipes under examples/ build and give the right answers."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from running import ROOT, run, tool

EXAMPLES = ROOT / "examples"
BUCKETS = " ".join(str(n * 2654435761 % 2**32 % 1009) for n in (1, 47, 99)) + "\n"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def assert_fitted(code):
    """LLVM has one division for each lane; lanefit has one or two in all."""
    assert run(tool("llvm-objdump-22"), "-d", code).count("\tdiv") <= 2


def test_make():
    shutil.copytree(EXAMPLES / "c", ".", dirs_exist_ok=True)
    run(tool("make"), f"CC=lanefit cc {tool('clang-22')}")
    assert run("./main") == BUCKETS
    assert_fitted("buckets.o")


def test_cmake():
    settings = [f"-DCMAKE_C_COMPILER={tool('clang-22')}", "-DCMAKE_C_COMPILER_LAUNCHER=lanefit;cc"]
    run(tool("cmake"), "-S", EXAMPLES / "c", "-B", "build", *settings)
    run(tool("cmake"), "--build", "build")
    assert run("build/main") == BUCKETS
    assert_fitted("build/main")


def test_zig(monkeypatch):
    tool("cc")
    monkeypatch.setenv("ZIG", "python -m ziglang")
    assert run(EXAMPLES / "zig" / "build.sh") == BUCKETS
    assert_fitted("buckets.o")


def test_zig_build(monkeypatch):
    monkeypatch.setenv("ZIG_DEBUG_CMD", "1")  # or Zig spends minutes optimizing its build runner
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    assert run(sys.executable, "-m", "ziglang", "build", "install", "run", cwd="zig") == BUCKETS
    (fitted,) = Path("zig").glob(".zig-cache/o/*/buckets.o")
    assert_fitted(fitted)


def test_meson(monkeypatch):
    monkeypatch.setenv("CC", f"lanefit cc {tool('clang-22')}")
    run(tool("meson"), "setup", "build", EXAMPLES / "c")
    run(tool("meson"), "compile", "-C", "build")
    assert run("build/main") == BUCKETS
    assert_fitted("build/main")


def test_mlir():
    tool("mlir-opt-22")
    assert run(EXAMPLES / "mlir" / "build.sh") == BUCKETS
    assert_fitted("buckets.o")


def test_rust():
    tool("rustc")
    assert run(EXAMPLES / "rust" / "build.sh") == BUCKETS
    assert_fitted("buckets.o")


def test_llvmlite_and_numpy():
    assert run(sys.executable, EXAMPLES / "numpy" / "running_mean.py") == "same as NumPy: True\n"


def test_numba():
    printed = run(sys.executable, EXAMPLES / "numba" / "gray.py")
    assert "loop widened" in printed
    assert printed.endswith("with the same result\n")


def test_halide():
    pytest.importorskip("halide", reason="Halide's wheel is optional, and is not installed")
    assert run(sys.executable, EXAMPLES / "halide" / "ratio.py") == "same as NumPy: True\n"
