import re
from functools import cache

import math_accuracy
import numpy as np
import pytest
from math_accuracy import ELEMENTS, LIMIT, STEP
from running import require_host_runs

import lanefit
from lanefit import pipeline
from lanefit.ir import portable
from lanefit.ir.types import f32, f64, half
from lanefit.llvm.machine import Machine, Options
from lanefit.passes.expand import math
from lanefit.targets import registry

NAMES = list(math_accuracy.REFERENCES)


def erf_kernel(element, target):
    """IR cannot say a vector erf, so this puts one where a tangent was read."""

    def substitute(step, function, _):
        for inst in function.instructions():
            if inst.op == "llvm.tan":
                inst.op, inst.template, inst.callee = portable.ERF, None, None

    machine = Machine(Options(target))
    ir = math_accuracy.kernel("tan", element).replace("@tan_", "@erf_")
    module = pipeline.read_module(ir, machine.default_triple)
    return pipeline.fit_module(module, machine, substitute)


@cache
def compiled(name, element, target):
    require_host_runs(target)
    ir = erf_kernel(element, target) if name == "erf" else math_accuracy.kernel(name, element)
    return lanefit.jit(ir, target, veclib="builtin")[f"{name}_{element}"]


def apply(name, element, target, x, y=None):
    x, y = (np.resize(np.array(each, ELEMENTS[element]), len(x) * STEP) for each in (x, y or x))
    out = np.zeros_like(x)
    compiled(name, element, target)(out, x, y, len(x))
    return out[: len(x) // STEP].tolist()


@pytest.mark.parametrize("target", ["sse2", "avx2"])  # without and with a fused multiply-add
@pytest.mark.parametrize("element", ELEMENTS)
class TestEachFormat:
    @pytest.mark.parametrize("name", NAMES)
    def test_the_error_is_within_the_limit(self, name, element, target):
        function = compiled(name, element, target)
        error, where = math_accuracy.worst_of_sample(function, name, ELEMENTS[element], 2000)
        assert error <= LIMIT, where

    @pytest.mark.parametrize("name", NAMES)
    def test_no_result_depends_on_its_neighbours(self, name, element, target):
        dtype = ELEMENTS[element]
        edges = np.array([2.0**-64, 2.0**-512, 2.0**126, 86.6, 125, 707.7, 98304, 2**22], dtype)
        x = np.random.default_rng(0).uniform(0.1, 9, 64 * STEP).astype(dtype)
        x[1 : 24 * STEP : STEP] = np.outer(edges, [0.7, 0.9999999, 1]).flat
        mixed, usual, careful = x.copy(), np.zeros_like(x), np.zeros_like(x)
        mixed[::4] = np.inf
        compiled(name, element, target)(usual, x, x, len(x))
        compiled(name, element, target)(careful, mixed, x, len(x))
        assert np.array_equal(usual[mixed == x], careful[mixed == x])

    def test_round_results_are_exact(self, element, target):
        assert apply("exp", element, target, [0]) == [1]
        assert apply("exp2", element, target, [-140, -3, 100]) == [2.0**-140, 0.125, 2.0**100]
        assert apply("log2", element, target, [2.0**-140, 1, 1024]) == [-140, 0, 10]
        assert apply("cos", element, target, [0, np.pi]) == [1, -1]
        assert apply("sin", element, target, [np.pi / 2]) == [1]
        assert apply("tanh", element, target, [30, -np.inf]) == [1, -1]
        assert apply("erf", element, target, [7, -np.inf]) == [1, -1]
        assert apply("pow", element, target, [2, -2, 4], [10, 3, -0.5]) == [1024, -8, 0.5]

    def test_a_sine_never_passes_one(self, element, target):
        """Every reduced angle that could; but only a part of the doubles where a limit applies."""
        dtype = ELEMENTS[element]
        eps, reach = (
            np.finfo(dtype).eps,
            2**27 if (element, target) == ("double", "avx2") else 2**14,
        )
        steps, out, peaks = np.arange(2**14, dtype=dtype) * eps, np.zeros(2**14, dtype), set()
        for start in range(-reach, reach, len(steps)):
            x = steps + dtype(np.pi / 2 + start * float(eps))
            compiled("sin", element, target)(out, x, x, len(x))
            peaks.add(out.max())
        assert max(peaks) == 1


def call(name, type_, flags="afn"):
    arguments = f"{type_} %x, {type_} %y" if name == "pow" else f"{type_} %x"
    return f"""define void @{name}(ptr %out, ptr %xs, ptr %ys) {{
      %x = load {type_}, ptr %xs, align 4
      %y = load {type_}, ptr %ys, align 4
      %z = call {flags} {type_} @llvm.{name}({arguments})
      store {type_} %z, ptr %out, align 4
      ret void
    }}\n"""


@pytest.mark.parametrize("target", ["avx512", "neon", "wasm"])
def test_odd_lengths_match_the_reference_and_call_nothing(target):
    shapes = {"exp": "3 x half", "log": "3 x double", "sin": "7 x float", "pow": "5 x float"}
    ir = "".join(call(name, f"<{shape}>") for name, shape in shapes.items())
    fitted = lanefit.legalize(ir, target)
    assert not re.search(r"call .*@llvm\.(exp|log|sin|pow)\.", fitted)
    if target == "avx512":
        require_host_runs(target)
    report = lanefit.verify(ir, target, cases=3)
    assert report.ok, str(report)


def test_code_does_not_grow_with_the_length():
    lengths = [len(lanefit.legalize(call("exp", f"<{n} x float>"), "avx2")) for n in (256, 4096)]
    assert max(lengths) < 3 * len(lanefit.legalize(call("exp", "<32 x float>"), "avx2"))


def test_an_exact_call_stays_with_the_c_library():
    assert b"expf" in lanefit.compile(call("exp", "<8 x float>", flags=""), "avx2")
    assert b"expf" not in lanefit.compile(call("exp", "<8 x float>", flags="fast"), "avx2")
    exact = call("exp", "<8 x float>", flags="")
    assert b"expf" not in lanefit.compile(exact, "avx2", veclib="builtin")


def test_builtin_serves_a_generic_target():
    library = lanefit.jit(
        kernel := math_accuracy.kernel("sin", "float"), "generic128", veclib="builtin"
    )
    assert math_accuracy.worst_of_sample(library.sin_float, "sin", np.float32, 500)[0] <= LIMIT
    assert "@llvm.sin" not in lanefit.legalize(kernel, "generic128", veclib="builtin")


def test_the_widener_is_told_what_is_inlined():
    avx2 = registry.named("avx2")
    assert math.operation_for("tanhf") == ("llvm.tanh", f32)
    assert math.operation_for("tan") is None
    assert math.is_inlined(*math.operation_for("erf"), ["afn"], avx2)
    assert not math.is_inlined("llvm.exp", f64, ["nnan"], avx2)
    assert not math.is_inlined("llvm.exp", half, ["afn"], registry.named("hvx"))


@pytest.mark.parametrize(("flag", "is_inlined"), [("afn", True), ("nsz", False)])
def test_a_loop_over_erf_is_widened_if_it_may_be_approximated(flag, is_inlined):
    ir = math_accuracy.kernel("erf", "float").replace("afn", flag)
    assert ("x float>" in lanefit.legalize(ir, "avx2", optimize=True)) == is_inlined


def test_an_exact_erf_among_short_vectors_stays_a_call():
    ir = """declare float @erff(float)
    define void @kernel(ptr noalias %out, ptr %in, i64 %n) {
    entry:
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %loop]
      %from = getelementptr inbounds <2 x float>, ptr %in, i64 %i
      %to = getelementptr inbounds <2 x float>, ptr %out, i64 %i
      %pair = load <2 x float>, ptr %from, align 4
      %x = extractelement <2 x float> %pair, i32 0
      %y = call float @erff(float %x) nounwind memory(none)
      %mixed = insertelement <2 x float> %pair, float %y, i32 0
      %scaled = fmul <2 x float> %mixed, %pair
      store <2 x float> %scaled, ptr %to, align 4
      %next = add nuw nsw i64 %i, 1
      %done = icmp eq i64 %next, %n
      br i1 %done, label %exit, label %loop
    exit:
      ret void
    }"""
    assert "sqrt" not in lanefit.legalize(ir, "avx512")
