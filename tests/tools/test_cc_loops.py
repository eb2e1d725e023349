"""`lanefit cc` widens the same loops with every clang, and under link-time optimization."""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from running import lanefit_cli, require_host_runs, run, tool

LAUNCHER = [sys.executable, "-m", "lanefit", "cc"]
LOOPS = """
#include <stddef.h>
typedef unsigned char byte;
int calls;
void hex(byte *restrict out, const byte *in, size_t n) {
  calls++;
  for (size_t i = 0; i < n; i++) {
    out[2 * i] = "0123456789abcdef"[in[i] >> 4];
    out[2 * i + 1] = "0123456789abcdef"[in[i] & 15];
  }
}
size_t strip(byte *restrict out, const byte *in, size_t n) {
  size_t k = 0;
  for (size_t i = 0; i < n; i++) if (in[i] > 32) out[k++] = in[i];
  return k;
}
int dot(const byte *a, const signed char *b, size_t n) {
  int sum = 0;
  for (size_t i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}
"""
MAIN = """
#include <stdio.h>
void hex(void *, const void *, size_t);
size_t strip(void *, const void *, size_t);
int dot(const void *, const void *, size_t);
unsigned char in[999], out[3000];
volatile size_t length = 999;
int main(void) {
  for (int n = 0; n < 999; n++) in[n] = n * n + n / 7;
  hex(out, in, length);
  size_t kept = strip(out + 1998, in, length);
  printf("%.1998s %zu %d\\n", out, kept, dot(in, out + 1998, length));
}
"""
DATA = bytes((n * n + n // 7) % 256 for n in range(999))
KEPT = [each - 256 * (each > 127) for each in DATA if each > 32]
ANSWER = f"{DATA.hex()} {len(KEPT)} {sum(map(int.__mul__, DATA, KEPT))}\n"


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loops.c").write_text(LOOPS)
    Path("main.c").write_text(MAIN)


def widened_lines(*command):
    done = lanefit_cli("cc", *command, "-Rpass=lanefit")
    assert done.returncode == 0, done.stderr
    lines = done.stderr.splitlines()
    return [int(re.match(r"loops\.c:(\d+):3: remark: loop widened", each)[1]) for each in lines]


@pytest.mark.parametrize("version", [14, 16, 19])
def test_an_older_clang_widens_and_keeps_its_flags(version):
    require_host_runs("avx2")
    clang = tool(f"clang-{version}")
    flags = "-O2 -march=x86-64-v3 -g -fPIC -ffunction-sections -fdata-sections -fvisibility=hidden"
    assert widened_lines(clang, *flags.split(), "-c", "loops.c") == [7, 14, 19]
    run(clang, "main.c", "loops.o", "-o", "program")
    assert run("./program") == ANSWER
    listed = run(tool("llvm-objdump-22"), "--section-headers", "--syms", "loops.o")
    assert all(each in listed for each in (".text.hex", ".bss.calls", ".debug_line", ".hidden hex"))


@pytest.mark.parametrize("version", [16, 22])
def test_the_instructions_of_a_named_cpu_reach_each_clang(version):
    command = tool(f"clang-{version}"), "-O2", "-march=znver4", "-S", "loops.c", "-o", "-"
    assert {"vpdpbusd", "vpcompressb"} <= set(run(*LAUNCHER, *command).split())


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_the_linker_leaves_the_steps_as_they_are(lto):
    require_host_runs("avx2")
    tool("ld.lld-22")
    clang, shuffles = (tool("clang-22"), "-O3", "-march=x86-64-v3"), []
    for flags in ([], [lto]):
        assert widened_lines(*clang, *flags, "-c", "loops.c") == [7, 14, 19]
        run(tool("clang-22"), "-c", "main.c")
        run(*clang, *flags, "-fuse-ld=lld", "main.o", "loops.o", "-o", "program")
        assert run("./program") == ANSWER
        code = run(tool("llvm-objdump-22"), "--disassemble-symbols=hex,strip", "program")
        shuffles.append(code.count("vpshufb"))
    assert shuffles[0] == shuffles[1] > 0


def test_zig_widens_even_what_it_has_cached():
    zig = sys.executable, "-m", "ziglang", "cc", "-O2", "-target", "x86_64-linux", "-mcpu=haswell"
    assert widened_lines(*zig, "-c", "loops.c") == widened_lines(*zig, "-c", "loops.c") != []


def test_behind_ccache(tmp_path, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    command = "lanefit", "cc", "clang-22", "-O2", "-march=x86-64-v3", "-MD", "-c", "loops.c"
    objects = set()
    for launcher in ([], [tool("ccache")], [tool("ccache")]):
        run(*launcher, *command)
        objects.add(Path("loops.o").read_bytes())
    assert len(objects) == 1
    assert "direct_cache_hit\t1" in run(tool("ccache"), "--print-stats")


NIBBLES = """
typedef unsigned char byte;
typedef struct { byte scales[8], weights[128]; } Block;
void unpack(const Block *restrict x, float *restrict y, int n) {
  for (int i = 0; i < n; i++) {
    const byte *q = x[i].weights;
    for (int j = 0; j < 4; j++, q += 32) {
      float scale = j < 2 ? x[i].scales[j + 2] : x[i].scales[j + 2] + x[i].scales[j];
      for (int l = 0; l < 32; l++) *y++ = scale * (q[l] & 15) - 1;
      for (int l = 0; l < 32; l++) *y++ = scale * (q[l] >> 4) - 1;
    }
  }
}
"""


def test_a_short_loop_has_no_borders_and_its_rows_are_not_left_scalar():
    require_host_runs("avx2")
    Path("loops.c").write_text(NIBBLES)
    flags = "-O3 -march=x86-64-v3 -shared -fPIC loops.c -o loops.so -Rpass=lanefit".split()
    remarks = lanefit_cli("cc", tool("clang-22"), *flags).stderr
    assert "loop widened" in remarks
    assert "borders" not in remarks
    blocks = np.frombuffer(DATA[: 7 * 136], np.uint8).reshape(7, 136)
    out = np.zeros((7, 4, 2, 32), np.float32)
    ctypes.CDLL(str(Path("loops.so").resolve())).unpack(blocks.ctypes, out.ctypes, 7)
    scales = blocks[:, 2:6] + blocks[:, :4] * np.array([0, 0, 1, 1], np.float32)
    weights = blocks[:, 8:].reshape(7, 4, 1, 32) >> np.array([[0], [4]]) & 15
    assert np.array_equal(out, scales[..., None, None] * weights - 1)


def test_an_attribute_turns_lanefit_off():
    off = '__attribute__((annotate("no-lanefit")))'
    wide = "typedef short V __attribute__((ext_vector_type(50)));"
    wide += f"{off} void divide(V *x, V *y) {{ *x /= *y; }}"
    Path("loops.c").write_text(LOOPS.replace("void hex", f"{off} void hex") + wide)
    command = tool("clang-22"), "-O2", "-march=x86-64-v3", "-S", "loops.c"
    assert widened_lines(*command) == [14, 19]
    assert Path("loops.s").read_text().count("idiv") == 50


@pytest.mark.parametrize("pattern", ["[[:alpha:]]+fit", "(x|lanefit)", "lanefit|a\\q"])
def test_remarks_take_posix_patterns(pattern):
    done = lanefit_cli("cc", tool("clang-22"), "-O2", "-c", "loops.c", f"-Rpass={pattern}")
    assert done.returncode == 0
    assert "[-Rpass=lanefit]" in done.stderr


def test_a_name_and_a_message_that_are_not_utf8():
    name = os.fsdecode(b"caf\xe9.c")
    Path(name).write_bytes(b'#warning \xe9\nchar *s = "\xe9";' + LOOPS.encode())
    command = [tool("clang-22"), "-O2", "-march=x86-64-v3", "-S", name, "-o", "-"]
    own, ours = (
        subprocess.run(each + command, capture_output=True, check=True) for each in ([], LAUNCHER)
    )
    assert ours.stderr == own.stderr
    assert b"vpshufb" in ours.stdout


def test_the_compilation_database_has_the_users_command():
    entries = []
    for launcher in ([], LAUNCHER):
        run(*launcher, tool("clang-22"), "-O2", "-c", "loops.c", "-o", "l.o", "-MJ", "l.json")
        entries.append(json.loads(Path("l.json").read_text().rstrip(",\n")))
    assert entries[0] == entries[1]


@pytest.mark.parametrize("flag", ["-save-temps", "-ffat-lto-objects"])
def test_what_is_passed_over_gets_a_warning(flag):
    done = lanefit_cli("cc", tool("clang-22"), "-O2", "-flto", flag, "-c", "loops.c")
    assert done.stderr == f"lanefit: warning: nothing is widened or fitted, because of {flag}\n"
    assert Path("loops.o").exists()


def test_clang_cl_is_named():
    done = lanefit_cli("cc", "clang-cl-22", "/c", "loops.c")
    assert done.returncode == 1
    assert "clang-cl is not supported" in done.stderr


@pytest.mark.parametrize("broken", ["weighing.widen_loop", "llvm.client.link_and_inline"])
def test_an_internal_error_is_a_warning(broken, monkeypatch):
    script = f"import sys, lanefit.cli, lanefit.weighing; lanefit.{broken} = lambda *_: 1 / 0\n"
    script += "sys.exit(lanefit.cli.main())"
    command = [sys.executable, "-c", script, "cc", tool("clang-22"), "-O2", "loops.c", "main.c"]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 1
    monkeypatch.delenv("LANEFIT_CHECK_IR")
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.fullmatch(r"(lanefit: warning: .* left to LLVM \(ZeroDivision.*\n)+", done.stderr)
    assert run("./a.out") == ANSWER


@pytest.mark.parametrize(("header", "runs"), [("", 1), (LOOPS, 4)], ids=["plain", "hidden loops"])
def test_a_source_without_work_takes_one_run(header, runs):
    Path("header.h").write_text(header)
    Path("plain.c").write_text('#include "header.h"\nint f(int x) { return x ? f(x - 1) : 3; }')
    Path("clang").write_text(f'#!/bin/sh\necho >> runs\nexec {tool("clang-22")} "$@"\n')
    Path("clang").chmod(0o755)
    run(*LAUNCHER, "./clang", "-O2", "-march=x86-64-v3", "-c", "plain.c")
    assert len(Path("runs").read_text()) == runs
    assert ("vpshufb" in run(tool("llvm-objdump-22"), "-d", "plain.o")) == bool(header)


def test_a_fault_that_the_code_generator_finds_is_the_sources(monkeypatch):
    monkeypatch.delenv("LANEFIT_CHECK_IR")
    Path("loops.c").write_text(LOOPS + 'void f(void) { __asm__("no_such_op"); }')
    done = lanefit_cli("cc", tool("clang-22"), "-O2", "-march=x86-64-v3", "-c", "loops.c")
    assert done.returncode == 1
    assert done.stderr.count("error: invalid instruction") == 1
    assert "lanefit" not in done.stderr
    assert not Path("loops.o").exists()


FRAGILE = """
void rest(unsigned *restrict out, const unsigned *in, unsigned by, long n) {
  for (long i = 0; i < n; i++) out[i] = in[i] % by;
}
void level(float *restrict out, const unsigned char *in, long n) {
  static const float levels[16] = {-9, -7, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 7, 8, 11};
  for (long i = 0; i < n; i++) out[i] = levels[in[i] & 15];
}
void bits(unsigned char *restrict out, const int *in, int limit, long n) {
  for (long i = 0; i < n; i++) {
    unsigned char all = 0;
    for (int k = 0; k < 8; k++) all |= (in[8 * i + k] < limit) << k;
    out[i] = all;
  }
}
"""


@pytest.mark.parametrize("compiler", ["clang-22 -flto=thin", "clang-16"])
def test_another_optimizer_or_back_end_keeps_the_chosen_instructions(compiler):
    tool("ld.lld-22")
    name, *lto = compiler.split()
    flags = ["--target=x86_64-linux-gnu", "-O3", "-march=x86-64-v3", "-fPIC", *lto]
    Path("loops.c").write_text(FRAGILE)
    assert widened_lines(tool(name), *flags, "-c", "loops.c") == [3, 7, 10]
    run(tool("clang-22"), *flags, "-fuse-ld=lld", "-shared", "-nostdlib", "loops.o", "-o", "so")
    code = run(tool("llvm-objdump-22"), "-d", "so")
    assert {"vpmuludq", "vblendvps", "vpmovmskb"} <= set(code.split())
    assert {"vpsllq", "vpmovsxbd", "vpsllw"}.isdisjoint(code.split())
