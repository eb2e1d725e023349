"""Records what other threads and devices can see of a call before it returns."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from lanefit.ir.values import Instruction, Number
from lanefit.reference.memory import FIRST_BUFFER, FIRST_LOCAL, Event
from lanefit.reference.steps import Meaning, Step

_KINDS = {
    "ordered.load": "load",
    "ordered.store": "store",
    "atomicrmw": "update",
    "cmpxchg": "update",
    "fence": "fence",
}
_COPIES = ("llvm.memcpy", "llvm.memcpy.inline", "llvm.memmove")
_FILLS = ("llvm.memset", "llvm.memset.inline")
# An `unordered` access is left out, since it may be moved and merged like a plain one.
_ORDERING = re.compile(
    r'(?:syncscope\("([^"]*)"\) )?\b(monotonic|acquire|release|acq_rel|seq_cst)\b'
)


def recording(inst: Instruction, action: Meaning) -> Meaning:
    """The action of an instruction, which also leaves an event if it is volatile or atomic."""
    if inst.op in (*_COPIES, *_FILLS):
        flag = inst.operands[3]
        return _volatile_copy(inst, action) if isinstance(flag, Number) and flag.value else action
    if inst.op not in _KINDS:
        return action
    text = " ".join(inst.template or ())
    stated = _ORDERING.search(text)
    scope, ordering = stated.groups("") if stated else ("", "")
    event = Event(_KINDS[inst.op], "volatile" in text.split(), ordering, scope)
    if not (event.is_volatile or ordering):
        return action

    def act(step: Step, *operands: Any) -> Any:
        step.state.memory.end_interval()
        result = action(step, *operands)
        if event.kind == "fence":
            step.state.memory.events.append(event)
        else:
            accessed = {"load": inst, "store": inst.operands[0], "update": inst.operands[-1]}
            size = step.state.layout.store_size(accessed[event.kind].type)
            _record(step, event, step.number(operands[event.kind == "store"]), size)
        return result

    return act


def _volatile_copy(inst: Instruction, action: Meaning) -> Meaning:
    def act(step: Step, target: Any, source: Any, length: Any, *flag: Any) -> Any:
        step.state.memory.end_interval()
        result = action(step, target, source, length, *flag)
        if size := step.number(length):
            if inst.op in _COPIES:
                _record(step, Event("load", True), step.number(source), size)
            _record(step, Event("store", True), step.number(target), size)
        return result

    return act


def _record(step: Step, event: Event, address: int, size: int) -> None:
    memory = step.state.memory
    if FIRST_LOCAL <= address < FIRST_BUFFER and not event.is_volatile:
        return  # no other thread knows a stack slot
    region, start = memory.locate(address, size, 1)
    places = slice(start, start + size)
    unknown = region.poison[places].copy()
    if region.tags is not None:
        unknown[np.flatnonzero(region.tags[places])] = 0xFF
    offset, data = address - region.address, region.data[places].copy()
    memory.end_interval(is_plain=False)
    memory.events.append(
        replace(event, region=region.name, offset=offset, data=data, unknown=unknown)
    )
