"""Keeps how a function passes vectors when its features change.

On x86 the features decide which registers carry a vector: turning AVX on moves a `<8 x float>`
from two xmm registers to one ymm. So the entry, and each outgoing call, that would change is left
in a small function with the old features, which hands the vectors over in memory.

    caller -> f (old features) -> lanefit.body (new) -> lanefit.call (old) -> callee
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.module import Definition
from lanefit.ir.scanner import NAME
from lanefit.ir.types import Type, array, i8, ptr, void
from lanefit.ir.values import Argument, Block, Constant, Instruction, Symbol, Value

Changes = Callable[[Type], bool]  # whether a value of this type would be passed differently

_HINTS = re.compile(r"\bnoalias\b|\bnonnull\b|\bnoundef\b|\balign \d+|\bdereferenceable\(\d+\)")
_ATTRIBUTE = re.compile(r'"[^"]*"(?:="[^"]*")?|\w+(?:\([^)]*\)|=\d+)?')
_ABOUT_THE_MACHINE = re.compile(r'"|uwtable|strictfp|noredzone|noimplicitfloat|fn_ret_thunk')
_UNTRUE_OF_A_BODY = re.compile(r"memory\(|alloc(?:size|kind)|alwaysinline|speculatable|noinline")
_PLACEMENT = re.compile(rf' section "[^"]*"| comdat(?:\(\${NAME}\))?')
_OF_THE_BODY = re.compile(r" personality .*?(?= !|$)| !dbg !\d+")
_ALIGN = 16


def reroute(
    function: Function, calls: Sequence[Instruction], changes: Changes, *, entry: bool
) -> tuple[Definition | None, list[Definition]]:
    """Sends these calls, and the entry if asked, through thunks.

    Returns the new definition that has the function's body, if it moved, and the calls' thunks.
    """
    module, results = function.module, dict[Value, Value]()
    thunks = [module.add(_call_through_thunk(function, call, changes, results)) for call in calls]
    edit.substitute(function, results)
    return module.add(_split_entry(function, changes)) if entry else None, thunks


def original_name(name: str) -> str:
    """The function whose body has this name; any other name is its own."""
    return re.sub(r"^lanefit\.body\.(.*)\.\d+$", r"\1", name)


def _helper(like: Function, role: str, keeps: Callable[[str], object]) -> Function:
    """An internal function beside another, with those of its attributes that `keeps` accepts."""
    module = like.module
    attributes = filter(keeps, _ATTRIBUTE.findall(module.attribute_text(like.suffix)))
    placement = "".join(
        f" comdat(${like.name})" if each == " comdat" else each
        for each in _PLACEMENT.findall(like.suffix)
    )
    suffix = module.with_attribute_text(placement, " ".join(["noinline", *attributes]))
    stem = re.sub(r"[^-\w$.]", "", like.name)  # for those who read a profile
    name = module.unused_name(f"lanefit.{role}.{stem}")
    return Function(module, name, "define internal", suffix=suffix)


def _shared_slot(function: Function, type_: Type) -> Instruction:
    slot = function.stack_slot(array(function.data_layout.store_size(type_), i8), _ALIGN)
    slot.private = False  # the callee reaches it
    return slot


def _send(
    caller: Function, callee: Function, values: Sequence[Value], result: Type, changes: Changes
) -> tuple[list[Value], Instruction, Value | None]:
    """Passes what changes, and any result, by address. Gives the stores, the call and the load."""
    slots = {value: _shared_slot(caller, value.type) for value in values if changes(value.type)}
    returned = [] if result is void else [_shared_slot(caller, result)]
    arguments = [*(slots.get(value, value) for value in values), *returned]
    return (
        [build.store(value, slot, _ALIGN) for value, slot in slots.items()],
        Instruction("call", void, [Symbol(ptr, f"@{callee.name}"), *arguments]),
        build.load(result, returned[0], _ALIGN) if returned else None,
    )


def _receive(
    callee: Function, values: Sequence[Value], result: Type, changes: Changes
) -> dict[Value, Value]:
    """Gives the callee its arguments, and returns what stands for each value inside it."""
    inside: dict[Value, Value] = {}
    for value in values:
        if changes(value.type):
            callee.arguments.append(Argument(ptr, "in", "noalias"))
            inside[value] = build.load(value.type, callee.arguments[-1], _ALIGN)
        else:
            hints = _HINTS.findall(value.attributes) if isinstance(value, Argument) else []
            callee.arguments.append(Argument(value.type, "in", " ".join(hints)))
            inside[value] = callee.arguments[-1]
    if result is not void:
        callee.arguments.append(Argument(ptr, "out", "noalias"))
    return inside


def _return(callee: Function, block: Block, value: Value | None, origin: Instruction) -> None:
    if value and value.type is not void:
        edit.place(build.store(value, callee.arguments[-1], _ALIGN), block, origin)
    edit.place(Instruction("ret", void), block, origin)


def _call_through_thunk(
    function: Function, call: Instruction, changes: Changes, results: dict[Value, Value]
) -> Function:
    """An exception passes through the thunk, so an invoke becomes an invoke of a plain call."""
    thunk, block = _helper(function, "call", _ABOUT_THE_MACHINE.match), call.block
    assert block
    inner = _as_plain_call(call)
    passed = [each for each in dict.fromkeys(inner.operands) if not isinstance(each, Constant)]
    inside = _receive(thunk, passed, call.type, changes)
    inner.operands = [inside.get(each, each) for each in inner.operands]
    thunk.blocks = [Block("entry")]
    _return(thunk, thunk.blocks[0], edit.place(inner, thunk.blocks[0]), inner)

    stores, outer, result = _send(function, thunk, passed, call.type, changes)
    if call.op == "invoke":
        outer = _as_invoke(outer, *block.successors())
    position = block.instructions.index(call)
    rest, block.instructions = block.instructions[position + 1 :], block.instructions[:position]
    for effect in (*stores, outer):
        edit.place(effect, block, call)
    if result and call.op == "invoke":
        returned = edit.split_edge(block, block.successors()[0], "returned")
        function.blocks.insert(function.blocks.index(block) + 1, returned)
        results[call] = edit.place_at(result, returned, 0, call)
    elif result:
        results[call] = edit.place(result, block, call)
    block.instructions += rest
    return thunk


def _as_plain_call(call: Instruction) -> Instruction:
    plain = call.clone()
    assert call.template
    first, *others = call.template
    if call.op == "invoke":
        plain.op, plain.operands = "call", plain.operands[:-2]
        others = [*others[:-3], others[-3].partition("\n")[0]]
    plain.template, plain.metadata = [re.sub("^(?:tail call|invoke)", "call", first), *others], ()
    return plain


def _as_invoke(call: Instruction, returns: Block, unwinds: Block) -> Instruction:
    callee, *arguments = call.operands
    invoke = Instruction("invoke", void, [*call.operands, returns, unwinds])
    invoke.callee, invoke.argument_count = callee, len(arguments)
    typed = [f"{', ' if n else '('}{each.type} " for n, each in enumerate(arguments)]
    closing = ")" if arguments else "()"
    invoke.template = ["invoke void ", *typed, f"{closing} to label ", " unwind label ", ""]
    return invoke


def _split_entry(function: Function, changes: Changes) -> Function:
    """Moves the blocks, the personality and the debug information to a new function."""
    body = _helper(function, "body", lambda attribute: not _UNTRUE_OF_A_BODY.match(attribute))
    body.suffix += "".join(_OF_THE_BODY.findall(function.suffix))
    function.suffix = _OF_THE_BODY.sub("", function.suffix)
    body.blocks, function.blocks = function.blocks, [Block("entry")]
    inside = _receive(body, function.arguments, function.result, changes)
    edit.substitute(body, inside)
    for value in inside.values():
        edit.place_at(value, body.blocks[0], 0)
    for block in body.blocks:
        if block.terminator.op == "ret":
            leaving = block.instructions.pop()
            _return(body, block, next(iter(leaving.operands), None), leaving)

    stores, call, result = _send(function, body, function.arguments, function.result, changes)
    for effect in (*stores, call, Instruction("ret", void, [result] if result else [])):
        edit.place(effect, function.blocks[0])
    return body
