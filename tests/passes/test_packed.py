"""Packed lanes of every width, against Python's own integers."""

import random
import re

import numpy as np
import pytest
from running import require_host_runs

import lanefit

COUNT = 19


def kernel(bits):
    type_ = f"<{COUNT} x i{bits}>"
    return f"""define void @add{bits}(ptr %out, ptr %a, ptr %b) {{
      %x = load {type_}, ptr %a, align 1
      %y = load {type_}, ptr %b, align 1
      %sum = add {type_} %x, %y
      store {type_} %sum, ptr %out, align 1
      ret void
    }}\n"""


def packed(lanes, bits):
    whole = sum(lane % 2**bits << n * bits for n, lane in enumerate(lanes))
    return whole.to_bytes((len(lanes) * bits + 7) // 8, "little")


@pytest.mark.parametrize("target", ["sse2", "avx2", "native"])
def test_every_width_is_unpacked_added_and_repacked(target):
    require_host_runs(target)
    widths, rng = range(1, 64), random.Random(0)
    library = lanefit.jit("".join(map(kernel, widths)), target)
    for bits in widths:
        x, y = ([rng.getrandbits(bits) for _ in range(COUNT)] for _ in "xy")
        expected = packed([a + b for a, b in zip(x, y, strict=True)], bits)
        out = np.full(len(expected) + 8, 0xA5, np.uint8)
        library[f"add{bits}"](
            out, *(np.array(list(packed(each, bits)), np.uint8) for each in (x, y))
        )
        result = int.from_bytes(out[:-8].tobytes(), "little") % 2 ** (COUNT * bits)
        assert result == int.from_bytes(expected, "little"), bits
        assert (out[-8:] == 0xA5).all()


@pytest.mark.parametrize("bits", [3, 12, 24, 59, 63])
def test_no_lane_becomes_a_scalar(bits):
    assert not re.search(rf"\bi{bits}\b", lanefit.legalize(kernel(bits), "avx2"))
