"""Finds the target that a name, a file, a CPU or a function's attributes stand for."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from lanefit.errors import UsageError
from lanefit.ir import traits
from lanefit.ir.types import f32, f64
from lanefit.llvm import client
from lanefit.targets.amdgpu import record as amdgpu
from lanefit.targets.arm32 import record as arm32
from lanefit.targets.hvx import record as hvx
from lanefit.targets.loongarch import record as loongarch
from lanefit.targets.neon import record as neon
from lanefit.targets.power import record as power
from lanefit.targets.rvv import record as rvv
from lanefit.targets.s390x import record as s390x
from lanefit.targets.spirv import record as spirv
from lanefit.targets.sve import record as sve
from lanefit.targets.target import Target
from lanefit.targets.wasm import record as wasm
from lanefit.targets.x86 import record as x86

if TYPE_CHECKING:
    from lanefit.passes.select.common import Selector

GENERIC = tuple(
    Target(
        f"generic{bits}",
        f"any architecture with {bits}-bit vectors",
        register_bits=bits,
        fuses_loops=False,
    )
    for bits in (128, 256, 512)
)
# Each has TARGETS, the ARCHITECTURES of its triples, and for_machine, which may give None.
_FAMILIES = (x86, neon, arm32, rvv, power, loongarch, s390x, wasm, hvx, amdgpu, spirv)
TARGETS: dict[str, Target] = {
    target.name: target
    for listed in (*(f.TARGETS for f in _FAMILIES), GENERIC)
    for target in listed
}


@cache
def selector_for(family: str) -> Selector:
    """A family's rules are imported only when a function is fitted to it."""
    if not family:
        from lanefit.passes.select.common import Selector

        return Selector()
    selector: Selector = import_module(f"lanefit.targets.{family}.selector").SELECTOR
    return selector


def architecture(triple: str) -> str:
    """One name for all the spellings of a family's architecture."""
    name = triple.split("-", maxsplit=1)[0]
    spellings = (family.ARCHITECTURES for family in _FAMILIES)
    return next((str(each[0]) for each in spellings if name in each), name)


def same_architecture(one: str, other: str) -> bool:
    return architecture(one) == architecture(other)


@cache
def with_vector_library(target: Target, library: str) -> Target:
    """The target, if it has one, with the math functions of a vector library as its own."""
    if library == "builtin":
        # A generic target claims every operation, but LLVM would call the C library for these.
        lacks = None if target.family else dict.fromkeys(traits.LIBRARY_MATH, (f32, f64))
        return target.extend(target.name, lacks=lacks, vector_library=library)
    if not library or target.family not in ("x86", "neon"):
        return target
    native = dict.fromkeys(traits.VECTOR_LIBRARY_MATH, (f32, f64))
    return target.extend(target.name, native=native, vector_library=library)


def with_vector_length(target: Target, attributes: str) -> Target:
    """The target with the least length of SVE registers that a function's attributes promise."""
    stated = re.search(r"\bvscale_range\((\d+)", attributes)
    if stated and int(stated[1]) > 1 and "sve" in target.extensions:
        return sve.with_registers(target, 128 * int(stated[1]))
    return target


def named(name: str, cpu: str = "", features: str = "") -> Target:
    """A target by name or TOML file, refined as llc's -mcpu and -mattr would."""
    if name == "native":
        target = replace(for_machine(*client.host()), name=name)
    elif name in TARGETS:
        target = TARGETS[name]
    elif name.endswith(".toml"):
        target = import_module("lanefit.targets.described.record").load(name)
    else:
        known = ", ".join(TARGETS)
        raise UsageError(
            f"unknown target '{name}'; the targets are native, {known} or a .toml file"
        )
    if not (cpu or features):
        return target
    inherited = "" if cpu and name == "native" else target.features
    features = ",".join(filter(None, (inherited, features)))
    cpu = checked_cpu(target.triple, cpu, features)
    if not target.triple or name.endswith(".toml"):
        return replace(target, cpu=cpu or target.cpu, features=features)
    return replace(for_machine(target.triple, cpu or target.cpu, features), name=name)


def checked_cpu(triple: str, cpu: str, features: str) -> str:
    """The CPU that the user named, once LLVM is known to have it and the features."""
    cpu = client.host()[1] if cpu == "native" else cpu
    if triple and (cpu or features):
        client.check_machine(triple, cpu, features)
    return cpu


@cache
def for_machine(triple: str, cpu: str, features: str) -> Target:
    """The target that LLVM would generate code for, given these three."""
    family = next((each for each in _FAMILIES if architecture(triple) in each.ARCHITECTURES), None)
    target: Target = (family and family.for_machine(triple, cpu, features)) or GENERIC[0]
    return replace(target, triple=triple, cpu=cpu or target.cpu, features=features)


def why_host_cannot_run(target: Target) -> str:
    """Nothing if it can."""
    native = named("native")
    if target.triple and not same_architecture(target.triple, native.triple):
        return f"this machine cannot run code for the target '{target.name}'"
    if missing := sorted(target.extensions - native.extensions):
        return f"the target '{target.name}' needs {', '.join(missing)}, which this machine lacks"
    return ""
