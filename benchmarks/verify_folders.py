"""Runs `lanefit verify` on every .ll file under some folders, and counts the verdicts.

python benchmarks/verify_folders.py benchmarks/kernels tests/cases [--target avx2]

Without a target, each file is fitted to its own triple and features. A file for a CPU other than
this one is skipped, unless --foreign is given.
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

from lanefit import LanefitError
from lanefit.llvm import client
from lanefit.source import Source
from lanefit.targets import registry
from lanefit.verifier import Status, verify


def is_for_this_cpu(path: Path) -> bool:
    triple = re.search(r'(?m)^\s*target triple\s*=\s*"(.+?)"', path.read_text(errors="replace"))
    return not triple or registry.same_architecture(triple[1], client.host()[0])


def without_foreign_cpu(path: Path) -> Source:
    """Some files have no triple, but name another architecture's CPU in their attributes."""
    data = path.read_bytes()
    try:
        for cpu in set(re.findall(rb'"target-cpu"="([\w.-]+)"', data)):
            client.check_machine(client.host()[0], cpu.decode(), "")
    except LanefitError:
        data = re.sub(rb'"target-(?:cpu|features)"="[^"]*"', b'"for-this-cpu"', data)
    return Source(str(path), data)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--target")
    parser.add_argument("--cases", type=int, default=24)
    parser.add_argument("--foreign", action="store_true", help="also files for other machines")
    parser.add_argument("--no-witness", action="store_true", help="do not run plain LLVM's build")
    parser.add_argument("--verbose", action="store_true", help="print each reason and note")
    options = parser.parse_args()
    findings = 0
    for folder in options.folders:
        files, functions = Counter[str](), Counter[str]()
        for path in sorted(folder.rglob("*.ll")):
            if not (options.foreign or is_for_this_cpu(path)):
                files["for another machine"] += 1
                continue
            try:
                report = verify(
                    without_foreign_cpu(path) if is_for_this_cpu(path) else path,
                    options.target,
                    cases=options.cases,
                    witness=not options.no_witness,
                )
            except LanefitError as error:
                files["refused"] += 1
                print(error, flush=True)
                continue
            files["run"] += 1
            findings += len(report.findings)
            for verdict in report.verdicts:
                functions[verdict.status] += 1
                remarkable = verdict.status is not Status.SAME or verdict.notes
                if verdict in report.findings or (options.verbose and remarkable):
                    print(f"{path}: {verdict}", flush=True)
        for noun, counts in (("files", files), ("functions", functions)):
            print(f"{folder}: {noun}:", ", ".join(f"{n} {kind}" for kind, n in counts.items()))
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
