"""Times a call with three arrays through `lanefit.jit`, beside Numba's. It needs Numba."""

import timeit

import numba
import numpy as np

import lanefit

ADD = """
define void @add(ptr noalias %out, ptr %a, ptr %b) {
  %x = load <8 x float>, ptr %a, align 4
  %y = load <8 x float>, ptr %b, align 4
  %sum = fadd <8 x float> %x, %y
  store <8 x float> %sum, ptr %out, align 4
  ret void
}"""
CALLS, ROUNDS = 20_000, 25


def add(out, a, b):
    for i in range(8):
        out[i] = a[i] + b[i]


def main():
    arrays = dict(zip(("out", "a", "b"), np.ones((3, 8), np.float32), strict=True))
    views = {name: memoryview(array) for name, array in arrays.items()}
    ours, theirs = lanefit.jit(ADD).add, numba.njit(add)
    rows = {
        "lanefit": (ours, "f(out, a, b)", arrays),
        "Numba": (theirs, "f(out, a, b)", arrays),
        "Numba with nogil": (numba.njit(add, nogil=True), "f(out, a, b)", arrays),
        "lanefit, by keyword": (ours, "f(out=out, a=a, b=b)", arrays),
        "Numba, by keyword": (theirs, "f(out=out, a=a, b=b)", arrays),
        "lanefit, with memoryviews": (ours, "f(out, a, b)", views),
    }
    for name, (function, statement, arguments) in rows.items():
        timer = timeit.Timer(statement, globals={"f": function, **arguments})
        print(f"{name:28}{min(timer.repeat(ROUNDS, CALLS)) / CALLS * 1e9:6.0f} ns")


if __name__ == "__main__":
    main()
