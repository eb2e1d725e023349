"""Measures lanefit's code beside plain LLVM's: speed, size and spills.

    print(compare(ir, "avx2", arguments={"n": 1000}))       # on inputs that are made up
    row = costs(ir, "neon", "kernel", out, a, b, 16)        # on these NumPy arrays and numbers
    row.lanefit.cost, row.llvm.cost, row.unit, row.speedup

Plain LLVM is the better of `llc -O3` and `opt -O3 | llc -O3`, among those that are right.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lanefit.comparison.bench import Bench
from lanefit.comparison.table import Build, Comparison, Row
from lanefit.llvm.machine import Options
from lanefit.source import IR, Source
from lanefit.verifier.suite import Progress

__all__ = ["Build", "Comparison", "Row", "compare", "costs"]


def compare(
    ir: IR | Source,
    target: str | None = None,
    *,
    cpu: str = "",
    features: str = "",
    veclib: str = "",
    optimize: bool = False,
    functions: Sequence[str] = (),
    arguments: Mapping[str, Any] | None = None,
    sizes: Mapping[str, int] | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """`arguments` and `sizes`, in bytes, are keyed by a parameter's name or its place from 0."""
    bench = Bench(
        Source.of(ir), Options(target, cpu, features, veclib, optimize=optimize), progress
    )
    names = bench.names(functions)
    bench.check_keys(names, [*(arguments or ()), *(sizes or ())])
    rows = [bench.row(name, arguments or {}, sizes or {}, with_shapes=True) for name in names]
    return Comparison(f"{target or 'its own target'}, {bench.runner.place}", rows)


def costs(
    ir: IR | Source,
    target: str | None,
    function: str,
    *arguments: Any,
    cpu: str = "",
    features: str = "",
    veclib: str = "",
    optimize: bool = False,
) -> Row:
    """The cost of one call with these arguments; the arrays are left as they are."""
    bench = Bench(Source.of(ir), Options(target, cpu, features, veclib, optimize=optimize))
    given = {str(place): each for place, each in enumerate(arguments)}
    bench.check_keys(bench.names([function]), given)
    return bench.row(function, given, {}, with_shapes=False)
