"""Runs clang or zig cc, with lanefit between its optimizer and its code generator.

make CC="lanefit cc clang" CXX="lanefit cc clang++"
cmake -DCMAKE_C_COMPILER=clang "-DCMAKE_C_COMPILER_LAUNCHER=lanefit;cc" ...
lanefit cc zig cc -O2 -march=native -c kernel.c

The compiler's own flags, such as -march, choose the target. Calls that compile nothing pass
straight through.
"""

import argparse

from lanefit.cli import common
from lanefit.tools import cc


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_target(parser)
    parser.add_argument("compiler", metavar="COMPILER", help="clang 14 to 22, or zig")
    parser.add_argument(
        "arguments", metavar="ARGS", nargs=argparse.REMAINDER, help="the compiler's arguments"
    ).required = False


def run(options: argparse.Namespace) -> int:
    settings = {"target": options.target, **common.target_settings(options)}
    return cc.launch([options.compiler, *options.arguments], settings)
