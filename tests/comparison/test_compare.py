"""`lanefit compare`. Counts are checked, and never times."""

import numpy as np
import pytest
from runnable import require
from running import lanefit_cli
from shaped_kernels import SCALE

import lanefit
from lanefit import api
from lanefit.comparison import compare, costs

# All of %x is alive until the sum is known, which is more than any registers hold.
WIDE = """
define void @f(ptr noalias %out, ptr noalias %in) {
  %x = load <256 x i32>, ptr %in, align 4
  %y = mul <256 x i32> %x, %x
  %sum = call i32 @llvm.vector.reduce.add(<256 x i32> %y)
  %one = insertelement <256 x i32> poison, i32 %sum, i32 0
  %all = shufflevector <256 x i32> %one, <256 x i32> poison, <256 x i32> zeroinitializer
  %z = xor <256 x i32> %y, %all
  store <256 x i32> %z, ptr %out, align 4
  ret void
}
"""


@pytest.mark.parametrize("target", ["sse4", "neon", "wasm"])
def test_cost_size_and_spills(target):
    require(target)
    (row,) = compare(WIDE, target).rows
    assert row.inputs == "out=1024 bytes, in=1024 bytes"
    assert row.speedup
    assert 0 < row.lanefit.size < row.llvm.size
    if target == "wasm":
        assert row.llvm.spills is None
    else:
        assert row.llvm.spills > row.lanefit.spills


def test_instructions_are_counted_for_the_given_buffers():
    require("neon")
    out, data = np.zeros(500, np.float32), np.ones(500, np.float32)
    short, long = (costs(SCALE, "neon", "f", out, data, n) for n in (10, 100))
    assert short.unit == "instructions"
    for few, many in ((short.lanefit, long.lanefit), (short.llvm, long.llvm)):
        assert 3 < (many.cost - few.cost) / 90 < 40
    assert not out.any()


def test_a_wrong_result_is_no_speedup(monkeypatch):
    right = api.compile
    monkeypatch.setattr(api, "compile", lambda ir, **k: right(ir.replace("fmul", "fdiv"), **k))
    comparison = compare(SCALE)
    assert not comparison.ok
    assert comparison.rows[0].speedup is None
    assert "lane 0 of the <5 x float> at %out" in str(comparison)


def test_sized_buffers_let_it_measure_what_the_reference_cannot_run():
    text = SCALE.replace("ret void", 'call void asm sideeffect "", ""()\nret void')
    assert "give each buffer's size" in str(compare(text))
    (row,) = compare(text, arguments={"n": 10}, sizes={"out": 200, "in": 200}).rows
    assert row.speedup
    assert "only compared with each other" in row.notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arguments": {"m": 1}}, "no parameter is named 'm'; they are: out, in, n"),
        ({"arguments": {"n": 1.5}}, "i32 %n cannot hold 1.5"),
        ({"arguments": {"n": 1 << 32}}, "cannot hold"),
        ({"arguments": {"out": 1}}, "give it a size"),
        ({"sizes": {"n": 8}}, "no pointer"),
        ({"functions": ["g"]}, "no function is named 'g'"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(lanefit.LanefitError, match=message):
        compare(SCALE, **settings)


def test_command_line():
    done = lanefit_cli("compare", "-", "--arg", "2=7", "--size", "out=400", stdin=SCALE)
    assert done.returncode == 0, done.stderr
    assert "@f(out=400 bytes, in=140 bytes, n=7)" in done.stdout
    assert "the results agree" in done.stdout
    small = lanefit_cli("compare", "-", "--arg", "n=7", "--size", "out=100", stdin=SCALE)
    assert small.returncode == 1
    assert "20 bytes at offset 100 are not in %out" in small.stdout
