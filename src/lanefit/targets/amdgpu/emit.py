"""Code for AMDGPU, with LLVM's register allocator or with lanefit's."""

from __future__ import annotations

import re
from functools import cache, partial
from typing import TYPE_CHECKING

from lanefit.errors import LanefitError, UsageError
from lanefit.ir.module import Module
from lanefit.ir.scanner import unquoted
from lanefit.llvm import client
from lanefit.targets.amdgpu.record import CHIPS, chip_for
from lanefit.targets.target import Target

if TYPE_CHECKING:
    from lanefit.llvm.machine import Machine
    from lanefit.targets.amdgpu.variants import Builder


def chip_name(text: str, target: Target) -> str:
    """A code object is for one chip: the target's, or else the one that the functions state."""
    stated = sorted(set(re.findall(r'^attributes .*"target-cpu"="([^"]+)"', text, re.MULTILINE)))
    if not target.cpu and len(stated) != 1:
        found = f"several: {', '.join(stated)}" if stated else "none"
        raise LanefitError(f"name the chip with --target or --cpu; the functions state {found}")
    return target.cpu or str(stated[0])


def generate(
    text: str, triple: str, machine: Machine, *, assembly: bool, as_given: bool = False
) -> tuple[bytes, dict[str, int]]:
    """The code, and the spills of each function that its metadata does not count.

    Unless the text is to be compiled `as_given`, a function may take another form.
    """
    cpu, features = chip_name(text, machine.target), machine.target.features
    if machine.options.regalloc == "llvm":
        if not as_given:
            build = partial(client.annotated_assembly, triple=triple, cpu=cpu, features=features)
            text = _best(text, machine, cpu, build, build)
        return client.emit(text, triple, cpu, features, assembly=assembly), {}
    if machine.options.regalloc != "lanefit":
        known = "there are llvm and lanefit"
        raise UsageError(f"unknown allocator '{machine.options.regalloc}'; {known}")
    import logging

    from lanefit.targets.amdgpu.regalloc.driver import compile_module
    from lanefit.targets.amdgpu.regalloc.llc import Llc

    llc = Llc(cpu, features)
    allocate = cache(partial(compile_module, llc=llc))
    if not as_given:
        text = _best(text, machine, cpu, lambda each: allocate(each).assembly, llc.run)
    compiled = allocate(text)
    for name, reason in compiled.left.items():
        note = "lanefit: note: @%s is left to LLVM's allocator: %s"
        logging.getLogger("lanefit").warning(note, name, reason)
    return compiled.assembly if assembly else compiled.object_code(), compiled.spills


def _best(text: str, machine: Machine, cpu: str, build: Builder, by_llvm: Builder) -> str:
    from lanefit.targets.amdgpu.variants import best_of_each

    chip, unfitted = chip_for(cpu, machine.target.features), machine.unfitted
    if machine.options.veclib:  # as written, a function would get LLVM's math instead
        unfitted = {unquoted(each.name): each.text for each in Module(text).definitions()}
    return best_of_each(text, unfitted, chip, build, by_llvm) if cpu in CHIPS else text


def emit(text: str, triple: str, machine: Machine, *, assembly: bool) -> bytes:
    return generate(text, triple, machine, assembly=assembly)[0]
