"""Arithmetic on bytes and shorts ends up in narrow lanes, and gives the same results."""

import random
from itertools import product

import numpy as np
import pytest
from lifting import lifted, vectorized, widest_lanes

import lanefit
from lanefit.verifier import Status

LANES = 32
CONSTANTS = (0, 1, 2, 3, 7, 9, 15, 77, 127, 128, 255, 256, 4095, 32767, 65535, -1, -5, -128, -32768)
INTRINSICS = "smin smax umin umax usub.sat".split()
PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()


class Program:
    """A loop of random arithmetic in wide lanes, on narrow inputs, with values carried round."""

    def __init__(self, seed):
        self.rng, self.lines, self.values = random.Random(seed), [], []
        self.name, self.wide = f"f{seed}", f"v{self.rng.choice((16, 32, 32, 64, 64))}"

    def emit(self, text):
        self.lines.append(f"%t{len(self.lines)} = {text}")
        return f"%t{len(self.lines) - 1}"

    def value(self):
        return self.rng.choice(self.values[-self.rng.choice((1, 2, 4, 99)) :])

    def operand(self):
        return f"#{self.rng.choice(CONSTANTS)}" if self.rng.random() < 0.4 else self.value()

    def call(self, name, x, y):
        return self.emit(f"call {self.wide} @llvm.{name}({self.wide} {x}, {self.wide} {y})")

    def binary(self, op, x, y):
        return self.emit(f"{op} {self.wide} {x}, {y}")

    def modular(self):
        op = self.rng.choice(("add", "add", "add nsw", "sub", "mul", "and", "or", "xor"))
        return self.binary(op, self.value(), self.operand())

    def shift(self):
        bits = int(self.wide[1:])
        amount = f"#{self.rng.choice((1, 1, 2, 4, 7, 8, 15, bits // 2, bits - 1))}"
        if self.rng.random() < 0.3:
            amount = self.binary("and", self.value(), f"#{self.rng.choice((3, 7, 15, bits - 1))}")
        return self.binary(self.rng.choice(("shl", "lshr", "ashr")), self.value(), amount)

    def division(self):
        op, divisor = self.rng.choice(("udiv", "sdiv", "urem", "srem")), self.value()
        if self.rng.random() < 0.5:
            return self.binary(op, self.value(), f"#{self.rng.choice((3, 9, 255, 256, -7))}")
        return self.binary(op, self.value(), self.binary("or", divisor, "#1"))

    def extreme(self):
        return self.call(self.rng.choice(INTRINSICS), self.value(), self.operand())

    def clamp(self):
        low, high = self.rng.choice(((0, 255), (-128, 127), (16, 235), (-32768, 32767)))
        return self.call("smin", self.call("smax", self.value(), f"#{low}"), f"#{high}")

    def average(self):
        total = self.binary(self.rng.choice(("add", "mul")), self.value(), self.operand())
        total = self.binary("add", total, f"#{self.rng.choice((0, 0, 1, 1, 2))}")
        return self.binary(self.rng.choice(("lshr", "ashr")), total, f"#{self.rng.choice((1, 2))}")

    def unary(self):
        name, wide = self.rng.choice(("abs", "abs", "ctlz", "ctpop", "freeze")), self.wide
        if name == "freeze":
            return self.emit(f"freeze {wide} {self.value()}")
        flag = "" if name == "ctpop" else ", i1 false"
        return self.emit(f"call {wide} @llvm.{name}({wide} {self.value()}{flag})")

    def choice(self):
        test = self.binary(f"icmp {self.rng.choice(PREDICATES)}", self.value(), self.operand())
        if self.rng.random() < 0.3:
            return self.emit(f"{self.rng.choice(('zext', 'sext'))} v1 {test} to {self.wide}")
        return self.emit(
            f"select v1 {test}, {self.wide} {self.value()}, {self.wide} {self.operand()}"
        )

    def threshold(self):
        """A compare with one number, which is near the lanes' values."""
        wide, scalar = self.wide, f"i{self.wide[1:]}"
        lane = self.emit(f"extractelement {wide} {self.value()}, i32 3")
        first = self.emit(f"insertelement {wide} poison, {scalar} {lane}, i32 0")
        splat = self.emit(f"shufflevector {wide} {first}, {wide} poison, v32 zeroinitializer")
        test = self.binary(f"icmp {self.rng.choice(PREDICATES)}", self.value(), splat)
        return self.emit(f"zext v1 {test} to {wide}")

    def blend(self):
        weight, whole = self.value(), f"#{self.rng.choice((15, 255, 255, 256))}"
        rest = self.binary(*self.rng.choice((("sub", whole, weight), ("xor", weight, whole))))
        products = (self.binary("mul", self.value(), each) for each in (weight, rest))
        return self.binary("add", *products)

    def shuffle(self):
        mask = ", ".join(f"i32 {(3 * lane + 1) % (2 * LANES)}" for lane in range(LANES))
        sources = f"{self.wide} {self.value()}, {self.wide} {self.value()}"
        return self.emit(f"shufflevector {sources}, v32 <{mask}>")

    def extended(self, x, narrow):
        if narrow == self.wide:
            return x
        return self.emit(f"{self.rng.choice(('zext', 'sext'))} {narrow} {x} to {self.wide}")

    def truncated(self, x, narrow):
        return x if narrow == self.wide else self.emit(f"trunc {self.wide} {x} to {narrow}")

    def round_trip(self):
        return self.extended(self.truncated(self.value(), "v8"), "v8")

    def narrow_type(self):
        return self.rng.choice(("v8", "v8", "v8", "v16", "v16", self.wide))

    def text(self):
        rng, wide = self.rng, self.wide
        for n in range(3):
            narrow = self.narrow_type()
            address = self.emit(f"getelementptr {narrow}, ptr %in{n}, i32 %i")
            self.values.append(self.extended(self.emit(f"load {narrow}, ptr {address}"), narrow))
        self.values.insert(rng.randrange(4), "%carried")
        steps = [self.modular] * 4 + [self.shift, self.extreme, self.choice] * 2
        steps += [
            self.division,
            self.clamp,
            self.average,
            self.unary,
            self.shuffle,
            self.round_trip,
        ]
        steps += [self.threshold, self.blend]
        for _ in range(rng.randint(2, 9)):
            self.values.append(rng.choice(steps)())
        for n, result in enumerate((self.values[-1], self.value())):
            narrow = self.narrow_type()
            address = self.emit(f"getelementptr {narrow}, ptr %out{n}, i32 %i")
            self.lines.append(f"store {narrow} {self.truncated(result, narrow)}, ptr {address}")
        following = self.value()
        if rng.random() < 0.3:
            following = self.call(rng.choice(INTRINSICS), "%carried", following)
        pointers = ", ".join(f"ptr noalias %{name}" for name in "out0 out1 in0 in1 in2".split())
        body = "\n".join(self.lines)
        return f"""
define void @{self.name}({pointers}) {{
entry:
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %carried = phi {wide} [#{rng.choice(CONSTANTS)}, %entry], [{following}, %loop]
{body}
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 3
  br i1 %more, label %loop, label %done
done:
  ret void
}}"""


def verdicts(seeds, target):
    ir = "\n".join(vectorized(Program(seed).text(), LANES) for seed in seeds)
    return lanefit.verify(ir, against=lanefit.legalize(ir, target), cases=3, witness=False).verdicts


@pytest.mark.parametrize("first", [0, 100])
def test_random_arithmetic_keeps_its_results(first):
    found = verdicts(range(first, first + 100), "generic512")
    assert not [str(each) for each in found if each.status in (Status.DIFFERS, Status.FAILED)]
    assert sum(each.status is Status.SAME for each in found) > 80


def on_bytes(body):
    """A function of the bytes %a and %b, which it has extended to the i64 lanes %x and %y."""
    head = "define v8 @f(v8 %a, v8 %b, i64 %n) {\n%x = zext v8 %a to v64\n%y = zext v8 %b to v64"
    return vectorized(f"{head}\n{body}\n%out = trunc v64 %r to v8\nret v8 %out\n}}", 64)


@pytest.mark.parametrize(
    ("bits", "body"),
    [
        (8, "%p = mul v64 %x, %y\n%q = xor v64 %p, %x\n%r = add v64 %p, %q"),
        (8, "%c = icmp sgt v64 %x, %y\n%d = sub v64 %x, #3\n%r = select v1 %c, v64 %d, v64 %y"),
        (8, "%z = call v64 @llvm.ctlz(v64 %x, i1 false)\n%r = sub v64 #63, %z"),
        (8, "%s = and v64 %y, #7\n%r = lshr v64 %x, %s"),
        (8, "%r = sdiv v64 %x, %y"),
        (16, "%p = mul v64 %x, %y\n%q = add v64 %p, #127\n%r = sdiv v64 %q, #255"),
        (16, "%d = sub v64 %x, %y\n%r = srem v64 %d, #9"),
        (16, "%d = sub v64 %x, %y\n%r = ashr v64 %d, #63"),
        (
            16,
            "%d = sub v64 %x, %y\n%p = mul v64 %d, #90\n%s = ashr v64 %p, #6\n"
            "%m = call v64 @llvm.smax(v64 %s, v64 #0)\n%r = call v64 @llvm.smin(v64 %m, v64 #255)",
        ),
        (
            16,
            "%p = mul v64 %x, %y\n%one = insertelement v64 poison, i64 %n, i32 0\n"
            "%all = shufflevector v64 %one, v64 poison, v32 zeroinitializer\n"
            "%q = add v64 %p, %all\n%r = lshr v64 %q, #8",
        ),
    ],
)
def test_i64_arithmetic_on_bytes_is_done_in_narrow_lanes(bits, body):
    assert widest_lanes(lifted(on_bytes(body))) == bits


SCALED = """
define void @f(ptr noalias %out, ptr %in, i64 %k) {{
  %a = load v16, ptr %in, align 2
  %x = {extension} v16 %a to v64
  %one = insertelement v64 poison, i64 %k, i32 0
  %all = shufflevector v64 %one, v64 poison, v32 zeroinitializer
  {body}
  %m = call v64 @llvm.smax(v64 %s, v64 #{low})
  %r = call v64 @llvm.smin(v64 %m, v64 #{high})
  %short = trunc v64 %r to v16
  store v16 %short, ptr %out, align 2
  ret void
}}"""
GAIN = "%p = mul nsw v64 %x, %all\n%q = add nsw v64 %p, #{}\n%s = ashr v64 %q, #{}"
IN_FLOATS = (
    "%f = sitofp v64 %x to <65536 x double>\n%g = sitofp v64 %all to <65536 x double>\n"
    "%p = fdiv <65536 x double> %g, %f\n%z = fcmp oeq <65536 x double> %f, zeroinitializer\n"
    "%q = select v1 %z, <65536 x double> %f, <65536 x double> %p\n"
    "%s = fptosi <65536 x double> %q to v64"
)


@pytest.mark.parametrize(
    ("extension", "body", "bounds", "expected"),
    [
        ("sext", GAIN.format(0, 8), (-32768, 32767), lambda x, k: x * k >> 8),
        ("sext", GAIN.format(2048, 12), (-32768, 32767), lambda x, k: x * k + 2048 >> 12),
        ("zext", GAIN.format(-77, 0), (16, 235), lambda x, k: x * k - 77),
        ("zext", "%s = sub nsw v64 %x, %all", (0, 1023), lambda x, k: x - k),
        ("sext", IN_FLOATS, (-300, 255), lambda x, k: np.trunc(k / np.where(x, x, np.inf))),
    ],
)
def test_a_wide_scalar_under_a_clamp(extension, body, bounds, expected):
    """On every 16-bit lane, with scalars around each power of two."""
    low, high = bounds
    ir = vectorized(SCALED.format(extension=extension, body=body, low=low, high=high), 1 << 16)
    clamps = (inst for inst in lifted(ir).instructions() if "min" in inst.op and inst.type.count)
    assert all(inst.type.bits <= 32 for inst in clamps)
    kernel = lanefit.jit(ir).f
    lanes = np.arange(1 << 16, dtype=np.uint16)
    x, out = lanes.view(np.int16) if extension == "sext" else lanes, np.empty_like(lanes)
    for n, step, sign in product(range(40), (-1, 0, 1), (-1, 1)):
        kernel(out, lanes, k := sign * ((1 << n) + step))
        right = np.clip(expected(x.astype(np.int64), k), low, high).astype(np.int64)
        assert np.array_equal(out, right.astype(np.uint16)), k
