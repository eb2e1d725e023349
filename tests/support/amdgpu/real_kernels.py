"""Kernels in OpenCL C and HIP, as clang compiles them, each with its result in NumPy.

Each is `k(o, x, n)`. A formula is given `x`, `n` and the number of work-items, and gives the start
of `o`, which is zero before the kernel runs.
"""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from amdgpu.generator import Kernel
from lanefit.targets.amdgpu.record import CHIPS

N = 3
_SOURCES = sorted((Path(__file__).parent / "sources").iterdir())
_LANGUAGES = {
    ".cl": "-cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcpu={}",
    ".hip": "-x hip --cuda-device-only -nogpuinc --offload-arch={}",
}
_CDNA = tuple(cpu for cpu in CHIPS if cpu.startswith("gfx9"))


@dataclass(frozen=True)
class Real:
    name: str
    element: type
    work_items: int
    chips: tuple
    formula: Callable

    def input(self):
        rng, count = np.random.default_rng(2), 1 << 15
        if np.issubdtype(self.element, np.floating):
            return rng.uniform(-1, 1, count).astype(self.element)
        return np.frombuffer(rng.bytes(8 * count), self.element)[:count].copy()

    def expected(self):
        with np.errstate(over="ignore"):
            result = self.formula(self.input(), N, self.work_items)
        return np.ravel(result).astype(self.element)


REAL = {}


def _real(element, work_items=40, chips=tuple(CHIPS)):
    def register(formula):
        name = formula.__name__.removeprefix("_")
        REAL[name] = Real(name, element, work_items, chips, formula)

    return register


@cache
def compiled(name, cpu):
    (source,) = (each for each in _SOURCES if f"#if K_{name}" in _conditions(each))
    language = _LANGUAGES[source.suffix].format(cpu).split()
    options = ["-nogpulib", "-O2", "-S", "-emit-llvm", f"-DK_{name}", "-o", "-"]
    text = subprocess.check_output(["clang-22", *language, *options, source], text=True)
    return Kernel(f"{name}.{cpu}", text, cpu)


def _conditions(source):
    return [line.partition("  //")[0] for line in source.read_text().splitlines()]


def _rows(x, count, length, stride=None):
    return x[: count * (stride or length)].reshape(count, -1)[:, :length].copy()


def _padded(rows, stride):
    return np.pad(rows, ((0, 0), (0, stride - rows.shape[1])))


# ordinary.cl


@_real(np.float32)
def _saxpy(x, n, items):
    return x[: 4 * items] * n


@_real(np.float32, 256)
def _reduce(x, n, items):
    return x[:items].sum()


@_real(np.float32, 256)
def _gemm(x, n, items):
    tiles, own = x[: n * 4096].reshape(n, 2, 256, 8), np.arange(items)
    a = tiles[:, 0].reshape(n, 8, 2, 16, 8)[:, :, :, own % 16]
    b = tiles[:, 1, :128].reshape(n, 8, 16, 8)[:, :, own // 16]
    return np.einsum("tqhij,tqil->ihjl", a, b)


@_real(np.float32)
def _call(x, n, items):
    return (x[: 16 * items] ** 2 + n) ** 2 + 2


@_real(np.float32)
def _inlined(x, n, items):
    return x[: 16 * items] ** 2 + n


@_real(np.int32)
def _switch(x, n, items):
    rows = _rows(x, items, 7, 8)

    def one(a):
        for i in range(n):
            if a[0] & 7 == 5:
                return a
            a = {0: a + rows[i], 1: a[::-1], 3: a * 3}.get(a[0] & 7, (a >> 1) + i)
        return a ^ 1

    return _padded(np.array([one(row) for row in rows]), 8)


@_real(np.float32)
def _wide(x, n, items):
    rows = _rows(x, items + n, 128)
    return sum(rows[i : i + items] * 0.5 ** (n - 1 - i) for i in range(n))


@_real(np.float32, 8)
def _softmax(x, n, items):
    powers = np.exp2(_rows(x, items, 256))
    return powers / powers.sum(axis=1, keepdims=True)


@_real(np.uint32)
def _dyn(x, n, items):
    firsts = x[::32] & 31
    return [np.bincount(firsts[own : own + n], minlength=32) for own in range(items)]


@_real(np.uint64)
def _u64(x, n, items):
    v = _rows(x, items, 8)
    for _ in range(n):
        v = (v ^ v >> 33) * np.uint64(0xFF51AFD7ED558CCD)
        v = v + np.roll(v, -1, axis=1)
    return v % n


@_real(np.float32, 64, _CDNA)
def _mfma(x, n, items):
    rows = _rows(x, items + n, 4)
    sums = sum(rows[i : i + 64, 0].reshape(4, 16).sum(axis=0) * rows[i, 1] for i in range(n))
    return np.repeat(sums.reshape(4, 4), 16, axis=0)


@_real(np.float32)
def _fatomic(x, n, items):
    return x[:items].sum()


@_real(np.uint8)
def _bytes(x, n, items):
    rows = _rows(x, items + n, 48, 64).astype(int)
    return _padded((rows[:items] * 77 + rows[n:] * 178) // 255, 64)


# demanding.cl


@_real(np.uint32)
def _across_calls(x, n, items):
    v = _rows(x, items, 40).T
    for _ in range(n):
        v[1] = np.where(v[0] & 1, (v[1] ^ v[2]) * np.uint32(2654435761) + (v[1] >> 7), v[1])
        for j in range(40):
            v[j] += v[(j + 1) % 40] ^ x[j]
    return v.T


@_real(np.uint32)
def _stack_arguments(x, n, items):
    a, b, c = (_rows(x[16 * first :], items, 16) for first in range(3))
    return c * a + b ^ b * c + a


@_real(np.uint32, 8)
def _spilling_callee(x, n, items):
    v = _rows(x, items, 140).T
    table = v[:8].copy()
    for _ in range(n):
        step = table[v[0] & 7, np.arange(items)]
        for j in range(140):
            v[j] = v[j] * step + v[(j + 1) % 140]
    return v.T


@_real(np.uint32, 32)
def _compaction(x, n, items):
    """Within a wave, the work-items add in order."""
    added = (x[:items] >> 28) * (x[:items] & 1)
    return [added.sum(), *(np.cumsum(added) - added) * (x[:items] & 1)]


@_real(np.uint32, 100)
def _histogram(x, n, items):
    return np.bincount(x[: items * n] & 15, minlength=16)


@_real(np.uint32, 64)
def _row_scan(x, n, items):
    return np.cumsum(_rows(x, 4, 16), axis=1)


@_real(np.uint32, 64)
def _whole_wave(x, n, items):
    own = _rows(x, 4, 16)
    v = own * (own & 1)
    pairs = v + np.pad(v, ((0, 0), (1, 0)))[:, :16]
    return np.where(own & 1, pairs ^ np.cumsum(v, axis=1, dtype=np.uint32), own * 3)


@_real(np.float16)
def _halves(x, n, items):
    a, b, _, c = _rows(x, items, 4).T
    for _ in range(n):
        a, total = b * c, a + b
        b = np.where(total < c, total, c - a)
    return np.transpose([a, b])


@_real(np.uint16)
def _shorts(x, n, items):
    a, _, b = _rows(x, items, 3).T
    for _ in range(n):
        a = a * b + (a >> 3)
        b = b ^ a
    return a + b


@_real(np.float32, 64, _CDNA)
def _matrix_tiles(x, n, items):
    c, d = np.zeros((32, 32)), np.ones((32, 32))
    for a, b in x[: n * 128].reshape(n, 2, 2, 32):
        c, d = c + a.T @ b, d / 2 + b.T @ a
    return (c + d).reshape(4, 2, 4, 32).transpose(1, 3, 0, 2)


@_real(np.float16, 32, ("gfx1100", "gfx1201"))
def _wave_matrix(x, n, items):
    return sum(a @ b.T for a, b in x[: n * 512].reshape(n, 2, 16, 16).astype(float))


@_real(np.uint32, 64)
def _transpose(x, n, items):
    return _rows(x, 8, 8).T


# demanding.hip


@_real(np.uint32)
def _recursion(x, n, items):
    def tree(depth, seed):
        if depth < 2:
            return seed + depth
        return tree(depth - 1, seed * 3) * tree(depth - 2, seed + 1) - seed

    return [tree(each % 5, each) for each in x[:items]]


@_real(np.uint32)
def _tail_call(x, n, items):
    return (n + 1) * 5 - x[:items]


@_real(np.uint32)
def _function_pointer(x, n, items):
    return x[:items] * np.where(x[:items] & 1, np.uint32(3), x[:items] + 1)


@_real(np.uint32)
def _large_frame(x, n, items):
    a = x[:items]
    return a + (a + 1) % 8 + a * (a >> 29)


@_real(np.uint32, 64)
def _shuffle_sum(x, n, items):
    return np.repeat(_rows(x, 2, 32).sum(axis=1), 32)


@_real(np.uint32, 32)
def _sleeping_lane(x, n, items):
    return [x[0], *x[1:items] * 7 + x[0]]


@_real(np.uint32, 30)
def _ballot(x, n, items):
    return np.full(items, (x[:items] & 1).sum())


@_real(np.uint32, 12)
def _compare_exchange(x, n, items):
    return np.prod(x[:items] | 1, dtype=np.uint32) - np.uint32(1)


@_real(np.float64)
def _escape_time(x, n, items):
    def steps(point):
        z, count = 0, 0
        while count < 12 and abs(z) < 2:
            z, count = z * z + point, count + 1
        return count

    return [steps(each) for each in x.view(complex)[:items]]


@_real(np.uint32)
def _insertion_sort(x, n, items):
    return np.sort(_rows(x, items, 6))
