"""The arguments, input and output that commands share."""

import argparse
import contextlib
import os
import sys
from pathlib import Path

from lanefit.errors import LanefitError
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
    parser.add_argument("--cpu", default="", help="refines the target, as llc's -mcpu")
    parser.add_argument("--features", default="", help="refines the target, as llc's -mattr")
    parser.add_argument(
        "--veclib", default="", metavar="NAME", help="vector math: libmvec or sleef"
    )


def target_settings(options: argparse.Namespace) -> dict[str, str]:
    """The keyword arguments of the API that refine a target."""
    return {"cpu": options.cpu, "features": options.features, "veclib": options.veclib}


def read_input(name: str) -> Source:
    """Also starts the LLVM worker, so that it loads while the compiler is imported."""
    client.start()
    return Source("<stdin>", sys.stdin.buffer.read()) if name == "-" else Source.of(Path(name))


def write_output(name: str | None, data: bytes) -> None:
    """A file is written whole or not at all."""
    if name in (None, "-"):
        sys.stdout.buffer.write(data)
        return
    assert name
    path = Path(os.path.realpath(name))
    draft = path.with_name(f".lanefit-{os.getpid()}")
    try:
        if os.path.exists(name) and not os.path.isfile(name):  # a device or a pipe
            Path(name).write_bytes(data)
            return
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise LanefitError(f"{name}: error: cannot write: {error.strerror}") from None
