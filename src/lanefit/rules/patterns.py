"""Idioms as patterns: formulas on integers that never wrap, matched against IR that may.

A value is *congruent* to a formula if the two agree modulo the value's lane width. That is enough
for the operands of sums, products and logic. A shift, a compare or an extension reads its operand
as signed or unsigned, so there the formula's range must also fit that reading. One pattern thus
serves every width that the arithmetic is written in, and every order of its operands.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from lanefit.analysis.ranges import fits_in, is_within, value_range
from lanefit.analysis.widths import WIDTHS, narrow_view
from lanefit.ir import build, opcodes, traits
from lanefit.ir.constants import lane_numbers, number, numbers
from lanefit.ir.definitions import OPERATIONS
from lanefit.ir.formulas import (
    Bounds,
    Formula,
    Literal,
    Variable,
    at_width,
    bounds_of,
    combined_bounds,
    limits,
)
from lanefit.ir.types import integer
from lanefit.ir.values import Instruction, Items, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

Lanes = dict[Variable, Value]  # what each variable stands for, perhaps still in wider lanes

# The operations that can spell each operator.
_SPELLINGS = {
    "+": ("add", "or", "sub"),
    "-": ("sub", "add"),
    "*": ("mul",),
    "&": ("and",),
    "|": ("or",),
    "^": ("xor",),
    ">>": ("lshr", "ashr"),
    "min": ("llvm.umin", "llvm.smin"),
    "max": ("llvm.umax", "llvm.smax"),
    "clamp": tuple(sorted(traits.INTEGER_EXTREMES)),
    "abs": ("llvm.abs",),
    "choose": ("select",),
}
_MOST_EXTREMES = 4  # two clamps; the limit keeps the work linear
_SIGNED = ("ashr", "sext", "llvm.smin", "llvm.smax", "llvm.abs")


class Idiom(NamedTuple):
    pattern: Formula
    op: str  # takes the variables that its meaning has
    widths: Sequence[int]
    only_narrower: bool  # it gains nothing in the lanes that it is written in
    only_native: bool
    clues: frozenset[str]  # one of the root's operands must be among these operations


class Idioms:
    """A set of idioms. `rules` applies them: the narrowest lanes first, then in their order."""

    def __init__(self) -> None:
        self.all: list[Idiom] = []
        self.rules = Rules()
        self._by_root: dict[str, list[Idiom]] = {}

    def recognize(
        self, op: str, *, widths: Sequence[int] = WIDTHS, only_native: bool = False
    ) -> None:
        """Finds an operation where its meaning is written out in wider lanes."""
        meaning = OPERATIONS[op].meaning
        assert meaning
        self._add(Idiom(meaning, op, widths, True, only_native, _clues(meaning)))

    def rewrite(self, pattern: Formula, op: str, *, only_native: bool = False) -> None:
        """Finds an operation by a formula that equals its meaning, on the same variables."""
        self._add(Idiom(pattern, op, WIDTHS, False, only_native, _clues(pattern)))

    def _add(self, idiom: Idiom) -> None:
        self.all.append(idiom)
        for root in _SPELLINGS[idiom.pattern.op]:
            if root not in self._by_root:
                self.rules.on(root)(self.find_idiom)
            self._by_root.setdefault(root, []).append(idiom)

    def find_idiom(self, inst: Instruction, context: Rewriter) -> Value | None:
        if not inst.type.count:
            return None
        operand_ops, target = {each.op for each in inst.operands}, context.target
        likely = [each for each in self._by_root[inst.op] if not each.clues.isdisjoint(operand_ops)]
        if not likely or any(x.op == "mul" and context.is_shared(x) for x in inst.operands):
            return None
        for bits in WIDTHS:
            if bits > inst.type.bits or not target.holds(integer(bits)):
                continue
            for idiom in likely:
                if bits not in idiom.widths or (idiom.only_narrower and bits == inst.type.bits):
                    continue
                if idiom.only_native and not target.has(idiom.op, integer(bits)):
                    continue
                if result := _Matcher(idiom, bits).replacement(inst):
                    return result
        return None


def _clues(pattern: Formula) -> frozenset[str]:
    parts = _addends(pattern) if pattern.op == "+" else pattern.operands
    clues = {op for part in parts if part.variables() for op in _SPELLINGS.get(part.op, ())}
    if pattern.op == "clamp":
        clues |= traits.INTEGER_EXTREMES
    return frozenset(clues or ("zext", "sext"))


def _addends(formula: Formula) -> list[Formula]:
    if formula.op != "+":
        return [formula]
    return [term for operand in formula.operands for term in _addends(operand)]


def _ways_to_add(value: Value, depth: int = 2) -> Iterator[list[Value]]:
    """The lists of two or more terms that a value is the sum of."""
    if value.op not in ("add", "sub") and not (value.op == "or" and "disjoint" in value.flags):
        return
    x, y = value.operands
    if value.op == "sub":
        if not isinstance(y, Number):
            return
        y = Number(y.type, -y.value)
    for left in ([x], *(_ways_to_add(x, depth - 1) if depth > 1 else ())):
        for right in ([y], *(_ways_to_add(y, depth - 1) if depth > 1 else ())):
            yield [*left, *right]


class _Matcher:
    """Matches one idiom in lanes of one width. Its generators yield each way that works."""

    def __init__(self, idiom: Idiom, bits: int) -> None:
        meaning = OPERATIONS[idiom.op].meaning
        assert meaning
        self._pattern, self._meaning = at_width(idiom.pattern, bits), at_width(meaning, bits)
        self._op, self._bits = idiom.op, bits

    def replacement(self, root: Value) -> Value | None:
        if self._pattern.op == ">>":
            return self._replace_shift(root)
        if self._pattern.op == "clamp":
            return self._replace_clamp(root)
        for lanes in self._congruent(self._pattern, root, {}):
            if result := self._extended(lanes, root.type.bits):
                return result
        return None

    def _built(self, lanes: Lanes) -> Value:
        operands = [build.resize(lanes[each], self._bits) for each in self._meaning.variables()]
        return build.portable(self._op, operands[0].type, *operands)

    def _extended(self, lanes: Lanes, bits: int) -> Value | None:
        """The operation in lanes of `bits`, unless its result could have wrapped."""
        bounds = self._bounds(self._meaning, lanes)
        for signed in (False, True):
            if bits == self._bits or is_within(bounds, limits(self._bits, signed=signed)):
                return build.resize(self._built(lanes), bits, signed=signed)
        return None

    def _replace_shift(self, root: Value) -> Value | None:
        """A longer shift is the idiom and then a shift by the rest."""
        (formula, amount), (x, written) = self._pattern.operands, root.operands
        assert isinstance(amount, Literal)
        wide, rest = root.type.bits, (number(written) or 0) - amount.value
        if not 0 <= rest < self._bits or amount.value + rest >= wide:
            return None
        if fits_in(x, self._bits, signed=False) or fits_in(x, self._bits, signed=True):
            return None  # narrowing alone does as well
        for lanes in self._congruent(formula, x, {}):
            bounds, result = self._bounds(formula, lanes), None
            if wide - amount.value == self._bits:  # the result is the top bits, in any reading
                result = build.resize(self._built(lanes), wide, signed=root.op == "ashr")
            elif is_within(bounds, limits(wide, signed=root.op == "ashr")):
                result = self._extended(lanes, wide)
            elif root.op == "lshr" and is_within(bounds, limits(wide, signed=True)):
                signed = self._extended(lanes, wide)
                result = signed and signed & (1 << wide - amount.value) - 1
            if result:
                return result.combine(root.op, rest) if rest else result
        return None

    def _replace_clamp(self, root: Value) -> Value | None:
        """A tighter clamp is the idiom and then that clamp."""
        (x, extremes), formula = without_extremes(root), self._pattern.operands[0]
        for lanes in self._congruent(formula, x, {}) if extremes else ():
            unclamped, saturated = self._bounds(formula, lanes), self._bounds(self._pattern, lanes)
            clamped = after_extremes(unclamped, extremes)
            if unclamped == saturated or not clamped or not is_within(clamped, saturated):
                continue
            if result := self._extended(lanes, root.type.bits):
                if clamped[0] > saturated[0]:
                    result = build.smax(result, clamped[0])
                return build.smin(result, clamped[1]) if clamped[1] < saturated[1] else result
        return None

    def _bounds(self, formula: Formula, lanes: Lanes) -> Bounds:
        known = {each: value_range(value, signed=each.signed) for each, value in lanes.items()}
        return bounds_of(formula, known)

    def _congruent(self, formula: Formula, value: Value, lanes: Lanes) -> Iterator[Lanes]:
        if isinstance(formula, Variable):
            yield from self._variable(formula, value, lanes)
        elif isinstance(formula, Literal):
            if value == Number(value.type, formula.value):
                yield lanes
        elif value.op in ("zext", "sext"):
            if value.operands[0].type.bits >= self._bits:
                yield from self._equal([formula], value.operands, value.op == "sext", lanes)
        elif formula.op == "+":
            yield from self._sum(formula, value, lanes)
        elif value.op in _SPELLINGS.get(formula.op, ()):
            yield from self._operator(formula, value, lanes)

    def _operator(self, formula: Formula, value: Value, lanes: Lanes) -> Iterator[Lanes]:
        op, parts, operands = formula.op, formula.operands, list(value.operands)
        signed = value.op in _SIGNED
        if op == "choose":
            yield from self._choice(formula, value, lanes)
        elif op in ("abs", ">>"):
            yield from self._equal(parts, operands[: len(parts)], signed, lanes)
        elif op in ("min", "max"):
            for order in permutations(operands):
                yield from self._equal(parts, order, signed, lanes)
        elif (op, value.op) == ("-", "add"):
            if isinstance(added := operands[1], Number):
                yield from self._each(parts, [operands[0], Number(added.type, -added.value)], lanes)
        elif op == "-":
            yield from self._each(parts, operands, lanes)
        elif op != "clamp":  # that is found only as the root
            for order in permutations(operands):
                yield from self._each(parts, order, lanes)

    def _each(
        self, formulas: Sequence[Formula], values: Sequence[Value], lanes: Lanes
    ) -> Iterator[Lanes]:
        if not formulas:
            yield lanes
            return
        for found in self._congruent(formulas[0], values[0], lanes):
            yield from self._each(formulas[1:], values[1:], found)

    def _equal(
        self, formulas: Sequence[Formula], values: Sequence[Value], signed: bool, lanes: Lanes
    ) -> Iterator[Lanes]:
        """Each value, in this reading, is its formula."""
        reading = limits(values[0].type.bits, signed=signed)
        for found in self._each(formulas, values, lanes):
            if all(is_within(self._bounds(each, found), reading) for each in formulas):
                yield found

    def _variable(self, variable: Variable, value: Value, lanes: Lanes) -> Iterator[Lanes]:
        extension = "sext" if variable.signed else "zext"
        if value.op == extension and value.operands[0].type.bits == self._bits:
            value = value.operands[0]
        if variable in lanes:
            if lanes[variable] == value:
                yield lanes
        elif value.type.bits == self._bits or narrow_view(
            value, self._bits, signed=variable.signed
        ):
            yield {**lanes, variable: value}

    def _sum(self, formula: Formula, value: Value, lanes: Lanes) -> Iterator[Lanes]:
        """Terms match in any order. A constant that is left over can be a term, or join one."""
        addends = _addends(formula)
        wanted = [each for each in addends if not isinstance(each, Literal)]
        constant = sum(each.value for each in addends if isinstance(each, Literal))
        for terms in _ways_to_add(value):
            present = [each for each in terms if not isinstance(each, Number)]
            left_over = Number(value.type, sum(number(each) or 0 for each in terms) - constant)
            varying = next((each for each in present if isinstance(each, Items)), None)
            if varying and (values := lane_numbers(varying)):
                absorbed = numbers(value.type.element, (each + left_over.value for each in values))
                present[present.index(varying)] = absorbed
            elif left_over.value or len(present) < len(wanted):
                present.append(left_over)
            if len(present) == len(wanted):
                for order in permutations(present):
                    yield from self._each(wanted, order, lanes)

    def _choice(self, formula: Formula, value: Value, lanes: Lanes) -> Iterator[Lanes]:
        (less, *arms), (test, chosen, otherwise) = formula.operands, value.operands
        if test.op != "icmp" or test.predicate in ("eq", "ne") or not test.type.count:
            return
        (x, y), predicate = test.operands, test.predicate
        if predicate[1] == "g":
            x, y, predicate = y, x, opcodes.mirrored(predicate)
        if predicate.endswith("e"):  # x <= y is not y < x
            x, y, chosen, otherwise = y, x, otherwise, chosen
        if x.type.bits >= self._bits:
            for found in self._equal(less.operands, [x, y], predicate[0] == "s", lanes):
                yield from self._each(arms, [chosen, otherwise], found)


def without_extremes(x: Value) -> tuple[Value, list[Value]]:
    """What a row of extremes with constants starts from, and those extremes from first to last."""
    extremes: list[Value] = []
    while x.op in traits.INTEGER_EXTREMES and isinstance(x.operands[1], Number):
        if len(extremes) == _MOST_EXTREMES:
            break
        extremes.insert(0, x)
        x = x.operands[0]
    return x, extremes


def after_extremes(bounds: Bounds, extremes: Sequence[Value]) -> Bounds | None:
    """What a row of extremes with constants leaves of a range; None if one misreads it."""
    for extreme in extremes:
        signed = extreme.op in _SIGNED
        if not is_within(bounds, limits(extreme.type.bits, signed=signed)):
            return None
        limit = value_range(extreme.operands[1], signed=signed)
        bounds = combined_bounds(extreme.op[-3:], bounds, limit)
    return bounds
