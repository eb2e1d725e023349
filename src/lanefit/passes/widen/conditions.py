"""Conditions as logical functions of tests, however their `&&` and `||` are grouped."""

from collections.abc import Callable, Iterable

from lanefit.ir.types import i1
from lanefit.ir.values import Number, Value
from lanefit.passes.widen.graph import operands_first

_LOGIC = ("select", "and", "or", "xor")
_MOST_TESTS = 12  # each one doubles the length of a truth table


def _terms(condition: Value) -> list[Value]:
    """The operands of a logical operation on bits."""
    is_logic = condition.op in _LOGIC and condition.type.element is i1
    return [each.resolved() for each in condition.operands] if is_logic else []


def tests_in(conditions: Iterable[Value]) -> list[Value]:
    """The bits that these conditions are logical functions of."""
    values = operands_first((each.resolved() for each in conditions), _terms)
    return [each for each in values if not (_terms(each) or isinstance(each, Number))]


def truth_of(condition: Value, known: Callable[[Value], bool | None]) -> bool | None:
    """A condition's value, if what is known of its tests settles it."""
    truths: dict[Value, bool | None] = {}
    for value in operands_first([condition.resolved()], _terms):
        x, *others = [truths[each] for each in _terms(value)] or [None]
        if not others:
            truth = bool(value.value) if isinstance(value, Number) else known(value)
        elif value.op == "select":
            truth = others[not x] if x is not None or others[0] == others[1] else None
        elif value.op == "xor":
            truth = None if None in (x, *others) else x != others[0]
        elif (settling := value.op == "or") in (x, *others):
            truth = settling
        else:
            truth = None if None in (x, *others) else not settling
        truths[value] = truth
    return truths[condition.resolved()]


def is_same_condition(x: Value, y: Value) -> bool:
    x, y = x.resolved(), y.resolved()
    if x == y or x.type is not y.type:
        return x == y
    if len(tests := tests_in([x, y])) > _MOST_TESTS:
        return False
    # Bit n of a table is the value's truth where each test is as its own bit of n says.
    always = (1 << (1 << len(tests))) - 1
    tables = {test: always // ((1 << (1 << n)) + 1) for n, test in enumerate(tests)}
    for value in operands_first([x, y], _terms):
        if isinstance(value, Number):
            tables[value] = always * value.value
        elif value.op == "select":
            test, chosen, otherwise = (tables[each] for each in _terms(value))
            tables[value] = test & chosen | ~test & otherwise
        elif value not in tables:
            a, b = (tables[each] for each in _terms(value))
            tables[value] = a & b if value.op == "and" else a | b if value.op == "or" else a ^ b
    return tables[x] == tables[y]
