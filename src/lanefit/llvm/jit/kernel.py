"""A compiled function as a Python callable."""

from __future__ import annotations

import ctypes
import inspect
import keyword
import numbers
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

from lanefit.errors import LanefitError
from lanefit.ir.function import Function
from lanefit.ir.scanner import unquoted
from lanefit.ir.types import Type, f32, f64, i1, i8, i16, i32, i64, ptr, void
from lanefit.llvm.jit import loader, wrapper
from lanefit.llvm.jit.uses import Callees
from lanefit.llvm.jit.wrapper import Check, Slot, Wrapper

_LETTERS: dict[Type, str] = {
    **dict.fromkeys((i1, i8, i16, i32, i64), "i"),
    f32: "f",
    f64: "f",
    ptr: "p",
    void: "n",
}
_ANNOTATIONS = {"i": int, "u": int, "b": bool, "f": float, "p": "Buffer | None", "n": None}
_OWN_CONVENTION = re.compile(r"cc\b|\bcc ?\d|_kernel\b")
_METHOD = "lanefit.method"
_pinned: list[object] = []  # code that an address may point into, which is never unloaded


class Kernel(partial[Any]):
    """A compiled function. Pointers take contiguous buffers, or None; scalars take numbers.

    `partial` passes a call on to the wrapper without running Python code, and can have attributes.
    """

    __name__: str
    __signature__: inspect.Signature
    code: object  # keeps the function loaded
    location: int  # the address, for holders of `code`

    @property
    def address(self) -> int:
        """Valid for as long as the process runs, since an integer cannot keep the code loaded."""
        if not any(each is self.code for each in _pinned):
            _pinned.append(self.code)
        return self.location

    def __repr__(self) -> str:
        return f"<lanefit kernel {self.__name__}{self.__signature__}>"


def make_kernel(
    function: Function, callees: Callees, location: int, code: object, obstacle: str
) -> Kernel:
    """`obstacle` is a known reason to refuse every call, or nothing."""
    name, names = unquoted(function.name), _parameter_names(function)
    if obstacle := obstacle or _why_python_cannot_call(function):
        kernel = Kernel(partial(_refuse_any_call, f"{name} {obstacle}"))
    else:
        kernel = Kernel(_wrapped(function, callees, names, location, code))
    kernel.__name__, kernel.code, kernel.location = name, code, location
    kernel.__signature__ = _signature(function, names)
    parameters = ", ".join(f"{each.type} %{each.name}" for each in function.arguments)
    kernel.__doc__ = f"The compiled function {function.result} @{function.name}({parameters})."
    if function.result is ptr:  # which may point into the module
        _pinned.append(code)
    return kernel


def _refuse_any_call(message: str, /, *_: object, **__: object) -> NoReturn:
    raise LanefitError(message)


def _why_python_cannot_call(function: Function) -> str:
    types = [function.result, *(argument.type for argument in function.arguments)]
    if function.variadic or _OWN_CONVENTION.search(function.prefix):
        reason = "has variable arguments or its own calling convention"
    elif any(re.search(r"byval|sret|inalloca", each.attributes) for each in function.arguments):
        reason = "passes a struct by value"
    else:
        reason = next((f"passes {each}" for each in types if each not in _LETTERS), "")
    return reason and f"{reason}; Python can only pass pointers and scalars"


def _parameter_names(function: Function) -> list[str]:
    """The IR's names, as identifiers. A numbered parameter `%0` is `arg0`."""
    names: list[str] = []
    for place, parameter in enumerate(function.arguments):
        name = re.sub(r"\W", "_", unquoted(parameter.name))
        name = name if name.isidentifier() else f"arg{place}"
        while name in names or keyword.iskeyword(name):
            name += "_"
        names.append(name)
    return names


def _result_letter(function: Function) -> str:
    if wrapper.has_unsigned_result(function):
        return "b" if function.result is i1 else "u"
    return _LETTERS.get(function.result, "n")


def _signature(function: Function, names: Sequence[str]) -> inspect.Signature:
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            annotation=_ANNOTATIONS[_LETTERS[each.type]]
            if each.type in _LETTERS
            else each.type.text,
        )
        for name, each in zip(names, function.arguments, strict=True)
    ]
    result = int | None if function.result is ptr else _ANNOTATIONS[_result_letter(function)]
    return inspect.Signature(parameters, return_annotation=result)


class _Plan(ctypes.Structure):
    """runtime.ll describes the fields."""

    _fields_ = (
        ("count", ctypes.c_int64),
        ("kinds", ctypes.c_char_p),
        ("result", ctypes.c_int64),
        *((name, ctypes.c_void_p) for name in ("check", "call")),
        *(
            (name, ctypes.py_object)
            for name in ("places", "misbound", "convert", "refuse", "reals")
        ),
        *((name, ctypes.c_void_p) for name in ("ndarray", "none")),
    )


@cache
def _runtime() -> int:
    """The address of the method that all wrappers start in."""
    code = loader.link_glue(Path(__file__).with_name("runtime.ll").read_text(), [_METHOD], {})
    _pinned.append(code)
    return int(code[_METHOD])


def _wrapped(
    function: Function, callees: Callees, names: list[str], location: int, code: object
) -> Callable[..., Any]:
    generated = Wrapper(function, callees)
    exports = wrapper.CHECK, wrapper.CALL
    glue = loader.link_glue(generated.text(), exports, {wrapper.KERNEL: location})
    kinds = "".join(_LETTERS[each.type] for each in function.arguments)
    refusals = _Refusals(function, names, generated.checks)
    plan = _Plan(len(kinds), kinds.encode(), ord(_result_letter(function)))
    plan.check, plan.call = glue[wrapper.CHECK], glue[wrapper.CALL]
    plan.places = refusals.places
    plan.misbound, plan.convert, plan.refuse = refusals.misbound, refusals.convert, refusals.refuse
    plan.reals, plan.none = (float, int), id(None)
    if "p" in kinds or "numpy" in sys.modules:
        import numpy as np

        plan.reals += (np.floating, np.integer)
        # With another layout, arrays go through the buffer protocol, which takes longer.
        if np.__version__.startswith("2.") and object.__basicsize__ == 16:
            plan.ndarray = id(np.ndarray)
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    made: Callable[..., Any] = new_function(
        _runtime(), (ctypes.addressof(plan), plan, glue, code), None
    )
    return made


class _Refusals:
    """What the wrapper leaves to Python. It keeps no part of the function's body."""

    def __init__(self, function: Function, names: list[str], checks: Sequence[Check]) -> None:
        self._name, self._names = unquoted(function.name), names
        self._parameters = function.arguments
        spellings = ([unquoted(each.name) for each in function.arguments], names)
        self.places = {name: place for each in spellings for place, name in enumerate(each)}
        self._reasons = [(check.place, check.reason) for check in checks]

    def _error(self, place: int, reason: str) -> LanefitError:
        parameter = self._parameters[place]
        return LanefitError(
            f"argument {place + 1} of {self._name} ({parameter.type} %{parameter.name}) {reason}"
        )

    def misbound(self, /, *arguments: object, **keywords: object) -> NoReturn:
        taken = set(range(len(arguments)))
        for name in keywords:
            if name not in self.places:
                known = ", ".join(self._names) or "none"
                raise LanefitError(f"{self._name} has no parameter '{name}'; it has {known}")
            if self.places[name] in taken:
                raise LanefitError(f"{self._name} got two values for '{name}'")
            taken.add(self.places[name])
        count = len(arguments) + len(keywords)
        raise LanefitError(f"{self._name} takes {len(self._names)} arguments, but got {count}")

    def refuse(self, check: int, detail: int, slots: int) -> NoReturn:
        place, reason = self._reasons[check - 1]
        slot = Slot.from_address(slots + place * ctypes.sizeof(Slot))
        raise self._error(place, reason.format_map(wrapper.describe(slot, detail)))

    def convert(self, place: int, value: Any) -> int | float:
        type_, given = self._parameters[place].type, type(value).__name__
        if type_ is ptr:
            raise self._error(place, _why_no_pointer(value))
        if type_.is_float:
            if not isinstance(value, numbers.Real):
                raise self._error(place, f"must be a number, not {given}")
            try:
                return float(value)
            except OverflowError:
                raise self._error(place, "cannot hold so large a number") from None
        if not isinstance(value, numbers.Integral) and given != "bool":  # NumPy's is not
            raise self._error(place, f"must be an integer, not {given}")
        whole = int(value)
        if not -(1 << type_.bits - 1) <= whole < 1 << type_.bits:
            raise self._error(place, f"cannot hold {whole if whole.bit_length() < 256 else 'it'}")
        return ctypes.c_int64(whole).value


def _why_no_pointer(value: Any) -> str:
    try:
        is_contiguous = (
            value.flags.c_contiguous if hasattr(value, "flags") else memoryview(value).c_contiguous
        )
    except (AttributeError, TypeError, ValueError, BufferError):
        is_contiguous = True
    if is_contiguous:
        return f"must be a NumPy array or another buffer, not {type(value).__name__}"
    return "is not contiguous; pass numpy.ascontiguousarray of it"
