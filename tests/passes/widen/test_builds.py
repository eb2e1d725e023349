"""What a build asks of the widener, and what it may count on."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from running import run, tool

LAUNCHER = [sys.executable, "-m", "lanefit", "cc"]
SEARCH = """
ATTRIBUTE long NAME(const char *text, long n) {
  PRAGMA
  for (long i = 0; i < n; i++)
    if (text[i] == 9) return i;
  return -1;
}
"""


def search(name="find", attribute="", pragma=""):
    return SEARCH.replace("NAME", name).replace("ATTRIBUTE", attribute).replace("PRAGMA", pragma)


def widened_in(folder, source, *flags):
    """The files that remarks name, for the loops that are widened."""
    (folder / "k.c").write_text(source)
    command = [*LAUNCHER, tool("clang-22"), "-Rpass=lanefit", "-w", *flags, "k.c"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [line.split(":")[0] for line in done.stderr.splitlines() if "loop widened" in line]


@pytest.mark.parametrize("flags", ["-O2", "-Os -O3", "-O2 -g", "-O2 -fno-vectorize -fvectorize"])
def test_it_is_on_in_a_build_for_speed(flags, tmp_path):
    assert widened_in(tmp_path, search(), "-c", *flags.split()) == ["k.c"]


@pytest.mark.parametrize(
    "flags",
    ["-O1", "-O3 -Os", "-Oz", "-O3 -fno-vectorize", "-O2 -fno-tree-vectorize", "-O2 --coverage"],
)
def test_it_is_off_in_other_builds(flags, tmp_path):
    assert widened_in(tmp_path, search(), "-c", *flags.split()) == []


@pytest.mark.parametrize(
    "flags",
    [
        "--target=x86_64-linux-gnu -mgeneral-regs-only",
        "--target=i386-linux-gnu -march=i386",
        "--target=aarch64-linux-gnu -mgeneral-regs-only",
        "--target=aarch64-none-elf -mstrict-align",
        "--target=s390x-linux-gnu -march=z15 -msoft-float",
    ],
)
def test_it_is_off_where_vectors_would_be_emulated(flags, tmp_path):
    assert widened_in(tmp_path, search(), "-c", "-O2", *flags.split()) == []


def test_nothing_is_read_ahead_where_the_heap_may_be_tagged(tmp_path):
    source = f"""#line 1 "search"{search()}
    #line 1 "filter"
    int keep(char *restrict kept, const char *text, int n) {{
      int k = 0;
      for (int i = 0; i < n; i++) if (text[i] > 32) kept[k++] = text[i];
      return k;
    }}"""
    assert widened_in(tmp_path, source, "-c", "-O2", "--target=aarch64-linux-android") == ["filter"]


def test_pragmas_and_attributes_are_obeyed(tmp_path):
    spellings = {
        "plain": {},
        "asked": {"pragma": "#pragma clang loop vectorize(enable)"},
        "disabled": {"pragma": "#pragma clang loop vectorize(disable)"},
        "width": {"pragma": "#pragma clang loop vectorize_width(2)"},
        "interleaved": {"pragma": "#pragma clang loop interleave_count(2)"},
        "small": {"attribute": "__attribute__((minsize))"},
        "cold": {"attribute": "__attribute__((cold))"},
        "unoptimized": {"attribute": "__attribute__((optnone))"},
    }
    source = "".join(f'#line 1 "{name}"{search(name, **how)}' for name, how in spellings.items())
    assert widened_in(tmp_path, source, "-c", "-O3") == ["plain", "asked"]


def test_a_search_that_cannot_pay_is_left_alone(tmp_path):
    source = f"""#line 1 "long"{search()}
    #line 1 "short"
    int last(const short *levels) {{
      int n = 15;
      #pragma nounroll
      for (; n >= 0; n--) if (levels[n]) break;
      return n;
    }}
    #line 1 "mode"
    void show(int);
    int sum(const char *text, int n, int level) {{
      int total = 0;
      for (int i = 0; i < n; i++) {{ total += text[i]; if (i > level) show(i); }}
      return total;
    }}"""
    assert widened_in(tmp_path, source, "-c", "-O2", "-march=x86-64-v3") == ["long"]


def test_a_sanitizer_sees_no_read_past_the_exit(tmp_path):
    main = """#include <stdlib.h>
    #include <string.h>
    int main(void) {
      char *text = memset(malloc(100), 0, 100);
      text[99] = 9;
      long place = find(text, 5000);
      free(text);
      return place != 99;
    }"""
    source = search(attribute="__attribute__((noinline))") + main
    assert widened_in(tmp_path, source, "-O2", "-fsanitize=address") == []
    run("env", "ASAN_OPTIONS=detect_leaks=0", tmp_path / "a.out")


def test_an_exception_leaves_at_the_same_iteration_with_the_same_memory(tmp_path):
    source = """extern "C" int printf(const char *, ...);
    struct Count { long *done; ~Count() { printf("%ld ", *done); } };
    __attribute__((noinline)) void decode(char *to, const char *from, long n) {
      long i = 0;
      Count count{&i};
      for (; i < n; i++) {
        to[2 * i] = from[i] >> 4;
        if (from[i] < 0) throw i;
        to[2 * i + 1] = from[i] & 15;
      }
    }
    int main() {
      for (int bad : (int[]){0, 7, 8, 63, 64, 200, 299, 300}) {
        char from[301], to[600] = {};
        for (int i = 0; i < 301; i++) from[i] = i == bad ? -70 : i % 100;
        try { decode(to, from, 300); } catch (long at) { printf("at %ld ", at); }
        unsigned sum = 0;
        for (char each : to) sum = sum * 33 ^ each;
        printf("%u\\n", sum);
      }
    }"""
    assert widened_in(tmp_path, source, "-O2", "-g", "-xc++", "-lstdc++")
    run(tool("clang++-22"), "-xc++", "k.c", "-o", "plain", cwd=tmp_path)
    assert run(tmp_path / "a.out") == run(tmp_path / "plain")


def living_in(session):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, own, *_ = status.read_text().rpartition(")")[2].split()
            found += [int(status.parent.name)] * (int(own) == session and state != "Z")
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("stage", ["*-print-before*", "*-disable-llvm-passes*"])
def test_a_build_that_is_stopped_leaves_no_object_and_no_child(number, stage, tmp_path):
    """The compiler hangs in the first of its runs, or in the last, with lanefit's worker alive."""
    compiler = tmp_path / "clang"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in {stage}) touch reached; exec sleep 100;; esac\n'
        f'exec {tool("clang-22")} "$@"\n'
    )
    compiler.chmod(0o755)
    (tmp_path / "k.c").write_text(search())
    command = [*LAUNCHER, compiler, "-O2", "-c", "k.c"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as build:
        wait_until((tmp_path / "reached").exists)
        build.send_signal(number)
    assert build.returncode in (-number, 128 + number)
    wait_until(lambda: not living_in(build.pid))
    assert sorted(os.listdir(tmp_path)) == ["clang", "k.c", "reached"]
