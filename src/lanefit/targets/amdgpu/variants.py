"""Keeps a function that is short of registers from being worse than LLVM would have made it.

Its spills and occupancy are known only once it is scheduled and allocated. So such a function is
also built as it was written, and both forms with LLVM's other schedule.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from typing import NamedTuple

from lanefit.errors import LanefitError
from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME, unquoted
from lanefit.targets.amdgpu.record import Chip
from lanefit.targets.amdgpu.regalloc.report import Cost, costs

Builder = Callable[[str], bytes]  # from IR to assembly with LLVM's comments
_SCHEDULE = "amdgpu-sched-strategy"
_FUNCTION = re.compile(rf"@({NAME})\(")
_MOST_LANES = 512  # no budget holds more dwords, and plain LLVM's time grows steeply with width


class _Variant(NamedTuple):
    is_fitted: bool
    schedule: str = ""


_FITTED = _Variant(True)
_FEWEST_REGISTERS = "iterative-minreg"
_PEERS = (_Variant(False), _Variant(False, _FEWEST_REGISTERS))
_OTHERS = (_Variant(True, _FEWEST_REGISTERS), *_PEERS)


def best_of_each(
    text: str, unfitted: Mapping[str, str], chip: Chip, build: Builder, by_llvm: Builder
) -> str:
    """The module, with each function that would lose to LLVM's in a form that does not."""

    def measure(variant: _Variant, names: Collection[str], builder: Builder) -> dict[str, Cost]:
        try:
            code = builder(_with_variants(text, unfitted, dict.fromkeys(names, variant)))
        except LanefitError:  # LLVM often cannot build what is not fitted
            return {}
        return costs(code.decode(errors="replace"), dict.fromkeys(names, chip))

    names = _swappable(text, unfitted)
    fitted = measure(_FITTED, names, build) if names else {}
    names = [
        name for name, cost in fitted.items() if cost.frame or cost.occupancy < chip.most_waves
    ]
    peers = {variant: measure(variant, names, by_llvm) for variant in _PEERS if names}
    bars = {
        name: reduce(Cost.best_of_both, own)
        for name in names
        if (own := [each[name] for each in peers.values() if name in each])
    }
    losers = [name for name, bar in bars.items() if fitted[name].loss_against(bar)]
    if not losers:
        return text
    known = {_FITTED: fitted, **(peers if build is by_llvm else {})}
    known |= {each: measure(each, losers, build) for each in _OTHERS if each not in known}

    def best(name: str) -> _Variant:
        def rank(variant: _Variant) -> tuple[object, ...]:
            """No form may match both of LLVM's, but one of those always matches itself."""
            cost = known[variant][name]
            losses = [
                bool(cost.loss_against(each[name])) for each in peers.values() if name in each
            ]
            return sum(losses), -cost.occupancy, cost.traffic, cost.frame

        return min((variant for variant in known if name in known[variant]), key=rank)

    return _with_variants(text, unfitted, {name: best(name) for name in losers})


def _swappable(text: str, unfitted: Mapping[str, str]) -> list[str]:
    """All but the widest, those that pass vectors in pieces by now, and their callers."""

    def signature(definition: str) -> str:
        return re.split(r" #\d+|\n", definition, maxsplit=1)[0]

    kept = {signature(each.text) for each in Module(text).definitions()}
    changed = {name for name, body in unfitted.items() if signature(body) not in kept}
    return [
        name
        for name, body in unfitted.items()
        if max(map(int, re.findall(r"<(\d+) x ", body)), default=0) <= _MOST_LANES
        and changed.isdisjoint(map(unquoted, _FUNCTION.findall(body)))
    ]


def _with_variants(text: str, unfitted: Mapping[str, str], chosen: Mapping[str, _Variant]) -> str:
    module = Module(text)
    for definition in module.definitions():
        variant = chosen.get(name := unquoted(definition.name), _FITTED)
        if not variant.is_fitted:
            definition.text = unfitted[name]
        if variant.schedule and _SCHEDULE not in module.string_attributes(definition.header):
            definition.set_attributes({_SCHEDULE: variant.schedule})
    return str(module)
