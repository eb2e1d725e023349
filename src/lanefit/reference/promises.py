"""What attributes and metadata promise of a value. A broken promise makes it poison."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from lanefit.reference.faults import UndefinedBehaviour
from lanefit.reference.floats import classes
from lanefit.reference.lanes import Datum, wrapped
from lanefit.reference.steps import State

_CLASSES = {
    "snan": 1,
    "qnan": 2,
    "ninf": 4,
    "nnorm": 8,
    "nsub": 16,
    "nzero": 32,
    "pzero": 64,
    "psub": 128,
    "pnorm": 256,
    "pinf": 512,
    "nan": 3,
    "inf": 516,
    "norm": 264,
    "sub": 144,
    "zero": 96,
    "all": 1023,
}


@dataclass(frozen=True)
class Promises:
    ranges: tuple[tuple[int, int], ...] = ()  # each from its first up to its second, wrapping
    excluded_classes: int = 0
    align: int = 1
    nonnull: bool = False
    defined: bool = False
    dereferenceable: int = 0

    @staticmethod
    def of(attributes: str) -> Promises | None:
        ranges = re.findall(r"\brange\(i\d+ (-?\d+), (-?\d+)\)", attributes)
        excluded = re.search(r"nofpclass\((.*?)\)", attributes)
        align = re.search(r"\balign (\d+)", attributes)
        size = re.search(r"dereferenceable(?:_or_null)?\((\d+)\)", attributes)
        promises = Promises(
            tuple((int(low), int(high)) for low, high in ranges),
            sum(_CLASSES[name] for name in excluded[1].split()) if excluded else 0,
            int(align[1]) if align else 1,
            "nonnull" in attributes,
            "noundef" in attributes,
            int(size[1]) if size else 0,
        )
        return None if promises == Promises() else promises

    def kept(self, state: State, x: Datum) -> Datum:
        if isinstance(x, tuple):
            return tuple(self.kept(state, each) for each in x)
        if self.ranges:
            width = x.type.bits
            within = [
                wrapped(x.bits - low % (1 << width), width) < (high - low) % (1 << width)
                for low, high in self.ranges
            ]
            x = x.spoiled(~np.logical_or.reduce(within))
        if self.excluded_classes:
            x = x.spoiled(classes(x) & self.excluded_classes != 0)
        if x.type.is_pointer:
            x = x.spoiled((x.bits % self.align != 0) | (x.bits == 0) & self.nonnull)
            for address in set(x.bits.tolist()):
                self._rely_on(state, address)
        if self.defined and x.poison is not None and x.poison.any():
            raise UndefinedBehaviour("a noundef value is poison")
        return x

    def _rely_on(self, state: State, address: int) -> None:
        if region := state.memory.find(address):
            region.alignment = max(region.alignment, self.align)
        if self.dereferenceable and address:
            region, _ = state.memory.locate(address, self.dereferenceable, 1)
            region.promised += (address, address + self.dereferenceable)
