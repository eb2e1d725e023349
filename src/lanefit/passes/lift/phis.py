"""Gives ranges to the phis that only carry or choose lanes, such as a running maximum."""

from lanefit.analysis.ranges import union, value_range
from lanefit.ir import traits
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction, Number, Value

_CHOOSING = traits.INTEGER_EXTREMES | {"phi", "select", "shufflevector"}
_MOST_STEPS = 32  # keeps the work linear; a running extreme takes two or three


def bound_phis(function: Function) -> None:
    phis = [
        phi
        for block in function.blocks
        for phi in block.phis()
        if phi.type.count and phi.type.is_int and phi.type.bits > 8
    ]
    if not phis:
        return
    users, found = function.users(), {}
    for phi in phis:
        _raise_start(phi, users.get(phi, []))
        if sources := _sources(phi):
            low, high = union(sources)
            if high - low < 1 << phi.type.bits // 2:
                found[phi] = low, high
    if found:
        for inst in function.instructions():
            if inst.type.count and inst.op != "phi":
                inst.bounds = None  # it may have been worked out from an unknown phi
    for phi, bounds in found.items():
        phi.bounds = bounds


def _raise_start(phi: Instruction, users: list[Instruction]) -> None:
    """A running extreme may as well start from the end of its terms' range as from beyond it."""
    if len(users) != 1 or users[0].op not in traits.INTEGER_EXTREMES:
        return
    (extreme,) = users
    term = next(each for each in extreme.operands if each is not phi)
    signed = extreme.op.startswith("llvm.s")
    low, high = value_range(term, signed=signed)
    for position, start in enumerate(phi.operands):
        if isinstance(start, Number):
            value = start.signed if signed else start.value
            value = max(value, low) if extreme.op.endswith("max") else min(value, high)
            phi.operands[position] = Number(phi.type, value)


def _sources(phi: Instruction) -> list[Value]:
    """The values whose lanes the phi can hold; none if they are too far to find."""
    seen: set[Value] = {phi}
    work: list[Value] = [phi]
    sources = []
    while work and len(seen) <= _MOST_STEPS:
        value = work.pop()
        if value.op not in _CHOOSING:
            sources.append(value)
            continue
        lanes = value.operands[1:] if value.op == "select" else value.operands
        work += [each for each in dict.fromkeys(lanes) if each not in seen]
        seen.update(lanes)
    return [] if work else sources
