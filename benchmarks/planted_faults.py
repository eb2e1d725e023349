"""Plants faults in a copy of the engine, one at a time, and counts those that the tests catch.

python benchmarks/planted_faults.py [WORD]      only the faults whose description has WORD
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
QUICK_SUITE = [
    "tests/passes/test_hazards.py",
    "tests/tools/test_fuzz.py",
    "tests/passes/test_rules.py",
]


class Fault(NamedTuple):
    description: str
    file: str
    right: str
    wrong: str
    likely: str  # the tests to try first, as pytest's -k; it only saves time


FAULTS = [
    Fault("a reduction is padded with the wrong value", "ir/traits.py",
          '"llvm.umin": -1, ', "", "hazards and sse2"),
    Fault("a divisor's padding may trap", "passes/fit/lanewise.py",
          "layout.filled if _may_trap_on_padding(inst) else layout", "layout",
          "hazards and generic"),
    Fault("a masked access keeps its padding lanes on", "passes/fit/masks.py",
          "build.select(real, piece, 0) if PADDING in group else piece", "piece",
          "hazards and sse2"),
    Fault("a sum counts overlapping lanes twice", "passes/fit/reductions.py",
          "if op in traits.IDEMPOTENT and not any(", "if not any(", "hazards and sse2"),
    Fault("a load reads one lane too far", "passes/fit/windows.py",
          "start + len(want) <= high:", "start + len(want) <= high + 1:", "hazards and sse2"),
    Fault("loads are shared across a store", "passes/fit/fitter.py",
          "if traits.may_write(inst):\n            self.memories = {}", "pass", "hazards and sse2"),
    Fault("a lane map is off by one", "passes/fit/movement.py",
          "lanes[place] = _lane_for", "lanes[place - 1] = _lane_for", "hazards and sse2"),
    Fault("a piece claims the whole store's alignment", "ir/build.py",
          "offset(whole.operands[1], at)])\n    part.align = alignment_at(whole.align, at)",
          "offset(whole.operands[1], at)])\n    part.align = whole.align", "hazards and sse2"),
    Fault("slicing drops its overlap test", "passes/slice/straight.py",
          "self._guards += [(load, sink) for load in endangered]", "pass", "hazards and sse2"),
    Fault("a slice loop forgets the lanes that are left", "passes/slice/loop.py",
          "tail.copy_if_any()", "pass", "hazards and sse2"),
    Fault("fused iterations drop their overlap test", "passes/widen/entry.py",
          "tests.append(apart)", "pass", "hazards and sse2"),
    Fault("the scheduler moves a load past a store", "passes/schedule.py",
          "                self._before_write(inst)\n", "", "hazards and sse2"),
    Fault("a load is hoisted over a store in its loop", "passes/loops/hoist.py",
          "always_runs and not (", "always_runs or not (", "hazards and sse2"),
    Fault("a stack home is taken to hold an old value", "passes/layout/homes.py",
          "if self._holds.get(home) is not value:", "if home not in self._holds:",
          "hazards and sse2"),
    Fault("the range of a remainder is one too small", "analysis/ranges.py",
          "divisor[1], 1) - 1", "divisor[1], 2) - 2", "hazards and sse2"),
    Fault("an average is lifted without its rounding", "rules/patterns.py",
          "for each in terms) - constant)", "for each in terms) * 0)", "hazards and sse2"),
    Fault("a pair of byte products may saturate", "passes/lift/dots.py",
          "min(127, 128 - abs(partner))", "min(127, 129 - abs(partner))", "rules and sse4"),
    Fault("a quotient's correction is off by one", "passes/expand/division.py",
          'compare("uge", remainder, y)', 'compare("ugt", remainder, y)', "rules and sse2"),
    Fault("ties round away from even", "passes/expand/small_floats.py",
          "+ (bits >> dropped & 1) >> dropped", "+ 1 >> dropped", "rules and sse2"),
    Fault("big-endian truncation keeps the high half", "passes/fit/widths.py",
          "fitter.data_layout.big_endian", "False", "hazards and big"),
]  # fmt: skip


def first_failure(tree: Path, *selection: str) -> str:
    """The name of the first test that fails, if any."""
    command = [sys.executable, "-m", "pytest", "-xq", "-rf", "--tb=no", *selection]
    environment = {**os.environ, "PYTHONPATH": str(tree / "src")}
    done = subprocess.run(
        command,
        cwd=tree,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode > 1:
        sys.exit(f"pytest did not run the tests:\n{done.stdout}{done.stderr}")
    failed = (line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED"))
    return next(failed, "")


def catcher(tree: Path, fault: Fault) -> str:
    path = tree / "src" / "lanefit" / fault.file
    original = path.read_text()
    path.write_text(original.replace(fault.right, fault.wrong, 1))
    try:
        orders = fault.likely, f"not ({fault.likely})"
        return next(filter(None, (first_failure(tree, "-k", k, *QUICK_SUITE) for k in orders)), "")
    finally:
        path.write_text(original)


def main() -> int:
    faults = [each for each in FAULTS if " ".join(sys.argv[1:]) in each.description]
    for fault in faults:
        if fault.right not in (ROOT / "src" / "lanefit" / fault.file).read_text():
            sys.exit(f"{fault.file} no longer has the place for '{fault.description}'")
    catchers = []
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        for part in ("src", "tests"):
            shutil.copytree(ROOT / part, tree / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", tree)
        for fault in faults:
            test = catcher(tree, fault)
            catchers += [test] if test else []
            print(f"{fault.description}: {test or 'MISSED'}", flush=True)
        if catchers and (test := first_failure(tree, *set(catchers))):
            sys.exit(f"{test} fails without any fault")
    print(f"{len(catchers)} of {len(faults)} faults caught")
    return int(len(catchers) < len(faults))


if __name__ == "__main__":
    sys.exit(main())
