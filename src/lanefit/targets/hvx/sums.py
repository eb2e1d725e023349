"""Sums and products on pieces. A whole tree of them is selected at its root.

The widening instructions multiply and add narrow registers into a pair, whose halves are the even
and odd lanes. The trees of the two halves make the same instructions, which then become one.

    3 * even(a) + 10 * even(b) + 3 * even(c)   =   lo(vmpy_acc(vmpa(b:a, 10:3), c, 3))
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import takewhile

from lanefit.analysis.memory import address_of
from lanefit.analysis.ranges import fits_in, limits
from lanefit.ir import build, traits
from lanefit.ir.constants import number, signed_number
from lanefit.ir.types import integer, is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.targets.hvx.unit import LETTERS, PieceRules, Unit, half_of, repeated, splatted
from lanefit.targets.hvx.widths import merged

RULES = PieceRules()
_SUMS = ("add", "sub")

# By the narrow width, then by the signs of the lanes and of the other factor.
_BY_TWO_BYTES = {
    (8, "us"): "vmpabus",
    (8, "uu"): "vmpabuu",
    (16, "ss"): "vmpahb",
    (16, "us"): "vmpauhb",
}
_BY_A_SCALAR = {
    (8, "us"): "vmpybus",
    (8, "uu"): "vmpyub",
    (16, "ss"): "vmpyh",
    (16, "uu"): "vmpyuh",
}
_BY_A_VECTOR = {
    (8, "uu"): "vmpyubv",
    (8, "us"): "vmpybusv",
    (8, "ss"): "vmpybv",
    (16, "uu"): "vmpyuhv",
    (16, "su"): "vmpyhus",
    (16, "ss"): "vmpyhv",
}
_SLIDING = {  # by the number of taps; a third one has the weight 1
    (8, "u", 2): "vdmpybus_dv",
    (8, "u", 3): "vtmpybus",
    (8, "s", 3): "vtmpyb",
    (16, "s", 2): "vdmpyhb_dv",
    (16, "s", 3): "vtmpyhb",
}
_PLAIN = {(8, "u"): "ubh", (16, "s"): "hw", (16, "u"): "uhw"}  # after `vadd` or `vsub`


@dataclass(frozen=True, eq=False)
class _Term:
    """`weight * x`, or `weight * x * y`, of registers."""

    weight: int
    x: Value
    y: Value | None = None


@dataclass(frozen=True)
class _Narrow:
    register: Value
    sign: str
    side: int | None  # None where both halves are the same


_Tap = tuple[_Narrow, _Term]


def _window_of(register: Value, unit: Unit) -> tuple[Hashable, int]:
    """The row of bytes that a register is cut from, and where it starts in that row."""
    if register.predicate == "valignbi":
        high, low, start = register.operands
        return (low, high), number(start) or 0
    load, block = (
        register.operands[0] if register.op == "ptrtoint" else register,
        unit.context.block,
    )
    if not (isinstance(load, Instruction) and load.op == "load" and load.block is block):
        return register, 0
    address = address_of(load.operands[0], unit.context.data_layout)
    since = takewhile(lambda inst: inst is not load, reversed(block.instructions))
    return (address.base, address.terms, sum(map(traits.may_write, since))), address.offset


def _is_scaling(x: Value) -> bool:
    return x.op == "mul" or (x.op == "shl" and isinstance(x.operands[1], Number))


@RULES.selects(*_SUMS, "mul", "shl")
def sum_of_products(inst: Instruction, unit: Unit) -> Value | None:
    bits = inst.type.bits
    if bits not in LETTERS or not (inst.op in _SUMS or _is_scaling(inst)):
        return None
    if bits == 8:
        return _on_bytes(inst, unit)
    terms = _terms(inst, unit)
    total, terms = _Widening(unit, bits // 2).take(terms)
    return unit.piece(_same_width(unit, bits, total, terms), inst.type)


def _on_bytes(inst: Instruction, unit: Unit) -> Value | None:
    x, y = inst.operands
    if inst.op in _SUMS:
        sign = 1 if inst.op == "add" else -1
        return unit.piece(
            _plus(unit, 8, unit.register(x), _Term(sign, unit.register(y))), inst.type
        )
    if inst.op == "shl":
        return None
    factor = number(y) or 0
    if is_power_of_two(factor):
        return x << factor.bit_length() - 1
    if factor == 3:
        return x + x + x
    products = unit.pair("vmpyubv", unit.register(x), unit.register(y))
    return unit.piece(merged(unit, unit.half(products, 0), unit.half(products, 1), 8), inst.type)


def _terms(root: Instruction, unit: Unit) -> list[_Term]:
    """The operations under the root that are still generic were left for it."""
    terms, stack = [], list[tuple[Value, int]]([(root, 1)])
    while stack:
        x, sign = stack.pop()
        if x.op in _SUMS:
            stack += [(x.operands[1], -sign if x.op == "sub" else sign), (x.operands[0], sign)]
        elif isinstance(x, Number):
            terms += [_Term(1, unit.splat(sign * x.value, x.type.bits))] if x.value else []
        elif not _is_scaling(x):
            terms.append(_Term(sign, unit.register(x)))
        elif (factor := signed_number(x.operands[1])) is None:
            terms.append(_Term(sign, *map(unit.register, x.operands)))
        else:
            weight = factor if x.op == "mul" else 1 << factor % x.type.bits
            terms.append(_Term(sign * weight, unit.register(x.operands[0])))
    return terms


def _within(weight: int, bits: int, sign: str) -> bool:
    low, high = limits(bits, signed=sign == "s")
    return low <= weight <= high


class _Widening:
    """Chains the terms that are made of narrow lanes into one pair."""

    def __init__(self, unit: Unit, bits: int) -> None:
        self._unit, self._bits = unit, bits
        self._pair: Value | None = None
        self._side: int | None = None

    def take(self, terms: list[_Term]) -> tuple[Value | None, list[_Term]]:
        """The sum of the terms that suit, and the others."""
        others, weighted, products = [], [], []
        for term in terms:
            x, y = self._narrow(term.x), term.y and self._narrow(term.y)
            if x and not term.y and x.side is not None:
                weighted.append((x, term))
            elif x and y and term.weight == 1 and self._side is not None:
                products.append((x, y))
            else:
                others.append(term)
        if weighted or products:
            others = self._start_from(others)
        for x, y in products:
            self._by_a_vector(x, y)
        weighted = self._slide(weighted)
        while weighted:
            x, term = weighted.pop(0)
            partners = (
                each
                for each in weighted
                if each[0].sign == x.sign and self._two(x, term.weight, each[0], each[1].weight)
            )
            if partner := next(partners, None):
                weighted.remove(partner)
            elif not self._one(x, term.weight):
                others.append(term)
        return self._pair and self._unit.half(self._pair, self._side or 0), others

    def _narrow(self, register: Value) -> _Narrow | None:
        letter = LETTERS[self._bits]
        pair, side = half_of(register) or (register, 0)
        if pair.predicate in (f"vz{letter}", f"vs{letter}") and self._side in (None, side):
            self._side = side
            return _Narrow(pair.operands[0], "s" if pair.predicate[1] == "s" else "u", side)
        if scalar := splatted(register, 2 * self._bits):
            for sign in "us":
                if fits_in(build.resize(scalar, 2 * self._bits), self._bits, signed=sign == "s"):
                    return _Narrow(self._unit.splat(scalar, self._bits), sign, None)
        return None

    def _slide(self, taps: list[_Tap]) -> list[_Tap]:
        """Of three neighbouring windows, the middle one holds only lanes that the others have."""
        step, rows = self._bits // 8, dict[tuple[Hashable, str], dict[int, _Tap]]()
        for tap in taps if len(taps) > 2 else ():
            key, start = _window_of(tap[0].register, self._unit)
            rows.setdefault((key, tap[0].sign), {})[start] = tap
        for (key, sign), row in rows.items():  # a row cut from two registers starts with the first
            firsts = (tap for tap in taps if isinstance(key, tuple) and tap[0].register is key[0])
            if first := next((tap for tap in firsts if tap[0].sign == sign), None):
                row[0] = first
            for start in sorted(row):
                near = (row.get(start + n * step) for n in range(3))
                three = [tap for tap in near if tap and tap in taps]
                weights = [term.weight for _, term in three]
                if len(three) < 3 or not all(_within(each, 8, "s") for each in weights[:2]):
                    continue
                count = 3 if weights[2] == 1 else 2
                if name := _SLIDING.get((self._bits, three[0][0].sign, count)):
                    both = self._unit.pair("vcombine", three[2][0].register, three[0][0].register)
                    self._add(name, both, repeated(weights[0] & 255 | weights[1] << 8, 16))
                    taps = [tap for tap in taps if tap not in three[:count]]
        return taps

    def _start_from(self, terms: list[_Term]) -> list[_Term]:
        """A term that is the same half of another pair can be accumulated onto."""
        for term in terms:
            pair, side = half_of(term.x) or (None, None)
            if pair and side == self._side and term.weight == 1 and not term.y:
                self._pair = pair
                return [each for each in terms if each is not term]
        return terms

    def _add(self, name: str, *operands: Value | int) -> bool:
        if self._pair:
            name, operands = f"{name}_acc", (self._pair, *operands)
        self._pair = self._unit.pair(name, *operands)
        return True

    def _by_a_vector(self, x: _Narrow, y: _Narrow) -> bool:
        if (self._bits, x.sign + y.sign) not in _BY_A_VECTOR:
            x, y = y, x
        return self._add(_BY_A_VECTOR[self._bits, x.sign + y.sign], x.register, y.register)

    def _two(self, x: _Narrow, weight: int, y: _Narrow, other: int) -> bool:
        plain = _PLAIN.get((self._bits, x.sign))
        if plain and weight == other == 1:
            return self._add(f"vadd{plain}", x.register, y.register)
        if plain and {weight, other} == {1, -1} and not self._pair:
            added, subtracted = (x, y) if weight > 0 else (y, x)
            return self._add(f"vsub{plain}", added.register, subtracted.register)
        for sign in "su":
            name = _BY_TWO_BYTES.get((self._bits, x.sign + sign))
            if name and _within(weight, 8, sign) and _within(other, 8, sign):
                both = self._unit.pair("vcombine", y.register, x.register)
                return self._add(name, both, repeated(weight & 255 | other << 8, 16))
        return False

    def _one(self, x: _Narrow, weight: int) -> bool:
        if abs(weight) == 1 and not self._pair:
            return False
        signs = [sign for sign in "su" if _within(weight, self._bits, sign)]
        for sign in signs:
            if name := _BY_A_SCALAR.get((self._bits, x.sign + sign)):
                return self._add(name, x.register, repeated(weight, self._bits))
        factor = self._unit.splat(weight, self._bits)
        return bool(signs) and self._by_a_vector(x, _Narrow(factor, signs[0], None))


def _same_width(unit: Unit, bits: int, total: Value | None, terms: list[_Term]) -> Value:
    """Plain terms are added as a tree, products onto them, and last what a loop carries."""

    def is_carried(term: _Term) -> bool:
        source = term.x.operands[0] if term.x.op == "hvx.register" else term.x
        return source.op == "phi"

    plain = [
        t for t in terms if t.weight == 1 and not (t.y or is_carried(t) or _gated(unit, t.x, bits))
    ]
    addends = [*([total] if total else []), *(term.x for term in plain)]
    if addends:
        total = build.tree(lambda x, y: unit.vector(f"vadd{LETTERS[bits]}", x, y), addends)
    rest = [term for term in terms if term not in plain]
    if not total and len(rest) <= 2:  # nothing else to begin with
        rest.sort(key=lambda term: not (is_carried(term) and term.weight == 1 and not term.y))
    else:
        rest.sort(key=lambda term: (is_carried(term), term.weight < 0))
    for term in rest:
        total = _plus(unit, bits, total, term)
    return total or unit.vector("vd0")


def _gated(unit: Unit, x: Value, bits: int) -> tuple[Value, str, Value] | None:
    """A value that is zero outside a predicate: the predicate, `q` or `nq`, and the value."""
    if x.predicate in ("vandvqv", "vandvnqv") and x.indices == (bits,):
        return x.operands[0], x.predicate[len("vandv") : -1], x.operands[1]
    return None


def _plus(unit: Unit, bits: int, total: Value | None, term: _Term) -> Value:
    letter, x, weight = LETTERS[bits], term.x, Number(integer(bits), term.weight).signed
    if term.y and (weight < 0 or not total or bits == 32):
        x = _product(unit, bits, x, term.y)
    elif term.y and total:
        return unit.vector("vmpyih_acc", total, x, term.y)
    if abs(weight) == 1:
        name = f"v{'add' if weight > 0 else 'sub'}{letter}"
        if total and (gated := _gated(unit, x, bits)):
            return unit.vector(name + gated[1], gated[0], total, gated[2])
        return x if weight > 0 and not total else unit.vector(name, total or unit.vector("vd0"), x)
    if is_power_of_two(weight % (1 << bits)):
        name, factor = f"vasl{letter}", (weight % (1 << bits)).bit_length() - 1
    elif _within(weight, 8, "s") or (bits == 32 and _within(weight, 8, "u")):
        name, factor = f"vmpyi{letter}{'ub' if weight > 127 else 'b'}", repeated(weight, 8)
    elif bits == 32 and _within(weight, 16, "s"):
        name, factor = "vmpyiwh", repeated(weight, 16)
    else:
        return _plus(unit, bits, total, _Term(1, x, unit.splat(weight, bits)))
    return unit.vector(f"{name}_acc", total, x, factor) if total else unit.vector(name, x, factor)


def _product(unit: Unit, bits: int, x: Value, y: Value) -> Value:
    """x * y is x * low(y), plus low(x) * high(y) shifted up."""
    if bits == 16:
        return unit.vector("vmpyih", x, y)
    return unit.vector("vmpyiewuh_acc", unit.vector("vmpyieoh", x, y), x, y)
