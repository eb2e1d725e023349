"""Builds and runs a batch of C programs, many to a file."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lanefit.errors import LanefitError
from lanefit.llvm import client
from lanefit.tools.fuzz.c.generate import source_for
from lanefit.verifier import Status, Verdict

_CLANG = "clang-22"
_FLAGS = ("-w", "-ffp-contract=off", "-fno-discard-value-names", "-c", "batch.c", "-o", "batch.o")
_ZIG = (sys.executable, "-m", "ziglang", "cc")
_DRIVER = ("-O1", "-w", "-fno-strict-aliasing", str(Path(__file__).with_name("driver.c")))
_SECONDS_TO_BUILD, _SECONDS_TO_RUN = 900, 60
# All that compilers use of their own accord and some x86 hosts lack.
_X86_EXTENSIONS = tuple(
    "sse4.2 sse4a avx avx2 bmi2 gfni avxvnni avx512bw avx512vnni avx512vbmi2 avx512fp16".split()
)


@dataclass(frozen=True)
class _Platform:
    flags: str  # with a place for the CPU
    cpus: str
    linker: Sequence[str] = (_CLANG,)
    emulator: Sequence[str] = ()


SUBJECTS = {
    "cc-x86": _Platform(
        "-march={}",
        "haswell x86-64 skylake-avx512 nehalem znver3 icelake-server sandybridge znver4 alderlake"
        " x86-64-v4 core2 sapphirerapids",
    ),
    "cc-aarch64": _Platform(
        "--target=aarch64-linux-musl -mcpu={}",
        "neoverse-n1 apple-m1 cortex-a53 neoverse-v2 cortex-a72 cortex-a78 neoverse-v1 cortex-x2",
        (*_ZIG, "-target", "aarch64-linux-musl"),
        ("qemu-aarch64", "-cpu", "max"),
    ),
    "cc-hexagon": _Platform(
        "--target=hexagon-unknown-linux-musl -mhvx -mhvx-length=128b -G0 -mcpu={}",
        "hexagonv66 hexagonv67",
        (*_ZIG, "-target", "hexagon-linux-musl", "-mcpu=hexagonv66"),
        ("qemu-hexagon", "-cpu", "v67"),
    ),
}
_LEVELS = ("-O2", "-O3", "-O2", "-Os", "-O2", "-O1", "-O2")


def flags_for(subject: str, batch: int) -> list[str]:
    """Batches take the CPUs and the levels of optimization in turn."""
    cpus = SUBJECTS[subject].cpus.split()
    if subject == "cc-x86":
        own = client.implied_features(*client.host(), _X86_EXTENSIONS)
        triple = client.host()[0]
        cpus = [
            cpu for cpu in cpus if client.implied_features(triple, cpu, "", _X86_EXTENSIONS) <= own
        ]
    flags = SUBJECTS[subject].flags.format(cpus[batch % len(cpus)])
    return [_LEVELS[batch % len(_LEVELS)], *flags.split()]


def check(subject: str, seeds: range, flags: Sequence[str]) -> Iterator[Verdict]:
    """One verdict for each seed. What clang alone gets wrong too counts against lanefit no less."""
    platform, shown = SUBJECTS[subject], " ".join(flags)
    expected = _expected(seeds)
    found = _outcomes([sys.executable, "-m", "lanefit", "cc", _CLANG, *flags], platform, seeds)
    for seed, wanted, outcome in zip(seeds, expected, found, strict=True):
        name = f"seed{seed}"
        if not wanted.isalnum():
            yield Verdict(name, Status.NOT_EXERCISED, f"at -O0 {wanted}")
        elif outcome == wanted:
            yield Verdict(name, Status.SAME, "")
        else:
            (plain,) = _outcomes([_CLANG, *flags], platform, range(seed, seed + 1))
            blame = f"with {shown}; clang alone is {'right' if plain == wanted else 'wrong too'}"
            if outcome.isalnum():
                yield Verdict(name, Status.DIFFERS, blame)
            else:
                yield Verdict(name, Status.FAILED, f"{outcome} {blame}")


@cache
def _expected(seeds: range) -> list[str]:
    """The programs mean the same on every machine, so the host's build serves all."""
    return _outcomes([_CLANG, "-O0"], SUBJECTS["cc-x86"], seeds)


def _outcomes(compiler: Sequence[str], platform: _Platform, seeds: range) -> list[str]:
    """For each program its digest, or a sentence. A batch that does not compile is halved."""
    with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
        Path(folder, "batch.c").write_text(source_for(seeds))
        _, fault = _run([*compiler, *_FLAGS], folder, _SECONDS_TO_BUILD)
        if fault and len(seeds) > 1:
            halves = seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]
            return [each for half in halves for each in _outcomes(compiler, platform, half)]
        if fault:
            return [f"it does not compile ({fault})"]
        link = [*platform.linker, *_DRIVER, "batch.o", "-lm", "-o", "batch"]
        if fault := _run(link, folder, _SECONDS_TO_BUILD)[1]:
            raise LanefitError(f"the programs do not link: {fault}")
        outcomes: list[str] = []
        while len(outcomes) < len(seeds):
            command = [*platform.emulator, "./batch", str(len(outcomes))]
            output, fault = _run(command, folder, _SECONDS_TO_RUN)
            outcomes += [line.split()[1] for line in output.splitlines()]
            outcomes += [f"it stops ({fault})"] * bool(fault)
        return outcomes


def _run(command: Sequence[str], folder: str, seconds: int) -> tuple[str, str]:
    """The output, and what went wrong if anything did."""
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired as error:
        return (error.stdout or b"").decode(), f"no end in {seconds} seconds"
    complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0][:300]
    return done.stdout.decode(), complaint or f"status {done.returncode}" if done.returncode else ""
