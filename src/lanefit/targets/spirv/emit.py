"""Has LLVM write SPIR-V, and says clearly what the environment has no form for."""

from __future__ import annotations

import re
from array import array
from typing import TYPE_CHECKING

from lanefit.errors import LanefitError
from lanefit.ir import traits
from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME
from lanefit.ir.types import f64
from lanefit.llvm import client
from lanefit.targets.spirv.record import is_for_shaders
from lanefit.targets.target import Target

if TYPE_CHECKING:
    from lanefit.llvm.machine import Options

_MOST_ALIGNMENT = 128  # LLVM's SPIR-V back end keeps it in a byte
_ALIGNED = re.compile(rf"^(  (?:%{NAME} = (?:load|alloca)|store) .*?, align )(\d+)", re.MULTILINE)
_HEADER_WORDS = 5
_OP_TYPE_INT, _OP_CONSTANT, _OP_CONSTANT_NULL = 21, 43, 46
_SINGLE_PRECISION_ONLY = traits.LIBRARY_MATH - {"frem", "llvm.ldexp", "llvm.frexp", "llvm.modf"}


def emit(text: str, triple: str, target: Target, options: Options, *, assembly: bool) -> bytes:
    shader = is_for_shaders(triple)
    text = client.read(text)[0]
    _refuse_what_has_no_form(Module(text), target, shader=shader)
    text = _ALIGNED.sub(lambda line: f"{line[1]}{min(int(line[2]), _MOST_ALIGNMENT)}", text)
    triple = re.sub(r"^spir(64)?(?=-|$)", lambda old: f"spirv{old[1] or 32}", triple)
    # LLVM's optimizations undo the access chains that a shader needs.
    code = client.emit(
        text, triple, "", target.features, level=0 if shader else 3, assembly=assembly
    )
    return code if assembly else _with_plain_zeros(code)


def _refuse_what_has_no_form(module: Module, target: Target, *, shader: bool) -> None:
    for definition in module.definitions():
        function = definition.parse()
        values = [*function.arguments, *function.instructions()]
        for type_ in (function.result, *(value.type for value in values)):
            for vector in type_.vectors():
                if not target.fits(vector, vector.bits):
                    raise LanefitError(
                        f"@{function.name} keeps a {vector}, which the target '{target.name}'"
                        " lacks; only a function that is internal, and whose address is not"
                        " taken, can pass it in pieces"
                    )
        for inst in function.instructions() if shader else ():
            if inst.op in _SINGLE_PRECISION_ONLY and inst.type.element is f64:
                raise LanefitError(f"in @{function.name}, a shader has no {inst.op} of a double")


def _with_plain_zeros(code: bytes) -> bytes:
    """LLVM writes an integer 0 as OpConstantNull, but a struct's index must be an OpConstant."""
    words = array("I", code)
    result, at, widths = words[:_HEADER_WORDS], _HEADER_WORDS, {}
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        instruction = words[at : at + length]
        if opcode == _OP_TYPE_INT:
            widths[instruction[1]] = instruction[2]
        elif opcode == _OP_CONSTANT_NULL and widths.get(instruction[1]) == 32:
            instruction = array("I", (4 << 16 | _OP_CONSTANT, *instruction[1:], 0))
        result += instruction
        at += length
    return result.tobytes()
