"""Builds a function three ways, checks each build, and measures those that run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from lanefit.comparison import shapes
from lanefit.comparison.table import Build, Row
from lanefit.comparison.workload import Chooser, Workload, by_place, reason
from lanefit.errors import LanefitError, UsageError
from lanefit.ir.module import Module
from lanefit.llvm import client
from lanefit.llvm.machine import Options
from lanefit.reference import Fault, UndefinedBehaviour
from lanefit.source import Source
from lanefit.verifier.harness import Frame, harnessed
from lanefit.verifier.jobs import Trial
from lanefit.verifier.programs import Job, Program, Reply
from lanefit.verifier.runners import Qemu, Wasmtime
from lanefit.verifier.subject import Subject, choose_runner, read, time_limit
from lanefit.verifier.suite import Progress
from lanefit.verifier.trimming import trimmed

_ROUNDS, _SAMPLES_A_ROUND, _SAMPLE_NANOSECONDS = 16, 3, 1_000_000
_ENTRIES_A_SAMPLE = 20  # so that the noise of entering the program stays near 1% of a sample
_BUILD_SECONDS = 120  # LLVM takes a minute over the widest kernels, and never ends on a few
_MOST_REPEATS = 1 << 30
_STEPS_TIMED, _STEPS_TRACED = 20_000, 1_000  # how long a made-up call may be in the interpreter
_PRIVATE = re.compile(r"^define (?:internal|private) ")


@dataclass
class _Contender:
    build: Build
    prepare: Callable[[], str]  # gives the module that is compiled
    compile: Callable[[str], bytes]
    assembly: Callable[[str], bytes]
    text: str = ""
    program: Program | None = None
    reply: Reply | None = None


class Bench:
    def __init__(self, source: Source, options: Options, progress: Progress | None = None) -> None:
        original = read(source)
        runner = choose_runner(source, original, options)
        if runner is None:
            target = options.target or original.triple
            raise LanefitError(f"nothing here runs code for '{target}', so it has no speed")
        self.runner, self._options = runner, options
        with source.reporting():
            self._subject = Subject(original, runner.triple)
        self._progress = progress or (lambda text: None)

    def names(self, wanted: Sequence[str]) -> list[str]:
        """Those asked for; or the public functions, and of them those with vectors if any have."""
        names, defined = self._subject.names(wanted), self._subject.interpreter.definitions
        if wanted:
            return names
        if not names:
            raise LanefitError("the module defines no function")
        public = [name for name in names if not _PRIVATE.match(defined[name].text)] or names
        return [name for name in public if defined[name].mentions_vectors()] or public

    def check_keys(self, names: Sequence[str], keys: Iterable[str]) -> None:
        functions = list(map(self._subject.interpreter.function, names))
        for key in keys:
            if not any(by_place(function, {key: None}) for function in functions):
                known = dict.fromkeys(each.name for f in functions for each in f.arguments)
                raise UsageError(f"no parameter is named '{key}'; they are: {', '.join(known)}")

    def row(
        self,
        name: str,
        arguments: Mapping[str, Any],
        sizes: Mapping[str, int],
        *,
        with_shapes: bool,
    ) -> Row:
        row, interpreter = Row(name, self.runner.unit), self._subject.interpreter
        self._progress(f"@{name}: choosing inputs")
        most_steps = _STEPS_TRACED if isinstance(self.runner, Qemu) else _STEPS_TIMED
        try:
            workload = Chooser(interpreter, name, arguments, sizes).choose(most_steps)
        except Fault as fault:
            advice = (
                "set its arguments"
                if isinstance(fault, UndefinedBehaviour)
                else "give each buffer's size"
            )
            row.notes.append(f"not measured: {reason(fault)}; {advice}")
            return row
        row.inputs = workload.description(interpreter.function(name))
        ours, *theirs = contenders = self._contenders(name, workload)
        with ExitStack() as stack:
            trial = self._run_once(name, workload, contenders, stack)
            self._progress(f"@{name}: measuring")
            self._measure([each for each in contenders if each.program], trial.job)
        best = min(
            theirs, key=lambda c: (c.build.cost is None, bool(c.build.problem), c.build.cost or 0)
        )
        row.lanefit, row.llvm = ours.build, best.build
        row.notes += [f"{c.build.name}: {c.build.problem}" for c in theirs if c.build.problem]
        if workload.unchecked:
            row.notes.append(f"the builds were only compared with each other: {workload.unchecked}")
            if ours.reply and best.reply and ours.reply.segments != best.reply.segments:
                ours.build.problem = "its results are not the same bytes as plain LLVM's"
        for each in (ours, best) if with_shapes else ():
            self._describe(each)
        return row

    def _contenders(self, name: str, workload: Workload) -> list[_Contender]:
        subject, options = self._subject, self._options
        header = subject.interpreter.definitions[name].header
        text = trimmed(subject.module, workload.entered)
        text = text.replace(header, _PRIVATE.sub("define ", header))  # or opt would drop it
        plain, machine = subject.retargeted(text, options)

        def ours(text: str) -> bytes:
            return subject.by_lanefit(text, options)

        def llc(text: str) -> bytes:
            return client.emit(text, *machine)

        def listing(text: str) -> bytes:
            return client.annotated_assembly(text, *machine)

        def optimized() -> str:
            return client.optimize(plain, *machine)

        return [
            _Contender(
                Build("lanefit"), lambda: text, ours, lambda t: listing(subject.fitted(t, options))
            ),
            _Contender(Build("LLVM (llc -O3)"), lambda: plain, llc, listing),
            _Contender(Build("LLVM (opt + llc -O3)"), optimized, llc, listing),
        ]

    def _run_once(
        self, name: str, workload: Workload, contenders: Sequence[_Contender], stack: ExitStack
    ) -> Trial:
        """Builds each program, and checks its results."""
        frame = self._subject.frame(name, [workload.case], public_only=True)
        trial = Trial.of(0, frame, workload.case, "apart")
        for each in contenders:
            self._progress(f"@{name}: building with {each.build.name}")
            try:
                with time_limit(_BUILD_SECONDS):
                    each.text = each.prepare()
                module = Module(each.text)
                header = next(
                    d.header
                    for d in module.definitions()
                    if f" @{frame.function.name}(" in d.header
                )
                own = Frame(module.parse_function(header), list(frame.variables))
                with time_limit(_BUILD_SECONDS):
                    code = each.compile(harnessed(each.text, [own]))
                program = stack.enter_context(self.runner.program(code))
                (reply,) = program.run([replace(trial.job, seconds=60)])
            except LanefitError as error:
                each.build.problem = f"it cannot be built: {error}"
                continue
            if (reply.death or not workload.unchecked) and (difference := trial.difference(reply)):
                each.build.problem = f"wrong: {difference.text}"
            if not reply.death:
                each.program, each.reply = program, reply
        return trial

    def _measure(self, contenders: Sequence[_Contender], job: Job) -> None:
        """Times are the best of samples that take turns, so that all meet the same disturbances."""
        programs = [(each.build, each.program) for each in contenders if each.program]
        if isinstance(self.runner, Qemu):
            for build, program in programs:
                build.cost = program.count(job)
            return
        samples = [_sample(program, replace(job, seconds=60)) for _, program in programs]
        for _ in range(_ROUNDS):
            for (build, program), (sample, entering) in zip(programs, samples, strict=True):
                replies = program.run([sample] * _SAMPLES_A_ROUND)
                taken = (reply.nanoseconds - entering for reply in replies if not reply.death)
                times = [max(each, 1) / sample.repeats for each in taken]
                build.cost = min([*times, *filter(None, [build.cost])], default=None)

    def _describe(self, contender: _Contender) -> None:
        if contender.program:
            contender.build.size = shapes.size(contender.compile(contender.text))
            if not isinstance(self.runner, Wasmtime):  # whose registers the engine allocates
                contender.build.spills = shapes.spills(contender.assembly(contender.text))


def _sample(program: Program, job: Job) -> tuple[Job, int]:
    """The job, repeated for long enough to be timed, and the nanoseconds of entering the program.

    One call is mostly cold misses, and entering wasmtime takes as long as thousands of short ones.
    """

    def fastest(repeats: int) -> int:
        return min(reply.nanoseconds for reply in program.run([replace(job, repeats=repeats)] * 3))

    entering, repeats = fastest(0), 1
    goal = max(_SAMPLE_NANOSECONDS, _ENTRIES_A_SAMPLE * entering)
    while 0 < (taken := fastest(repeats)) < goal // 2 and repeats < _MOST_REPEATS:
        repeats = min(repeats * goal // taken, _MOST_REPEATS)
    return replace(job, repeats=repeats), entering
