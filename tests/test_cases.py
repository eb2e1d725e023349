"""Each input in cases/ reaches the outcome that its header names, and computes what it did."""

import re
from collections import Counter

import pytest
from running import CASES

import lanefit

ZEN5 = {"target": "avx512", "cpu": "znver5"}
AVX2, NEON, WASM = ({"target": name} for name in ("avx2", "neon", "wasm"))


class Assembly:
    def __init__(self, name, **options):
        self.text = lanefit.compile(CASES / f"{name}.ll", assembly=True, **options).decode()
        self.lines = re.findall(r"(?m)^\t([a-z].*)", self.text)
        self.mnemonics = Counter(line.split()[0] for line in self.lines)

    def count(self, pattern):
        return sum(n for name, n in self.mnemonics.items() if re.fullmatch(pattern, name))

    @property
    def loop(self):
        """The instructions of the only loop."""
        (body,) = re.findall(r"(?ms)^(\.LBB\w+):(.*?\t\1)$", self.text)
        return re.findall(r"(?m)^\t([a-z].*)", body[1])

    @property
    def uses_stack(self):
        return bool(re.search(r"%rsp|%rbp|\[sp", self.text))


def short_loop(code):
    return len(code.loop) <= 48 and len(code.lines) <= 64 and not code.uses_stack


def accumulates_in(code, registers, addition):
    """The loop is additions into so many registers, their loads, and its own control."""
    sums = [match[1] for line in code.loop if (match := re.match(addition, line))]
    others = [line for line in code.loop if not re.match(rf"{addition}|ld|add|sub|cmp|j|b\.", line)]
    return len(set(sums)) == registers and not others and not code.uses_stack


OUTCOMES = {
    "bool-bitmask-64-lanes": (
        NEON,
        lambda c: [c.count(m) for m in ("cmhi", "and", "addp")] == [4] * 3,
    ),
    "bool-dynamic-insert": (ZEN5, lambda c: c.count("btsq") == 1 and len(c.lines) <= 6),
    "compress-store-half": (ZEN5, lambda c: c.count("vpcompressw") == 1 and not c.count("j.*")),
    "compress-store-odd-length": (ZEN5, lambda c: c.count("vpcompressd") == 1),
    "integer-division-i16": (AVX2, lambda c: c.count("vdivps") == 4 and not c.count("i?div.?")),
    "masked-tail-bytes": (AVX2, lambda c: c.count("j.*") < 8 and not c.uses_stack),
    "math-exp-odd-length": (AVX2, lambda c: c.count("callq") == 19),
    "nibble-unpack-to-float": (
        NEON,
        lambda c: c.count("zip.") == 4 and not c.count("[su]bfx|fmov"),
    ),
    "odd-dot-product-reduction": (AVX2, lambda c: c.count("vmulps") == 9 and not c.count("vmulss")),
    "odd-loop-accumulator-avx2": (AVX2, lambda c: accumulates_in(c, 3, r"vaddps.*(%ymm\d+)$")),
    "odd-loop-accumulator-neon": (NEON, lambda c: accumulates_in(c, 5, r"fadd\s(v\d+)\.4s")),
    "odd-short-load-store": (
        ZEN5,
        lambda c: c.text.count("{%k1}") == 3 and c.count("vpaddsw") == 1,
    ),
    "saturating-float-to-int": (
        AVX2,
        lambda c: c.count("vcvttps2dq") == 4 == c.count("vcmp.*") / 2,
    ),
    "shuffle-four-way-interleave": (
        AVX2,
        lambda c: c.count("vunpck.*") == 8 and len(c.lines) <= 22,
    ),
    "variable-shuffle-table-lookup": (NEON, lambda c: c.count("tbl") == 1 and len(c.lines) <= 8),
    "wasm-per-lane-shift": (
        WASM,
        lambda c: c.count("i8x16.shr_u") == 3 == c.count("v128.bitselect"),
    ),
    "wide-65536-lanes-wrong-code": (AVX2, lambda c: short_loop(c) and c.count("vpaddw")),
    "wide-dequantize-unrolled": (AVX2, short_loop),
    "wide-element-reduction": (ZEN5, lambda c: len(c.lines) <= 24),
    "wide-float-chain-spills": (AVX2, short_loop),
    "wide-float-to-half": (
        AVX2,
        lambda c: short_loop(c) and "%ymm" in c.text and c.count("vcvtps2ph"),
    ),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_outcome(name):
    options, is_reached = OUTCOMES[name]
    code = Assembly(name, **options)
    assert is_reached(code), code.text


def test_every_cpu_case_has_an_outcome():
    headers = {path.stem: path.read_text().split()[2] for path in CASES.glob("*.ll")}
    assert {
        name for name, target in headers.items() if target in ("avx2", "avx512", "neon", "wasm")
    } == set(OUTCOMES)


def test_a_vector_library_takes_whole_registers():
    code = Assembly("math-exp-odd-length", **AVX2, veclib="libmvec")
    assert re.findall(r"callq\t(\w+)", code.text) == ["_ZGVdN8v_expf"] * 2 + ["_ZGVbN4v_expf"]


def test_code_does_not_grow_with_width():
    ir = (CASES / "wide-65536-lanes-wrong-code.ll").read_text()
    sizes = [
        len(lanefit.compile(ir.replace("65536", str(n)), "avx2")) for n in (4096, 65536, 65521)
    ]
    assert max(sizes) < 4096
    assert sizes[0] == sizes[1]
