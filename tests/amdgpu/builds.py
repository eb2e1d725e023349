"""The ways from a kernel to its assembly. `+ra` is lanefit's allocator."""

from functools import cache

import lanefit
from lanefit.backend.amdgpu.allocator import allocate
from lanefit.backend.amdgpu.llc import Llc
from lanefit.backend.amdgpu.report import resources
from lanefit.targets.amdgpu import chip_for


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
