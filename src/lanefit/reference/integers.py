"""Integer instructions and intrinsics."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lanefit.ir.types import Type, i1
from lanefit.reference.faults import UndefinedBehaviour
from lanefit.reference.lanes import Array, Lanes, bit_matrix, from_bit_matrix, integers
from lanefit.reference.steps import Step, defines

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def limits(type_: Type, signed: bool) -> tuple[int, int]:
    low = -(1 << type_.bits - 1) if signed else 0
    return low, low + (1 << type_.bits) - 1


def outside(numbers: Array, type_: Type, signed: bool) -> Array:
    low, high = limits(type_, signed)
    return np.asarray((numbers < low) | (numbers > high))


def clamped(numbers: Array, type_: Type, signed: bool) -> Array:
    low, high = (np.array(limit, numbers.dtype) for limit in limits(type_, signed))
    return np.asarray(np.minimum(np.maximum(numbers, low), high))


def _exact(op: str, x: Lanes, y: Lanes, signed: bool) -> Array:
    room = x.type.bits * 2 if op == "mul" else x.type.bits + 1
    return np.asarray(_OPERATORS[op](x.whole(signed, room), y.whole(signed, room)))


@defines("add sub mul and or xor")
def _arithmetic(step: Step, x: Lanes, y: Lanes) -> Lanes:
    result = integers(x.type, _OPERATORS[step.op](x.bits, y.bits), x, y)
    for flag in step.flags:
        if flag == "disjoint":
            result = result.spoiled(x.bits & y.bits != 0)
        elif flag in ("nsw", "nuw"):
            signed = flag == "nsw"
            result = result.spoiled(outside(_exact(step.op, x, y, signed), x.type, signed))
    return result


@defines("sadd.sat uadd.sat ssub.sat usub.sat")
def _saturating(step: Step, x: Lanes, y: Lanes) -> Lanes:
    signed = step.op[0] == "s"
    return integers(x.type, clamped(_exact(step.op[1:4], x, y, signed), x.type, signed), x, y)


@defines(" ".join(f"{sign}{op}.with.overflow" for sign in "su" for op in ("add", "sub", "mul")))
def _overflowing(step: Step, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    signed = step.op[0] == "s"
    exact = _exact(step.op[1:4], x, y, signed)
    overflows = outside(exact, x.type, signed)
    return integers(x.type, exact, x, y), integers(x.type.of(i1), overflows, x, y)


def _check_divisor(step: Step, y: Lanes) -> None:
    if np.count_nonzero(step.defined(y, "divisor")) < len(y):
        raise UndefinedBehaviour(f"{step.op} by zero")


@defines("udiv urem sdiv srem")
def _division(step: Step, x: Lanes, y: Lanes) -> Lanes:
    _check_divisor(step, y)
    dividend, divisor = x.bits, y.bits
    if step.op[0] == "s":
        dividend, divisor = x.signed(), y.signed()
        if np.any((divisor == -1) & ((dividend == limits(x.type, True)[0]) | x.poisoned())):
            raise UndefinedBehaviour(f"{step.op} overflows")
    quotient = dividend // divisor
    inexact = quotient * divisor != dividend
    if step.op[0] == "s":
        quotient = np.where(inexact & (quotient < 0), quotient + 1, quotient)
    result = integers(x.type, quotient if "div" in step.op else dividend - quotient * divisor, x)
    return result.spoiled(inexact) if "exact" in step.flags else result


def _amount(y: Lanes) -> tuple[Array, Array]:
    """A shift's amounts, made harmless, and the lanes in which they were too large."""
    excessive = y.bits >= y.type.bits
    return np.where(excessive, 0, y.bits), excessive


def _shifted_right(x: Lanes, amount: Array, signed: bool) -> Array:
    numbers = x.signed() if signed else x.bits
    return np.asarray(numbers >> amount.astype(numbers.dtype))


@defines("shl")
def _shift_left(step: Step, x: Lanes, y: Lanes) -> Lanes:
    amount, poison = _amount(y)
    result = integers(x.type, x.bits << amount, x, y)
    for flag in step.flags:
        signed = flag == "nsw"
        poison |= _shifted_right(result, amount, signed) != (x.signed() if signed else x.bits)
    return result.spoiled(poison)


@defines("lshr ashr")
def _shift_right(step: Step, x: Lanes, y: Lanes) -> Lanes:
    amount, poison = _amount(y)
    if "exact" in step.flags:
        poison |= x.bits >> amount << amount != x.bits
    return integers(x.type, _shifted_right(x, amount, step.op == "ashr"), x, y).spoiled(poison)


@defines("sshl.sat ushl.sat")
def _saturating_shift(step: Step, x: Lanes, y: Lanes) -> Lanes:
    signed, (amount, poison) = step.op[0] == "s", _amount(y)
    numbers = x.whole(signed, x.type.bits * 2)
    shifted = numbers << amount.astype(numbers.dtype)
    return integers(x.type, clamped(shifted, x.type, signed), x, y).spoiled(poison)


@defines("fshl fshr")
def _funnel(step: Step, high: Lanes, low: Lanes, by: Lanes) -> Lanes:
    width = high.type.bits
    amount = by.bits % width
    left = amount if step.op == "fshl" else width - amount
    return integers(high.type, high.bits << left | low.bits >> width - left, high, low, by)


@defines("icmp")
def _compare(step: Step, x: Lanes, y: Lanes) -> Lanes:
    if x.type.is_pointer:
        if step.predicate not in ("eq", "ne") and not step.state.concrete:
            x = x.spoiled(step.state.memory.places(x.bits) != step.state.memory.places(y.bits))
        as_integer = x.type.with_bits(step.state.layout.lane_bits(x.type))
        x, y = Lanes(as_integer, x.bits, x.poison), Lanes(as_integer, y.bits, y.poison)
    pair = (x.signed(), y.signed()) if step.predicate[0] == "s" else (x.bits, y.bits)
    result = integers(step.type, RELATIONS[step.predicate[-2:]](*pair), x, y)
    if "samesign" in step.flags:
        return result.spoiled((x.signed() < 0) != (y.signed() < 0))
    return result


@defines("smin smax umin umax")
def _extreme(step: Step, x: Lanes, y: Lanes) -> Lanes:
    pair = (x.signed(), y.signed()) if step.op[0] == "s" else (x.bits, y.bits)
    return integers(x.type, (np.minimum if "min" in step.op else np.maximum)(*pair), x, y)


@defines("scmp ucmp")
def _three_way(step: Step, x: Lanes, y: Lanes) -> Lanes:
    a, b = (x.signed(), y.signed()) if step.op[0] == "s" else (x.bits, y.bits)
    return integers(step.type, (a > b).astype(np.int64) - (a < b), x, y)


@defines("abs")
def _absolute(step: Step, x: Lanes, least_is_poison: Lanes) -> Lanes:
    result = integers(x.type, abs(x.signed()), x)
    return result.spoiled(x.bits == 1 << x.type.bits - 1) if least_is_poison.bits[0] else result


@defines("ctpop")
def _population(step: Step, x: Lanes) -> Lanes:
    return integers(x.type, bit_matrix(x.bits, x.type.bits).sum(axis=1), x)


@defines("ctlz cttz")
def _zeros(step: Step, x: Lanes, zero_is_poison: Lanes) -> Lanes:
    matrix = bit_matrix(x.bits, x.type.bits)[:, :: -1 if step.op == "ctlz" else 1]
    result = integers(x.type, np.where(x.bits == 0, x.type.bits, matrix.argmax(axis=1)), x)
    return result.spoiled(x.bits == 0) if zero_is_poison.bits[0] else result


@defines("bswap bitreverse")
def _reversal(step: Step, x: Lanes) -> Lanes:
    groups = bit_matrix(x.bits, x.type.bits).reshape(len(x), -1, 8 if step.op == "bswap" else 1)
    return Lanes(x.type, from_bit_matrix(groups[:, ::-1].reshape(len(x), -1)), x.poison)


@defines("clmul")
def _carryless_product(step: Step, x: Lanes, y: Lanes) -> Lanes:
    terms = [(x.bits << place) * (y.bits >> place & 1) for place in range(x.type.bits)]
    return integers(x.type, np.bitwise_xor.reduce(terms), x, y)


@defines(" ".join(f"{s}{op}.fix{t}" for s in "su" for op in ("mul", "div") for t in ("", ".sat")))
def _fixed_point(step: Step, x: Lanes, y: Lanes, scale: Lanes) -> Lanes:
    """The direction of rounding is the target's choice, and all of LLVM's round down."""
    signed, room = step.op[0] == "s", x.type.bits * 2
    a, b = x.whole(signed, room), y.whole(signed, room)
    if "mul" in step.op:
        exact = a * b >> step.number(scale)
    else:
        _check_divisor(step, y)
        exact = (a << step.number(scale)) // b
    if step.op.endswith(".sat"):
        return integers(x.type, clamped(exact, x.type, signed), x, y)
    if np.any(outside(exact, x.type, signed)):
        raise UndefinedBehaviour(f"{step.op} overflows")
    return integers(x.type, exact, x, y)
