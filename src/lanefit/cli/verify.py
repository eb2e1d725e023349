"""Runs each function in a reference interpreter and as compiled, on inputs that it makes up.

lanefit verify kernel.ll --target avx2
lanefit verify kernel.ll --against legalized.ll

Exits with 1 if a function differs, or if none could be exercised.
"""

import argparse

from lanefit.cli import common
from lanefit.cli.progress import progress_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser)
    common.add_target(parser)
    common.add_optimize(parser)
    parser.add_argument(
        "--against", metavar="OTHER", help="check that this IR refines IN, instead of compiling IN"
    )
    parser.add_argument(
        "--function", action="append", default=[], metavar="NAME", help="only this; may be repeated"
    )
    parser.add_argument("--cases", type=int, default=24, metavar="N", help="inputs a function (24)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="chooses other inputs")
    parser.add_argument(
        "--no-witness", action="store_true", help="do not also run plain LLVM's build"
    )


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    other = common.read_input(options.against) if options.against else None
    from lanefit.verifier import verify

    with progress_line() as progress:
        report = verify(
            source,
            options.target,
            against=other,
            optimize=options.optimize,
            functions=options.function,
            cases=options.cases,
            seed=options.seed,
            witness=not options.no_witness,
            progress=progress,
            **common.target_settings(options),
        )
    print(report)
    return 0 if report.ok else 1
