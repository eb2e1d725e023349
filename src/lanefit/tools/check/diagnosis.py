"""Says everything that is wrong with an input. Valid input never gets here."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from lanefit.errors import Diagnostic, LanefitError, PlacedError
from lanefit.llvm import client
from lanefit.llvm.raw import as_text, blanked, is_bitcode
from lanefit.source import Source
from lanefit.tools.check import verdicts
from lanefit.tools.check.calls import Fault, find_faults
from lanefit.tools.check.locator import Locator
from lanefit.tools.check.sites import find_sites

_OUR_LLVM = 22
_PRODUCER = re.compile(r'"[^"\n]*(?:clang|flang|LLVM) version (\d+)')
_NEWER_SPELLING = re.compile(r"\btarget_mem:|[ (]f0x[\dA-F]+\b|\bdenormal_fpenv\(")


def locator_for(source: Source) -> Locator:
    if is_bitcode(source.data):
        return Locator(source.name, _printed(source), has_lines=False)
    return Locator(source.name, as_text(source.data))


def _printed(source: Source) -> str:
    try:
        return client.print_unverified(source.data)
    except LanefitError:
        return ""


class Diagnosis:
    """With `opaque`, an unknown `llvm.*` name is no fault."""

    def __init__(self, source: Source, *, opaque: bool) -> None:
        self._source, self._locator = source, locator_for(source)
        sites = list(find_sites(self._locator))
        faults = list(find_faults(sites))
        self._faults = [each for each in faults if not (opaque and each.is_unknown_name)]
        declared = {site.name for site in sites if not site.is_call}
        unknown = {each.site.name: each.site for each in faults if opaque and each.is_unknown_name}
        # LLVM's parser takes a call of an unknown name only if it is declared.
        self.missing_declarations = "".join(
            f"\n{site.type.declaration(site.spelling)}"
            for name, site in unknown.items()
            if name not in declared
        )

    def of_declarations(self, names: Collection[str]) -> list[Diagnostic]:
        """For a module that LLVM accepts, and in which it left these bad declarations."""
        return [self._shown(each) for each in self._faults if each.site.name in names]

    def of_rejection(self, error: LanefitError) -> list[Diagnostic]:
        """What LLVM says is added where it is not about the same intrinsics."""
        found = list(map(self._shown, self._faults))
        if isinstance(error, client.VerifierError):
            found += self._verdicts(str(error))
        elif not found or (isinstance(error, PlacedError) and not self._explains(error)):
            found += self._source.located(self._with_version(error)).diagnostics
        return sorted(found, key=lambda each: (not each.line, each.line, each.column))

    def _with_version(self, error: LanefitError) -> LanefitError:
        """A syntax error in text that shows a newer LLVM's hand says so."""
        if not isinstance(error, PlacedError):
            return error
        text = as_text(self._source.data)
        producer = _PRODUCER.search(text)
        is_newer = producer and int(producer[1]) > _OUR_LLVM
        if not (is_newer or _NEWER_SPELLING.search(blanked(text))):
            return error
        note = f"a newer LLVM wrote this, and lanefit reads the IR of LLVM {_OUR_LLVM} and older"
        return PlacedError(f"{error.message}; {note}", error.line, error.column)

    def _shown(self, fault: Fault) -> Diagnostic:
        return self._locator.diagnostic(fault.offset, fault.mismatch.message)

    def _explains(self, error: PlacedError) -> bool:
        places = (self._locator.diagnostic(each.site.offset, "") for each in self._faults)
        return any(place.line == error.line for place in places)

    def _verdicts(self, report: str) -> Iterator[Diagnostic]:
        blamed = {f"@{each.site.name}" for each in self._faults}
        others = [
            verdict
            for verdict in verdicts.split_verdicts(report)
            if not any(name in subject for subject in verdict.subjects for name in blamed)
        ]
        printed = Locator("", _printed(self._source) if others else "")
        places = verdicts.offsets(others, self._locator, printed)
        for verdict, offset in zip(others, places, strict=True):
            yield self._locator.diagnostic(offset, verdict.text)
