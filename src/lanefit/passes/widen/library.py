"""Functions of the C library, and checked arithmetic, that a wide step computes by itself."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from lanefit.ir import build, traits
from lanefit.ir.constants import number, zero
from lanefit.ir.module import Module
from lanefit.ir.types import f32, f64, i32, i64, ptr
from lanefit.ir.values import Instruction, Number, Value
from lanefit.ir.variables import constant_string
from lanefit.passes.expand import math
from lanefit.passes.expand.arithmetic import with_overflow

_ROUNDINGS = {"lrint": "rint", "llrint": "rint", "lround": "round", "llround": "round"}
_LARGEST_ROUNDED = 2.0**30  # so that the result fits the lanes that every target converts to
_LONGEST_COMPARED = 8  # bytes; the library is likely to find a difference in fewer
_LONGEST_SEARCHED = 96  # bytes, which is room for all of ASCII's signs


class Inlined(NamedTuple):
    result: Value
    is_unusual: Value | None = None  # the call must be made after all, if only to set `errno`


def inlined(call: Instruction, operands: Sequence[Value], module: Module) -> Inlined | None:
    if call.op == "extractvalue" and (pair := operands[0]).op in traits.OVERFLOWING:
        type_ = pair.operands[0].type
        if type_.count or type_.bits > i64.bits:
            return None
        return Inlined(with_overflow(pair, by_high_product=type_ is i64)[call.indices[0]])
    if call.op == "icmp" and _is_a_place_or_null(operands[0], module) and operands[1] == zero(ptr):
        found = operands[0].operands[0]
        return {"ne": Inlined(found), "eq": Inlined(~found)}.get(call.predicate)
    if place := _place_in_a_string(call, operands[1:], module):
        return Inlined(place)
    if call.op == "call":
        name, arguments = getattr(call.callee, "text", "").removeprefix("@"), operands[1:]
    elif (name := call.op.removeprefix("llvm.")) in _ROUNDINGS:
        arguments = operands
    else:
        return None
    if not arguments or arguments[0].type not in (f32, f64):
        return None
    attributes = module.attribute_text("".join(call.template or ()))
    ignores_errno = "fast" in call.flags or "memory(none)" in attributes
    if (known := math.operation_for(name)) and ignores_errno:
        op, type_ = known
        is_usual = len(arguments) == 1 + (op == "llvm.pow") and all(
            each.type is type_ for each in (call, *arguments)
        )
        return Inlined(Instruction(op, type_, arguments, flags=call.flags)) if is_usual else None
    if len(arguments) > 1 or "nobuiltin" in attributes or "strictfp" in attributes:
        return None
    (x,) = arguments
    if call.op == "call" and x.type is f32:
        name = name[:-1] if name.endswith("f") else ""
    return _exactly(name, x, call)


def _calls_builtin(call: Instruction, name: str, module: Module) -> bool:
    is_named = call.op == "call" and getattr(call.callee, "text", "") == name
    return is_named and "nobuiltin" not in module.attribute_text("".join(call.template or ()))


def compared_bytes(call: Instruction, module: Module) -> int:
    """The size of a short `bcmp`, which is what LLVM makes of `memcmp(...) == 0`; else 0."""
    if not (_calls_builtin(call, "@bcmp", module) and call.type.is_int):
        return 0
    if [each.type for each in call.operands[1:-1]] != [ptr, ptr]:
        return 0
    size = number(call.operands[-1]) or 0
    return size if size <= _LONGEST_COMPARED else 0


def _place_in_a_string(
    call: Instruction, arguments: Sequence[Value], module: Module
) -> Value | None:
    """A short `memchr`, which is what LLVM makes of `strchr("aeiou", c)`."""
    if not _calls_builtin(call, "@memchr", module):
        return None
    if [each.type for each in (call, *arguments[:2])] != [ptr, ptr, i32]:
        return None
    text, size = constant_string(module, getattr(arguments[0], "text", "")), number(arguments[-1])
    if not (size and size <= min(len(text), _LONGEST_SEARCHED)):
        return None
    byte = build.resize(arguments[1], 8)
    tests = {text.index(each): build.compare("eq", byte, each) for each in text[:size]}
    place: Value = zero(i32)
    for position, is_here in tests.items():
        place = build.select(is_here, Number(i32, position), place)
    found = reduce(Value.__or__, tests.values())
    address = build.offset(arguments[0], place)
    assert isinstance(address, Instruction)
    address.flags = ("inbounds",)
    return build.select(found, address, zero(ptr))


def _is_a_place_or_null(pointer: Value, module: Module) -> bool:
    """No place within a string is null."""
    if pointer.op != "select" or pointer.type is not ptr or pointer.operands[2] != zero(ptr):
        return False
    place = pointer.operands[1]
    is_within = place.op == "getelementptr" and "inbounds" in place.flags
    return is_within and bool(constant_string(module, getattr(place.operands[0], "text", "")))


def _exactly(name: str, x: Value, call: Instruction) -> Inlined | None:
    """These have one right result, and only some arguments are an error."""
    if name == "sqrt" and call.type is x.type:
        root = Instruction("llvm.sqrt", x.type, [x], flags=call.flags)
        return Inlined(root, build.compare("olt", x, 0))
    if name in _ROUNDINGS and call.type.is_int and call.type.bits >= i32.bits:
        whole = build.cast("fptosi", build.call(f"llvm.{_ROUNDINGS[name]}", x.type, x), i32)
        is_large = build.compare("uge", build.absolute(x), _LARGEST_ROUNDED)
        return Inlined(build.resize(whole, call.type.bits, signed=True), is_large)
    return None
