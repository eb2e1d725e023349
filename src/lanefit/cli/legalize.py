"""Writes IR in which every vector fits the target, for any LLVM 22 tool to take further.

lanefit legalize kernel.ll --target avx2 -o fitted.ll
"""

import argparse

from lanefit.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser)
    common.add_target(parser)
    common.add_optimize(parser)
    common.add_printing(parser)
    parser.add_argument("-o", dest="output", metavar="OUT", help="bitcode if it ends in .bc")


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    from lanefit import api
    from lanefit.llvm.machine import Options

    settings = Options(options.target, optimize=options.optimize, **common.target_settings(options))
    bitcode = (options.output or "").endswith(".bc")
    fitted = api.write_legalized(source, settings, bitcode=bitcode, print_after=options.print_after)
    common.write_output(options.output, fitted)
    return 0
