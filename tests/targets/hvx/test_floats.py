"""Floats stay in vector registers wherever that is exact."""

import re

import pytest
from runnable import require

import lanefit
from lanefit.verifier import Status, verify

EXACT = {
    "widen": ("half", "float", "%r = fpext {x} %x to {r}"),
    "narrow": ("float", "half", "%r = fptrunc {x} %x to {r}"),
    "widen_brain": ("bfloat", "float", "%r = fpext {x} %x to {r}"),
    "narrow_brain": ("float", "bfloat", "%r = fptrunc {x} %x to {r}"),
    "from_shorts": ("i16", "half", "%r = sitofp {x} %x to {r}"),
    "to_shorts": ("half", "i16", "%r = call {r} @llvm.fptosi.sat({x} %x)"),
    "least": ("half", "half", "%r = call {r} @llvm.minimum({x} %x, {x} %y)"),
    "choose": (
        "half",
        "half",
        "%m = fcmp ult {x} %x, %y\n%r = select <64 x i1> %m, {x} %x, {x} %y",
    ),
    "narrow_small": (  # around the denormal halves
        "i32",
        "half",
        """%low = and {x} %x, splat (i32 u0x8FFFF000)
        %near = or {x} %low, splat (i32 u0x30000000)
        %f = bitcast {x} %near to <64 x float>
        %r = fptrunc <64 x float> %f to {r}""",
    ),
}


def kernel(name, source, result, body):
    x, r = f"<64 x {source}>", f"<64 x {result}>"
    return f"""define void @{name}(ptr noalias %out, ptr %a, ptr %b) {{
  %x = load {x}, ptr %a, align 128
  %y = load {x}, ptr %b, align 128
  {body.format(x=x, r=r)}
  store {r} %r, ptr %out, align 128
  ret void
}}
"""


@pytest.mark.parametrize("name", EXACT)
def test_no_lane_goes_through_a_scalar_register(name):
    code = lanefit.compile(kernel(name, *EXACT[name]), "hvx", assembly=True).decode()
    assert not re.search(r"call|\bmemu?[hw]\(|vextract", code)


def test_work_on_the_bits_is_exact():
    require("hvx")
    ir = "".join(kernel(name, *parts) for name, parts in EXACT.items())
    verdicts = verify(ir, "hvx", witness=False).verdicts
    assert {each.status for each in verdicts} == {Status.SAME}, verdicts


@pytest.mark.parametrize(
    ("element", "suffix", "registers"), [("float", "sf", 2), ("half", "hf", 1)]
)
def test_ieee_arithmetic_needs_no_flags(element, suffix, registers):
    body = "%p = call {r} @llvm.fmuladd({x} %x, {x} %y, {x} %x)\n%r = fsub {r} %p, %y"
    options = {"cpu": "hexagonv68", "features": "+hvxv68,+hvx-ieee-fp"}
    code = lanefit.compile(kernel("f", element, element, body), "hvx", assembly=True, **options)
    for name in ("vmpy", "vadd", "vsub"):
        assert len(re.findall(rf"\.{suffix} = {name}\(", code.decode())) == registers
