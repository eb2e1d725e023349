import ctypes
import platform
import re

import numpy as np
import pytest
from running import require_host_runs

import lanefit

FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "pow": np.power,
}


def math_kernel(name, count, element):
    type_ = f"<{count} x {element}>"
    arguments = ", ".join([f"{type_} %x"] * (1 + (name == "pow")))
    return f"""define void @{name}{count}(ptr %out, ptr %in) {{
      %x = load {type_}, ptr %in, align 4
      %y = call {type_} @llvm.{name}({arguments})
      store {type_} %y, ptr %out, align 4
      ret void
    }}\n"""


@pytest.mark.parametrize("target", ["sse2", "avx2", "avx512"])
@pytest.mark.parametrize(("element", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_libmvec_gives_what_numpy_does(target, element, dtype):
    require_host_runs(target)
    if platform.libc_ver()[0] != "glibc" or not hasattr(
        ctypes.CDLL("libmvec.so.1"), "_ZGVbN4v_tanhf"
    ):
        pytest.skip("missing tool: libmvec of glibc 2.35 or later")
    shapes = [(name, count) for name in FUNCTIONS for count in (2, 19, 1000)]
    ir = "".join(math_kernel(name, count, element) for name, count in shapes)
    assert not re.search(r"@llvm\.\w+\.v\d", lanefit.legalize(ir, target, veclib="libmvec"))
    library = lanefit.jit(ir, target, veclib="libmvec")
    for name, count in shapes:
        x, out = np.linspace(0.25, 1.25, count, dtype=dtype), np.zeros(count, dtype)
        library[f"{name}{count}"](out, x)
        expected = FUNCTIONS[name](*[x] * (1 + (name == "pow")))
        np.testing.assert_allclose(
            out, expected, rtol=8 * np.finfo(dtype).eps, atol=np.finfo(dtype).eps
        )


def test_sleef_on_neon_uses_the_vector_function_abi():
    ir = """define <6 x float> @f(<6 x float> %x) {
      %y = call <6 x float> @llvm.sin(<6 x float> %x)
      ret <6 x float> %y
    }"""
    assert (
        lanefit.compile(ir, "neon", veclib="sleef", assembly=True).count(b"bl\t_ZGVnN4v_sinf") == 2
    )
