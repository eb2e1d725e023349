"""Runs SPIR-V entry points on an OpenCL or Vulkan driver, one work-item for each case."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import asdict, replace

from lanefit import api
from lanefit.errors import LanefitError
from lanefit.ir.module import Module
from lanefit.llvm.machine import Options
from lanefit.targets.spirv.record import is_for_shaders
from lanefit.verifier.cases import Cases
from lanefit.verifier.devices.kernels import Kernels
from lanefit.verifier.devices.launching import Death, Device, Entries, Unrunnable
from lanefit.verifier.devices.shaders import Shaders
from lanefit.verifier.execution import judged
from lanefit.verifier.report import Report, Status, Verdict


def run_entry_points(
    interpreted: Report,
    module: Module,
    options: Options,
    cases: int,
    seed: int,
    progress: Callable[[str], None],
) -> Report:
    """Improves on the interpreter's report, if there is a driver."""
    entries = Shaders(module) if is_for_shaders(module.triple) else Kernels(module)
    verdicts = {verdict.function: verdict for verdict in interpreted.verdicts}
    names = [name for name in verdicts if entries.is_entry(name)]
    names = [name for name in names if verdicts[name] not in interpreted.findings]
    if not names:
        return interpreted
    with Device(entries.api) as device:
        if not device.name:
            return replace(interpreted, subject=f"{interpreted.subject} ({device.obstacle})")
        ran = 0
        for name in names:
            progress(f"@{name} on {device.name}")
            try:
                verdicts[name] = _run(entries, entries.cases(name, cases, seed), device, options)
                ran += 1
            except Unrunnable as reason:
                verdicts[name].notes.append(f"not run on the driver: {reason}")
    rest = f", but {len(verdicts) - ran} in the interpreter only" * (ran < len(verdicts))
    subject = f"{options.target or module.triple}, on {device.name}{rest}"
    return Report(subject if ran else interpreted.subject, list(verdicts.values()))


def _run(entries: Entries, cases: Cases, device: Device, options: Options) -> Verdict:
    if not cases.found:
        raise Unrunnable(cases.obstacle)
    text, entry, trials = entries.prepare(cases)
    try:
        code = api.compile(text, **asdict(options))
    except LanefitError as error:
        reason = str(error).rpartition("error: ")[2].partition("\n")[0]
        return Verdict(cases.name, Status.FAILED, f"it does not compile: {reason}")
    if fault := _invalidity(code, entries.environment):
        return Verdict(cases.name, Status.FAILED, f"spirv-val rejects it: {fault}")
    try:
        replies = device.run(code, entry, [trial.arguments for trial in trials])
    except Death as death:
        return Verdict(cases.name, Status.FAILED, str(death))
    outcomes = (
        (trial.case, trial.difference(entries.layout, reply))
        for trial, reply in zip(trials, replies, strict=True)
    )
    return judged(replace(cases, found=[trial.case for trial in trials]), outcomes)


def _invalidity(code: bytes, environment: str) -> str:
    """A driver may do anything with an invalid module, even give right results."""
    if not (validator := shutil.which("spirv-val")):
        return ""
    command = [validator, "--target-env", environment, "-"]
    done = subprocess.run(command, input=code, capture_output=True, check=False)
    return done.stderr.decode(errors="replace").partition("\n")[0] if done.returncode else ""
