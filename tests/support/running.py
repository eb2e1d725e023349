"""Running lanefit's command line and the system's tools from tests."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lanefit.targets import registry

ROOT = Path(__file__).parents[2]
KERNELS = sorted((ROOT / "benchmarks" / "kernels").glob("*.ll"))
CASES = ROOT / "tests" / "cases"


def tool(name):
    """The path of a system tool; the test is skipped if it is missing."""
    return shutil.which(name) or pytest.skip(f"missing tool: {name}")


def require_host_runs(target):
    if reason := registry.why_host_cannot_run(registry.named(target)):
        pytest.skip(reason)


def run(*command, stdin=None, cwd=None):
    """Runs a command that must succeed, and returns its output."""
    done = subprocess.run(
        list(map(str, command)), input=stdin, cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stderr}"
    return done.stdout


def lanefit_cli(*arguments, stdin=None, cwd=None):
    command = [sys.executable, "-m", "lanefit", *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, cwd=cwd, capture_output=True, text=True, check=False
    )
