"""Functions on whole vectors, written a line an operation, and what `lift` makes of them."""

import re

from lanefit.analysis import consistency
from lanefit.passes.lift import lift
from lanefit.passes.normalize import normalize
from lanefit.pipeline import read_module
from lanefit.targets import registry


def vectorized(text, lanes):
    """`v32` becomes a vector of i32, and `v32 #7` one with 7 in every lane."""
    lines = []
    for line in text.splitlines():
        widths = re.findall(r"\bv(\d+)\b", line.partition("#")[0])
        splatted = re.sub(r"#(-?\d+)", rf"splat (i{widths[-1] if widths else ''} \1)", line)
        lines.append(re.sub(r"\bv(\d+)\b", rf"<{lanes} x i\1>", splatted))
    return "\n".join(lines)


def lifted(ir, target="avx2"):
    """The function, after the steps that find idioms and choose lane widths."""
    function = read_module(ir, "").definitions()[0].open()
    for step in (normalize, lift):
        step(function, registry.named(target))
        consistency.check_function(function)
    return function


def widest_lanes(function):
    return max(inst.type.bits for inst in function.instructions() if inst.type.count)


def operations(function):
    return {inst.op for inst in function.instructions()}
