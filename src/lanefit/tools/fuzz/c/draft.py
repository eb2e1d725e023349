"""A C function being written, and scalar expressions that are defined for all inputs."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

Choice = TypeVar("Choice")
INTEGERS = ("u8", "u8", "u8", "s8", "u16", "s16", "s16", "u32", "s32", "u64", "s64")
FLOATS = ("float", "double")
TYPES = """\
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef signed char s8; typedef short s16; typedef int s32;
typedef unsigned long long u64; typedef long long s64;
"""
_INT_BITS = 31


@dataclass(frozen=True)
class Expression:
    text: str
    bits: int = 0  # an `int` whose magnitude is at most 2**bits; 0 for any other integer
    is_long: bool = False

    def __str__(self) -> str:
        return self.text


def of_type(text: str, type_: str) -> Expression:
    bits = int(type_[1:])
    return Expression(text, bits * (bits < 32), bits == 64)


class Draft:
    """The function is `u64 f(O *o, const A *a, const B *b, int n, int k)`, with `n` up to 300 and
    `k` from 1 to 4. What it computes goes to `o`, or into its result `r`.
    """

    def __init__(self, seed: int) -> None:
        self.name, self.rng = f"seed{seed}", random.Random(seed)
        self.has_floats = self.chance(0.15)
        types = FLOATS if self.has_floats else INTEGERS
        first = self.one_of(*types)
        self.types = {name: first if self.chance(0.6) else self.one_of(*types) for name in "oab"}
        self.is_restricted = self.chance(0.5)
        self.helpers: list[str] = []
        self._serial = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *choices: Choice) -> Choice:
        return self.rng.choice(choices)

    def fresh(self, stem: str) -> str:
        self._serial += 1
        return f"{self.name}_{stem}{self._serial}"

    def element(self, array: str, index: str) -> Expression:
        """As an integer. The floats in the arrays are small."""
        if self.has_floats:
            return Expression(f"(int)({array}[{index}] * {self.one_of(1, 3)})", 12)
        return of_type(f"{array}[{index}]", self.types[array])

    def constant(self) -> Expression:
        value = self.one_of(1, 2, 3, 7, 8, 77, 127, 128, 255, 256, self.rng.randrange(1, 1 << 15))
        return Expression(str(value), value.bit_length())

    def integer(self, leaves: Sequence[Expression], depth: int = 3) -> Expression:
        if not depth or self.chance(0.15):
            return self.one_of(*leaves)
        x = self.integer(leaves, depth - 1)
        y = self.constant() if self.chance(0.35) else self.integer(leaves, depth - 1)
        widest, is_long = x.bits and y.bits and max(x.bits, y.bits), x.is_long or y.is_long
        shift = self.one_of(1, 1, 2, 4, 7, 8, 15)
        match self.one_of(
            *"+++--**^&|/%", ">>", ">>", "<<", "?", "?", "abs", "clamp", "cast", "[]"
        ):
            case "+" | "-" as op:
                return _arithmetic(x, op, y, widest and widest + 1)
            case "*":
                return _arithmetic(x, "*", y, widest and x.bits + y.bits)
            case "^" | "&" | "|" as op:
                bits = widest and widest + 1
                return Expression(f"({x} {op} {y})", bits * (bits < _INT_BITS), is_long)
            case "/" | "%" as op:
                divisor = self.one_of(str(self.constant()), f"((int)({y} & 255) + 1)", "k")
                return Expression(f"({x} {op} {divisor})", x.bits, x.is_long)
            case ">>":
                amount = self.one_of(str(shift), str(shift), f"({y} & 7)", "k")
                return Expression(f"({x} >> {amount})", x.bits, x.is_long)
            case "<<":
                return _arithmetic(x, "*", Expression(str(1 << shift)), x.bits and x.bits + shift)
            case "?":
                test = f"{x} {self.one_of('<', '>')} {y}" if self.chance(0.6) else self.test(leaves)
                return Expression(f"({test} ? {x} : {y})", widest, is_long)
            case "abs" if x.bits:
                return Expression(f"__builtin_abs({x})", x.bits)
            case "clamp" if x.bits:
                low, high = self.one_of((0, 255), (-128, 127), (-32768, 32767), (16, 235))
                return Expression(f"clamp({x}, {low}, {high})", 15)
            case "[]":
                return Expression(f"table[{x} & {self.one_of(3, 15, 63, 255)}]", 8)
        type_ = self.one_of(*INTEGERS)
        return of_type(f"({type_}){x}", type_)

    def test(self, leaves: Sequence[Expression]) -> str:
        x, y = self.integer(leaves, 1), self.one_of(self.constant(), *leaves)
        return self.one_of(f"{x} < {y}", f"{x} >= {y}", f"({x} & 3) == 1", f"({x} & 63) != 5")

    def real(self, leaves: Sequence[str], depth: int = 2) -> str:
        """Finite, so that no NaN has bits that differ between machines."""
        if not depth:
            return self.one_of(*leaves, *leaves, "0.375f", "-3.0f")
        x, y = self.real(leaves, depth - 1), self.real(leaves, depth - 1)
        return self.one_of(
            *(f"({x} {op} {y})" for op in "+-*"),
            f"({x} / ({y} * {y} + 1))",
            f"({x} < {y} ? {x} : {y})",
            f"__builtin_fabsf({x})",
        )


def _arithmetic(x: Expression, op: str, y: Expression, bits: int) -> Expression:
    """In `int` where that cannot overflow, and else unsigned."""
    if 0 < bits < _INT_BITS:
        return Expression(f"({x} {op} {y})", bits)
    is_long = x.is_long or y.is_long
    unsigned = "u64" if is_long else "u32"
    return Expression(f"(({unsigned}){x} {op} ({unsigned}){y})", 0, is_long)
