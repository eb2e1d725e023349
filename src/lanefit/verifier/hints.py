"""What a function's own text suggests about the inputs that it expects."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from lanefit.ir.function import Function
from lanefit.ir.module import Definition
from lanefit.ir.scanner import NAME, unquoted
from lanefit.ir.values import Instruction, Number

_UNIQUE = re.compile(r"\b(?:noalias|sret|byval)\b")


@dataclass(frozen=True)
class Hints:
    constants: list[int]  # its integers, and their neighbours
    thresholds: list[int]  # those that a branch may turn on
    sharers: list[int]  # the places of the pointers that may overlap
    ends: dict[int, int]  # for a pointer that is only compared, the one whose range it may end

    @staticmethod
    def of(function: Function, definitions: Mapping[str, Definition]) -> Hints:
        instructions = list(function.instructions())
        comparisons = [inst for inst in instructions if inst.op == "icmp" and not inst.type.count]
        switches = [inst for inst in instructions if inst.op == "switch"]
        pointers = [
            place
            for place, each in enumerate(function.arguments)
            if each.type.is_pointer and not each.type.count
        ]
        sharers = [n for n in pointers if not _UNIQUE.search(function.arguments[n].attributes)]
        users, ends = function.users(), {}
        for start, end in pairwise(pointers):
            uses = {inst.op for inst in users.get(function.arguments[end], ())}
            if uses and uses <= {"icmp", "ptrtoint"}:
                ends[end] = start
        return Hints(
            _integers(instructions, (-1, 0, 1)),
            _integers(comparisons, (-1, 0, 1)) + _integers(switches, (0,)) * 3,
            [] if _promises_no_overlap(unquoted(function.name), definitions) else sharers,
            ends,
        )


def _integers(instructions: Iterable[Instruction], steps: Iterable[int]) -> list[int]:
    operands = (operand for inst in instructions for operand in inst.operands)
    numbers = {each.signed for each in operands if isinstance(each, Number) and each.type.is_int}
    return sorted({number + step for number in numbers for step in steps})


def _promises_no_overlap(name: str, definitions: Mapping[str, Definition]) -> bool:
    """Whether alias metadata, or a callee's parameters, might."""
    names = [name]
    for each in names:
        mentioned = set(map(unquoted, re.findall(f"@({NAME})", definitions[each].text)))
        names += (mentioned & definitions.keys()).difference(names)
    text = "".join(definitions[each].text for each in names)
    if len(set(re.findall(r"!tbaa !\d+", text))) > 1 or re.search("!noalias|!invariant", text):
        return True
    return any(_UNIQUE.search(definitions[callee].header) for callee in names[1:])
