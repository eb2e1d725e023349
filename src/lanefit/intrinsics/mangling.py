"""How an overloaded intrinsic spells its types in its name."""

import re
from collections.abc import Iterable

from lanefit.ir import types
from lanefit.ir.scanner import Scanner, unquoted
from lanefit.ir.types import ArrayType, PointerType, ScalableType, StructType, Type

_SPELLINGS = {
    "half": "f16",
    "bfloat": "bf16",
    "float": "f32",
    "double": "f64",
    "x86_fp80": "f80",
    "fp128": "f128",
    "ppc_fp128": "ppcf128",
    "x86_amx": "x86amx",
    "void": "isVoid",
    "metadata": "Metadata",
}


class FunctionType(Type):
    def __init__(self, result: Type, parameters: Iterable[Type], variadic: bool = False) -> None:
        self.result, self.parameters, self.variadic = result, tuple(parameters), variadic
        self._listed = ", ".join([each.text for each in self.parameters] + ["..."] * variadic)
        super().__init__(f"{result} ({self._listed})")

    def declaration(self, callee: str) -> str:
        return f"declare {self.result} {callee}({self._listed})"


def mangled_name(base: str, overloads: Iterable[Type]) -> str:
    """`llvm.smin.v4i32`, without quotes.

    Structs that have a number for a name all mangle alike, so their numbers follow to keep the
    names apart. LLVM numbers them anew as it reads the module.
    """
    unnamed: list[str] = []
    spelled = [_mangle(each, unnamed) for each in overloads]
    return ".".join((base, *spelled, *unnamed))


def _mangle(type_: Type, unnamed: list[str]) -> str:
    def joined(*members: Type) -> str:
        return "".join(_mangle(each, unnamed) for each in members)

    if type_.count:
        return f"v{type_.count}{joined(type_.element)}"
    match type_:
        case PointerType():
            return f"p{type_.space}"
        case ScalableType():
            return f"nxv{type_.minimum}{joined(type_.item)}"
        case ArrayType():
            return f"a{type_.length}{joined(type_.item)}"
        case FunctionType():
            return f"f_{joined(type_.result, *type_.parameters)}{'vararg' * type_.variadic}f"
    if re.fullmatch(r"%\d+", type_.text):
        unnamed.append(type_.text[1:])
        return "s_s"
    if type_.text.startswith("%"):
        return f"s_{unquoted(type_.text[1:])}s"
    if isinstance(type_, StructType):
        return f"sl_{joined(*type_.fields)}s"
    if type_.text.startswith("target("):
        scanner = Scanner(type_.text[len("target(") :], lambda name: types.opaque(f"%{name}"))
        words = [unquoted(scanner.name())]
        while scanner.accept(", "):
            words.append(joined(scanner.type()) if scanner.at_type() else scanner.name())
        return f"t{'_'.join(words)}t"
    return _SPELLINGS.get(type_.text, type_.text)
