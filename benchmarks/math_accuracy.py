"""Measures the error of the inline math functions, in units in the last place (ULP).

By default it tries a seeded sample of floats and doubles against NumPy's long doubles. With --all
it tries every float on the one-argument functions, against libmvec's doubles; that needs AVX2,
glibc 2.35 and clang-22.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import lanefit

LIMIT = 3.5
STEP = 32  # the lanes that a kernel takes at a time
ELEMENTS = {"float": np.float32, "double": np.float64}


def erf(x):
    """A series of positive terms, since NumPy has no erf."""
    x = np.clip(x, -6.5, 6.5)
    term, total = x.copy(), x.copy()
    for n in range(3, 300, 2):
        term *= 2 * x * x / n
        total += term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


REFERENCES = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "log", "log2", "sin", "cos", "tanh")},
    "pow": np.power,
    "erf": erf,
}


def kernel(name, element, callee="", *, is_scalar=False):
    """IR for a loop that applies a function to arrays whose length is a multiple of STEP.

    A `callee` is called instead, on one AVX2 register at a time.
    """
    lanes = 32 // ELEMENTS[element]().itemsize if callee else STEP
    type_ = f"<{lanes} x {element}>"
    if is_scalar:
        lanes, type_ = 1, element
    if not callee and name == "erf":  # LLVM has no intrinsic for it, so the loop must be widened
        lanes, type_, callee = 1, element, "erff" if element == "float" else "erf"
    operands = ["%x", "%y"] if name == "pow" else ["%x"]
    arguments = ", ".join(f"{type_} {each}" for each in operands)
    declaration = f"declare {type_} @{callee}({arguments}) nounwind willreturn memory(none)"
    return f"""{declaration if callee else ""}
    define void @{name}_{element}(ptr noalias %out, ptr readonly %xs, ptr readonly %ys, i64 %n) {{
    entry:
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %loop]
      %px = getelementptr inbounds {element}, ptr %xs, i64 %i
      %py = getelementptr inbounds {element}, ptr %ys, i64 %i
      %pz = getelementptr inbounds {element}, ptr %out, i64 %i
      %x = load {type_}, ptr %px, align 4
      %y = load {type_}, ptr %py, align 4
      %z = call afn {type_} @{callee or f"llvm.{name}"}({arguments}) memory(none)
      store {type_} %z, ptr %pz, align 4
      %next = add nuw nsw i64 %i, {lanes}
      %done = icmp eq i64 %next, %n
      br i1 %done, label %exit, label %loop
    exit:
      ret void
    }}
    """


def compiled(name, element, target, callee="", *, is_scalar=False, **options):
    is_scalar |= name == "erf" and not callee
    ir = kernel(name, element, callee, is_scalar=is_scalar)
    library = lanefit.jit(ir, target, optimize=is_scalar, **options)
    return library[f"{name}_{element}"]


def special_values(dtype):
    info = np.finfo(dtype)
    whole = 2.0**info.nmant
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1 - info.epsneg, 1 + info.eps, 1.5, 2]
    sizes += [3, whole - 0.5, whole - 1, whole + 1, 2 * whole - 1, 2 * whole, info.max, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


@np.errstate(all="ignore")
def sample(name, dtype, count, seed=0):
    """Arguments x and y: special values, any bits, and ranges where the function is hard."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    special = special_values(dtype)
    any_bits = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    signed = random.uniform(-1, 1, count)
    exponents = signed * (info.maxexp + info.nmant + 2)
    near_one = 1 + signed * 2 ** random.uniform(-info.nmant, -1, count)
    if name == "pow":
        bases = [abs(any_bits), near_one.astype(dtype), random.uniform(0.6, 1.5, count)]
        x = [np.repeat(special, len(special)), *bases, -abs(signed) * 4]
        y = [np.tile(special, len(special))]
        y += [random.permutation(exponents) / np.log2(base) for base in bases]
        y += [np.round(random.permutation(signed) * 60) / 2]
    else:
        quarter_turn = np.arctan(np.longdouble(1)) * 2
        turns = np.round(2 ** random.uniform(0, 30, count)) * quarter_turn
        hard = [turns, signed * 2.0**17] if name in ("sin", "cos") else [exponents, near_one]
        if name in ("sin", "cos"):  # the float and the double that are nearest to a quarter turn
            hard.append([np.ldexp(16367173.0, 72), np.ldexp(6381956970095103.0, 797)])
        x = y = [special, any_bits, signed, signed * 8, *hard]
    joined = [np.concatenate([np.asarray(part).astype(dtype) for part in each]) for each in (x, y)]
    return [np.resize(each, -(-len(each) // STEP) * STEP) for each in joined]


@np.errstate(all="ignore")
def errors(name, got, x, y):
    """Each result's error. A wrong NaN, infinity, exact zero or sign counts as infinite."""
    info = np.finfo(got.dtype)
    arguments = (x, y) if name == "pow" else (x,)
    exact = REFERENCES[name](*(each.astype(np.longdouble) + -0.0 for each in arguments))
    exponent = np.clip(np.frexp(exact)[1], info.minexp + 1, info.maxexp)
    ulp = np.ldexp(np.longdouble(1), exponent - info.nmant - 1)
    overflow = np.ldexp(np.longdouble(1), info.maxexp)
    bounded = [np.clip(each.astype(np.longdouble), -overflow, overflow) for each in (got, exact)]
    error = abs(bounded[0] - bounded[1]) / ulp
    is_wrong = (np.signbit(got) != np.signbit(exact)) | np.isnan(got)
    is_wrong |= ((exact == 0) | (abs(exact) > 1.001 * overflow)) & (error != 0)
    error = np.where(is_wrong, np.inf, error)
    return np.where(np.isnan(exact), np.where(np.isnan(got), 0, np.inf), error)


def worst_of_sample(function, name, dtype, count, seed=0):
    """The largest error, and the arguments that give it."""
    x, y = sample(name, dtype, count, seed)
    got = np.zeros_like(x)
    function(got, x, y, len(x))
    error = errors(name, got, x, y)
    place = error.argmax()
    return float(error[place]), (x[place], y[place])[: 1 + (name == "pow")]


def worst_of_all(function, name, stride):
    """Likewise over every `stride`th float."""
    with tempfile.TemporaryDirectory() as folder:
        checker, source = Path(folder) / "check.so", Path(__file__).with_name("math_all_floats.c")
        flags = ["-O2", "-march=x86-64-v3", "-shared", "-fPIC", f"-DNAME={name}"]
        subprocess.run(["clang-22", *flags, source, "-lmvec", "-lm", "-o", checker], check=True)
        check = ctypes.CDLL(str(checker)).worst_error
    check.restype, where = ctypes.c_double, ctypes.c_float()
    error = check(ctypes.c_void_p(function.address), stride, ctypes.byref(where))
    return error, (np.float32(where.value),)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(REFERENCES), metavar="FUNCTION")
    parser.add_argument("--target", default="avx2")
    parser.add_argument("--count", type=int, default=100_000, help="of each kind of argument")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all", action="store_true", help="try every float")
    parser.add_argument("--stride", type=int, default=1, help="with --all: only every Nth float")
    options = parser.parse_args()
    worst = 0.0
    for name in options.names:
        for element in ["float"] * (name != "pow") if options.all else ELEMENTS:
            function = compiled(name, element, options.target, veclib="builtin")
            if options.all:
                error, where = worst_of_all(function, name, options.stride)
            else:
                dtype = ELEMENTS[element]
                error, where = worst_of_sample(function, name, dtype, options.count, options.seed)
            print(f"{name:5}{element:7}{error:6.3f} ULP at", *where, flush=True)
            worst = max(worst, error)
    return worst > LIMIT


if __name__ == "__main__":
    sys.exit(main())
