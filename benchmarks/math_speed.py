"""Times the inline math functions beside glibc's libmvec and SLEEF, on AVX2.

lanefit widens a plain loop, and the others are called on a register at a time. The arrays stay in
the cache, and the time of the call from Python is taken off. SLEEF's is its 3.5-ULP function, or
its 1-ULP one where it has no other. It needs glibc 2.35 and Debian's libsleef-dev.
"""

import argparse
import ctypes
import statistics
import timeit
from functools import partial

import numpy as np
from math_accuracy import ELEMENTS, REFERENCES, compiled

LENGTH, SHORT = 2048, 64  # the time that counts is the difference between these
RANGES = {"log": (1e-3, 1e3), "log2": (1e-3, 1e3), "pow": (0.01, 10), "erf": (-4, 4)}


def callees(name, element):
    suffix, lanes = ("f", 8) if element == "float" else ("", 4)
    accuracy = "u10" if name in ("exp", "pow", "erf") else "u35"
    return {
        "lanefit": "",
        "libmvec": f"_ZGVdN{lanes}{'vv' if name == 'pow' else 'v'}_{name}{suffix}",
        "SLEEF": f"Sleef_{name}{suffix or 'd'}{lanes}_{accuracy}avx2",
    }


def nanoseconds(name, element, rounds):
    """For each element, by contender. They take turns, and the best round of each counts."""
    random, dtype = np.random.default_rng(0), ELEMENTS[element]
    x = random.uniform(*RANGES.get(name, (-10, 10)), LENGTH).astype(dtype)
    y, out = random.uniform(-5, 5, LENGTH).astype(dtype), np.zeros(LENGTH, dtype)
    contenders, calls = callees(name, element), []
    for callee in contenders.values():
        function = compiled(name, element, "avx2", callee, is_scalar=not callee)
        calls += [partial(function, out, x, y, length) for length in (LENGTH, SHORT)]
    times = [[timeit.timeit(call, number=200) for call in calls] for _ in range(rounds)]
    long, short = np.min(times, axis=0).reshape(-1, 2).T
    return dict(zip(contenders, (long - short) / 200 / (LENGTH - SHORT) * 1e9, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(REFERENCES), metavar="FUNCTION")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    for library in ("libmvec.so.1", "libsleef.so.3"):
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    print("| ns an element | lanefit | libmvec | SLEEF | Gain over the faster |")
    print("|---|---|---|---|---|")
    gains = []
    for name in options.names:
        for element in ELEMENTS:
            ours, *peers = nanoseconds(name, element, options.rounds).values()
            gains.append(min(peers) / ours)
            cells = " | ".join(f"{time:.2f}" for time in (ours, *peers))
            print(f"| `{name}`, {element} | {cells} | {gains[-1]:.2f}x |", flush=True)
    print(f"Geometric mean: {statistics.geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    main()
