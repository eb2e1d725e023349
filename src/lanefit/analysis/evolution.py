"""How a loop's integers and addresses change, as polynomials in the number of the iteration.

A polynomial is taken modulo the width of the value that it stands for. Its variables are *atoms*:
the iteration, and values that are not looked into, each sign-extended or truncated to that width.
It may rest on *premises*, such as that a narrow index does not wrap, which a test before the loop
can establish.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from lanefit.analysis.induction import INVERSE, MIRRORED, trips_while
from lanefit.analysis.memory import steps_of
from lanefit.analysis.ranges import limits, signed_range
from lanefit.ir import build
from lanefit.ir.constants import number, signed_number
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import Type, ptr
from lanefit.ir.values import Number, Value

Monomial = tuple[int, ...]  # the numbers of the atoms that are multiplied, in order
ITERATION = 0
HUGE = 1 << 27  # LLVM masks an index of 32 bits that has been divided by up to 16
_DEEPEST, _MOST_TERMS, _HIGHEST_DEGREE = 24, 12, 6  # these keep the analysis linear


@dataclass(frozen=True, order=True)
class Premise:
    """In every iteration `low <= value <= high`, for a signed value as wide as an address."""

    value: Polynomial
    low: int
    high: int


@dataclass(frozen=True, order=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...] = ()
    premises: frozenset[Premise] = field(default=frozenset(), compare=False)

    @staticmethod
    def of(terms: Iterable[tuple[Monomial, int]], premises: Iterable[Premise] = ()) -> Polynomial:
        sums: dict[Monomial, int] = {}
        for monomial, factor in terms:
            sums[monomial] = sums.get(monomial, 0) + factor
        nonzero = (term for term in sums.items() if term[1])
        return Polynomial(tuple(sorted(nonzero)), frozenset(premises))

    def __add__(self, other: Polynomial | int) -> Polynomial:
        other = constant(other) if isinstance(other, int) else other
        return Polynomial.of(self.terms + other.terms, self.premises | other.premises)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + other * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        other = constant(other) if isinstance(other, int) else other
        products = ((tuple(sorted(m + n)), a * b) for m, a in self.terms for n, b in other.terms)
        return Polynomial.of(products, self.premises | other.premises)

    @property
    def offset(self) -> int:
        return dict(self.terms).get((), 0)

    @property
    def number(self) -> int | None:
        return None if self.atoms else self.offset

    @property
    def atoms(self) -> set[int]:
        return {atom for monomial, _ in self.terms for atom in monomial}

    @property
    def is_small(self) -> bool:
        degrees = [len(monomial) for monomial, _ in self.terms]
        return len(degrees) <= _MOST_TERMS and max(degrees, default=0) <= _HIGHEST_DEGREE

    def without(self, atoms: Iterable[int]) -> Polynomial:
        """With these atoms at zero."""
        dropped = set(atoms)
        return Polynomial.of((t for t in self.terms if dropped.isdisjoint(t[0])), self.premises)

    def factor_of(self, atom: int) -> Polynomial:
        """What multiplies one power of the atom."""
        holding = ((m, m.index(atom), factor) for m, factor in self.terms if atom in m)
        return Polynomial.of(((m[:n] + m[n + 1 :], f) for m, n, f in holding), self.premises)

    def modulo(self, divisor: Polynomial) -> Polynomial:
        """What long division leaves. It differs from this one by a multiple of the divisor."""
        leading, unit = max(divisor.terms, key=lambda term: (len(term[0]), term[0]))
        rest = self
        for _ in range(_HIGHEST_DEGREE):
            quotient = (
                (tuple(sorted((Counter(m) - Counter(leading)).elements())), factor // unit)
                for m, factor in rest.terms
                if Counter(leading) <= Counter(m)
            )
            rest -= Polynomial.of(quotient) * divisor
        return rest

    def given(self, low: int, high: int) -> Polynomial:
        """The same, on the premise that it stays within these bounds."""
        return Polynomial(self.terms, self.premises | {Premise(Polynomial(self.terms), low, high)})


def constant(value: int) -> Polynomial:
    return Polynomial.of([((), value)])


def variable(atom: int) -> Polynomial:
    return Polynomial((((atom,), 1),))


def is_short(number: Value) -> Value:
    """A test of a signed number. The product of two that pass it cannot overflow."""
    half = 1 << number.type.bits // 2 - 1
    return build.compare("ult", number + half, Number(number.type, 2 * half))


class Count(NamedTuple):
    last: Value  # the number of a loop's last iteration, as wide as an address
    is_sure: Value  # whether the loop really ends there, and that number is short


@dataclass(frozen=True)
class _Counter:
    start: Value
    step: Polynomial
    following: Value
    first: Polynomial | None = None  # where that is not simply the start


class Evolution:
    def __init__(
        self,
        layout: DataLayout,
        phis: Mapping[Value, tuple[Value, Value]],
        is_invariant: Callable[[Value], bool],
    ) -> None:
        """`phis` gives each phi of the loop's header its first value and its next."""
        self.index_type = layout.index_type(ptr)
        self._layout, self._phis, self._is_invariant = layout, phis, is_invariant
        self.atoms: list[Value] = [Number(self.index_type, 0)]
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[tuple[Value, bool | None], Polynomial] = {}
        self.guesses: dict[int, int] = {}
        self.counters: dict[Value, _Counter] = {}

    def find_counters(self) -> None:
        """Call this once it is settled which values are invariant."""
        self.counters, self._known = {}, {}
        found: dict[Value, _Counter] = {}
        for phi, (start, following) in self._phis.items():
            if not phi.type.count and (phi.type is ptr or (phi.type.is_int and phi.type.bits > 1)):
                step = self.of(following) - self._atom(phi)
                # A step that holds only while the phi is small says nothing of its later values.
                parts = (step, *(premise.value for premise in step.premises))
                if step.terms and not any(map(self.changing, parts)):
                    found[phi] = _Counter(start, step, following)
        self.counters, self._known = found, {}
        self.counters, self._known = found | self._followers(), {}

    def _followers(self) -> dict[Value, _Counter]:
        """Phis that hold what a counter was, perhaps in another width, if they start in step."""
        found = {}
        for phi, (start, following) in self._phis.items():
            is_usual = (
                phi.type is ptr or 1 < phi.type.bits * phi.type.is_int <= self.index_type.bits
            )
            if phi in self.counters or phi.type.count or not is_usual:
                continue
            if step := self.step(later := self.of(following)):
                first = later.without([ITERATION]) - step
                if (gap := self.of(start) - first).terms:
                    first = Polynomial(first.terms, gap.given(0, 0).premises)
                found[phi] = _Counter(start, constant(step), following, first)
        return found

    @property
    def starts_out_of_step(self) -> bool:
        """Whether some counter only moves steadily from the second iteration on."""
        return any(
            each.first and each.first != self.of(each.start) for each in self.counters.values()
        )

    def forget(self) -> None:
        """Call this when a value has been replaced."""
        self._known = {}

    def guess(self, atom: int, value: int) -> None:
        """From now on an invariant is taken to be this number, as a premise."""
        self.guesses[atom] = value
        self.find_counters()

    def at_first(self, polynomial: Polynomial, type_: Type) -> Value:
        """A detached value for what it is in the first iteration."""
        return self.evaluate(polynomial.without([ITERATION]), type_, self.atoms.__getitem__)

    def changing(self, polynomial: Polynomial) -> list[int]:
        """The atoms, other than the iteration, that differ between iterations."""
        return [n for n in sorted(polynomial.atoms) if not self._is_invariant(self.atoms[n])]

    def step(self, polynomial: Polynomial) -> int | None:
        """What each iteration adds, if that is a constant."""
        return None if self.changing(polynomial) else polynomial.factor_of(ITERATION).number

    def last_value(self, counter: int, test: Value, *, holds: bool) -> Count | None:
        """Of an atom that counts from 0, in a loop that goes on while a test is as `holds` says."""
        bits = test.operands[0].type.bits if test.op == "icmp" and not test.type.count else 0
        if not 8 <= bits <= self.index_type.bits:
            return None
        sign, relation = test.predicate[:-2], test.predicate[-2:]
        relation = relation if holds else INVERSE[relation]
        moving, limit = map(self.of, test.operands)
        if counter not in moving.atoms:
            moving, limit, relation = limit, moving, MIRRORED[relation]
        step, sides = moving.factor_of(counter).number, (moving.without([counter]), limit)
        if not step or any(x.premises or ITERATION in x.atoms or self.changing(x) for x in sides):
            return None
        if relation != "ne" and relation[0] != ("l" if step > 0 else "g"):
            return None
        start, end = (
            self.evaluate(x, test.operands[0].type, self.atoms.__getitem__) for x in sides
        )
        last = build.freeze(trips_while(sign + relation, start, end, step))
        ends = build.compare(sign + INVERSE[relation], start + last * step, end)
        last = build.resize(last, self.index_type.bits)
        return Count(last, ends & build.compare("sge", last, 0) & is_short(last))

    def _atom(self, value: Value) -> Polynomial:
        is_extension = value.op in ("sext", "zext")
        key = (value.op, value.type, value.operands[0].resolved()) if is_extension else value
        if (atom := self._numbers.setdefault(key, len(self.atoms))) == len(self.atoms):
            self.atoms.append(value)
        if (guess := self.guesses.get(atom)) is not None:
            return Polynomial(constant(guess).terms, variable(atom).given(guess, guess).premises)
        return variable(atom)

    def of(self, value: Value, depth: int = _DEEPEST) -> Polynomial:
        """For a scalar integer no wider than an address, or a pointer."""
        value = value.resolved()
        if isinstance(value, Number):
            return constant(value.signed)
        if (key := (value, None)) not in self._known:
            found = self._looked_into(value, depth - 1) if depth else None
            is_usable = found is not None and found.is_small
            self._known[key] = self._wrapped(found) if found and is_usable else self._atom(value)
        return self._known[key]

    def _wrapped(self, polynomial: Polynomial) -> Polynomial:
        terms = ((m, Number(self.index_type, factor).signed) for m, factor in polynomial.terms)
        return Polynomial.of(terms, polynomial.premises)

    def _looked_into(self, value: Value, depth: int) -> Polynomial | None:
        if counter := self.counters.get(value):
            return (counter.first or self.of(counter.start, depth)) + counter.step * variable(
                ITERATION
            )
        operands = value.operands
        if any(each.type.count or each.type.bits > self.index_type.bits for each in operands):
            return None
        if (steps := steps_of(value, self._layout)) is not None:
            offsets = (self._extended(index, True, depth) * scale for index, scale in steps)
            return sum(offsets, self.of(operands[0], depth))
        if value.op in ("sext", "zext") and value.type.bits <= self.index_type.bits:
            return self._extended(operands[0], value.op == "sext" or "nneg" in value.flags, depth)
        if value.op == "trunc":
            return self.of(operands[0], depth)
        if value.op in ("ptrtoint", "inttoptr") and (moving := self._converted(value, depth)):
            return moving
        if not self._is_invariant(value) and (likely := self._likely(value, depth)) is not None:
            return likely
        return _arithmetic(value, lambda each: self.of(each, depth))

    def _converted(self, cast: Value, depth: int) -> Polynomial | None:
        """Only its start is converted, so an address keeps one pointer and an integer has none."""
        (source,) = cast.operands
        if {source.type, cast.type} != {ptr, self.index_type}:
            return None
        if not (step := self.step(moving := self.of(source, depth))):
            return None
        first = self.at_first(moving, source.type)
        found = self._atom(build.cast(cast.op, first, cast.type)) + variable(ITERATION) * step
        return Polynomial(found.terms, moving.premises)

    def _likely(self, value: Value, depth: int) -> Polynomial | None:
        """Looks past what would only change an index that is negative, or has grown huge."""
        greatest = limits(self.index_type.bits, signed=True)[1]
        if value.op == "freeze":
            inner = self.of(value.operands[0], depth)
            return inner if self.step(inner) else None
        if value.op == "and" and (mask := number(value.operands[1]) or 0) >= HUGE:
            inner, unit = self.of(value.operands[0], depth), mask & -mask
            is_run = mask + unit & mask == 0 and all(
                factor % unit == 0 for _, factor in inner.terms
            )
            return (
                inner.given(0, min(mask, greatest))
                if is_run and self._can_be_tested(inner)
                else None
            )
        if value.op == "ashr" and value.type.bits == 64 and number(value.operands[1]) == 32:
            # This is how LLVM writes the sign extension of a truncated value.
            shifted = self.of(value.operands[0], depth)
            inner = Polynomial.of(
                ((m, factor >> 32) for m, factor in shifted.terms), shifted.premises
            )
            is_exact = inner * (1 << 32) == shifted and self._can_be_tested(inner)
            return inner.given(*limits(32, signed=True)) if is_exact else None
        if value.op in ("lshr", "ashr") and 0 < (shift := number(value.operands[1]) or 0) < 8:
            inner = self.of(value.operands[0], depth)
            is_exact = all(factor % (1 << shift) == 0 for m, factor in inner.terms if m)
            if not (is_exact and self.step(inner) and shift < value.type.bits):
                return None
            premises = inner.given(0, limits(value.type.bits, signed=True)[1]).premises
            return Polynomial.of(((m, factor >> shift) for m, factor in inner.terms), premises)
        if value.op != "select" or (test := value.operands[0]).op != "icmp":
            return None
        tested, bound = test.operands[0], signed_number(test.operands[1])
        if test.predicate not in ("slt", "sgt") or bound is None or abs(bound) > 1 << 16:
            return None
        index = self._extended(tested, True, depth)
        if tested.type.bits > self.index_type.bits or not self._can_be_tested(index):
            return None
        # Python's a[i - 1] arrives as a choice on `i < 1`, between an index and that plus a length.
        is_less = test.predicate == "slt"
        usual, unusual = (
            self.of(value.operands[n], depth) for n in ((2, 1) if is_less else (1, 2))
        )
        length = unusual - usual
        if length.number is not None or self.step(length) != 0:
            return None
        premises = index.given(bound + (not is_less), greatest).premises
        return Polynomial(usual.terms, usual.premises | premises)

    def _can_be_tested(self, polynomial: Polynomial) -> bool:
        """Whether it moves one way, so that its ends bound it. A phi must prove to be a cursor."""
        is_linear = all(m.count(ITERATION) < 2 for m, _ in polynomial.terms)
        if changing := self.changing(polynomial):
            is_phi = len(changing) == 1 and self.atoms[changing[0]] in self._phis
            return is_phi and ITERATION not in polynomial.atoms
        return is_linear

    def _extended(self, value: Value, signed: bool, depth: int) -> Polynomial:
        """The value, extended to the width of an address."""
        value = value.resolved()
        if value.type.bits >= self.index_type.bits:
            return self.of(value, depth)
        if isinstance(value, Number):
            return constant(value.signed if signed else value.value)
        if (key := (value, signed)) not in self._known:
            found = self._without_wrapping(value, signed, depth - 1) if depth else None
            if found is None and not self._is_invariant(value) and value.type.bits >= 32:
                narrow = self.of(value, depth)
                if self._can_be_tested(narrow):
                    found = narrow.given(*limits(value.type.bits, signed=signed))
            if found is None or not found.is_small:
                is_same = signed or signed_range(value)[0] >= 0
                found = self._atom(value if is_same else build.resize(value, self.index_type.bits))
            self._known[key] = found
        return self._known[key]

    def _without_wrapping(self, value: Value, signed: bool, depth: int) -> Polynomial | None:
        flag = "nsw" if signed else "nuw"
        if counter := self.counters.get(value):
            following, step = counter.following, counter.step.number
            is_direct = following.op == "add" and value in following.operands
            if is_direct and flag in following.flags and step and (signed or step > 0):
                return self._extended(counter.start, signed, depth) + variable(ITERATION) * step
        elif value.op == "zext" or (value.op == "sext" and signed):
            return self._extended(value.operands[0], value.op == "sext", depth)
        elif value.op == "trunc" and flag in value.flags:
            if value.operands[0].type.bits <= self.index_type.bits:
                return self._extended(value.operands[0], signed, depth)
        elif flag in value.flags or "disjoint" in value.flags:
            return _arithmetic(value, lambda each: self._extended(each, signed, depth))
        return None

    def evaluate(
        self, polynomial: Polynomial, type_: Type, value_of: Callable[[int], Value]
    ) -> Value:
        """Builds the polynomial in this type, with the atoms as `value_of` gives them."""
        integer = self.index_type if type_.is_pointer else type_
        base, total = None, None

        def factor(atom: int) -> Value:
            value = value_of(atom)
            if value.type.is_pointer:
                value = build.cast("ptrtoint", value, self.index_type)
            return build.resize(value, integer.bits, signed=True)

        for monomial, scale in reversed(polynomial.terms):
            is_base = type_.is_pointer and scale == 1 and len(monomial) == 1
            if is_base and value_of(monomial[0]).type.is_pointer:
                base = value_of(monomial[0])
                continue
            factors = [*map(factor, monomial), *[Number(integer, scale)] * (scale != 1)]
            term = reduce(Value.__mul__, factors) if factors else Number(integer, 1)
            total = total + term if total else term
        if not type_.is_pointer:
            return total or Number(integer, 0)
        assert base
        return build.offset(base, total) if total else base


def _arithmetic(value: Value, of: Callable[[Value], Polynomial]) -> Polynomial | None:
    if value.op == "add" or (value.op == "or" and "disjoint" in value.flags):
        return of(value.operands[0]) + of(value.operands[1])
    if value.op == "sub":
        return of(value.operands[0]) - of(value.operands[1])
    if value.op == "mul":
        return of(value.operands[0]) * of(value.operands[1])
    amount = number(value.operands[1]) if value.op == "shl" else None
    if amount is not None and amount < value.type.bits:
        return of(value.operands[0]) * (1 << amount)
    if value.op == "xor" and signed_number(value.operands[1]) == -1:
        return constant(-1) - of(value.operands[0])
    return None
