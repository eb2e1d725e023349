"""Runs AMDGPU kernels in the emulator, checks their results, and counts their scratch traffic.

    python benchmarks/amdgpu_spills.py                   the kernels in amdgpu_kernels/
    python benchmarks/amdgpu_spills.py --generated 200   that many generated kernels
    python benchmarks/amdgpu_spills.py --real [CHIP...]  OpenCL C and HIP, by default on every chip

Traffic is the bytes of scratch that one work-item's instructions load and store. It exits with 1
if a build by lanefit fails or is wrong. It needs llc-22, and clang-22 for --real.
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from amdgpu.assembly import EmulationError
from amdgpu.builds import BUILDS, resources_of
from amdgpu.generator import CHIPS, generate
from amdgpu.real_kernels import REAL, compiled
from amdgpu.running import SUITE, checked_real_run, checked_run

from lanefit import LanefitError
from lanefit.targets.amdgpu import record

PEERS = ("llc", "llc minreg")
OURS = ("lanefit", "lanefit+ra")
# Each pair is the same MIR, allocated by LLVM and by lanefit.
SAME_MIR = {"as written": ("llc same", "llc+ra"), "once fitted": ("lanefit same", "fitted+ra")}


def measure(kernel, builds, work_items, real):
    """By build: the traffic and the resources, or what went wrong."""
    results = {}
    for name in builds:
        try:
            assembly = BUILDS[name](kernel)
            run = (
                checked_real_run(real, assembly)
                if real
                else checked_run(kernel, assembly, work_items)
            )
            results[name] = run.scratch_bytes, resources_of(kernel, assembly)
        except (LanefitError, EmulationError, AssertionError) as error:
            results[name] = " ".join(str(error).split())[:200]
    return results


def cell(result):
    if isinstance(result, str):
        return "failed"
    return f"{result[0]}/{result[1].scratch}/{result[1].occupancy}"


def against_llc(table):
    """The peer is the better of llc's schedules, on each measure apart."""
    for build in OURS:
        ours = theirs = kernels = 0
        worse = {"more traffic": [], "more scratch": [], "lower occupancy": []}
        for name, results in table.items():
            peers = [results[p] for p in PEERS if isinstance(results.get(p), tuple)]
            if not peers or isinstance(results[build], str):
                continue
            traffic, used = results[build]
            least = min(peer[0] for peer in peers)
            ours, theirs, kernels = ours + traffic, theirs + least, kernels + 1
            worse["more traffic"] += [name] * (traffic > least)
            worse["more scratch"] += [name] * (used.scratch > min(p[1].scratch for p in peers))
            worse["lower occupancy"] += [name] * (
                used.occupancy < max(p[1].occupancy for p in peers)
            )
        counts = ", ".join(f"{len(names)} with {what}" for what, names in worse.items())
        share = ours / max(theirs, 1)
        if losers := sorted({name for names in worse.values() for name in names}):
            counts += f" ({', '.join(losers)})"
        print(f"{build}: {share:.3f}x llc's traffic over {kernels} kernels; {counts}")


def allocator_alone(table):
    for label, names in SAME_MIR.items():
        rows = ([results.get(name, "") for name in names] for results in table.values())
        pairs = [(a[0], b[0]) for a, b in rows if isinstance(a, tuple) and isinstance(b, tuple)]
        if spilling := [(theirs, ours) for theirs, ours in pairs if theirs and ours]:
            theirs, ours = map(sum, zip(*spilling, strict=True))
            mean = geometric_mean(b / a for a, b in spilling)
            print(
                f"allocator alone, {label}: {ours / theirs:.3f}x in total and {mean:.3f}x by"
                f" geometric mean, over {len(spilling)} kernels where both use scratch;"
                f" {sum(b > a for a, b in pairs)} of {len(pairs)} are worse"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--generated", type=int, metavar="N")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--chips", nargs="+", help="for generated kernels, in place of the usual")
    parser.add_argument("--real", nargs="*", metavar="CHIP")
    parser.add_argument("--work-items", type=int, default=64)
    parser.add_argument("--only-ours", action="store_true", help="checks, and compares nothing")
    options = parser.parse_args()
    seeds = range(options.first, options.first + (options.generated or 0))
    chips = [(cpu, "") for cpu in options.chips] if options.chips else CHIPS
    kernels = [generate(seed, chips) for seed in seeds]
    real_chips = [] if options.real is None else options.real or list(record.CHIPS)
    for cpu in real_chips:
        kernels += [compiled(name, cpu) for name, real in REAL.items() if cpu in real.chips]
    builds = (*PEERS, *OURS) if real_chips else list(BUILDS)
    builds = OURS if options.only_ours else builds
    print(f"{'traffic/scratch/waves':22}" + "".join(f"{name:>16}" for name in builds))
    table = {}
    for kernel in kernels or SUITE:
        real = REAL.get(kernel.name.partition(".")[0]) if real_chips else None
        results = table[kernel.name] = measure(kernel, builds, options.work_items, real)
        print(f"{kernel.name:22}" + "".join(f"{cell(r):>16}" for r in results.values()), flush=True)
    failures = [
        (name, build, result)
        for name, results in table.items()
        for build, result in results.items()
        if isinstance(result, str)
    ]
    for failure in failures:
        print(*failure, sep=": ")
    if not options.only_ours:
        for cpu in real_chips if len(real_chips) > 1 else ():
            print(cpu)
            against_llc({name: row for name, row in table.items() if name.endswith(cpu)})
        print("all")
        against_llc(table)
        allocator_alone(table)
    return any(build in OURS for _, build, _ in failures)


if __name__ == "__main__":
    sys.exit(main())
