"""Trip counts, against running the counter."""

import operator
from itertools import count, product, takewhile

import pytest

from lanefit.analysis.induction import trips_while
from lanefit.ir.types import integer
from lanefit.ir.values import Number

BITS = 4
ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
ARITHMETIC = {"add": operator.add, "sub": operator.sub, "udiv": operator.floordiv}


def read(number, sign):
    return number.signed if sign == "s" else number.value


def evaluate(value):
    if isinstance(value, Number):
        return value
    *others, x, y = map(evaluate, value.operands)
    if value.op == "select":
        return x if others[0].value else y
    if value.op in ARITHMETIC:
        return Number(value.type, ARITHMETIC[value.op](x.value, y.value))
    name = value.predicate or value.op.removeprefix("llvm.")
    function = {**ORDERS, "min": min, "max": max}[name[1:]]
    return Number(value.type, function(read(x, name[0]), read(y, name[0])))


@pytest.mark.parametrize(("sign", "order"), list(product("su", ORDERS)))
def test_trips_are_the_values_that_pass_the_test(sign, order):
    numbers = [Number(integer(BITS), n) for n in range(1 << BITS)]
    for start, limit, size in product(numbers, numbers, (1, 2, 3, 7)):
        step, end = size if order[0] == "l" else -size, read(limit, sign)
        passing = takewhile(
            lambda n, end=end: ORDERS[order](n, end), count(read(start, sign), step)
        )
        found = evaluate(trips_while(sign + order, start, limit, step))
        # A count of every value of the type wraps to zero, which is still a lower bound.
        assert found.value == len(list(passing)) % (1 << BITS), (start.value, limit.value, step)
