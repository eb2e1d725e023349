"""The arguments, input and output that commands share."""

import argparse
import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from lanefit.errors import Diagnostic, InputError
from lanefit.llvm import client
from lanefit.source import Source


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="IN", help="LLVM IR as text or bitcode; - is standard input"
    )


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        metavar="T",
        help="see `lanefit targets`; by default each function's own features, or native",
    )
    add_refinements(parser)
    parser.add_argument(
        "--veclib", default="", metavar="NAME", help="vector math: builtin, libmvec or sleef"
    )


def add_optimize(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--optimize", action="store_true", help="run LLVM's -O3 first, and widen scalar loops in it"
    )


def add_refinements(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", default="", help="refines the target, as llc's -mcpu")
    parser.add_argument("--features", default="", help="refines the target, as llc's -mattr")


def add_printing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--print-after",
        default="",
        metavar="STEP",
        help="list each function on standard error after this step of the pipeline, or after all",
    )


def target_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of the API that refine a target."""
    return {"cpu": options.cpu, "features": options.features, "veclib": options.veclib}


def read_input(name: str) -> Source:
    """Also starts the LLVM worker, so that it loads while the compiler is imported."""
    client.start()
    if name != "-":
        return Source.of(Path(name))
    if sys.stdin is None:
        raise InputError([Diagnostic("<stdin>", "it is closed")])
    return Source("<stdin>", sys.stdin.buffer.read())


def write_output(name: str | None, data: bytes) -> None:
    """A file is written whole or not at all."""
    if name in (None, "-"):
        if sys.stdout is None:
            raise InputError([Diagnostic("<stdout>", "it is closed")])
        unsent = memoryview(data)
        while unsent:  # under `python -u` one write may take only a part
            unsent = unsent[sys.stdout.buffer.write(unsent) :]
        return
    assert name
    path = Path(os.path.realpath(name))
    draft = path.parent / f".lanefit-{os.urandom(6).hex()}"
    try:
        if os.path.exists(name) and not os.path.isfile(name):  # a device or a pipe
            Path(name).write_bytes(data)
            return
        if path.exists():
            path.open("ab").close()  # a rename would replace even a file that is read-only
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        raise InputError([Diagnostic(name, f"cannot write: {error.strerror}")]) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
