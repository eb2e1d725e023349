"""Times one ordinary loop under `numba.njit` and under `lanefit.njit`."""

from timeit import repeat

import numba
import numpy as np

import lanefit


def gray(out, rgb):
    for i in range(len(out)):
        out[i] = (54 * rgb[i, 0] + 183 * rgb[i, 1] + 19 * rgb[i, 2] + 128) >> 8


def run(decorator, rgb):
    function, out = decorator(gray), np.empty(len(rgb), np.uint8)
    seconds = min(repeat(lambda: function(out, rgb), number=1, repeat=200))
    return function, out, seconds


pixels = np.random.default_rng(0).integers(0, 256, (640 * 480, 3), np.uint8)
_, expected, before = run(numba.njit, pixels)
widened, result, after = run(lanefit.njit, pixels)
assert (result == expected).all()
print(lanefit.explain(widened))
print(f"numba.njit    {before * 1e6:6.1f} µs")
print(f"lanefit.njit  {after * 1e6:6.1f} µs, {before / after:.1f}x as fast, with the same result")
