"""Compiles a module with lanefit's allocator, but for the functions where LLVM's must serve.

llc resumes just before its own allocator, which finds nothing to do in a function that has no
virtual registers left. So the choice is made function by function.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from lanefit.errors import PLEASE_REPORT
from lanefit.targets.amdgpu.record import CHIPS, Chip, chip_for
from lanefit.targets.amdgpu.regalloc import mir, report
from lanefit.targets.amdgpu.regalloc.allocator import Allocated, allocate
from lanefit.targets.amdgpu.regalloc.llc import Llc, LlcError
from lanefit.targets.amdgpu.regalloc.mending import mend
from lanefit.targets.amdgpu.regalloc.planning.program import Refusal

_CULPRIT = re.compile(r"^- function: +(.*)|on function '@(.*)'$", re.MULTILINE)


@dataclass(frozen=True)
class Compiled:
    assembly: bytes
    object_code: Callable[[], bytes]
    spills: dict[str, int]  # the dwords that each function stores
    left: dict[str, str]  # to LLVM's allocator, and why


class Allocations:
    """A module's MIR, with lanefit's allocation of each function that has one."""

    def __init__(self, llc: Llc, selected: str) -> None:
        self._llc, self._module = llc, mir.Module(selected)
        self.done: dict[str, Allocated] = {}
        self.left: dict[str, str] = {}
        self._chips: dict[str, Chip] = {}
        for function in self._module.functions():
            cpu = function.attributes.get("target-cpu", llc.cpu)
            features = function.attributes.get("target-features", llc.features)
            chip = self._chips[function.name] = chip_for(cpu, features)
            try:
                if cpu not in CHIPS:
                    raise Refusal(f"its chip is none of {', '.join(CHIPS)}")
                if not chip.scratch_instructions and "+enable-flat-scratch" in features:
                    raise Refusal("it asks for flat scratch")
                self.done[function.name] = allocate(mend(function, chip), chip, self.done)
            except Refusal as reason:
                self.left[function.name] = str(reason)
            except Exception as error:  # LLVM's allocator still gives the user right code
                self.left[function.name] = f"internal error ({error!r}); {PLEASE_REPORT}"

    def mir(self) -> str:
        functions = [
            self.done[each.name].function
            if each.name in self.done
            else mend(each, self._chips[each.name])
            for each in self._module.functions()
        ]
        return self._module.with_functions(functions)

    def settle(self, llvms: str) -> bytes | None:
        """The assembly, once no function in it is rejected by llc or worse than in `llvms`.

        None if that leaves nothing to lanefit's allocator.
        """
        while self.done:
            try:
                code = self._llc.finish(self.mir(), assembly=True)
            except LlcError as error:
                named = {a or b for a, b in _CULPRIT.findall(error.output)}
                reason = f"llc rejects lanefit's allocation ({str(error).splitlines()[0]})"
                faults = dict.fromkeys(named or [""], reason)
            else:
                if not (faults := self.faults(code.decode(errors="replace"), llvms)):
                    return code
            everywhere = faults.get("", "the module as a whole is better with LLVM's")
            for name in sorted(faults.keys() & self.done.keys() or self.done):
                self.left[name] = faults.get(name, everywhere)
                del self.done[name]
        return None

    def faults(self, ours: str, llvms: str) -> dict[str, str]:
        """By function; the empty name stands for the module. `llvms` may be empty."""
        costs, theirs = (report.costs(each, self._chips) for each in (ours, llvms))
        if costs.keys() != self._chips.keys():
            return {"": "the names of the module's functions do not survive MIR"}
        if llvms and report.interface(ours) != report.interface(llvms):
            return {"": "MIR cannot describe how the module's kernels are launched"}
        faults = {
            name: f"with lanefit's it would have {loss}"
            for name, cost in costs.items()
            if name in theirs and (loss := cost.loss_against(theirs[name]))
        }
        for name, allocated in self.done.items():
            for callee, ceiling in allocated.trusted.items():
                if costs[callee].vgprs > ceiling:
                    faults[name] = f"@{callee} uses more VGPRs than it counted on"
        return faults


def compile_module(text: str, llc: Llc) -> Compiled:
    llvms = b""
    with suppress(LlcError):  # LLVM's allocator can run out of registers where lanefit's does not
        llvms = llc.run(text)
    allocations = Allocations(llc, llc.select(text))
    assembly = allocations.settle(llvms.decode(errors="replace"))

    def object_code() -> bytes:
        if assembly:
            return llc.finish(allocations.mir(), assembly=False)
        return llc.run(text, "-filetype=obj")

    spills = {name: allocated.spills for name, allocated in allocations.done.items()}
    return Compiled(assembly or llvms or llc.run(text), object_code, spills, allocations.left)
