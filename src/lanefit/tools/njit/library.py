"""A Numba code library whose loops lanefit widens, just ahead of Numba's own vectorizer."""

from __future__ import annotations

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, config

from lanefit.ir.module import Module
from lanefit.llvm import client
from lanefit.llvm.machine import Machine, Options
from lanefit.optimizer import widen_loops
from lanefit.passes.widen.remarks import Remark
from lanefit.tools.njit.channels import version_by_channels


class Library(codegen.JITCodeLibrary):
    _final_module: Any

    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self.remarks: list[Remark] = []
        self._scalar_module: Any = None

    def _optimize_final_module(self) -> None:
        generator, text = self._codegen, str(self._final_module)
        if config.OPT < 2 or not config.LOOP_VECTORIZE or "br i1 " not in text:
            super()._optimize_final_module()
            return
        cpu, features = generator._get_host_cpu_name(), generator._tm_features
        machine = self._final_module.triple, cpu, features
        module = Module(simplified := client.simplify(text, *machine, prunes=True))
        if version_by_channels(module):
            module = Module(client.simplify(str(module), *machine))
        widening = widen_loops(module, Machine(Options(cpu=cpu, features=features)))
        self.remarks = widening.remarks
        if not widening.steps:
            super()._optimize_final_module()
            return
        self._scalar_module, around = self._parsed(simplified), self._parsed(str(module))
        passes, builder = generator._module_pass_manager()
        passes.run(around, builder)
        self._final_module = self._parsed(widening.finish(str(around)))

    def _parsed(self, text: str) -> Any:
        module = llvm.parse_assembly(text)
        module.name = self._final_module.name
        return module

    def _get_module_for_linking(self) -> Any:
        """A caller that inlines this code optimizes it again, so it gets the scalar loops."""
        fitted, self._final_module = self._final_module, self._scalar_module or self._final_module
        try:
            return super()._get_module_for_linking()
        finally:
            self._final_module = fitted
