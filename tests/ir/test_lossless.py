"""Reading a function and writing it back loses nothing, and fitting keeps what is not a vector."""

import re
import subprocess
from collections import defaultdict

import pytest
from running import CASES, KERNELS, ROOT, tool

import lanefit
from lanefit.ir.module import Module
from lanefit.llvm import client

SAMPLES = sorted((ROOT / "tests" / "lossless").glob("*.ll"))
_LOCAL = re.compile(r'%(?:[-\w$.]+|"[^"]*")|^(?:[-\w$.]+|"[^"]*")(?=:)', re.MULTILINE)


def printed(text):
    """LLVM's print, with locals numbered in order of appearance: the writer names what was not."""
    header, *functions = re.split(
        r"(?m)^(?=define )", re.sub(" *; preds = .*", "", client.read(text)[0])
    )
    numbers, bodies = defaultdict(dict), []

    def number(function, local):
        return f"%{numbers[function].setdefault(local.removeprefix('%'), len(numbers[function]))}"

    for body in functions:
        name = re.search(r"@[^(]+", body)[0]
        bodies += _LOCAL.sub(lambda match, name=name: number(name, match[0]), body).splitlines()
    header = re.sub(r"blockaddress\((.*?), (.*?)\)", lambda match: number(*match.groups()), header)
    return header.splitlines() + bodies


def rewritten(text):
    module = Module(client.read(text)[0])
    for definition in module.definitions():
        definition.open()
    return str(module)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_unusual_constructs_come_back(path):
    assert printed(rewritten(path.read_text())) == printed(path.read_text())


def test_kernels_and_cases_come_back():
    for path in (*KERNELS, *CASES.glob("*.ll")):
        assert printed(rewritten(path.read_text())) == printed(path.read_text()), path.name


CPP = """
typedef float wide __attribute__((vector_size(96)));
struct Guard { ~Guard(); };
void risky(wide *);
int f(wide *v, int n, void *_Nonnull where) {
  static void *labels[] = {&&one, &&two};
  goto *labels[n & 1];
one:
  try { Guard guard; for (int i = 0; i < n; i++) { v[i] += v[0]; risky(v); } }
  catch (int e) { v[0] *= (float)e; return e; } catch (...) { throw; }
two:
  return __atomic_fetch_add((int *)where, n, __ATOMIC_ACQ_REL);
}
"""


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "x86_64-pc-windows-msvc"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_clangs_output_comes_back_and_compiles(triple, level):
    command = [tool("clang-22"), "-target", triple, level, "-g", "-S", "-emit-llvm", "-xc++"]
    text = subprocess.check_output([*command, "-", "-o", "-"], input=CPP, text=True)
    assert printed(rewritten(text)) == printed(text)
    assert b"vaddps" in lanefit.compile(text, "avx2", assembly=True)


KEPT = {
    "exceptions": ["filter [0 x ptr] zeroinitializer", "resume { ptr, i32 }", "i32 -7, label"],
    "windows-pads": ['[ "funclet"(token %pad) ]', "cleanuppad within %pad []", "unwind to caller"],
    "jumps": ['blockaddress(@computed, %"two words")', r'"# %x, \22label %a\22 ${2:l}"'],
    "attributes": [
        "prefix <2 x i32> <i32 1, i32 2> prologue { i8, ptr } { i8 -112, ptr @g } !custom",
        '[ "deopt"(i32 1, ptr %s, float %f), "my tag"() ], !heapallocsite',
        'syncscope("agent one") acq_rel',
        '"brace}"="#0"',
        "fadd nnan contract <4 x float>",
        "musttail call void (ptr, ...) @variadic(ptr %p, ...)",
    ],
    "debug-records": ["#dbg_label(", "#dbg_assign(", "!DIArgList(i32 %i, i32 %n, i32 3)", "!prof"],
}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_fitting_keeps_them(path):
    output = lanefit.legalize(path, "sse2")
    assert [each for each in KEPT[path.stem] if each not in output] == []
    assert lanefit.check(output, "sse2") == []


def test_pieces_keep_their_location_and_alias_metadata():
    output = lanefit.legalize(ROOT / "tests" / "lossless" / "debug-records.ll", "sse2")
    accesses = re.findall(r"(?:load|store) <4 x i32>.*", output)
    assert len(accesses) == 6
    assert all("!dbg" in each and "!tbaa" in each for each in accesses)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_functions_without_vectors_are_unchanged(path):
    scalar = re.sub(r"<12 x (\w+)>", r"\1", path.read_text())
    scalar = re.sub(r"splat \(i32 7\)|<2 x i32> <i32 1, i32 2>", "7", scalar)
    scalar = re.sub(r"extractelement i32", "add i32", scalar).replace("%y, i32 11", "%y, 11")
    scalar = scalar.replace("prefix 7", "")
    assert lanefit.legalize(scalar, "avx2") == client.read(client.read(scalar)[0])[0]


def test_the_comment_after_a_relocation_is_not_read():
    ir = """declare void @g()
    define <2 x ptr addrspace(1)> @f(<2 x ptr addrspace(1)> %x) gc "statepoint-example" {
      %t = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(
        i64 0, i32 0, ptr elementtype(void ()) @g, i32 0, i32 0, i32 0, i32 0)
        ["gc-live"(<2 x ptr addrspace(1)> %x)]
      %y = call <2 x ptr addrspace(1)> @llvm.experimental.gc.relocate(token %t, i32 0, i32 0)
      ret <2 x ptr addrspace(1)> %y
    }"""
    function = Module(client.read(ir)[0]).definitions()[0].open()
    assert len(function.blocks[0].instructions[1].operands) >= 3


@pytest.mark.parametrize("callee", ["null", "undef", "poison"])
def test_a_call_to_nowhere_keeps_its_arguments(callee):
    ir = f"define void @f(<4 x i32> %x) {{\n  call void {callee}(<4 x i32> %x)\n  ret void\n}}"
    assert f"call void {callee}(<4 x i32> %x)" in lanefit.legalize(ir, "neon")
