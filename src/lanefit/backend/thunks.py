"""Keeps how a function passes vectors when its features change.

On x86 the features decide which registers carry a vector: turning AVX on moves a `<8 x float>`
from two xmm registers to one ymm. So the entry, and each outgoing call, that would change is left
in a small function with the old features, which hands the vectors over in memory.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from lanefit.ir import build, edit, opcodes
from lanefit.ir.function import Function
from lanefit.ir.module import Definition
from lanefit.ir.types import Type, f32, f64, i8, i16, i32, i64, ptr, void
from lanefit.ir.values import Argument, Block, Constant, Instruction, Symbol, Value
from lanefit.llvm import client
from lanefit.targets import registry
from lanefit.targets.target import Target

WIDTH_LIMIT = "min-legal-vector-width"  # clang's; below 512 it can turn the zmm registers off
_PASSING_FEATURES = ("sse2", "avx", "avx512f", "avx512bw", "avx512fp16")
_HINTS = re.compile(r"\bnoalias\b|\bnonnull\b|\bnoundef\b|\balign \d+|\bdereferenceable\(\d+\)")
_ABOUT_THE_BODY = re.compile(r"memory\([^)]*\)|\b(?:alwaysinline|speculatable|noinline|optnone)\b")
_ALIGN = 16
Changes = Callable[[Type], bool]


def _is_limited(definition: Definition) -> bool:
    limit = definition.module.string_attributes(definition.header).get(WIDTH_LIMIT, "")
    return limit.isdigit() and int(limit) < 512


def within_limit(definition: Definition, own: Target) -> Target:
    """The target for a function that keeps all its attributes."""
    if own.register_bits < 512 or not _is_limited(definition):
        return own
    return registry.for_machine(own.triple, own.cpu, f"{own.features},-avx512f".lstrip(","))


def _passing_changes(definition: Definition, old: Target, new: Target) -> Changes:
    if registry.architecture(old.triple) != "x86_64":
        return lambda _: False
    before, after = (
        client.implied_features(old.triple, each.cpu, each.features, _PASSING_FEATURES)
        for each in (old, new)
    )
    same = before == after and not ("avx512f" in before and _is_limited(definition))
    unchanged_bits = 256 if "avx" in before & after else 128 if "sse2" in before & after else 0

    def is_unchanged(type_: Type) -> bool:
        usual = type_.element in (i8, i16, i32, i64, f32, f64)
        return usual and type_.count * type_.bits <= unchanged_bits

    return lambda type_: not same and not all(map(is_unchanged, type_.vectors()))


def change_features(
    definition: Definition, old: Target, new: Target, attributes: Mapping[str, str | None]
) -> Definition | None:
    """Returns the definition that has the body and the new attributes, or None if the function
    must stay as it is: a thunk cannot pass on variable arguments, a tail call or an unwind edge.
    """
    changes, function = _passing_changes(definition, old, new), definition.parse()
    entry_changes = any(
        changes(each) for each in (function.result, *(a.type for a in function.arguments))
    )
    calls = [
        inst
        for inst in function.instructions()
        if inst.op in opcodes.CALLS and any(changes(each.type) for each in (inst, *inst.operands))
    ]
    if not (entry_changes or calls):
        definition.set_attributes(attributes)
        return definition
    is_pinned = (
        function.variadic
        or "musttail call" in definition.text
        or function.module.takes_block_addresses
    )
    if is_pinned or any(
        call.op != "call" or len(call.operands) > call.argument_count + 1 for call in calls
    ):
        return None
    old_attributes = _ABOUT_THE_BODY.sub("", function.module.attribute_text(function.suffix))
    for call in calls:
        _call_through_thunk(function, call, changes, old_attributes)
    if entry_changes:
        body = function.module.add(_split_entry(function, changes, old_attributes))
    definition.opened = function
    definition.close()
    body = body if entry_changes else definition
    body.set_attributes(attributes)
    return body


def _helper(like: Function, role: str, attributes: str) -> Function:
    module = like.module
    suffix = module.with_attribute_text("", f"noinline {attributes}")
    return Function(module, module.unused_name(f"lanefit.{role}"), "define internal", suffix=suffix)


def _call_in_memory(
    caller: Function, callee: Function, operands: Sequence[Value], result: Type, changes: Changes
) -> tuple[list[Value], Value]:
    """The effects that pass what changes, and any result, by address; and the result."""
    effects: list[Value] = []
    arguments = []
    for operand in operands:
        arguments.append(
            caller.stack_slot(operand.type, _ALIGN) if changes(operand.type) else operand
        )
        if changes(operand.type):
            effects.append(build.store(operand, arguments[-1], _ALIGN))
    returned = [] if result is void else [caller.stack_slot(result, _ALIGN)]
    for slot in (*arguments, *returned):
        if isinstance(slot, Instruction):
            slot.private = False  # the callee reaches it
    effects.append(
        Instruction("call", void, [Symbol(ptr, f"@{callee.name}"), *arguments, *returned])
    )
    return effects, build.load(result, returned[0], _ALIGN) if returned else effects[-1]


def _receive(
    callee: Function, values: Sequence[Value], result: Type, changes: Changes
) -> list[Value]:
    """Gives the callee its arguments, and returns what stands for each value inside it."""
    inside: list[Value] = []
    for value in values:
        hints = _HINTS.findall(value.attributes) if isinstance(value, Argument) else []
        by_address = changes(value.type)
        argument = (
            Argument(ptr, "in") if by_address else Argument(value.type, "in", " ".join(hints))
        )
        callee.arguments.append(argument)
        inside.append(build.load(value.type, argument, _ALIGN) if by_address else argument)
    if result is not void:
        callee.arguments.append(Argument(ptr, "out"))
    return inside


def _returning(callee: Function, value: Value | None) -> list[Value]:
    stores = (
        [build.store(value, callee.arguments[-1], _ALIGN)]
        if value and value.type is not void
        else []
    )
    return [*stores, Instruction("ret", void)]


def _call_through_thunk(
    function: Function, call: Instruction, changes: Changes, attributes: str
) -> None:
    thunk, block = _helper(function, "call", attributes), call.block
    assert block
    passed = [each for each in call.operands if not isinstance(each, Constant)]
    inside = dict(zip(passed, _receive(thunk, passed, call.type, changes), strict=True))
    inner = call.clone()
    inner.operands, inner.metadata = [inside.get(each, each) for each in call.operands], ()
    assert inner.template
    inner.template = [inner.template[0].removeprefix("tail "), *inner.template[1:]]
    thunk.blocks = [Block("entry")]
    for value in (inner, *_returning(thunk, inner)):
        edit.place(value, thunk.blocks[0])
    function.module.add(thunk)

    effects, result = _call_in_memory(function, thunk, passed, call.type, changes)
    for value in (*effects, result):
        edit.place_at(value, block, block.instructions.index(call), call)
    block.instructions.remove(call)
    _substitute(function, {call: result})


def _split_entry(function: Function, changes: Changes, attributes: str) -> Function:
    """Moves the blocks, the personality and the debug information to a new function."""
    body = _helper(function, "body", attributes)
    moved = re.search(r"(?: personality .*?)?(?: !.*)?$", function.suffix)
    assert moved
    body = replace(body, suffix=body.suffix + moved[0], blocks=function.blocks)
    function.suffix, function.blocks = function.suffix[: moved.start()], [Block("entry")]
    inside = _receive(body, function.arguments, function.result, changes)
    for value in inside:
        edit.place_at(value, body.blocks[0], 0)
    _substitute(body, dict(zip(function.arguments, inside, strict=True)))
    for block in body.blocks:
        if (leaving := block.terminator).op == "ret":
            block.instructions.pop()
            for value in _returning(body, next(iter(leaving.operands), None)):
                edit.place(value, block, leaving)

    effects, result = _call_in_memory(function, body, function.arguments, function.result, changes)
    for value in (*effects, Instruction("ret", void, [] if function.result is void else [result])):
        edit.place(value, function.blocks[0])
    return body


def _substitute(function: Function, values: Mapping[Value, Value]) -> None:
    for inst in function.instructions():
        inst.operands = [values.get(each, each) for each in inst.operands]
