"""Widens the loops of one source file, and fits the vectors that it came with."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lanefit.ir.module import Definition, Module
from lanefit.llvm import client
from lanefit.llvm.machine import Machine, Options
from lanefit.optimizer import Widening, widen_loops
from lanefit.pipeline import fit_module
from lanefit.source import Source

if TYPE_CHECKING:
    from lanefit.tools.cc.stages import Stages

_VECTOR = re.compile(r"<\d+ x [^>]+>")
_INTRINSIC = re.compile(
    r"@(?:llvm\.(?:x86|aarch64|wasm|hexagon|exp|log|sin|cos|tanh|pow)|_ZGV)[\w.]+"
)
_NAME = re.compile(r'@("[^"]*"|[^(]*)\(')


def improve(stages: Stages, bitcode: bytes, early: bytes, settings: Mapping[str, Any]) -> bytes:
    """Returns the very bitcode that it was given if there is nothing to gain.

    Without `early`, the compiler has not vectorized: it is at -O0, or leaves that to the linker.
    """
    options = Options(**settings)
    with Source(stages.source.path, bitcode).reporting():
        module = Module(early.decode() if early else client.read(bitcode)[0])
        # What LLVM's vectorizer makes later is already of the machine's size.
        scalar = {_name(each) for each in module.definitions() if not each.mentions_vectors()}
        has_vectors = len(scalar) < len(module.definitions())
        widening = widen_loops(module, Machine(options)) if stages.widens else Widening()
        _report(stages, widening)
        if not (widening.steps or has_vectors):
            return bitcode
        text = str(module)
        if early:
            late = stages.vectorize(client.write(text, bitcode=True)) if widening.steps else bitcode
            text = client.read(late)[0]
        if has_vectors:
            module = Module(text)
            before = [_vocabulary(each.text) for each in module.definitions()]
            text = fit_module(
                module,
                Machine(options),
                must_fit=False,
                is_fitted=lambda each: each.mentions_vectors() and _name(each) not in scalar,
            )
            after = [_vocabulary(each.text) for each in Module(text).definitions()]
            if after == before and not widening.steps:
                return bitcode
        return client.write(widening.finish(text), bitcode=True)


def _name(definition: Definition) -> str:
    match = _NAME.search(definition.header)
    assert match
    return match[1]


def _vocabulary(function: str) -> set[str]:
    """A function that ends with the vectors and target intrinsics it began with needed nothing."""
    return {*_VECTOR.findall(function), *_INTRINSIC.findall(function)}


def _report(stages: Stages, widening: Widening) -> None:
    """As clang does, for the passes whose names -Rpass and -Rpass-missed match."""
    for remark in widening.remarks:
        option = "-Rpass" if remark.width else "-Rpass-missed"
        pattern = stages.command.last(f"{option}=.*").partition("=")[2]
        if pattern and re.search(pattern, "lanefit"):
            place = (
                f"{remark.file}:{remark.line}:{remark.column}"
                if remark.line
                else stages.source.path
            )
            print(f"{place}: remark: {remark} [{option}=lanefit]", file=sys.stderr)
