"""Values whose inactive lanes matter. Moves and spills would lose those, so they never move.

They get VGPRs that no ordinary value uses, since writing them may overwrite every lane.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf

from lanefit.targets.amdgpu.regalloc import mir

ENTER, EXIT = "ENTER_STRICT_WWM", "EXIT_STRICT_WWM"  # between them all lanes are on
_ANY_LANE = ("V_WRITELANE", "V_READLANE", "V_SET_INACTIVE")
Code = Iterable[Sequence[mir.Instruction]]  # block by block


def in_regions(block: Iterable[mir.Instruction]) -> Iterator[tuple[mir.Instruction, bool]]:
    """Each instruction, and whether all lanes are on when it starts. No region leaves its block."""
    is_inside = False
    for instruction in block:
        yield instruction, is_inside
        is_inside = instruction.opcode == ENTER or (is_inside and instruction.opcode != EXIT)


def find(code: Code) -> set[int]:
    """The virtual registers, of any file, that are read or written whatever lanes are active."""
    found = set()
    for block in code:
        for instruction, is_inside in in_regions(block):
            mentions = instruction.mentions
            if instruction.opcode.startswith("V_READLANE") and not is_inside:
                found.add(mentions[1].virtual)
            elif is_inside or instruction.opcode.startswith(_ANY_LANE):
                found.update(each.virtual for each in mentions if each.is_result)
    return {register for register in found if register is not None}


def place(code: Code, widths: Mapping[int, int]) -> dict[int, range]:
    """Numbers them from 0, the widest first and tuples at even numbers.

    Values of one width share a place if each lives within one block, at different times.
    """
    spans = _spans(code, widths)
    free_from: dict[range, float] = {}
    places, end = {}, 0
    for register in sorted(spans, key=lambda each: (-widths[each], spans[each])):
        (first, last), width = spans[register], widths[register]
        free = (each for each, time in free_from.items() if len(each) == width and time < first)
        if (found := next(free, None)) is None:
            start = end + end % 2 * (width > 1)
            found, end = range(start, start + width), start + width
        places[register], free_from[found] = found, last
    return places


def _spans(code: Code, widths: Mapping[int, int]) -> dict[int, tuple[float, float]]:
    seen: dict[int, list[tuple[int, int, bool]]] = defaultdict(list)
    numbered = ((n, instruction) for n, block in enumerate(code) for instruction in block)
    for time, (block, instruction) in enumerate(numbered):
        results = {each.virtual for each in instruction.mentions if each.is_result}
        for mention in sorted(instruction.mentions, key=lambda each: each.is_result):
            if not mention.is_result and "undef" in mention.flags and mention.virtual in results:
                continue
            if mention.virtual is not None and mention.virtual in widths:
                is_whole = not mention.subregister or "undef" in mention.flags
                is_late = mention.is_result and "early-clobber" not in mention.flags
                moment = 2 * time + is_late  # an input may leave its place to a result
                seen[mention.virtual].append((block, moment, mention.is_result and is_whole))
    spans: dict[int, tuple[float, float]] = {}
    for register, mentions in seen.items():
        (first_block, first, is_born), (last_block, last, _) = mentions[0], mentions[-1]
        spans[register] = (first, last) if is_born and first_block == last_block else (-inf, inf)
    return spans
