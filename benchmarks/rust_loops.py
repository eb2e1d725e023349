"""Times the loops of rust_loops/, built by cargo alone and by `lanefit cargo`.

Usage: python benchmarks/rust_loops.py [CPU]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean


def results(launcher: list[str], crate: Path, cpu: str) -> dict[str, tuple[str, int]]:
    command = [*launcher, "cargo", "run", "--release", "--quiet"]
    environment = os.environ | {"RUSTFLAGS": f"-C target-cpu={cpu}"}
    lines = subprocess.check_output(command, cwd=crate, env=environment, text=True).splitlines()
    return {name: (digest, int(time)) for name, digest, time in map(str.split, lines)}


def main() -> None:
    cpu = sys.argv[1] if sys.argv[1:] else "native"
    with tempfile.TemporaryDirectory() as folder:
        crate = shutil.copytree(Path(__file__).with_suffix(""), Path(folder, "crate"))
        alone, ours = (
            results(each, crate, cpu) for each in ([], [sys.executable, "-m", "lanefit"])
        )
    gains = []
    for name, (digest, time) in alone.items():
        if ours[name][0] != digest:
            sys.exit(f"{name} gives other results")
        gains.append(time / ours[name][1])
        print(f"{name:16}{time:8} ns{ours[name][1]:8} ns{gains[-1]:8.2f}x")
    print(f"geometric mean {geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    main()
