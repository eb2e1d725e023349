"""Turns the cases of a Vulkan shader into its buffers.

To the reference, a storage buffer is a global variable. The shader's private variables are copied
from and to one more buffer, a byte in each word, by a new entry point that calls it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import NAME
from lanefit.ir.types import ArrayType, array, pointer
from lanefit.llvm import client
from lanefit.reference import Region
from lanefit.reference.lanes import Array
from lanefit.reference.memory import FILLED
from lanefit.verifier.cases import Cases
from lanefit.verifier.devices.launching import (
    POSITION,
    Argument,
    Entries,
    Trial,
    Unrunnable,
)
from lanefit.verifier.differences import image
from lanefit.verifier.inputs import Inputs, Style
from lanefit.verifier.search import Search
from lanefit.verifier.trimming import trimmed

_SHARED, _PRIVATE = pointer(3), pointer(10)
_RUN_TIME_BYTES = 1 << 17  # given to an array without a length: a few hundred large items
_ENTRY = "lanefit.main"
_ENTRY_ATTRIBUTES = {"hlsl.shader": "compute", "hlsl.numthreads": "1,1,1"}
_BUFFER = re.compile(r"@set(\d+)\.binding(\d+)")
_HANDLE = re.compile(
    rf'  (%{NAME}) = [^"\n]*target\("spirv.VulkanBuffer", (.*), 12, \d\) '
    r"@llvm.spv.resource.handlefrombinding\S*\(i32 (\d+), i32 (\d+), i32 1, i32 0, .*\n"
)
_ITEM = re.compile(
    rf"= .*(ptr addrspace\(11\)) @llvm.spv.resource.getpointer\S*\(.*\) (%{NAME}), (i32 [^)]*)\).*"
)
_BUILTINS = {
    r"^llvm\.spv\.(thread|group)\.id$": POSITION,
    r"^llvm\.spv\.(flattened\.)?thread\.id\.in\.group": (0, 0, 0),
    r"^llvm\.spv\.group\.memory\.barrier": (),
}


class _Run(NamedTuple):
    """Bytes of a private variable, and their first word in the extra buffer."""

    variable: str
    offset: int
    size: int
    word: int
    is_input: bool


class _FiniteSearch(Search):
    """Vulkan lets a device flush denormals, and its functions mishandle NaNs and infinities."""

    def inputs(self, style: Style, attempt: int = 0) -> Inputs:
        is_wild = style.floats in ("special", "bits")
        return super().inputs(replace(style, floats="ordinary") if is_wild else style, attempt)


class Shaders(Entries):
    api, environment, search = "Vulkan", "vulkan1.3", _FiniteSearch

    def __init__(self, module: Module) -> None:
        self._bindings: set[tuple[int, int]] = set()
        super().__init__(module, self._with_buffers_as_globals(module), _BUILTINS)

    def _with_buffers_as_globals(self, module: Module) -> Module:
        variables: dict[str, str] = {}

        def rewritten(text: str) -> str:
            handles = {}
            for handle, content, set_, binding in _HANDLE.findall(text):
                type_, name = module.scanner(content).type(), f"@set{set_}.binding{binding}"
                if isinstance(type_, ArrayType) and not type_.length:
                    size = max(1, module.data_layout.size(type_.item))
                    type_ = array(max(8, _RUN_TIME_BYTES // size), type_.item)
                variables[name] = f"{name} = external addrspace(11) global {type_}\n"
                handles[handle] = f"{type_}, ptr addrspace(11) {name}"
                self._bindings.add((int(set_), int(binding)))
            rest = _ITEM.sub(
                lambda item: (
                    f"= getelementptr {handles[item[2]]}, i32 0, {item[3]}"
                    if item[2] in handles
                    else item[0]
                ),
                text,
            )
            is_used_otherwise = any(
                f") {each}," in rest or f") {each})" in rest for each in handles
            )
            return text if is_used_otherwise else _HANDLE.sub("", rest)

        parts = [rewritten(p.text) if isinstance(p, Definition) else p for p in module.parts]
        return Module(client.read("".join([*parts, "\n", *variables.values()]))[0])

    def is_entry(self, name: str) -> bool:
        header = self.interpreter.definitions[name].header
        return self.interpreter.module.string_attributes(header).get("hlsl.shader") == "compute"

    def prepare(self, cases: Cases) -> tuple[str, str, list[Trial]]:
        module = Module(client.read(trimmed(self.module, cases.entered))[0])
        for definition in module.definitions():
            definition.set_attributes(dict.fromkeys(_ENTRY_ATTRIBUTES))
        extra = 0, 1 + max((binding for set_, binding in self._bindings if not set_), default=-1)
        runs, trials = self._runs(cases), []
        for case in cases.found:
            trial, regions = Trial(case), case.memory.globals
            words = np.zeros(1 + sum(run.size for run in runs), "<u4")
            for run in runs:
                if region := regions.get(run.variable):
                    start = region.address + run.offset
                    words[run.word : run.word + run.size] = image(region, start, run.size)
                    trial.readers[region] = partial(_private_bytes, region, runs)
            trial.arguments.append(Argument("buffer", words.tobytes(), extra))
            for place in sorted(self._bindings):
                if region := regions.get("@set{}.binding{}".format(*place)):
                    trial.add_buffer(region, region.high - region.low, place)
                else:
                    trial.arguments.append(Argument("buffer", bytes(16), place))
            trials.append(trial)
        return f"{module}\n{_entry_point(cases.function.name, runs, extra[1])}", _ENTRY, trials

    def _runs(self, cases: Cases) -> list[_Run]:
        """All that any case reads of the inputs, and all that any case defines."""
        masks: dict[tuple[str, bool], Array] = {}
        for region in (each for case in cases.found for each in case.variables()):
            space = self.interpreter.constants.variable(region.name).pointer
            inputs = (region.use & FILLED != 0) & bool(region.fill)
            if space == _PRIVATE:
                for is_input, mask in ((True, inputs), (False, _defined(region))):
                    masks[region.name, is_input] = masks.get((region.name, is_input), mask) | mask
            elif not _BUFFER.fullmatch(region.name) and (space != _SHARED or inputs.any()):
                raise Unrunnable(f"the host cannot reach {region.name}")
        runs, word = [], 0
        for (name, is_input), mask in masks.items():
            for start, stop in _stretches(mask):
                runs.append(_Run(name, start, stop - start, word, is_input))
                word += stop - start
        return runs


def _defined(region: Region) -> Array:
    return np.asarray(region.written & (region.poison != 0xFF))


def _private_bytes(region: Region, runs: list[_Run], after: Sequence[Array]) -> Array:
    """Only what this case defines comes from the device, for the rest may never have been set."""
    copied = np.zeros_like(region.data)
    for run in runs:
        if run.variable == region.name and not run.is_input:
            copied[run.offset : run.offset + run.size] = after[0][4 * run.word :: 4][: run.size]
    return np.where(_defined(region), copied, image(region, region.address, len(copied)))


def _stretches(mask: Array) -> list[list[int]]:
    """The start and the stop of each stretch of true items."""
    return list(np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist())


def _entry_point(shader: str, runs: list[_Run], binding: int) -> str:
    buffer = 'target("spirv.VulkanBuffer", [0 x i32], 12, 1)'
    attributes = " ".join(f'"{key}"="{value}"' for key, value in _ENTRY_ATTRIBUTES.items())

    def copy(n: int, run: _Run) -> str:
        move = f"""%x{n} = load i32, ptr addrspace(11) %word{n}
            %y{n} = trunc i32 %x{n} to i8
            store i8 %y{n}, {_PRIVATE} %byte{n}"""
        if not run.is_input:
            move = f"""%x{n} = load i8, {_PRIVATE} %byte{n}
            %y{n} = zext i8 %x{n} to i32
            store i32 %y{n}, ptr addrspace(11) %word{n}"""
        return f"""br label %before{n}
        before{n}:
            br label %copy{n}
        copy{n}:
            %i{n} = phi i32 [0, %before{n}], [%next{n}, %copy{n}]
            %offset{n} = add i32 %i{n}, {run.offset}
            %byte{n} = getelementptr i8, {_PRIVATE} {run.variable}, i32 %offset{n}
            %index{n} = add i32 %i{n}, {run.word}
            %word{n} = call ptr addrspace(11) @llvm.spv.resource.getpointer(
                {buffer} %buffer, i32 %index{n})
            {move}
            %next{n} = add i32 %i{n}, 1
            %more{n} = icmp ult i32 %next{n}, {run.size}
            br i1 %more{n}, label %copy{n}, label %after{n}
        after{n}:
        """

    before, after = (
        "".join(copy(n, run) for n, run in enumerate(runs) if run.is_input == is_input)
        for is_input in (True, False)
    )
    return f"""@{_ENTRY}.name = private constant [2 x i8] c"b\\00"
    define void @{_ENTRY}() {attributes} {{
        %buffer = call {buffer} @llvm.spv.resource.handlefrombinding(
            i32 0, i32 {binding}, i32 1, i32 0, ptr @{_ENTRY}.name)
        {before}
        call void @{shader}()
        {after}
        ret void
    }}"""
