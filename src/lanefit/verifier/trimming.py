"""Cuts a module down to what some calls need, so that it links with nothing but the C library."""

from __future__ import annotations

import re
from collections.abc import Collection

from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME, unquoted
from lanefit.llvm import constructors

_GLOBAL = re.compile(f"@{NAME}")
_DECLARED_FUNCTION = re.compile(
    r"^declare((?: !\w+ !\d+)*+) (?:(?:extern_weak|dso_local|hidden|protected|dllimport) )*+"
    r"(?![^@]*@llvm\.)"
)
_DECLARED_VARIABLE = re.compile(
    rf"(@{NAME} = )(?:external|extern_weak) ((?:[\w()]+ )*?)(?:global|constant) (.*)"
)


def _name(item: str) -> str | None:
    """What a function or a line defines or declares. Numbered names must all stay, in sequence."""
    match = _GLOBAL.search(item) if item.startswith(("@", "define", "declare")) else None
    return match[0] if match and not match[0][1:].isdigit() else None


def _linkable(module: Module, line: str) -> str:
    if declared := _DECLARED_VARIABLE.fullmatch(line):
        type_ = module.scanner(declared[3]).type()
        rest = declared[3][len(type_.text) :]
        return f"{declared[1]}{declared[2]}global {type_} zeroinitializer{rest}"
    return _DECLARED_FUNCTION.sub(r"declare\1 extern_weak ", line)


def trimmed(module: Module, entered: Collection[str] | None) -> str:
    """Functions other than those entered lose their bodies, and what nothing mentions goes."""
    items, roots = [], []
    for part in module.parts:
        if isinstance(part, str):
            lines = constructors.without_lists(f"\n{part}").split("\n")
            items += [_linkable(module, line) for line in lines]
            continue
        name = unquoted(module.parse_function(part.header).name)
        if entered is None or name in entered or module.takes_block_addresses:
            roots.append(part.text)
            items.append(part.text)
        else:
            items.append(f"{part.header}\n  unreachable\n}}")
    named = {symbol: item for item in items if (symbol := _name(item))}
    waiting = roots + [item for item in items if not _name(item)]
    while waiting:
        waiting += [named.pop(name) for name in _GLOBAL.findall(waiting.pop()) if name in named]
    return "\n".join(item for item in items if _name(item) not in named)
