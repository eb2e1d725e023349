"""Functions of the C library that a wide step computes by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanefit.ir import build
from lanefit.ir.module import Module
from lanefit.ir.types import f32, f64, i32
from lanefit.ir.values import Instruction, Value
from lanefit.passes.expand import math

_ROUNDINGS = {"lrint": "rint", "llrint": "rint", "lround": "round", "llround": "round"}
_LARGEST_ROUNDED = 2.0**30  # so that the result fits the lanes that every target converts to


class Inlined(NamedTuple):
    result: Value
    is_unusual: Value | None = None  # the call must be made after all, if only to set `errno`


def inlined(call: Instruction, operands: Sequence[Value], module: Module) -> Inlined | None:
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
