"""Gives each stream that a shuffle reads from a loaded vector a load of its own.

A stencil reads one vector at several offsets, and planar data holds several arrays in one. Read
from one load, their lanes are far apart and cannot be sliced together; read from several, they can.
"""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import vector
from lanefit.ir.values import Instruction, Value

_LONGEST_PERIOD, _MOST_STREAMS = 64, 8


def load_streams(function: Function) -> None:
    loads: dict[Value, list[Instruction]] = {}
    for inst in function.instructions():
        source = inst.operands[0] if inst.op == "shufflevector" else None
        if not isinstance(source, Instruction) or source.op != "load" or source.type.bits % 8:
            continue
        is_own = (
            source.type.bits and min(inst.indices) >= 0 and max(inst.indices) < source.type.count
        )
        if is_own and (starts := _stream_starts(inst.indices)):
            inst.operands, inst.indices = _reload(
                inst, source, starts, loads.setdefault(source, [])
            )
    if loads:
        edit.place_after(function, loads)
        remove_dead_code(function)


def _stream_starts(mask: tuple[int, ...]) -> list[int] | None:
    """For each lane of the first period, the start of its stream. None if there is no gain."""
    for period in range(1, min(_LONGEST_PERIOD, len(mask) // 8) + 1):
        step = mask[period] - mask[0]
        if step > 0 and all(b - a == step for a, b in zip(mask, mask[period:], strict=False)):
            starts: list[int] = []
            for lane in sorted(mask[:period]):
                if not starts or lane >= starts[-1] + step:
                    starts.append(lane if lane >= step else 0)
            if starts == [0] or len(starts) > _MOST_STREAMS:
                return None
            return [max(start for start in starts if start <= lane) for lane in mask[:period]]
    return None


def _reload(
    shuffle: Instruction, load: Instruction, starts: list[int], added: list[Instruction]
) -> tuple[list[Value], tuple[int, ...]]:
    """The shuffle's new operands and mask."""
    period, parts, shifts, length = len(starts), list[Value](), dict[int, int](), 0
    for start in dict.fromkeys(starts):
        end = 1 + max(lane for n, lane in enumerate(shuffle.indices) if starts[n % period] == start)
        part = build.load_part(
            load, vector(end - start, load.type.element), start * load.type.bits // 8
        )
        address = part.operands[0]
        added += [address, part] if start and isinstance(address, Instruction) else [part]
        parts.append(part)
        shifts[start], length = length - start, length + end - start
    return parts, tuple(lane + shifts[starts[n % period]] for n, lane in enumerate(shuffle.indices))
