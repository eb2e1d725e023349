"""Thread-local variables on systems whose loader has none.

llvmlite cannot ask LLVM to emulate them, so the module is rewritten before it sees them. Each
variable becomes a control block `__emutls_v.NAME` of its size, its alignment, a word for the
run-time library and its first value, which `__emutls_get_address` turns into a thread's copy.
"""

from __future__ import annotations

import re

from lanefit.errors import LanefitError
from lanefit.ir import edit
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME
from lanefit.ir.types import ptr
from lanefit.ir.values import Instruction, Symbol

_EMULATING = re.compile(r"-(?:openbsd|cygwin|cygnus|ohos|liteos)|-android(?:eabi)?(\d*)")
_FIRST_NATIVE_ANDROID = 29
_VARIABLE = re.compile(
    rf"\n@({NAME}) = ((?:\w+ )*?)thread_local(?:\(\w+\))? (?:\w+ )*?(?:global|constant) (.*)"
)
_GLOBAL = re.compile(rf"@({NAME})")
_GET_ADDRESS = "@__emutls_get_address"


def as_the_system_has_them(text: str, triple: str) -> str:
    system = _EMULATING.search(triple)
    if not system or int(system[1] or 0) >= _FIRST_NATIVE_ANDROID or " thread_local" not in text:
        return text
    module = Module(text)
    names = {match[1] for match in _VARIABLE.finditer(text)}
    module.declare(f"declare ptr {_GET_ADDRESS}(ptr)")
    for definition in module.definitions():
        if not names.isdisjoint(_GLOBAL.findall(definition.text)):
            _call_for_addresses(definition.open(), names)
    text = _VARIABLE.sub(lambda match: _control_block(module, *match.groups()), str(module))
    code = re.sub(r'c"[^"]*"|\n!.*|\n@llvm\..*', "", text)
    if left := names.intersection(_GLOBAL.findall(code)):
        raise LanefitError(
            f"{triple} emulates thread-local variables, and lanefit cannot do so for @{min(left)},"
            " which a constant or an alias refers to; use `lanefit legalize` and then llc"
        )
    return _GLOBAL.sub(lambda name: _part("v", name[1]) if name[1] in names else name[0], text)


def _part(letter: str, name: str) -> str:
    bare = name.strip('"')
    return f'@"__emutls_{letter}.{bare}"'


def _control_block(module: Module, name: str, linkage: str, rest: str) -> str:
    layout = module.data_layout
    word = layout.index_type(ptr)
    head = f"\n{_part('v', name)} = {linkage}global {{ {word}, {word}, ptr, ptr }}"
    if "extern" in linkage:
        return head
    scanner = module.scanner(rest)
    type_ = scanner.typed_constant().type
    stated = re.search(r", align (\d+)", rest[scanner.at :])
    align = int(stated[1]) if stated else layout.alignment(type_)
    first = "null" if re.search(r" (?:zeroinitializer|0|null|undef)$", rest[: scanner.at]) else ""
    template = f"\n{_part('t', name)} = private constant {rest[: scanner.at]}, align {align}"
    fields = f"{word} {layout.size(type_)}, {word} {align}, ptr null"
    return f"{'' if first else template}{head} {{ {fields}, ptr {first or _part('t', name)} }}"


def _call_for_addresses(function: Function, names: set[str]) -> None:
    for inst in list(function.instructions()):
        for n, operand in enumerate(inst.operands):
            if isinstance(operand, Symbol) and operand.text[1:] in names:
                arguments = Symbol(ptr, _GET_ADDRESS), Symbol(ptr, _part("v", operand.text[1:]))
                if inst.op == "llvm.threadlocal.address":
                    inst.op, inst.operands, inst.template = "call", list(arguments), None
                    inst.align = 0
                    break
                user = inst.incoming[n].terminator if inst.op == "phi" else inst
                assert user.block
                position = user.block.instructions.index(user)
                call = Instruction("call", ptr, arguments)
                inst.operands[n] = edit.place_at(call, user.block, position, user)
