"""Measures kernels beside plain LLVM, and prints a table by family with the weakest results.

python benchmarks/sweep.py native avx2                 the kernels in benchmarks/kernels
python benchmarks/sweep.py avx2 --shapes --every 4     each family over lane counts and elements
python benchmarks/sweep.py avx2 --held-out 100 --seed 7    at lane counts that nobody tuned to
"""

import argparse
import json
import re
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import sweep_kernels

from lanefit import LanefitError
from lanefit.comparison import costs

KERNELS = Path(__file__).with_name("kernels")
BYTES_A_CALL = 12288  # of the largest buffer, so that all three stay in the first-level cache
UNLEARNABLE_BYTES = 1 << 19  # LLVM branches on masks, and a predictor would learn those of fewer
MOST_EMULATED_BLOCKS = 16
FLOATS = {"half": np.float16, "float": np.float32, "double": np.float64}


def buffer(layout, blocks, rng):
    """Random bytes, or floats between 0.5 and 2."""
    size, element = layout["stride"] * (blocks - 1) + layout["extent"], layout["elem"]
    if element == "bfloat":
        return (rng.uniform(0.5, 2, size // 2).astype(np.float32).view(np.uint32) >> 16).astype(
            np.uint16
        )
    if dtype := FLOATS.get(element):
        return rng.uniform(0.5, 2, size // np.dtype(dtype).itemsize).astype(dtype)
    return rng.integers(0, 256, max(size, 1), np.uint8)


def speedup(text, target):
    """None where no build of LLVM's gives the right result."""
    header, rng = json.loads(text.split("\n", 1)[0][1:]), np.random.default_rng(0)
    layouts = [header[name] for name in ("out", "a", "b")]
    size = UNLEARNABLE_BYTES if "@llvm.masked." in text else BYTES_A_CALL
    blocks = max(2, size // max(layout["stride"] for layout in layouts))
    if target in ("neon", "hvx"):
        blocks = min(blocks, MOST_EMULATED_BLOCKS)
    row = costs(text, target, "kernel", *(buffer(each, blocks, rng) for each in layouts), blocks)
    return None if row.llvm.problem else row.speedup


def measure(kernels, target):
    ratios = {}
    for name, text in kernels:
        try:
            ratio = speedup(text, target)
        except LanefitError as error:
            print(f"{target} {name}: {error}", flush=True)
            continue
        if ratio:
            ratios[name] = ratio
        else:
            print(f"{target} {name}: no ratio, since a build failed or was wrong", flush=True)
    return ratios


def by_family(ratios):
    families = {}
    for name, ratio in ratios.items():
        families.setdefault(name.split("-")[0], []).append(ratio)
    return {family: geometric_mean(each) for family, each in sorted(families.items())}


def print_table(results):
    means = {target: by_family(ratios) for target, ratios in results.items()}
    rows = [["Family", *results], ["---", *["---:"] * len(results)]]
    for family in sorted({family for each in means.values() for family in each}):
        rows.append(
            [family, *(f"{each[family]:.2f}" if family in each else "" for each in means.values())]
        )
    for title, summary in (
        ("**Geometric mean**", geometric_mean),
        ("Median", median),
        ("Worst", min),
    ):
        rows.append([title, *(f"{summary(each.values()):.2f}" for each in results.values())])
    rows.append(
        [
            "Under 0.95",
            *(
                f"{sum(r < 0.95 for r in each.values())} of {len(each)}"
                for each in results.values()
            ),
        ]
    )
    for row in rows:
        print(f"| {' | '.join(row)} |")
    for target, ratios in results.items():
        weakest = sorted(ratios, key=ratios.get)[: max(5, sum(r < 0.95 for r in ratios.values()))]
        print(f"weakest on {target}:", ", ".join(f"{name} {ratios[name]:.2f}" for name in weakest))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--shapes", action="store_true", help="sweep lane counts and elements")
    parser.add_argument("--held-out", type=int, metavar="N", help="draw so many other shapes")
    parser.add_argument("--seed", type=int, default=0, help="of that draw")
    parser.add_argument("--only", default="", help="a pattern for the kernels' names")
    parser.add_argument("--every", type=int, default=1, help="take every so many shapes")
    parser.add_argument("--start", type=int, default=0, help="and begin with this one")
    parser.add_argument("--json", type=Path, help="where to write every ratio")
    options = parser.parse_args()
    if options.held_out:
        kernels = list(sweep_kernels.held_out(options.held_out, options.seed, options.only))
    elif options.shapes:
        kernels = list(sweep_kernels.kernels(options.only, options.every, options.start))
    else:
        paths = sorted(path for path in KERNELS.glob("*.ll") if re.search(options.only, path.stem))
        kernels = [(path.stem, path.read_text()) for path in paths]
    results = {target: measure(kernels, target) for target in options.targets}
    print_table(results)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
