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
    common.add_optimize(parser)
    parser.add_argument(
        "-o",
        dest="output",
        metavar="OUT",
        help="if it ends in .html, a page with lane pictures and the IR before and after",
    )


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    from lanefit.llvm.machine import Options
    from lanefit.passes.widen.remarks import Remark
    from lanefit.tools.explain import explain
    from lanefit.tools.explain.loops import LoopReport
    from lanefit.tools.explain.page import write_page
    from lanefit.tools.explain.table import write_table

    remarks: list[Remark] = []
    reports = explain(
        source,
        Options(options.target, optimize=options.optimize, **common.target_settings(options)),
        remarks,
    )
    is_page = (options.output or "").endswith((".html", ".htm"))
    loops = LoopReport()
    for name in dict.fromkeys(each.function for each in remarks):
        loops.add(f"@{name}", (each for each in remarks if each.function == name))
    text = write_page(source.name, reports, loops) if is_page else write_table(reports)
    if remarks and not is_page:
        text = f"{loops!r}\n" + f"\n{text}" * bool(reports)
    common.write_output(options.output, text.encode(errors="replace"))
    return 0
