"""lanefit fits LLVM vectors of any width to the registers of a machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lanefit.errors import LanefitError

if TYPE_CHECKING:
    from lanefit.api import compile, jit, legalize  # noqa: A004
    from lanefit.tools.check import check
    from lanefit.tools.njit import explain, njit
    from lanefit.tools.scalarize import scalarize
    from lanefit.verifier import verify

__version__ = "0.1.0"
__all__ = [
    "LanefitError",
    "check",
    "compile",
    "explain",
    "jit",
    "legalize",
    "njit",
    "scalarize",
    "verify",
]
_HOMES = {
    **dict.fromkeys(("compile", "jit", "legalize"), "api"),
    **dict.fromkeys(("explain", "njit"), "tools.njit"),
    "check": "tools.check",
    "scalarize": "tools.scalarize",
    "verify": "verifier",
}


def __getattr__(name: str) -> Any:
    """The compiler is imported on first use, while the LLVM worker starts beside it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lanefit' has no attribute '{name}'")
    import_module("lanefit.llvm.client").start()
    return getattr(import_module(f"lanefit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
