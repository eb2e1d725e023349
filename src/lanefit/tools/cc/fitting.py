"""Widens the loops of one source file, and fits the vectors that it came with."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import NAME
from lanefit.llvm import client
from lanefit.llvm.machine import Machine, Options
from lanefit.optimizer import Widening, widen_loops
from lanefit.passes.widen.remarks import Remark
from lanefit.pipeline import fit_module
from lanefit.tools.cc import link_time, older
from lanefit.tools.cc.disjoint import mark_disjoint_ors
from lanefit.tools.cc.engine import names_a_machine

if TYPE_CHECKING:
    from lanefit.tools.cc.stages import Stages

_OFF = "no-lanefit"
_VECTOR = re.compile(r"<\d+ x [^>]+>")
_MACHINE_CALL = re.compile(r"(?m)^  .*@llvm\.(?:x86|aarch64\.neon)\..*")
_MAY_BE_LACKING = re.compile(
    r" = (?:[su]div|[suf]rem)[a-z ]* <|@_ZGV|@llvm\.(?:masked|vp|experimental|matrix)\.[\w.]*v\d"
    r"|@llvm\.(?:exp|log|a?sin|a?cos|a?tan|pow)\w*\.v\d|(?:extract|insert)element .*, i\d+ %"
)
_USUAL_BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}
_INTRINSIC = re.compile(
    r"@(?:llvm\.(?:x86|aarch64|wasm|hexagon|exp|log|sin|cos|tanh|pow)|_ZGV)[\w.]+"
)


class Improvement:
    """A module from before LLVM's vectorizer, on its way to the code generator."""

    def __init__(self, text: str, options: Options, *, is_for_lto: bool = False) -> None:
        self._machine, self._module = Machine(options, is_final=not is_for_lto), Module(text)
        self._is_moved = names_a_machine(vars(options))
        self._exempt = _mark_exempt_functions(self._module)
        # What LLVM's vectorizer makes later is already of the machine's size.
        definitions = self._module.definitions()
        self._exempt |= {
            each.name
            for each in definitions
            if not each.mentions_vectors() or _is_hand_tuned(each.text)
        }
        self.fitted_names = [each.name for each in definitions if self._is_fitted(each)]
        self.widening = Widening()

    def widen(self, *, explains_all: bool = True) -> None:
        self.widening = widen_loops(self._module, self._machine.anew(), explains_all=explains_all)
        if not self._machine.is_final:
            self.widening.steps = list(map(link_time.protect_step, self.widening.steps))

    @property
    def text(self) -> str:
        """For the rest of LLVM's optimizer."""
        return self._moved(self._module)

    def _moved(self, module: Module) -> str:
        """To the machine that the user named. Where functions are fitted, that moves them all."""
        if self._is_moved and not self.fitted_names:
            self._machine.anew().retarget(module, lambda _: False)
        return str(module)

    def finish(self, optimized: str) -> str:
        """Nothing if the compiler's own result is as good."""
        if not self.fitted_names:
            return self.widening.finish(
                self._moved(Module(optimized)) if self._is_moved else optimized
            )
        module = Module(optimized)
        before = [_vocabulary(each.text) for each in module.definitions()]
        machine = self._machine.anew()
        text = fit_module(module, machine, must_fit=False, is_fitted=self._is_fitted, forgives=True)
        module = Module(text)
        after = [_vocabulary(each.text) for each in module.definitions()]
        if after == before and not (self.widening.steps or self._is_moved):
            return ""
        if not self._machine.is_final:
            for definition in filter(self._is_fitted, module.definitions()):
                link_time.protect_idioms(definition)
        return self.widening.finish(str(module))

    def _is_fitted(self, definition: Definition) -> bool:
        return definition.name not in self._exempt and definition.mentions_vectors()


def widened(stages: Stages, *, explains_all: bool = True) -> Improvement:
    settings: dict[str, Any] = dict(stages.settings)
    options, uses_lto = Options(**settings), stages.command.uses_lto
    improvement = Improvement(_early_text(stages), options, is_for_lto=uses_lto)
    if stages.command.widens and stages.early:
        improvement.widen(explains_all=explains_all)
    return improvement


def improve(stages: Stages) -> str:
    """The module for the code generator, or nothing if there is nothing to gain."""
    improvement = widened(stages, explains_all=stages.command.asks_for_remarks("-Rpass-missed"))
    widening = improvement.widening
    _print_remarks(stages, widening.remarks)
    is_moved = names_a_machine(stages.settings)
    if not (widening.steps or improvement.fitted_names or is_moved):
        return ""
    if stages.untouched and not (widening.steps or (is_moved and stages.command.widens)):
        return improvement.finish(_read(stages, stages.untouched))
    text = improvement.text
    if stages.command.vectorizes_when_linking:
        text = _read(stages, text)
    elif stages.reads_our_ir:
        text = _read(stages, stages.vectorize(text))
    else:
        text = client.optimize(text, Module(text).triple, "", "")
    return improvement.finish(text)


def _early_text(stages: Stages) -> str:
    if not stages.early:
        return _read(stages, stages.untouched)
    if stages.is_current:
        return stages.early.decode(errors="replace")
    text = _read(stages, stages.as_bitcode(stages.early))  # LLVM only promises to read old bitcode
    return mark_disjoint_ors(text) if stages.version < 18 else text


def _read(stages: Stages, ir: bytes | str) -> str:
    return older.with_own_layout(client.read(ir)[0], stages.early)


def _mark_exempt_functions(module: Module) -> set[str]:
    """Those with `__attribute__((annotate("no-lanefit")))` get the attribute of that name."""
    labels = {match[1] for match in module.lines(rf'(@{NAME}) = .* c"{_OFF}\\00"')}
    annotated = {
        function
        for line in module.lines(r"@llvm\.global\.annotations = .*")
        for function, label in re.findall(rf"\{{ ptr @({NAME}), ptr (@{NAME}),", line[0])
        if label in labels
    }
    exempt = set()
    for each in module.definitions():
        if each.name in annotated:
            function = each.open()
            stated = module.attribute_text(function.suffix)
            function.suffix = module.with_attribute_text(function.suffix, f'{stated} "{_OFF}"')
            each.close()
        if _OFF in module.string_attributes(each.header):
            exempt.add(each.name)
    return exempt


def _is_hand_tuned(function: str) -> bool:
    """Whether it calls the machine's intrinsics, and its other vectors are like theirs.

    Its author has then chosen the instructions, and fitting it would only take time.
    """
    calls = "".join(_MACHINE_CALL.findall(function))
    if not calls or _MAY_BE_LACKING.search(function):
        return False
    widest = max(_sizes(calls), default=0)
    return all(0 < size <= widest and size.bit_count() == 1 for size in _sizes(function))


def _sizes(text: str) -> Iterator[int]:
    """The bits of each type of vector, or 0 if its element is unusual."""
    for count, element in set(re.findall(r"<(\d+) x ([^>]+)>", text)):
        yield int(count) * _USUAL_BITS.get(element, 0)


def _vocabulary(function: str) -> set[str]:
    """A function that ends with the vectors and target intrinsics it began with needed nothing."""
    return {*_VECTOR.findall(function), *_INTRINSIC.findall(function)}


def _print_remarks(stages: Stages, remarks: Iterable[Remark]) -> None:
    """As clang does, for the passes whose names -Rpass and -Rpass-missed match."""
    asked = set(filter(stages.command.asks_for_remarks, ("-Rpass", "-Rpass-missed")))
    lines = []
    for remark in remarks:
        if (option := "-Rpass" if remark.width else "-Rpass-missed") in asked:
            place = f"{remark.file}:{remark.line}:{remark.column}"
            place = place if remark.line else stages.source.path
            lines.append(f"{place}: remark: {remark} [{option}=lanefit]")
    for line in dict.fromkeys(lines):  # the copies of an inlined loop mostly fare alike
        print(line, file=sys.stderr)
