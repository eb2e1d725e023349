"""`lanefit.njit`: Numba's decorator, with lanefit's loop widener in its pipeline."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import FunctionType
from typing import Any

from lanefit.errors import LanefitError, UsageError
from lanefit.tools.explain.loops import LoopReport


def _numba() -> Any:
    """Imported on first use, so that `from lanefit import *` works without it."""
    try:
        return import_module("numba")
    except ImportError as error:
        advice = 'in the folder of lanefit, run: pip install ".[numba]"'
        raise LanefitError(f"lanefit.njit needs Numba ({error}); {advice}") from None


def njit(signature_or_function: Any = None, *, cache: bool = False, **options: Any) -> Any:
    """Takes the signatures and options of `numba.njit`, and gives the same kind of function."""
    numba, given = _numba(), signature_or_function
    from numba.core import sigutils, typeinfer

    from lanefit.tools.njit.dispatcher import Dispatcher

    signatures = (
        given if isinstance(given, list) else [given] if sigutils.is_signature(given) else None
    )

    def decorate(function: Callable[..., Any]) -> Any:
        model = numba.njit(**options)(function)  # it checks the options, and compiles nothing yet
        if isinstance(model, FunctionType):  # NUMBA_DISABLE_JIT is set
            return model
        dispatcher = Dispatcher(function, model.locals, model.targetoptions)
        if cache:
            dispatcher.enable_caching()
        if signatures is not None:
            with typeinfer.register_dispatcher(dispatcher):  # so that it can call itself
                for signature in signatures:
                    dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    if "pipeline_class" in options:
        raise UsageError("lanefit.njit has a pipeline of its own, so it takes no pipeline_class")
    return decorate if given is None or signatures is not None else decorate(given)


def explain(function: Any, *arguments: Any) -> LoopReport:
    """Which loops of a jitted function are widened, and why the others are not, by line.

    It is for these arguments if any are given, and else for those that it has been called with.
    """
    numba = _numba()
    from lanefit.tools.njit.dispatcher import Dispatcher, ExplainingCompiler

    if not isinstance(function, numba.core.dispatcher.Dispatcher):
        raise UsageError(f"explain takes a function from njit, not {type(function).__name__}")
    signatures = [tuple(map(numba.typeof, arguments))] if arguments else function.signatures
    if not signatures:
        raise UsageError(f"call {function.__name__} first, or give explain its arguments")
    twin = Dispatcher(function.py_func, function.locals, function.targetoptions, ExplainingCompiler)
    report = LoopReport()
    for signature in signatures:
        twin.compile(signature)
        title = f"{function.__name__}({', '.join(map(str, signature))})"
        report.add(title, twin.overloads[signature].library.remarks)
    return report
