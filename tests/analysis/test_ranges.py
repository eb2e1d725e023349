"""The range analysis is sound, as the solver shows, and tight where narrowing depends on it."""

import random
from functools import partial

import pytest
from proving import inputs
from solver import Evaluator, counterexample, z3

from lanefit.analysis.ranges import fits_in, signed_range, unsigned_range
from lanefit.ir import build, opcodes, portable
from lanefit.ir.constants import numbers, poison, vector_of
from lanefit.ir.definitions import OPERATIONS
from lanefit.ir.types import i1, i8, vector
from lanefit.ir.values import Instruction, Number, Symbol

BINARY = sorted(opcodes.INTEGER_BINARY | {name for name, op in OPERATIONS.items() if op.meaning})


def chosen_by_range(predicate, x, y):
    test = build.compare(predicate, x + 9, 20)
    return build.select(test, build.resize(x, 12) * 7, build.resize(x - 3, 12, signed=True) * -9)


OTHERS = {
    "zext": lambda x, y: build.resize(x, 12),
    "sext": lambda x, y: build.resize(x, 12, signed=True),
    "trunc": lambda x, y: build.resize(x, 4),
    "select": lambda x, y: build.select(build.compare("ne", x, 3), x, y),
    **{
        f"side of {predicate}": partial(chosen_by_range, predicate)
        for predicate in sorted(opcodes.INTEGER_PREDICATES)
    },
    "abs": lambda x, y: build.absolute(x),
    "ctlz": lambda x, y: build.call("llvm.ctlz", x.type, x, Number(i1, 0)),
    "cttz": lambda x, y: build.call("llvm.cttz", x.type, x, Number(i1, 0)),
    "ctpop": lambda x, y: build.call("llvm.ctpop", x.type, x),
    "freeze": lambda x, y: build.freeze(x),
    "blend": lambda x, y: x * (w := y & 3) + y * (Number(x.type, 3) - w),
    "blend by xor": lambda x, y: (w := y & 3) * x + (w ^ 3) * y,
    "no blend": lambda x, y: x * (w := y & 7) + y * (w ^ 3),
}


def bounded(rng, bits):
    """An input whose lanes lie in a random interval, which may wrap."""
    x = inputs(bits)[0]
    low = rng.choice((0, 0, -3, rng.randrange(-(1 << bits), 1 << bits)))
    x.bounds = low, low + rng.choice((0, 1, 3, rng.randrange((1 << bits) - 1)))
    return x


@pytest.mark.parametrize("op", [*BINARY, *OTHERS])
def test_no_lane_lies_outside_its_range(op):
    rng, make = random.Random(op), OTHERS.get(op, lambda x, y: x.combine(op, y))
    for _ in range(16):
        operands = [bounded(rng, 6), bounded(rng, 6)]
        value, evaluator = make(*operands), Evaluator()
        lane = evaluator.lane(value)
        facts = [z3.Not(lane.poison), z3.Not(z3.Or(False, *evaluator.undefined))]
        for x in operands:
            facts.append(z3.ULE(evaluator.lane(x).bits - x.bounds[0], x.bounds[1] - x.bounds[0]))
        (low, high), (least, greatest) = unsigned_range(value), signed_range(value)
        outside = z3.ULT(lane.bits, low), z3.UGT(lane.bits, high)
        outside += lane.bits < least, lane.bits > greatest
        assert counterexample(*facts, z3.Or(*outside)) is None, [x.bounds for x in operands]


def test_ranges_of_arithmetic_on_bytes_are_tight():
    a, b, w = (build.resize(each, 32) for each in inputs(8))
    assert unsigned_range(a * w + b * (Number(a.type, 255) - w)) == (0, 255 * 255)
    assert signed_range(a - b * 5) == (-1275, 255)
    assert signed_range((a - 128).combine("sdiv", -9)) == (-14, 14)
    assert signed_range((a - 128).combine("srem", 9)) == (-8, 8)
    assert signed_range(build.smin(build.smax(a - b, -5), 7)) == (-5, 7)
    assert signed_range((a - 128) ^ b) == (-256, 255)
    assert unsigned_range(build.call("llvm.ctlz", a.type, a | 1, Number(i1, 0))) == (24, 31)
    assert unsigned_range(a.combine(portable.AVERAGE, 1)) == (1, 128)


def test_a_test_bounds_the_side_that_it_chooses():
    byte = inputs(8)[0]
    wide = build.resize(byte, 32)
    digit = build.select(build.compare("ult", byte + 208, 10), wide - 48, Number(wide.type, 0))
    letter = build.select(build.compare("ugt", byte + 159, 5), digit, wide - 87)
    assert signed_range(letter) == (0, 15)
    moved = build.shuffle(wide, reversed(range(wide.type.count)))
    assert signed_range(build.select(build.compare("ult", byte, 9), moved, digit)) == (0, 255)


def test_moved_lanes_keep_their_range():
    small, other = inputs(8)[0] & 7, numbers(i8, range(10, 74))
    assert unsigned_range(build.shuffle(small, range(64))) == (0, 7)
    assert unsigned_range(build.shuffle(small, range(32, 96), other)) == (0, 73)
    assert unsigned_range(build.insert(small, Number(i8, 99), 0)) == (0, 99)
    assert unsigned_range(build.portable(portable.LOOKUP, other.type, small, other)) == (10, 73)


def test_flags_and_undefined_lanes_promise_nothing():
    x = inputs(8)[0] >> 1
    assert unsigned_range(Instruction("add", x.type, [x, x + x], flags=("nuw",))) == (0, 255)
    one = Number(i8, 1)
    assert fits_in(vector_of([one, poison(i8)]), 1, signed=False)
    assert not fits_in(vector_of([one, Symbol(i8, "undef")]), 7, signed=False)
    assert not fits_in(Symbol(vector(2, i8), "undef"), 7, signed=False)


def test_a_long_chain_needs_no_recursion():
    x = build.resize(inputs(8)[0], 32)
    for _ in range(5000):
        x += 1
    assert unsigned_range(x) == (5000, 5255)
