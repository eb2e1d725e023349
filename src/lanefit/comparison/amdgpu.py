"""The registers, spills, scratch and occupancy of each AMDGPU kernel, beside LLVM's."""

from __future__ import annotations

from dataclasses import astuple, replace

from lanefit.errors import LanefitError
from lanefit.llvm.machine import Machine, Options
from lanefit.pipeline import fit_module
from lanefit.source import IR, Source
from lanefit.targets.amdgpu import emit
from lanefit.targets.amdgpu.record import CHIPS, chip_for
from lanefit.targets.amdgpu.regalloc.report import Resources, resources
from lanefit.tools import check

_COLUMNS = ("VGPRs", "SGPRs", "spills", "scratch", "occupancy")


def compare(ir: IR | Source, options: Options) -> str:
    source = Source.of(ir)
    with source.reporting():
        ours = _build(source, options, fitted=True)
        try:
            theirs, failure = _build(source, replace(options, regalloc="llvm"), fitted=False), ""
        except LanefitError as error:
            theirs, failure = {}, f"LLVM alone cannot compile this module: {error}\n"
        if not ours:
            raise LanefitError("the module has no kernel for HSA to compare")
    lines = []
    for name, used in ours.items():
        lines += [f"@{name}", _row("", _COLUMNS)]
        lines += [_row("LLVM", astuple(theirs[name]))] if name in theirs else []
        lines += [_row("lanefit", astuple(used)), ""]
    note = "Spills are dwords, scratch is bytes a work-item, and occupancy is waves a SIMD.\n"
    return "\n".join([*lines, note + failure])


def _row(label: str, cells: tuple[object, ...]) -> str:
    return f"  {label:8}" + "".join(f"{cell!s:>11}" for cell in cells)


def _build(source: Source, options: Options, *, fitted: bool) -> dict[str, Resources]:
    machine = Machine(options)
    module = check.read(source, machine.default_triple)
    if not fitted:
        machine.retarget(module)
    text = fit_module(module, machine) if fitted else str(module)
    cpu, features = emit.chip_name(text, machine.target), machine.target.features
    if cpu not in CHIPS:
        raise LanefitError(f"occupancy is known only for {', '.join(CHIPS)}, not for {cpu}")
    code, spills = emit.generate(text, module.triple, machine, assembly=True, as_given=not fitted)
    found = resources(code.decode(errors="replace"), chip_for(cpu, features))
    return {name: replace(r, spills=spills.get(name, r.spills)) for name, r in found.items()}
