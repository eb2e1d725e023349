"""Small arrays and structures that live within one iteration become values.

LLVM leaves one on the stack if data picks its element, as in `palette[bits & 3]`, or if it is only
copied as a whole, as in a swap.
"""

from __future__ import annotations

from lanefit.analysis.memory import accessed_value, objects_behind, pointer_of, steps_of
from lanefit.ir import build
from lanefit.ir.constants import signed_number, zero
from lanefit.ir.values import Instruction, Value
from lanefit.passes.loops.toolkit import Users
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import (
    ALWAYS,
    LIFETIME,
    DeclinedError,
    operands_first,
)

_MOST_CHOICES = 8  # elements; each costs a comparison and a select
_STAYS = "it keeps an array on the stack"


def dissolve_scratch(body: Body, users: Users) -> None:
    flat = body.flat
    for slot, marks in flat.lifetimes.items():
        is_within = marks == [(op, marks[0][1]) for op in LIFETIME]
        if not (is_within and slot.op == "alloca" and _is_private(slot, users)):
            raise DeclinedError(_STAYS)
    if flat.lifetimes and flat.nests:
        raise DeclinedError(_STAYS)
    accesses = (each for each in flat.events if isinstance(each, Instruction))
    owned: dict[Value, list[Instruction]] = {slot: [] for slot in flat.lifetimes}
    for access in accesses if owned else ():
        for slot in objects_behind(pointer_of(access)) & owned.keys():
            owned[slot].append(access)
    for own in filter(None, owned.values()):
        _forward(body, own)
        flat.events = [each for each in flat.events if each not in own]


def _is_private(slot: Value, users: Users) -> bool:
    """Whether its address goes nowhere but into accesses."""

    def derived(pointer: Value) -> list[Value]:
        return [each for each in users.get(pointer, ()) if each.op == "getelementptr"]

    return all(
        user.op in ("load", "getelementptr", "#dbg", *LIFETIME)
        or user.op.startswith("llvm.mem")
        or (user.op == "store" and user.operands[0] is not pointer)
        for pointer in operands_first([slot], derived)
        for user in users.get(pointer, ())
    )


def _forward(body: Body, accesses: list[Instruction]) -> None:
    """An element that is read before it is written may be anything."""
    type_, *others = {accessed_value(each).type for each in accesses}
    size, held = body.size(accesses[0]), dict[int, Value]()
    for access in accesses:
        offset, terms = _offset(body, pointer_of(access))
        is_plain = access.op in ("load", "store") and type_.bits and not (others or offset % size)
        if not is_plain or (terms and (access.op == "store" or len(held) > _MOST_CHOICES)):
            raise DeclinedError(_STAYS)
        value = held.get(offset) or next(iter(held.values()), zero(type_))
        if access.op == "store":
            guard, stored = body.flat.guards[access], access.operands[0]
            is_all = guard is ALWAYS or offset not in held
            held[offset] = stored if is_all else build.select(guard.value, stored, value)
            continue
        if any(scale % size for _, scale in terms):
            raise DeclinedError(_STAYS)
        if terms:
            index = build.tree(Value.__add__, [x * (scale // size) for x, scale in terms])
            for place, each in held.items():
                if each is not value:
                    is_there = build.compare("eq", index, (place - offset) // size)
                    value = build.select(is_there, each, value)
        access.replacement = value


def _offset(body: Body, pointer: Value) -> tuple[int, list[tuple[Value, int]]]:
    """In bytes from the start of its object: a constant, and indices with their scales."""
    offset, terms, bits = 0, [], body.evolution.index_type.bits
    while (steps := steps_of(pointer, body.layout)) is not None:
        for index, scale in steps:
            if (fixed := signed_number(index)) is None:
                terms.append((build.resize(index, bits, signed=True), scale))
            else:
                offset += fixed * scale
        pointer = pointer.operands[0]
    if pointer.op != "alloca":
        raise DeclinedError(_STAYS)
    return offset, terms
