"""What this process cannot run."""

from __future__ import annotations

import re
from collections.abc import Mapping

from lanefit.errors import LanefitError
from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import NAME, unquoted
from lanefit.llvm import client

_SYNONYMS = {"amd64": "x86_64", "x86_64h": "x86_64", "arm64": "aarch64"}
# The parts of a triple that bring another object format, calling convention or pointer size.
_OTHER_ABIS = re.compile(r"windows|win32|mingw|cygwin|uefi|apple|darwin|macos|coff|macho|x32|ilp32")
# Features that compilers use unasked, or for vector intrinsics. A CPU's name also implies others,
# for the kernel and for security, which many machines lack and no ordinary code needs.
_COMPUTING = re.compile(
    r"s+e\d|avx|fma|f16c|xop|bmi|tbm|adx|lzcnt|popcnt|movbe|gfni|v?aes|sha|v?pclmul|amx|egpr|ndd"
    r"|neon|sve|lse|crc"
)
_ASKS_THE_CPU = re.compile(r"cpuid|__cpu_model|__cpu_features|getauxval| ifunc ")


def check_module(module: Module) -> None:
    """Raises an error if jit cannot load the module."""
    if module.triple and _abi(module.triple) != _abi(client.host()[0]):
        raise LanefitError(f"this machine cannot run a module for '{module.triple}'")
    if variable := next(module.lines(rf'(@{NAME}) = [^"\n]*\bthread_local\b'), None):
        raise LanefitError(
            f"{variable[1]} is thread-local, which jit cannot load; build a shared library"
        )


def _abi(triple: str) -> tuple[str, bool]:
    architecture = triple.partition("-")[0]
    return _SYNONYMS.get(architecture, architecture), bool(_OTHER_ABIS.search(triple))


def missing_features(name: str, definitions: Mapping[str, Definition]) -> list[str]:
    """What this CPU lacks for a function, and for all that it names.

    A function that asks the CPU is trusted to choose its callees.
    """
    triple, _, features = client.host()
    absent = [each[1:] for each in features.split(",") if each.startswith("-")]
    candidates = tuple(filter(_COMPUTING.match, absent))
    missing, seen, work = set[str](), {name}, [name]
    while work:
        definition = definitions[work.pop()]
        stated = definition.module.string_attributes(definition.header)
        machine = stated.get("target-cpu", ""), stated.get("target-features", "")
        if any(machine):
            missing |= client.implied_features(triple, *machine, candidates)
        named = set(map(unquoted, re.findall(f"@({NAME})", definition.text))) & definitions.keys()
        if not any(_ASKS_THE_CPU.search(definitions[each].text) for each in named):
            work += named - seen
            seen |= named
    return sorted(missing)
