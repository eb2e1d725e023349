"""Turns a case into memory for a driver to map, and judges what comes back.

A buffer holds just the bytes from the first to the last that the reference accessed. It is run
with its end against an unmapped page, then its start, then at the least alignment it may have.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lanefit.ir.data_layout import align_up
from lanefit.ir.types import void
from lanefit.reference import Datum, Lanes, Memory, Region
from lanefit.reference.memory import BUFFER_SPAN, END
from lanefit.reference.steps import State
from lanefit.reference.transfer import load, store
from lanefit.verifier.cases import Case, extent, shift_to_page_end
from lanefit.verifier.differences import Difference, image, in_memory, in_result
from lanefit.verifier.harness import Frame
from lanefit.verifier.programs import PAGE, Job, Reply, Segment

_MARGIN = 256  # bytes on each side of a buffer that must stay as they are
PLACEMENTS = ("end", "start", "skewed")


def _shift(region: Region, placement: str) -> int:
    low, align = extent(region)[0], region.alignment
    if placement == "end":
        return shift_to_page_end(region)
    if placement == "apart":  # for timing: on cache lines, and not all in the same cache sets
        return align_up((region.address // BUFFER_SPAN % 8 + 1) * 1088, align)
    to_start = -(low % PAGE // align * align)
    return to_start + align if placement == "skewed" else to_start


def _moved(x: Datum, memory: Memory, shifts: Mapping[Region, int]) -> Datum:
    if isinstance(x, tuple):
        return tuple(_moved(each, memory, shifts) for each in x)
    region = memory.find(int(x.bits[0])) if x.type.is_pointer else None
    if region is None:
        return x
    return Lanes(x.type, (x.bits.astype(np.int64) + shifts[region]).astype(np.uint64))


def _frame_state(frame: Frame, data: bytes) -> tuple[State, Region]:
    state = State(frame.function.data_layout, True, Memory())
    return state, state.memory.add(data)


@dataclass
class Trial:
    """A case in one placement."""

    frame: Frame
    case: Case
    job: Job
    starts: list[tuple[Region, int]]  # for each segment after the frame: its reference address

    @staticmethod
    def of(number: int, frame: Frame, case: Case, placement: str) -> Trial:
        pinned = case.memory.addresses_matter
        shifts = {each: 0 if pinned else _shift(each, placement) for each in case.memory.buffers}
        state, held = _frame_state(frame, bytes(frame.size))
        parameters = frame.function.arguments
        for parameter, offset, x in zip(parameters, frame.arguments, case.arguments, strict=True):
            store(state, held.address + offset, parameter.type, _moved(x, case.memory, shifts))
        for variable, offset in frame.variables.items():
            if region := case.memory.globals.get(variable.name):
                held.data[offset : offset + variable.size] = image(
                    region, region.address, variable.size
                )
        segments, starts = [Segment(END, held.data.tobytes(), True)], []
        for region, shift in shifts.items():
            low, high = (end + shift for end in extent(region))
            if low < high:
                low, high = (
                    max(low - _MARGIN, low - low % PAGE),
                    min(high + _MARGIN, align_up(high, PAGE)),
                )
                data = image(region, low - shift, high - low).tobytes()
                segments.append(Segment(low, data, bool(region.written.any())))
                starts.append((region, low - shift))
        return Trial(frame, case, Job(number, segments), starts)

    def difference(self, reply: Reply) -> Difference | None:
        if reply.death:
            return Difference(f"the input is well defined, but the code {reply.death}")
        function, case = self.frame.function, self.case
        state, held = _frame_state(self.frame, reply.segments[0])
        if function.result is not void:
            result = load(state, held.address + self.frame.result, function.result)
            if difference := in_result(case.result, result):
                return difference
        after = [
            (region, start, np.frombuffer(data, np.uint8))
            for (region, start), data in zip(self.starts, reply.segments[1:], strict=True)
            if data
        ]
        for variable, offset in self.frame.variables.items():
            if region := case.memory.globals.get(variable.name):
                after.append((region, region.address, held.data[offset : offset + variable.size]))
        return next(filter(None, (in_memory(state.layout, *each) for each in after)), None)


def trials(number: int, frame: Frame, case: Case) -> list[Trial]:
    """A case whose results depend on its addresses stays where the reference had it."""
    movable = case.memory.buffers and not case.memory.addresses_matter
    return [Trial.of(number, frame, case, each) for each in PLACEMENTS[: 3 if movable else 1]]
