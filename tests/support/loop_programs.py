"""Runs C loops through `lanefit cc`, beside their -O0 build and against unmapped pages."""

from runnable import require
from running import tool

from lanefit.tools.fuzz.c.scalar import running
from lanefit.tools.fuzz.c.scalar.program import Program

EACH = "for (int i = 0; i < n; i++)"
_NEEDS = {"loops-x86": "sse2", "loops-aarch64": "neon", "loops-hexagon": "hvx"}


def program(name, body, types="u8 u8 u8 u8", **options):
    """`EACH` in the body stands for the usual loop. Types that are left out are bytes."""
    return Program(name, body.replace("EACH", EACH), [*types.split(), *["u8"] * 3][:4], **options)


def results_of(programs, subject="loops-x86", flags=None, **options):
    """By name. All go into one file, which is compiled once."""
    tool("clang-22")
    require(_NEEDS[subject])
    results = running.check(subject, programs, flags or running.flags_for(subject, 0), **options)
    return {each.name: result for each, result in zip(programs, results, strict=True)}
