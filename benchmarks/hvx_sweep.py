"""Checks lanefit's HVX code at many lane counts and element types, and counts its packets.

    python benchmarks/hvx_sweep.py [--only PATTERN] [--every N] [--folder benchmarks/kernels]

Results must equal those of the reference interpreter, with the buffers against unmapped pages
and at odd addresses. The peer is the cheaper right build of LLVM's, with and without `opt -O3`.
"""

import argparse
import hashlib
import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import hvx_harness as harness
import sweep_kernels

PLACES = (0, harness.AT_THE_END, 1064, 1144)  # each with other data
CACHE = Path(tempfile.gettempdir()) / "lanefit-hvx-sweep"
FLOATS = re.compile(r" x (half|bfloat|float|double)>")


def chosen_kernels(options):
    if options.folder:
        paths = sorted(options.folder.glob("*.ll"))
        kernels = ((p.stem, p.read_text()) for p in paths if re.search(options.only, p.stem))
    else:
        kernels = sweep_kernels.kernels(options.only, options.every, options.start)
    return {name: text for name, text in kernels if not FLOATS.search(text)}


def record_of(text):
    """Where the peer's count is kept between runs, since LLVM can be slow."""
    CACHE.mkdir(exist_ok=True)
    return CACHE / hashlib.sha256(text.encode()).hexdigest()


def build(kernels, folder, needs_peer):
    """The program with every build of every kernel."""
    hexagon = {}
    for n, (name, text) in enumerate(kernels.items()):
        try:
            hexagon[f"ours{n}"] = harness.by_lanefit(harness.renamed(text, f"ours{n}"))
        except Exception as error:  # one kernel's failure must not hide the others' results
            print(f"{name}: {error!r}"[:300], file=sys.stderr)
        for symbol, optimize in ((f"llc{n}", False), (f"opt{n}", True)) if needs_peer(text) else ():
            hexagon[symbol] = harness.by_llvm(harness.renamed(text, symbol), optimize)
    return harness.Program(folder / "sweep", hexagon)


def packets_if_right(program, symbol, workload, places, expected):
    runs = [program.run(symbol, workload, place, seed) for seed, place in enumerate(places)]
    is_right = all(run and run[1] == output for run, output in zip(runs, expected, strict=False))
    return runs[0][0] / workload.blocks if is_right else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--only", default="", help="a pattern for the kernels' names")
    parser.add_argument("--every", type=int, default=1, help="take every so many of them")
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="kernels from files instead")
    parser.add_argument("--no-peer", action="store_true", help="only check and count lanefit's")
    options = parser.parse_args()
    kernels, failures, gains = chosen_kernels(options), [], {}
    with tempfile.TemporaryDirectory() as folder:
        hexagon = build(
            kernels, Path(folder), lambda text: not (options.no_peer or record_of(text).exists())
        )
        print(f"{'packets a block':36}{'LLVM':>10}{'lanefit':>10}{'speed-up':>10}")
        for n, (name, text) in enumerate(kernels.items()):
            workload = harness.Workload(text)
            expected = list(harness.by_the_reference(text, workload, range(len(PLACES))))
            ours = packets_if_right(hexagon, f"ours{n}", workload, PLACES, expected)
            peers = (
                packets_if_right(hexagon, f"{build_}{n}", workload, [harness.ALIGNED] * 2, expected)
                for build_ in ("llc", "opt")
            )
            if not (options.no_peer or record_of(text).exists()):
                record_of(text).write_text(json.dumps(min(filter(None, peers), default=None)))
            peer = json.loads(record_of(text).read_text()) if record_of(text).exists() else None
            if not ours:
                failures.append(name)
            elif peer:
                gains[name] = peer / ours
            cells = (f"{x:10.2f}" if x else f"{'-':>10}" for x in (peer, ours, gains.get(name)))
            print(f"{name:36}{''.join(cells)}", flush=True)
    print(f"{len(failures)} of {len(kernels)} failed", *failures)
    if gains:
        worst = min(gains, key=gains.get)
        print(f"geometric mean {geometric_mean(gains.values()):.2f}x of {len(gains)}", end="; ")
        print(f"worst {gains[worst]:.2f}x ({worst})")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
