"""`lanefit cc` in real builds."""

import re
import shutil
import subprocess
import sys

import pytest
from running import ROOT, lanefit_cli, run, tool

from lanefit.tools.cc.command import Command

LAUNCHER = [sys.executable, "-m", "lanefit", "cc"]
ZIG = [sys.executable, "-m", "ziglang", "cc"]
KERNEL = """
#include "lanes.h"
typedef unsigned short wide __attribute__((ext_vector_type(LANES)));
#ifdef __cplusplus
extern "C"
#endif
void divide(wide *x, const wide *y) { *x /= *y; }
"""
MAIN = """
#include <stdio.h>
void divide(void *, const void *);
int main(void) {
  _Alignas(256) unsigned short x[128], y[128];
  for (int n = 0; n < 128; n++) x[n] = 500 * n + 3, y[n] = n % 9 + 1;
  divide(x, y);
  printf("%d %d %d\\n", x[0], x[50], x[99]);
}
"""
ANSWER = "3 4167 49503\n"


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lanes.h").write_text("#define LANES 100\n")
    (tmp_path / "kernel.c").write_text(KERNEL)
    (tmp_path / "main.c").write_text(MAIN)


@pytest.fixture
def clang():
    return tool("clang-22")


@pytest.fixture(params=["clang", "zig"])
def compiler(request):
    return ZIG if request.param == "zig" else [tool("clang-22")]


def is_fitted(code):
    """Left to itself, LLVM divides a lane at a time."""
    listing = run(tool("llvm-objdump-22"), "--disassemble-symbols=divide", code)
    assert "ret" in listing
    return not re.search(r"\tdiv[wl]\b", listing)


def test_an_object_is_fitted_and_has_the_dependencies_and_sections_asked_for(compiler, tmp_path):
    flags = ["-O2", "-g", "-fPIC", "-ffunction-sections", "-Werror", "-MD", "-c", "kernel.c"]
    run(*compiler, *flags, "-o", "k.o")
    assert not is_fitted("k.o")
    dependencies = (tmp_path / "k.d").read_text()
    (tmp_path / "k.d").unlink()
    done = lanefit_cli("cc", *compiler, *flags, "-o", "k.o")
    assert (done.returncode, done.stderr) == (0, "")
    assert is_fitted("k.o")
    assert (tmp_path / "k.d").read_text() == dependencies
    sections = run(tool("llvm-objdump-22"), "--section-headers", "k.o")
    assert ".text.divide" in sections
    assert ".debug_line" in sections
    first = (tmp_path / "k.o").read_bytes()
    run(*LAUNCHER, *compiler, *flags, "-o", "k.o")
    assert (tmp_path / "k.o").read_bytes() == first


def test_one_call_compiles_and_links(compiler):
    run(*LAUNCHER, *compiler, "-O1", "main.c", "-x", "c++", "kernel.c", "-lm", "-o", "program")
    assert run("./program") == ANSWER
    assert is_fitted("program")


@pytest.mark.parametrize(
    "flags",
    [
        "-MMD main.c kernel.c -o out/program",
        "-MD --coverage -g -gsplit-dwarf main.c kernel.c -o out/program",
        "-MD -MP --coverage -g -gsplit-dwarf -c kernel.c -o out/k.o",
        "-MD -MT target -MF out/named -S kernel.c",
        "-Wp,-MD,out/kernel.deps -c main.c kernel.c start.S",
        "-emit-llvm -S kernel.c",
        "-ftime-trace -fstack-usage -c main.c -o out/m.o",
        "-ftime-trace -c kernel.c -o out/k.o",
    ],
)
def test_the_files_written_are_those_that_the_compiler_writes(flags, clang, tmp_path):
    (tmp_path / "start.S").write_text("nop\n")
    given = set(tmp_path.iterdir())

    def written(*launcher):
        (tmp_path / "out").mkdir()
        run(*launcher, clang, "-O1", *flags.split())
        files = [path for path in tmp_path.rglob("*") if path.is_file() and path not in given]
        binary = ("", ".o", ".s", ".ll", ".dwo", ".json")
        contents = {path: path.suffix in binary or path.read_bytes() for path in files}
        for path in files:
            path.unlink()
        (tmp_path / "out").rmdir()
        return contents

    assert written(*LAUNCHER) == written()


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g -fPIC", "-O2 -flto=thin"])
def test_a_file_with_nothing_to_fit_gets_the_compilers_own_object(flags, clang, tmp_path):
    (tmp_path / "plain.c").write_text(
        "void add(float *x, float *y, int n) { while (n--) *x++ += *y++; }"
    )
    run(clang, *flags.split(), "-c", "plain.c", "-o", "own.o")
    run(*LAUNCHER, clang, *flags.split(), "-c", "plain.c")
    assert (tmp_path / "plain.o").read_bytes() == (tmp_path / "own.o").read_bytes()


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_lto_gets_fitted_bitcode(lto, clang):
    tool("ld.lld-22")
    run(*LAUNCHER, clang, "-O2", lto, "-c", "main.c", "kernel.c")
    text = run(tool("llvm-dis-22"), "kernel.o", "-o", "-")
    assert "<100 x" not in text
    assert "^0 = module:" in text  # the summary that the linker reads
    run(*LAUNCHER, clang, lto, "-fuse-ld=lld", "main.o", "kernel.o", "-o", "program")
    assert run("./program") == ANSWER


def test_lto_with_zig():
    run(*LAUNCHER, *ZIG, "-O2", "-flto", "-c", "kernel.c")
    assert "fdiv" in run(tool("llvm-dis-22"), "kernel.o", "-o", "-")


def test_response_files_nest_and_quote(clang, tmp_path):
    shutil.copy("kernel.c", "a 'kernel'.c")
    (tmp_path / "inner").write_text("-O2\n\"a 'kernel'.c\"")
    many = " ".join(f"-DNAME{n}='\"a\\\\b\"'" for n in range(8000))
    (tmp_path / "outer").write_text(f"-c @inner -o my\\ kernel.o {many}")
    run(*LAUNCHER, clang, "@outer")
    assert is_fitted("my kernel.o")


def test_a_response_file_as_windows_saves_it(clang, tmp_path):
    (tmp_path / "words").write_bytes("-O2 -c\r\nkernel.c\r\n-o é.o\r\n".encode("utf-8-sig"))
    run(*LAUNCHER, clang, "@words")
    assert is_fitted("é.o")


def test_standard_input_and_output(clang):
    assembly = run(*LAUNCHER, clang, "-O2", "-I.", "-S", "-xc", "-", "-o", "-", stdin=KERNEL)
    assert "divps" in assembly


def test_a_named_target(clang):
    assert "ymm" in run(*LAUNCHER, "--target", "avx2", clang, "-O2", "-S", "kernel.c", "-o-")


@pytest.mark.parametrize(
    "flags",
    [
        "--version",
        "-E kernel.c",
        "-MM kernel.c",
        "-c missing.c",
        "-c main.c kernel.c -o both.o",
        "-c kernel.c -DLANES=3 -Werror",
        "-c kernel.c -DLANES=3",
        "-c kernel.c -fno-such-flag",
        "-c kernel.c -lm",
        "missing.o",
    ],
)
def test_messages_and_exit_codes_are_the_compilers(flags, clang):
    own = subprocess.run([clang, *flags.split()], capture_output=True, text=True, check=False)
    ours = lanefit_cli("cc", clang, *flags.split())
    assert (ours.returncode, ours.stdout, ours.stderr) == (own.returncode, own.stdout, own.stderr)


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("clang version 23.1.0", "has LLVM 23, which is too new"),
        ("Debian clang version 13.0.1", "has LLVM 13, which is too old"),
        ("gcc (Debian 12.2.0) 12.2.0", "is not clang or zig cc"),
    ],
)
def test_a_compiler_that_cannot_serve_is_named(version, message, tmp_path):
    (tmp_path / "other").write_text(f"#!/bin/sh\necho '{version}'\n")
    (tmp_path / "other").chmod(0o755)
    done = lanefit_cli("cc", "./other", "-c", "kernel.c")
    assert done.returncode == 1
    assert f"'./other' {message}" in done.stderr


def test_a_missing_compiler():
    done = lanefit_cli("cc", "./absent", "-c", "kernel.c")
    assert done.returncode == 1
    assert done.stderr == "lanefit: error: cannot run './absent': No such file or directory\n"


@pytest.mark.parametrize("compiler", ["clang", "ccache clang", "zig c++", "ccache zig cc"])
def test_values_of_options_are_not_sources(compiler):
    flags = "-include a.c -MT b.c -Xclang c.c -o d.c -x c e.txt -x none f.o g.cpp"
    command = Command.parse(f"{compiler} {flags}".split())
    assert command.compiler == compiler.split()
    assert [each.path for each in command.sources] == ["e.txt", "g.cpp"]


def test_make(clang, tmp_path):
    (tmp_path / "Makefile").write_text(
        "CFLAGS = -O2 -MMD\nmain: main.o kernel.o\n-include main.d kernel.d\n"
    )
    make = [tool("make"), f"CC={' '.join(LAUNCHER)} {clang}"]
    run(*make)
    assert run("./main") == ANSWER
    assert is_fitted("main")
    assert "up to date" in run(*make)
    rebuilt = run(*make, "--what-if=lanes.h", "--dry-run")
    assert "kernel.c" in rebuilt
    assert "main.c" not in rebuilt


def test_cmake_with_c_and_cpp(clang, tmp_path):
    shutil.copy("kernel.c", "kernel.cpp")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(both C CXX)\n"
        "add_library(kernel SHARED kernel.cpp)\ntarget_precompile_headers(kernel PRIVATE lanes.h)\n"
        "add_executable(program main.c)\ntarget_link_libraries(program kernel)\n"
    )
    settings = [f"-DCMAKE_C_COMPILER={clang}", f"-DCMAKE_CXX_COMPILER={tool('clang++-22')}"]
    settings += [f"-DCMAKE_{each}_COMPILER_LAUNCHER={';'.join(LAUNCHER)}" for each in ("C", "CXX")]
    run(tool("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=RelWithDebInfo", *settings)
    run(tool("cmake"), "--build", "build")
    assert run("build/program") == ANSWER
    assert is_fitted("build/libkernel.so")


def test_kernels_get_the_instructions_that_compile_gives_them(clang):
    flags = ["-O3", "-march=x86-64-v3", "-fPIC", ROOT / "benchmarks" / "frontends" / "kernels.c"]
    run(clang, *flags, "-c", "-emit-llvm", "-o", "kernels.bc")
    through_compile = lanefit_cli("compile", "kernels.bc", "-o", "-").stdout
    through_cc = run(*LAUNCHER, clang, *flags, "-S", "-o", "-")
    counts = [len(re.findall(r"\n\tv\w+\t", each)) for each in (through_compile, through_cc)]
    assert counts[0] > 500
    assert counts[1] == pytest.approx(counts[0], rel=0.02)
