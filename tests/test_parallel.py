"""Fitting in several processes gives the bytes that one process gives."""

import os
import sys

import pytest
from running import KERNELS, run

# A new process, because one that has threads does not fork.
SCRIPT = """
import hashlib, os, sys
import lanefit
from lanefit import parallel
from lanefit.llvm import trial

ir, forks = sys.stdin.read(), []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
for parallel._WORTH_FORKING in (1e9, 0):
    parallel._PATIENCE = trial._WORTH_FORKING = parallel._WORTH_FORKING
    for output in (lanefit.legalize(ir, "sse4").encode(), lanefit.compile(ir, "neon")):
        print(hashlib.sha256(output).hexdigest())
print(len(forks))
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="one core")
def test_the_output_does_not_depend_on_the_processes():
    chosen = [each for each in KERNELS if each.name.startswith(("mask", "dynamic-f", "wide-h"))] * 2
    lines = [
        line.replace("@kernel(", f"@kernel{n}(")
        for n, kernel in enumerate(chosen)
        for line in kernel.read_text().splitlines()
        if not line.startswith("declare ")
    ]
    *digests, forks = run(sys.executable, "-c", SCRIPT, stdin="\n".join(lines)).split()
    assert int(forks) >= 6
    assert digests[:2] == digests[2:]
