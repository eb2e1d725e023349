"""Keeps a function from being worse than LLVM would have made it.

Its spills, its occupancy and its length are known only once it is scheduled and allocated. So it
is also built as it was written and, if it is short of registers, with LLVM's other schedule.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from math import inf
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
# Where LLVM's back ends are known to err: odd elements, masks packed into bytes, rounded bfloats.
_ODD_VECTOR = re.compile(
    r"<\d+ x (?!(?:i1|i8|i16|i32|i64|half|bfloat|float|double)>|ptr)"
    r"|(?:load|store|bitcast) .*x i1>"
    r"|(?:f(?:add|sub|mul|div|rem|ptrunc)|itofp|@llvm\.(?!is\.fpclass))\b.*x bfloat>"
)


class _Variant(NamedTuple):
    is_fitted: bool
    schedule: str = ""


_Known = Mapping[_Variant, Mapping[str, Cost]]
_FITTED = _Variant(True)
_FEWEST_REGISTERS = "iterative-minreg"
_PEERS = (_Variant(False), _Variant(False, _FEWEST_REGISTERS))
_VARIANTS = (_FITTED, _Variant(True, _FEWEST_REGISTERS), *_PEERS)  # a tie goes to the first


def best_of_each(
    text: str, unfitted: Mapping[str, str], chip: Chip, build: Builder, by_llvm: Builder
) -> str:
    """The module, with each function in its best form."""
    forms = _Forms(text, unfitted, chip)
    fitted = forms.costs(_FITTED, unfitted, build)
    short = forms.with_callees(
        name for name, cost in fitted.items() if cost.frame or cost.occupancy < chip.most_waves
    )
    plain = {name for name, cost in fitted.items() if cost.length and forms.is_plain(name)}

    def measure(variant: _Variant, names: set[str], builder: Builder) -> dict[str, Cost]:
        return forms.costs(variant, names & short if variant.schedule else names, builder)

    peers = {variant: measure(variant, short | plain, by_llvm) for variant in _PEERS}

    def best(name: str, known: _Known, schedule: str = "") -> _Variant:
        rivals = [each[name] for each in peers.values() if name in each]

        def rank(variant: _Variant) -> tuple[object, ...]:
            """No form may match both of LLVM's, but each of those matches itself."""
            cost = known[variant][name]
            losses = sum(bool(cost.loss_against(rival)) for rival in rivals)
            waves = min(cost.occupancy, max((each.occupancy for each in rivals), default=0))
            length = (cost.length or inf) if name in plain else 0
            return losses, -waves, cost.traffic, cost.frame, variant.schedule != schedule, length

        built = (each for each in _VARIANTS if name in known.get(each, ()))
        return min(built, key=rank, default=_FITTED)

    known = {_FITTED: fitted, **peers}
    undecided = forms.with_callees(
        name for name, cost in fitted.items() if cost.frame or best(name, known) != _FITTED
    )
    to_build = _VARIANTS[1:2] if build is by_llvm else _VARIANTS[1:]
    known |= {variant: measure(variant, undecided, build) for variant in to_build}
    chosen = {name: best(name, known) for name in undecided}
    # A caller keeps its values above its callees' registers, so they should take few as well.
    frugal = forms.with_callees(name for name, variant in chosen.items() if variant.schedule)
    return forms.text(chosen | {name: best(name, known, _FEWEST_REGISTERS) for name in frugal})


class _Forms:
    def __init__(self, text: str, unfitted: Mapping[str, str], chip: Chip) -> None:
        self._text, self._unfitted, self._chip = text, unfitted, chip
        self._mentioned = {
            name: unfitted.keys() & map(unquoted, _FUNCTION.findall(body))
            for name, body in unfitted.items()
        }
        fitted = {unquoted(each.name): each.text for each in Module(text).definitions()}
        # An internal function may take its vectors in pieces by now. Its callers must agree.
        changed = {
            name
            for name, body in unfitted.items()
            if _signature(body) != _signature(fitted.get(name, ""))
        }
        self._restorable = {
            name
            for name, body in unfitted.items()
            if max(_lane_counts(body), default=0) <= _MOST_LANES
            and changed.isdisjoint(self._mentioned[name])
        }

    def with_callees(self, names: Iterable[str]) -> set[str]:
        found, work = set[str](), list(names)
        while work:
            if (name := work.pop()) not in found:
                found.add(name)
                work += self._mentioned[name]
        return found

    def is_plain(self, name: str) -> bool:
        """Whether it has vectors, all of which can be trusted to LLVM."""
        body = self._unfitted[name]
        return bool(_lane_counts(body)) and not _ODD_VECTOR.search(body)

    def costs(self, variant: _Variant, names: Collection[str], build: Builder) -> dict[str, Cost]:
        """Of those of the functions that can take this form."""
        names = [name for name in names if variant.is_fitted or name in self._restorable]
        try:
            code = build(self.text(dict.fromkeys(names, variant))) if names else b""
        except LanefitError:  # LLVM often cannot build what is not fitted
            return {}
        return costs(code.decode(errors="replace"), dict.fromkeys(names, self._chip))

    def text(self, chosen: Mapping[str, _Variant]) -> str:
        module = Module(self._text)
        for definition in module.definitions():
            variant = chosen.get(name := unquoted(definition.name), _FITTED)
            if not variant.is_fitted:
                definition.text = self._unfitted[name]
            if variant.schedule and _SCHEDULE not in module.string_attributes(definition.header):
                definition.set_attributes({_SCHEDULE: variant.schedule})
        return str(module)


def _signature(definition: str) -> str:
    """Without the attributes and the names of the parameters, which fitting may change."""
    header = re.split(r" #\d+| !\w|\{?\n", definition, maxsplit=1)[0]
    return re.sub(rf" %{NAME}(?=[,)])", "", header).strip()


def _lane_counts(definition: str) -> list[int]:
    return [int(count) for count in re.findall(r"<(\d+) x ", definition)]
