"""Gives the tests of single bits one spelling, so that those of an unrolled loop are alike again.

LLVM writes a test of the top bit as a comparison, and one of the lowest as a truncation.
"""

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build
from lanefit.ir.constants import number, signed_number, zero
from lanefit.ir.types import i1, is_power_of_two
from lanefit.ir.values import Instruction, Value

_FEWEST = 8  # choices; fewer are not packed
_NAME = "bit.is.clear"


def respell_bit_tests(data: list[Instruction]) -> None:
    choices = (each for each in data if each.op == "select" and not each.type.count)
    tests = {each: test for each in choices if (test := _bit_test(each.operands[0].resolved()))}
    narrowed: dict[Value, Value] = {}
    for choice, (x, bit, is_set) in tests.items() if len(tests) >= _FEWEST else ():
        word = narrowed.setdefault(x, build.resize(x, 8)) if bit < 1 << 8 else x
        _, chosen, otherwise = choice.operands
        sides = [otherwise, chosen] if is_set else [chosen, otherwise]
        is_clear = Instruction("icmp", i1, [word & bit, zero(word.type)], predicate="eq")
        is_clear.name, choice.operands = _NAME, [is_clear, *sides]


def is_respelt(value: Value) -> bool:
    return isinstance(value, Instruction) and value.name == _NAME


def _bit_test(test: Value) -> tuple[Value, int, bool] | None:
    """The number, the bit as a mask, and whether the test is that it is set."""
    x = test.operands[0].resolved() if test.op in ("icmp", "trunc") else test
    if x.type is i1 or not x.type.is_int:
        return None
    if test.op == "trunc":
        return x, 1, True
    limit = signed_number(test.operands[1])
    if limit is None:
        return None
    if (test.predicate, limit) in (("slt", 0), ("sgt", -1)):
        return x, 1 << x.type.bits - 1, limit == 0
    if test.predicate in ("eq", "ne") and not limit and x.op == "and":
        bit = number(x.operands[1]) or 0
        return (
            (x.operands[0].resolved(), bit, test.predicate == "ne")
            if is_power_of_two(bit)
            else None
        )
    bit = limit + (test.predicate == "ugt")
    is_top = test.predicate in ("ult", "ugt") and 0 < bit <= unsigned_range(x)[1] < 2 * bit
    return (x, bit, test.predicate == "ugt") if is_top and is_power_of_two(bit) else None
