"""Tests that compiled code, or other IR, behaves as the reference interpreter says it may.

    report = verify(ir, "avx2")            # or verify(ir, against=other_ir)
    assert report.ok, report

A `Suite` finds each function's cases and expected results once, for any number of targets:

    suite = Suite(ir, cases=8, seed=1)
    reports = [suite.run(target, witness=False) for target in ("sse2", "avx2", "neon")]
    suite.against(lanefit.scalarize(ir)).verdicts

Each `run` compiles, links and starts the whole module once.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanefit.errors import UsageError
from lanefit.source import IR, Source
from lanefit.verifier.report import Report, Status, Verdict
from lanefit.verifier.suite import CASES, Progress, Suite

__all__ = ["Report", "Status", "Suite", "Verdict", "verify"]


def verify(
    ir: IR | Source,
    target: str | None = None,
    *,
    against: IR | Source | None = None,
    cpu: str = "",
    features: str = "",
    veclib: str = "",
    optimize: bool = False,
    functions: Sequence[str] = (),
    cases: int = CASES,
    seed: int = 0,
    witness: bool = True,
    progress: Progress | None = None,
) -> Report:
    """Checks the named functions, or all, as compiled for a target or as `against` has them."""
    suite = Suite(ir, functions=functions, cases=cases, seed=seed, progress=progress)
    if against is None:
        return suite.run(
            target, cpu=cpu, features=features, veclib=veclib, optimize=optimize, witness=witness
        )
    if target or cpu or features or veclib or optimize:
        raise UsageError("give a target or other IR to check against, not both")
    return suite.against(against)
