"""Times `lanefit.njit` beside `numba.njit`, and beside NumPy, on the loops of python_loops.py.

python benchmarks/numba_speed.py [--size 20000000]
"""

import argparse
import time
from statistics import geometric_mean

import numba
import numpy as np
from python_loops import DIGITS, cases

import lanefit


def gray(out, image):
    red, green, blue = (image[..., c].astype(np.uint16) for c in range(3))
    out[:] = (77 * red + 150 * green + 29 * blue + 128) >> 8


def blend(out, top, under):
    size = len(top) // 4 * 4
    over, below = (each[:size].reshape(-1, 4).astype(np.uint16) for each in (top, under))
    alpha = over[:, 3:]
    out[:size] = ((over * alpha + below * (255 - alpha) + 127) // 255).ravel()


def blur(out, image):
    wide = image.astype(np.uint16)
    rows = wide[:-2] + wide[1:-1] + wide[2:]
    out[1:-1, 1:-1] = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4) // 9


def four_bit_dot(weights, scales, x):
    x, low, high = x[: 2 * len(weights)], (weights & 15).view(np.int8), (weights >> 4).view(np.int8)
    return ((low - 8) * x[::2] + (high - 8) * x[1::2]).reshape(-1, 16).sum(1) @ scales


def softmax(out, x):
    np.exp(x - x.max(1, keepdims=True), out=out)
    out /= out.sum(1, keepdims=True)


def gelu(out, x):
    out[:] = 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


def keep_above(out, x, limit):
    kept = np.compress(x > limit, x)
    out[: len(kept)] = kept
    return len(kept)


def base64(out, x):
    a, b, c = x[: len(x) // 3 * 3].reshape(-1, 3).T
    for k, digit in enumerate((a >> 2, (a & 3) << 4 | b >> 4, (b & 15) << 2 | c >> 6, c & 63)):
        out[k::4] = DIGITS.take(digit)


def histogram(counts, x):
    counts += np.bincount(x, minlength=256)


def field_ends(out, text):
    quoted = np.logical_xor.accumulate(text == 34)
    places = np.flatnonzero(((text == 44) | (text == 10)) & ~quoted)
    out[: len(places)] = places
    return len(places)


IN_NUMPY = {
    **{f.__name__: f for f in (gray, blend, blur, four_bit_dot, softmax, gelu, keep_above)},
    **{f.__name__: f for f in (base64, histogram, field_ends)},
    "ratio": lambda out, a, b: np.floor_divide(a, b, out=out).size and None,
    "buckets": lambda out, hashes, size: (
        np.subtract(hashes, hashes // size * size, out=out).size and None
    ),
    "translate": lambda out, x, table: table.take(x, out=out, mode="wrap").size and None,
    "characters": lambda text: np.count_nonzero(text.view(np.int8) >= -64),
}


def outcome(function, arguments):
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    return [function(*copies) or 0, *copies]


def seconds(function, arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200_003)
    size, rows = parser.parse_args().size, []
    for decorator in (numba.njit, lanefit.njit):  # their start-ups belong to no loop
        decorator(lambda n: sum([k * k for k in range(n)]))(3)
    print(f"{'speed-up':16}{'on Numba':>10}{'on NumPy':>10}{'first call':>12}")
    for name, (function, options, arguments) in cases(size, np.random.default_rng(0)).items():
        rivals = lanefit.njit(**options)(function), numba.njit(**options)(function), IN_NUMPY[name]
        first = [seconds(each, arguments) for each in rivals]
        ours, *theirs = (outcome(each, arguments) for each in rivals)
        tolerance = (1e-2, 1e-5) if options else (0, 0)
        for other in theirs:
            if not all(np.allclose(x, y, *tolerance) for x, y in zip(ours, other, strict=True)):
                raise SystemExit(f"the results of {name} differ")
        rounds = [[seconds(f, arguments) for f in rivals] for _ in range(max(5, 10**7 // size))]
        best = list(map(min, zip(*rounds, strict=True)))
        rows.append((best[1] / best[0], best[2] / best[0], first[0] / first[1]))
        print(f"{name:16}" + "".join(f"{each:10.2f}" for each in rows[-1]), flush=True)
    print(
        f"{'mean':16}"
        + "".join(f"{geometric_mean(each):10.2f}" for each in zip(*rows, strict=True))
    )


if __name__ == "__main__":
    main()
