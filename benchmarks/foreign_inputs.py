"""Legalizes IR that others wrote, and has LLVM's own verifier and `lanefit check` judge it.

python benchmarks/foreign_inputs.py FOLDER --target generic128
python benchmarks/foreign_inputs.py --stress 500 --target avx2      llvm-stress; compiles too
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

import lanefit
from lanefit.ir.module import Module
from lanefit.targets import registry
from lanefit.tools.check.misfits import Misfits


def stress_program(seed):
    command = ["llvm-stress-22", f"-seed={seed}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def outcome(ir, target, *, compiles):
    """What became of it, and the first line of any message."""
    # An unknown intrinsic is only an opaque call.
    if errors := [each for each in lanefit.check(ir) if "unknown" not in each.message]:
        return "invalid input", errors[0].message
    try:
        fitted = lanefit.legalize(ir, target)
        if compiles:
            lanefit.compile(ir, target)
    except lanefit.LanefitError as error:
        return "REFUSED", str(error)
    command = ["opt-22", "-passes=verify", "-disable-output"]
    verified = subprocess.run(command, input=fitted, capture_output=True, text=True, check=False)
    if verified.returncode:
        return "INVALID OUTPUT", verified.stderr
    module = Module(fitted)
    misfits = Misfits(registry.named(target), module.data_layout)
    found = [misfit for each in module.definitions() for misfit in misfits.of(each.parse())]
    if errors := [each for each in found if not each.excuse]:
        return "UNFITTED", f"{errors[0].type} in {errors[0].instruction}"
    return "fitted, with vectors that have to stay" if found else "fitted", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--stress", type=int, default=0, metavar="SEEDS")
    parser.add_argument("--target", default="generic128")
    options = parser.parse_args()
    inputs = {str(path): path for each in options.folders for path in sorted(each.rglob("*.ll"))}
    inputs |= {f"seed {seed}": stress_program(seed) for seed in range(options.stress)}
    counts = Counter()
    for name, ir in inputs.items():
        kind, message = outcome(ir, options.target, compiles=isinstance(ir, str))
        counts[kind] += 1
        if message:
            print(f"{name}: {kind}: {message.splitlines()[0]}", flush=True)
    print("; ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return int(not inputs or any(kind.isupper() for kind in counts))


if __name__ == "__main__":
    sys.exit(main())
