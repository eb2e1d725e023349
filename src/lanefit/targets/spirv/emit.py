"""Has LLVM write SPIR-V, and says clearly what the environment has no form for."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from lanefit.errors import LanefitError
from lanefit.ir import traits
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME
from lanefit.ir.types import f64
from lanefit.llvm import client
from lanefit.targets.spirv.binary import Binary
from lanefit.targets.spirv.record import is_for_shaders
from lanefit.targets.target import Target

if TYPE_CHECKING:
    from lanefit.llvm.machine import Machine

_MOST_ALIGNMENT = 64  # LLVM's SPIR-V back end keeps it in a signed byte
_ALIGNED = re.compile(rf"^(  (?:%{NAME} = (?:load|alloca)|store) .*?, align )(\d+)", re.MULTILINE)
_BINDING = re.compile(
    rf"(@llvm.spv.resource.handlefrom\S*\((i32 \d+, i32 \d+), [^\n@]*)(@{NAME})(?=\))"
)
_FLOAT_OPERATIONS = ("fadd", "fsub", "fmul", "fdiv", "fcmp")
_SINGLE_PRECISION_ONLY = traits.LIBRARY_MATH - {"frem", "llvm.ldexp", "llvm.frexp", "llvm.modf"}


def emit(text: str, triple: str, machine: Machine, *, assembly: bool) -> bytes:
    shader, target = is_for_shaders(triple), machine.target
    text = client.read(text)[0]
    functions = [definition.parse() for definition in Module(text).definitions()]
    _refuse_what_has_no_form(functions, target, shader=shader)
    text = _ALIGNED.sub(lambda line: f"{line[1]}{min(int(line[2]), _MOST_ALIGNMENT)}", text)
    text = _with_distinct_resource_names(text)
    triple = re.sub(r"^spir(64)?(?=-|$)", lambda old: f"spirv{old[1] or 32}", triple)
    # LLVM's optimizations undo the access chains that a shader needs.
    generate = partial(client.emit, text, triple, "", target.features, level=0 if shader else 3)
    binary = Binary(generate())
    if shader and (name := binary.function_with_addresses()) is not None:
        raise _untraced_pointer(name)
    if assembly:
        return generate(assembly=True)
    binary.spell_out_zeros()
    if shader:
        _keep_floats_exact(binary, functions)
    return bytes(binary)


def _refuse_what_has_no_form(functions: list[Function], target: Target, *, shader: bool) -> None:
    for function in functions:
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
            if inst.op == "getelementptr" and inst.operands[1:] and number(inst.operands[1]) != 0:
                raise _untraced_pointer(function.name)


def _untraced_pointer(function: str) -> LanefitError:
    return LanefitError(
        f"in @{function}, a shader needs to know which variable a pointer leads into: it cannot"
        " load, cast or index any other, or copy memory of a long or unknown length"
    )


def _with_distinct_resource_names(text: str) -> str:
    """LLVM makes one variable of all resources that have the same name, whatever their bindings."""
    strings = dict(re.findall(rf'^(@{NAME}) = .* c"(.*)\\00"', text, re.MULTILINE))
    first_binding: dict[str, str] = {}
    added: dict[str, str] = {}

    def renamed(call: re.Match[str]) -> str:
        head, binding, symbol = call.groups()
        if first_binding.setdefault(strings.get(symbol) or symbol, binding) == binding:
            return call[0]
        name = "lanefit.set{}.binding{}".format(*binding.replace("i32 ", "").split(", "))
        added[name] = f'\n@{name} = private constant [{len(name) + 1} x i8] c"{name}\\00"'
        return f"{head}@{name}"

    return _BINDING.sub(renamed, text) + "".join(added.values())


def _keep_floats_exact(binary: Binary, functions: list[Function]) -> None:
    """A shader's floats are as with -ffast-math unless it says otherwise; LLVM IR's are not."""
    strict = [
        inst
        for function in functions
        for inst in function.instructions()
        if inst.op in _FLOAT_OPERATIONS and "fast" not in inst.flags
    ]
    special = (inst for inst in strict if not {"nnan", "ninf", "nsz"}.issubset(inst.flags))
    binary.preserve_special_floats({inst.operands[0].type.bits for inst in special})
    if any(inst.op != "fcmp" and {"contract", "reassoc"}.isdisjoint(inst.flags) for inst in strict):
        binary.forbid_contraction()
