"""Finds each function's cases once, and runs them wherever it is asked to."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lanefit import api
from lanefit.errors import LanefitError, UsageError
from lanefit.ir.function import Function
from lanefit.llvm.machine import Machine, Options
from lanefit.reference import Interpreter, Unsupported
from lanefit.reference.steps import Meaning
from lanefit.source import IR, Source
from lanefit.verifier.cases import Cases
from lanefit.verifier.execution import Builder, Execution, judged
from lanefit.verifier.programs import ILLEGAL_INSTRUCTION
from lanefit.verifier.replay import replay, work_items
from lanefit.verifier.report import Report, Status, Verdict
from lanefit.verifier.runners import HostLacksError
from lanefit.verifier.search import Search
from lanefit.verifier.subject import Subject, choose_runner, read, settled_target
from lanefit.verifier.trimming import trimmed

CASES = 24
WIDEST_WITNESSED = 4096  # plain LLVM can take minutes over more lanes than this
WITNESS_SECONDS = 10  # its unoptimized build of narrower vectors takes about one, or never ends
Progress = Callable[[str], None]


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
        self._wanted, self._seed = cases, seed
        self._externals = {**work_items(self._original), **(externals or {})}
        self._progress = progress or (lambda text: None)
        self._subjects: dict[tuple[str, bool], Subject] = {}
        self._found: dict[tuple[str, bool], list[Cases]] = {}

    def _cases(self, triple: str, *, externals: bool = False) -> tuple[Subject, list[Cases]]:
        """Cases found under another data layout serve, if all that they used is laid out alike."""
        if (triple, externals) not in self._subjects:
            with self._source.reporting():
                subject = Subject(self._original, triple, self._externals if externals else None)
            self._subjects[triple, externals] = subject
        subject = self._subjects[triple, externals]
        names, all_cases = subject.names(self._functions), []
        for place, name in enumerate(names):
            known = self._found.setdefault((name, externals), [])
            cases = next((each for each in known if each.hold_in(subject.module.data_layout)), None)
            if cases is None:
                on_case = partial(self._count, f"@{name} ({place + 1} of {len(names)})")
                cases = Search(subject.interpreter, name, self._seed).run(self._wanted, on_case)
                known.append(cases)
            all_cases.append(cases)
        return subject, all_cases

    def _count(self, heading: str, found: int) -> None:
        self._progress(f"{heading}: {found} of {self._wanted} inputs")

    def run(
        self,
        target: str | None = None,
        *,
        cpu: str = "",
        features: str = "",
        veclib: str = "",
        optimize: bool = False,
        witness: bool = True,
        build: Builder | None = None,
    ) -> Report:
        """Compiles for a target and runs that. Where nothing can, the fitted IR is interpreted.

        `build` makes an object file of IR text, in place of `lanefit.compile`.
        """
        options = Options(target, cpu, features, veclib, optimize=optimize)
        try:
            runner = choose_runner(self._source, self._original, options)
        except HostLacksError as error:
            names = Subject(self._original, "").names(self._functions)
            verdicts = [Verdict(name, Status.NOT_EXERCISED, str(error)) for name in names]
            return Report(f"{target or 'its own target'}, not run", verdicts)
        if runner is None:
            fitted = api.write_legalized(self._source, options).decode()
            title = f"{target or self._original.triple}, fitted IR in the interpreter only"
            report = replace(self.against(fitted), subject=title)
            if settled_target(self._source, self._original, options).family != "spirv":
                return report
            from lanefit.verifier.devices import run_entry_points

            module = read(self._source, Machine(options).default_triple)
            return run_entry_points(
                report, module, options, self._wanted, self._seed, self._progress
            )
        subject, all_cases = self._cases(runner.triple)
        self._progress("compiling and running")
        own_build = partial(subject.by_lanefit, options=options)
        verdicts = Execution(subject, runner, build or own_build).verdicts(all_cases)
        for cases, verdict in zip(all_cases, verdicts, strict=True):
            if verdict.status is Status.SAME and any(case.memory.events for case in cases.found):
                _check_order(cases, verdict, None if build else partial(_fitted, subject, options))
        if witness:
            self._progress("compiling and running plain LLVM's build")
            plain = partial(subject.by_llvm, options=options, level=0)
            _ask_witness(Execution(subject, runner, plain, WITNESS_SECONDS), all_cases, verdicts)
        return Report(f"{target or 'its own target'}, {runner.place}", verdicts)

    def against(self, other: IR | Source) -> Report:
        """Whether each function of `other` refines the one of the same name."""
        source, original = Source.of(other), self._original
        theirs = read(source, original.triple)
        interpreter = Interpreter(theirs, concrete=True, externals=self._externals)
        triple = "" if original.triple or original.data_layout_text else theirs.triple
        verdicts, uninterpreted = {}, []
        for cases in self._cases(triple, externals=bool(self._externals))[1]:
            self._progress(f"@{cases.name} in {source.name}")
            try:
                verdicts[cases.name] = _replayed(interpreter, cases)
            except Unsupported as fault:
                if unknown := Subject(theirs, "").unknown_intrinsic(interpreter.entered):
                    reason = f"{source.name} calls the unknown intrinsic {unknown}"
                    verdicts[cases.name] = Verdict(cases.name, Status.FAILED, reason)
                    continue
                reason = f"in {source.name}, the reference cannot interpret {fault}"
                verdicts[cases.name] = Verdict(cases.name, Status.NOT_EXERCISED, reason)
                uninterpreted.append(cases.name)
        can_compile = uninterpreted and not self._externals
        compiled = self._compiled(source, uninterpreted) if can_compile else []
        verdicts |= {each.function: each for each in compiled}
        others = " unless noted" if compiled else ""
        return Report(f"against {source.name}, in the interpreter{others}", list(verdicts.values()))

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
        compilable = {name for name in theirs.names() if not theirs.unknown_intrinsic([name])}
        batch = [
            replace(cases, entered=compilable)
            for cases in self._cases(runner.triple)[1]
            if cases.name in names
        ]
        plain = partial(theirs.by_llvm, options=Options(), level=2)
        verdicts = Execution(theirs, runner, plain).verdicts(batch)
        for cases, verdict in zip(batch, verdicts, strict=True):
            if verdict.status is Status.FAILED:  # as with an intrinsic that this CPU lacks
                verdict.status = Status.NOT_EXERCISED
            elif verdict.status is not Status.NOT_EXERCISED:
                verdict.notes.append(f"compiled by plain LLVM and run {runner.place}")
                if any(case.memory.events for case in cases.found):
                    _check_order(cases, verdict, None)
        return verdicts


def _fitted(subject: Subject, options: Options, cases: Cases) -> Interpreter:
    text = subject.fitted(trimmed(subject.module, cases.entered), options)
    return Interpreter(read(Source.of(text)), concrete=True)


def _check_order(
    cases: Cases, verdict: Verdict, fit: Callable[[Cases], Interpreter] | None
) -> None:
    """Machine code shows nothing of volatile and atomic accesses, but the fitted IR does."""
    with contextlib.suppress(Unsupported):
        if fit:
            replayed = _replayed(fit(cases), cases)
            verdict.status, verdict.detail = replayed.status, replayed.detail
            verdict.notes.append("its volatile and atomic accesses were checked in the fitted IR")
            return
    verdict.notes.append("its volatile and atomic accesses were not checked, only their results")


def _ask_witness(plain: Execution, all_cases: Sequence[Cases], verdicts: Sequence[Verdict]) -> None:
    """The reference shares lanefit's reader, so plain LLVM's build is run too."""
    asked = []
    for cases, verdict in zip(all_cases, verdicts, strict=True):
        if max((inst.type.count for inst in cases.instructions()), default=0) > WIDEST_WITNESSED:
            verdict.notes.append("its vectors are too wide to ask plain LLVM as well")
        elif verdict.status is not Status.NOT_EXERCISED:
            asked.append((cases, verdict))
    for (_, verdict), llvm in zip(asked, plain.verdicts([c for c, _ in asked]), strict=True):
        _weigh(verdict, llvm)


def _weigh(verdict: Verdict, llvm: Verdict) -> None:
    """Adds what plain LLVM's build did to a verdict on lanefit's."""
    headline = llvm.detail.partition("\n")[0]
    neither_compiles = llvm.status is verdict.status is Status.FAILED
    if neither_compiles or all(ILLEGAL_INSTRUCTION in each.detail for each in (verdict, llvm)):
        own = verdict.detail.partition("\n")[0]
        verdict.status, verdict.detail = Status.NOT_EXERCISED, f"as with plain LLVM, {own}"
    elif llvm.status is Status.SAME:
        if verdict.status is not Status.SAME:
            verdict.notes.append("plain LLVM's build agrees with the reference")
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
    return judged(cases, ((case, replay(other, name, case)) for case in cases.found))
