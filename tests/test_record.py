"""No optimization is lost unnoticed: `python benchmarks/record.py --renew` accepts a change."""

import json

import pytest
import record
from running import tool


@pytest.mark.parametrize("target", record.TARGETS)
def test_no_count_has_grown(target):
    tool("qemu-x86_64")
    tool("clang-22")
    if not record.can_count(target):
        pytest.skip(f"this machine cannot run {target}")
    for package in ("ziglang", "wasmtime"):
        pytest.importorskip(package, reason=f"missing tool: {package}")
    recorded = json.loads(record.RECORD.read_text())[target]
    assert record.regressions(recorded, record.counts(target)) == []


def test_growth_and_missing_counts_are_reported():
    recorded, measured = {"a": 100, "b": 100}, {"a": 105, "b": 106, "c": 1}
    assert record.regressions(recorded, measured) == ["b: 100 -> 106", "c: no count -> 1"]
