"""Reports every bad declaration or call of an intrinsic, and whatever else LLVM would refuse.
With a target, also each vector that does not fit it.

lanefit check kernel.ll --target neon
"""

import argparse
import sys

from lanefit.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser)
    parser.add_argument("--target", metavar="T", help="see `lanefit targets`")
    common.add_refinements(parser)


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    from lanefit.tools.check import check

    found = check(source, options.target, cpu=options.cpu, features=options.features, notes=True)
    for diagnostic in found:
        print(diagnostic, file=sys.stderr)
    return int(any(each.severity == "error" for each in found))
