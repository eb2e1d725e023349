"""Turns the cases of an OpenCL kernel into its arguments."""

from __future__ import annotations

from lanefit.ir.module import Module
from lanefit.ir.types import PointerType, pointer
from lanefit.reference import Lanes
from lanefit.reference.lanes import packed
from lanefit.reference.memory import FILLED
from lanefit.verifier.cases import Case, Cases, extent
from lanefit.verifier.devices.launching import (
    POSITION,
    Argument,
    Entries,
    Trial,
    Unrunnable,
)
from lanefit.verifier.trimming import trimmed

_GLOBAL, _CONSTANT, _LOCAL = 1, 2, 3  # address spaces
_MARGIN = 256  # bytes after a buffer that must stay as they are
_BUILTINS = {
    r"get_global_(id|offset)|BuiltInGlobal(InvocationId|Offset)": POSITION,
    r"get_(local|group)_id|BuiltIn(LocalInvocation|Workgroup)Id": (0, 0, 0),
    r"get_(\w+al_size|num_groups)|BuiltIn(GlobalSize|WorkgroupSize|NumWorkgroups)": (1, 1, 1),
    r"^_Z(7barrier|18work_group_barrier|9mem_fence|22__spirv_ControlBarrier)": (),
}


class Kernels(Entries):
    api, environment = "OpenCL", "spv1.6"

    def __init__(self, module: Module) -> None:
        super().__init__(module, module, _BUILTINS)

    def is_entry(self, name: str) -> bool:
        return "spir_kernel" in self.interpreter.function(name).prefix

    def prepare(self, cases: Cases) -> tuple[str, str, list[Trial]]:
        trials, obstacles = [], []
        for case in cases.found:
            try:
                trials.append(self._trial(cases, case))
            except Unrunnable as obstacle:
                obstacles.append(obstacle)
        if not trials:
            raise obstacles[0]
        return trimmed(self.module, cases.entered), cases.name, trials

    def _trial(self, cases: Cases, case: Case) -> Trial:
        if case.memory.addresses_matter:
            raise Unrunnable("its results depend on addresses")
        for region in case.variables():
            if self.interpreter.constants.variable(region.name).pointer != pointer(_LOCAL):
                raise Unrunnable(f"the host cannot reach {region.name}")
        trial, unreached = Trial(case), set(case.memory.buffers)
        for parameter, x in zip(cases.function.arguments, case.arguments, strict=True):
            type_ = parameter.type
            if not isinstance(x, Lanes) or "byval" in parameter.attributes or type_.bits % 8:
                raise Unrunnable(f"it takes %{parameter.name}, which is no number or buffer")
            if isinstance(type_, PointerType):
                unreached.discard(case.memory.find(int(x.bits[0])))
                self._add_pointer(trial, int(x.bits[0]), type_.space)
            else:
                data = packed(x.bits, type_.bits, False).tobytes()
                trial.arguments.append(
                    Argument("value", data.ljust(self.layout.size(type_), b"\0"))
                )
        if unreached:
            raise Unrunnable("it loads pointers")
        return trial

    def _add_pointer(self, trial: Trial, address: int, space: int) -> None:
        region = trial.case.memory.find(address)
        if region is None or address != region.address or extent(region)[0] < address:
            raise Unrunnable("it reaches before the start of a buffer")
        size = extent(region)[1] - address + _MARGIN
        if space in (_GLOBAL, _CONSTANT):
            trial.add_buffer(region, size, (0, trial.case.memory.buffers.index(region)))
        elif space == _LOCAL and not (region.use & FILLED).any():
            trial.arguments.append(Argument("local", bytes(size)))
        else:
            raise Unrunnable("it reads memory that the host cannot fill")
