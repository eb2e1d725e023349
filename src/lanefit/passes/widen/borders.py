"""Tests on the counter that only matter near the ends of an array, as in `a[max(i - 1, 0)]`.

The steps are written for the interior, where a counter is above every small number and below the
limit of its loop. Each such guess is a bound on the steps, and the scalar loop does both ends.
"""

from __future__ import annotations

from lanefit.analysis.evolution import Polynomial
from lanefit.analysis.induction import MIRRORED, fixed_trips
from lanefit.analysis.memory import pointer_of
from lanefit.ir import build, traits
from lanefit.ir.constants import signed_number, zero
from lanefit.ir.types import i1
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.passes.widen.body import Body, Bound
from lanefit.passes.widen.conditions import truth_of
from lanefit.passes.widen.exits import bound_while
from lanefit.passes.widen.graph import ALWAYS, Exit, sources

_WIDEST_BORDER = 7  # iterations; the scalar loop does eight before the first step
_SHORTEST_ROW = 64  # a constant limit; a shorter loop is mostly border
_KEEPS_LIMIT = ("zext", "sext", "trunc", "freeze", "add", *traits.INTEGER_EXTREMES)


def assume_interior(body: Body) -> None:
    """Only where an address or the guard of an access depends on such a test."""
    if 0 < fixed_trips(body.flat.loop, body.layout) <= 2 * (_WIDEST_BORDER + 1):
        return  # it has no interior
    flat, interior = body.flat, _Interior(body)
    accesses = [x for x in flat.events if isinstance(x, Instruction) and not x.replacement]
    interior.simplify([pointer_of(each) for each in accesses])
    for access in accesses:
        if flat.guards[access] is not ALWAYS and access not in body.tallies:
            guard = flat.guards[access].value
            if (happens := interior.truth(guard)) is None:
                continue
            flat.guards[access] = ALWAYS
            if not happens:
                flat.events.remove(access)
                access.replacement = zero(access.type) if access.type.bits else None
    if body.has_borders:
        interior.simplify([*accesses, *(following for _, following in flat.phis.values())])
        body.evolution.find_counters()


def _stem(value: Value) -> Value:
    """What a limit is, but for its width and a constant."""
    while value.op in _KEEPS_LIMIT and all(isinstance(x, Constant) for x in value.operands[1:]):
        value = value.operands[0].resolved()
    return value


class _Interior:
    def __init__(self, body: Body) -> None:
        self._body, self._evolution = body, body.evolution
        tests = sources(each.condition for each in body.flat.events if isinstance(each, Exit))
        ends = (x.resolved() for each in tests if each.op == "icmp" for x in each.operands)
        self._limits = {_stem(each) for each in ends if body.is_invariant(each)}

    def simplify(self, roots: list[Value]) -> None:
        for value in list(sources(roots)):
            is_open = not (value.type.count or value.replacement or self._body.is_invariant(value))
            if is_open and isinstance(value, Instruction) and (usual := self._usual(value)):
                value.replacement = usual
                self._evolution.forget()

    def _usual(self, inst: Instruction) -> Value | None:
        operands = [each.resolved() for each in inst.operands]
        if inst.op == "select":
            # Python's negative indices are a premise, which leaves no iteration to the scalar loop.
            if inst.type.is_int and inst.type.bits >= 32 and self._moving(inst) is not None:
                return None
            truth = self.truth(operands[0])
            return None if truth is None else operands[1 if truth else 2]
        if inst.op in ("zext", "sext") and operands[0].type is i1:
            truth = self.truth(operands[0])
            return None if truth is None else Number(inst.type, -truth if "s" in inst.op else truth)
        if inst.op in traits.INTEGER_EXTREMES or inst.op == "llvm.usub.sat":
            x, y = operands
            if inst.op in traits.INTEGER_EXTREMES and self._body.is_invariant(x):
                x, y = y, x
            relation = "lt" if inst.op.endswith("min") else "gt"
            sign = inst.op.removeprefix("llvm.")[0]
            if not self.truth(build.compare(sign + relation, x, y)):
                return None
            return x - y if inst.op == "llvm.usub.sat" else x
        return self._remainder(inst.op[0], *operands) if inst.op in ("srem", "urem") else None

    def _remainder(self, sign: str, x: Value, length: Value) -> Value | None:
        """`(i + 1) % n` is `i + 1`, and `(i + n - 1) % n` is `i - 1`."""
        if not (self._is_limit(length) and (moving := self._moving(x)) and moving.atoms):
            return None
        is_ahead = any(_stem(self._evolution.atoms[n]) == _stem(length) for n in moving.atoms)
        rest = x - length if is_ahead else x
        tests = [build.compare(f"{sign}lt", rest, length), build.compare("sge", rest, 0)]
        tests += [build.compare(f"{sign}ge", x, length)] * is_ahead
        bounds = [bound_while(self._body, each, holds=True) for each in tests]
        return rest if self._keep(bounds) else None

    def _keep(self, bounds: list[Bound | None]) -> bool:
        if all(bounds):
            self._body.bounds += (x for x in bounds if x and x not in self._body.bounds)
            self._body.has_borders = True
        return all(bounds)

    def _moving(self, value: Value) -> Polynomial | None:
        """The polynomial of an integer that moves steadily, or stays."""
        is_usual = value.type.is_int and 1 < value.type.bits <= self._evolution.index_type.bits
        found = self._evolution.of(value) if is_usual else None
        return found if found and self._evolution.step(found) is not None else None

    def _is_limit(self, value: Value) -> bool:
        if (limit := signed_number(value)) is None:
            return self._body.is_invariant(value) and _stem(value) in self._limits
        ends = (signed_number(each) or 0 for each in self._limits)
        return limit >= _SHORTEST_ROW and any(abs(limit - x) <= _WIDEST_BORDER for x in ends)

    def truth(self, condition: Value) -> bool | None:
        """What a condition is in the interior, if that is known. The steps are then held to it."""
        guesses: dict[Value, bool] = {}

        def guess(test: Value) -> bool | None:
            if (truth := self._guess(test)) is not None:
                guesses[test] = truth
            return truth

        if (truth := truth_of(condition, guess)) is None or not guesses:
            return truth
        bounds = [self._bound(test, holds) for test, holds in guesses.items()]
        return truth if self._keep(bounds) else None

    def _guess(self, test: Value) -> bool | None:
        if test.op != "icmp" or test.type.count:
            return None
        x, y = (each.resolved() for each in test.operands)
        relation = test.predicate[-2:]
        if self._body.is_invariant(x):
            x, y, relation = y, x, MIRRORED[relation]
        x = self._without_sign_test(test) or x
        if not ((moving := self._moving(x)) and self._evolution.step(moving)):
            return None
        if self._is_limit(y):
            return relation in ("lt", "le", "ne")
        is_small = (bound := signed_number(y)) is not None and abs(bound) <= _WIDEST_BORDER
        return relation in ("gt", "ge", "ne") if is_small else None

    def _without_sign_test(self, test: Value) -> Value | None:
        """Python's remainder asks whether `x ^ n` is negative, where n is a limit."""
        mixed, bound = test.operands[0].resolved(), signed_number(test.operands[1])
        if mixed.op != "xor" or (test.predicate, bound) not in (("slt", 0), ("sgt", -1)):
            return None
        x, y = (each.resolved() for each in mixed.operands)
        return x if self._is_limit(y) else y if self._is_limit(x) else None

    def _bound(self, test: Value, holds: bool) -> Bound | None:
        if x := self._without_sign_test(test):
            for each in map(Value.resolved, test.operands[0].resolved().operands):
                self._body.requirements += [build.compare("sge", each, 0)] * (each is not x)
            test = build.compare(test.predicate, x, test.operands[1])
        return bound_while(self._body, test, holds=holds)
