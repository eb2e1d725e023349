"""The benchmark kernels, their inputs, and other spellings of them.

A kernel is `void kernel(out, a, b, i32 blocks)`. Its first line is a comment in JSON that gives
each buffer's element, its stride from block to block, and the extent of one block.
"""

import json
import random
import re
import struct
from dataclasses import dataclass, replace
from pathlib import Path

from lanefit.ir import build, edit
from lanefit.ir.values import Block
from lanefit.pipeline import read_module

FOLDER = Path(__file__).parent
_FLOATS = {"float": "<f", "double": "<d", "half": "<e"}
_COMMUTATIVE = re.compile(r"f?add|f?mul|and|or|xor|llvm\.[su](?:min|max|add\.sat)")
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


@dataclass(frozen=True)
class Kernel:
    name: str
    text: str
    buffers: dict

    @staticmethod
    def read(path):
        text = path.read_text()
        header = json.loads(text.partition("\n")[0].lstrip(";/"))
        return Kernel(path.stem, text, {name: header[name] for name in ("out", "a", "b")})

    @property
    def is_c(self):
        return self.text.startswith("//")

    @property
    def has_floats(self):
        return bool(re.search(r"\b(?:half|bfloat|float|double)\b", self.text))

    def blocks_within(self, size):
        return max(2, size // max(buffer["stride"] for buffer in self.buffers.values()))

    def data(self, name, blocks):
        """Seeded bytes for one buffer. Floats lie between 0.5 and 2."""
        buffer, rng = self.buffers[name], random.Random(name)
        size = buffer["stride"] * (blocks - 1) + buffer["extent"]
        if buffer["elem"] == "bfloat":
            return b"".join(struct.pack("<f", rng.uniform(0.5, 2))[2:] for _ in range(size // 2))
        if code := _FLOATS.get(buffer["elem"]):
            count = size // struct.calcsize(code)
            return b"".join(struct.pack(code, rng.uniform(0.5, 2)) for _ in range(count))
        return rng.randbytes(size)

    def respelt(self, suffix, respellings):
        module = read_module(self.text, "")
        for respell in respellings:
            respell(module.definitions()[0].open())
        return replace(self, name=f"{self.name} {suffix}", text=str(module))


def vector_kernels():
    return [Kernel.read(path) for path in sorted((FOLDER / "kernels").glob("*.ll"))]


def c_loops(folder):
    return [Kernel.read(path) for path in sorted((FOLDER / folder).glob("*.c"))]


def swap_operands(function):
    for inst in function.instructions():
        if _COMMUTATIVE.fullmatch(inst.op):
            inst.operands.reverse()


def mirror_compares(function):
    for inst in function.instructions():
        if inst.op in ("icmp", "fcmp"):
            sign, relation = inst.predicate[:-2], inst.predicate[-2:]
            inst.predicate = sign + _MIRRORED.get(relation, relation)
            inst.operands.reverse()


def test_at_the_top(function):
    """Turns the loop over blocks from `do ... while` into `while`."""
    named = {inst.name: inst for inst in function.instructions()}
    counter, latch = named["i"], named["more"].block
    header, after = latch.successors()
    phis, body = header.phis(), Block("body")
    carried = {phi.operands[phi.incoming.index(latch)]: phi for phi in phis}
    latch.instructions.pop()
    latch.append(build.jump(header))
    for inst in header.instructions[len(phis) :]:
        body.append(inst)
    header.instructions = phis
    body.take_over_from(header)
    test = build.compare("slt", counter, function.arguments[-1])
    edit.place(build.branch(test, body, after), header)
    edit.insert_blocks(function, {header: [body]})
    for inst in after.instructions:
        inst.operands = [carried.get(operand, operand) for operand in inst.operands]


RESPELLINGS = {"swapped": swap_operands, "mirrored": mirror_compares, "top": test_at_the_top}
