"""Times kernels in C, Zig and Rust beside each compiler's own build.

    python benchmarks/frontends.py [--cpu x86-64-v3] [--no-timing]

Every build must give the same bytes as the compiler's own. Figures are speed-ups over that build.
"""

import argparse
import ctypes
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

SOURCES = Path(__file__).parent / "frontends"
LANEFIT = [sys.executable, "-m", "lanefit"]
CLANG = shutil.which("clang-22") or "clang"
BLOCKS, BUFFER_BYTES = 8, 1 << 14  # the data stays in the first-level cache
FLOAT_KERNELS = ("horner", "running_mean", "saturating_cast")
Builds = Iterator[tuple[str, Path]]  # each with its name; the compiler's own comes first


def run(*command: object) -> None:
    environment = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
    subprocess.run(list(map(str, command)), check=True, env=environment)


def compiled(ir: Path) -> Path:
    run(*LANEFIT, "compile", ir, "-o", ir.with_suffix(".fitted.o"))
    return ir.with_suffix(".fitted.o")


def c_builds(cpu: str, folder: Path) -> Builds:
    flags = ["-O3", f"-march={cpu}", "-ffp-contract=off", "-fPIC", "-c", SOURCES / "kernels.c"]
    compilers = {"clang": [CLANG], "lanefit cc": [*LANEFIT, "cc", CLANG], "gcc": ["gcc"]}
    for name, compiler in compilers.items():
        run(*compiler, *flags, "-o", folder / f"{name}.o")
        yield name, folder / f"{name}.o"
    run(CLANG, *flags, "-emit-llvm", "-o", folder / "c.bc")
    yield "lanefit compile", compiled(folder / "c.bc")


def zig_builds(cpu: str, folder: Path) -> Builds:
    flags = ["-OReleaseFast", "-fPIC", "-fstrip", "-mcpu", cpu.replace("-", "_")]
    outputs = [f"-femit-bin={folder / 'zig.o'}", f"-femit-llvm-ir={folder / 'zig.ll'}"]
    run(sys.executable, "-m", "ziglang", "build-obj", SOURCES / "kernels.zig", *flags, *outputs)
    yield "zig", folder / "zig.o"
    yield "lanefit compile", compiled(folder / "zig.ll")


def rust_builds(cpu: str, folder: Path) -> Builds:
    flags = ["--edition=2021", "--crate-type=lib", "-O", "-Cpanic=abort", f"-Ctarget-cpu={cpu}"]
    outputs = f"--emit=obj={folder / 'rust.o'},llvm-bc={folder / 'rust.bc'}"
    run("rustc", SOURCES / "kernels.rs", *flags, "-Ccodegen-units=1", outputs)
    yield "rustc", folder / "rust.o"
    yield "lanefit compile", compiled(folder / "rust.bc")


LANGUAGES: dict[str, tuple[Callable[[str, Path], Builds], str, str]] = {
    "C": (c_builds, "kernels.c", r"(?m)^KERNEL\((\w+)"),
    "Zig": (zig_builds, "kernels.zig", r"export fn (\w+)"),
    "Rust": (rust_builds, "kernels.rs", r"kernel!\((\w+)"),
}


def loaded(code: Path) -> ctypes.CDLL:
    run(CLANG, "-shared", code, "-o", code.with_suffix(".so"))
    return ctypes.CDLL(str(code.with_suffix(".so")), os.RTLD_LAZY)  # Rust's panics stay unbound


def repeater(folder: Path) -> Callable[..., None]:
    """Calls a kernel many times from C, so that Python's cost is not measured."""
    source = folder / "repeat.c"
    source.write_text(
        "void repeat(void (*f)(void *, void *, void *, int), void *out, void *a, void *b,"
        " int blocks, int times) { while (times--) f(out, a, b, blocks); }"
    )
    return loaded(source).repeat


def buffers(kernel: str) -> np.ndarray:
    """The rows `out`, `a` and `b`, on cache lines but not a whole number of pages apart."""
    row, random = BUFFER_BYTES + 1088, np.random.default_rng(0)
    memory = random.integers(256, size=3 * row + 64, dtype=np.uint8)
    rows = memory[-memory.ctypes.data % 64 :][: 3 * row].reshape(3, row)
    if kernel in FLOAT_KERNELS:
        rows.view(np.float32)[:] = random.uniform(-1, 1, (3, row // 4))
    return rows


def measure(
    kernel: str, libraries: dict[str, ctypes.CDLL], repeat: Callable[..., None], rounds: int
) -> dict[str, float]:
    """The least seconds of each build that has the kernel. Builds take turns."""
    rows = buffers(kernel)
    pointers = [ctypes.c_void_p(row.ctypes.data) for row in rows]
    functions = {name: lib[kernel] for name, lib in libraries.items() if hasattr(lib, kernel)}
    results = {}
    for name, function in functions.items():
        rows[0] = 0
        repeat(function, *pointers, BLOCKS, 1)
        results.setdefault(rows[0].tobytes(), name)
    if len(results) > 1:
        sys.exit(f"{kernel}: the results differ between {' and '.join(results.values())}")
    best = dict.fromkeys(functions, float("inf"))
    for _ in range(rounds):
        for name, function in functions.items():
            start = time.perf_counter()
            repeat(function, *pointers, BLOCKS, 2000)
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def report(language: str, cpu: str, rounds: int, folder: Path) -> None:
    builds, source, pattern = LANGUAGES[language]
    libraries = {name: loaded(code) for name, code in builds(cpu, folder)}
    (own, *others), repeat = libraries, repeater(folder)
    kernels = re.findall(pattern, (SOURCES / source).read_text())
    times = {kernel: measure(kernel, libraries, repeat, rounds) for kernel in kernels}
    if not rounds:
        print(f"{language}: {len(kernels)} kernels agree in {', '.join(libraries)}")
        return
    gains = {
        name: {kernel: each[own] / each[name] for kernel, each in times.items() if name in each}
        for name in others
    }
    print(f"\n| {language}, over {own} | {' | '.join(others)} |\n{'|---' * len(libraries)}|")
    for kernel in kernels:
        cells = (f"{each[kernel]:.2f}" if kernel in each else "" for each in gains.values())
        print(f"| {kernel} | {' | '.join(cells)} |")
    means = (f"{statistics.geometric_mean(each.values()):.2f}" for each in gains.values())
    print(f"| geometric mean | {' | '.join(means)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", default="native", help="as for -march")
    parser.add_argument("--language", choices=LANGUAGES, action="append")
    parser.add_argument("--no-timing", action="store_true", help="only compare the results")
    options = parser.parse_args()
    for language in options.language or LANGUAGES:
        with tempfile.TemporaryDirectory() as folder:
            report(language, options.cpu, 0 if options.no_timing else 15, Path(folder))


if __name__ == "__main__":
    main()
