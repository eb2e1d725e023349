"""Checks 16-bit division and remainder on every pair of operands, against NumPy.

python benchmarks/all_divisions.py [TARGET...]      the x86 targets that this machine can run
"""

import sys

import numpy as np

import lanefit
from lanefit.targets import registry

LANES = 1 << 16
WIDE = f"<{LANES} x i16>"
# A vector of divisors goes through floats; one divisor for all lanes, through its reciprocal.
DIVISORS = {
    "each": f"%y = load {WIDE}, ptr %divisors, align 2",
    "one": f"""%scalar = load i16, ptr %divisors, align 2
  %first = insertelement {WIDE} poison, i16 %scalar, i32 0
  %y = shufflevector {WIDE} %first, {WIDE} poison, <{LANES} x i32> zeroinitializer""",
}
MODULE = "".join(
    f"""define void @{op}_{form}(ptr noalias %out, ptr noalias %dividends, ptr noalias %divisors) {{
  %x = load {WIDE}, ptr %dividends, align 2
  {divisor}
  %result = {op} {WIDE} %x, %y
  store {WIDE} %result, ptr %out, align 2
  ret void
}}
"""
    for op in ("udiv", "urem", "sdiv", "srem")
    for form, divisor in DIVISORS.items()
)


def expected(dividends, divisor):
    """The quotients, rounded toward zero, and the remainders."""
    exact = dividends.astype(np.int32)
    quotients = abs(exact) // abs(divisor) * np.sign(exact) * (1 if divisor > 0 else -1)
    return quotients.astype(dividends.dtype), (exact - quotients * divisor).astype(dividends.dtype)


def main() -> int:
    names = sys.argv[1:] or ["sse2", "sse4", "avx2", "avx512"]
    names = [name for name in names if not registry.why_host_cannot_run(registry.named(name))]
    libraries, wrong = {name: lanefit.jit(MODULE, name) for name in names}, 0
    for sign, dtype in (("u", np.uint16), ("s", np.int16)):
        every, out = np.arange(LANES).astype(dtype), np.empty(LANES, dtype)
        for divisor in every[1:].tolist():
            # The smallest number over -1 is undefined.
            dividends = np.maximum(every, 1 - LANES // 2) if divisor == -1 else every
            divisors = np.full(LANES, divisor, dtype)
            for op, wanted in zip(("div", "rem"), expected(dividends, divisor), strict=True):
                for name, library in libraries.items():
                    for form in DIVISORS:
                        getattr(library, f"{sign}{op}_{form}")(out, dividends, divisors)
                        if not np.array_equal(out, wanted):
                            wrong += 1
                            dividend = dividends[(out != wanted).argmax()]
                            print(f"{name}: {sign}{op} {dividend}, {divisor} ({form}) is wrong")
    print(f"{', '.join(names) or 'no target'}: {wrong} wrong")
    return int(bool(wrong) or not names)


if __name__ == "__main__":
    sys.exit(main())
