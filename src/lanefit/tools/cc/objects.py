"""Code from lanefit's own LLVM, for a front end that cannot be given IR back."""

import re

from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME, unquoted
from lanefit.llvm.machine import Machine, Options

_NOT_ELF = re.compile(r"apple|darwin|macos|windows|mingw|cygwin|aix|wasm")
_VARIABLE = re.compile(
    rf"(?m)^@({NAME}) = ((?:(?!global |constant )\S+ )*)(global|constant) (.*?)"
    r"(, align \d+(?:, !.*)?)$"
)
_HAS_NO_SECTION = re.compile(r"\b(?:external|extern_weak|common|appending|available_externally)\b")
_AFTER_THE_SECTION = re.compile(
    r" (?:partition|comdat|align|gc|prefix|prologue|personality)\b| !| \{$"
)


def generate_code(
    text: str, *, function_sections: bool, data_sections: bool, assembly: bool = False
) -> bytes:
    """llvmlite has no options for a section to each symbol, so the IR names the sections."""
    triple = Module(text).triple
    if function_sections and not _NOT_ELF.search(triple):
        text = re.sub(r"(?m)^define .*", _function_in_own_section, text)
    if data_sections and not _NOT_ELF.search(triple):
        text = _VARIABLE.sub(_variable_in_own_section, text)
    machine = Machine(Options())
    machine.retarget(Module(text), lambda _: False)
    return machine.emit(text, triple, assembly=assembly)


def _function_in_own_section(line: re.Match[str]) -> str:
    header, name = line[0], re.search(rf"@({NAME})\(", line[0])
    assert name
    # Clang and rustc give each function attributes, and those follow the parameters.
    attributes = re.compile(r" #\d+").search(header, name.end())
    if not attributes or ' section "' in header or "available_externally" in header:
        return header
    place = _AFTER_THE_SECTION.search(header, attributes.end())
    assert place
    return f"{header[: place.start()]} {_section('.text', name[1])}{header[place.start() :]}"


def _variable_in_own_section(line: re.Match[str]) -> str:
    name, linkage, kind, value, alignment = line.groups()
    plain = re.sub(r'c"[^"]*"', "", value)
    if _HAS_NO_SECTION.search(linkage) or ', section "' in plain or ", comdat" in plain:
        return line[0]
    is_zero = plain.endswith((" zeroinitializer", " 0", " null"))
    if "thread_local" in linkage:
        prefix = ".tbss" if is_zero else ".tdata"
    elif kind == "global":
        prefix = ".bss" if is_zero else ".data"
    elif "@" in plain:
        prefix = ".data.rel.ro"
    elif "unnamed_addr" in linkage.split():  # the linker merges these, in sections for the purpose
        return line[0]
    else:
        prefix = ".rodata"
    return f"@{name} = {linkage}{kind} {value}, {_section(prefix, name)}{alignment}"


def _section(prefix: str, name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_.$]", "_", unquoted(name))
    return f'section "{prefix}.{plain}"'
