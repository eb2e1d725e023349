"""What a module's text says of a global variable."""

import re
from functools import lru_cache
from typing import NamedTuple

from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME, unescaped

# Without a linkage by which another definition, of another size, could take its place.
_DEFINITION = (
    rf"(@{NAME}) = (?:(?:private|internal|external|linkonce_odr|weak_odr|dso_local|hidden|protected"
    r"|(?:local_)?unnamed_addr) )*(global|constant) (?=(.*))"
)


class Global(NamedTuple):
    size: int
    is_constant: bool


@lru_cache(maxsize=1)
def _definitions(module: Module) -> dict[str, re.Match[str]]:
    return {match[1]: match for match in module.lines(_DEFINITION)}


def global_variable(module: Module, name: str) -> Global | None:
    """None for any other symbol, or where the size is not known."""
    if not (match := _definitions(module).get(name)):
        return None
    type_ = module.scanner(match[3]).type()
    # Programs declare a scalar, a header or one element where they mean the start of more.
    if "external" in match[0].split() and not re.match(r"\[(?!1 x)", type_.text):
        return None
    size = module.data_layout.size(type_)
    return Global(size, match[2] == "constant") if size else None


def constant_string(module: Module, name: str) -> bytes:
    """The bytes of a constant that is written as text, with its last zero; else nothing."""
    match = _definitions(module).get(name)
    text = match and match[2] == "constant" and re.match(r'\[\d+ x i8\] c"([^"]*)"', match[3])
    return unescaped(text[1]) if text else b""
