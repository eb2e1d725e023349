"""`lanefit cc` runs the compiler no more than it must, and leaves no process or file behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from running import lanefit_cli, run, tool

from lanefit.ir.skimming import has_loop
from lanefit.tools.cc import listing

LAUNCHER = [sys.executable, "-m", "lanefit", "cc"]
FAST = ["-O2", "--target=x86_64-linux-gnu", "-march=x86-64-v3"]
GRAY = """
void gray{0}(unsigned char *restrict out, const unsigned char *in, long n) {{
  for (long i = 0; i < n; i++) out[i] = ({0} * in[3 * i] + 9 * in[3 * i + 1] + in[3 * i + 2]) >> 8;
}}
"""
CALLS = "void row(int); void rows(int n) { for (int i = 0; i < n; i++) row(i); }\n"
PLAIN = "void add(int *a, int n) { for (int i = 0; i < n; i++) a[i] += 3; }\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    Path("header.h").write_text("#include <stddef.h>\n")


@pytest.mark.parametrize("source", [CALLS, PLAIN, GRAY.format(77)], ids=["calls", "plain", "gray"])
@pytest.mark.parametrize("flags", ["-MD -MP", "-MMD -MT target -MF a.d"])
def test_a_paused_run_is_kept_or_overtaken(source, flags):
    Path("a.c").write_text(f'#include "header.h"\n{source}')
    command = [tool("clang-22"), *FAST, "-g", *flags.split(), "-c", "a.c", "-o", "a.o"]
    run(*command)
    own = {name: Path(name).read_bytes() for name in ("a.o", "a.d")}
    for name in own:
        Path(name).unlink()
    done = subprocess.run(
        [sys.executable, "-v", *LAUNCHER[1:], *command], capture_output=True, text=True, check=True
    )
    assert ("import 'lanefit.pipeline'" in done.stderr) == (source != CALLS)
    assert Path("a.d").read_bytes() == own["a.d"]
    assert (Path("a.o").read_bytes() == own["a.o"]) == ("gray" not in source)
    assert sorted(map(str, Path().rglob("*"))) == ["a.c", "a.d", "a.o", "header.h", "temporary"]


@pytest.mark.parametrize(
    "cause",
    [
        "int f(void) {}",
        '__attribute__((warning("late"))) void g(void); void f(void) { g(); }',
        "void g(int); void f(int n) {\n#pragma clang loop vectorize(enable)\nwhile (n--) g(n); }",
    ],
    ids=["front end", "code generator", "optimizer"],
)
def test_a_source_that_gains_has_each_warning_once(cause):
    Path("a.c").write_text(GRAY.format(77) + cause)
    done = lanefit_cli("cc", tool("clang-22"), *FAST, "-Rpass=lanefit", "-c", "a.c")
    assert (done.stderr.count("warning: "), done.stderr.count("loop widened")) == (1, 1)


def test_a_loop_that_llvm_has_peeled_is_not_taken_for_one_with_a_pragma():
    assert not listing.has_pragmas(b'!7 = !{!"llvm.loop.peeled.count", i32 1}')
    assert listing.has_pragmas(b'!7 = !{!"llvm.loop.unroll.count", i32 4}')


def test_no_part_of_a_listing_is_taken_for_the_whole():
    Path("a.c").write_text(PLAIN)
    text = run(tool("clang-22"), "-O1", "-g", "-S", "-emit-llvm", "a.c", "-o-").encode()
    assert [n for n in range(len(text) + 1) if listing.is_whole(text[:n])] == [len(text)]


@pytest.mark.parametrize(
    ("call", "is_opaque"),
    [
        ("call void @g(i32 %i)", True),
        ("%x = tail call float %pointer(ptr @llvm.looks.so)", True),
        ('call void asm "nop", ""()', True),
        ("%x = tail call fast noundef float @expf(float 1.0)", False),
        ("call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)", True),
        ("call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 3, i1 false)", False),
        ("%x = call range(i32 0, 33) i32 @llvm.ctpop.i32(i32 %i)", False),
    ],
)
def test_the_text_shows_a_loop_and_its_calls(call, is_opaque):
    head = (
        'define void @f() {\n  br label %"a b"\n"a b":\n  %i = phi i32\n  switch i32 %i, label %9 ['
    )
    text = f"{head}\n    i32 1, label %c\n  ]\n9:\n  ret void\nc:  ; preds\n  {call}\n  br label %"
    assert has_loop(text + '"a b"\n}')
    assert has_loop(text + '"a b"\n}', without_calls=True) != is_opaque
    assert not has_loop(text + "9\n}")


def family(ancestor):
    """The processes that descend from this one, each with its command."""
    found, waiting = {}, [ancestor]
    for each in waiting:
        try:
            found[each] = Path(f"/proc/{each}/cmdline").read_bytes()
            waiting += map(int, Path(f"/proc/{each}/task/{each}/children").read_text().split())
        except OSError:
            continue
    return found


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_all_children_end_with_a_killed_launcher(ending):
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("lanefit forks only on Linux, with several cores")
    Path("a.c").write_text("".join(map(GRAY.format, range(60))))
    stalling = (  # so that a child that was not ended would still be there
        "import os, sys, time, lanefit.cli, lanefit.weighing as w; own, first = w.widen_loop, "
        "os.getpid(); w.widen_loop = lambda *a: own(*a) if os.getpid() == first else time.sleep(99)"
        "\nsys.exit(lanefit.cli.main())"
    )
    command = [sys.executable, "-c", stalling, "cc", tool("clang-22"), *FAST, "-c", "a.c"]
    with subprocess.Popen(command) as launcher:
        processes = {}
        while sum(b"widen_loop" in each for each in processes.values()) < 3:
            assert launcher.poll() is None
            time.sleep(0.02)
            processes = family(launcher.pid)
        launcher.send_signal(ending)
    assert any(b"worker.py" in each for each in processes.values())
    for _ in range(1000):
        if not any(map(is_alive, processes)):
            break
        time.sleep(0.02)
    assert not any(map(is_alive, processes))
    if ending == signal.SIGTERM:
        assert sorted(map(str, Path().rglob("*"))) == ["a.c", "header.h", "temporary"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_named_target_is_for_what_does_not_gain_too(level):
    Path("a.c").write_text(f"{PLAIN}float half(float x) {{ return x * 0.5f; }}")
    command = [tool("clang-22"), "--target=x86_64-linux-gnu", level, "-S", "a.c"]
    run(*LAUNCHER, "--target", "avx2", *command)
    assert "vmulss" in Path("a.s").read_text()
    assert ("ymm" in Path("a.s").read_text()) == (level == "-O2")
    assert "is for aarch64" in lanefit_cli("cc", "--target", "neon", *command).stderr


def test_no_hexagon_packet_loads_what_it_may_have_stored():
    swap = "int swap(int *a, int *b, int x) { *a = x; return *b; }"
    Path("a.c").write_text(GRAY.format(77) + swap)
    command = [tool("clang-22"), "--target=hexagon", "-mv66", "-mhvx", "-O2", "-S", "a.c", "-o-"]
    assert ":mem_noshuf" in run(*command)
    assert ":mem_noshuf" not in run(*LAUNCHER, *command)
