"""Explains a C or C++ source, by the first stages of `lanefit cc`."""

import linecache
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from lanefit.errors import LanefitError
from lanefit.ir.scanner import unquoted
from lanefit.llvm.machine import Options
from lanefit.passes.widen.remarks import Remark
from lanefit.source import Source
from lanefit.tools.cc import compiler as compilers
from lanefit.tools.cc.command import Command
from lanefit.tools.cc.fitting import widened
from lanefit.tools.cc.listing import VERSIONS
from lanefit.tools.cc.stages import ABOUT_THE_SOURCE, Stages
from lanefit.tools.explain import explain
from lanefit.tools.explain.report import FunctionReport

# Places need line tables, which do not change the code.
_TELLING = ("-gline-tables-only", "-fno-lto", "-Qunused-arguments")


def explain_source(
    path: str, compiler: str, flags: Sequence[str], settings: Mapping[str, Any]
) -> tuple[list[FunctionReport], list[Remark]]:
    given = Command.parse([*(shlex.split(compiler) or [_newest_clang()]), *flags])
    options = given.options(without=ABOUT_THE_SOURCE)  # these would write files
    command = Command.parse([*given.compiler, "-O2", *options, *_TELLING, "-c", path])
    if command.obstacle:
        raise LanefitError(f"nothing is widened or fitted, because of {command.obstacle}")
    stages = Stages(command, command.sources[-1], settings)
    try:
        stages.optimize()
    except compilers.FailedError:
        raise LanefitError(f"'{path}' does not compile") from None
    improvement = widened(stages)
    remarks, reports = improvement.widening.remarks, []
    if fitted := set(map(unquoted, improvement.fitted_names)):
        everything = explain(Source(path, stages.untouched), Options(**settings))
        reports = [each for each in everything if each.name in fitted]
    for report in reports:
        for place in [each.place for each in report.vectors] + [
            each.place for each in report.notes
        ]:
            file, _, line = place.rpartition(":")
            if line.isdecimal() and (text := linecache.getline(file, int(line)).strip()):
                report.source_lines[place] = text
    return reports, remarks


def _newest_clang() -> str:
    names = [f"clang-{VERSIONS[-1]}", "clang", *(f"clang-{each}" for each in reversed(VERSIONS))]
    if not (found := next(filter(shutil.which, names), "")):
        raise LanefitError("a source needs clang, which was not found; name it with --compiler")
    return found
