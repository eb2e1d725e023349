"""Loads the worker's object code into this process, and calls it with NumPy arrays."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import numbers
import re
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from lanefit.errors import LanefitError
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.scanner import unquoted
from lanefit.ir.types import Type, f32, f64, i1, i8, i16, i32, i64, ptr, void
from lanefit.ir.values import Argument
from lanefit.llvm import constructors, elf
from lanefit.llvm.machine import Machine

_C_TYPES: dict[Type, Any] = {
    void: None,
    i1: ctypes.c_uint8,
    i8: ctypes.c_int8,
    i16: ctypes.c_int16,
    i32: ctypes.c_int32,
    i64: ctypes.c_int64,
    f32: ctypes.c_float,
    f64: ctypes.c_double,
    ptr: ctypes.c_void_p,
}
_HIDDEN = re.compile(r"\b(?:private|internal|available_externally)\b")
_C_CONVENTION = re.compile(r"cc\b|\bcc ?\d|_kernel\b")
_VECTOR_LIBRARIES = {"libmvec": "libmvec.so.1", "sleef": "libsleefgnuabi.so.3"}
_START = "lanefit.start"
_library_names = (f"lanefit{number}" for number in itertools.count())
_lock = threading.Lock()


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm  # only here does the caller's process need it

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in ("libm.so.6", "libgcc_s.so.1"):  # for the helpers that LLVM's code calls
        with contextlib.suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    return llvm.create_lljit_compiler(use_jit_link=True)


def _link(code: bytes, names: list[str]) -> Any:
    import llvmlite.binding as llvm

    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in names:
        builder.export_symbol(name)
    with _lock:
        return builder.link(_engine(), next(_library_names))


class Kernel:
    """A compiled function. Pointers take contiguous NumPy arrays, or None; scalars take numbers."""

    def __init__(self, signature: Function, address: int, library: object) -> None:
        self.__name__, self._signature = unquoted(signature.name), signature
        self._library = library  # the code lives as long as this does
        self.address = address
        types = [signature.result, *(argument.type for argument in signature.arguments)]
        self._obstacle = next((f"passes {each}" for each in types if each not in _C_TYPES), "")
        if signature.variadic or _C_CONVENTION.search(signature.prefix):
            self._obstacle = "has variable arguments or its own calling convention"
        elif any(
            re.search(r"byval|sret|inalloca", each.attributes) for each in signature.arguments
        ):
            self._obstacle = "passes a struct by value"
        if not self._obstacle:
            self._function = ctypes.CFUNCTYPE(*(_C_TYPES[each] for each in types))(address)
            self._converters = list(map(_converter_for, types[1:]))

    def __call__(self, *arguments: Any) -> Any:
        if self._obstacle:
            raise LanefitError(
                f"{self.__name__} {self._obstacle}; Python can only pass pointers and scalars"
            )
        if len(arguments) != len(self._converters):
            raise LanefitError(
                f"{self.__name__} takes {len(self._converters)} arguments, but got {len(arguments)}"
            )
        result = self._function(*itertools.starmap(self._converted, enumerate(arguments)))
        return bool(result & 1) if self._signature.result is i1 else result

    def _converted(self, place: int, value: Any) -> Any:
        parameter = self._signature.arguments[place]
        try:
            return self._converters[place](value, parameter)
        except _UnfitError as reason:
            name = f"argument {place + 1} of {self.__name__} ({parameter.type} %{parameter.name})"
            raise LanefitError(f"{name} {reason}") from None


class _UnfitError(Exception):
    """Says why a Python value cannot be passed."""


def _pointer(array: Any, parameter: Argument) -> int | None:
    if array is None:
        return None
    if not (hasattr(array, "flags") and hasattr(array, "ctypes")):
        raise _UnfitError(f"must be a NumPy array, not {type(array).__name__}")
    if not array.flags.c_contiguous:
        raise _UnfitError("is not contiguous; pass numpy.ascontiguousarray of it")
    if array.dtype.hasobject:
        raise _UnfitError("holds Python objects, not numbers")
    if not array.flags.writeable and not re.search("readonly|readnone", parameter.attributes):
        raise _UnfitError("is read-only, and the IR does not mark the pointer readonly")
    return int(array.ctypes.data)


def _integer(value: Any, parameter: Argument) -> int:
    bits = parameter.type.bits
    if not isinstance(value, numbers.Integral) and type(value).__name__ != "bool":  # NumPy's is not
        raise _UnfitError(f"must be an integer, not {type(value).__name__}")
    if not -(1 << bits - 1) <= int(value) < 1 << bits:
        raise _UnfitError(f"cannot hold {value}")
    return int(value) & 1 if bits == 1 else int(value)


def _real(value: Any, _: Argument) -> float:
    if not isinstance(value, numbers.Real):
        raise _UnfitError(f"must be a number, not {type(value).__name__}")
    return float(value)


def _converter_for(type_: Type) -> Callable[[Any, Argument], Any]:
    return _pointer if type_.is_pointer else _integer if type_.is_int else _real


class Library:
    """The functions of a compiled module, as attributes or by name."""

    def __init__(self, text: str, machine: Machine) -> None:
        module = Module(text)
        headers = (module.parse_function(each.header) for each in module.definitions())
        self._signatures = {unquoted(f.name): f for f in headers if not _HIDDEN.search(f.prefix)}
        starters = sorted(constructors.listed(module, "ctors"), key=lambda entry: entry[0])
        calls = "".join(f"  call void {function}()\n" for _, function, _ in starters)
        text = constructors.without_lists(text)
        text += f"\ndefine void @{_START}() {{\n{calls}  ret void\n}}\n"
        text = re.sub(r"(?m)^(define (?:\w+ )*?)(?:hidden|protected) ", r"\1", text)
        code = machine.emit(text, module.triple)
        if library := _VECTOR_LIBRARIES.get(machine.options.veclib):
            with contextlib.suppress(OSError):  # then its functions are reported as missing
                ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        if missing := elf.unresolved_symbols(code, _is_loaded):
            raise LanefitError(
                f"the code calls {', '.join(missing)}, which this process does not have"
            )
        try:
            self._loaded = _link(code, [_START, *self._signatures])
        except RuntimeError as error:
            raise LanefitError(f"the code cannot be loaded: {error}") from None
        ctypes.CFUNCTYPE(None)(self._loaded[_START])()
        self._kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            if name not in self._signatures:
                known = ", ".join(self._signatures) or "none"
                raise MissingFunctionError(
                    f"no function is named '{name}'; the module exports: {known}"
                )
            self._kernels[name] = Kernel(self._signatures[name], self._loaded[name], self._loaded)
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("__") or "_kernels" not in vars(self):
            raise AttributeError(name)
        return self[name]

    def __dir__(self) -> list[str]:
        return list(self._signatures)


class MissingFunctionError(LanefitError, AttributeError):
    """So that `hasattr` works on a library."""


def _is_loaded(symbol: str) -> bool:
    _engine()
    return hasattr(ctypes.CDLL(None), symbol)
