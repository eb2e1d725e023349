"""`lanefit cargo`: cargo calls lanefit as its wrapper of rustc, and rustc calls it as its linker.

With `-C linker-plugin-lto`, rustc's object for a crate is bitcode from before the vectorizer, with
the generic functions that the crate instantiates. lanefit puts machine code in its place.
"""

import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lanefit.children import stopping_cleanly
from lanefit.tools.cc import compiler

INNER_WRAPPER = "LANEFIT_RUSTC_WRAPPER"
REMARKS = "LANEFIT_REMARKS"


def launch(words: Sequence[str], *, remarks: bool = False) -> int:
    """Returns cargo's exit code."""
    with stopping_cleanly(), tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
        for role in ("rustc", "linker"):
            script = Path(folder, f"lanefit-{role}")
            command = shlex.join([sys.executable, "-P", "-m", f"{__name__}.{role}"])
            script.write_text(f'#!/bin/sh\nLANEFIT_SCRIPTS="${{0%/*}}" exec {command} "$@"\n')
            script.chmod(0o755)
        os.environ.setdefault(INNER_WRAPPER, os.environ.get("RUSTC_WRAPPER", ""))
        os.environ["RUSTC_WRAPPER"] = os.path.join(folder, "lanefit-rustc")
        os.environ[REMARKS] = "1" if remarks else ""
        return status_of(["cargo", *words])


def status_of(words: Sequence[str]) -> int:
    try:
        compiler.run(words[:1], words[1:], response_files=False)
    except compiler.FailedError as failure:
        return failure.status
    return 0
