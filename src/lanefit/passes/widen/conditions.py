"""Tells whether two conditions are the same, however their `&&` and `||` are grouped."""

from lanefit.ir.types import i1
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.graph import operands_first

_LOGIC = ("select", "and", "or", "xor")
_MOST_TESTS = 12  # each one doubles the length of a truth table


def is_same_condition(x: Value, y: Value) -> bool:
    if x == y or x.type is not y.type:
        return x == y
    values = list(operands_first([x, y], _parts))
    tests = [each for each in values if not (_parts(each) or isinstance(each, Number))]
    if len(tests) > _MOST_TESTS:
        return False
    # Bit n of a table is the value's truth where each test is as its own bit of n says.
    always = (1 << (1 << len(tests))) - 1
    tables = {test: always // ((1 << (1 << n)) + 1) for n, test in enumerate(tests)}
    for value in values:
        if isinstance(value, Number):
            tables[value] = always * value.value
        elif value.op == "select":
            test, chosen, otherwise = (tables[each] for each in value.operands)
            tables[value] = test & chosen | ~test & otherwise
        elif value not in tables:
            a, b = (tables[each] for each in value.operands)
            tables[value] = a & b if value.op == "and" else a | b if value.op == "or" else a ^ b
    return tables[x] == tables[y]


def _parts(value: Value) -> list[Value]:
    return list(value.operands) if value.op in _LOGIC and value.type.element is i1 else []
