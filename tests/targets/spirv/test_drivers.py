"""SPIR-V as a driver runs it. `benchmarks/spirv_drivers.py` runs many more generated programs."""

import subprocess
from functools import cache

import pytest
from branching_kernels import branching
from running import ROOT, run, tool
from shaped_kernels import kernel, samples, together

import lanefit
from lanefit.verifier.devices.launching import Device

SHADER = 'define void @kernel() "hlsl.numthreads"="1,1,1" "hlsl.shader"="compute"'
both = pytest.mark.parametrize("target", ["opencl", "vulkan"])


@cache
def obstacle(target):
    with Device({"opencl": "OpenCL", "vulkan": "Vulkan"}[target]) as device:
        return device.obstacle


def on_driver(text, target, cases=4):
    tool("spirv-val")
    if obstacle(target):
        pytest.skip(f"missing tool: {obstacle(target)}")
    return lanefit.verify(text, target, cases=cases)


def assert_right(text, target, cases=4):
    report = on_driver(text, target, cases)
    assert report.ok, report
    assert "not run on the driver" not in str(report), report
    assert report.subject.startswith(f"{target}, on "), report


def buffer(name, item, binding, index="%i"):
    """Makes %name point to an item of a storage buffer."""
    type_ = f'target("spirv.VulkanBuffer", [0 x {item}], 12, 1)'
    return f"""%{name}.all = call {type_} @llvm.spv.resource.handlefrombinding(
        i32 0, i32 {binding}, i32 1, i32 0, ptr @name)
    %{name} = call ptr addrspace(11) @llvm.spv.resource.getpointer({type_} %{name}.all, i32 {index})
    """


def shader(body, declarations=""):
    """`$P` is a private pointer, and `$B` one into a buffer."""
    text = f"""target triple = "spirv1.6-unknown-vulkan1.3-compute"
    @name = private constant [2 x i8] c"b\\00"
    {declarations}
    {SHADER} {{
    entry:
    %i = call i32 @llvm.spv.thread.id(i32 0)
    {body}
    ret void
    }}"""
    return text.replace("$P", "ptr addrspace(10)").replace("$B", "ptr addrspace(11)")


@pytest.mark.parametrize(("target", "step"), [("opencl", 16), ("vulkan", 8)])
def test_generated_operations(target, step):
    """PoCL has no library for halves, which the chains also use."""
    chosen = samples(2, chains=10 * (target == "vulkan"))
    chosen = [each for each in chosen if target == "vulkan" or each[1] != "half"]
    assert_right(together(kernel(target, *each) for each in chosen[::step]), target, cases=2)


@pytest.mark.parametrize(("target", "count"), [("opencl", 2), ("vulkan", 10)])
def test_any_control_flow(target, count):
    assert_right(together(branching(target, seed) for seed in range(count)), target)


def test_a_long_chain_of_early_exits():
    steps = "".join(
        f"""%c{n} = icmp eq i32 %x, {n}
        br i1 %c{n}, label %out, label %b{n}
        b{n}:
        store i32 {n}, $B %p
        """
        for n in range(120)
    )
    body = f"{buffer('p', 'i32', 0)}%x = load i32, $B %p\n{steps}br label %out\nout:"
    assert_right(shader(body), "vulkan", cases=6)


def test_a_way_out_that_uses_a_loop_s_token_stays_in_the_loop():
    body = f"""%all = call token @llvm.experimental.convergence.entry()
    {buffer("p", "i32", 0)}br label %loop
    loop:
    %n = phi i32 [0, %entry], [%next, %loop]
    %these = call token @llvm.experimental.convergence.loop() ["convergencectrl"(token %all)]
    %next = add i32 %n, 1
    %more = icmp ult i32 %n, %i
    br i1 %more, label %loop, label %leaving
    leaving:
    %sum = call i32 @llvm.spv.wave.reduce.sum(i32 %n) ["convergencectrl"(token %these)]
    store i32 %sum, $B %p"""
    text = shader(body).replace("@kernel()", "@kernel() convergent")
    fitted = lanefit.legalize(text, "vulkan")
    assert fitted.index("convergence.loop") < fitted.index("reduce.sum") < fitted.index("\nlatch:")
    command = [tool("spirv-val"), "--target-env", "vulkan1.3", "-"]
    subprocess.run(command, input=lanefit.compile(text, "vulkan"), check=True)


MEMBERS = """%S = type { [4 x float], [8 x i32], i16, <5 x i16> }
@g = addrspace(10) global [3 x %S] zeroinitializer"""


@pytest.mark.parametrize(
    ("index", "path"),
    [
        ("sub i32 %k, 1", "i32 0, i32 1, i32 %j"),
        ("add i32 %k, -1", "i32 2, i32 1, i32 %j"),
        ("sub i32 8, %k", "i32 1, i32 1, i32 %j"),
        ("and i32 %k, 1", "i32 %j, i32 1, i32 %j"),
    ],
)
def test_the_member_that_an_optimized_address_means(index, path):
    """LLVM folds the constants into a byte offset, which may lie in another member."""
    body = f"""{buffer("p", "i32", 0)}%x = load i32, $B %p
    %low = urem i32 %x, 7
    %k = add nuw nsw i32 %low, %i
    %j = {index.replace("add", "add nsw").replace("sub", "sub nsw")}
    %at = getelementptr inbounds %S, $P @g, {path}
    %y = load i32, $P %at
    store i32 %x, $P %at
    store i32 %y, $B %p"""
    assert_right(run(tool("opt-22"), "-O2", "-S", stdin=shader(body, MEMBERS)), "vulkan")


def test_a_pointer_that_walks_over_members_and_an_atomic_in_one():
    declarations = f"{MEMBERS}\n@shared = internal addrspace(3) global {{ i64, [4 x i32] }} poison"
    body = f"""{buffer("p", "i32", 0)}%back = getelementptr i8, ptr addrspace(3) @shared, i32 4
    %cell = getelementptr i32, ptr addrspace(3) %back, i32 %i
    store i32 7, ptr addrspace(3) %cell
    br label %loop
    loop:
    %at = phi $P [@g, %entry], [%next, %loop]
    %n = phi i32 [0, %entry], [%m, %loop]
    %x = load i32, $P %at
    %old = atomicrmw add ptr addrspace(3) %cell, i32 %x syncscope("workgroup") monotonic
    %next = getelementptr i32, $P %at, i32 1
    %m = add i32 %n, 1
    %more = icmp ult i32 %m, 12
    br i1 %more, label %loop, label %done
    done:
    store i32 %old, $B %p"""
    assert_right(shader(body, declarations), "vulkan")


def test_wide_code_in_a_shader_is_a_loop():
    """The two buffers also have one name, by which LLVM would merge them."""
    wide = "<10000 x i32>"
    body = f"""{buffer("a", wide, 0)}{buffer("b", wide, 1)}%x = load {wide}, $B %a
    %y = mul {wide} %x, %x
    store {wide} %y, $B %b"""
    assert len(lanefit.compile(shader(body), "vulkan")) < 20_000
    assert_right(shader(body), "vulkan", cases=1)


@pytest.mark.parametrize("promise", ["noalias", ""])
def test_wide_code_in_a_kernel_is_a_loop(promise):
    text = kernel("opencl", "add", "i32", 10_000).replace("noalias", promise)
    assert len(lanefit.compile(text, "opencl")) < 10_000
    assert_right(text, "opencl", cases=1)


def test_a_shader_s_floats_follow_the_ir():
    """Without being told, a driver takes x * 0 for 0, and fuses the product with the sum."""
    body = f"""{buffer("p", "<2 x float>", 0)}%x = load <2 x float>, $B %p
    %y = fmul <2 x float> %x, <float 0.0, float 0x3FD5555560000000>
    %z = fadd <2 x float> %y, <float -0.0, float 1.0>
    store <2 x float> %z, $B %p"""
    assert_right(shader(body), "vulkan", cases=12)
    relaxed = body.replace("fmul", "fmul fast").replace("fadd", "fadd fast")
    listing = [tool("spirv-dis"), "-"]
    for text, is_exact in ((body, True), (relaxed, False)):
        words = subprocess.check_output(listing, input=lanefit.compile(shader(text), "vulkan"))
        assert (b"NoContraction" in words) == (b"SignedZeroInfNanPreserve" in words) == is_exact


@pytest.mark.parametrize("name", ["call", "switch"])
def test_what_clang_makes(name):
    source = ROOT / "tests" / "support" / "amdgpu" / "sources" / "ordinary.cl"
    options = f"-cl-std=CL2.0 -target spirv64 -O2 -S -emit-llvm -DK_{name} -o -".split()
    assert_right(run(tool("clang-22"), *options, source), "opencl")


@both
def test_wrong_code_is_noticed(target, monkeypatch):
    def faulty(text, compile_=lanefit.api.compile, **options):
        return compile_(text.replace(" = mul <", " = add <"), **options)

    monkeypatch.setattr(lanefit.api, "compile", faulty)
    (verdict,) = on_driver(kernel(target, "mul", "i32", 5), target).verdicts
    assert verdict.status == "DIFFERS"


@both
def test_without_a_driver_the_ir_is_interpreted(target, monkeypatch, tmp_path):
    for name in ("OCL_ICD_VENDORS", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, str(tmp_path))
    report = lanefit.verify(kernel(target, "mul", "i32", 5), target, cases=2)
    assert report.ok
    assert "in the interpreter only (no " in report.subject
