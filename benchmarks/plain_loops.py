"""Times plain C loops through `lanefit cc`, beside the better of clang and gcc.

python benchmarks/plain_loops.py native x86-64-v3 x86-64-v2 [--folder loops] [--count 13]
"""

import argparse
import ctypes
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from kernel_files import c_loops

_FLAGS = "-O3 -w -ffp-contract=off -fPIC -shared".split()
_COMPILERS = {
    "lanefit": [sys.executable, "-m", "lanefit", "cc", "clang-22"],
    "clang": ["clang-22"],
    "gcc": ["gcc"],
}
_TIMER = """
#include <time.h>
double nanoseconds(void kernel(void *, void *, void *, long), void **buffers, long n, int calls) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < calls; i++) kernel(buffers[0], buffers[1], buffers[2], n);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / calls;
}
"""
_BYTES, _ROUNDS, _SAMPLE_NANOSECONDS = 12288, 15, 200_000
_UNLEARNABLE = 1 << 19  # iterations of a loop that branches on data; a predictor learns fewer


def _library(compiler, text, path, *flags):
    command = [*compiler, *_FLAGS, *flags, "-x", "c", "-", "-o", path, "-lm"]
    subprocess.run(command, input=text.encode(), check=True)
    return ctypes.CDLL(path)


def _buffer(data, number):
    """Each starts on a cache line, and at another place in its page."""
    raw = np.zeros(len(data) + 8192, np.uint8)
    start = -raw.ctypes.data % 4096 + 1344 * number
    raw[start : start + len(data)] = np.frombuffer(data, np.uint8)
    return raw[start : start + len(data)]


def measure(kernel, march, count, folder, timer):
    """Nanoseconds an iteration, by compiler."""
    is_branchy = '"branchy": true' in kernel.text
    n = count or (_UNLEARNABLE if is_branchy else kernel.blocks_within(_BYTES))
    buffers = [_buffer(kernel.data(name, n), k) for k, name in enumerate(kernel.buffers)]
    pointers, fresh = (
        (ctypes.c_void_p * 3)(*(each.ctypes.data for each in buffers)),
        buffers[0].copy(),
    )
    functions, results = {}, {}
    for name, compiler in _COMPILERS.items():
        path = str(folder / f"{kernel.name}.{march}.{name}.so")
        functions[name] = _library(compiler, kernel.text, path, f"-march={march}").kernel
        buffers[0][:] = fresh
        timer(functions[name], pointers, ctypes.c_long(n), 1)
        results[name] = buffers[0].tobytes()
    if results["lanefit"] != results["clang"]:
        raise SystemExit(f"{kernel.name} gives other bytes than with clang")
    calls = max(
        2, int(_SAMPLE_NANOSECONDS / timer(functions["clang"], pointers, ctypes.c_long(n), 9))
    )
    rounds = [
        [timer(f, pointers, ctypes.c_long(n), calls) for f in functions.values()]
        for _ in range(_ROUNDS)
    ]
    return {
        name: min(times) / n
        for name, times in zip(functions, zip(*rounds, strict=True), strict=True)
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("marches", nargs="+", metavar="MARCH")
    folders = "tuned_loops", "loops", "held_out_loops"
    parser.add_argument("--folder", default=folders[0], choices=folders)
    parser.add_argument("--only", default="", help="a pattern for the loops' names")
    parser.add_argument("--count", type=int, default=0, help="iterations a call")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        timer = _library(["clang-22"], _TIMER, f"{name}/timer.so").nanoseconds
        timer.restype = ctypes.c_double
        for march in args.marches:
            print(f"{'ns an iteration':28}{'lanefit':>9}{'clang':>9}{'gcc':>9}{'speed-up':>9}")
            ratios = []
            for kernel in (
                each for each in c_loops(args.folder) if re.search(args.only, each.name)
            ):
                ours, *theirs = measure(kernel, march, args.count, Path(name), timer).values()
                ratios.append(min(theirs) / ours)
                print(
                    f"{kernel.name:28}" + "".join(f"{x:9.3f}" for x in (ours, *theirs, ratios[-1])),
                    flush=True,
                )
            figures = geometric_mean(ratios), median(ratios), min(ratios)
            print("{}: mean {:.2f}, median {:.2f}, worst {:.2f}".format(march, *figures))


if __name__ == "__main__":
    main()
