"""LLVM's optimizer with lanefit's loop widener in it, at the place of LLVM's own vectorizer."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lanefit import parallel
from lanefit.errors import leaving_to_llvm
from lanefit.ir.module import WIDE_PREFIX, Definition, Module
from lanefit.ir.skimming import has_loop
from lanefit.llvm import client, hexagon
from lanefit.llvm.machine import Machine
from lanefit.pipeline import Observer, collector_paused, fit_module

if TYPE_CHECKING:
    from lanefit.passes.widen.remarks import Remark

_MACHINE_KEYS = ("target-cpu", "target-features", "tune-cpu")
_MACHINE_ATTRIBUTES = re.compile(
    r'"(?:target-cpu|target-features|tune-cpu|denormal-fp-math[^"]*|prefer-vector-width)"="[^"]*"'
    r"|vscale_range\([^)]*\)"
)


@dataclass
class Widening:
    """The fitted steps, as modules that `finish` links in, and what became of each loop."""

    steps: list[str] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)

    def finish(self, text: str) -> str:
        if not self.steps:
            return text
        return hexagon.kept_exact(client.link_and_inline(text, self.steps))


def build_module(
    module: Module,
    machine: Machine,
    observe: Observer | None = None,
    *,
    must_fit: bool,
    remarks: list[Remark] | None = None,
) -> str:
    """The module fitted, and before that optimized if the options say so."""
    options, was_stated = machine.options, module.triple_was_stated
    if not options.optimize:
        return fit_module(module, machine, observe, must_fit=must_fit)

    def read(text: str) -> Module:
        new = Module(text)
        new.triple_was_stated = was_stated
        return new

    machine.retarget(module, lambda _: False)
    llvm_machine = module.triple or client.host()[0], machine.target.cpu, machine.target.features
    module = read(client.simplify(str(module), *llvm_machine))
    has_vectors = any(each.mentions_vectors() for each in module.definitions())
    widening = widen_loops(module, machine.anew(), explains_all=remarks is not None)
    if remarks is not None:
        remarks += widening.remarks
    text = client.optimize(str(module), *llvm_machine)
    if has_vectors or must_fit:
        text = fit_module(read(text), machine.anew(), observe, must_fit=must_fit)
    return widening.finish(text)


def widen_loops(module: Module, machine: Machine, *, explains_all: bool = True) -> Widening:
    """Each loop that gains now calls a function that the module only declares.

    Unless all are to have a remark, a function whose loops all make calls is not even parsed.
    """
    places = {
        each: number
        for number, each in enumerate(module.definitions())
        if has_loop(each.text, without_calls=not explains_all)
    }
    if not places:
        return Widening()
    twin = Module(str(module))  # retargeting changes attributes, which most functions must keep
    twin.triple_was_stated, twins = module.triple_was_stated, twin.definitions()
    machine.retarget(twin, {twins[number] for number in places.values()}.__contains__)
    from lanefit.passes.widen import Loops
    from lanefit.passes.widen.graph import DeclinedError
    from lanefit.passes.widen.remarks import Remark
    from lanefit.weighing import widen_loop

    def widen(definition: Definition) -> Widening:
        retargeted, found = twins[places[definition]], Widening()
        if not (target := machine.target_for(retargeted)):
            return found
        attributes = " ".join(_MACHINE_ATTRIBUTES.findall(twin.attribute_text(retargeted.header)))
        loops = Loops(definition.parse(), target)
        for loop in loops:
            name = f"{WIDE_PREFIX}{places[definition]}.{len(found.remarks)}"
            remark = Remark.at(loops.function, loop)
            try:
                found.steps.append(widen_loop(loops, loop, name, attributes, remark))
            except DeclinedError as reason:
                remark.text = str(reason)
            found.remarks.append(remark)
        if loops.has_changed:
            loops.finish()
            definition.opened = loops.function
            definition.close()
        if found.steps and not definition.mentions_vectors():  # else fitting retargets it
            stated = twin.string_attributes(retargeted.header)
            definition.set_attributes({key: stated.get(key) for key in _MACHINE_KEYS})
        return found

    def widen_or_leave(definition: Definition) -> Widening:
        original = definition.text
        with leaving_to_llvm(f"each loop of @{definition.name}"):
            return widen(definition)
        definition.text, definition.opened = original, None
        return Widening()

    whole = Widening()
    with collector_paused():
        for each in parallel.for_each(list(places), widen_or_leave):
            whole.steps += each.steps
            whole.remarks += each.remarks
    return whole
