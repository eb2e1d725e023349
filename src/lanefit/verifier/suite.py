"""Finds each function's cases once, and runs them wherever it is asked to."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from lanefit import api
from lanefit.backend.machine import Options
from lanefit.errors import LanefitError, UsageError
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.types import StructType, Type
from lanefit.reference import Interpreter, Unsupported
from lanefit.reference.steps import Meaning
from lanefit.source import IR, Source
from lanefit.verifier.cases import Cases, Search
from lanefit.verifier.differences import counterexample
from lanefit.verifier.harness import harnessed
from lanefit.verifier.jobs import trials
from lanefit.verifier.replay import replay
from lanefit.verifier.report import Report, Status, Verdict
from lanefit.verifier.runners import ILLEGAL_INSTRUCTION, LinkError, Runner
from lanefit.verifier.subject import Subject, choose_runner, read

CASES = 24
WIDEST_WITNESSED = 4096  # plain LLVM can take minutes over more lanes than this
Progress = Callable[[str], None]
Builder = Callable[[str], bytes]


class Suite:
    def __init__(
        self,
        ir: IR | Source,
        *,
        functions: Sequence[str] = (),
        cases: int = CASES,
        seed: int = 0,
        externals: Mapping[str, Meaning] | None = None,
        progress: Progress | None = None,
    ) -> None:
        """`externals` are for the interpreter alone, and so only of use to `against`."""
        if cases < 1:
            raise UsageError("the number of cases must be at least 1")
        self._source = Source.of(ir)
        self._original = read(self._source)
        self._functions = [functions] if isinstance(functions, str) else functions
        self._wanted, self._seed, self._externals = cases, seed, externals
        self._progress = progress or (lambda text: None)
        self._subjects: dict[str, Subject] = {}
        self._found: dict[str, list[Cases]] = {}

    def _subject(self, triple: str) -> Subject:
        if triple not in self._subjects:
            with self._source.reporting():
                self._subjects[triple] = Subject(self._original, triple, self._externals)
        return self._subjects[triple]

    def _cases(self, subject: Subject) -> list[Cases]:
        """Cases found under another data layout serve, if all that they used is laid out alike."""
        names, all_cases = subject.names(self._functions), []
        for place, name in enumerate(names):
            known = self._found.setdefault(name, [])
            cases = next((c for c in known if _serves(c, subject.module.data_layout)), None)
            if cases is None:

                def on_case(
                    count: int, heading: str = f"@{name} ({place + 1} of {len(names)})"
                ) -> None:
                    self._progress(f"{heading}: {count} of {self._wanted} inputs")

                cases = Search(subject.interpreter, name, self._seed).run(self._wanted, on_case)
                known.append(cases)
            all_cases.append(cases)
        return all_cases

    def run(
        self,
        target: str | None = None,
        *,
        cpu: str = "",
        features: str = "",
        veclib: str = "",
        witness: bool = True,
        build: Builder | None = None,
    ) -> Report:
        """Compiles for a target and runs that. Where nothing can, the fitted IR is interpreted.

        `build` makes an object file of IR text, in place of `lanefit.compile`.
        """
        options = Options(target, cpu, features, veclib)
        runner = choose_runner(self._source, self._original, options)
        if runner is None:
            fitted = api.legalize(self._source, target, cpu=cpu, features=features, veclib=veclib)
            title = f"{target or self._original.triple}, fitted IR in the interpreter only"
            return replace(self.against(fitted), subject=title)
        subject = self._subject(runner.triple)
        all_cases = self._cases(subject)
        self._progress("compiling and running")
        verdicts = self._tested(
            subject, all_cases, runner, build or (lambda t: subject.by_lanefit(t, options))
        )
        if witness:
            self._progress("compiling and running plain LLVM's build")
            self._witness(subject, all_cases, runner, options, verdicts)
        return Report(f"{target or 'its own target'}, {runner.place}", verdicts)

    def _tested(
        self, subject: Subject, all_cases: Sequence[Cases], runner: Runner, build: Builder
    ) -> list[Verdict]:
        exercised = [cases for cases in all_cases if cases.found]
        verdicts = iter(self._batch(subject, exercised, runner, build) if exercised else ())
        return [next(verdicts) if cases.found else _unexercised(cases) for cases in all_cases]

    def _batch(
        self, subject: Subject, batch: Sequence[Cases], runner: Runner, build: Builder
    ) -> list[Verdict]:
        """One program for all the functions; if it cannot be built, one for each half."""
        frames = [subject.frame(cases.name, cases.found) for cases in batch]
        planned = [
            [trial for case in cases.found for trial in trials(number, frame, case)]
            for number, (cases, frame) in enumerate(zip(batch, frames, strict=True))
        ]
        kept = {name for cases in batch for name in cases.entered}
        try:
            with runner.program(_built(build, harnessed(subject.module, frames, kept))) as program:
                replies = iter(program.run([trial.job for each in planned for trial in each]))
        except LanefitError as error:
            if len(batch) > 1:
                halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
                return [v for half in halves for v in self._batch(subject, half, runner, build)]
            if isinstance(error, LinkError):
                return [Verdict(batch[0].name, Status.NOT_EXERCISED, f"it does not link: {error}")]
            reason = re.sub(r"^<ir>[:\d]*: error: ", "", str(error))
            return [Verdict(batch[0].name, Status.FAILED, f"it does not compile: {reason}")]
        verdicts = []
        for cases, own in zip(batch, planned, strict=True):
            answered = [(trial, next(replies)) for trial in own]
            wrong = (
                counterexample(cases.function, trial.case, difference)
                for trial, reply in answered
                if (difference := trial.difference(reply))
            )
            verdicts.append(_verdict(cases, next(wrong, "")))
        return verdicts

    def _witness(
        self,
        subject: Subject,
        all_cases: Sequence[Cases],
        runner: Runner,
        options: Options,
        verdicts: Sequence[Verdict],
    ) -> None:
        """The reference shares lanefit's reader, so plain LLVM is asked too."""
        asked = []
        for cases, verdict in zip(all_cases, verdicts, strict=True):
            widths = (i.type.count for block in cases.blocks for i in block.instructions)
            if max(widths, default=0) > WIDEST_WITNESSED:
                verdict.notes.append("its vectors are too wide to ask plain LLVM as well")
            elif verdict.status is not Status.NOT_EXERCISED:
                asked.append((cases, verdict))
        batch = [cases for cases, _ in asked]
        theirs = self._tested(subject, batch, runner, lambda t: subject.by_llvm(t, options, 0))
        for (_, verdict), llvm in zip(asked, theirs, strict=True):
            _weigh(verdict, llvm)

    def against(self, other: IR | Source) -> Report:
        """Whether each function of `other` refines the one of the same name."""
        source = Source.of(other)
        theirs = read(source, self._original.triple)
        subject = self._subject(
            "" if self._original.triple or self._original.data_layout_text else theirs.triple
        )
        interpreter = Interpreter(theirs, concrete=True, externals=self._externals)
        all_cases = self._cases(subject)
        verdicts, uninterpreted = {}, []
        for cases in all_cases:
            self._progress(f"@{cases.name} in {source.name}")
            try:
                verdicts[cases.name] = _replayed(interpreter, cases)
            except Unsupported as fault:
                reason = f"in {source.name}, the reference cannot interpret {fault}"
                verdicts[cases.name] = Verdict(cases.name, Status.NOT_EXERCISED, reason)
                uninterpreted.append(cases.name)
        if uninterpreted and not self._externals:
            verdicts |= {each.function: each for each in self._compiled(source, uninterpreted)}
        return Report(f"against {source.name}", list(verdicts.values()))

    def _compiled(self, source: Source, names: Sequence[str]) -> list[Verdict]:
        """IR with a target's own intrinsics is built by plain LLVM, if something can run it."""
        original = read(source)
        try:
            runner = choose_runner(source, original, Options())
        except LanefitError:
            return []
        if runner is None:
            return []
        theirs = Subject(original, runner.triple)
        everything = set(theirs.names())
        batch = [
            replace(cases, entered=everything)
            for cases in self._cases(self._subject(runner.triple))
            if cases.name in names
        ]
        verdicts = self._tested(theirs, batch, runner, lambda t: theirs.by_llvm(t, Options(), 2))
        for verdict in verdicts:
            verdict.notes.append(f"compiled by plain LLVM and run {runner.place}")
        return verdicts


def _built(build: Builder, text: str) -> bytes:
    try:
        return build(text)
    except LanefitError:
        raise
    except Exception as error:  # a fault in the compiler is a finding like any other
        raise LanefitError(f"internal error: {error!r}") from error


def _unexercised(cases: Cases) -> Verdict:
    return Verdict(cases.name, Status.NOT_EXERCISED, cases.obstacle)


def _verdict(cases: Cases, counterexample: str) -> Verdict:
    if counterexample:
        return Verdict(cases.name, Status.DIFFERS, counterexample, len(cases.found))
    verdict = Verdict(cases.name, Status.SAME, cases=len(cases.found))
    live = [block for block in cases.function.blocks if block.terminator.op != "unreachable"]
    if missed := [f"%{block.name}" for block in live if block not in cases.blocks]:
        more = f" and {len(missed) - 5} more" * (len(missed) > 5)
        verdict.notes.append(f"no input reached {', '.join(missed[:5])}{more}")
    return verdict


def _weigh(verdict: Verdict, llvm: Verdict) -> None:
    """Adds what plain LLVM's build did to a verdict on lanefit's."""
    headline = llvm.detail.partition("\n")[0]
    alike = llvm.status is verdict.status
    if alike and (
        llvm.status is Status.FAILED
        or (ILLEGAL_INSTRUCTION in headline and ILLEGAL_INSTRUCTION in verdict.detail)
    ):
        verdict.status = Status.NOT_EXERCISED
        verdict.detail = f"with plain LLVM too, {headline}"
    elif llvm.status is Status.SAME:
        verdict.notes += ["plain LLVM's build agrees with the reference"] * (not alike)
    elif llvm.detail == verdict.detail:
        verdict.notes.append("plain LLVM's build does the same")
    else:
        kind = "differs from the reference" if llvm.status is Status.DIFFERS else "is no witness"
        verdict.notes.append(f"plain LLVM's build {kind}: {headline}")


def _signature(function: Function) -> str:
    return f"{function.result} ({', '.join(each.type.text for each in function.arguments)})"


def _replayed(other: Interpreter, cases: Cases) -> Verdict:
    name, function = cases.name, cases.function
    theirs = _signature(other.function(name)) if name in other.definitions else None
    if theirs != _signature(function):
        private = re.search(r"\b(?:internal|private)\b", function.prefix)
        reason = f"the other's type is {theirs}" if theirs else "the other does not define it"
        return Verdict(name, Status.NOT_EXERCISED if private else Status.FAILED, reason)
    if not cases.found:
        return _unexercised(cases)
    wrong = (
        counterexample(function, case, difference)
        for case in cases.found
        if (difference := replay(other, name, case))
    )
    return _verdict(cases, next(wrong, ""))


def _shape(layout: DataLayout, type_: Type) -> Hashable:
    offsets = tuple(layout.field_offsets(type_)) if isinstance(type_, StructType) else ()
    return layout.size(type_), offsets, tuple(_shape(layout, each) for each in type_.members())


def _serves(cases: Cases, layout: DataLayout) -> bool:
    own = cases.function.data_layout
    if own is layout:
        return True
    if not cases.found or own.big_endian != layout.big_endian:
        return False
    if any(case.memory.globals or case.memory.addresses_matter for case in cases.found):
        return False
    types = {
        type_
        for block in cases.blocks
        for inst in block.instructions
        for type_ in (
            inst.subject,
            inst.type if "load" in inst.op else None,
            inst.operands[0].type if "store" in inst.op else None,
        )
        if type_
    }
    by_value = any("byval" in each.attributes for each in cases.function.arguments)
    return not by_value and all(_shape(own, each) == _shape(layout, each) for each in types)
