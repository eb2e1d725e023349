"""Splits vectors into scalars or short vectors. The options are those of LLVM's Scalarizer pass.

lanefit scalarize kernel.ll --min-bits 32 --load-store -o scalar.ll
"""

import argparse

from lanefit.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser)
    parser.add_argument(
        "--min-bits",
        type=int,
        default=0,
        metavar="N",
        help="keep pieces of up to N bits as vectors; by default every lane is a scalar",
    )
    parser.add_argument(
        "--load-store",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="split memory accesses too, masked ones included; off by default",
    )
    parser.add_argument(
        "--variable-insert-extract",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="turn run-time lane indices into compares and selects; on by default",
    )
    parser.add_argument("-o", dest="output", metavar="OUT", help="bitcode if it ends in .bc")


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    from lanefit.tools import scalarize

    cuts = scalarize.cuts_for(options.min_bits, options.load_store, options.variable_insert_extract)
    bitcode = (options.output or "").endswith(".bc")
    common.write_output(options.output, scalarize.write_scalarized(source, cuts, bitcode=bitcode))
    return 0
