"""A loop that tests at its top computes the same once it is rotated."""

import random

import pytest

from lanefit import reference
from lanefit.analysis.consistency import check_function
from lanefit.analysis.flow import Flow
from lanefit.ir.module import Module
from lanefit.llvm import client
from lanefit.passes.loops.rotation import rotate_loops
from lanefit.passes.normalize.blocks import tidy_blocks
from lanefit.targets import registry


class Writer:
    """Loops in a row and in nests. Their headers' values are used in them and after them."""

    def __init__(self, seed):
        self.rng, self.lines, self.block, self.loops = random.Random(seed), [], "entry", 0

    def mixed(self, values):
        name, op = f"%v{len(self.lines)}", self.rng.choice(["add", "xor", "mul", "sub"])
        self.lines.append(f"{name} = {op} i32 {values[-1]}, {self.rng.choice(values)}")
        return name

    def start(self, block):
        self.lines.append(f"{block}:")
        self.block = block

    def loop(self, values, depth):
        """Returns the values that can be used after it. Two of its phis swap theirs."""
        rng, n, before = self.rng, self.loops, self.block
        self.loops += 1
        self.lines.append(f"br label %head{n}")
        self.start(f"head{n}")
        phis, place = [f"%{name}{n}" for name in "ixy"], len(self.lines)
        self.lines += [""] * len(phis)
        firsts = ["0", rng.choice(values), rng.choice(values)]
        values = [*values, *phis]
        values += [self.mixed(values) for _ in range(rng.randrange(3))]
        test, ways = rng.choice([("ult", ("body", "exit")), ("uge", ("exit", "body"))])
        self.lines.append(f"%more{n} = icmp {test} i32 %i{n}, {rng.choice(['%n', '%n', '2'])}")
        self.lines.append(f"br i1 %more{n}, " + ", ".join(f"label %{way}{n}" for way in ways))
        self.start(f"body{n}")
        inner = values
        for _ in range(rng.randrange(3) if depth else 0):
            inner = self.loop(inner, depth - 1)
        nexts = [f"%next{n}", f"%y{n}", rng.choice([f"%x{n}", self.mixed(inner), values[-1]])]
        self.lines += [f"%next{n} = add i32 %i{n}, 1", f"br label %head{n}"]
        for k, (phi, first, later) in enumerate(zip(phis, firsts, nexts, strict=True)):
            edges = [f"[{first}, %{before}]", f"[{later}, %{self.block}]"]
            self.lines[place + k] = f"{phi} = phi i32 {', '.join(rng.sample(edges, 2))}"
        self.start(f"exit{n}")
        if rng.random() < 0.5:
            self.lines.append(f"%last{n} = phi i32 [{rng.choice(values)}, %head{n}]")
            values.append(f"%last{n}")
        return values

    def function(self):
        values = self.loop(self.loop(["%n", "77"], 2), 1)
        for value in values[:]:
            self.lines.append(f"%s{len(values)} = mul i32 {values[-1]}, 31")
            self.lines.append(f"%t{len(values)} = add i32 %s{len(values)}, {value}")
            values.append(f"%t{len(values)}")
        lines = "define i32 @f(i32 %n) {", "entry:", *self.lines, f"ret i32 {values[-1]}", "}"
        return "\n".join(lines)


def results(text):
    return [reference.run(Module(text), "f", n).value.numbers() for n in (0, 1, 3)]


@pytest.mark.parametrize("seed", range(20))
def test_rotated_loops_compute_the_same(seed):
    text, target = client.read(Writer(seed).function())[0], registry.named("generic128")
    module = Module(text)
    (definition,) = module.definitions()
    definition.opened = function = definition.parse()
    rotate_loops(function, target)
    check_function(function)
    definition.close()
    assert results(client.read(str(module))[0]) == results(text)
    tidy_blocks(function := definition.parse())
    for loop in Flow(function).loops:
        assert all(loop.header in source.successors() for source, _ in loop.exits())
