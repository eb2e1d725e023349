"""Adds one entry point to a module, through which a driver can call any of its functions.

    void lanefit_run(i32 function, ptr frame, i32 repeats)

The frame holds the arguments, room for the result, and the module's variables.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lanefit.ir.data_layout import align_up
from lanefit.ir.function import Function
from lanefit.ir.types import Type, void

ENTRY = "lanefit_run"
_SLOT = 128  # the alignment of everything in the frame
_CONVENTION = re.compile(r"\b(?:\w+cc|cc ?\d+|zeroext|signext|inreg)\b")
_MACHINE_ATTRIBUTES = ("target-cpu", "target-features", "min-legal-vector-width", "use-soft-float")
_STRING_OR_MAIN = re.compile(r'("[^"\n]*")|@main(?![-\w$.])')
_DEVICE_CONVENTION = re.compile(
    r"(?m)^((?:define|declare| .*\bcall)\b[^@(\n]*?) (?:spir|ptx|amdgpu)_\w+"
)


@dataclass(frozen=True)
class Variable:
    name: str
    pointer: Type
    size: int
    is_input: bool


class Frame:
    """Where things lie in one function's frame."""

    def __init__(self, function: Function, variables: Sequence[Variable]) -> None:
        self.function, self.size = function, 0
        sizes = function.data_layout.store_size
        self.arguments = [self._slot(sizes(each.type)) for each in function.arguments]
        self.result = self._slot(0 if function.result is void else sizes(function.result))
        self.variables = {each: self._slot(each.size) for each in variables}
        self.saved = {each: self._slot(each.size) for each in variables}
        self._slot(_SLOT)

    def _slot(self, size: int) -> int:
        start, self.size = self.size, align_up(self.size + size, _SLOT)
        return start


def _caller(number: int, frame: Frame) -> str:
    """Loads the arguments, calls, and stores the result, with the callee's own CPU features."""
    function, lines, arguments = frame.function, [], []
    for n, (each, offset) in enumerate(zip(function.arguments, frame.arguments, strict=True)):
        lines.append(f"%at{n} = getelementptr i8, ptr %frame, i32 {offset}")
        lines.append(f"%x{n} = load {each.type}, ptr %at{n}, align {_SLOT}")
        arguments.append(f"{each.type} {each.attributes} %x{n}")
    convention = " ".join(_CONVENTION.findall(function.prefix))
    call = f"call {convention} {function.result} @{function.name}({', '.join(arguments)})"
    if function.result is void:
        lines.append(call)
    else:
        lines.append(f"%result = {call}")
        lines.append(f"%at = getelementptr i8, ptr %frame, i32 {frame.result}")
        lines.append(f"store {function.result} %result, ptr %at, align {_SLOT}")
    stated = function.module.string_attributes(function.suffix)
    attributes = "".join(
        f' "{key}"="{stated[key]}"' for key in _MACHINE_ATTRIBUTES if key in stated
    )
    body = "\n  ".join(lines)
    return f"""
define internal void @lanefit.call.{number}(ptr %frame, i32 %repeats) nounwind{attributes} {{
entry:
  %never = icmp eq i32 %repeats, 0
  br i1 %never, label %end, label %again
again:
  %left = phi i32 [ %repeats, %entry ], [ %next, %again ]
  {body}
  %next = sub i32 %left, 1
  %done = icmp eq i32 %next, 0
  br i1 %done, label %end, label %again
end:
  ret void
}}"""


def _arm(number: int, frame: Frame) -> str:
    """Variables go in and out through the frame, and are then put back as they were."""
    before, after = [], []
    for n, (variable, offset) in enumerate(frame.variables.items()):
        own = f"{variable.pointer} {variable.name}"
        slot, saved = f"%slot{number}.{n}", f"%saved{number}.{n}"

        def copy(to: str, source: str, size: int = variable.size) -> str:
            return f"call void @llvm.memcpy({to}, {source}, i32 {size}, i1 true)"

        before.append(f"{slot} = getelementptr i8, ptr %frame, i32 {offset}")
        before.append(f"{saved} = getelementptr i8, ptr %frame, i32 {frame.saved[variable]}")
        before += [copy(f"ptr {saved}", own), *[copy(own, f"ptr {slot}")] * variable.is_input]
        after += [copy(f"ptr {slot}", own), copy(own, f"ptr {saved}")]
    lines = [
        f"start{number}:",
        *before,
        f"call void @lanefit.call.{number}(ptr %frame, i32 %repeats)",
        *after,
        "ret void",
    ]
    return "\n  ".join(lines) + "\n"


def harnessed(text: str, frames: Sequence[Frame]) -> str:
    """A module's text with the entry point, which numbers functions as `frames` does."""
    labels = " ".join(f"i32 {n}, label %start{n}" for n in range(len(frames)))
    text = "\n".join(
        [
            text,
            *(_caller(n, frame) for n, frame in enumerate(frames)),
            f"define void @{ENTRY}(i32 %function, ptr %frame, i32 %repeats) nounwind {{",
            f"  switch i32 %function, label %start0 [ {labels} ]",
            *(_arm(n, frame) for n, frame in enumerate(frames)),
            "}\n",
        ]
    )
    # The driver has a main of its own, and a CPU has no conventions for kernels and shaders.
    text = _STRING_OR_MAIN.sub(lambda match: match[1] or "@lanefit.main", text)
    return _DEVICE_CONVENTION.sub(r"\1", text)
