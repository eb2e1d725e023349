"""The command line. Each command is a module with `add_arguments` and `run`, imported when used."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from lanefit import __version__
from lanefit.errors import PLEASE_REPORT, LanefitError, UsageError

if TYPE_CHECKING:
    import argparse

COMMANDS = {
    "legalize": "write IR whose vectors all fit the target",
    "compile": "write an object file or assembly",
    "scalarize": "split vectors into scalars or short vectors, as LLVM's Scalarizer does",
    "check": "report bad intrinsic signatures, and vectors that do not fit a target",
    "verify": "test that compiled code behaves as the IR does",
    "compare": "measure lanefit beside plain LLVM: speed, size and spills",
    "explain": "show what became of each loop and vector, and why",
    "cc": "run clang or zig cc, with lanefit between its optimizer and its code generator",
    "cargo": "run cargo, with lanefit between rustc's optimizer and the code generator",
    "targets": "list the targets",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0 is success, 1 a fault in the input or a finding, 2 a wrong call."""
    if arguments is None:  # the process is ours, and its modules are no garbage, even at exit
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a name
            sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _with_attached_features(list(sys.argv[1:] if arguments is None else arguments))
    try:
        status = _run(arguments)
        print(end="", flush=True)  # unlike sys.stdout.flush(), harmless if there is no such stream
    except LanefitError as error:
        _complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        _complain("out of memory")
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # else the reader has what it wanted
            _complain(str(error))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would fail again
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        _complain(_describe_bug(error))
    else:
        return status
    return 1


def _run(arguments: list[str]) -> int:
    match arguments:
        case ["cc", compiler, *_] if not compiler.startswith("-"):
            # A build makes this call for every source, and it has no option for argparse to read.
            from lanefit.tools import cc

            return cc.launch(arguments[1:], {})
        case ["explain", *_]:  # what it does not know is for the compiler
            end = [*arguments, "--"].index("--")
            options, flags = _parser(arguments).parse_known_args(arguments[:end])
            options.flags = flags + arguments[end + 1 :]
        case _:
            options = _parser(arguments).parse_args(arguments)
    return int(options.run(options))


def _parser(arguments: list[str]) -> argparse.ArgumentParser:
    import argparse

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
            command.set_defaults(run=module.run, words=arguments)
            module.add_arguments(command)
    return parser


def _with_attached_features(arguments: list[str]) -> list[str]:
    """argparse would take the value of `--features -avx2` for an option."""
    if arguments[:1] not in (["cc"], ["cargo"]) and "--features" in arguments[:-1]:
        at = arguments.index("--features")
        if not arguments[at + 1].startswith("--"):
            return [*arguments[:at], f"--features={arguments[at + 1]}", *arguments[at + 2 :]]
    return arguments


def _complain(message: str) -> None:
    print(message if ": error: " in message else f"lanefit: error: {message}", file=sys.stderr)


def _describe_bug(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(frame.filename.split(os.sep)[-2:])
    cause = traceback.format_exception_only(error)[-1].strip().partition("\n")[0][:300]
    return f"internal error at {place}:{frame.lineno} ({cause}); {PLEASE_REPORT}"
