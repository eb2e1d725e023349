"""Code for AMDGPU, with LLVM's register allocator or with lanefit's."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lanefit.errors import LanefitError, UsageError
from lanefit.llvm import client
from lanefit.targets.target import Target

if TYPE_CHECKING:
    from lanefit.llvm.machine import Options


def chip_name(text: str, target: Target) -> str:
    """A code object is for one chip: the target's, or else the one that the functions state."""
    stated = sorted(set(re.findall(r'^attributes .*"target-cpu"="([^"]+)"', text, re.MULTILINE)))
    if not target.cpu and len(stated) != 1:
        found = f"several: {', '.join(stated)}" if stated else "none"
        raise LanefitError(f"name the chip with --target or --cpu; the functions state {found}")
    return target.cpu or str(stated[0])


def generate(
    text: str, triple: str, target: Target, options: Options, *, assembly: bool
) -> tuple[bytes, dict[str, int]]:
    """The code, and the spills of each kernel that its metadata does not count."""
    cpu = chip_name(text, target)
    if options.regalloc == "llvm":
        return client.emit(text, triple, cpu, target.features, assembly=assembly), {}
    if options.regalloc != "lanefit":
        raise UsageError(f"unknown allocator '{options.regalloc}'; there are llvm and lanefit")
    import logging

    from lanefit.targets.amdgpu.regalloc.driver import compile_module
    from lanefit.targets.amdgpu.regalloc.llc import Llc

    compiled = compile_module(text, Llc(cpu, target.features), assembly=assembly)
    for name, reason in compiled.left.items():
        note = "lanefit: note: @%s is left to LLVM's allocator: %s"
        logging.getLogger("lanefit").warning(note, name, reason)
    return compiled.code, compiled.spills


def emit(text: str, triple: str, target: Target, options: Options, *, assembly: bool) -> bytes:
    return generate(text, triple, target, options, assembly=assembly)[0]
