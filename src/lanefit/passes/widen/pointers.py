"""Pointers that a loop only loads, compares and stores are integers to its steps."""

from lanefit.ir import build
from lanefit.ir.types import ptr
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import Exit, is_inside, sources


def take_as_integers(body: Body) -> None:
    """Not those that an address is made from, whose accesses need to know their object."""
    flat, index_type = body.flat, body.evolution.index_type
    accesses = [x for x in flat.events if isinstance(x, Instruction) and not x.replacement]
    moving = (x for x in accesses if x.op == "load" and x.type is ptr and x not in body.hoisted)
    if not (loads := list(moving)):
        return
    if not set(loads).isdisjoint(sources(x.operands[-1] for x in accesses)):
        return

    def as_integer(pointer: Value) -> Value:
        pointer = pointer.resolved()
        is_made = pointer.op == "inttoptr" and pointer.operands[0].type is index_type
        return pointer.operands[0] if is_made else build.cast("ptrtoint", pointer, index_type)

    for load in loads:
        number = load.remade(index_type, load.operands)
        number.metadata = ()
        flat.events[flat.events.index(load)] = number
        flat.guards[number], flat.originals[number] = flat.guards[load], flat.originals[load]
        load.replacement = build.cast("inttoptr", number, ptr)
    tests = (each.condition for each in flat.events if isinstance(each, Exit))
    roots = *tests, *accesses, *(x.value for x in flat.guards.values())
    for inst in list(sources([*roots, *(following for _, following in flat.phis.values())])):
        data = inst.operands[:2] if inst.op == "icmp" else inst.operands[: inst.op == "store"]
        if (
            isinstance(inst, Instruction)
            and is_inside(inst)
            and any(x.resolved().op == "inttoptr" for x in data)
        ):
            inst.operands[: len(data)] = map(as_integer, data)
