"""Frames stay small, and never overrun their stack."""

import re

import numpy as np
import pytest
from running import run, tool

import lanefit
from lanefit import LanefitError

LINUX = 'target triple = "x86_64-unknown-linux-gnu"\n'


def frame_bytes(fitted):
    slots = re.findall(r"alloca \[(\d+) x (\w+)\]", fitted)
    return sum(int(count) * {"i8": 1, "double": 8}.get(element, 4) for count, element in slots)


def centring(lanes, rounds=1, after="", in_a_loop=False):
    """Each round needs a home for its quotients, from which it subtracts their maximum."""
    t = f"<{lanes} x double>"
    body = "".join(
        f"""%x{n} = load {t}, ptr %o, align 8
        %y{n} = load {t}, ptr %b, align 8
        %p{n} = fmul {t} %x{n}, %y{n}
        %q{n} = fadd {t} %p{n}, %x{n}
        %d{n} = fdiv {t} %q{n}, %y{n}
        %m{n} = call double @llvm.vector.reduce.fmax({t} %d{n})
        %i{n} = insertelement {t} poison, double %m{n}, i32 0
        %s{n} = shufflevector {t} %i{n}, {t} poison, <{lanes} x i32> zeroinitializer
        %r{n} = fsub {t} %d{n}, %s{n}
        store {t} %r{n}, ptr %o, align 8
        """
        for n in range(rounds)
    )
    return f"""declare void @elsewhere()
    define void @f(ptr noalias %o, ptr noalias %b) {{
    entry:
      br label %round
    round:
      %n = phi i32 [0, %entry], [%next, %round]
      {body} {after}
      %next = add i32 %n, 1
      %again = icmp ult i32 %next, {3 if in_a_loop else 1}
      br i1 %again, label %round, label %done
    done:
      ret void
    }}"""


def check_centring(source, lanes, rounds):
    o, b = np.arange(lanes, dtype="f8"), np.ones(lanes)
    expected = 2.0**rounds * (o - o.max())
    lanefit.jit(source).f(o, b)
    assert np.array_equal(o, expected)


@pytest.mark.parametrize("target", ["sse2", "neon", "hvx"])
def test_homes_share_space_also_inside_a_loop(target):
    one, five = (lanefit.legalize(centring(4096, n, in_a_loop=True), target) for n in (1, 5))
    assert 0 < frame_bytes(five) <= 2 * frame_bytes(one)


def test_shared_homes_give_the_right_result():
    check_centring(centring(4096, 5, in_a_loop=True), 4096, 15)


def test_the_largest_vector_needs_no_large_stack():
    source = centring(1 << 20)
    assert frame_bytes(lanefit.legalize(source)) == 0
    check_centring(source, 1 << 20, 1)


def test_a_frame_that_fits_nowhere_is_refused():
    source = LINUX + centring(1 << 20, after="call void @elsewhere()")
    with pytest.raises(LanefitError, match=r"@f needs 8,388,608 bytes .* without a return"):
        lanefit.legalize(source)


@pytest.mark.parametrize(
    ("target", "probe"),
    [("avx2", r"movq\s+\$0, \(%rsp\)"), ("neon", r"str\s+xzr, \[sp\]"), ("hvx", r"= memu?b\(")],
)
def test_a_frame_of_several_pages_is_probed(target, probe):
    assert re.search(probe, lanefit.compile(centring(4096), target, assembly=True).decode())


def test_a_thread_with_too_small_a_stack_stops_at_its_guard_page(tmp_path):
    (tmp_path / "f.o").write_bytes(lanefit.compile(centring(8000), "sse2"))
    main = """#include <pthread.h>
    #include <stdlib.h>
    #include <sys/mman.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void f(double *, double *);
    static double o[8000], b[8000];
    static void *work(void *p) { f(o, b); return p; }
    int main(void) {
      size_t other = 1 << 20, stack = 20 << 10;
      char *m = mmap(0, other + 4096 + stack, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
      mprotect(m + other, 4096, PROT_NONE);
      pthread_attr_t at; pthread_t thread; int status;
      pthread_attr_init(&at); pthread_attr_setstack(&at, m + other + 4096, stack);
      if (!fork()) { pthread_create(&thread, &at, work, 0); pthread_join(thread, 0); exit(0); }
      wait(&status);
      for (size_t i = 0; i < other; i++) if (m[i]) return 2;
      return !WIFSIGNALED(status);
    }"""
    run(tool("clang-22"), "f.o", "-xc", "-", stdin=main, cwd=tmp_path)
    run(tmp_path / "a.out", cwd=tmp_path)


def summing(lanes, inputs):
    t, names = f"<{lanes} x i32>", [f"%a{n}" for n in range(inputs)]
    body = "".join(
        f"""%p{n} = getelementptr i32, ptr %base, i64 {name}
        %x{n} = load {t}, ptr %p{n}, align 4
        %s{n + 1} = add {t} %x{n}, {f"%s{n}" if n else "splat (i32 1)"}
        """
        for n, name in enumerate(names)
    )
    return f"""define void @f(ptr %base, i64 %to, i64 {", i64 ".join(names)}) {{
      {body} %out = getelementptr i32, ptr %base, i64 %to
      store {t} %s{inputs}, ptr %out, align 4
      ret void
    }}"""


@pytest.mark.parametrize("inputs", [1, 2, 3])
@pytest.mark.parametrize("lanes", [1024, 1003])
def test_overlaps_in_any_direction(lanes, inputs):
    source = summing(lanes, inputs)
    assert lanefit.legalize(source).count("call void @llvm.memcpy") == inputs - 1
    kernel, random = lanefit.jit(source).f, np.random.default_rng(inputs)
    for _ in range(200):
        data = random.integers(1 << 20, size=5 * lanes, dtype="i4")
        starts = 2 * lanes + random.choice([0, 1, 7, 70, lanes - 1, lanes], inputs) * random.choice(
            [-1, 1], inputs
        )
        expected = data.copy()
        expected[2 * lanes : 3 * lanes] = 1 + sum(data[at : at + lanes] for at in starts)
        kernel(data, 2 * lanes, *map(int, starts))
        assert np.array_equal(data, expected), starts


@pytest.mark.parametrize("lead", [-3, 3])
def test_a_known_overlap_needs_one_loop_and_no_test(lead):
    source = (
        summing(1003, 1).replace("i64 %a0\n", "i64 5\n").replace("i64 %to\n", f"i64 {5 + lead}\n")
    )
    assert lanefit.legalize(source, "sse2").count("br i1") == 1
    data = np.arange(1100, dtype="i4")
    expected = data.copy()
    expected[5 + lead : 1008 + lead] = data[5:1008] + 1
    lanefit.jit(source, "sse2").f(data, 0, 0)
    assert np.array_equal(data, expected)
