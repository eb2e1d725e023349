"""Guesses that a loop's coefficients are as small as those of fixed-point code usually are.

A gain that arrives as an `int` would keep every product in wide lanes. Each guess is tested ahead
of the steps, by arithmetic on intervals, and LLVM's version of the loop runs if one is wrong.
"""

from __future__ import annotations

from itertools import permutations

from lanefit.analysis.ranges import fits_in, limits, signed_range
from lanefit.ir import build, opcodes
from lanefit.ir.constants import number, signed_number
from lanefit.ir.types import i64
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.passes.widen.body import Body

Interval = tuple[Value, Value]  # invariants of 64 bits
_SHORT = 16


def guess_ranges(body: Body) -> bool:
    """Returns whether anything was guessed."""
    return _Guesser(body).run()


def has_coefficients(body: Body) -> bool:
    """Whether narrow lanes are multiplied by an unknown number, where a guess gains the most."""
    products = (each for each in body.data() if each.op == "mul" and not each.type.count)
    return any(
        body.is_invariant(x) and not isinstance(x, Constant) and _narrowest(y) < each.type.bits
        for each in products
        for x, y in permutations(each.operands)
    )


def _narrowest(value: Value) -> int:
    """The lanes that hold a value, as signed or unsigned."""
    widths = (
        b for b in (8, 16, 32) if fits_in(value, b, signed=True) or fits_in(value, b, signed=False)
    )
    return min(next(widths, 64), value.type.bits)


class _Guesser:
    def __init__(self, body: Body) -> None:
        self._body, self._guessed = body, False
        self._data = [each for each in body.data() if each.type.is_int and not each.type.count]
        self._users: dict[Value, list[Value]] = {}
        for inst in (*body.data(), *body.carried):
            for operand in body.inputs(inst):
                self._users.setdefault(operand, []).append(inst)
        for root in body.tests:
            self._users.setdefault(root, []).append(root)
        self._intervals: dict[Value, Interval] = {}  # of what depends on a coefficient
        self._within: dict[Value, list[Value]] = {}  # terms whose intervals lie in their sum's
        self._may_be_zero: set[Value] = set()
        self._fits: dict[Value, Value] = {}  # the test that each of those is short
        self._coefficients: dict[tuple[Value, int, bool], Value] = {}

    def run(self) -> bool:
        for inst in self._data:
            if inst in self._body.carried or inst in self._body.remainders or inst.op == "load":
                continue
            # The ranges are found anew, now that the operands may be narrower.
            inst.operands, inst.bounds = [each.resolved() for each in inst.operands], None
            if inst.type.bits >= 2 * _SHORT and len(inst.operands) == 2:
                self._narrow_coefficient(inst)
                self._narrow_result(inst)
        self._body.requirements += self._fits.values()
        return self._guessed

    def _is_unknown(self, value: Value) -> bool:
        return self._body.is_invariant(value) and not isinstance(value, Constant)

    def _require(self, test: Value) -> None:
        self._body.requirements.append(test)
        self._guessed = True

    def _narrow_coefficient(self, inst: Instruction) -> None:
        x, y = inst.operands
        position = int(self._is_unknown(y))
        coefficient, lanes = (y, x) if position else (x, y)
        if not self._is_unknown(coefficient) or (bits := _narrowest(lanes)) >= inst.type.bits:
            return
        if inst.op == coefficient.op == "mul" and isinstance(coefficient.operands[1], Number):
            # LLVM moves a constant factor out of the loop, where it only makes a large number.
            scaled = lanes * coefficient.operands[1]
            if fits_in(scaled, _SHORT, signed=False):
                coefficient, lanes, bits = coefficient.operands[0], scaled, _SHORT
                inst.operands, inst.flags, position = [lanes, coefficient], (), 1
        if inst.op in opcodes.SHIFTS:
            longest = max(bits, _SHORT) - 1
            is_cut = all(each.op == "trunc" for each in self._users.get(inst, ()))
            may_be_long = position and not fits_in(y, longest.bit_length(), signed=False)
            if may_be_long and (inst.op != "shl" or is_cut):
                self._require(build.compare("ule", y, longest))
                inst.operands[1] = y & longest
            return
        if (
            inst.op not in ("mul", "add", "sub", "icmp", *opcodes.DIVISIONS)
            and "llvm.s" not in inst.op
        ):
            return
        is_product = inst.op == "mul"
        bits = max(bits, _SHORT) if is_product else inst.type.bits // 2
        users = self._users.get(inst, ())
        # A high product needs both factors unsigned, and the shift after it says so.
        is_high = any(
            each.op == "lshr" and (number(each.operands[1]) or 0) >= bits for each in users
        )
        signed = not (is_product and is_high and signed_range(lanes)[0] >= 0)
        if (is_product or inst.type.bits == 64) and not fits_in(coefficient, bits, signed=signed):
            key = coefficient, bits, signed
            if key not in self._coefficients:
                narrow = build.resize(
                    build.resize(coefficient, bits), inst.type.bits, signed=signed
                )
                self._require(build.compare("eq", narrow, coefficient))
                self._coefficients[key] = narrow
            inst.operands[position] = self._coefficients[key]

    def _interval(self, value: Value) -> Interval:
        if value in self._intervals:
            return self._intervals[value]
        if self._body.is_invariant(value):
            wide = build.resize(value, 64, signed=True)
            return wide, wide
        low, high = signed_range(value)
        return Number(i64, low), Number(i64, high)

    def _narrow_result(self, inst: Instruction) -> None:
        """A sum of products of bytes is likely to fit in 16 bits, if the coefficients decide it."""
        x, y = inst.operands
        if not any(each in self._intervals or self._is_unknown(each) for each in (x, y)):
            return
        are_short = all(fits_in(each, _SHORT, signed=True) for each in (x, y))
        (x_low, x_high), (y_low, y_high) = self._interval(x), self._interval(y)
        shift = number(y) if inst.op in ("lshr", "ashr") and x in self._intervals else None
        least = signed_range(x)[0]
        is_exact = least >= 0 or (
            inst.op == "ashr" and least > limits(inst.type.bits, signed=True)[0]
        )
        if shift is not None and shift < inst.type.bits and is_exact:
            self._intervals[inst] = build.ashr(x_low, shift), build.ashr(x_high, shift)
        elif inst.op == "lshr" and shift == _SHORT and x.op == "mul":  # its top bit may be set
            if all(fits_in(each, _SHORT, signed=False) for each in x.operands):
                self._intervals[inst] = build.ashr(x_low, shift), build.ashr(x_high, shift)
        elif inst.op == "mul" and self._is_unknown(x) != self._is_unknown(y):
            if max(_narrowest(x), _narrowest(y)) <= _SHORT:
                ends = x_low * y_low, x_high * y_high
                self._intervals[inst] = build.smin(*ends), build.smax(*ends)
                self._may_be_zero.update([inst] * any(map(self._has_zero, (x, y))))
        elif inst.op in ("add", "sub") and all(map(self._may_be_short, (x, y))):
            self._within[inst] = [x] * self._has_zero(y) + [y] * (
                self._has_zero(x) and inst.op == "add"
            )
            self._may_be_zero.update([inst] * all(map(self._has_zero, (x, y))))
            if not are_short:
                inst.operands = [self._shortened(x), self._shortened(y)]
            if self._is_clamped(inst):
                x, y = (build.resize(each, _SHORT) for each in inst.operands)
                saturated = x.combine(f"llvm.s{inst.op}.sat", y)
                inst.replacement = build.resize(saturated, inst.type.bits, signed=True)
                self._guessed = True
            elif inst.op == "add":
                self._intervals[inst] = x_low + y_low, x_high + y_high
            else:
                self._intervals[inst] = x_low - y_high, x_high - y_low

    def _has_zero(self, value: Value) -> bool:
        """Whether its interval has, whatever the coefficients are."""
        if value in self._intervals or self._is_unknown(value):
            return value in self._may_be_zero
        low, high = signed_range(value)
        return low <= 0 <= high

    def _may_be_short(self, value: Value) -> bool:
        """A product of two words is not, but one that has a byte among its factors may be."""
        if fits_in(value, _SHORT, signed=True):
            return True
        if value.op == "mul":
            return value in self._intervals and max(map(_narrowest, value.operands)) <= 8
        return value in self._intervals

    def _shortened(self, value: Value) -> Value:
        if fits_in(value, _SHORT, signed=True):
            return value
        if (key := (value, _SHORT, True)) not in self._coefficients:
            (low, high), (least, greatest) = self._intervals[value], limits(_SHORT, signed=True)
            fits = build.compare("sge", low, least) & build.compare("sle", high, greatest)
            self._fits[value], self._guessed = fits, True
            for part in self._within.get(value, ()):
                self._fits.pop(part, None)
            self._coefficients[key] = build.resize(
                build.resize(value, _SHORT), value.type.bits, signed=True
            )
        return self._coefficients[key]

    def _is_clamped(self, total: Instruction) -> bool:
        """Whether a sum is only shifted and then clamped, to less than where it saturates."""
        value: Value = total
        low, high = limits(_SHORT, signed=True)
        has_floor = has_ceiling = False
        while not (has_floor and has_ceiling) and len(users := self._users.get(value, [])) == 1:
            value = users[0]
            bound = signed_number(value.operands[-1]) if value.operands else None
            if bound is None or value in self._body.carried:
                return False
            if value.op == "ashr" and not (has_floor or has_ceiling) and 0 <= bound < _SHORT:
                low, high = low >> bound, high >> bound
            elif value.op == "llvm.smax" and low <= bound:
                has_floor, low = True, bound
            elif (
                value.op == "llvm.smin" or (value.op == "llvm.umin" and low >= 0 and bound >= 0)
            ) and bound <= high:
                has_ceiling = True
            else:
                return False
        return has_floor and has_ceiling
