import random
import re
import subprocess

import pytest
from llvmlite import ir
from running import CASES, KERNELS, lanefit_cli, tool

import lanefit
from lanefit import LanefitError
from lanefit.errors import UsageError

FAULTY = """\
declare <4 x i32> @llvm.smin.v4i32(<4 x i32>, <4 x i32>)
declare <4 x i32> @llvm.umin.v4i32(<4 x i32>, <4 x float>) ; call void @llvm.comment()
@text = constant [24 x i8] c"call void @llvm.text(); "
define void @f(<4 x i32> %a, <4 x float> %x, i8* %p, i1 %c) {
  %r = call <4 x i32> @llvm.smax(<4 x i32> %a, <4 x float> %x)
  %s = call <4 x i32> @"llvm.smin.v4i32"(<4 x i32> %a, /* a, b) */
      <8 x i32> zeroinitializer)
  %t = call <4 x i32> @llvm.x86.sse41.pmaxsd(<4 x i32> %a, <4 x float> %x)
  call void @llvm.masked.store.v4i32.p0i8(<4 x i32> %a, i8* %p, i32 4, <8 x i1> poison)
  %u = tail call fast noundef <4 x float> @llvm.sqr.v4f32(<4 x float> %x)
  %v = call <4 x i32> @llvm.ctlz.v4i32(<4 x i32> %a, i1 %c)
  %w = call float @llvm.vector.reduce.add.v4f32(<4 x float> %x)
  ret void
}
"""
FAULTS = [
    "2:47: error: argument 2 of llvm.umin is <4 x float>, expected <4 x i32> (the type of the",
    "5:48: error: argument 2 of llvm.smax is <4 x float>, expected <4 x i32> (the type of the",
    "7:7: error: argument 2 of llvm.smin.v4i32 is <8 x i32>, expected <4 x i32> (as declared)",
    "8:23: error: llvm.x86.sse41.pmaxsd is an old intrinsic, and never had the type <4 x i32> (",
    "9:72: error: argument 4 of llvm.masked.store is <8 x i1>, expected <4 x i1>",
    "10:43: error: unknown intrinsic llvm.sqr.v4f32; did you mean llvm.sqrt?",
    "11:54: error: argument 2 of llvm.ctlz is i1 %c, expected a constant",
    "12:49: error: argument 1 of llvm.vector.reduce.add is <4 x float>, expected a vector of int",
]


def messages(*arguments, **options):
    return [str(each).removeprefix("<ir>:") for each in lanefit.check(*arguments, **options)]


def calling(call, declaration=""):
    return f"{declaration}\ndefine void @f(<8 x i32> %a, ptr %p) {{\n  {call}\n  ret void\n}}\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_fault_is_reported_in_one_run(newline):
    found = messages("\ufeff" + FAULTY.replace("\n", newline))
    assert [each[: len(start)] for each, start in zip(found, FAULTS, strict=True)] == FAULTS


@pytest.mark.parametrize("command", ["compile", "jit", "legalize", "scalarize"])
def test_other_commands_give_the_same_messages(command):
    expected = list(map(str, lanefit.check(FAULTY)))
    if command in ("legalize", "scalarize"):
        expected = [each for each in expected if "unknown intrinsic" not in each]
    with pytest.raises(LanefitError) as raised:
        getattr(lanefit, command)(FAULTY)
    assert str(raised.value).splitlines() == expected


def test_the_command_prints_them_and_exits_with_1(tmp_path):
    (tmp_path / "k.ll").write_text(FAULTY)
    done = lanefit_cli("check", "k.ll", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [f"k.ll:{each}" for each in messages(FAULTY)]
    assert lanefit_cli("check", "-", stdin=calling("")).returncode == 0


def test_a_bad_declaration_is_found_though_nothing_calls_it():
    source = "declare float @llvm.fabs.f32(double)"
    assert messages(source)[0].startswith("1:30: error: argument 1 of llvm.fabs is double")
    assert "llvm.fabs" in lanefit.legalize(source)


@pytest.mark.parametrize("declared", [True, False])
def test_an_unknown_name_is_opaque_to_legalize_and_an_error_to_compile(declared):
    source = calling(
        "%r = call <8 x i32> @llvm.smim.v8i32(<8 x i32> %a)\n  store <8 x i32> %r, ptr %p",
        "declare <8 x i32> @llvm.smim.v8i32(<8 x i32>)" * declared,
    )
    for output in lanefit.legalize(source, "sse2"), lanefit.scalarize(source):
        assert "call <8 x i32> @llvm.smim.v8i32(<8 x i32> %a)" in output
    with pytest.raises(LanefitError, match=r"3:23: error: unknown .* did you mean llvm.smin\?"):
        lanefit.compile(source)


@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("llvm.vector.reduce.ad.v8i32", "llvm.vector.reduce.add or llvm.vector.reduce.and"),
        ("llvm.sadd.sta.v8i32", "llvm.sadd.sat"),
        ("llvm.x86.avx2.pshufb", "llvm.x86.avx2.pshuf.b"),
        ("llvm.aarch46.neon.tbl1.v8i8", "llvm.aarch64.neon.tbl1"),
        ("llvm.amdgcn.cvt.kp.i16", "llvm.amdgcn.cvt.pk.i16"),
    ],
)
def test_a_misspelled_name_gets_the_nearest(name, nearest):
    assert messages(f"declare void @{name}()")[0].endswith(f"did you mean {nearest}?")


OLD = {
    "ctlz": "%r = call <8 x i32> @llvm.ctlz.v8i32(<8 x i32> %a)",
    "x86": "%r = call <8 x i32> @llvm.x86.avx2.pmaxs.d(<8 x i32> %a, <8 x i32> %a)",
    "reduce": "%r = call i32 @llvm.experimental.vector.reduce.add.v8i32(<8 x i32> %a)",
    "masked": "call void @llvm.masked.store.v8i32.p0v8i32(<8 x i32> %a, <8 x i32>* %p, i32 4,"
    " <8 x i1> poison)",
    "memset": "call void @llvm.memset.p0i8.i64(i8* %p, i8 0, i64 4, i32 1, i1 false)",
    "lifetime": "%s = alloca i32 call void @llvm.lifetime.start.p0i8(i64 4, i8* %s)",
    "suffix": "%r = call <8 x i32> @llvm.ctpop.v2i64(<8 x i32> %a)",
}


@pytest.mark.parametrize("call", OLD.values(), ids=OLD)
def test_old_forms_are_accepted_even_beside_a_fault(call):
    assert messages(calling(call)) == []
    assert messages(lanefit.legalize(calling(call), "sse2")) == []
    (found,) = messages(calling(f"{call}\n  call i32 @llvm.trap()"))
    assert found == "4:12: error: the result of llvm.trap is i32, expected void"


@pytest.mark.parametrize("body", ["{ i8, %s* }", "{ i8, ", "opaque", "i8"])
def test_a_named_type_may_be_recursive_broken_or_an_alias(body):
    source = f"declare void @llvm.trap(%s)\ndeclare void @llvm.debugtrap(%s)\n%s = type {body}"
    assert "llvm.debugtrap takes 0 arguments" in "".join(messages(source))


def test_a_struct_inside_itself_is_left_to_llvm():
    assert "recursive" in messages("%s = type { i8, %s }\ndeclare void @llvm.trap(%s)")[0]


def test_a_global_in_the_way_of_a_repaired_name_is_moved():
    source = calling(
        "%r = call <8 x i32> @llvm.ctpop.i8(<8 x i32> %a)",
        "@llvm.ctpop.v8i32 = global i8 0\ndeclare <8 x i32> @llvm.ctpop.i8(<8 x i32>)",
    )
    assert "@llvm.ctpop.v8i32.renamed = global" in lanefit.legalize(source, "avx2")


def test_an_llvmlite_module_is_checked():
    module, i32 = ir.Module(), ir.IntType(32)
    ir.Function(module, ir.FunctionType(i32, [i32.as_pointer()]), "llvm.bswap.i32")
    assert re.search(
        r"\d: error: argument 1 of llvm.bswap is ptr, expected i32", messages(module)[0]
    )


def test_bitcode_is_reported_by_function():
    source = calling("call void @llvm.nothing()", "declare void @llvm.nothing()")
    bitcode = subprocess.check_output([tool("llvm-as-22")], input=source.encode())
    assert " error: in @f: unknown intrinsic llvm.nothing" in messages(bitcode)[1]


def test_the_verifiers_messages_are_placed():
    source = """\
define i32 @fine(i32 %x) {
  %7 = add i32 %x, 1
  ret i32 %7
}
define i32 @f(i32 %x) {
  %first = add i32 %later, 1
  %later = add i32 %x, 1
  %5 = mul i32 %x, %x
  %9 =   mul i32 %9, 2
  ret i32 %first
}
define void @llvm.mine() { ret void }
"""
    assert messages(source) == [
        "6:3: error: Instruction does not dominate all uses: %first = add i32 %later, 1",
        "9:3: error: Only PHI nodes may reference their own value: %2 = mul i32 %2, 2",
        "12:13: error: llvm intrinsics cannot be defined: ptr @llvm.mine",
    ]


def test_a_backslash_in_a_name_need_not_start_an_escape():
    source = calling("%x = add i8 %x, 1").replace("@f", '@"dir\\zz"')
    assert messages(source)[0].startswith("3:3: error: Only PHI nodes")


def test_mutated_text_never_raises():
    tokens, draw = re.findall(r"\s+|[\w.%@]+|.", FAULTY.replace("pmaxsd", "x")), random.Random(0)
    for _ in range(60):
        mutated = list(tokens)
        mutated[draw.randrange(len(tokens))] = draw.choice(["", '"', "/*", *tokens])
        assert all(each.line for each in lanefit.check("".join(mutated)))


def test_a_syntax_error_is_reported_beside_the_signatures():
    source = calling("%r = ad i32 1, 1\n  call i32 @llvm.trap()")
    assert [each.split(": ")[0] for each in messages(source)] == ["3:8", "4:12"]


MISFITS = """\
target triple = "x86_64-unknown-linux-gnu"
declare <8 x float> @other(<8 x float>)
define void @f(ptr %p, ptr %q) {
  %fits = load <4 x float>, ptr %p
  %odd = load <3 x float>, ptr %p
  %1 = load <32 x i4>, ptr %p
  %whole = load volatile <8 x float>, ptr %q
  %low = shufflevector <8 x float> %whole, <8 x float> poison, <2 x i32> <i32 0, i32 1>
  %turned = shufflevector <8 x float> %whole, <8 x float> poison, <2 x i32> <i32 7, i32 1>
  %sum = fadd <8 x float> %whole, %whole
  %r = call <8 x float> @other(<8 x float> %sum)
  store <8 x float> %r, ptr %p
  ret void
}
"""


def test_each_vector_that_does_not_fit_is_listed():
    volatile, abi = "but stays as a volatile or atomic access", "but stays as ABI glue"
    assert messages(MISFITS, "sse2", notes=True) == [
        f"2:21: note: <8 x float> in the signature of @other does not fit sse2, {abi}",
        "5:3: error: <3 x float> in load does not fit sse2: there are no vectors of 3 lanes",
        "6:3: error: <32 x i4> in load does not fit sse2: there are no vectors of i4",
        f"7:3: note: <8 x float> in load does not fit sse2, {volatile}",
        f"8:3: note: <8 x float> in shufflevector does not fit sse2, {volatile}",
        "9:3: error: <8 x float> in shufflevector does not fit sse2: a register has 128 bits",
        "10:3: error: <8 x float> in fadd does not fit sse2: a register has 128 bits",
        f"11:3: note: <8 x float> in call does not fit sse2, {abi}",
        "12:3: error: <8 x float> in store does not fit sse2: a register has 128 bits",
    ]
    assert [each.line for each in lanefit.check(MISFITS, "avx2")] == [5, 6]


def test_unknown_names_are_listed_beside_the_vectors():
    found = messages(f"{MISFITS}declare void @llvm.nothing()", "avx2")
    assert [each.partition(":")[0] for each in found] == ["5", "6", "15"]


def test_for_spirv_the_types_of_memory_and_internal_functions_must_fit():
    source = """@g = internal addrspace(1) global { i8, <5 x i32> } zeroinitializer
    define internal void @f(<7 x i8> %x) {
      %slot = alloca [2 x <6 x float>]
      ret void
    }"""
    assert [each.line for each in lanefit.check(source, "opencl")] == [1, 2, 3]
    assert messages(source, "avx2") == []


def test_glue_alone_is_no_failure():
    done = lanefit_cli("check", "-", "--target", "sse2", stdin=lanefit.legalize(MISFITS, "sse2"))
    assert done.returncode == 0, done.stderr
    assert "ABI glue" in done.stderr


def test_thunks_are_glue():
    source = """target triple = "x86_64-unknown-linux-gnu"
    declare <24 x float> @g(<24 x float>)
    define <24 x float> @f(<24 x float> %x) "target-cpu"="x86-64" {
      %y = fadd <24 x float> %x, %x
      %z = call <24 x float> @g(<24 x float> %y)
      ret <24 x float> %z
    }"""
    fitted = lanefit.legalize(source, "avx2")
    assert "@lanefit.body" in fitted
    assert messages(fitted, "avx2") == []


@pytest.mark.parametrize("target", ["sse4", "neon"])
def test_what_legalize_writes_fits(target):
    for path in (*KERNELS[::4], *sorted(CASES.glob("odd-*.ll"))):
        source = re.sub("target (triple|datalayout).*", "", path.read_text())
        assert messages(lanefit.legalize(source, target), target) == [], path.name


def test_a_target_must_exist_and_suit_the_module():
    with pytest.raises(UsageError, match="unknown target 'avx3'"):
        lanefit.check(MISFITS, "avx3")
    assert "is for aarch64" in messages(MISFITS, "neon")[0]


def test_only_check_minds_a_bad_declaration_that_nothing_uses():
    source = "declare <8 x i8> @llvm.aarch64.neon.retired.v8i8(<8 x i16>)"
    assert lanefit.compile(source, "neon").startswith(b"\x7fELF")
    assert "unknown intrinsic" in messages(source)[0]


@pytest.mark.parametrize(
    ("source", "is_newer"),
    [
        ("declare void @f() memory(readwrite, target_mem: none)", True),
        ("@x = global float f0x3F000001", True),
        ('declare void @f() novel\n!0 = !{!"clang version 24.0.0"}', True),
        ('declare void @f() novel ; target_mem:\n!0 = !{!"clang version 21.1.0"}', False),
    ],
)
def test_a_syntax_error_tells_of_a_newer_llvm(source, is_newer):
    assert ("a newer LLVM wrote this" in messages(source)[0]) == is_newer
