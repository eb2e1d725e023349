"""Nothing valid is refused. `benchmarks/intrinsic_sweep.py` tries every call, and this a sample."""

import math
import random

import numpy as np
import pytest
from intrinsic_sweep import calls, failures

import lanefit

ONCE_REFUSED = r"constrained.(powi|fma|maximum|fcmps)$|llvm.frexp|sincospi|fptrunc.round"


@pytest.mark.parametrize(("target", "lanes"), [("avx2", 7), ("generic128", 67)])
def test_calls_that_llvm_alone_cannot_select(target, lanes):
    assert not list(failures(list(calls(ONCE_REFUSED, [lanes]))[:: 1 + lanes // 30], target))


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("hvx", "fence|bitreverse"),
        ("neon", "clmul"),
        ("rvv", "constrained.(fptrunc|powi|sitofp)"),
        ("arm32", "canonical|constrained.fma$"),
        ("wasm", "canonical|fcmps|sdiv.fix.sat|llvm.llround"),
    ],
)
def test_calls_that_one_back_end_cannot_select(target, names):
    assert not list(failures(list(calls(names, [7])), target))


def test_a_sample_of_all_calls():
    assert not list(failures(random.Random(1).sample(list(calls("", [7])), 60), "neon"))


def applied(call, result, element, data, out, attributes=""):
    """`call` finds the rows of `data` in %x0, %x1 and so on."""
    vector = f"<{data.shape[1]} x {element}>"
    loads = "".join(
        f"%p{n} = getelementptr i8, ptr %in, i64 {n * data[0].nbytes}\n"
        f"%x{n} = load {vector}, ptr %p{n}, align 1\n"
        for n in range(len(data))
    )
    lanefit.jit(f"""define void @f(ptr noalias %out, ptr noalias %in) {attributes} {{
      {loads} %r = call {result} {call.replace("V", vector)}
      store {result} %r, ptr %out, align 1
      ret void
    }}""").f(out.view("u1"), data.view("u1"))
    return out


@pytest.mark.parametrize("mode", ["upward", "downward", "towardzero", "tonearestaway", "tonearest"])
def test_directed_rounding(mode):
    halves = np.sort(np.arange(0x7C01, dtype="u2").view("f2").astype("f8"))
    ties = (halves[:-2:997] + halves[1:-1:997]) / 2
    sizes = np.concatenate([ties, ties * 1.0001, ties * 0.9999, [0, 1, 65504, 65510, 1e9, np.inf]])
    x = np.concatenate([sizes, -sizes]).astype("f4")
    size = abs(x).astype("f8")
    under = halves[np.searchsorted(halves, size, "right") - 1]
    over = halves[np.searchsorted(halves, size)]
    with np.errstate(all="ignore"):
        nearest = size.astype("f2")
        expected = {
            "upward": np.where(x > 0, over, under),
            "downward": np.where(x < 0, over, under),
            "towardzero": under,
            "tonearestaway": np.where(size - under == over - size, over, nearest),
            "tonearest": nearest,
        }[mode]
    call = f'@llvm.fptrunc.round(V %x0, metadata !"round.{mode}")'
    got = applied(call, f"<{len(x)} x half>", "float", x[None], np.zeros(len(x), "f2"))
    assert got.tobytes() == np.copysign(expected, x).astype("f2").tobytes()


def test_sincospi():
    x = np.array(
        [[0, -0.0, 0.5, 1, -1, 1.5, 2.0**60, 0.1, -0.4, 0.7, 0.9, 1.2, -1.6, 7.3, 1e-9, np.inf]]
    )
    pair = "{ <16 x double>, <16 x double> }"
    sine, cosine = applied("@llvm.sincospi(V %x0)", pair, "double", x, np.zeros((2, 16)))
    assert sine[:7].tobytes() == np.array([0, -0.0, 1, 0, -0.0, -1, 0]).tobytes()
    assert cosine[:7].tobytes() == np.array([1.0, 1, 0, -1, -1, 0, 1]).tobytes()
    assert np.allclose(sine[7:-1], np.sin(math.pi * x[0, 7:-1]), 1e-14, 0)
    assert np.allclose(cosine[7:-1], np.cos(math.pi * x[0, 7:-1]), 1e-14, 0)
    assert np.isnan([sine[-1], cosine[-1]]).all()


def test_a_strict_fused_product_of_bfloats_rounds_once():
    """17 * 17 lies midway between the bfloats 288 and 290, so the tiniest addend decides."""

    def bfloats(values):
        return (np.array(values, "f4").view("u4") >> 16).astype("u2")

    data = bfloats([[17] * 4, [17] * 4, [1e-30, -1e-30, 0, 7]])
    modes = 'metadata !"round.dynamic", metadata !"fpexcept.strict"'
    call = f"@llvm.experimental.constrained.fma(V %x0, V %x1, V %x2, {modes}) strictfp"
    got = applied(call, "<4 x bfloat>", "bfloat", data, np.zeros(4, "u2"), "strictfp")
    assert list(got) == list(bfloats([290, 288, 288, 296]))


def test_a_strict_conversion_to_bfloat_rounds_once():
    tie = (1 << 60) + (1 << 52)
    data = np.array([[tie, tie + 1, -tie - 1, 3]], "i8")
    modes = 'metadata !"round.dynamic", metadata !"fpexcept.strict"'
    call = f"@llvm.experimental.constrained.sitofp(V %x0, {modes}) strictfp"
    got = applied(call, "<4 x bfloat>", "i64", data, np.zeros(4, "u2"), "strictfp")
    above = 2.0**60 + 2.0**53
    assert list((got.astype("u4") << 16).view("f4")) == [2.0**60, above, -above, 3]


def test_ldexp_takes_long_exponents_whole():
    data = np.array([[1.5, 1.5], [0, 0]])
    data[1].view("i8")[:] = 1 << 32, -(1 << 32)
    ir = """define void @f(ptr %p) {
      %x = load <2 x double>, ptr %p, align 1
      %q = getelementptr i8, ptr %p, i64 16
      %e = load <2 x i64>, ptr %q, align 1
      %r = call <2 x double> @llvm.ldexp(<2 x double> %x, <2 x i64> %e)
      store <2 x double> %r, ptr %p, align 1
      ret void
    }"""
    lanefit.jit(ir).f(data.view("u1"))
    assert list(data[0]) == [math.inf, 0]


def test_frexp_fills_long_exponents():
    pair, x = "{ <4 x double>, <4 x i64> }", np.array([[0.1, 8, -0.03, 1e300]])
    fractions, exponents = applied("@llvm.frexp(V %x0)", pair, "double", x, np.zeros((2, 4)))
    assert np.array_equal([fractions, exponents.view("i8")], np.frexp(x[0]))
