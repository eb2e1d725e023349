"""Reports the vectors of a module that do not fit a target, each at its place in the source."""

from __future__ import annotations

from collections.abc import Iterator

from lanefit.errors import Diagnostic
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME, unquoted
from lanefit.ir.values import Instruction
from lanefit.llvm.machine import Machine, Options
from lanefit.source import Source
from lanefit.targets.target import Target
from lanefit.tools.check.diagnosis import locator_for
from lanefit.tools.check.locator import Locator
from lanefit.tools.check.misfits import Misfit, Misfits
from lanefit.tools.check.reader import read


def report_misfits(source: Source, target: str | None, cpu: str, features: str) -> list[Diagnostic]:
    """Unknown `llvm.*` names do not keep the vectors from being listed."""
    machine = Machine(Options(target, cpu, features))
    module = read(source, machine.default_triple, opaque=True)
    as_read = Module(str(module))
    machine.retarget(module)  # settles the target, or refuses one of another architecture
    return list(_Report(source, as_read, machine.target).diagnostics())


class _Report:
    def __init__(self, source: Source, module: Module, target: Target) -> None:
        self._module, self._target, self._written = module, target, locator_for(source)
        self._misfits = Misfits(target, module.data_layout)

    def diagnostics(self) -> Iterator[Diagnostic]:
        if self._misfits.types_memory:
            yield from self._of_globals()
        for function in self._module.declarations():
            if not unquoted(function.name).startswith("llvm."):
                yield from self._of_function(function, {})
        for definition in self._module.definitions():
            if definition.mentions_vectors():
                function = definition.parse()
                printed = Locator("", definition.text)
                places = self._written.counterparts(printed, unquoted(function.name))
                written = (inst for inst in function.instructions() if inst.op != "#dbg")
                yield from self._of_function(function, dict(zip(written, places, strict=True)))

    def _of_globals(self) -> Iterator[Diagnostic]:
        for line in self._module.lines(rf"@({NAME}) = .*?\b(?:global|constant) (.*)"):
            offset = self._written.global_offset(unquoted(line[1]))
            for type_ in self._misfits.within(self._module.scanner(line[2]).type()):
                yield self._diagnostic(Misfit(type_, None), f"@{line[1]}", offset)

    def _of_function(
        self, function: Function, offsets: dict[Instruction, int | None]
    ) -> Iterator[Diagnostic]:
        header = self._written.global_offset(unquoted(function.name))
        for misfit in self._misfits.of(function):
            if inst := misfit.instruction:
                yield self._diagnostic(misfit, inst.op.removeprefix("ordered."), offsets[inst])
            else:
                yield self._diagnostic(misfit, f"the signature of @{function.name}", header)

    def _diagnostic(self, misfit: Misfit, where: str, offset: int | None) -> Diagnostic:
        fact = f"{misfit.type} in {where} does not fit {self._target.name}"
        if misfit.excuse:
            return self._written.diagnostic(offset, f"{fact}, but stays as {misfit.excuse}", "note")
        return self._written.diagnostic(offset, f"{fact}: {self._misfits.reason(misfit.type)}")
