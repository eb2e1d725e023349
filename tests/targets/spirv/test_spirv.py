import subprocess

import pytest
from running import CASES, lanefit_cli, tool
from shaped_kernels import assert_same, kernel, samples, together, vector_types, with_probe

import lanefit

LANE_COUNTS = {"opencl": {2, 3, 4, 8, 16}, "vulkan": {2, 3, 4}}
SHADER = '"hlsl.numthreads"="1,1,1" "hlsl.shader"="compute"'


def assert_valid(code, target):
    environment = ["--target-env", "vulkan1.3"] if target == "vulkan" else []
    command = [tool("spirv-val"), *environment, "-"]
    done = subprocess.run(command, input=code, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()


def fitted(text, target):
    result = lanefit.legalize(text, target)
    assert {count for count, _ in vector_types(result)} <= LANE_COUNTS[target]
    return result


@pytest.mark.parametrize(
    ("name", "target"), [("spirv-kernel-length-5", "opencl"), ("spirv-shader-length-7", "vulkan")]
)
def test_reported_cases(name, target, tmp_path):
    case, output = CASES / f"{name}.ll", tmp_path / "x.spv"
    assert lanefit_cli("compile", case, "-o", output).returncode == 0
    assert_valid(output.read_bytes(), target)
    assert lanefit.compile(case, target) == output.read_bytes()
    assert b"OpEntryPoint" in lanefit.compile(case, target, assembly=True)
    assert_same(case.read_text(), fitted(case, target))


def test_generated_kernels():
    text = together(kernel("opencl", *each) for each in samples(0))
    assert_same(text, fitted(text, "opencl"))
    assert_valid(lanefit.compile(text, "opencl"), "opencl")


def test_generated_shaders():
    shaders = [(kernel("vulkan", *each), *each[1:]) for each in samples(1)]
    probed = together(with_probe(*each) for each in shaders)
    assert_same(probed, fitted(probed, "vulkan"), "probe")
    assert_valid(lanefit.compile(together(each[0] for each in shaders), "vulkan"), "vulkan")


def module(target, declarations, body):
    """`$G` defines a global, and `$P` points to one. @probe copies out 1,024 bytes of @g."""
    space = 10 if target == "vulkan" else 1
    head = f"void @kernel() {SHADER}" if target == "vulkan" else "spir_kernel void @kernel()"
    text = f"{declarations}\ndefine {head} {{\nentry:\n{body}\nret void\n}}\n"
    probe = """define void @probe(ptr %result) {
      call void @kernel()
      call void @llvm.memcpy(ptr %result, $P @g, i64 1024, i1 false)
      ret void
    }"""
    return [
        each.replace("$G", f"internal addrspace({space}) global").replace(
            "$P", f"ptr addrspace({space})"
        )
        for each in (text, text.replace("spir_kernel ", "") + probe)
    ]


RECORDS = """
%Inner = type <{ i8, <5 x i16> }>
%Record = type { i32, <7 x float>, %Inner, <3 x i32>, [2 x <6 x i8>], <9 x i1> }
@g = $G [8 x %Record] zeroinitializer
@first = $G %Record { i32 1,
  <7 x float> <float 1.0, float 2.0, float 3.0, float 4.0, float 5.0, float 6.0, float 7.0>,
  %Inner <{ i8 2, <5 x i16> splat (i16 3) }>, <3 x i32> <i32 4, i32 5, i32 6>,
  [2 x <6 x i8>] [<6 x i8> splat (i8 7), <6 x i8> zeroinitializer],
  <9 x i1> <i1 1, i1 0, i1 1, i1 1, i1 0, i1 0, i1 0, i1 0, i1 1> }
@n = $G i32 1
"""
WORDS = "@g = $G [256 x i32] zeroinitializer\n@v = $G <5 x i32> splat (i32 258)\n@n = $G i32 1"
PROGRAMS = {
    "whole records": (
        RECORDS,
        """%i = load i32, $P @n
        %record = load %Record, $P @first
        %to = getelementptr [8 x %Record], $P @g, i32 0, i32 %i
        store %Record %record, $P %to""",
    ),
    "members": (
        RECORDS,
        """%i = load i32, $P @n
        %bytes = load <6 x i8>, $P getelementptr (%Record, $P @first, i32 0, i32 4, i32 0)
        %to = getelementptr %Record, $P @g, i32 %i, i32 4, i32 %i
        store <6 x i8> %bytes, $P %to
        %from = getelementptr %Record, $P @first, i32 0, i32 1, i32 %i
        %lane = load i32, $P %from
        store i32 %lane, $P @g""",
    ),
    "a copy": (
        RECORDS,
        "call void @llvm.memcpy($P getelementptr (%Record, $P @g, i32 2), $P @first, i64 96, i1 0)",
    ),
    "a function without vectors": (
        WORDS + "\ndefine internal i32 @head() {\n%x = load i32, $P @v\nret i32 %x\n}",
        "%x = call i32 @head()\nstore i32 %x, $P @g",
    ),
    "other elements than the declared": (
        WORDS,
        """%i = load i32, $P @n
        store <5 x i32> zeroinitializer, $P @g, align 4
        %x = load <9 x i16>, $P @v, align 2
        %to = getelementptr i8, $P @g, i32 %i
        store <9 x i16> %x, $P %to, align 1
        %y = load <2 x double>, $P @v
        store <2 x double> %y, $P getelementptr (i32, $P @g, i32 16), align 4
        call void @llvm.memset($P getelementptr (i8, $P @g, i32 200), i8 7, i64 12, i1 0)""",
    ),
    "volatile": (
        WORDS,
        """%slot = alloca <5 x i32>
        %x = load volatile <5 x i32>, $P @v
        store volatile <5 x i32> %x, ptr %slot
        %y = load volatile <5 x i32>, ptr %slot
        store <5 x i32> %y, $P @g, align 4""",
    ),
    "an atomic lane": (
        WORDS + "\n@shared = internal addrspace(3) global <5 x i32> zeroinitializer",
        """store <5 x i32> splat (i32 2), ptr addrspace(3) @shared
        %lane = getelementptr <5 x i32>, ptr addrspace(3) @shared, i32 0, i32 3
        %old = atomicrmw add ptr addrspace(3) %lane, i32 1 syncscope("workgroup") monotonic
        %x = load <5 x i32>, ptr addrspace(3) @shared
        store <5 x i32> %x, $P @g, align 4""",
    ),
}


@pytest.mark.parametrize("target", LANE_COUNTS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_memory_keeps_its_layout(name, target):
    text, probed = module(target, *PROGRAMS[name])
    assert_same(probed, fitted(probed, target), "probe")
    assert_valid(lanefit.compile(text, target), target)


@pytest.mark.parametrize("target", LANE_COUNTS)
def test_indices_longer_than_a_pointer(target):
    body = """%i = load i32, $P @n
        %long = sext i32 %i to i64
        %x = load <6 x i8>, $P getelementptr (%Record, $P @first, i64 0, i32 4, i64 0)
        %to = getelementptr %Record, $P @g, i64 %long, i32 4, i64 1
        store <6 x i8> %x, $P %to"""
    triple = f'target triple = "spirv32-unknown-{target.replace("opencl", "unknown")}"'
    _, probed = module(target, triple + RECORDS, body)
    assert_same(probed, fitted(probed, target), "probe")


def test_a_shader_s_buffer():
    buffer = 'target("spirv.VulkanBuffer", [0 x <7 x float>], 12, 1)'
    text, _ = module(
        "vulkan",
        '@name = private constant [2 x i8] c"b\\00"',
        f"""%b = call {buffer} @llvm.spv.resource.handlefrombinding(
            i32 0, i32 0, i32 1, i32 0, ptr @name)
        %i = call i32 @llvm.spv.thread.id(i32 0)
        %p = call ptr addrspace(11) @llvm.spv.resource.getpointer({buffer} %b, i32 %i)
        %x = load <7 x float>, ptr addrspace(11) %p
        %y = fmul <7 x float> %x, %x
        store <7 x float> %y, ptr addrspace(11) %p""",
    )
    fitted(text, "vulkan")
    assert_valid(lanefit.compile(text, "vulkan"), "vulkan")


def test_the_older_spir_triple():
    text = kernel("opencl", "add", "i32", 7).replace("spirv64", "spir64")
    assert_valid(lanefit.compile(text), "opencl")


@pytest.mark.parametrize(
    ("declarations", "body", "cause"),
    [
        ("define <5 x i8> @f(<5 x i8> %x) {\nret <5 x i8> %x\n}", "", "@f keeps a <5 x i8>"),
        (
            "@d = $G <5 x double> zeroinitializer",
            "%x = load <5 x double>, $P @d\n%y = call <5 x double> @llvm.sin(<5 x double> %x)\n"
            "store <5 x double> %y, $P @d",
            "no llvm.sin of a double",
        ),
        (
            "@shared = internal addrspace(3) global [4 x i32] poison",
            "store <5 x i8> splat (i8 1), ptr addrspace(3) @shared, align 4",
            "other invocations",
        ),
        (
            "define void @f($P %p) {\nstore <5 x i32> zeroinitializer, $P %p\nret void\n}",
            "",
            "in @f, a shader needs to know which variable",
        ),
        (
            WORDS,
            "%p = load $P, $P @g\nstore i32 0, $P %p",
            "in @kernel, a shader",
        ),
    ],
)
def test_what_a_shader_cannot_do_is_named(declarations, body, cause):
    with pytest.raises(lanefit.LanefitError, match=cause):
        lanefit.compile(module("vulkan", declarations, body)[0], "vulkan")
