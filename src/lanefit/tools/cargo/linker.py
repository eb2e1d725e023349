"""Stands in front of the linker, and gives it machine code for the bitcode that rustc wrote."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

from lanefit.errors import LanefitError
from lanefit.llvm.raw import is_bitcode
from lanefit.tools.cc import compiler
from lanefit.tools.cc.command import expanded

LINKER = "LANEFIT_LINKER"
MESSAGES = "LANEFIT_MESSAGES"


def link(words: Sequence[str]) -> None:
    from lanefit.tools.cargo.crates import machine_code

    arguments = [each for each in expanded(words) if "-plugin-opt" not in each]
    with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
        with open(os.environ[MESSAGES], "a") as messages, redirect_stderr(messages):
            for position, file in enumerate(map(Path, arguments)):
                if file.name.endswith(".rcgu.o") and is_bitcode(content := file.read_bytes()):
                    arguments[position] = os.path.join(folder, file.name)
                    Path(arguments[position]).write_bytes(machine_code(content, file.name))
        compiler.run([os.environ[LINKER]], arguments)


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except compiler.FailedError as failure:
        sys.exit(failure.status)
    except KeyboardInterrupt:
        sys.exit(130)
    except (LanefitError, OSError) as error:
        sys.exit(f"lanefit: error: {error}")


if __name__ == "__main__":
    with reporting_errors():
        link(sys.argv[1:])
