"""Runs a case on another module, in the interpreter, as one execution on a machine might go."""

from __future__ import annotations

import re
import zlib
from functools import partial

import numpy as np

from lanefit.ir.data_layout import align_up
from lanefit.ir.module import Module
from lanefit.reference import (
    Interpreter,
    Lanes,
    Memory,
    OutOfSteps,
    Region,
    Step,
    UndefinedBehaviour,
)
from lanefit.reference.interpreter import LANES_A_STEP
from lanefit.reference.memory import FILLED
from lanefit.reference.steps import Meaning
from lanefit.verifier.cases import Case, extent
from lanefit.verifier.differences import Difference, image, in_memory, in_result, pointing
from lanefit.verifier.ordering import in_order

# Another function may take this many steps, and for each of the input's as many as scalar code
# needs for its lanes. So an endless loop shows in seconds on a short input.
_SPARE_STEPS, _STEPS_A_STEP, _MOST_STEPS = 200_000, 4 * LANES_A_STEP, 20_000_000
_WORK_ITEM = re.compile(
    r"(?i)llvm\..*\.(?:[ntcag]*id|size)\.[xyz]|_Z\d+(?:get_|__spirv_BuiltIn)\w+"
)


def work_items(module: Module) -> dict[str, Meaning]:
    """Meanings for the functions that tell a GPU's thread where it is: small fixed numbers."""

    def place(name: str, step: Step, *axis: Lanes) -> int:
        return 1 + zlib.crc32(f"{name}{axis}".encode()) % 7

    names = (match[1] for match in module.lines(r"declare [^@\n]*\bi\d+ @([\w.]+)\("))
    return {name: partial(place, name) for name in names if _WORK_ITEM.fullmatch(name)}


def _set(region: Region, original: Region) -> Region:
    """Gives a region the bytes that the original had before the call."""
    low, high = extent(original)
    shift = region.address - original.address
    low, high = max(low + shift, region.low), min(high + shift, region.high)
    region.reach(low, high)
    span = slice(low - region.start, high - region.start)
    region.data[span], region.use[span] = image(original, low - shift, high - low), FILLED
    region.fill = lambda type_, size: np.full(size, 0xA5, np.uint8)
    return region


def _trespass(region: Region, original: Region) -> Difference | None:
    """An access that the original does not make, and that could fault or race."""
    shift = region.address - original.address
    written = np.flatnonzero(region.written) + region.start - shift
    stray = np.setdiff1d(written, np.flatnonzero(original.written) + original.start)
    if len(stray):
        return Difference(
            f"it stores to {pointing(original, int(stray[0]))}, and the input does not"
        )
    (low, high), align = extent(original), original.alignment
    read = np.flatnonzero(region.read) + region.start - shift
    stray = read[(read < low - low % align) | (read >= align_up(high, align))]
    if len(stray) and not original.name.startswith("@"):
        where = pointing(original, int(stray[0]))
        return Difference(f"it reads {where}, beyond all that the input accesses")
    return None


def replay(other: Interpreter, name: str, case: Case) -> Difference | None:
    memory = Memory()
    for each in case.memory.buffers:
        region = memory.insert(Region(each.name, each.address, each.low, each.high))
        memory.buffers.append(_set(region, each))

    def set_global(region: Region) -> None:
        _set(region, case.memory.globals.get(region.name, region))

    memory.set_global = set_global
    try:
        steps = min(_SPARE_STEPS + _STEPS_A_STEP * case.steps, _MOST_STEPS)
        result = other.call(name, case.arguments, memory, steps=steps)
    except (UndefinedBehaviour, OutOfSteps) as fault:
        return Difference(f"the input is well defined, but here {fault}")
    if difference := in_result(case.result, result):
        return difference
    counterparts = dict(zip(case.memory.buffers, memory.buffers, strict=True))
    for original in case.regions():
        twin = counterparts.get(original) or memory.globals.get(original.name)
        if twin is None:
            if original.written.any():
                return Difference(f"it never stores to {original.name}")
            continue
        if difference := _trespass(twin, original):
            return difference
        low, high = extent(original)
        first = low - original.address + twin.address - twin.start
        got, poison = (each[first : first + high - low] for each in (twin.data, twin.poison))
        if difference := in_memory(other.state.layout, original, low, got, poison):
            return difference
    for symbol, region in memory.globals.items():
        if symbol not in case.memory.globals and region.fill and region.written.any():
            return Difference(f"it stores to {symbol}, and the input does not")
    return in_order(case.memory, memory)
