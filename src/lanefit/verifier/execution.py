"""Builds many functions into one program, runs their cases, and gives each a verdict."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from lanefit.errors import LanefitError
from lanefit.llvm import host
from lanefit.verifier.cases import Case, Cases
from lanefit.verifier.differences import Difference, counterexample
from lanefit.verifier.harness import harnessed
from lanefit.verifier.jobs import Trial, trials
from lanefit.verifier.programs import ILLEGAL_INSTRUCTION, EmulatorError, LinkError, Reply, Runner
from lanefit.verifier.report import Status, Verdict
from lanefit.verifier.runners import Host
from lanefit.verifier.subject import Subject, time_limit
from lanefit.verifier.trimming import trimmed

Builder = Callable[[str], bytes]  # makes an object file of IR text
_BLOCKS_NAMED = 5
_BYTES_A_SECOND = 5000  # of IR; LLVM usually compiles a hundred times as fast


def judged(cases: Cases, outcomes: Iterable[tuple[Case, Difference | None]]) -> Verdict:
    if not cases.found:
        return Verdict(cases.name, Status.NOT_EXERCISED, cases.obstacle)
    for case, difference in outcomes:
        if difference:
            text = counterexample(cases.function, case, difference)
            return Verdict(cases.name, Status.DIFFERS, text, len(cases.found))
    verdict = Verdict(cases.name, Status.SAME, cases=len(cases.found))
    live = [block for block in cases.function.blocks if block.terminator.op != "unreachable"]
    if missed := [f"%{block.name}" for block in live if block not in cases.blocks]:
        more = f" and {len(missed) - _BLOCKS_NAMED} more" * (len(missed) > _BLOCKS_NAMED)
        verdict.notes.append(f"no input reached {', '.join(missed[:_BLOCKS_NAMED])}{more}")
    return verdict


@dataclass(frozen=True)
class Execution:
    subject: Subject
    runner: Runner
    build: Builder
    seconds: int = 120  # for one build, besides the time that its size calls for

    def verdicts(self, all_cases: Sequence[Cases]) -> list[Verdict]:
        all_cases = list(map(self._unless_unknown, all_cases))
        exercised = [cases for cases in all_cases if cases.found]
        found = iter(self._by_halves(exercised) if exercised else ())
        return [next(found) if cases.found else judged(cases, ()) for cases in all_cases]

    def _unless_unknown(self, cases: Cases) -> Cases:
        """No compiler takes a call of an unknown intrinsic, even one that no input reaches."""
        if unknown := self.subject.unknown_intrinsic(cases.entered):
            return replace(cases, found=[], obstacle=f"it calls the unknown intrinsic {unknown}")
        return cases

    def _by_halves(self, batch: Sequence[Cases]) -> list[Verdict]:
        """A function that cannot be built must not take the others with it."""
        try:
            return self._together(batch)
        except LanefitError as error:
            if middle := len(batch) // 2:
                return self._by_halves(batch[:middle]) + self._by_halves(batch[middle:])
            reason = re.sub(r"^<ir>[:\d]*: error: ", "", str(error)).partition("\n")[0]
            if isinstance(error, EmulatorError):
                return [
                    Verdict(batch[0].name, Status.NOT_EXERCISED, f"the emulator fails: {reason}")
                ]
            if isinstance(error, LinkError):
                return [Verdict(batch[0].name, Status.NOT_EXERCISED, f"it does not link: {reason}")]
            return [Verdict(batch[0].name, Status.FAILED, f"it does not compile: {reason}")]

    def _together(self, batch: Sequence[Cases]) -> list[Verdict]:
        frames = [self.subject.frame(cases.name, cases.found) for cases in batch]
        text = trimmed(self.subject.module, {name for cases in batch for name in cases.entered})
        try:
            with time_limit(self.seconds + len(text) // _BYTES_A_SECOND):
                code = self.build(harnessed(text, frames))
        except LanefitError:
            raise
        except Exception as error:  # a fault in the compiler is a finding like any other
            raise LanefitError(f"internal error: {error!r}") from error
        planned = [
            [trial for case in cases.found for trial in trials(number, frames[number], case)]
            for number, cases in enumerate(batch)
        ]
        with self.runner.program(code) as program:
            replies = iter(program.run([trial.job for own in planned for trial in own]))
        answered = [[(trial, next(replies)) for trial in own] for own in planned]
        return [self._verdict(cases, own) for cases, own in zip(batch, answered, strict=True)]

    def _verdict(self, cases: Cases, answers: Sequence[tuple[Trial, Reply]]) -> Verdict:
        is_illegal = any(reply.death == ILLEGAL_INSTRUCTION for _, reply in answers)
        if is_illegal and isinstance(self.runner, Host):
            definitions = self.subject.interpreter.definitions
            if missing := ", ".join(host.missing_features(cases.name, definitions)):
                reason = f"it needs {missing}, which this machine lacks"
                return Verdict(cases.name, Status.NOT_EXERCISED, reason)
        return judged(cases, ((trial.case, trial.difference(reply)) for trial, reply in answers))
