"""`python -m lanefit.tools.fuzz`: checks generated programs against the reference interpreter."""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lanefit.errors import LanefitError
from lanefit.tools.fuzz.c.generate import source_for
from lanefit.tools.fuzz.c.scalar.generate import generate as generate_loops
from lanefit.tools.fuzz.c.scalar.program import source_of
from lanefit.tools.fuzz.c.scalar.running import SUBJECTS as LOOP_SUBJECTS
from lanefit.tools.fuzz.c.subjects import SUBJECTS as C_SUBJECTS
from lanefit.tools.fuzz.campaign import CASES, Campaign
from lanefit.tools.fuzz.generate import generate
from lanefit.tools.fuzz.subjects import INTERPRETED
from lanefit.verifier import Status


def _seeds(text: str) -> range:
    if not (match := re.fullmatch(r"(\d+)(?::(\d+))?", text)):
        raise argparse.ArgumentTypeError(f"give one seed, or FIRST:END, not '{text}'")
    if not (seeds := range(int(match[1]), int(match[2] or int(match[1]) + 1))):
        raise argparse.ArgumentTypeError(f"there are no seeds in '{text}'")
    return seeds


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number above 0, not '{text}'")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m lanefit.tools.fuzz", description=__doc__)
    add, interpreted = parser.add_argument, ", ".join([*INTERPRETED, *C_SUBJECTS, *LOOP_SUBJECTS])
    add("subjects", nargs="*", default=["native"], help=f"targets to run, or: {interpreted}")
    add("--seeds", type=_seeds, default=range(1000), help="one seed, or FIRST:END (0:1000)")
    add("--jobs", type=_positive, default=1, help="processes to use")
    add("--cases", type=_positive, default=CASES, help=f"inputs for each program ({CASES})")
    add("--optimize", action="store_true", help="put the programs through LLVM's -O3 first")
    add("--priced", action="store_true", help="widen only the loops that gain, as builds do")
    add("--shrink", type=int, default=5, metavar="N", help="shrink the first N failures (5)")
    add("--keep", type=Path, metavar="FOLDER", help="write each failure to a file there")
    add("--print", action="store_true", help="only print the programs")
    return parser


def _fuzz(options: argparse.Namespace) -> int:
    campaign = Campaign(options.subjects, options.cases, options.optimize, not options.priced)
    loops = Counter[tuple[str, bool]]()
    counts, failed = Counter[tuple[str, Status]](), set[int]()
    for outcome in campaign.run(options.seeds, options.jobs):
        counts += outcome.counts
        loops += outcome.loops
        for found in outcome.findings:
            shrinks = found.seed not in failed and len(failed) < options.shrink
            failed.add(found.seed)
            finding = campaign.shrunk(found) if shrinks else found
            print(finding if shrinks else str(finding).partition("\n")[0], flush=True)
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / finding.file_name).write_text(str(finding))
        if sys.stderr.isatty():
            done = counts.total() // len(options.subjects)
            print(f"{done} of {len(options.seeds)} programs", end="\r", file=sys.stderr)
    for subject in options.subjects:
        totals = (f"{counts[subject, s]} {s.lower()}" for s in Status if counts[subject, s])
        widened, seen = loops[subject, True], loops[subject, True] + loops[subject, False]
        share = f"; {widened} of {seen} loops widened" if seen else ""
        print(f"{subject}: {', '.join(totals)}{share}")
    return int(bool(failed))


def _programs(subject: str, seeds: range) -> str:
    if subject in LOOP_SUBJECTS:
        return source_of(list(map(generate_loops, seeds)))
    if subject in C_SUBJECTS:
        return source_for(seeds)
    return "\n".join(str(generate(seed)) for seed in seeds)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if options.print:
        print(_programs(options.subjects[0], options.seeds))
        return 0
    try:
        return _fuzz(options)
    except (LanefitError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
