"""What `cc` needs to know of the engine before it is loaded."""

from collections.abc import Mapping
from importlib import import_module


def names_a_machine(settings: Mapping[str, str]) -> bool:
    """Every function then moves to that machine, whether it gains or not."""
    return any(map(settings.get, ("target", "cpu", "features")))


def load_engine() -> None:
    """LLVM's worker starts beside the import."""
    import_module("lanefit.llvm.client").start()
    import_module("lanefit.tools.cc.fitting")
