"""Idioms become one instruction, however they are spelt and however long the vector is."""

import re

import pytest
from lifting import lifted, operations, vectorized, widest_lanes
from runnable import require
from running import ROOT

import lanefit
from lanefit.ir import portable

# How bytes are extended to %x and %y, what makes %r of them, and each target's instruction.
INSTRUCTIONS = [
    ("sext", "%d = sub v32 %x, %y\n%r = ashr v32 %d, #1", {"neon": "shsub", "hvx": "vnavg"}),
    ("zext", "%s = add v32 %x, %y\n%r = lshr v32 %s, #1", {"neon": "uhadd", "hvx": "vavg"}),
    ("sext", "%s = add v32 %x, %y\n%r = lshr v32 %s, #1", {"neon": "shadd", "avx2": "pavgb"}),
    ("zext", "%s = add v32 %x, #77\n%r = lshr v32 %s, #1", {"neon": "urhadd", "avx2": "pavgb"}),
    ("sext", "%d = sub v32 %x, %y\n%r = call v32 @llvm.abs(v32 %d, i1 true)", {"neon": "sabd"}),
    ("zext", "%p = mul v32 %x, %y\n%s = add v32 %p, #32\n%r = lshr v32 %s, #6", {"neon": "rshrn"}),
]


def kernel(extension, body, lanes, narrow=8, wide=32):
    text = f"""
define void @f{lanes}(ptr noalias %out, ptr %first, ptr %second) {{
  %a = load v{narrow}, ptr %first, align 1
  %b = load v{narrow}, ptr %second, align 1
  %x = {extension} v{narrow} %a to v{wide}
  %y = {extension} v{narrow} %b to v{wide}
  {body.replace("v32", f"v{wide}").replace("iW", f"i{wide}")}
  %result = trunc v{wide} %r to v{narrow}
  store v{narrow} %result, ptr %out, align 1
  ret void
}}"""
    return vectorized(text, lanes)


@pytest.mark.parametrize(
    ("extension", "body", "target", "instruction"),
    [(extension, body, *pair) for extension, body, names in INSTRUCTIONS for pair in names.items()],
)
def test_an_idiom_is_one_instruction(extension, body, target, instruction):
    require(target)
    kernels = [kernel(extension, body, lanes) for lanes in (17, 4096)]
    for ir in kernels:
        assert instruction.encode() in lanefit.compile(ir, target, assembly=True)
    report = lanefit.verify("\n".join(kernels), target, cases=4, witness=False)
    assert report.ok, report


CLAMP = "%m = call v32 @llvm.smax(v32 %s, v32 #{})\n%r = call v32 @llvm.smin(v32 %m, v32 #{})"
RAMP = ", ".join(f"iW {n}" for n in range(1, 17))
SPELLINGS = [
    (portable.AVERAGE, "zext", "%t = add v32 #1, %y\n%s = add v32 %t, %x\n%r = ashr v32 %s, #1"),
    (portable.AVERAGE, "zext", "%t = add v32 %y, %x\n%s = sub v32 %t, #-1\n%r = lshr v32 %s, #3"),
    (portable.AVERAGE, "zext", f"%s = add v32 %x, <{RAMP}>\n%r = lshr v32 %s, #1"),
    (portable.SMULH, "sext", "%p = mul v32 %x, %y\n%r = lshr v32 %p, #16"),
    (portable.UMULH, "zext", "%p = mul v32 %x, #40000\n%r = ashr v32 %p, #19"),
    ("llvm.uadd.sat", "zext", "%s = add v32 %x, %y\n" + CLAMP.format(16, 60000)),
    ("llvm.usub.sat", "zext", "%s = add v32 %x, #-16\n" + CLAMP.format(0, 65535)),
    ("llvm.ssub.sat", "sext", "%s = sub v32 %x, %y\n" + CLAMP.format(-32768, 32767)),
    (
        portable.ABSOLUTE_DIFFERENCE,
        "zext",
        "%c = icmp sge v32 %x, %y\n%p = sub v32 %x, %y\n%q = sub v32 %y, %x\n"
        "%r = select v1 %c, v32 %p, v32 %q",
    ),
]


@pytest.mark.parametrize("wide", [32, 64])
@pytest.mark.parametrize(("op", "extension", "body"), SPELLINGS)
def test_a_spelling_needs_no_wider_lanes(op, extension, body, wide):
    ir = kernel(extension, body, 16, narrow=16, wide=wide)
    function = lifted(ir)
    assert op in operations(function)
    assert widest_lanes(function) == 16
    assert lanefit.verify(ir, against=lanefit.legalize(ir, "generic128")).ok


def test_the_manuals_idiom_is_in_the_source():
    section = (ROOT / "docs" / "extending.md").read_text().partition("The first line")[0]
    lines = re.findall(r"(?m)^# ([\w/]+\.py).*\n(.*)", section)
    assert len(lines) == 6
    for path, line in lines:
        assert line in (ROOT / "src" / "lanefit" / path).read_text()
