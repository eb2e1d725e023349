"""lanefit beside Halide 21 on image and DSP kernels, in packets.

    pip install halide==21.0.0 && python benchmarks/hvx_halide.py

Each kernel is written once, and becomes both a Halide pipeline and plain vector IR. Both compilers
know that the buffers are aligned and apart, and each gets the better of two vector lengths. The
cost of a call is taken out by counting the difference between a long run and a short one.
"""

import argparse
import json
import operator
import re
import sys
import tempfile
from functools import reduce
from pathlib import Path
from statistics import geometric_mean

import halide as hl
import hvx_harness as harness

ROW, PIXELS = 1024, 128  # bytes from one row of an image to the next; outputs in a block
SHORT, LONG = 32, 96  # blocks
TARGET = "hexagon-32-noos-hvx-hvx_v66-no_runtime-no_asserts-no_bounds_query"
# Halide's objects lock the vector unit through QuRT, and mention what would print its errors.
STUBS = "".join(
    f"int {name}() {{ return 0; }}\n"
    for name in (
        "qurt_hvx_lock",
        "qurt_hvx_unlock",
        "halide_error",
        "halide_string_to_string",
        "halide_msan_annotate_memory_is_initialized",
    )
)
KERNELS = {}


def kernel(out, a, b="u8"):
    """Registers a function of `k`, which loads and computes, with its buffers' element types."""
    return lambda make: KERNELS.setdefault(make.__name__, (make, {"out": out, "a": a, "b": b}))


def neighbours(k, type_):
    return [[k.cast(type_, k.load("a", y * ROW + x)) for x in range(3)] for y in range(3)]


def weighted(values, weights):
    terms = (x if w == 1 else x * w for x, w in zip(values, weights, strict=True))
    return reduce(operator.add, terms)


def saturated(k, x, type_):
    low, high = {
        "u8": (0, 255),
        "i16": (-(1 << 15), (1 << 15) - 1),
        "i32": (-(1 << 31), (1 << 31) - 1),
    }[type_]
    return k.cast(type_, k.max(k.min(x, high), low))


@kernel("u8", "u8")
def gaussian3x3(k):
    rows = [weighted(row, (1, 2, 1)) for row in neighbours(k, "u16")]
    return k.cast("u8", (weighted(rows, (1, 2, 1)) + 8) >> 4)


@kernel("u8", "u8")
def convolve3x3(k):
    pixels = [pixel for row in neighbours(k, "i16") for pixel in row]
    return saturated(k, weighted(pixels, (3, -7, 2, 11, 25, -9, 5, -4, 6)) >> 4, "u8")


@kernel("u8", "u8")
def sobel(k):
    rows = neighbours(k, "u16")
    top, bottom, left, right = (
        weighted(line, (1, 2, 1))
        for line in (rows[0], rows[2], [r[0] for r in rows], [r[2] for r in rows])
    )
    return k.cast("u8", k.min(k.distance(top, bottom) + k.distance(left, right), 255))


@kernel("u8", "u8")
def dilate3x3(k):
    return reduce(k.max, (pixel for row in neighbours(k, "u8") for pixel in row))


@kernel("u8", "u8")
def halve(k):
    def average(x, y):
        return k.cast("u8", (k.cast("u16", x) + k.cast("u16", y) + 1) >> 1)

    return average(*(average(k.load("a", x, step=2), k.load("a", ROW + x, step=2)) for x in (0, 1)))


@kernel("u8", "u8")
def rgb_to_gray(k):
    channels = [k.cast("u16", k.load("a", n, step=3)) for n in range(3)]
    return k.cast("u8", (weighted(channels, (77, 150, 29)) + 128) >> 8)


@kernel("u8", "u8")
def alpha_blend(k):
    over, under, alpha = k.load("a"), k.load("a", ROW), k.load("b")
    mixed = k.cast("u16", over) * k.cast("u16", alpha)
    mixed += k.cast("u16", under) * k.cast("u16", alpha ^ 255)
    return k.cast("u8", (mixed + 127) // 255)


@kernel("u8", "u8")
def tone_curve(k):
    return k.lookup("b", k.load("a"))


@kernel("i16", "i16")
def fir8(k):
    samples = [k.cast("i32", k.load("a", n)) for n in range(8)]
    taps = (-310, 1205, -3011, 18500, 18500, -3011, 1205, -310)
    return saturated(k, (weighted(samples, taps) + (1 << 14)) >> 15, "i16")


@kernel("i32", "i32", "i32")
def q31_multiply(k):
    product = k.cast("i64", k.load("a")) * k.cast("i64", k.load("b"))
    return saturated(k, (product + (1 << 30)) >> 31, "i32")


@kernel("u8", "i16")
def requantize(k):
    return saturated(k, (k.cast("i32", k.load("a")) * 181 + (1 << 11)) >> 12, "u8")


class InHalide:
    def __init__(self, types):
        self.x = hl.Var()
        self.inputs = {name: hl.ImageParam(self.type(types[name]), 1, name) for name in "ab"}
        self.distance = hl.absd

    @staticmethod
    def type(name):
        return (hl.Int if name[0] == "i" else hl.UInt)(int(name[1:]))

    def load(self, buffer, offset=0, step=1):
        return self.inputs[buffer][self.x * step + offset]

    def lookup(self, buffer, indices):
        return self.inputs[buffer][hl.cast(hl.Int(32), indices)]

    def cast(self, type_, x):
        return hl.cast(self.type(type_), x)

    def min(self, x, y):
        return hl.min(x, y)

    def max(self, x, y):
        return hl.max(x, y)


def by_halide(make, types, lanes, symbol, folder):
    """The pipeline's object, and C source that calls it as a kernel."""
    k, pipeline = InHalide(types), hl.Func()
    pipeline[k.x] = make(k)
    pipeline.vectorize(k.x, lanes, hl.TailStrategy.RoundUp)
    for buffer in (*k.inputs.values(), pipeline.output_buffer()):
        buffer.set_host_alignment(128).dim(0).set_min(0)
    path, source = folder / f"{symbol}_halide.o", folder / f"{symbol}.c"
    pipeline.compile_to_object(
        str(path), list(k.inputs.values()), f"{symbol}_halide", hl.Target(TARGET)
    )
    source.write_text(f"""#include "{Path(hl.__file__).parent}/include/HalideRuntime.h"
        int {symbol}_halide(halide_buffer_t *, halide_buffer_t *, halide_buffer_t *);
        void {symbol}(void *out, void *a, void *b, int blocks) {{
          halide_dimension_t read = {{0, 1 << 20, 1}}, written = {{0, blocks * {PIXELS}, 1}};
          halide_buffer_t x = {{.host = a, .dimensions = 1, .dim = &read}}, y = x, z = x;
          y.host = b, z.host = out, z.dim = &written;
          {symbol}_halide(&x, &y, &z);
        }}""")
    return [path, source]


class Lanes:
    """A vector in the IR that an `InIR` is writing."""

    def __init__(self, k, type_, name):
        self.k, self.type, self.name, self.signed = k, type_, name, type_[0] == "i"
        self.text = f"{k.vector(type_)} {name}"

    def operand(self, other):
        return other.name if isinstance(other, Lanes) else f"splat (i{self.type[1:]} {other})"

    def combine(self, op, other):
        return self.k.emit(self.type, f"{op} {self.text}, {self.operand(other)}")

    def extreme(self, op, other):
        type_, sign = self.k.vector(self.type), "s" if self.signed else "u"
        return self.k.emit(
            self.type, f"call {type_} @llvm.{sign}{op}({self.text}, {type_} {self.operand(other)})"
        )

    def __add__(self, other):
        return self.combine("add", other)

    def __mul__(self, other):
        return self.combine("mul", other)

    def __xor__(self, other):
        return self.combine("xor", other)

    def __floordiv__(self, other):
        return self.combine("udiv", other)

    def __rshift__(self, other):
        return self.combine("ashr" if self.signed else "lshr", other)


class InIR:
    def __init__(self, types, lanes):
        self.types, self.lanes, self.lines = types, lanes, []

    def vector(self, type_, count=0):
        return f"<{count or self.lanes} x i{type_[1:]}>"

    def emit(self, type_, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return Lanes(self, type_, f"%v{len(self.lines) - 1}")

    def access(self, buffer, offset, step):
        type_ = self.types[buffer]
        start = self.emit(type_, f"mul nuw nsw i32 %i, {step * self.lanes}").name
        index = self.emit(type_, f"add nuw nsw i32 {start}, {offset}").name
        address = self.emit(
            type_, f"getelementptr inbounds i{type_[1:]}, ptr %{buffer}, i32 {index}"
        )
        distance = offset * int(type_[1:]) // 8 | 128
        return f"ptr {address.name}, align {distance & -distance}"

    def load(self, buffer, offset=0, step=1):
        type_, phase = self.types[buffer], offset % ROW % step
        whole = self.vector(type_, step * self.lanes)
        loaded = self.emit(type_, f"load {whole}, {self.access(buffer, offset - phase, step)}")
        mask = ", ".join(f"i32 {phase + n * step}" for n in range(self.lanes))
        picked = (
            f"shufflevector {whole} {loaded.name}, {whole} poison, <{self.lanes} x i32> <{mask}>"
        )
        return self.emit(type_, picked) if step > 1 else loaded

    def lookup(self, buffer, indices):
        table, result = self.emit("u8", f"load <256 x i8>, ptr %{buffer}, align 128").name, "poison"
        for lane in range(self.lanes):
            index = self.emit("u8", f"extractelement {indices.text}, i32 {lane}").name
            entry = self.emit("u8", f"extractelement <256 x i8> {table}, i8 {index}").name
            result = self.emit(
                "u8", f"insertelement {self.vector('u8')} {result}, i8 {entry}, i32 {lane}"
            ).name
        return Lanes(self, "u8", result)

    def cast(self, type_, x):
        growth = int(type_[1:]) - int(x.type[1:])
        op = "trunc" if growth < 0 else "sext" if x.signed else "zext"
        return (
            self.emit(type_, f"{op} {x.text} to {self.vector(type_)}")
            if growth
            else Lanes(self, type_, x.name)
        )

    def min(self, x, y):
        return x.extreme("min", y)

    def max(self, x, y):
        return x.extreme("max", y)

    def distance(self, x, y):
        return self.max(x, y).combine("sub", self.min(x, y))


def as_ir(make, types, lanes):
    k = InIR(types, lanes)
    result = make(k)
    k.lines.append(f"store {result.text}, {k.access('out', 0, 1)}")
    sizes = {name: PIXELS * int(type_[1:]) // 8 for name, type_ in types.items()}
    buffers = {
        name: {"stride": 3 * size, "extent": 3 * size + 3 * ROW} for name, size in sizes.items()
    }
    buffers["out"] = {"stride": sizes["out"], "extent": sizes["out"]}
    body = "\n".join(k.lines)
    return f"""; {json.dumps(buffers)}
        define void @kernel(ptr noalias %out, ptr noalias %a, ptr noalias %b, i32 %blocks) {{
        entry:
          %outputs = mul i32 %blocks, {PIXELS}
          %trips = udiv i32 %outputs, {lanes}
          br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %loop ]
          {body}
          %next = add nuw nsw i32 %i, 1
          %more = icmp slt i32 %next, %trips
          br i1 %more, label %loop, label %done
        done:
          ret void
        }}"""


def packets_a_block(program, symbol, text):
    short, long = (harness.Workload(text, blocks) for blocks in (SHORT, LONG))
    runs = [program.run(symbol, workload) for workload in (short, long)]
    if None in runs:
        sys.exit(f"{symbol} faults")
    (few, output), (many, _) = runs
    if [output] != list(harness.by_the_reference(text, short, [0])):
        sys.exit(f"{symbol} computes something else")
    return (many - few) / (LONG - SHORT)


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--only", default="", help="a pattern for the kernels' names")
    chosen = {
        name: each for name, each in KERNELS.items() if re.search(parser.parse_args().only, name)
    }
    lengths, objects, extra, gains = (PIXELS, 2 * PIXELS), {}, [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, types) in chosen.items():
            for lanes in lengths:
                text = harness.renamed(as_ir(make, types, lanes), f"ours_{name}{lanes}")
                objects[f"ours_{name}{lanes}"] = harness.by_lanefit(text)
                extra += by_halide(make, types, lanes, f"peer_{name}{lanes}", Path(folder))
        extra.append(Path(folder) / "stubs.c")
        extra[-1].write_text(STUBS)
        peers = [f"peer_{name}{lanes}" for name in chosen for lanes in lengths]
        program = harness.Program(Path(folder) / "halide", objects, extra, peers)
        print(f"{f'packets for {PIXELS} outputs':28}{'Halide':>10}{'lanefit':>10}{'speed-up':>10}")
        for name, (make, types) in chosen.items():
            text = as_ir(make, types, PIXELS)
            peer, ours = (
                min(packets_a_block(program, f"{side}_{name}{lanes}", text) for lanes in lengths)
                for side in ("peer", "ours")
            )
            gains.append(peer / ours)
            print(f"{name:28}{peer:10.2f}{ours:10.2f}{peer / ours:10.2f}", flush=True)
    print(f"geometric mean {geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    main()
