"""Makes a failing program small. Each attempt is kept only if it still fails."""

from collections.abc import Callable, Iterator

from lanefit.tools.fuzz.generate import generate
from lanefit.tools.fuzz.program import Line, Program

_FEWER_LANES = (2, 3, 4, 7, 8, 16, 33, 64, 130, 300)
_MOST_ATTEMPTS = 300


def shrink(seed: int, program: Program, fails: Callable[[Program], bool]) -> Program:
    """`fails` must say no to a program that is invalid or has undefined behaviour."""
    narrower = (generate(seed, lanes) for lanes in _FEWER_LANES)
    program = next((x for x in narrower if len(str(x)) < len(str(program)) and fails(x)), program)
    tried: set[str] = set()
    while len(tried) < _MOST_ATTEMPTS:
        for smaller in _simplifications(program):
            text = str(smaller)
            if len(smaller.lines) < len(program.lines) and text not in tried:
                tried.add(text)
                if fails(smaller):
                    program = smaller
                    break
        else:
            break
    return program


def _is_effect(line: Line) -> bool:
    return line.text.startswith(("store", "call void"))


def _simplifications(program: Program) -> Iterator[Program]:
    """The boldest first."""
    lines = program.lines
    effects = [line for line in lines if _is_effect(line)]
    types = {line.name: line.type for line in lines}
    values = [(n, line) for n, line in enumerate(lines) if line.name and line.type.bits]
    for kept in effects:
        yield program.with_lines(line for line in lines if line is kept or line not in effects)
    for dropped in effects:
        yield program.with_lines(line for line in lines if line is not dropped)
    for n, value in values:
        pointer = f"%out{value.name[2:]}"
        store = Line(f"store {value.type} {value.name}, ptr {pointer}, align 1")
        edited = (*lines[: n + 1], store, *lines[n + 1 :])
        edited_alone = (line for line in edited if line is store or line not in effects)
        yield program.with_lines(edited_alone, f"ptr noalias {pointer}")
    # All in one block, if nothing is carried.
    yield program.with_lines(
        line for line in lines if not line.text.startswith(("br ", "switch ", "block"))
    )
    for n, value in reversed(values):
        pointer = f"%in{value.name[2:]}"
        load = Line(f"load {value.type}, ptr {pointer}, align 1", value.name, value.type)
        yield program.with_lines((*lines[:n], load, *lines[n + 1 :]), f"ptr noalias {pointer}")
        for operand in value.uses():
            if types.get(operand) is value.type:
                yield program.with_lines(line.with_use(value.name, operand) for line in lines)
