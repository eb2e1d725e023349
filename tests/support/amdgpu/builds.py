"""The ways from a kernel to its assembly. `+ra` is lanefit's allocator."""

from functools import cache

import lanefit
from lanefit.targets.amdgpu.record import chip_for
from lanefit.targets.amdgpu.regalloc.allocator import allocate
from lanefit.targets.amdgpu.regalloc.llc import Llc
from lanefit.targets.amdgpu.regalloc.report import resources


def _llc(kernel):
    return Llc(kernel.cpu, kernel.features)


def _compiled(kernel, regalloc):
    settings = {"features": kernel.features, "regalloc": regalloc, "assembly": True}
    return lanefit.compile(kernel.text, kernel.cpu, **settings)


def _legalized(kernel):
    return lanefit.legalize(kernel.text, kernel.cpu, features=kernel.features)


@cache
def allocated_as_written(kernel):
    """The allocator on its own, with nothing fitted."""
    llc = _llc(kernel)
    allocated = allocate(llc.select(kernel.text), kernel.cpu, kernel.features)
    return llc.finish(allocated.mir, assembly=True)


BUILDS = {
    "llc": lambda k: _llc(k).run(k.text),
    "llc minreg": lambda k: _llc(k).run(k.text, "-amdgpu-sched-strategy=iterative-minreg"),
    "llc same": lambda k: _llc(k).run_as_for_lanefit(k.text),
    "llc+ra": allocated_as_written,
    "lanefit": lambda k: _compiled(k, "llvm"),
    "lanefit same": lambda k: _llc(k).run_as_for_lanefit(_legalized(k)),
    "lanefit+ra": lambda k: _compiled(k, "lanefit"),
}


def resources_of(kernel, assembly):
    (used,) = resources(assembly.decode(), chip_for(kernel.cpu, kernel.features)).values()
    return used
