"""Phis that only change when an element beats one of them, as the three best scores do.

Among n elements in no order, that happens about log n times. So the steps search for the next such
element, with the phis as invariants, and the scalar loop deals with it.
"""

from __future__ import annotations

from functools import cache, reduce
from itertools import permutations

from lanefit.ir import build, traits
from lanefit.ir.constants import signed_number
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.choices import beats, uses_state
from lanefit.passes.widen.conditions import tests_in
from lanefit.passes.widen.graph import TRUE, both, negation, operands_first, sources
from lanefit.passes.widen.recurrences import Unchanged

_DEEPEST = 12  # choices on the way from a phi to its next value
_LONGEST_MEASURE = 4  # operations
_TESTS_FOR_NONE = (("slt", 0), ("eq", -1))


def hold_still(body: Body, phis: list[Value], needed: list[Value]) -> list[Value]:
    """Returns the phis that are invariants now: none, unless all of `needed` are among them."""
    ranks = _Ranks(body, phis)
    changes = {
        x: tests for x in phis if (tests := ranks.change(body.flat.phis[x][1].resolved(), x))
    }
    if not changes.keys() >= {*needed, *ranks.contested}:
        return []
    conditions = dict.fromkeys(each for tests in changes.values() for each in tests)
    body.doubts.append(reduce(lambda x, y: build.select(x, TRUE, y), conditions))
    body.is_ranking = True
    for phi in changes:
        assert isinstance(phi, Instruction)
        body.carried[phi] = Unchanged(body, phi)
        phi.replacement = body.flat.phis[phi][0]
    return list(changes)


class _Ranks:
    def __init__(self, body: Body, phis: list[Value]) -> None:
        self._body, self._phis = body, phis
        self.contested: set[Value] = set()
        self.change = cache(self._change)

    def _change(self, value: Value, phi: Value, depth: int = _DEEPEST) -> list[Value] | None:
        """The conditions under which a value may differ from the phi, if each is seldom true.

        One may be poison where an earlier one holds.
        """
        if value is phi:
            return []
        if not depth or phi.type.count:
            return None
        operands = [each.resolved() for each in value.operands]
        other = operands[operands[0] is phi] if len(operands) == 2 and phi in operands else None
        if other and value.op in traits.INTEGER_EXTREMES:
            is_new = other in self._phis or not uses_state(self._body, other)
            return [beats(value.op, other, phi)] if is_new else None
        if other and value.op == "add" and other.op == "zext":  # it counts the ties
            test = other.operands[0].resolved()
            return [test] if test.predicate == "eq" and self._is_a_contest(test) else None
        if value.op != "select":
            return None
        chosen, otherwise = (self.change(each, phi, depth - 1) for each in operands[1:])
        test, failed = operands[0], negation(operands[0])
        if chosen is not None and otherwise is not None:
            return [*(both(test, x) for x in chosen), *(both(failed, x) for x in otherwise)]
        if not any(map(self._is_a_contest, tests_in([test]))):
            return None
        if chosen is not None:
            return [failed, *chosen]
        return None if otherwise is None else [test, *otherwise]

    def _is_a_contest(self, test: Value) -> bool:
        """Whether it holds a phi against a value that the phi may take, and so is seldom won.

        Both may go through one measure first, such as their distance from a goal.
        """
        if test.op not in ("icmp", "fcmp"):
            return False
        for held, rival in permutations(each.resolved() for each in test.operands):
            phis = [each for each in sources([held]) if each in self._phis]
            if len(phis) != 1 or uses_state(self._body, rival):
                continue
            (best,) = phis
            taken = list(operands_first([self._body.flat.phis[best][1].resolved()], _choices))
            is_measured = any(_mirrors(rival, held, each, best) for each in taken)
            if is_measured or (held is best and self._asks_if_unset(test, taken)):
                self.contested.add(best)
                return True
        return False

    def _asks_if_unset(self, test: Value, taken: list[Value]) -> bool:
        """As in `if (first < 0) first = i`."""
        is_for_none = (test.predicate, signed_number(test.operands[1])) in _TESTS_FOR_NONE
        evolution = self._body.evolution
        places = (x for x in taken if x.type.is_int and x.type.bits <= evolution.index_type.bits)
        return is_for_none and any((evolution.step(evolution.of(x)) or 0) > 0 for x in places)


def _mirrors(x: Value, y: Value, for_x: Value, for_y: Value, depth: int = _LONGEST_MEASURE) -> bool:
    """Whether x and y are one function, of these two values."""
    x, y = x.resolved(), y.resolved()
    if y is for_y or x == y:
        return x is for_x or y is not for_y
    if not (depth and x.op and x.op == y.op and len(x.operands) == len(y.operands)):
        return False
    pairs = zip(x.operands, y.operands, strict=True)
    return x.op != "load" and all(_mirrors(*pair, for_x, for_y, depth - 1) for pair in pairs)


def _choices(value: Value) -> list[Value]:
    is_choice = value.op == "select" or value.op in traits.INTEGER_EXTREMES
    return [each.resolved() for each in value.operands[-2:]] if is_choice else []
