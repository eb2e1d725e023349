"""Loads the worker's object code into this process, for Python to call.

A function's wrapper is made when it is first asked for. `uses` and `accesses` find what its IR
shows of each pointer, `wrapper` turns that into native checks, and `runtime.ll` runs them.
"""

from __future__ import annotations

import ctypes
import numbers
import re
import weakref
from collections.abc import Mapping
from functools import cached_property

from lanefit.errors import LanefitError, UsageError
from lanefit.ir.function import Function
from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import NAME, unquoted
from lanefit.ir.values import Instruction, Symbol
from lanefit.llvm import constructors, host
from lanefit.llvm.jit import loader
from lanefit.llvm.jit.kernel import Kernel, make_kernel
from lanefit.llvm.machine import Machine

_HIDDEN = re.compile(r"define (?:private|internal|available_externally) ")
_VECTOR_LIBRARIES = {"libmvec": "libmvec.so.1", "sleef": "libsleefgnuabi.so.3"}
_START, _STOP = "lanefit.start", "lanefit.stop"


class MissingFunctionError(LanefitError, AttributeError):
    """So that `hasattr` works on a library."""


class _Code:
    """A loaded module. When it is discarded its destructors run, and its memory is freed."""

    def __init__(self, code: bytes, names: list[str], symbols: Mapping[str, object]) -> None:
        imports = {name: _address_of(name, symbol) for name, symbol in symbols.items()}
        self.addresses = loader.link(code, [_START, _STOP, *names], imports)
        ctypes.CFUNCTYPE(None)(self.addresses[_START])()
        # The finalizer holds the code and what it calls until the destructors have run.
        finalizer = weakref.finalize(self, _stop, self.addresses, list(symbols.values()))
        finalizer.atexit = False


def _stop(addresses: Mapping[str, int], _: object) -> None:
    ctypes.CFUNCTYPE(None)(addresses[_STOP])()


def _address_of(name: str, symbol: object) -> int:
    if isinstance(symbol, Kernel):
        return symbol.location
    if isinstance(symbol, ctypes.c_void_p | ctypes._CFuncPtr):  # type: ignore[attr-defined]
        symbol = ctypes.cast(symbol, ctypes.c_void_p).value
    if not (isinstance(symbol, numbers.Integral) and 0 < int(symbol) < 1 << 64):
        raise UsageError(
            f"the symbol '{name}' must be an address, a ctypes function or a kernel, not {symbol!r}"
        )
    return int(symbol)


def _by_name(module: Module) -> dict[str, Definition]:
    names = ((re.search(f"@({NAME})", each.header), each) for each in module.definitions())
    return {unquoted(name[1]): definition for name, definition in names if name}


def _with_start_and_stop(text: str, module: Module) -> str:
    """Constructors run by rising priority, and destructors in the opposite order."""
    text = constructors.without_lists(text)
    for name, kind, direction in ((_START, "ctors", 1), (_STOP, "dtors", -1)):
        listed = sorted(constructors.listed(module, kind), key=lambda entry: entry[0])
        calls = "".join(f"  call void {function}()\n" for _, function, _ in listed[::direction])
        text += f"\ndefine void @{name}() {{\n{calls}  ret void\n}}\n"
    return text


class Library:
    """The functions of a compiled module, as attributes or by name."""

    def __init__(
        self, original: str, fitted: str, machine: Machine, symbols: Mapping[str, object]
    ) -> None:
        self._original, self._fitted = original, _by_name(module := Module(fitted))
        self._names = [name for name, each in self._fitted.items() if not _HIDDEN.match(each.text)]
        text = _with_start_and_stop(fitted, module)
        text = re.sub(r"(?m)^(define (?:\w+ )*?)(?:hidden|protected) ", r"\1", text)
        if library := _VECTOR_LIBRARIES.get(machine.options.veclib):
            loader.open_library(library)
        self._code = _Code(machine.emit(text, module.triple), self._names, symbols)
        self._parsed: dict[str, Function] = {}
        self._kernels: dict[str, Kernel] = {}

    @cached_property
    def _definitions(self) -> dict[str, Definition]:
        return _by_name(Module(self._original))

    def _function(self, name: str) -> Function:
        if name not in self._parsed:
            self._parsed[name] = (self._definitions.get(name) or self._fitted[name]).parse()
        return self._parsed[name]

    def _callee(self, inst: Instruction) -> Function | None:
        if inst.op != "call" or not isinstance(inst.callee, Symbol):
            return None
        name = unquoted(inst.callee.text[1:])
        callee = self._function(name) if name in self._definitions else None
        passed = [each.type for each in inst.operands[1:]]
        return callee if callee and passed == [each.type for each in callee.arguments] else None

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            if name not in self._names:
                known = ", ".join(self._names) or "none"
                raise MissingFunctionError(
                    f"no function is named '{name}'; the module exports: {known}"
                )
            missing = ", ".join(host.missing_features(name, self._fitted))
            obstacle = missing and f"needs {missing}, which this machine lacks"
            location = self._code.addresses[name]
            kernel = make_kernel(self._function(name), self._callee, location, self._code, obstacle)
            self._kernels[name] = kernel
            self._parsed.clear()
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("__") or "_kernels" not in vars(self):
            raise AttributeError(name)
        kernel = vars(self)[name] = self[name]  # the next look-up does not come here
        return kernel

    def __dir__(self) -> list[str]:
        return list(self._names)
