import re

import numpy as np
import pytest
from running import run, tool

import lanefit
from lanefit import LanefitError

SCALE = """
define i32 @scale(ptr %out, ptr readonly %in, float %factor, i8 %tag) {
  %x = load <21 x float>, ptr %in, align 4
  %one = insertelement <21 x float> poison, float %factor, i32 0
  %all = shufflevector <21 x float> %one, <21 x float> poison, <21 x i32> zeroinitializer
  %y = fmul <21 x float> %x, %all
  store <21 x float> %y, ptr %out, align 4
  %wide = sext i8 %tag to i32
  ret i32 %wide
}
"""
CONSTRUCTED = """
@state = global i32 1
@llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @triple, ptr null },
  { i32, ptr, ptr } { i32 200, ptr @increase, ptr null }]
define internal void @triple() {
  %old = load i32, ptr @state
  %new = mul i32 %old, 3
  store i32 %new, ptr @state
  ret void
}
define internal void @increase() {
  %old = load i32, ptr @state
  %new = add i32 %old, 4
  store i32 %new, ptr @state
  ret void
}
define i32 @current() {
  %now = load i32, ptr @state
  ret i32 %now
}
"""


@pytest.fixture(scope="module")
def scale():
    return lanefit.jit(SCALE).scale


def test_arrays_and_scalars_are_passed(scale):
    values, out = np.arange(22, dtype=np.float32), np.full(22, -1, np.float32)
    assert scale(out, values, 1.5, -3) == -3
    assert out.tolist() == [*(values[:21] * 1.5), -1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a[:3], "takes 4 arguments, but got 3"),
        (
            lambda a: [np.zeros(42, np.float32)[::2], *a[1:]],
            "argument 1 of scale .* not contiguous",
        ),
        (lambda a: [[0.0] * 21, *a[1:]], "must be a NumPy array or another buffer, not list"),
        (lambda a: [np.frombuffer(bytes(84), np.float32), *a[1:]], "is read-only"),
        (lambda a: [*a[:2], a[0], 0], "must be a number, not ndarray"),
        (lambda a: [*a[:3], 0.5], "must be an integer, not float"),
        (lambda a: [*a[:3], 256], "cannot hold 256"),
    ],
)
def test_wrong_arguments_are_refused(scale, change, message):
    arguments = [np.zeros(21, np.float32), np.zeros(21, np.float32), 1.0, 0]
    with pytest.raises(LanefitError, match=message):
        scale(*change(arguments))


def test_a_missing_function_lists_the_others():
    library = lanefit.jit(SCALE)
    assert not hasattr(library, "kernel")
    with pytest.raises(LanefitError, match="exports: scale"):
        library["kernel"]


def test_an_unresolved_symbol_is_an_error_not_a_crash():
    ir = "declare void @nowhere()\ndefine void @f() {\n call void @nowhere()\n ret void\n}"
    with pytest.raises(LanefitError, match="calls nowhere"):
        lanefit.jit(ir)


def test_compiler_helpers_resolve():
    ir = """define void @f(ptr %p) {
      %x = load <2 x i128>, ptr %p, align 8
      %y = shufflevector <2 x i128> %x, <2 x i128> poison, <2 x i32> <i32 1, i32 1>
      %q = sdiv <2 x i128> %x, %y
      store <2 x i128> %q, ptr %p, align 8
      ret void
    }"""
    data = np.array([0, 6, 0, 2], np.uint64)
    lanefit.jit(ir).f(data)
    assert data.tolist() == [3, 0, 1, 0]


def test_constructors_run_in_order_in_the_jit():
    assert lanefit.jit(CONSTRUCTED).current() == 15


def test_constructors_run_in_order_when_linked_by_lld(tmp_path):
    (tmp_path / "unit.o").write_bytes(lanefit.compile(CONSTRUCTED))
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\nint current(void);\nint main(void) { printf("%d", current()); }'
    )
    linker = f"--ld-path={tool('ld.lld-22')}"
    run(tool("clang-22"), linker, "main.c", "unit.o", "-o", "program", cwd=tmp_path)
    assert run(tmp_path / "program") == "15"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%r = call <32 x i8> @llvm.x86.avx2.pshuf.b(<32 x i8> %x, <32 x i8> %x)\n"
            "store <32 x i8> %r, ptr %p",
            "LLVM stopped",
        ),
        ('call void asm sideeffect "ldr x0, [x1]", ""()', "ldr|inline asm"),
    ],
)
def test_a_fatal_error_in_llvm_spares_the_caller(body, message):
    ir = f"define void @f(ptr %p) {{\n%x = load <32 x i8>, ptr %p\n{body}\nret void\n}}"
    with pytest.raises(LanefitError, match=re.compile(message)):
        lanefit.compile(ir, "sse2")
    assert lanefit.compile(SCALE, "sse2").startswith(b"\x7fELF")


def test_named_structs_keep_their_names_from_call_to_call():
    ir = "%S = type { i32 }\n@g = global %S zeroinitializer"
    assert lanefit.legalize(ir) == lanefit.legalize(ir)
    assert "%S = type" in lanefit.legalize(ir)
