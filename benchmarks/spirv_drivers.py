"""Runs generated kernels and shaders on the machine's OpenCL and Vulkan drivers.

    python benchmarks/spirv_drivers.py vulkan --rounds 2

Each round has every operation, 20 chains of them and 30 kernels of random control flow. It exits
with 1 unless all pass spirv-val and give what the reference allows on the driver. Those that need
functions which the driver lacks, as PoCL does for halves, are counted apart.
"""

import argparse
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from branching_kernels import branching
from shaped_kernels import kernel, samples, together

import lanefit

BRANCHING = 30
BATCH = 25  # kernels for each start of the driver


def generated(target, seed):
    for sample in samples(seed):
        yield sample, kernel(target, *sample)
    for number in range(seed * BRANCHING, (seed + 1) * BRANCHING):
        yield ("branching", number), branching(target, number)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=("opencl", "vulkan"))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the first round's seed")
    options = parser.parse_args()
    if not shutil.which("spirv-val"):
        parser.error("spirv-val is not on the PATH")
    seeds = range(options.first, options.first + options.rounds)
    programs = [each for seed in seeds for each in generated(options.target, seed)]
    right = unbuilt = 0
    for start in range(0, len(programs), BATCH):
        labels, texts = zip(*programs[start : start + BATCH], strict=True)
        names = [f"kernel.{n}" for n in range(len(texts))]
        report = lanefit.verify(together(texts), options.target, functions=names, cases=4)
        if "fitted IR" in report.subject:
            parser.error(report.subject)
        for label, verdict in zip(labels, report.verdicts, strict=True):
            if verdict.status == "same" and "not run" not in str(verdict):
                right += 1
            elif verdict.status == "same" and "Cannot find symbol" in str(verdict):
                unbuilt += 1
            else:
                print(label, verdict, flush=True)
    print(f"{right} of {len(programs)} are right, and the driver lacks functions for {unbuilt}")
    print(report.subject)
    return right + unbuilt < len(programs)


if __name__ == "__main__":
    sys.exit(main())
