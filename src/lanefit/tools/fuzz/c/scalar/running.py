"""Builds programs with `lanefit cc`, and has `driver.c` compare them with their `-O0` build."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lanefit.errors import LanefitError
from lanefit.tools.fuzz.c.platforms import (
    CLANG,
    OTHER_PLATFORMS,
    PLATFORMS,
    Platform,
    run,
    run_each,
)
from lanefit.tools.fuzz.c.scalar.program import Program, source_of
from lanefit.verifier import Status, Verdict

SUBJECTS = {f"loops-{name}": each for name, each in (PLATFORMS | OTHER_PLATFORMS).items()}
_COMMON = ("-Wno-everything", "-ffp-contract=off", "-c", "batch.c")
_REMARKS = ("-Rpass=lanefit", "-Rpass-missed=lanefit")
_TRACED = ("-O0", "-fsanitize-coverage=func,trace-pc,trace-loads,trace-stores")
_DRIVER = Path(__file__).with_name("driver.c")
_VARIANTS = ("-O3", "-O2", "-O3 -g", "-O2 -fwrapv", "-O3", "-O2 -fno-strict-aliasing", "-O2 -g")


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    remarks: Sequence[str] = ()  # one for each innermost loop

    @property
    def widened(self) -> int:
        return sum(each.startswith("loop widened") for each in self.remarks)


def flags_for(subject: str, batch: int) -> list[str]:
    """Batches take the CPUs and the options in turn."""
    return [*_VARIANTS[batch % len(_VARIANTS)].split(), *SUBJECTS[subject].cpu_flags(batch)]


def check(
    subject: str, programs: Sequence[Program], flags: Sequence[str], *, is_eager: bool = True
) -> list[Result]:
    """With `is_eager`, each loop that can be widened is, whether that pays or not."""
    platform = SUBJECTS[subject]
    switch = {"LANEFIT_WIDEN_ALL": "1" * is_eager, "LANEFIT_CHECK_IR": "1"}
    compiler = [sys.executable, "-m", "lanefit", "cc", CLANG, *flags, *_REMARKS]
    results = []
    for program, (outcome, remarks) in zip(
        programs, _outcomes(compiler, switch, platform, programs), strict=True
    ):
        if outcome == "same":
            verdict = Verdict(program.name, Status.SAME, "")
        elif outcome.startswith("undefined"):
            verdict = Verdict(program.name, Status.NOT_EXERCISED, outcome)
        else:
            ((plain, _),) = _outcomes([CLANG, *flags], {}, platform, [program])
            blame = f"clang alone is {'right' if plain == 'same' else 'wrong too'}"
            status = Status.FAILED if outcome.startswith("it ") else Status.DIFFERS
            verdict = Verdict(program.name, status, f"{outcome}; {' '.join(flags)}; {blame}")
        results.append(Result(verdict, remarks))
    return results


def _outcomes(
    compiler: Sequence[str], switch: dict[str, str], platform: Platform, programs: Sequence[Program]
) -> list[tuple[str, list[str]]]:
    """What the driver says of each, and its remarks. A batch that does not compile is halved."""
    with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
        Path(folder, "batch.c").write_text(source_of(programs))
        built = run([*compiler, *_COMMON, "-o", "batch.o"], folder, {**os.environ, **switch})
        if built.fault and len(programs) == 1:
            return [(f"it does not compile ({built.fault})", [])]
        if built.fault:
            halves = programs[: len(programs) // 2], programs[len(programs) // 2 :]
            return [each for half in halves for each in _outcomes(compiler, switch, platform, half)]
        reference = [CLANG, *platform.cpu_flags(0), *_TRACED, "-Dprograms=references", *_COMMON]
        link = [*platform.linker, "-O1", "-w", str(_DRIVER), "batch.o", "reference.o", "-lm"]
        for command in ([*reference, "-o", "reference.o"], [*link, "-o", "batch"]):
            if fault := run(command, folder).fault:
                raise LanefitError(f"the programs do not link: {fault}")
        remarks = (
            re.findall(rf"(?m)^{each.name}:\d+:\d+: remark: (.*) \[", built.messages)
            for each in programs
        )
        return list(zip(run_each(platform, folder, len(programs)), remarks, strict=True))
