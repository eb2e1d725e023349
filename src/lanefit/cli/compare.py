"""Measures lanefit beside plain LLVM: speed, size and spills. Inputs are made up unless set.

lanefit compare kernel.ll --target avx2
lanefit compare kernel.ll --function blur --arg n=1000 --size out=4096

Speed is time on this machine and in wasmtime, instructions on neon, and packets on hvx.
Exits with 1 if lanefit's results are wrong, or if nothing could be measured.
"""

import argparse
from importlib import import_module

from lanefit.cli import common
from lanefit.cli.progress import progress_line
from lanefit.source import Source


def _number(text: str) -> float:
    try:
        return int(text, 0)
    except ValueError:
        return float(text)


def _argument(text: str) -> tuple[str, float | list[float]]:
    name, _, value = text.partition("=")
    try:
        return name, list(map(_number, value.split(","))) if "," in value else _number(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=NUMBER") from None


def _size(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if not value.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=BYTES")
    return name, int(value)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser)
    common.add_target(parser)
    common.add_optimize(parser)
    parser.add_argument(
        "--function", action="append", default=[], metavar="NAME", help="only this; may be repeated"
    )
    parser.add_argument(
        "--arg",
        action="append",
        default=[],
        type=_argument,
        metavar="NAME=NUMBER",
        help="sets a parameter, by name or by place from 0; commas separate a vector's lanes",
    )
    parser.add_argument(
        "--size",
        action="append",
        default=[],
        type=_size,
        metavar="NAME=BYTES",
        help="sets the size of the buffer behind a pointer",
    )
    parser.add_argument(
        "--regalloc",
        choices=("llvm", "lanefit"),
        default="llvm",
        help="whose register allocator to use on AMDGPU",
    )


def _gpu_report(source: Source, options: argparse.Namespace) -> str | None:
    """Nothing here runs a GPU's code, so registers and spills are compared instead."""
    from lanefit.llvm.machine import Options
    from lanefit.verifier.subject import read, settled_target

    settings = Options(
        options.target,
        regalloc=options.regalloc,
        optimize=options.optimize,
        **common.target_settings(options),
    )
    if settled_target(source, read(source), settings).family != "amdgpu":
        return None
    with source.reporting():
        return str(import_module("lanefit.comparison.amdgpu").compare(source, settings))


def run(options: argparse.Namespace) -> int:
    source = common.read_input(options.input)
    from lanefit.comparison import compare

    if (report := _gpu_report(source, options)) is not None:
        print(report.rstrip("\n"))
        return 0
    with progress_line() as progress:
        comparison = compare(
            source,
            options.target,
            cpu=options.cpu,
            features=options.features,
            veclib=options.veclib,
            optimize=options.optimize,
            functions=options.function,
            arguments=dict(options.arg),
            sizes=dict(options.size),
            progress=progress,
        )
    print(comparison)
    return 0 if comparison.ok else 1
