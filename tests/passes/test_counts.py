"""The true lanes of a few registers are counted in whatever order packing leaves them."""

import pytest
from runnable import require

import lanefit
from lanefit.verifier import verify


def count_of_greater(name, lanes, bits):
    vector = f"<{lanes} x i{bits}>"
    return f"""define i32 @{name}(ptr %a, ptr %b) {{
      %x = load {vector}, ptr %a, align 1
      %y = load {vector}, ptr %b, align 1
      %mask = icmp sgt {vector} %x, %y
      %word = bitcast <{lanes} x i1> %mask to i{lanes}
      %count = call i{lanes} @llvm.ctpop(i{lanes} %word)
      %byte = trunc i{lanes} %count to i8
      %result = zext i8 %byte to i32
      ret i32 %result
    }}
    """


@pytest.mark.parametrize("target", ["sse4", "avx2", "wasm"])
def test_each_lane_counts_once(target):
    require(target)
    shapes = (16, 32), (24, 32), (32, 32), (32, 16), (48, 16), (64, 16)
    ir = "".join(count_of_greater(f"f{n}", *shape) for n, shape in enumerate(shapes))
    assert verify(ir, target, cases=20, witness=False).ok


@pytest.mark.parametrize("shape", [(32, 32), (64, 16)])
def test_packed_lanes_are_not_sorted_again(shape):
    assembly = lanefit.compile(count_of_greater("f", *shape), "avx2", assembly=True)
    assert b"vpmovmskb" in assembly
    assert b"vperm" not in assembly
