"""Arithmetic on integers that never wrap, in which meanings and idioms are written.

A variable stands for one lane, read as signed or as unsigned. `BITS` is the width of that lane.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import cache

Bounds = tuple[int, int]  # the least and the greatest value


def limits(bits: int, *, signed: bool) -> Bounds:
    """The smallest and largest integers of a width."""
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def _operator(op: str) -> Callable[[Formula, Formula | int], Formula]:
    return lambda x, y: apply(op, x, y)


class Formula:
    """An operator of `EVALUATE`, with its operands."""

    def __init__(self, op: str, *operands: Formula) -> None:
        self.op, self.operands = op, operands

    __add__, __sub__, __mul__ = _operator("+"), _operator("-"), _operator("*")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")  # `>>` rounds down
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lt__ = _operator("<")

    def __abs__(self) -> Formula:
        return Formula("abs", self)

    def __repr__(self) -> str:
        if self.op[0].isalpha():
            return f"{self.op}({', '.join(map(repr, self.operands))})"
        return f"({self.operands[0]} {self.op} {self.operands[1]})"

    def parts(self) -> Iterator[Formula]:
        """This formula and all those inside it."""
        yield self
        for operand in self.operands:
            yield from operand.parts()

    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(part for part in self.parts() if isinstance(part, Variable)))


class Variable(Formula):
    def __init__(self, name: str, *, signed: bool) -> None:
        super().__init__("variable")
        self.name, self.signed = name, signed

    def __repr__(self) -> str:
        return self.name


class Literal(Formula):
    def __init__(self, value: int) -> None:
        super().__init__("literal")
        self.value = value

    def __repr__(self) -> str:
        return str(self.value)


BITS = Formula("bits")
X, Y = Variable("x", signed=False), Variable("y", signed=False)
S, T = Variable("s", signed=True), Variable("t", signed=True)


def apply(op: str, *operands: Formula | int) -> Formula:
    return Formula(op, *(Literal(each) if isinstance(each, int) else each for each in operands))


minimum, maximum = _operator("min"), _operator("max")


def choose(condition: Formula, chosen: Formula | int, otherwise: Formula | int) -> Formula:
    return apply("choose", condition, chosen, otherwise)


def power_of_two(exponent: Formula) -> Formula:
    return apply("<<", 1, exponent)


def saturate(x: Formula, *, signed: bool) -> Formula:
    """`x`, limited to what a lane can hold."""
    end = power_of_two(BITS - 1 if signed else BITS)
    return apply("clamp", x, end * -1 if signed else 0, end - 1)


EVALUATE: Mapping[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "abs": abs,
    "min": min,
    "max": max,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "choose": lambda condition, chosen, otherwise: chosen if condition else otherwise,
}


@cache
def at_width(formula: Formula, bits: int) -> Formula:
    """The formula for one lane width, with its constant parts worked out."""
    if formula is BITS:
        return Literal(bits)
    if not formula.operands:
        return formula
    operands = [at_width(each, bits) for each in formula.operands]
    values = [each.value for each in operands if isinstance(each, Literal)]
    if len(values) == len(operands):
        return Literal(EVALUATE[formula.op](*values))
    return Formula(formula.op, *operands)


def bounds_of(formula: Formula, variables: Mapping[Variable, Bounds]) -> Bounds:
    """Interval arithmetic, on a formula for one width."""
    if isinstance(formula, Variable):
        return variables[formula]
    if isinstance(formula, Literal):
        return formula.value, formula.value
    return combined_bounds(formula.op, *(bounds_of(each, variables) for each in formula.operands))


def combined_bounds(op: str, x: Bounds, y: Bounds = (0, 0), z: Bounds = (0, 0)) -> Bounds:
    """The bounds of an operator's result, from those of its operands."""
    if op == "abs":
        return max(0, x[0], -x[1]), max(-x[0], x[1])
    if op == "<":
        return int(x[1] < y[0]), int(x[0] < y[1])
    if op == "choose":
        return min(y[0], z[0]), max(y[1], z[1])
    if op == "clamp":
        return combined_bounds("min", combined_bounds("max", x, y), z)
    if op in ("&", "|", "^"):
        return _bitwise_bounds(op, x, y)
    # The others are monotonic in each operand, so their extremes lie at the corners.
    combine = EVALUATE[op]
    corners = combine(x[0], y[0]), combine(x[0], y[1]), combine(x[1], y[0]), combine(x[1], y[1])
    return min(corners), max(corners)


def _bitwise_bounds(op: str, x: Bounds, y: Bounds) -> Bounds:
    """A result needs no more bits than the longer operand, and `&` cannot exceed a natural one."""
    if op == "&" and (x[0] >= 0 or y[0] >= 0):
        return 0, min(high for low, high in (x, y) if low >= 0)
    filled = (1 << max(x[1], y[1], ~x[0], ~y[0]).bit_length()) - 1
    if x[0] < 0 or y[0] < 0:
        return ~filled, filled
    return max(x[0], y[0]) if op == "|" else 0, min(filled, x[1] + y[1])
