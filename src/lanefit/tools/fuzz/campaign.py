"""Checks a range of seeds on several subjects, and shrinks what fails."""

from __future__ import annotations

import multiprocessing
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from lanefit.errors import LanefitError
from lanefit.tools.fuzz.c import subjects as c
from lanefit.tools.fuzz.c.generate import source_for
from lanefit.tools.fuzz.c.scalar import running as loops
from lanefit.tools.fuzz.c.scalar.generate import generate as generate_loops
from lanefit.tools.fuzz.c.scalar.program import source_of
from lanefit.tools.fuzz.program import Program
from lanefit.tools.fuzz.shrink import shrink
from lanefit.tools.fuzz.subjects import INTERPRETED, Batch, generator_for
from lanefit.verifier import Status, Verdict

CASES = 7  # so many inputs go through every style of value that the verifier has
_PROGRAMS_A_BATCH = 100
_LOOPS_A_FILE = 25  # few, so that a short run meets every CPU
_FAULTS = (Status.DIFFERS, Status.FAILED)


@dataclass(frozen=True)
class Finding:
    seed: int
    subject: str
    verdict: Verdict
    program: Program | str  # the latter is C

    def __str__(self) -> str:
        """A source file, with what is wrong in a comment."""
        report = f"{self.subject}: {self.verdict}".splitlines()
        comment = "//" if isinstance(self.program, str) else ";"
        return "".join(f"{comment} {line}\n" for line in report) + str(self.program)

    @property
    def file_name(self) -> str:
        suffix = "c" if isinstance(self.program, str) else "ll"
        return f"{Path(self.subject).stem}-{self.seed}.{suffix}"


@dataclass
class Outcome:
    counts: Counter[tuple[str, Status]] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)
    loops: Counter[tuple[str, bool]] = field(default_factory=Counter)  # by whether widened


@dataclass(frozen=True)
class Campaign:
    subjects: Sequence[str]
    cases: int = CASES
    optimize: bool = False
    is_eager: bool = True  # loops are widened whether that pays or not

    def run(self, seeds: range, jobs: int = 1) -> Iterator[Outcome]:
        """The outcome of each batch, in the order of the seeds."""
        starts = range(0, len(seeds), _PROGRAMS_A_BATCH)
        batches = [seeds[start : start + _PROGRAMS_A_BATCH] for start in starts]
        if jobs == 1:
            yield from map(self.check, batches)
            return
        with multiprocessing.get_context("spawn").Pool(jobs) as pool:
            yield from pool.imap(self.check, batches)

    def check(self, seeds: range) -> Outcome:
        outcome = Outcome()
        for subject in (each for each in self.subjects if each in c.SUBJECTS):
            flags = c.flags_for(subject, seeds[0] // _PROGRAMS_A_BATCH)
            for seed, verdict in zip(seeds, c.check(subject, seeds, flags), strict=True):
                outcome.counts[subject, verdict.status] += 1
                if verdict.status in _FAULTS:
                    outcome.findings.append(Finding(seed, subject, verdict, source_for([seed])))
        for subject in (each for each in self.subjects if each in loops.SUBJECTS):
            for _, part in groupby(seeds, lambda seed: seed // _LOOPS_A_FILE):
                self._check_loops(subject, list(part), outcome)
        on_ir = (each for each in self.subjects if each not in c.SUBJECTS | loops.SUBJECTS)
        for generate, subjects in groupby(on_ir, generator_for):
            programs = list(map(generate, seeds))
            batch = self._batch(programs, self.cases)
            for subject in subjects:
                for seed, program, verdict in zip(
                    seeds, programs, batch.check(subject), strict=True
                ):
                    outcome.counts[subject, verdict.status] += 1
                    if verdict.status in _FAULTS:
                        outcome.findings.append(Finding(seed, subject, verdict, program))
        return outcome

    def _check_loops(self, subject: str, seeds: list[int], outcome: Outcome) -> None:
        programs = list(map(generate_loops, seeds))
        flags = loops.flags_for(subject, seeds[0] // _LOOPS_A_FILE)
        results = loops.check(subject, programs, flags, is_eager=self.is_eager)
        for seed, program, result in zip(seeds, programs, results, strict=True):
            outcome.counts[subject, result.verdict.status] += 1
            outcome.loops[subject, True] += result.widened
            outcome.loops[subject, False] += len(result.remarks) - result.widened
            if result.verdict.status in _FAULTS:
                source = source_of([program])
                outcome.findings.append(Finding(seed, subject, result.verdict, source))

    def _batch(self, programs: Sequence[Program], cases: int) -> Batch:
        return Batch({each.name: str(each) for each in programs}, cases, optimize=self.optimize)

    def shrunk(self, finding: Finding) -> Finding:
        """The smallest program found that fails in the same way."""
        if isinstance(finding.program, str):  # a C program is a few lines as it is
            return finding
        smallest = finding
        is_crash = finding.verdict.status is Status.FAILED and finding.subject not in INTERPRETED

        def fails(program: Program) -> bool:
            nonlocal smallest
            batch = self._batch([program], 2 * self.cases)
            if is_crash and batch.compiles(finding.subject):
                return False
            try:
                (verdict,) = batch.check(finding.subject)
            except LanefitError:  # the edit left the program invalid
                return False
            if is_same_fault := verdict.status is finding.verdict.status:
                smallest = Finding(finding.seed, finding.subject, verdict, program)
            return is_same_fault

        shrink(finding.seed, finding.program, fails)
        return smallest
