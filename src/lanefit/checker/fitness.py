"""Reports the vectors of a module that do not fit a target, each at its place in the source."""

from __future__ import annotations

from collections.abc import Iterator

from lanefit.backend.machine import Machine, Options
from lanefit.checker.diagnosis import locator_for
from lanefit.checker.locator import Locator
from lanefit.checker.misfits import Misfit, find_misfits, why_not
from lanefit.checker.reader import read
from lanefit.errors import Diagnostic
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.scanner import unquoted
from lanefit.layout.layout import Policy
from lanefit.select import selector_for
from lanefit.source import Source


def report_misfits(source: Source, target: str | None, cpu: str, features: str) -> list[Diagnostic]:
    machine = Machine(Options(target, cpu, features))
    module = read(source, machine.default_triple)
    as_read = Module(str(module))
    machine.retarget(module)  # settles the target, or refuses one of another architecture
    policy = selector_for(machine.target.family).policy(machine.target)
    return sorted(_report(source, as_read, policy), key=lambda each: each.line)


def _report(source: Source, module: Module, policy: Policy) -> Iterator[Diagnostic]:
    written = locator_for(source)
    declarations = (each for each in module.declarations() if not each.name.startswith("llvm."))
    for function in declarations:
        offset = written.global_offset(unquoted(function.name))
        for misfit in find_misfits(function, policy):
            yield written.diagnostic(offset, *_words(misfit, function, policy))
    for definition in filter(lambda each: each.mentions_vectors(), module.definitions()):
        function = definition.parse()
        name = unquoted(function.name)
        real = (inst for inst in function.instructions() if inst.op != "#dbg")
        places = written.counterparts(Locator("", definition.text), name)
        offsets = dict(zip(real, places, strict=False))
        for misfit in find_misfits(function, policy):
            inst = misfit.instruction
            offset = offsets.get(inst) if inst else written.global_offset(name)
            yield written.diagnostic(offset, *_words(misfit, function, policy))


def _words(misfit: Misfit, function: Function, policy: Policy) -> tuple[str, str]:
    """The message and its severity."""
    type_, inst, excuse = misfit
    where = inst.op.removeprefix("ordered.") if inst else f"the signature of @{function.name}"
    fact = f"{type_} in {where} does not fit {policy.target.name}"
    if excuse:
        return f"{fact}, but stays as {excuse}", "note"
    return f"{fact}: {why_not(type_, policy, function.data_layout.lane_bits(type_))}", "error"
