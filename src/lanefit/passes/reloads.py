"""Loads a piece again where keeping it would spill a register.

A spill is a store and a load. If nothing has written the piece's memory since, a load will do.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from lanefit.analysis.memory import Access, base_and_distance
from lanefit.ir import build, edit
from lanefit.ir.values import Instruction, Value

_LEAST_DISTANCE = 24  # instructions; LLVM's own order may bring nearer uses together
_MOST_WRITES = 64  # that one load is checked against, which keeps the time linear


def _uses(order: Sequence[Instruction]) -> dict[Value, list[int]]:
    uses: dict[Value, list[int]] = {}
    for position, inst in enumerate(order):
        for operand in inst.operands if inst.op != "#dbg" else ():
            uses.setdefault(operand, []).append(position)
    return uses


def spill_traffic(order: Sequence[Instruction], registers: int) -> int:
    """The stores and loads that an order takes, if the vector that is next used last makes room."""
    uses, held, traffic = _uses(order), dict[Value, int](), 0
    made, stored = set[Value](), set[Value](inst for inst in order if inst.op == "load")
    for position, inst in enumerate(order):
        vectors = (x for x in (*inst.operands, inst) if isinstance(x, Instruction) and x.type.count)
        for value in dict.fromkeys(vectors) if inst.op != "#dbg" else ():
            traffic += value in made and value not in held
            made.add(value)
            later = uses.get(value, [])
            if (following := bisect_right(later, position)) < len(later):
                held[value] = later[following]
            else:
                held.pop(value, None)
        while len(held) > registers:
            del held[victim := max(held, key=held.__getitem__)]
            traffic += victim not in stored
            stored.add(victim)
    return traffic


def with_reloads(
    order: Sequence[Instruction], accesses: Mapping[Instruction, Access | None], registers: int
) -> list[Instruction]:
    """When there are too many live vectors, the load that is next used last makes room."""
    uses = _uses(order)
    writes = [n for n, inst in enumerate(order) if (each := accesses[inst]) and each.writes]

    def holds_until(load: Instruction, start: int, end: int) -> bool:
        read, between = (
            accesses[load],
            writes[bisect_right(writes, start) : bisect_right(writes, end - 1)],
        )
        written = filter(None, (accesses[order[n]] for n in between))
        return bool(read and len(between) <= _MOST_WRITES and not any(map(read.overlaps, written)))

    alive, loads = set[Value](), dict[Instruction, int]()
    dropped: dict[int, list[Instruction]] = {}  # by the position that needs them again
    for position, inst in enumerate(order):
        alive.update(dropped.get(position, ()))
        for operand in inst.operands:
            if uses.get(operand, [position])[-1] <= position:
                alive.discard(operand)
        if inst.type.count and inst in uses:
            alive.add(inst)
            if inst.op == "load":
                loads[inst] = position
        if len(alive) > registers:
            loads = {load: start for load, start in loads.items() if load in alive}
            next_uses = {load: uses[load][bisect_right(uses[load], position)] for load in loads}
            load = max(next_uses, key=next_uses.__getitem__, default=None)
            if load and (needed := next_uses[load]) - position >= _LEAST_DISTANCE:
                start = loads.pop(load)
                if uses[load][0] <= position and holds_until(load, start, needed):
                    alive.remove(load)
                    dropped.setdefault(needed, []).append(load)
    return _reloaded(order, dropped)


def _reloaded(
    order: Sequence[Instruction], dropped: Mapping[int, list[Instruction]]
) -> list[Instruction]:
    """Each address gets a zero added that LLVM cannot see, or it would reuse the first load."""
    result, copies, bases = list[Instruction](), dict[Value, Value](), dict[Value, Value]()
    nothing = build.unseen(0)
    for position, inst in enumerate(order):
        for load in dropped.get(position, ()):
            base, distance = base_and_distance(load.operands[0])
            address = build.offset(bases.setdefault(base, build.offset(base, nothing)), distance)
            copies[load] = load.remade(load.type, [address])
            for step in edit.detached_operations(copies[load]):
                step.block = inst.block
                edit.inherit_location(step, inst)
                result.append(step)
        if copies:
            inst.operands = [copies.get(each, each) for each in inst.operands]
        result.append(inst)
    return result
