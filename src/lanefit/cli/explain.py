"""Shows each vector's pieces, the slices and idioms, and what went lane by lane and why.

lanefit explain kernel.ll --target avx2
lanefit explain kernel.ll -o kernel.html

Places are lines of the source if the IR has debug information, and otherwise lines of the IR.
"""

import argparse

from lanefit.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser)
    common.add_target(parser)
    parser.add_argument(
        "-o",
        dest="output",
        metavar="OUT",
        help="if it ends in .html, a page with lane pictures and the IR before and after",
    )


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    from lanefit.llvm.machine import Options
    from lanefit.tools.explain import explain
    from lanefit.tools.explain.page import write_page
    from lanefit.tools.explain.table import write_table

    reports = explain(source, Options(options.target, **common.target_settings(options)))
    is_page = (options.output or "").endswith((".html", ".htm"))
    text = write_page(source.name, reports) if is_page else write_table(reports)
    common.write_output(options.output, text.encode(errors="replace"))
    return 0
