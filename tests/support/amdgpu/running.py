"""Runs a kernel `@k(in, out, n)` in the reference interpreter and in the emulator."""

import struct
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from amdgpu.assembly import read_program
from amdgpu.emulator import Memory, run_group
from amdgpu.generator import STRIDE, Kernel
from amdgpu.real_kernels import N
from lanefit import reference
from lanefit.ir.module import Module
from lanefit.llvm import client

TRIPS = 3
_SUITE = Path(__file__).parents[3] / "benchmarks" / "amdgpu_kernels"
SUITE = [Kernel(p.stem, p.read_text(), p.suffixes[0][1:]) for p in sorted(_SUITE.glob("*.ll"))]


@cache
def _input(work_items):
    """Small floats, whose bits also serve as integers."""
    return np.random.default_rng(1).uniform(-2, 2, work_items * STRIDE // 4).astype(np.float32)


@cache
def expected(text, work_items, trips=TRIPS):
    """The output buffer. The work-items run one after another."""
    memory, current = reference.Memory(), [0]
    externals = {
        "llvm.amdgcn.workitem.id.x": lambda step: current[0],
        "llvm.amdgcn.s.barrier": lambda step: None,
    }
    module = Module(client.read(text)[0])
    interpreter = reference.Interpreter(module, concrete=True, externals=externals)
    source, result = memory.add(_input(work_items)), memory.add(bytes(work_items * STRIDE))
    for current[0] in range(work_items):
        interpreter.call("k", [source.address, result.address, trips], memory)
    assert result.written.any()
    assert not result.poison.any()
    return result.data.tobytes()


@dataclass
class Run:
    output: bytes
    scratch_bytes: int  # moved for each work-item of the first wave
    executed: Counter


def _launch(assembly, buffers, n, work_items):
    memory = Memory()
    arguments = struct.pack("<QQi", *(memory.add(each.view(np.uint8)) for each in buffers), n)
    return run_group(read_program(assembly.decode()), memory, arguments, work_items)[0]


def emulate(assembly, work_items, trips=TRIPS):
    result = np.zeros(work_items * STRIDE, np.uint8)
    wave = _launch(assembly, (_input(work_items).copy(), result), trips, work_items)
    return Run(result.tobytes(), wave.scratch_bytes, wave.executed)


def checked_real_run(real, assembly):
    """Floats are held to their precision, since the formulas add in an order of their own."""
    result, wanted = np.zeros_like(real.input()), real.expected()
    wave = _launch(assembly, (result, real.input()), N, real.work_items)
    wanted = np.pad(wanted, (0, len(result) - len(wanted)))
    if np.issubdtype(real.element, np.floating):
        slack = {np.float16: 2e-3, np.float32: 1e-5, np.float64: 0}[real.element]
        np.testing.assert_allclose(result, wanted, rtol=slack, atol=slack)
    else:
        np.testing.assert_array_equal(result, wanted)
    return Run(result.tobytes(), wave.scratch_bytes, wave.executed)


def checked_run(kernel, assembly, work_items, trips=TRIPS):
    run = emulate(assembly, work_items, trips)
    is_right = run.output == expected(kernel.text, work_items, trips)
    assert is_right, f"{kernel.name} gives a wrong result on {kernel.cpu}"
    return run
