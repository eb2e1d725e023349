"""Judges each declaration and call of an intrinsic against its signature."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from lanefit.errors import LanefitError
from lanefit.intrinsics import table
from lanefit.intrinsics.descriptors import Fixed, lane_type
from lanefit.intrinsics.signature import Mismatch, Signature, SignatureError
from lanefit.ir import traits, types
from lanefit.ir.types import StructType, Type
from lanefit.llvm import client
from lanefit.tools.check.locator import Locator
from lanefit.tools.check.sites import Site, find_sites

# Up to LLVM 21 these had their alignment as a parameter, in this place.
_OLD_ALIGNMENTS = {
    traits.MASKED_LOAD: 1,
    traits.GATHER: 1,
    traits.MASKED_STORE: 2,
    traits.SCATTER: 2,
}
_TYPE_SUFFIX = re.compile(r"(?:\.(?:(?:nx)?v\d+|p\d+)*(?:i\d+|b?f\d+|p\d+))+$")
_LITERAL = re.compile(r"-?\d+|true|false")


class Fault(NamedTuple):
    site: Site
    mismatch: Mismatch
    is_unknown_name: bool = False

    @property
    def offset(self) -> int:
        place, arguments = self.mismatch.argument, self.site.arguments
        return (
            self.site.offset if place is None or not arguments[place:] else arguments[place].offset
        )


def find_faults(sites: list[Site]) -> Iterator[Fault]:
    declared = {site.name: site for site in sites if not site.is_call}
    for site in sites:
        declaration = declared.get(site.name, site)
        if declaration.type.text != site.type.text and not _faults(declaration):
            yield from (Fault(site, each) for each in _differences(site, declaration))
        else:
            yield from _faults(site)


def _faults(site: Site) -> list[Fault]:
    faults = _faults_today(site)
    if not faults:
        return [Fault(site, each) for each in _broken_call_rules(site)] if site.is_call else []
    if (upgraded := _upgraded(_probe(site))) is None:
        if faults[0].is_unknown_name:
            message = f"{site.name} is an old intrinsic, and never had the type {site.type}"
            return [Fault(site, Mismatch(message))]
        return faults
    if any(each.name == site.name and each.type.text == site.type.text for each in upgraded):
        return faults
    left = [fault.mismatch.message for each in upgraded for fault in _faults_today(each)]
    if left and not faults[0].is_unknown_name:
        return faults
    return [Fault(site, Mismatch(f"once {site.name} is upgraded, {each}")) for each in left]


def _faults_today(site: Site) -> list[Fault]:
    """What is wrong with a site, unless it is an old form that LLVM upgrades."""
    if not (signature := _signature_for(site)):
        nearest = _nearest(site.name)
        advice = f"; did you mean {nearest}?" if nearest else ""
        return [Fault(site, Mismatch(f"unknown intrinsic {site.name}{advice}"), True)]
    try:
        signature.match(site.type)
    except SignatureError as error:
        return [Fault(site, each) for each in error.mismatches]
    return []


def _signature_for(site: Site) -> Signature | None:
    signature = table.lookup(site.name)
    if signature and signature.name in _OLD_ALIGNMENTS and len(site.type.parameters) == 4:
        place, parameters = _OLD_ALIGNMENTS[signature.name], signature.parameters
        with_alignment = (*parameters[:place], Fixed(types.i32), *parameters[place:])
        return signature._replace(parameters=with_alignment, immediates=frozenset({place}))
    return signature


def _broken_call_rules(site: Site) -> Iterator[Mismatch]:
    """The two of the verifier's further rules that are most often broken."""
    signature = _signature_for(site)
    assert signature
    if signature.name in traits.REDUCTIONS:
        *others, vector = site.type.parameters
        of_floats = signature.name.startswith("llvm.vector.reduce.f")
        if not (lane_type(vector).is_float if of_floats else lane_type(vector).is_int):
            found = f"argument {len(others) + 1} of {signature.name} is {vector}"
            wanted = "floats" if of_floats else "integers"
            yield Mismatch(f"{found}, expected a vector of {wanted}", len(others))
    for n, argument in enumerate(site.arguments):
        if n in signature.immediates and argument.value.startswith("%"):
            found = f"argument {n + 1} of {signature.name} is {argument.type} {argument.value}"
            yield Mismatch(f"{found}, expected a constant", n)


def _differences(call: Site, declaration: Site) -> Iterator[Mismatch]:
    found, wanted = call.type, declaration.type
    if (len(found.parameters), found.variadic) != (len(wanted.parameters), wanted.variadic):
        yield Mismatch(f"{call.name} is called as {found}, expected {wanted} (as declared)")
        return
    pairs = zip((found.result, *found.parameters), (wanted.result, *wanted.parameters), strict=True)
    for n, (one, other) in enumerate(pairs):
        if one is not other:
            what = f"argument {n}" if n else "the result"
            message = f"{what} of {call.name} is {one}, expected {other} (as declared)"
            yield Mismatch(message, n - 1 if n else None)


def _probe(site: Site) -> str:
    """A module with only this site. Which old forms LLVM upgrades is known to LLVM alone."""
    structs = _named_structs((site.type.result, *site.type.parameters))
    text = "".join(
        f"{name} = type {types.struct(*each.fields, packed=each.packed)}\n"
        for name, each in structs.items()
    )
    text += f"{site.type.declaration(site.spelling)}\n"
    if not site.is_call:
        return text
    parameters, arguments = [], []
    for n, (type_, _, value) in enumerate(site.arguments):
        if type_ is types.metadata:
            arguments.append("metadata !{}")
        elif type_.is_int and _LITERAL.fullmatch(value):
            arguments.append(f"{type_} {value}")
        else:
            arguments.append(f"{type_} %a{n}")
            parameters.append(arguments[-1])
    call = f"call {site.type} {site.spelling}({', '.join(arguments)})"
    return f"{text}define void @probe({', '.join(parameters)}) {{\n{call}\nret void\n}}"


def _named_structs(within: Iterable[Type]) -> dict[str, StructType]:
    found: dict[str, StructType] = {}
    pending = list(within)
    while pending:
        if (type_ := pending.pop()).text not in found:
            if isinstance(type_, StructType) and type_.text.startswith("%"):
                found[type_.text] = type_
            pending += type_.members()
    return found


@lru_cache(maxsize=1024)
def _upgraded(probe: str) -> list[Site] | None:
    """The declarations that are left once LLVM has read the probe; None if that kills LLVM."""
    try:
        text = client.print_unverified(probe)
    except client.StoppedError:
        return None
    except LanefitError:  # such as a type that cannot exist, which LLVM will name in its place
        return []
    return [site for site in find_sites(Locator("", text)) if not site.is_call]


@lru_cache(maxsize=1024)
def _nearest(name: str) -> str:
    """Some names end as a type suffix does, so the name is tried with and without its own."""
    scores: dict[str, float] = {}
    for stem in (_TYPE_SUFFIX.sub("", name)[5:], name[5:]):
        for close in difflib.get_close_matches(stem, _rivals(name)):
            score = difflib.SequenceMatcher(None, close, stem).ratio()
            scores[close] = max(score, scores.get(close, 0))
    best = (each for each in sorted(scores) if scores[each] == max(scores.values()))
    return " or ".join(f"llvm.{each}" for each in best)


def _rivals(name: str) -> list[str]:
    """The names of the target that this one's prefix is or resembles, and the generic ones."""
    prefixes = difflib.get_close_matches(name.split(".")[1], table.prefixes(), 1, 0.6)
    return [each[5:] for each in table.names(table.GENERIC, *prefixes)]
