"""Rules from fitted operations to each target's intrinsics. They emit only types that fit."""

from functools import cache
from importlib import import_module

from lanefit.select.common import Selector


@cache
def selector_for(family: str) -> Selector:
    """A family's module is imported only when a function is fitted to it."""
    if not family:
        return Selector()
    selector: Selector = import_module(f"lanefit.select.{family}").SELECTOR
    return selector
