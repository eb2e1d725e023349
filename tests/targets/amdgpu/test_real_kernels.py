"""What clang makes of OpenCL C and HIP, through lanefit's allocator and the emulator.

The kernels take the chips in turn; `benchmarks/amdgpu_spills.py --real` runs them on all.
"""

import re
from dataclasses import replace

import pytest
from amdgpu.assembly import EmulationError
from amdgpu.builds import BUILDS, allocated_as_written
from amdgpu.real_kernels import REAL, compiled
from amdgpu.running import checked_real_run
from running import tool


@pytest.fixture(autouse=True)
def _needs_tools():
    tool("llc-22")
    tool("clang-22")


IN_TURN = [(each.name, each.chips[n % len(each.chips)]) for n, each in enumerate(REAL.values())]


@pytest.mark.parametrize(("name", "cpu"), IN_TURN)
def test_the_allocator_takes_every_function(name, cpu):
    checked_real_run(REAL[name], BUILDS["fitted+ra"](compiled(name, cpu)))


@pytest.mark.parametrize("build", ["lanefit", "lanefit+ra"])
@pytest.mark.parametrize(("name", "cpu"), [("stack_arguments", "gfx1030"), ("halves", "gfx1100")])
def test_as_users_compile_them(name, cpu, build):
    checked_real_run(REAL[name], BUILDS[build](compiled(name, cpu)))


@pytest.mark.parametrize(
    ("name", "cpu", "vgprs"),
    [
        ("across_calls", "gfx1100", 48),
        ("across_calls", "gfx908", 36),
        ("spilling_callee", "gfx1030", 64),
        ("spilling_callee", "gfx942", 32),
    ],
)
def test_spills_around_and_in_callees(name, cpu, vgprs):
    kernel = compiled(name, cpu)
    text = kernel.text.replace('"target-cpu"', f'"amdgpu-num-vgpr"="{vgprs}" "target-cpu"')
    run = checked_real_run(REAL[name], allocated_as_written(replace(kernel, text=text)))
    assert run.scratch_bytes or run.executed["v_accvgpr_write_b32"]


@pytest.mark.parametrize("cpu", ["gfx942", "gfx1201"])
def test_the_emulator_notices_a_missing_wait(cpu):
    assembly = BUILDS["llc"](compiled("transpose", cpu))
    kernel, rest = assembly.split(b"s_endpgm", 1)
    waits = list(re.finditer(rb"s_wait(cnt|_(load|km|ds)cnt) .*", kernel))
    assert len(waits) > 2
    for wait in (*waits[:2], waits[-1]):  # for the arguments, global memory and LDS
        hasty = kernel[: wait.start()] + kernel[wait.end() :] + b"s_endpgm" + rest
        with pytest.raises(EmulationError, match="before its load is waited for"):
            checked_real_run(REAL["transpose"], hasty)
