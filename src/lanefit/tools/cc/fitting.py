"""Fits the bitcode of one source file, if it has anything to fit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from lanefit.llvm import client
from lanefit.source import Source

_VECTOR = re.compile(r"<\d+ x [^>]+>")
_INTRINSIC = re.compile(r"@llvm\.(?:x86|aarch64|wasm|hexagon)\.[\w.]+")


def fit_in_place(bitcode: Path, source_name: str, settings: Mapping[str, str]) -> bool:
    """Returns whether it changed. The engine is imported only for a file that has vectors."""
    source = Source(source_name, bitcode.read_bytes())
    with source.reporting():
        text = client.read(source.data)[0]
        if not _VECTOR.search(text):
            return False
        from lanefit.ir.module import Module
        from lanefit.llvm.machine import Machine, Options
        from lanefit.pipeline import fit_module

        module = Module(text)
        before = [_vocabulary(each.text) for each in module.definitions()]
        fitted = fit_module(module, Machine(Options(**settings)), must_fit=False)
        if [_vocabulary(each.text) for each in Module(fitted).definitions()] == before:
            return False
        bitcode.write_bytes(client.write(fitted, bitcode=True))
    return True


def _vocabulary(function: str) -> set[str]:
    """A function that ends with the vectors and target intrinsics it began with needed nothing."""
    return {*_VECTOR.findall(function), *_INTRINSIC.findall(function)}
