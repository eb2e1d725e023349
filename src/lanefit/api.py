"""The Python interface. The command line is a thin layer over it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from lanefit.errors import LanefitError
from lanefit.llvm import client
from lanefit.llvm.machine import Machine, Options
from lanefit.optimizer import build_module
from lanefit.pipeline import printer
from lanefit.source import IR, Source
from lanefit.targets import registry
from lanefit.tools import check

if TYPE_CHECKING:
    from lanefit.llvm.jit import Library


def _fitted(
    source: Source, machine: Machine, *, must_fit: bool = False, print_after: str = ""
) -> tuple[str, str]:
    observe = printer(print_after)
    module = check.read(source, machine.default_triple, opaque=must_fit)
    return build_module(module, machine, observe, must_fit=must_fit), module.triple


def legalize(
    ir: IR,
    target: str | None = None,
    *,
    cpu: str = "",
    features: str = "",
    veclib: str = "",
    optimize: bool = False,
) -> str:
    """IR text in which every vector fits the target."""
    return write_legalized(ir, Options(target, cpu, features, veclib, optimize=optimize)).decode()


def write_legalized(
    ir: IR, options: Options, *, bitcode: bool = False, print_after: str = ""
) -> bytes:
    source, machine = Source.of(ir), Machine(options, is_final=False)
    with source.reporting():
        text, _ = _fitted(source, machine, must_fit=True, print_after=print_after)
        return client.write(text, bitcode=bitcode)


def compile(  # noqa: A001 - the natural name, and always used as lanefit.compile
    ir: IR,
    target: str | None = None,
    *,
    cpu: str = "",
    features: str = "",
    veclib: str = "",
    regalloc: str = "llvm",
    optimize: bool = False,
    assembly: bool = False,
    print_after: str = "",
) -> bytes:
    """An object file, position-independent on CPUs, or else assembly text."""
    source, machine = (
        Source.of(ir),
        Machine(Options(target, cpu, features, veclib, regalloc, optimize)),
    )
    with source.reporting():
        return machine.emit(*_fitted(source, machine, print_after=print_after), assembly=assembly)


def jit(
    ir: IR,
    target: str | None = None,
    *,
    cpu: str = "",
    features: str = "",
    veclib: str = "",
    optimize: bool = False,
    symbols: Mapping[str, object] | None = None,
) -> Library:
    """Compiles for this machine and loads the result: `jit(ir).kernel(out, a, b, 16)`.

    `symbols` gives an address, a ctypes function or a kernel for names that the module declares.
    """
    from lanefit.llvm import host
    from lanefit.llvm.jit import Library

    source, machine = (
        Source.of(ir),
        Machine(Options(target or "native", cpu, features, veclib, optimize=optimize)),
    )
    if reason := registry.why_host_cannot_run(machine.target):
        raise LanefitError(reason)
    with source.reporting():
        module = check.read(source, machine.default_triple)
        host.check_module(module)
        original = str(module)
        fitted = build_module(module, machine, must_fit=False)
        return Library(original, fitted, machine, symbols or {})
