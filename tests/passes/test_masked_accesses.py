"""Masked and compressing accesses on targets that lack them, for every kind of mask."""

import ctypes
import mmap
import random
import re

import numpy as np
import pytest
from runnable import require

import lanefit
from lanefit.verifier import Status, verify

SHAPES = [(4, 32), (8, 16), (16, 8), (21, 32), (32, 16), (64, 8), (100, 8), (256, 32)]
PREFIXES = {
    "below": "icmp ult {lanes} {from0}, %limits",
    "at_most": "icmp sle {lanes} {from1}, %limits",
    "swapped": "icmp ugt {lanes} %limits, {from0}",
    "based": "icmp ule {lanes} %places, %limits",
}


def prefix_mask(count, spelling):
    lanes = f"<{count} x i32>"
    from0, from1 = (f"<{', '.join(f'i32 {n + k}' for n in range(count))}>" for k in (0, 1))
    return f"""
  %n = load i32, ptr %b
  %limit = urem i32 %n, {count + 9}
  %high = lshr i32 %n, 29
  %one = insertelement {lanes} poison, i32 %limit, i32 0
  %limits = shufflevector {lanes} %one, {lanes} poison, {lanes} zeroinitializer
  %base = insertelement {lanes} poison, i32 %high, i32 0
  %bases = shufflevector {lanes} %base, {lanes} poison, {lanes} zeroinitializer
  %places = add nuw {lanes} %bases, {from0}
  %m = {PREFIXES[spelling].format(lanes=lanes, from0=from0, from1=from1)}"""


def data_mask(count):
    return f"""
  %flags = load <{count} x i8>, ptr %b, align 1
  %m = icmp ne <{count} x i8> %flags, zeroinitializer"""


def copy(name, count, bits, mask, store="store"):
    type_, flags = f"<{count} x i{bits}>", f"<{count} x i1> %m"
    return f"""define i{bits} @{name}(ptr %out, ptr %a, ptr %b) {{{mask}
  %x = call {type_} @llvm.masked.load(ptr %a, {flags}, {type_} splat (i{bits} 3))
  %y = add {type_} %x, splat (i{bits} 1)
  call void @llvm.masked.{store}({type_} %y, ptr %out, {flags})
  %sum = call i{bits} @llvm.vector.reduce.add({type_} %y)
  ret i{bits} %sum
}}
"""


def fenced(size):
    """Bytes that end where a page that faults begins."""
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    return np.frombuffer(pages, np.uint8, mmap.PAGESIZE)[mmap.PAGESIZE - size :]


def masks(count):
    rng = random.Random(count)
    for density in (0, 0.03, 0.1, 0.5, 0.5, 0.9, 1):
        yield np.array([rng.random() < density for _ in range(count)])
    for length in {1, 2, 3, 5, 8, 15, 17, count // 2, count - 1}:
        yield np.arange(count) < length


@pytest.mark.parametrize("target", ["sse4", "avx2", "avx512"])
@pytest.mark.parametrize("store", ["store", "compressstore"])
def test_only_the_chosen_bytes_are_touched(target, store):
    """Each buffer ends with the last lane that may be reached."""
    require(target)
    ir = "".join(copy(f"f{n}", n, bits, data_mask(n), store) for n, bits in SHAPES)
    library = lanefit.jit(ir, target)
    for count, bits in SHAPES:
        for mask in masks(count):
            chosen = np.flatnonzero(mask)
            places = chosen if store == "store" else np.arange(len(chosen))
            source, out = (
                fenced((each.max(initial=-1) + 1) * bits // 8).view(f"u{bits // 8}")
                for each in (chosen, places)
            )
            source[:], out[:] = np.arange(len(source)), 200
            expected = out.copy()
            expected[places] = source[chosen] + 1
            total = getattr(library, f"f{count}")(out, source, mask.astype(np.uint8))
            assert np.array_equal(out, expected), (count, mask)
            assert (total - int(chosen.sum()) - 4 * count + 3 * len(chosen)) % (1 << bits) == 0


@pytest.mark.parametrize("target", ["sse2", "avx2", "neon", "wasm"])
def test_tails_and_scattered_masks_keep_their_meaning(target):
    require(target)
    functions = []
    for n, (count, bits) in enumerate(SHAPES):
        spelling = list(PREFIXES)[n % len(PREFIXES)]
        functions.append(copy(f"tail{count}", count, bits, prefix_mask(count, spelling)))
        functions.append(copy(f"store{count}", count, bits, data_mask(count)))
        functions.append(copy(f"pack{count}", count, bits, data_mask(count), "compressstore"))
    verdicts = verify("".join(functions), target, cases=10, witness=False).verdicts
    assert {each.status for each in verdicts} == {Status.SAME}, verdicts


def compression(count, element):
    type_ = f"<{count} x {element}>"
    return f"""define void @f{count}{element}(ptr %out, ptr %a, ptr %b) {{{data_mask(count)}
  %x = load {type_}, ptr %a, align 1
  %old = load {type_}, ptr %out, align 1
  %y = call {type_} @llvm.experimental.vector.compress({type_} %x, <{count} x i1> %m, {type_} %old)
  store {type_} %y, ptr %out, align 1
  ret void
}}
"""


@pytest.mark.parametrize(
    "target", ["sse4", "avx2", "avx512", "neon", "sve", "arm32", "rvv", "wasm", "hvx"]
)
def test_a_compressed_vector_ends_with_the_lanes_that_were_there(target):
    require(target)
    shapes = [(5, "i8"), (20, "i8"), (130, "i8"), (9, "i16"), (7, "i32"), (21, "float"), (6, "i64")]
    ir = "".join(compression(*shape) for shape in shapes)
    verdicts = verify(ir, target, cases=6, witness=False).verdicts
    assert {each.status for each in verdicts} == {Status.SAME}, verdicts


def lanewise_tail(count, bits):
    """No lane leaves but through the store, so the two ends of the live lanes will do."""
    return re.sub(
        r"call i\d+ @llvm.vector.reduce.*",
        f"trunc i64 0 to i{bits}",
        copy(f"f{count}", count, bits, prefix_mask(count, "below")),
    )


@pytest.mark.parametrize("target", ["sse4", "avx2"])
def test_a_tail_of_any_length_touches_only_its_lanes_even_in_place(target):
    require(target)
    library = lanefit.jit("".join(lanewise_tail(*shape) for shape in SHAPES[:-1]), target)
    for count, bits in SHAPES[:-1]:
        for length in range(count + 1):
            source, out = (fenced(length * bits // 8).view(f"u{bits // 8}") for _ in range(2))
            source[:], out[:] = np.arange(length), 200
            for each in (out, source):
                getattr(library, f"f{count}")(each, source, np.array([length], np.uint32))
                assert np.array_equal(each, np.arange(length) + 1), (count, length)


@pytest.mark.parametrize("target", ["sse4", "neon", "wasm"])
def test_a_lanewise_tail_needs_no_stack(target):
    require(target)
    ir = lanewise_tail(100, 8) + lanewise_tail(21, 32)
    assert "alloca" not in lanefit.legalize(ir, target)
    assert verify(ir, target, cases=30, witness=False).ok


@pytest.mark.parametrize("spelling", PREFIXES)
@pytest.mark.parametrize("target", ["avx2", "neon"])
def test_a_long_tail_has_few_branches_and_no_masked_access(target, spelling):
    fitted = lanefit.legalize(copy("f", 256, 32, prefix_mask(256, spelling)), target)
    assert not re.search(r"call .*@llvm\.masked", fitted)
    assert fitted.count("br i1") < 24


@pytest.mark.parametrize("target", ["sse4", "avx2", "neon"])
@pytest.mark.parametrize("store", ["store", "compressstore"])
def test_no_lane_has_a_branch_of_its_own(target, store):
    fitted = lanefit.legalize(copy("f", 64, 8, data_mask(64), store), target)
    assert fitted.count("br i1") < 32
