"""The ways from a kernel to its assembly. `+ra` is lanefit's allocator."""

from functools import cache

import lanefit
from lanefit.targets.amdgpu.record import chip_for
from lanefit.targets.amdgpu.regalloc.driver import Allocations
from lanefit.targets.amdgpu.regalloc.llc import Llc
from lanefit.targets.amdgpu.regalloc.report import resources


def _llc(kernel):
    return Llc(kernel.cpu, kernel.features)


def _compiled(kernel, regalloc):
    settings = {"features": kernel.features, "regalloc": regalloc, "assembly": True}
    return lanefit.compile(kernel.text, kernel.cpu, **settings)


def _legalized(kernel):
    return lanefit.legalize(kernel.text, kernel.cpu, features=kernel.features)


def allocated(kernel, selected):
    """The assembly by lanefit's allocator, even where LLVM's would do better."""
    allocations = Allocations(llc := _llc(kernel), selected)
    if allocations.left:
        raise lanefit.LanefitError(f"refused: {allocations.left}")
    code = llc.finish(allocations.mir(), assembly=True)
    if faults := allocations.faults(code.decode(), ""):
        raise lanefit.LanefitError(f"unsafe: {faults}")
    return code


@cache
def allocated_as_written(kernel):
    """The allocator on its own, with nothing fitted."""
    return allocated(kernel, _llc(kernel).select(kernel.text))


BUILDS = {
    "llc": lambda k: _llc(k).run(k.text),
    "llc minreg": lambda k: _llc(k).run(k.text, "-amdgpu-sched-strategy=iterative-minreg"),
    "llc same": lambda k: _llc(k).run_as_for_lanefit(k.text),
    "llc+ra": allocated_as_written,
    "lanefit": lambda k: _compiled(k, "llvm"),
    "lanefit same": lambda k: _llc(k).run_as_for_lanefit(_legalized(k)),
    "fitted+ra": lambda k: allocated(k, _llc(k).select(_legalized(k))),
    "lanefit+ra": lambda k: _compiled(k, "lanefit"),
}


def resources_of(kernel, assembly):
    (used,) = resources(assembly.decode(), chip_for(kernel.cpu, kernel.features)).values()
    return used
