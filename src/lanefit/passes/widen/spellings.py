"""Gives the tests of single bits one spelling, so that those of an unrolled loop are alike again.

LLVM writes a test of the top bit as a comparison, and one of the lowest as a truncation. A choice
between two numbers, such as 0 and 255, may have become shifts.
"""

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, opcodes, portable
from lanefit.ir.constants import number, signed_number, zero
from lanefit.ir.types import i1, is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.graph import is_inside, with_values

_FEWEST = 8  # choices; fewer are not packed
_NAME = "bit.is.clear"


def respell_bit_tests(data: list[Instruction]) -> None:
    choices = [each for each in data if each.op == "select" and not each.type.count]
    for row in (x for x in data if x.op == portable.BUILD and x.type.count >= _FEWEST):
        lanes = [choice for each in row.operands if (choice := _as_choice(each.resolved()))]
        if len(lanes) == row.type.count:
            row.operands = [*lanes]
            choices += lanes
    tests = {each: test for each in choices if (test := _bit_test(each.operands[0].resolved()))}
    narrowed: dict[Value, Value] = {}
    for choice, (x, bit, is_set) in tests.items() if len(tests) >= _FEWEST else ():
        word = narrowed.setdefault(x, build.resize(x, 8)) if bit < 1 << 8 else x
        _, chosen, otherwise = choice.operands
        sides = [otherwise, chosen] if is_set else [chosen, otherwise]
        is_clear = Instruction("icmp", i1, [word & bit, zero(word.type)], predicate="eq")
        is_clear.name, choice.operands = _NAME, [is_clear, *sides]


def _as_choice(value: Value) -> Instruction | None:
    """A select of two numbers, if the value only depends on one bit of another."""
    x, bits = value, (1 << value.type.bits) - 1
    while source := _source_of(x, bits):
        x, bits = source
    if x is value or not is_power_of_two(bits) or (x.type is i1 and not _bit_test(x)):
        return None
    sides = [with_values([value], {x: Number(x.type, each)})[0] for each in (bits, 0)]
    if not all(isinstance(each, Number) for each in sides):
        return None
    is_set = x if x.type is i1 else build.compare("ne", x & bits, 0)
    return Instruction("select", value.type, [is_set, *sides])


def _source_of(value: Value, bits: int) -> tuple[Value, int] | None:
    """The one operand that is no number, and those of its bits that these bits depend on."""
    operands = [each.resolved() for each in value.operands] if is_inside(value) else []
    varying = [each for each in operands if not isinstance(each, Number)]
    if len(varying) != 1 or not varying[0].type.is_int or varying[0].type.count:
        return None
    (x,), constant = varying, number(operands[-1])
    if value.op in opcodes.SHIFTS and constant is not None and constant < x.type.bits:
        bits = bits >> constant if value.op == "shl" else bits << constant
    elif value.op == "and" and constant is not None:
        bits &= constant
    elif value.op in ("add", "sub", "mul"):
        bits = (1 << bits.bit_length()) - 1
    elif value.op not in ("xor", "zext", "sext", "trunc"):
        return None
    is_sign_used = value.op in ("sext", "ashr") and bits >> x.type.bits != 0
    return x, bits % (1 << x.type.bits) | is_sign_used << x.type.bits - 1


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
