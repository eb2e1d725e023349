"""Fitting for AMDGPU with LLVM's allocator, which needs nothing but llvmlite."""

import re

import pytest
from amdgpu.assembly import EmulationError
from amdgpu.builds import BUILDS, resources_of
from amdgpu.generator import Kernel, generate, wrap
from amdgpu.running import SUITE, checked_run, emulate
from running import CASES, KERNELS, lanefit_cli, tool

import lanefit
from lanefit.targets.amdgpu.record import Budget, chip_for

CPUS = ("gfx90a", "gfx942", "gfx1100")
BY_NAME = {kernel.name: kernel for kernel in SUITE}


def built(kernel):
    return BUILDS["lanefit"](kernel)


@pytest.mark.parametrize("name", BY_NAME)
def test_suite_is_right_and_stays_out_of_scratch(name):
    kernel = BY_NAME[name]
    assembly = built(kernel)
    checked_run(kernel, assembly, 5)
    assert resources_of(kernel, assembly).scratch < (256 if "indexed" in name else 1)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 6, 8, 15, 18])
def test_generated_kernels(seed):
    kernel = generate(seed)
    checked_run(kernel, built(kernel), 9)


@pytest.mark.parametrize("cpu", CPUS)
def test_reported_cases(cpu):
    for name, most in (("wide-chain-spills", 48), ("byte-vector-loop", 40), ("compress-3", 12)):
        (path,) = CASES.glob(f"amdgpu-{name}*.ll")
        kernel = Kernel(name, path.read_text(), cpu)
        used = resources_of(kernel, built(kernel))
        assert (used.scratch, used.spills) == (0, 0)
        assert used.vgprs <= most, name


def test_bytes_cross_blocks_in_dwords():
    text = lanefit.legalize(CASES / "amdgpu-byte-vector-loop.ll", "gfx942")
    assert set(re.findall(r"phi (<.*?>)", text)) == {"<4 x i32>"}


@pytest.mark.parametrize("op", ["add", "sub", "mul", "and", "or", "xor", "shl", "lshr"])
def test_packed_bytes(op):
    second = "splat (i8 3)" if op in ("shl", "lshr") else "%y"
    body = f"""
      %x = load <28 x i8>, ptr addrspace(1) %pi, align 16
      %q = getelementptr i8, ptr addrspace(1) %pi, i32 34
      %y = load <28 x i8>, ptr addrspace(1) %q, align 2
      %z = {op} <28 x i8> %x, {second}
      store <28 x i8> %z, ptr addrspace(1) %po, align 16"""
    kernel = Kernel(op, wrap(body, ""), "gfx942")
    assert checked_run(kernel, built(kernel), 32).executed.total() < 4 * 28


@pytest.mark.parametrize("lanes", [5, 32, 44, 128])
def test_indexing_in_registers_in_scratch_and_in_both(lanes):
    """The budget holds the first two, most of the third and little of the last."""
    type_ = f"<{lanes} x i32>"
    body = f"""
      %a = load {type_}, ptr addrspace(1) %pi, align 16
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%j, %loop]
      %x = phi {type_} [%a, %entry], [%y, %loop]
      %sum = add i32 %t, %i
      %from = call i32 @llvm.umin.i32(i32 %sum, i32 {lanes - 1})
      %to = sub i32 {lanes - 1}, %from
      %old = extractelement {type_} %x, i32 %from
      %new = add i32 %old, 1
      %y = insertelement {type_} %x, i32 %new, i32 %to
      %j = add i32 %i, 1
      %more = icmp slt i32 %j, %n
      br i1 %more, label %loop, label %done
    done:
      store {type_} %y, ptr addrspace(1) %po, align 16"""
    kernel = Kernel("indexing", wrap(body, '"amdgpu-num-vgpr"="40"'), "gfx1100")
    checked_run(kernel, built(kernel), 48)
    homes = re.findall(r"alloca \[(\d+)", lanefit.legalize(kernel.text, kernel.cpu))
    assert homes == {44: ["20"], 128: ["128"]}.get(lanes, [])


def test_compress_goes_through_scratch():
    body = """
      %x = load <11 x i32>, ptr addrspace(1) %pi, align 16
      %m = icmp slt <11 x i32> %x, zeroinitializer
      %y = call <11 x i32> @llvm.experimental.vector.compress(<11 x i32> %x, <11 x i1> %m, <11 x i32> %x)
      store <11 x i32> %y, ptr addrspace(1) %po, align 16"""  # noqa: E501
    kernel = Kernel("compress", wrap(body, ""), "gfx942")
    checked_run(kernel, built(kernel), 32)


def test_many_run_time_indices_do_not_become_selects():
    text = lanefit.legalize(KERNELS[0].with_name("dynamic-tone-curve.ll"), "gfx942")
    assert text.count(" select ") < 1000


def test_barrier_stays_between_the_stores_and_the_loads_of_local_memory():
    body = """
      %mine = getelementptr [96 x i32], ptr addrspace(3) @tile, i32 %t
      %x = load <96 x i32>, ptr addrspace(1) %pi, align 16
      store <96 x i32> %x, ptr addrspace(3) %mine, align 16
      call void @llvm.amdgcn.s.barrier()
      %y = load <96 x i32>, ptr addrspace(3) %mine, align 16
      %z = add <96 x i32> %y, %x
      store <96 x i32> %z, ptr addrspace(1) %po, align 16"""
    tile = "@tile = internal addrspace(3) global [6144 x i32] poison, align 16\n"
    kernel = Kernel("local", wrap(body, '"amdgpu-num-vgpr"="48"') + tile, "gfx942")
    text = lanefit.legalize(kernel.text, kernel.cpu)
    events = re.findall(r"(store|load) <.*addrspace\(3\)|call.*s\.(barrier)", text)
    assert re.fullmatch("(store)+barrier(load)+", "".join(map("".join, events)))
    checked_run(kernel, built(kernel), 4)


def test_loop_with_a_barrier_is_not_repeated_for_each_slice():
    kernel = BY_NAME["carried.gfx942"]
    text = kernel.text.replace("  %j0 =", "  call void @llvm.amdgcn.s.barrier()\n  %j0 =")
    kernel = Kernel("barrier", text.replace('"64,64"', '"128,128"'), kernel.cpu)
    assert checked_run(kernel, built(kernel), 2, trips=3).executed["s_barrier"] == 3


@pytest.mark.parametrize(
    ("cpu", "features", "attributes", "budget"),
    [
        ("gfx942", "", {}, Budget(64, 64)),
        ("gfx942", "", {"amdgpu-agpr-alloc": "0"}, Budget(128)),
        ("gfx90a", "", {"amdgpu-waves-per-eu": "8", "amdgpu-agpr-alloc": "8"}, Budget(56, 8)),
        ("gfx90a", "", {"amdgpu-num-vgpr": "40"}, Budget(40, 40)),
        ("gfx942", "", {"amdgpu-flat-work-group-size": "1,256"}, Budget(256, 256)),
        ("gfx1100", "", {"amdgpu-waves-per-eu": "2"}, Budget(192)),
        ("gfx1100", "", {"amdgpu-waves-per-eu": "12"}, Budget(120)),
        ("gfx1100", "+wavefrontsize64", {"amdgpu-waves-per-eu": "8"}, Budget(96)),
    ],
)
def test_budget_is_what_llvm_fills(cpu, features, attributes, budget):
    tool("llc-22")
    assert chip_for(cpu, features).budget(attributes) == budget
    accesses = "%x{0} = load volatile <4 x i32>, ptr addrspace(1) %pi\n"
    accesses += "store volatile <4 x i32> %x{0}, ptr addrspace(1) %po\n"
    loads, stores = zip(*(accesses.format(n).splitlines() for n in range(140)), strict=True)
    stated = " ".join(f'"{key}"="{value}"' for key, value in attributes.items())
    text = wrap("\n".join(loads + stores), "@").replace(
        '@ "amdgpu-flat-work-group-size"="64,64"', stated
    )
    kernel = Kernel("full", text, cpu, features)
    used = resources_of(kernel, assembly := BUILDS["llc"](kernel))
    assert 0 <= budget.vgprs + budget.agprs - used.vgprs < 4
    assert f"; Occupancy: {used.occupancy}\n".encode() in assembly


def test_object_is_for_the_chip_that_the_kernel_states():
    text = BY_NAME["chain.gfx942"].text
    code = lanefit.compile(text.replace("#0 = {", '#0 = { "target-cpu"="gfx942"'))
    assert (code[:4], code[18], code[48]) == (b"\x7fELF", 224, 0x4C)  # EM_AMDGPU, and gfx942
    with pytest.raises(lanefit.LanefitError, match="name the chip"):
        lanefit.compile(text)


def test_compare_shows_both_builds():
    done = lanefit_cli("compare", CASES / "amdgpu-wide-chain-spills.ll", "--target", "gfx942")
    theirs, ours = re.findall(r"(?:LLVM|lanefit) +\d+ +\d+ +(\d+) +(\d+) +\d+", done.stdout)
    assert ours == ("0", "0")
    assert min(map(int, theirs)) > 100


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("v_sin_f32_e32 v0, v0", "sin_f32"),
        ("v_add_f32_e64 v0, v0, v0 clamp", "unknown modifiers"),
        ("v_mov_b32_e32 v200, 0", "beyond those declared"),
        ("v_mov_b64_e32 v[1:2], 0", "misaligned"),
        ("scratch_store_dword off, v0, off", "outside every buffer"),
        ("scratch_store_dword off, v0, off offset:4096", "does not fit"),
    ],
)
def test_emulator_stops_at_what_it_cannot_vouch_for(line, complaint):
    assembly = built(BY_NAME["chain.gfx942"]).replace(b"\nk:\n", f"\nk:\n\t{line}\n".encode())
    with pytest.raises(EmulationError, match=complaint):
        emulate(assembly, 1)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 10, 11])
def test_emulator_agrees_with_the_reference_on_llcs_own_builds(seed):
    tool("llc-22")
    kernel = generate(seed)
    assert checked_run(kernel, BUILDS["llc"](kernel), 9).scratch_bytes


@pytest.mark.parametrize("seed", [2, 22])
def test_a_kernel_that_fitting_would_harm_takes_another_form(seed):
    tool("llc-22")
    kernel = generate(seed)
    assembly = BUILDS["lanefit"](kernel)
    checked_run(kernel, assembly, 3)
    peers = (resources_of(kernel, BUILDS[name](kernel)) for name in ("llc", "llc minreg"))
    assert resources_of(kernel, assembly).scratch <= min(each.scratch for each in peers)


def carried_past_a_rotation(lanes, step):
    """A divergent loop and a branch on vectors that a rotation keeps from being sliced whole."""
    type_ = f"<{lanes} x i32>"
    turned = ", ".join(f"i32 {(lane + 5) % lanes}" for lane in range(lanes))
    rising = ", ".join(f"i32 {lane * lane}" for lane in range(lanes))
    return f"""
  %x = load {type_}, ptr addrspace(1) %pi, align 16
  %y = shufflevector {type_} %x, {type_} poison, <{lanes} x i32> <{turned}>
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%j, %loop]
  %a = phi {type_} [%x, %entry], [%b, %loop]
  %same = phi {type_} [%y, %entry], [%same, %loop]
  %b = {step} {type_} %a, %same
  %j = add i32 %i, 1
  %trips = add i32 %t, %n
  %again = icmp ult i32 %j, %trips
  br i1 %again, label %loop, label %fork
fork:
  %odd = trunc i32 %j to i1
  br i1 %odd, label %arm, label %join
arm:
  %c = add {type_} %b, <{rising}>
  br label %join
join:
  %d = phi {type_} [%b, %fork], [%c, %arm]
  %sum = call i32 @llvm.vector.reduce.add({type_} %d)
  %e = shufflevector {type_} %d, {type_} poison, <{lanes} x i32> <{turned}>
  %f = insertelement {type_} %e, i32 %sum, i32 1
  store {type_} %f, ptr addrspace(1) %po, align 16"""


@pytest.mark.parametrize(("lanes", "step"), [(32, "sub"), (37, "mul"), (45, "add")])
def test_lanes_wait_in_scratch_once_and_not_in_each_iteration(lanes, step):
    text = wrap(carried_past_a_rotation(lanes, step), '"amdgpu-num-vgpr"="48"')
    kernel = Kernel("copies", text, "gfx1100")
    assert "alloca" not in lanefit.legalize(text, kernel.cpu)
    checked_run(kernel, built(kernel), 3)
    tool("llc-22")  # LLVM's allocator may reload in a loop that has registers to spare
    assembly = BUILDS["fitted+ra"](kernel)
    few, many = (checked_run(kernel, assembly, 3, trips).scratch_bytes for trips in (2, 9))
    assert few == many


def test_poison_lanes_are_not_filled():
    text = """define <3 x i32> @f(<2 x i32> %v) {
      %s = shufflevector <2 x i32> %v, <2 x i32> poison, <3 x i32> <i32 0, i32 poison, i32 poison>
      ret <3 x i32> %s
    }"""
    assert "<i32 0, i32 0" not in lanefit.legalize(text, "gfx942")
    assert b"v_mov" not in lanefit.compile(text, "gfx942", assembly=True)


def test_a_shorter_form_does_not_replace_the_math_that_was_asked_for():
    text = """define <2 x float> @f(<2 x float> %x) {
      %y = call <2 x float> @llvm.exp2(<2 x float> %x)
      ret <2 x float> %y
    }"""
    assert b"v_exp_f32" in lanefit.compile(text, "gfx942", assembly=True)
    assert b"v_exp_f32" not in lanefit.compile(text, "gfx942", veclib="builtin", assembly=True)
