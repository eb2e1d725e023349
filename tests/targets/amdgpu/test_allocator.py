"""lanefit's register allocator. Each spill path is run, on kernels that were not fitted first."""

import os
import random
import re

import pytest
from amdgpu.builds import BUILDS, allocated, allocated_as_written, resources_of
from amdgpu.generator import CHIPS, Kernel, generate, wrap
from amdgpu.running import SUITE, checked_run
from running import CASES, lanefit_cli, tool

import lanefit
from lanefit.targets.amdgpu.regalloc import allocator, mir, spill_code
from lanefit.targets.amdgpu.regalloc.convention import SGPR, VGPR
from lanefit.targets.amdgpu.regalloc.driver import compile_module
from lanefit.targets.amdgpu.regalloc.llc import Llc
from lanefit.targets.amdgpu.regalloc.planning import planner
from lanefit.targets.amdgpu.regalloc.planning.checker import find_fault
from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness
from lanefit.targets.amdgpu.regalloc.planning.planner import plan_registers
from lanefit.targets.amdgpu.regalloc.planning.program import Action
from lanefit.targets.amdgpu.regalloc.planning.slots import assign_slots
from lanefit.targets.amdgpu.regalloc.reading import Reading
from lanefit.targets.amdgpu.regalloc.spill_code import SpillCode

every_chip = pytest.mark.parametrize("chip", CHIPS, ids="".join)


@pytest.fixture(autouse=True)
def _needs_llc():
    tool("llc-22")


def budget(vgprs, cpu, agprs=0):
    if cpu == "gfx1100":
        return f'"amdgpu-num-vgpr"="{vgprs}"'
    return f'"amdgpu-num-vgpr"="{(vgprs + agprs) // 2}" "amdgpu-agpr-alloc"="{agprs},{agprs}"'


def run_alone(body, attributes, chip, work_items=7):
    """The instructions that ran, by name, and the assembly."""
    kernel = Kernel("kernel", wrap(body, attributes), *chip)
    assembly = allocated_as_written(kernel)
    return checked_run(kernel, assembly, work_items).executed, assembly.decode()


def carried(lanes, trips="%n", step="add {0} %x, splat (i32 77)"):
    """A loop that keeps so many dwords."""
    type_ = f"<{lanes} x i32>"
    return f"""
      %few = and i32 %t, 3
      %a = load {type_}, ptr addrspace(1) %pi, align 16
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%j, %loop]
      %x = phi {type_} [%a, %entry], [%y, %loop]
      %y = {step.format(type_)}
      %j = add i32 %i, 1
      %more = icmp slt i32 %j, {trips}
      br i1 %more, label %loop, label %done
    done:
      store {type_} %y, ptr addrspace(1) %po, align 16"""


def uniforms(count):
    """A divergent loop over so many SGPRs, with carries that live in SCC."""
    steps = "".join(
        f"""
      %u{n} = extractelement <{count // 2} x i64> %table, i32 {n}
      %w{n} = add i64 %u{n}, %i
      %x{n + 1} = {("add", "xor")[n % 2]} i64 %x{n}, %w{n}"""
        for n in range(count // 2)
    )
    return f"""
      %table = load <{count // 2} x i64>, ptr addrspace(1) %in, align 16
      %wide = zext i32 %t to i64
      %few = and i64 %wide, 3
      br label %loop
    loop:
      %i = phi i64 [4294967294, %entry], [%j, %loop]
      %x0 = phi i64 [%wide, %entry], [%x{count // 2}, %loop]{steps}
      %j = add i64 %i, 1
      %k = and i64 %j, 3
      %more = icmp ne i64 %k, %few
      br i1 %more, label %loop, label %done
    done:
      store i64 %x{count // 2}, ptr addrspace(1) %po"""


@pytest.mark.parametrize("kernel", SUITE, ids=lambda kernel: kernel.name)
def test_suite(kernel):
    assembly = BUILDS["lanefit+ra"](kernel)
    checked_run(kernel, assembly, 5)
    assert resources_of(kernel, assembly).scratch < (256 if "indexed" in kernel.name else 1)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 9, 10, 11, 18, 37])
def test_generated_kernels(seed):
    kernel = generate(seed)
    checked_run(kernel, BUILDS["lanefit+ra"](kernel), 9)
    assert checked_run(kernel, allocated_as_written(kernel), 9).scratch_bytes


@every_chip
def test_sgprs_go_to_lanes_although_vgprs_are_few(chip):
    executed, assembly = run_alone(uniforms(280), budget(24, chip[0]), chip)
    assert min(executed["v_writelane_b32"], executed["v_readlane_b32"]) > 50
    assert "private_segment_fixed_size 0" in assembly


@pytest.mark.parametrize("chip", [CHIPS[0], CHIPS[2]], ids="".join)
def test_sgprs_go_through_a_staging_vgpr_to_memory(chip):
    """The SGPRs need more lanes than the VGPRs can spare. Few work-items are active."""
    loop = uniforms(480 if chip[0] == "gfx1100" else 880)
    body = f"""
      %kept = load volatile <16 x i32>, ptr addrspace(4) %constant, align 16{loop}
      %rest = getelementptr i8, ptr addrspace(1) %po, i32 16
      store <16 x i32> %kept, ptr addrspace(1) %rest, align 16"""
    body = "%constant = addrspacecast ptr addrspace(1) %pi to ptr addrspace(4)" + body
    executed, assembly = run_alone(body, budget(24, chip[0]) + ' "amdgpu-num-sgpr"="48"', chip)
    assert re.search(r"s_mov_b32 exec_lo, (0x)?\d.*\n(.*\n){0,3}.*(scratch|buffer)_store", assembly)
    assert executed["v_readlane_b32"] > 200


@pytest.mark.parametrize("cpu", ["gfx90a", "gfx942"])
def test_vgprs_go_to_agprs_before_scratch(cpu):
    for lanes, overflows in ((36, False), (50, True)):
        executed, assembly = run_alone(carried(lanes), budget(24, cpu, agprs=24), (cpu, ""))
        assert min(executed["v_accvgpr_write_b32"], executed["v_accvgpr_read_b32"]) > 12
        assert ("private_segment_fixed_size 0" not in assembly) == overflows


@every_chip
def test_only_the_excess_is_spilled_and_in_the_widest_pieces(chip):
    pieces = list(enumerate(f"<{lanes} x i32>" for lanes in (3, 3, 3, 1, 2, 2, *[4] * 8)))
    body = "".join(f"%x{n} = load volatile {t}, ptr addrspace(1) %pi\n" for n, t in pieces)
    body += "".join(f"store volatile {t} %x{n}, ptr addrspace(1) %po\n" for n, t in pieces[::-1])
    executed, assembly = run_alone(body, budget(24, chip[0]), chip)
    stores = {name for name in executed if re.match("(scratch|buffer)_store", name)}
    assert len(stores) == (1 if chip[0] == "gfx90a" else 4), stores
    assert int(re.search(r"private_segment_fixed_size (\d+)", assembly)[1]) < 4 * (46 - 12)


@pytest.mark.parametrize("chip", CHIPS[:3], ids="".join)
def test_offsets_past_the_immediate(chip):
    _, assembly = run_alone(carried(1100), budget(24, chip[0]), chip, work_items=2)
    assert re.search(r"(scratch_store\w+ off, \S+|buffer_store_dword .*\]), s\d", assembly)


@every_chip
def test_offsets_go_in_a_vgpr_if_no_sgpr_is_free(chip, monkeypatch):
    def without_room(self):
        self._liveness[SGPR].pressure = len(registers := pool(self))
        return registers

    pool = allocator._Allocation._sgpr_pool
    monkeypatch.setattr(allocator._Allocation, "_sgpr_pool", without_room)
    for module in (allocator, spill_code):
        monkeypatch.setattr(module, "REACH", 128)
    _, assembly = run_alone(carried(71), budget(24, chip[0]), chip)
    assert re.search(r"v_mov_b32_e32 (v\d+), 0x80\n(.*\n)*.*(scratch|buffer)_store.* \1,", assembly)
    assert "writelane" not in assembly


@pytest.mark.parametrize("seed", [1, 2, 3, 18])
def test_any_value_may_be_sent_to_memory_at_any_boundary(seed, monkeypatch):
    """Spill code at the top of a block would miss the lanes that enter it asleep."""

    def at_random(passages, liveness):
        return {
            passage.start: {value for value in passage.start.places if rng.random() < 0.3}
            for passage in passages.values()
        }

    def latest(plans, key):
        return plans[-1]

    rng, kernel = random.Random(seed), generate(seed)
    monkeypatch.setattr(planner, "find_regrets", at_random)
    monkeypatch.setattr(planner, "min", latest, raising=False)
    checked_run(kernel, allocated_as_written.__wrapped__(kernel), 9)


@every_chip
def test_lanes_that_left_a_loop_keep_their_values(chip):
    executed, _ = run_alone(carried(48, trips="%few"), budget(24, chip[0]), chip, work_items=64)
    assert executed["s_cbranch_execnz"] == 3


@every_chip
@pytest.mark.parametrize(
    "otherwise", ["add <20 x i32> %a, %a", "bitcast <20 x i32> %a to <20 x i32>"]
)
def test_lanes_that_skip_a_branch_keep_their_values(chip, otherwise):
    """The branch needs the registers of %a, which the other lanes still want."""
    body = f"""
      %a = load volatile <20 x i32>, ptr addrspace(1) %pi, align 16
      %odd = trunc i32 %t to i1
      br i1 %odd, label %then, label %else
    then:
      %q = getelementptr i8, ptr addrspace(1) %pi, i32 256
      %b = load volatile <20 x i32>, ptr addrspace(1) %q, align 16
      %r = getelementptr i8, ptr addrspace(1) %po, i32 256
      store volatile <20 x i32> %b, ptr addrspace(1) %r, align 16
      %c = xor <20 x i32> %a, %b
      br label %join
    else:
      %d = {otherwise}
      br label %join
    join:
      %e = phi <20 x i32> [%c, %then], [%d, %else]
      %f = mul <20 x i32> %e, %a
      store <20 x i32> %f, ptr addrspace(1) %po, align 16"""
    executed, _ = run_alone(body, budget(24, chip[0]), chip, work_items=64)
    assert any(re.match("(scratch|buffer)_load", name) for name in executed)


@every_chip
def test_loop_that_serves_one_index_at_a_time(chip):
    """LLVM reaches a lane of a long tuple with a loop that changes exec inside its block."""
    body = """
      %other = load volatile <24 x i32>, ptr addrspace(1) %in, align 16
      %x = load volatile <32 x i32>, ptr addrspace(1) %pi, align 16
      %index = and i32 %t, 7
      %lane = extractelement <32 x i32> %x, i32 %index
      %changed = insertelement <24 x i32> %other, i32 %lane, i32 3
      store <24 x i32> %changed, ptr addrspace(1) %po, align 16"""
    attributes = budget(40, chip[0])
    kernel = Kernel("indexed", wrap(body, attributes), *chip)
    llc = Llc(*chip)
    selected = llc.run_as_for_lanefit(
        kernel.text,
        "-amdgpu-use-divergent-register-indexing",
        "-stop-before=si-form-memory-clauses",
    )
    run = checked_run(kernel, allocated(kernel, selected.decode()), 20)
    assert run.executed["v_readfirstlane_b32"] == 8
    assert run.scratch_bytes


def planned(kernel, registers):
    (function,) = mir.Module(Llc(kernel.cpu, kernel.features).select(kernel.text)).functions()
    liveness = Liveness(Reading(function, {}, unified=True).programs[VGPR])
    return liveness, plan_registers(liveness, range(registers))


def all_steps(plan):
    return [(steps, step) for lists in plan.steps.values() for steps in lists for step in steps]


def test_constants_are_made_again_and_never_stored():
    store = "store volatile <4 x i32> <i32 -5, i32 99, i32 1234567, i32 7>, ptr addrspace(1) %at"
    body = carried(40, step="add {0} %x, %x\n" + store)
    body = "%at = getelementptr i8, ptr addrspace(1) %po, i32 512" + body
    kernel = Kernel("constants", wrap(body, budget(24, "gfx942")), "gfx942")
    liveness, plan = planned(kernel, 24)
    assert any(step.action is Action.REMAKE for _, step in all_steps(plan))
    assert liveness.program.constants.isdisjoint(step.other for _, step in plan.transfers())
    checked_run(kernel, allocated_as_written(kernel), 3)


def test_checker_notices_a_missing_step():
    liveness, plan = planned(generate(1), 24)
    (plan, slots), missed = assign_slots(plan, liveness, 0), []
    assert not find_fault(liveness.program, plan, slots, range(24))
    for steps, step in (every := all_steps(plan)):
        steps.pop(position := steps.index(step))
        missed += [step] * (not find_fault(liveness.program, plan, slots, range(24)))
        steps.insert(position, step)
    assert len(every) > 50
    assert not missed


def test_several_kernels_with_a_stack_and_debug_information():
    kernel = next(each for each in SUITE if each.name == "indexed.gfx1100")
    other = (CASES / "amdgpu-wide-chain-spills.ll").read_text().partition("define")[2]
    other = other.replace(") {", ") !dbg !3 {", 1).replace(
        "  ret void", "  #dbg_value(i32 %id, !5, !DIExpression(), !4)\n  ret void, !dbg !4"
    )
    text = f"""{kernel.text}define{other}
    !llvm.dbg.cu = !{{!0}}
    !llvm.module.flags = !{{!2}}
    !0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
    !1 = !DIFile(filename: "a.c", directory: "/")
    !2 = !{{i32 2, !"Debug Info Version", i32 3}}
    !3 = distinct !DISubprogram(name: "kernel", file: !1, unit: !0, spFlags: DISPFlagDefinition, type: !DISubroutineType(types: !{{}}))
    !4 = !DILocation(line: 2, scope: !3)
    !5 = !DILocalVariable(name: "id", scope: !3, type: !DIBasicType(name: "int", size: 32))"""  # noqa: E501
    checked_run(kernel, lanefit.compile(text, kernel.cpu, regalloc="lanefit", assembly=True), 3)
    assert lanefit.compile(text, kernel.cpu, regalloc="lanefit").startswith(b"\x7fELF")


SPILLING = carried(48, trips="%few")


@pytest.mark.parametrize(
    ("other", "note"),
    [
        ('call void asm sideeffect "s_nop 0", ""()', "it has inline assembly"),
        (
            "%p = alloca i32, i32 %n, addrspace(5)\nstore volatile i32 0, ptr addrspace(5) %p",
            "its stack has no fixed size",
        ),
        ("call amdgpu_gfx void %f()", "it calls a function of another calling convention"),
    ],
)
def test_what_it_cannot_do_is_left_to_llvm_with_a_note(other, note, caplog):
    """The module's other kernel keeps lanefit's allocation."""
    text = wrap(SPILLING, budget(24, "gfx942"))
    text += f'define amdgpu_kernel void @"größe 2"(i32 %n, ptr %f) {{\n{other}\nret void\n}}'
    compiled = compile_module(text, Llc("gfx942", ""))
    assert (compiled.left, list(compiled.spills)) == ({"größe 2": note}, ["k"])
    checked_run(Kernel("mixed", text, "gfx942"), compiled.assembly, 5)
    assert lanefit.compile(text, "gfx942", regalloc="lanefit").startswith(b"\x7fELF")
    assert f"@größe 2 is left to LLVM's allocator: {note}" in caplog.text


def test_another_chip_is_left_to_llvm():
    command = "compile", "-", "--cpu", "gfx900", "--regalloc", "lanefit", "-o", "-"
    done = lanefit_cli(*command, stdin=wrap(SPILLING, ""))
    assert (done.returncode, "s_endpgm" in done.stdout) == (0, True)
    assert "note: @k is left to LLVM's allocator: its chip is none of" in done.stderr


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        (lambda line: line.replace("V_MOV_B32_e32", "S_MOV_B32"), "llc rejects"),
        (lambda line: "\n    ".join([line] * (1 + 9 * ("_LOAD_" in line))), "scratch traffic"),
    ],
)
def test_a_bad_or_worse_allocation_is_left_to_llvm(fault, note, monkeypatch):
    def faulty(self, file, steps, lines=SpillCode.lines):
        return map(
            fault, [*lines(self, file, steps), "$vgpr0 = V_MOV_B32_e32 $vgpr0, implicit $exec"]
        )

    monkeypatch.setattr(SpillCode, "lines", faulty)
    text, llc = wrap(SPILLING, budget(24, "gfx942")), Llc("gfx942", "")
    compiled = compile_module(text, llc)
    assert note in compiled.left["k"]
    assert compiled.assembly == llc.run(text)


def test_the_work_group_s_id_arrives_where_the_code_reads_it():
    """On gfx1100 it follows padding that MIR does not record."""
    body = "%g = call i32 @llvm.amdgcn.workgroup.id.x()\nstore i32 %g, ptr addrspace(1) %po"
    assembly = allocated_as_written(Kernel("group", wrap(body, ""), "gfx1100")).decode()
    (first,) = re.findall(r"user_sgpr_count (\d+)", assembly)
    assert re.search(rf"v_\w*mov_b32\w* v\d+, s{first}\b", assembly)


def test_llc_is_missing_or_of_another_version(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    command = "compile", "-", "--target", "gfx942", "--regalloc", "lanefit", "-o", "-"
    done = lanefit_cli(*command, stdin=wrap("", ""))
    assert (done.returncode, "needs llc-22, which is not on the PATH" in done.stderr) == (1, True)
    (tmp_path / "llc").write_text("#!/bin/sh\necho 'LLVM version 19.1.7'\n")
    (tmp_path / "llc").chmod(0o755)
    assert "is of LLVM 19" in lanefit_cli(*command, stdin=wrap("", "")).stderr
