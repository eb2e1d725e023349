"""Shows what became of each loop and each vector, and why.

lanefit explain kernel.c -O3 -march=native -I include
lanefit explain kernel.ll --target avx2
lanefit explain kernel.ll -o kernel.html

The compiler's flags follow a C or C++ source; those after `--` are never taken for lanefit's.
Places in IR are lines of the source if it has debug information, and otherwise lines of the IR.
"""

import argparse

from lanefit.cli import common
from lanefit.errors import UsageError
from lanefit.tools.cc.command import Input


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="IN", help="a C or C++ source, or LLVM IR; - is IR on standard input"
    )
    common.add_target(parser)
    common.add_optimize(parser)
    parser.add_argument(
        "--compiler", default="", metavar="CC", help="for a source; by default the newest clang"
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="OUT",
        help="if it ends in .html, a page with lane pictures and the IR before and after",
    )
    parser.set_defaults(flags=[])


def run(options: argparse.Namespace) -> int:
    is_source = Input(options.input).is_source
    if options.flags and not is_source:
        raise UsageError(f"unrecognized arguments: {' '.join(options.flags)}")
    source = common.read_input(options.input)
    from lanefit.llvm.machine import Options
    from lanefit.passes.widen.remarks import Remark
    from lanefit.tools.demangling import demangle_remarks, demangled
    from lanefit.tools.explain import explain
    from lanefit.tools.explain.loops import LoopReport
    from lanefit.tools.explain.page import write_page
    from lanefit.tools.explain.table import write_table

    settings = {"target": options.target, **common.target_settings(options)}
    remarks: list[Remark] = []
    if is_source:
        from lanefit.tools.explain.sources import explain_source

        reports, remarks = explain_source(options.input, options.compiler, options.flags, settings)
    else:
        reports = explain(source, Options(optimize=options.optimize, **settings), remarks)
    demangle_remarks(remarks)
    by_function: dict[str, list[Remark]] = {}
    for remark in remarks:
        by_function.setdefault(remark.function, []).append(remark)
    plain = demangled([*by_function, *(each.name for each in reports)])
    loops = LoopReport()
    for name, own in by_function.items():
        loops.add(plain.get(name, f"@{name}"), own)
    for report in reports:
        report.demangled = plain.get(report.name, "")
    if (options.output or "").endswith((".html", ".htm")):
        text = write_page(source.name, reports, loops)
    elif remarks:
        text = f"{loops!r}\n" + f"\n{write_table(reports)}" * bool(reports)
    else:
        text = write_table(reports)
    common.write_output(options.output, text.encode(errors="replace"))
    return 0
