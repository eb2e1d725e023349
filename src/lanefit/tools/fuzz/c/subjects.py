"""Builds and runs a batch of C programs, many to a file."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from lanefit.errors import LanefitError
from lanefit.tools.fuzz.c.generate import source_for
from lanefit.tools.fuzz.c.platforms import CLANG, PLATFORMS, Platform, run, run_each
from lanefit.verifier import Status, Verdict

SUBJECTS = {f"cc-{name}": platform for name, platform in PLATFORMS.items()}
_FLAGS = ("-w", "-ffp-contract=off", "-fno-discard-value-names", "-c", "batch.c", "-o", "batch.o")
_DRIVER = ("-O1", "-w", "-fno-strict-aliasing", str(Path(__file__).with_name("driver.c")))
_LEVELS = ("-O2", "-O3", "-O2", "-Os", "-O2", "-O1", "-O2")


def flags_for(subject: str, batch: int) -> list[str]:
    """Batches take the CPUs and the levels of optimization in turn."""
    return [_LEVELS[batch % len(_LEVELS)], *SUBJECTS[subject].cpu_flags(batch)]


def check(subject: str, seeds: range, flags: Sequence[str]) -> Iterator[Verdict]:
    """One verdict for each seed. What clang alone gets wrong too counts against lanefit no less."""
    platform, shown = SUBJECTS[subject], " ".join(flags)
    expected = _expected(seeds)
    found = _outcomes([sys.executable, "-m", "lanefit", "cc", CLANG, *flags], platform, seeds)
    for seed, wanted, outcome in zip(seeds, expected, found, strict=True):
        name = f"seed{seed}"
        if not wanted.isalnum():
            yield Verdict(name, Status.NOT_EXERCISED, f"at -O0 {wanted}")
        elif outcome == wanted:
            yield Verdict(name, Status.SAME, "")
        else:
            (plain,) = _outcomes([CLANG, *flags], platform, range(seed, seed + 1))
            blame = f"with {shown}; clang alone is {'right' if plain == wanted else 'wrong too'}"
            if outcome.isalnum():
                yield Verdict(name, Status.DIFFERS, blame)
            else:
                yield Verdict(name, Status.FAILED, f"{outcome} {blame}")


@cache
def _expected(seeds: range) -> list[str]:
    """The programs mean the same on every machine, so the host's build serves all."""
    return _outcomes([CLANG, "-O0"], SUBJECTS["cc-x86"], seeds)


def _outcomes(compiler: Sequence[str], platform: Platform, seeds: range) -> list[str]:
    """For each program its digest, or a sentence. A batch that does not compile is halved."""
    with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
        Path(folder, "batch.c").write_text(source_for(seeds))
        fault = run([*compiler, *_FLAGS], folder).fault
        if fault and len(seeds) > 1:
            halves = seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]
            return [each for half in halves for each in _outcomes(compiler, platform, half)]
        if fault:
            return [f"it does not compile ({fault})"]
        link = [*platform.linker, *_DRIVER, "batch.o", "-lm", "-o", "batch"]
        if fault := run(link, folder).fault:
            raise LanefitError(f"the programs do not link: {fault}")
        return run_each(platform, folder, len(seeds))
