"""Finds the signature of any of LLVM's intrinsics by its name.

`data/` has one file for each target, read when a name with that prefix is first looked up.
`scripts/generate_intrinsics.py` writes them. A line is a signature, then the names that have it:

    same 0, immarg i1 -> int 0 = abs ctlz cttz
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from lanefit.intrinsics import descriptors
from lanefit.intrinsics.descriptors import Descriptor
from lanefit.intrinsics.signature import Signature
from lanefit.ir.scanner import parse_type

GENERIC = "generic"
_DATA = os.path.join(os.path.dirname(__file__), "data")
_NUMBERED: dict[str, Callable[..., Descriptor]] = {
    "same": descriptors.same,
    "extended": descriptors.extended,
    "truncated": descriptors.truncated,
    "part": descriptors.part,
    "subdivided": descriptors.subdivided,
    "element": descriptors.element,
    "integers": descriptors.as_integers,
    "pointers": descriptors.Pointers,
}


@lru_cache(maxsize=4096)
def lookup(name: str) -> Signature | None:
    """The intrinsic with the longest run of the name's dotted parts. Only an overloaded one may
    leave parts over; like LLVM, this does not ask that they spell the right types.
    """
    if not name.startswith("llvm."):
        return None
    entries, base, longer = _entries(_table_of(name)), name.removeprefix("llvm."), ""
    while base and base not in entries:
        base, longer = base.rpartition(".")[0], f"{base}."
    if not base or (longer and any(each.startswith(longer) for each in entries)):
        return None  # `memcpy.element.x` starts as another name does, so it is no `memcpy`
    signature = _signature(f"llvm.{base}", entries[base])
    return signature if signature.name == name or signature.overloads else None


def names(*tables: str) -> Iterator[str]:
    """The intrinsics with these prefixes, or all of them."""
    for table in tables or prefixes():
        yield from (f"llvm.{name}" for name in sorted(_entries(table)))


def belongs_to_a_target(name: str) -> bool:
    return name.startswith("llvm.") and _table_of(name) != GENERIC


@cache
def prefixes() -> list[str]:
    return sorted(name.removesuffix(".txt") for name in os.listdir(_DATA))


def _table_of(name: str) -> str:
    prefix = name.split(".")[1]
    return prefix if prefix in prefixes() else GENERIC


@cache
def _entries(table: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    with open(os.path.join(_DATA, f"{table}.txt"), encoding="ascii") as file:
        for line in file:
            if not line.startswith("#"):
                signature, _, listed = line.partition(" = ")
                entries |= dict.fromkeys(listed.split(), signature)
    return entries


def _signature(name: str, text: str) -> Signature:
    parameters, results = (
        list(filter(None, side.strip().split(", "))) for side in text.split("->")
    )
    return Signature(
        name,
        tuple(map(_descriptor, results)),
        tuple(_descriptor(each.removeprefix("immarg ")) for each in parameters if each != "..."),
        variadic="..." in parameters,
        immediates=frozenset(n for n, each in enumerate(parameters) if each.startswith("immarg ")),
    )


@cache
def _descriptor(text: str) -> Descriptor:
    head, *words = text.split(" ")
    if head in descriptors.KINDS and words:  # `float 0` is a slot; `float` alone is the type
        return descriptors.Overload(head, int(words[0]))
    if head == "shaped":
        return descriptors.shaped(int(words[0]), _descriptor(" ".join(words[1:])))
    if head in _NUMBERED:
        return _NUMBERED[head](*map(int, words))
    return descriptors.Fixed(parse_type(text))
