"""Wherever its premises hold, a polynomial gives the value that running the loop gives."""

import operator
import random
from math import prod

import pytest

from lanefit.analysis.evolution import ITERATION, Evolution
from lanefit.ir import build
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import integer
from lanefit.ir.values import Argument, Instruction, Number

WIDTHS = (8, 32, 32, 64, 64)
ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


class PoisonError(Exception):
    pass


def signed(x, bits):
    return (x + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def value_of(value, known):
    """Unsigned. `known` has the arguments and the phis."""
    bits, operands = value.type.bits, value.operands
    if isinstance(value, Number):
        return value.value
    if value in known:
        return known[value]
    plain = [value_of(each, known) for each in operands]
    with_sign = [signed(x, each.type.bits) for x, each in zip(plain, operands, strict=True)]
    compute = ARITHMETIC.get(value.op, int)
    exact, exact_with_sign = compute(*plain), compute(*with_sign)
    breaches = {
        "nuw": exact != exact % (1 << bits),
        "nsw": exact_with_sign != signed(exact_with_sign, bits),
        "disjoint": plain[0] & plain[-1],
        "nneg": with_sign[0] < 0,
    }
    if any(breaches[flag] for flag in value.flags):
        raise PoisonError
    return (exact_with_sign if value.op == "sext" else exact) % (1 << bits)


def expression(rng, leaves, bits, depth):
    type_ = integer(bits)
    if not depth:
        leaf = rng.choice(leaves)
        return resized(rng, leaf, bits)
    op = rng.choice(["add", "add", "add", "sub", "mul", "shl", "or", "not", "and", "cast", "cast"])
    if op == "cast":
        return resized(rng, expression(rng, leaves, rng.choice(WIDTHS), depth - 1), bits)
    x = expression(rng, leaves, bits, depth - 1)
    if op == "not":
        return Instruction("xor", type_, [x, Number(type_, -1)])
    if op == "and":
        return Instruction(op, type_, [x, Number(type_, rng.choice([63, 2**31 - 1, 2**32 - 1]))])
    y = Number(type_, rng.choice([1, 2, 3] if op == "shl" else [1, 1, 4, -1, -3, 200, 2**30]))
    if op != "shl" and rng.random() < 0.3:
        y = expression(rng, leaves, bits, depth - 1)
    flags = rng.choice([(), ("disjoint",)] if op == "or" else [(), (), ("nsw",), ("nuw",)])
    return Instruction(op, type_, [x, y], flags=flags)


def resized(rng, value, bits):
    if value.type.bits == bits:
        return value
    ways = [("sext", ()), ("zext", ()), ("zext", ("nneg",))]
    if value.type.bits > bits:
        ways = [("trunc", ()), ("trunc", ()), ("trunc", ("nsw",)), ("trunc", ("nuw",))]
    op, flags = rng.choice(ways)
    return Instruction(op, integer(bits), [value], flags=flags)


def near_an_edge(rng, bits):
    edge = rng.choice([0, 0, 0, 2**7, 2**8, 2**31, 2**32, 2**63])
    return (edge + rng.randrange(-6, 7)) % (1 << bits)


def is_invariant(value):
    return value.op != "phi" and all(map(is_invariant, value.operands))


def total(polynomial, evolution, known, iteration):
    def atom(n):
        value = evolution.atoms[n]
        return iteration if n == ITERATION else signed(value_of(value, known), value.type.bits)

    terms = (factor * prod(map(atom, monomial)) for monomial, factor in polynomial.terms)
    return signed(sum(terms), evolution.index_type.bits)


def moving_values_checked(seed, layout):
    rng = random.Random(seed)
    arguments = [Argument(integer(rng.choice(WIDTHS)), f"x{n}") for n in range(2)]
    phi = build.phi(integer(bits := rng.choice(WIDTHS)))
    start = expression(rng, arguments, bits, rng.randrange(2))
    following = expression(rng, [phi] * 4 + arguments, bits, rng.choice([1, 1, 2, 3]))
    evolution = Evolution(layout, {phi: (start, following)}, is_invariant)
    evolution.find_counters()
    width = evolution.index_type.bits
    index = expression(rng, [phi, phi, *arguments], rng.choice([32, width]), rng.randrange(4))
    checked = 0
    for value in (index, phi) if bits <= width else (index,):
        polynomial = evolution.of(value)
        assert value is not phi or not polynomial.premises, seed  # a counter needs no test
        known = {each: near_an_edge(rng, each.type.bits) for each in arguments}
        try:
            known[phi] = value_of(start, known)
            for iteration in range(10):
                actual, given = value_of(value, known), (evolution, known, iteration)
                if not all(p.low <= total(p.value, *given) <= p.high for p in polynomial.premises):
                    break
                assert (total(polynomial, *given) - actual) % (1 << value.type.bits) == 0, seed
                checked += ITERATION in polynomial.atoms
                known[phi] = value_of(following, known)
        except PoisonError:
            pass
    return checked


@pytest.mark.parametrize("layout", ["e-i64:64", "e-p:32:32-i64:64"])
def test_polynomials_give_the_values_of_the_loop(layout):
    assert sum(moving_values_checked(seed, DataLayout(layout)) for seed in range(3000)) > 2000
