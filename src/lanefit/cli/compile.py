"""Fits the vectors and generates code.

lanefit compile kernel.ll --target native -o kernel.o
"""

import argparse

from lanefit.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser)
    common.add_target(parser)
    common.add_optimize(parser)
    common.add_printing(parser)
    parser.add_argument(
        "-o", dest="output", metavar="OUT", required=True, help="assembly if it ends in .s or is -"
    )
    parser.add_argument(
        "--regalloc",
        choices=("llvm", "lanefit"),
        default="llvm",
        help="whose register allocator to use on AMDGPU",
    )


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    from lanefit import api

    assembly = options.output.endswith(".s") or options.output == "-"
    code = api.compile(
        source,
        options.target,
        assembly=assembly,
        regalloc=options.regalloc,
        print_after=options.print_after,
        optimize=options.optimize,
        **common.target_settings(options),
    )
    common.write_output(options.output, code)
    return 0
