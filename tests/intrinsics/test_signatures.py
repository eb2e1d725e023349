import importlib.util
import subprocess
import sys

import pytest
from running import ROOT, tool

from lanefit.intrinsics import table
from lanefit.intrinsics.mangling import FunctionType, mangled_name
from lanefit.intrinsics.signature import SignatureError
from lanefit.ir import types
from lanefit.ir.scanner import parse_type
from lanefit.llvm import client


def script(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "scripts" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def function_type(text):
    """From `result; parameter; parameter`."""
    result, *parameters = text.split("; ")
    variadic = parameters[-1:] == ["..."]
    return FunctionType(
        parse_type(result), map(parse_type, parameters[: -variadic or None]), variadic
    )


NXV = "<vscale x {} x {}>".format
# One intrinsic for each kind of descriptor: its full name, and its type.
INSTANCES = {
    "llvm.trap": "void",
    "llvm.experimental.stackmap": "void; i64; i32; ...",
    "llvm.x86.mmx.padd.b": "<1 x i64>; <1 x i64>; <1 x i64>",
    "llvm.x86.tilezero.internal": "x86_amx; i16; i16",
    "llvm.coro.save": "token; ptr",
    "llvm.read_register.i64": "i64; metadata",
    "llvm.nvvm.fma.rn.f16": "half; half; half; half",
    "llvm.nvvm.neg.bf16": "bfloat; bfloat",
    "llvm.ppc.truncf128.round.to.odd": "double; fp128",
    "llvm.ppc.pack.longdouble": "ppc_fp128; double; double",
    "llvm.amdgcn.dispatch.ptr": "ptr addrspace(4)",
    "llvm.wasm.ref.null.extern": "ptr addrspace(10)",
    "llvm.aarch64.sve.ptrue.c8": 'target("aarch64.svcount")',
    "llvm.is.constant.a3i8": "i1; [3 x i8]",
    "llvm.abs.v7i24": "<7 x i24>; <7 x i24>; i1",
    "llvm.sqrt.f80": "x86_fp80; x86_fp80",
    "llvm.memcpy.p1.p0.i32": "void; ptr addrspace(1); ptr; i32; i1",
    "llvm.sadd.with.overflow.i8": "{ i8, i1 }; i8; i8",
    "llvm.sadd.with.overflow.v3i8": "{ <3 x i8>, <3 x i1> }; <3 x i8>; <3 x i8>",
    "llvm.aarch64.neon.addhn.v8i8": "<8 x i8>; <8 x i16>; <8 x i16>",
    "llvm.aarch64.neon.smull.v4i32": "<4 x i32>; <4 x i16>; <4 x i16>",
    "llvm.vector.interleave3.v15i8": "<15 x i8>; <5 x i8>; <5 x i8>; <5 x i8>",
    "llvm.vector.reduce.fadd.v5f16": "half; half; <5 x half>",
    "llvm.masked.gather.v3f32.v3p1": "<3 x float>; <3 x ptr addrspace(1)>; <3 x i1>; <3 x float>",
    "llvm.aarch64.sve.sunpklo.nxv4i32": f"{NXV(4, 'i32')}; {NXV(8, 'i16')}",
    "llvm.aarch64.sve.sdot.nxv4i32": "; ".join([NXV(4, "i32")] * 2 + [NXV(16, "i8")] * 2),
    "llvm.aarch64.sve.tbl.nxv4f32": f"{NXV(4, 'float')}; {NXV(4, 'float')}; {NXV(4, 'i32')}",
}


@pytest.mark.parametrize(("name", "text"), INSTANCES.items())
def test_types_give_the_name_and_overloads_give_the_types(name, text):
    signature, function = table.lookup(name), function_type(text)
    assert signature.full_name(function) == name
    assert signature.function_type(signature.match(function)).text == function.text


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("llvm.trap", "i32", ["the result of llvm.trap is i32, expected void"]),
        ("llvm.sqrt", "i32; i32", ["the result of llvm.sqrt is i32, expected a float or a vector"]),
        ("llvm.sqrt", "float; float; ...", ["takes 1 argument, but"]),
        ("llvm.experimental.stackmap", "void; i64; i32", ["takes 2 arguments and then ..."]),
        (
            "llvm.fshl",
            "i8; i16; i8; i32",
            ["argument 1 of llvm.fshl is i16, expected i8", "argument 3 of llvm.fshl is i32"],
        ),
        (
            "llvm.vector.reduce.add",
            "i64; <4 x i32>",
            ["is i64, expected i32 (the element of argument 1)"],
        ),
        ("llvm.vector.reduce.add", "i64; i32", ["argument 1 of llvm.vector.reduce.add is i32"]),
        ("llvm.uadd.with.overflow", "<{ i8, i1 }>; i8; i8", ["expected a literal struct of 2"]),
        ("llvm.vector.interleave2", "<3 x i8>; <1 x i8>; <2 x i8>", ["no such form"] * 2),
        (
            "llvm.masked.scatter",
            "void; <4 x i8>; <2 x ptr>; <4 x i1>",
            ["argument 2 of llvm.masked.scatter is <2 x ptr>, expected <4 x ptr>"],
        ),
    ],
)
def test_a_mismatch_names_each_wrong_type_and_no_other(name, text, expected):
    with pytest.raises(SignatureError) as raised:
        table.lookup(name).match(function_type(text))
    for mismatch, words in zip(raised.value.mismatches, expected, strict=True):
        assert words in mismatch.message


def test_overloads_of_the_wrong_kind_give_no_function_type():
    with pytest.raises(ValueError, match="needs an integer or a vector of integers"):
        table.lookup("llvm.smin").function_type([types.f32])


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("llvm.smul.fix.sat.v4i8", "llvm.smul.fix.sat"),
        ("llvm.smin.anything", "llvm.smin"),
        ("llvm.amdgcn.cvt.pk.i16", "llvm.amdgcn.cvt.pk.i16"),
        ("llvm.x86.sse2.pause.i32", None),
        ("llvm.memcpy.element.p0", None),
        ("llvm.smi", None),
        ("llvm.", None),
        ("smin", None),
    ],
)
def test_lookup_goes_by_dotted_parts(name, found):
    assert getattr(table.lookup(name), "name", None) == found


@pytest.mark.parametrize(
    "text",
    [
        "bfloat",
        "fp128",
        "ppc_fp128",
        "<vscale x 2 x ptr addrspace(3)>",
        "[2 x { i8, <3 x half> }]",
        "<{ i8, {} }>",
        "%name.1",
        'target("spirv.Image", float, 1, 0)',
    ],
)
def test_names_are_mangled_as_llvm_mangles_them(text):
    source = f"%name.1 = type {{ i8 }}\ndeclare i1 @llvm.is.constant.wrong({text})"
    assert f"@{mangled_name('llvm.is.constant', [parse_type(text)])}(" in client.read(source)[0]


def test_function_types_and_unnamed_structs_are_mangled():
    assert mangled_name("x", [function_type("void; metadata; ...")]) == "x.f_isVoidMetadatavarargf"
    names = [mangled_name("x", [parse_type(f"%{n}")]) for n in (0, 1)]
    assert names == ["x.s_s.0", "x.s_s.1"]


def test_only_the_tables_that_are_asked_for_are_read():
    program = (
        "import sys; from lanefit.intrinsics import table\n"
        "sys.addaudithook(lambda event, args: event == 'open' and print(args[0]))\n"
        "table.lookup('llvm.wasm.swizzle')"
    )
    opened = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [each.rpartition("/")[2] for each in opened if each.endswith(".txt")] == ["wasm.txt"]


def test_the_table_is_what_the_script_generates():
    include = subprocess.check_output([tool("llvm-config-22"), "--includedir"], text=True).strip()
    generator = script("generate_intrinsics")
    committed = {path.name: path.read_text() for path in generator.DATA.iterdir()}
    assert generator.tables(tool("llvm-tblgen-22"), include) == committed


def test_a_sample_agrees_with_the_verifier():
    comparison = script("compare_intrinsics")
    results = list(comparison.compare(list(table.names())[::23]))
    assert [each for each in results if each[1] not in comparison.AGREED] == []
    assert {outcome for kind, outcome, _ in results if kind == "valid"} == {"both accept"}
    assert sum(outcome == "both refuse" for _, outcome, _ in results) > 600
