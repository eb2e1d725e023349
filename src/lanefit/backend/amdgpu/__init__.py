"""Code for AMDGPU, with LLVM's register allocator or with lanefit's."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lanefit.errors import LanefitError
from lanefit.llvm import client
from lanefit.targets.target import Target

if TYPE_CHECKING:
    from lanefit.backend.machine import Options


def chip_name(text: str, target: Target) -> str:
    """A code object is for one chip: the target's, or else the one that the functions state."""
    stated = sorted(set(re.findall(r'^attributes .*"target-cpu"="([^"]+)"', text, re.MULTILINE)))
    if not target.cpu and len(stated) != 1:
        found = f"several: {', '.join(stated)}" if stated else "none"
        raise LanefitError(f"name the chip with --target or --cpu; the functions state {found}")
    return target.cpu or str(stated[0])


def emit(text: str, triple: str, target: Target, options: Options, *, assembly: bool) -> bytes:
    cpu = chip_name(text, target)
    return client.emit(text, triple, cpu, target.features, assembly=assembly)
