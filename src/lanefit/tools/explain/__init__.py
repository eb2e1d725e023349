"""`lanefit explain`: what became of each vector, and why."""

from lanefit.ir.function import Function
from lanefit.ir.scanner import unquoted
from lanefit.llvm.machine import Machine, Options
from lanefit.llvm.thunks import original_name
from lanefit.optimizer import build_module
from lanefit.passes.widen.remarks import Remark
from lanefit.source import Source
from lanefit.targets.target import Target
from lanefit.tools import check
from lanefit.tools.explain.follower import Follower
from lanefit.tools.explain.places import Places
from lanefit.tools.explain.report import FunctionReport


def explain(
    source: Source, options: Options, remarks: list[Remark] | None = None
) -> list[FunctionReport]:
    """One report for each function that has vectors. What became of each loop goes to `remarks`."""
    machine = Machine(options)
    reports: list[FunctionReport] = []
    follower = None

    def observe(step: str, function: Function, target: Target) -> None:
        nonlocal follower
        if step == "read":
            name = original_name(function.name)
            follower = Follower(
                function, unquoted(name), target, places.in_function(function, name)
            )
            reports.append(follower.report)
        assert follower
        follower.after(step)

    with source.reporting():
        module = check.read(source, machine.default_triple, opaque=True)
        places = Places(source)
        build_module(module, machine, observe, must_fit=True, remarks=remarks)
    return [report for report in reports if report.vectors]
