"""The command line. Each command is a module with `add_arguments` and `run`, imported when used."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from lanefit import __version__
from lanefit.errors import LanefitError, UsageError

COMMANDS = {
    "legalize": "write IR whose vectors all fit the target",
    "compile": "write an object file or assembly",
    "scalarize": "split vectors into scalars or short vectors, as LLVM's Scalarizer does",
    "check": "report bad intrinsic signatures, and vectors that do not fit a target",
    "verify": "test that compiled code behaves as the IR does",
    "compare": "measure lanefit beside plain LLVM: speed, size and spills",
    "explain": "show what became of each vector, and why",
    "cc": "run clang or zig cc, with lanefit between its optimizer and its code generator",
    "targets": "list the targets",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0 is success, 1 a fault in the input or a finding, 2 a wrong call."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="lanefit", description="Fits LLVM vectors of any width to the registers of a machine."
    )
    parser.add_argument("--version", action="version", version=f"lanefit {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if arguments[:1] == [name]:
            module = import_module(f"lanefit.cli.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    options = parser.parse_args(arguments)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except LanefitError as error:
        message = str(error)
        print(message if ": error: " in message else f"lanefit: error: {message}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # the reader has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return status
