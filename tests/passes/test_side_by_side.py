"""Lanes that are dealt in an order of their own end where they belong."""

from itertools import product

import pytest
from lifting import vectorized
from runnable import require

import lanefit


def rows(op, bits, lanes, count):
    """A vector of the reductions of several rows."""
    row, totals = f"<{lanes} x i{bits}>", f"<{count} x i{bits}>"
    lines = [f"%v0 = freeze {totals} zeroinitializer"]
    for n in range(count):
        lines += [
            f"%p{n} = getelementptr {row}, ptr %p, i32 {n}",
            f"%row{n} = load {row}, ptr %p{n}, align 1",
            f"%r{n} = call i{bits} @llvm.vector.reduce.{op}({row} %row{n})",
            f"%v{n + 1} = insertelement {totals} %v{n}, i{bits} %r{n}, i32 {n}",
        ]
    body = "\n".join([*lines, f"ret {totals} %v{count}"])
    return f"define {totals} @{op}_{bits}_{lanes}_{count}(ptr %p) {{\n{body}\n}}"


def long_product(extension, bits, lanes):
    text = f"""
define v{bits} @{extension}_{bits}_{lanes}(v32 %a, v32 %b) {{
  %x = {extension} v32 %a to v64
  %y = {extension} v32 %b to v64
  %product = mul v64 %x, %y
  %scaled = lshr v64 %product, #29
  %result = trunc v64 %scaled to v{bits}
  ret v{bits} %result
}}"""
    return vectorized(text, lanes)


def chosen_by_bits(bits, lanes):
    places = ", ".join(f"i32 {n // 8}" for n in range(lanes))
    weights = ", ".join(f"i8 {1 << n % 8}" for n in range(lanes))
    set_ = f"<{lanes // 8} x i8>"
    text = f"""
define v{bits} @chosen_{bits}_{lanes}({set_} %set, v{bits} %a, v{bits} %b) {{
  %copies = shufflevector {set_} %set, {set_} poison, v32 <{places}>
  %bits = and v8 %copies, <{weights}>
  %clear = icmp eq v8 %bits, zeroinitializer
  %result = select v1 %clear, v{bits} %a, v{bits} %b
  ret v{bits} %result
}}"""
    return vectorized(text, lanes)


@pytest.mark.parametrize("subject", ["sse2", "avx2", "avx512", "neon", "hvx"])
def test_the_results_are_right(subject):
    require(subject)
    shapes = (8, 32, 4), (8, 16, 16), (16, 8, 8), (32, 16, 2), (64, 4, 8)
    functions = [rows(op, *shape) for op, shape in product(("add", "smax", "xor"), shapes)]
    functions += (long_product(*x) for x in product(("sext", "zext"), (8, 32), (8, 27, 64)))
    functions += (chosen_by_bits(*each) for each in product((8, 32), (16, 24, 128)))
    report = lanefit.verify("\n".join(functions), subject, cases=4, witness=False)
    assert report.ok, report


def test_long_products_move_no_lane_between_blocks():
    assembly = lanefit.compile(long_product("sext", 32, 32), "avx2", assembly=True).decode()
    assert assembly.count("vpmuldq") == 8
    assert "vperm" not in assembly
    assert "vpmovsx" not in assembly
