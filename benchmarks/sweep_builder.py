"""Writes kernels in the form of those in `kernels/`.

Each is `kernel(out, a, b, blocks)`, and its first line says how its three buffers are laid out.
"""

import json
import math
import re
import struct

BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


def bits(element):
    return BITS.get(element) or int(element[1:])


class Kernel:
    """Values are strings such as `<8 x i16> %v3`."""

    def __init__(self):
        self.lines, self.buffers, self.tolerance = [], {}, 0

    def emit(self, type_, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return f"{type_} {name}"

    def at(self, buffer, type_, offset=0, *, shared=False, stride=None):
        count, element = shape(type_)
        size = math.ceil(max(count, 1) * bits(element) / 8)
        known = self.buffers.setdefault(buffer, {"elem": element, "stride": 0, "extent": 0})
        known["extent"] = max(known["extent"], offset + size)
        known["stride"] = 0 if shared else stride or known["extent"]
        return self.emit("ptr", f"getelementptr inbounds i8, ptr %{buffer}.i, i32 {offset}")

    def load(self, buffer, type_, offset=0, **how):
        address = self.at(buffer, type_, offset, **how)
        return self.emit(type_, f"load {type_}, {address}, align {alignment(type_)}")

    def store(self, x, offset=0):
        address = self.at("out", type_of(x), offset)
        self.lines.append(f"store {x}, {address}, align {alignment(type_of(x))}")

    def op(self, op, x, y):
        result = like(x, "i1") if "cmp" in op else type_of(x)
        return self.emit(result, f"{op} {x}, {operand(constant(x, y))}")

    def call(self, name, x, *rest, result=None, flags=""):
        arguments = ", ".join([x, *(constant(x, each) for each in rest)])
        return self.emit(
            result or type_of(x), f"call {flags} {result or type_of(x)} @llvm.{name}({arguments})"
        )

    def cast(self, op, x, element):
        if shape(type_of(x))[1] == element:
            return x
        return self.emit(like(x, element), f"{op} {x} to {like(x, element)}")

    def select(self, mask, x, y):
        return self.emit(type_of(x), f"select {mask}, {x}, {constant(x, y)}")

    def shuffle(self, x, mask, y=0):
        mask = list(mask)
        type_ = vector(len(mask), shape(type_of(x))[1])
        return self.emit(type_, f"shufflevector {x}, {constant(x, y)}, {listed('i32', mask)}")

    def splat(self, x, count):
        type_ = vector(count, type_of(x))
        return self.shuffle(
            self.emit(type_, f"insertelement {type_} poison, {x}, i32 0"), [0] * count
        )

    def extract(self, x, index):
        index = f"i32 {index}" if isinstance(index, int) else index
        return self.emit(shape(type_of(x))[1], f"extractelement {x}, {index}")

    def insert(self, x, scalar, index):
        index = f"i32 {index}" if isinstance(index, int) else index
        return self.emit(type_of(x), f"insertelement {x}, {scalar}, {index}")

    def reduce(self, op, x):
        element = shape(type_of(x))[1]
        if op != "fadd":
            return self.call(f"vector.reduce.{op}", x, result=element)
        self.tolerance = 1e-3
        return self.call("vector.reduce.fadd", f"{element} 0.0", x, flags="reassoc")

    def repeat(self, steps, starts, step):
        """A loop that carries `starts`; `step(index, values)` gives the next values."""
        first = len(self.lines) + 3
        self.lines += ["br label %before", "before:\n  br label %inner", "inner:"]
        index, *phis = (self.emit(type_of(each), "") for each in ("i32 0", *starts))
        updated = step(index, phis)
        following = self.op("add nuw nsw", index, 1)
        for n, (start, end) in enumerate(
            zip(("i32 0", *starts), (following, *updated), strict=True)
        ):
            edges = f"[ {operand(start)}, %before ], [ {operand(end)}, %inner ]"
            self.lines[first + n] += f"phi {type_of(start)} {edges}"
        more = self.op("icmp ult", following, steps)
        self.lines += [f"br {more}, label %inner, label %after", "after:"]
        return updated

    def row(self, buffer, type_, index, rows, **how):
        """Row `index` of a matrix."""
        count, element = shape(type_)
        base = self.at(buffer, vector(count * rows, element), **how)
        distance = self.op("mul nuw nsw", index, count)
        address = self.emit("ptr", f"getelementptr inbounds {element}, {base}, {distance}")
        return self.emit(type_, f"load {type_}, {address}, align {alignment(type_)}")

    def text(self, family):
        nothing = {"elem": "i8", "stride": 0, "extent": 0}
        buffers = {name: self.buffers.get(name, nothing) for name in ("out", "a", "b")}
        pointers = "".join(
            f"  %{name}.at = mul nuw nsw i32 %i, {buffer['stride']}\n"
            f"  %{name}.i = getelementptr inbounds i8, ptr %{name}, i32 %{name}.at\n"
            for name, buffer in buffers.items()
        )
        body = "".join(f"  {line}\n" for line in self.lines)
        return (
            f"; {json.dumps({'family': family, 'tolerance': self.tolerance, **buffers})}\n"
            "define void @kernel(ptr noalias %out, ptr noalias %a, ptr noalias %b, i32 %blocks)"
            " nounwind {\nentry:\n  br label %loop\nloop:\n"
            f"  %i = phi i32 [ 0, %entry ], [ %next, %{'after' if 'after:' in body else 'loop'} ]\n"
            f"{pointers}{body}  %next = add nuw nsw i32 %i, 1\n"
            "  %more = icmp slt i32 %next, %blocks\n"
            "  br i1 %more, label %loop, label %done\ndone:\n  ret void\n}\n"
        )


def vector(count, element):
    return f"<{count} x {element}>"


def type_of(value):
    return re.match(r"<[^>]*>|\S+", value)[0]


def operand(value):
    return value[len(type_of(value)) + 1 :]


def shape(type_):
    match = re.fullmatch(r"<(\d+) x (\w+)>", type_)
    return (int(match[1]), match[2]) if match else (0, type_)


def like(value, element):
    count = shape(type_of(value))[0]
    return vector(count, element) if count else element


def alignment(type_):
    width = bits(shape(type_)[1])
    return width // 8 if width in (16, 32, 64) else 1


def listed(element, values):
    return f"{vector(len(values), element)} <{', '.join(f'{element} {each}' for each in values)}>"


def constant(model, value):
    """A number in the type of `model`; anything else is a value already."""
    if isinstance(value, str):
        return value
    count, element = shape(type_of(model))
    text = f"0x{struct.unpack('Q', struct.pack('d', value))[0]:016X}" if element in BITS else value
    return f"{type_of(model)} splat ({element} {text})" if count else f"{element} {text}"
