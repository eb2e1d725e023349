"""Holds each CPU's timings against llvm-mca, on the innermost loops of the benchmark kernels.

    python benchmarks/timings.py [CPU ...]

For each CPU it prints the median of the model's cycles over llvm-mca's, how many loops are within a
factor of 1.5, and how often the two agree on which of two loops of like length is faster.
"""

import re
import subprocess
import sys
from itertools import combinations
from statistics import median

from kernel_files import vector_kernels

import lanefit
from lanefit.llvm import client, trial
from lanefit.targets import registry

CPUS = {
    **dict.fromkeys(("skylake", "znver1", "znver2", "znver3"), "avx2"),
    **dict.fromkeys(("skylake-avx512", "znver4", "znver5"), "avx512"),
    **dict.fromkeys(("neoverse-n1", "neoverse-v2", "apple-m1"), "neon"),
}


def loops(name, cpu):
    target = registry.named(name, cpu)
    for kernel in vector_kernels():
        fitted = lanefit.legalize(kernel.text, name, cpu=cpu)
        listing = client.annotated_assembly(fitted, target.triple, cpu, "").decode()
        _, block = max(trial.blocks_of(listing), key=lambda each: (each[0], len(each[1])))
        yield block


def throughputs(blocks, triple, cpu):
    regions = (f"# LLVM-MCA-BEGIN\n{chr(10).join(each)}\n# LLVM-MCA-END\n" for each in blocks)
    options = [f"-mtriple={triple}", f"-mcpu={cpu}", "-iterations=1", "-all-views=0"]
    command = ["llvm-mca-22", *options, "-summary-view"]
    report = subprocess.check_output(command, input="".join(regions), text=True)
    return list(map(float, re.findall(r"Block RThroughput: ([\d.]+)", report)))


def main():
    for cpu in sys.argv[1:] or CPUS:
        target, blocks = registry.named(CPUS[cpu], cpu), list(loops(CPUS[cpu], cpu))
        theirs = throughputs(blocks, target.triple, cpu)
        ratios = [target.timings.cycles(b) / t for b, t in zip(blocks, theirs, strict=True)]
        rows = zip(map(target.timings.cost, blocks), theirs, strict=True)
        agreeing = [
            (a[0] < b[0]) == (a[1] < b[1])
            for a, b in combinations(rows, 2)
            if 1.1 < max(a[1], b[1]) / min(a[1], b[1]) < 2
        ]
        near = sum(1 / 1.5 <= ratio <= 1.5 for ratio in ratios)
        print(
            f"{cpu:16}median {median(ratios):.2f}, {near} of {len(ratios)} near,"
            f" order agrees in {sum(agreeing) / len(agreeing):.0%}"
        )


if __name__ == "__main__":
    main()
