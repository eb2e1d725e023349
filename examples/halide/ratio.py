"""Halide writes a pipeline as IR, and lanefit compiles and runs it. Needs `pip install halide`."""

import ctypes
import tempfile
from pathlib import Path

import halide as hl
import numpy as np

import lanefit

a, b = (hl.ImageParam(hl.UInt(16), 1, name) for name in "ab")
x, ratio = hl.Var("x"), hl.Func("ratio")
ratio[x] = a[x] / hl.max(b[x], hl.u16(1))
ratio.vectorize(x, 96)

target = hl.Target("host-no_runtime-no_asserts-no_bounds_query")
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "ratio.bc")
    ratio.compile_to_bitcode(str(path), [a, b], "ratio", target)
    library = lanefit.jit(path)


class Buffer(ctypes.Structure):
    """A halide_buffer_t of one dimension, followed by that halide_dimension_t."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("device", "interface", "host", "flags")),
        *((name, ctypes.c_uint32) for name in ("type", "dimensions")),
        *((name, ctypes.c_void_p) for name in ("dim", "padding")),
        *((name, ctypes.c_int32) for name in ("min", "extent", "stride", "dim_flags")),
    )


def described(array: np.ndarray) -> np.ndarray:
    buffer = Buffer(host=array.ctypes.data, dimensions=1, extent=len(array), stride=1)
    buffer.dim = ctypes.addressof(buffer) + Buffer.min.offset
    return np.frombuffer(buffer, np.uint8)


numerators, denominators, out = np.random.default_rng(0).integers(999, size=(3, 960), dtype="u2")
library.ratio(described(numerators), described(denominators), described(out))
print("same as NumPy:", np.array_equal(out, numerators // np.maximum(denominators, 1)))
