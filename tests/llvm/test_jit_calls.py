"""A call through jit is right or refused."""

import array
import ctypes
import gc
import inspect
import sys
import threading
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from running import require_host_runs, run, tool

import lanefit
from lanefit import LanefitError

C_SOURCE = """
typedef unsigned char bytes __attribute__((ext_vector_type(24), aligned(1)));
typedef unsigned words __attribute__((ext_vector_type(24), aligned(4)));
typedef float floats __attribute__((ext_vector_type(8), aligned(4)));
typedef float strict __attribute__((ext_vector_type(8), aligned(32)));
void scale(words *out, const bytes *in, unsigned char gain) {
  *out = __builtin_convertvector(*in, words) * (unsigned)gain;
}
unsigned char brightest(const bytes *in) { return __builtin_reduce_max(*in); }
int widen(signed char a, unsigned short b, _Bool c) { return a + b + c; }
void twice(floats *restrict out, const floats *restrict in, int n) {
  for (int i = 0; i < n; i++) out[i] = in[i] * 2;
}
void walk(floats *p, long n) { for (floats *end = p + n; p != end; p++) *p += 1; }
void image(float *p, int height, int width, int pitch) {
  for (int y = 0; y < height; y++)
    for (int x = width - 1; x >= 0; x--)
      if (p[y * pitch + x] >= 0) p[y * pitch + x] += 1;
}
long find(const float *p, long n) { long i = 0; while (i < n && p[i] != 0) i++; return i; }
void one(floats *restrict out, const floats *restrict in) { *out = *in + 1; }
void optional(float *p) { if (p) *p += 1; }
void at(float *p, int i) { p[i] += 1; }
void when_set(float *p) { if (p[0] != 0) p[100] += 1; p[1] += 1; }
void aligned_when_set(strict *p, const int *flag) { if (*flag) *p += 1; }
void either(float *p) { if ((long)p % 32) *(floats *)p += 1; else *(strict *)p += 2; }
__attribute__((noinline)) static void inner(floats *p) { p[1] += 1; }
void outer(floats *p) { inner(p + 2); }
void copy(void *out, const void *in, unsigned long n) { __builtin_memmove(out, in, n); }
void copy_word(void *out, const void *in) { __builtin_memcpy(out, in, 8); }
void record(struct { int count; float total; } *r) { r->count++; r->total += 1; }
double many(long a, char b, long c, short d, long e, long f, char g, float h, unsigned char i) {
  return a + b + c + d + e + f + g + h + i;
}
"""


@pytest.fixture(scope="module")
def c():
    flags = "-O2 -S -emit-llvm -fno-discard-value-names -xc - -o -".split()
    return lanefit.jit(run(tool("clang-22"), *flags, stdin=C_SOURCE))


def floats(count, misalignment=0):
    room = np.zeros(count + 32, np.float32)
    start = (misalignment - room.ctypes.data) % 64 // 4
    return room[start : start + count]


def refused(message, kernel, *arguments, **keywords):
    with pytest.raises(LanefitError, match=message):
        kernel(*arguments, **keywords)


def test_narrow_integers_are_extended_as_c_expects(c):
    out = np.zeros(24, np.uint32)
    c.scale(out, bytes(range(24)), 200)
    assert out.tolist() == list(range(0, 4800, 200))
    assert c.brightest(bytes([200] * 24)) == 200
    assert c.widen(-3, 60000, np.True_) == 59998
    assert c.many(1, -2, np.int32(3), -4, 5, 6, -7, Fraction(1, 2), 250) == 252.5


@pytest.mark.parametrize("count", [1, 2, 7, 8, 33])
def test_a_loop_is_checked_to_its_last_iteration(c, count):
    out, ones = floats(8 * count), floats(8 * count) + 1
    c.twice(out, ones, count)
    c.walk(out, count)
    assert (out == 3).all()
    refused(f"has {32 * count} bytes, but the function would access", c.twice, out, ones, count + 1)
    refused("would access", c.walk, out[1:], count)
    assert (out == 3).all()


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 2), (2, 7), (5, 37)])
def test_nested_loops_with_branches_are_checked(c, height, width):
    size = (height - 1) * 40 + width
    c.image(values := floats(size), height, width, 40)
    assert values.sum() == height * width
    refused("would access", c.image, values[:-1], height, width, 40)


def test_a_loop_with_an_early_exit_may_be_given_less_than_its_bound(c):
    assert c.find(np.float32([1, 0]), 1000) == 1


def test_branches_on_arguments_are_followed(c):
    c.twice(None, None, 0)
    c.twice(floats(0), floats(0), -5)
    c.optional(None)
    refused("is None, but", c.twice, None, None, 1)
    refused("has 0 bytes", c.optional, floats(0))
    c.at(floats(4), 3)
    refused("the first 20", c.at, floats(4), 4)
    refused("4 bytes before its start", c.at, floats(4), -1)
    refused("would access", c.walk, floats(8), 1 << 58)


def test_an_access_that_depends_on_memory_is_not_demanded(c):
    c.when_set(floats(2))
    refused("the first 8", c.when_set, floats(1))


def test_callees_and_copies_count(c):
    c.outer(floats(32))
    refused("the first 128", c.outer, floats(31))
    refused("holds 64-bit floats", c.outer, np.zeros(32))
    c.copy(None, None, 0)
    c.copy(out := np.zeros(2), np.ones(2), 16)
    assert out.tolist() == [1, 1]
    refused("argument 2 .* has 15 bytes", c.copy, out, bytes(15), 16)


def test_alignment_is_checked_unless_the_function_tests_it(c):
    refused("align 32", c.aligned_when_set, floats(8, 16), np.ones(1, np.int32))
    c.aligned_when_set(floats(8), np.ones(1, np.int32))
    for misalignment, added in ((0, 2), (4, 1)):
        c.either(values := floats(8, misalignment))
        assert (values == added).all()


@pytest.mark.parametrize(
    ("attribute", "good", "bad", "message"),
    [
        ("align 32", floats(1), floats(1, 16), "not aligned to 32 bytes"),
        ("dereferenceable(16)", floats(4), floats(3), "has 12 bytes"),
        ("dereferenceable_or_null(16)", None, floats(3), "has 12 bytes"),
        ("nonnull", floats(1), None, "marked nonnull"),
    ],
)
def test_attributes_are_checked(attribute, good, bad, message):
    kernel = lanefit.jit(f"define void @f(ptr {attribute} %p) {{ ret void }}").f
    kernel(good)
    refused(message, kernel, bad)


def test_noalias_refuses_only_what_can_meet(c):
    values = floats(16)
    c.one(values, values[8:])
    refused("overlaps argument 1", c.one, values, values[7:])
    refused("overlaps argument 1", c.twice, values, values, 2)
    c.twice(values[:8], values[8:], 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros(8), "holds 64-bit floats, but is used as float"),
        (np.zeros(8, np.int32), "holds 32-bit integers"),
        (np.zeros(8, ">f4"), "holds big-endian 32-bit floats"),
        (array.array("d", [0] * 8), "holds 64-bit floats"),
        ((ctypes.c_int * 8)(), "holds 32-bit integers"),
        (np.zeros(8, object), "Python objects"),
        (np.zeros(8, [("a", object)]), "Python objects"),
        (ctypes.pointer(ctypes.c_float()), "pointers"),
        (bytes(32), "read-only"),
        (memoryview(bytearray(64))[::2], "not contiguous"),
        (np.zeros((4, 4), np.float32).T, "not contiguous"),
        ("text", "another buffer, not str"),
    ],
)
def test_wrong_contents_are_refused(c, given, message):
    refused(message, c.optional, given)


@pytest.mark.parametrize(
    "given",
    [
        bytearray(8),
        memoryview(bytearray(8)).cast("f"),
        array.array("f", [0]),
        (ctypes.c_float * 2)(),
        np.zeros((), np.float32),
        np.zeros((2, 3, 4), np.complex64),
        np.zeros(1, [("x", "f4"), ("y", "i4")]),
    ],
)
def test_any_buffer_will_do(c, given):
    c.optional(given)
    assert np.frombuffer(given, np.float32)[0] == 1


def test_copies_and_structs_take_any_element(c):
    c.copy_word(out := np.zeros(2, np.float32), np.ones(2, np.float32))
    assert out.tolist() == [1, 1]
    c.copy_word(out, np.zeros(1, "datetime64[s]"))
    c.record(fields := np.zeros(2, np.int32))
    assert fields[0] == 1


def test_buffers_and_references_are_released_on_every_path(c):
    data, gain = bytearray(96), 10**30
    before = sys.getrefcount(data), sys.getrefcount(gain)
    c.scale(data, bytes(24), 1)
    for others in ((bytes(24), gain), (bytes(2), 1), ([], 1)):
        refused("argument", c.scale, data, *others)
    gc.collect()
    assert (sys.getrefcount(data), sys.getrefcount(gain)) == before
    data.clear()  # which an unreleased view would forbid


def test_keywords_and_the_signature(c):
    assert list(inspect.signature(c.scale).parameters) == ["out", "in_", "gain"]
    out = np.zeros(24, np.uint32)
    c.scale(gain=2, in_=bytes([3] * 24), out=out)
    assert out[0] == 6
    c.scale(out, gain=3, **{"in": bytes([3] * 24)})
    assert out[0] == 9
    refused("no parameter 'gian'; it has out, in_, gain", c.scale, out, out, gian=1)
    refused("two values for 'out'", c.scale, out, gain=1, out=out)
    refused("two values for 'in'", c.scale, out, in_=out, **{"in": out})
    refused("takes 3 arguments, but got 2", c.scale, out, gain=1)


def test_results_of_every_kind():
    types = {"i64": "i64", "u64": "zeroext i64", "i1": "i1", "f": "float", "p": "ptr"}
    library = lanefit.jit(
        "".join(
            f"define {result} @{name}({result.split()[-1]} %x) {{ ret {result.split()[-1]} %x }}\n"
            for name, result in types.items()
        )
    )
    assert (library.i64(2**64 - 1), library.i64(-1), library.u64(2**64 - 1)) == (-1, -1, 2**64 - 1)
    assert (library.i1(True), library.f(np.float32(1.5)), library.p(None)) == (True, 1.5, None)
    assert library.p(values := floats(1)) == values.ctypes.data
    refused("cannot hold", library.i64, 2**64)
    refused("cannot hold", library.f, 10**400)
    refused("must be a number, not complex", library.f, 1j)


def test_the_gil_is_released():
    wait = lanefit.jit("""define void @wait(ptr %flags) {
    start:
      store volatile i8 1, ptr %flags
      %answer = getelementptr i8, ptr %flags, i64 1
      br label %spin
    spin:
      %n = phi i64 [0, %start], [%next, %spin]
      %next = add i64 %n, 1
      %flag = load volatile i8, ptr %answer
      %silent = icmp eq i8 %flag, 0
      %patient = icmp ult i64 %n, 20000000000
      %again = and i1 %silent, %patient
      br i1 %again, label %spin, label %done
    done:
      store volatile i8 %flag, ptr %flags
      ret void
    }""").wait
    flags = bytearray(2)
    (thread := threading.Thread(target=wait, args=[flags])).start()
    while thread.is_alive() and not flags[0]:
        pass
    flags[1] = 7
    thread.join()
    assert flags[0] == 7


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ('target triple = "x86_64-pc-windows-elf"', "cannot run a module"),
        ('target triple = "i686-unknown-linux-gnu"', "cannot run a module"),
        ('target triple = "x86_64-unknown-linux-gnux32"', "cannot run a module"),
        ("@t = thread_local global i32 1", "@t is thread-local"),
    ],
)
def test_a_module_for_another_process_is_refused(start, message):
    refused(message, lanefit.jit, f"{start}\ndefine void @f() {{ ret void }}")


def test_a_function_for_another_cpu_is_refused():
    require_host_runs("sse2")
    if "xop" in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this CPU has XOP")
    library = lanefit.jit("""
    define internal void @rare(ptr %p) "target-features"="+xop" {
      %x = load <4 x float>, ptr %p, align 4
      %y = call <4 x float> @llvm.x86.xop.vfrcz.ps(<4 x float> %x)
      store <4 x float> %y, ptr %p, align 4
      ret void
    }
    define void @caller(ptr %p) {
      call void @rare(ptr %p)
      ret void
    }
    define i32 @plain() { ret i32 1 }""")
    refused("caller needs .*xop, which this machine lacks", library.caller, floats(4))
    assert library.plain() == 1


CALLER = """declare i32 @abs(i32)
define i32 @f(i32 %n) {
  %result = call i32 @abs(i32 %n)
  ret i32 %result
}"""


def test_outside_symbols_come_before_the_process_and_are_kept_alive():
    negate = "define i32 @f(i32 %n) {\n %r = sub i32 0, %n\n ret i32 %r }"
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)
    symbols = [prototype(lambda n: -n), lanefit.jit(negate).f, lanefit.jit(negate).f.address]
    kernels = [lanefit.jit(CALLER, symbols={"abs": each}).f for each in symbols]
    del symbols
    gc.collect()
    assert [kernel(5) for kernel in kernels] == [-5, -5, -5]
    refused("'abs' must be an address", lanefit.jit, CALLER, symbols={"abs": print})


def test_a_discarded_library_runs_its_destructors_and_is_unmapped():
    ir = """@data = global [4096 x i8] zeroinitializer
    @llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [
      { i32, ptr, ptr } { i32 65535, ptr @stop, ptr null }]
    declare void @notify()
    define internal void @stop() {
      call void @notify()
      ret void
    }
    define i64 @where() { ret i64 ptrtoint (ptr @data to i64) }"""

    def is_mapped(address):
        lines = Path("/proc/self/maps").read_text().splitlines()
        ranges = ([int(end, 16) for end in line.split()[0].split("-")] for line in lines)
        return any(start <= address < end for start, end in ranges)

    stopped = []
    notify = ctypes.CFUNCTYPE(None)(lambda: stopped.append(True))
    kernel = lanefit.jit(ir, symbols={"notify": notify}).where
    gc.collect()
    address = kernel()
    assert (stopped, is_mapped(address)) == ([], True)
    del kernel
    assert (stopped, is_mapped(address)) == ([True], False)
