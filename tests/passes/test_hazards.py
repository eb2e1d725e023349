"""A small program for each way in which fitting is most easily wrong.

A quick batch of random programs meets any one of these too seldom to be relied on.
"""

import random
from functools import cache
from itertools import product

import pytest
from runnable import require

from lanefit.ir.types import i1, i8, i16, i32, i64, ptr, vector, void
from lanefit.tools.fuzz.draft import Draft, Term, number, size_of
from lanefit.tools.fuzz.program import Line, Program
from lanefit.tools.fuzz.steps.control import phi_text
from lanefit.tools.fuzz.steps.memory import aligned
from lanefit.tools.fuzz.subjects import Batch
from lanefit.verifier import Status


def repeat(d, trips, body, start=None):
    """Calls `body(counter, carried)` for a loop, and returns what it carries out."""
    header, after = d.name("block"), d.name("block")
    counter, carried = Term(i64, d.name()), start and Term(start.type, d.name())
    before = d.block
    d.emit(void, f"br label {header}")
    d.enter(header)
    position = len(d.lines)
    result, following = body(counter, carried), d.binary("add", counter, 1)
    cycles = [(counter, number(i64, 0), following), *[(carried, start, result)] * bool(start)]
    d.lines[position:position] = [
        Line(phi_text(phi.type, (first, before), (last, header)), phi.text, phi.type)
        for phi, first, last in cycles
    ]
    d.emit(void, f"br {d.compare('ult', following, trips)}, label {header}, label {after}")
    d.enter(after)
    return result


def ragged_reduction(d, type_, op):
    """No lane is the identity of any reduction, or absorbs it."""
    lanes = d.binary("or", d.binary("lshr", d.load(type_), 2), 1)
    lanes = d.binary("sub", number(type_, 0), lanes) if op == "smax" else lanes
    d.output(d.call(f"llvm.vector.reduce.{op}", type_.element, lanes))


def ragged_division(d, type_, op):
    d.output(d.binary(op, d.load(type_), d.binary("or", d.binary("lshr", d.load(type_), 1), 1)))


def ragged_masked_copy(d, type_, name):
    mask = d.compare("sge", d.load(type_), 0)
    x = d.call("llvm.masked.load", type_, aligned(d.parameter(ptr)), mask, number(type_, 5))
    d.call(f"llvm.masked.{name}", void, x, aligned(d.parameter(ptr, "noalias")), mask)


def ragged_aligned_copy(d, type_):
    x, pointer = d.load(type_), d.parameter(ptr, "noalias")
    d.emit(void, f"store {x}, {pointer}, align 64", x, pointer)


def insert_and_truncate(d, type_):
    d.output(d.resize(d.insert(d.load(type_), d.scalar(type_.element), 2), 8))


def store_between_loads(d, type_, distance):
    base = d.parameter(ptr)
    first = d.load(type_, base)
    d.store(d.binary("add", d.load(type_), 1), d.offset(base, distance))
    d.output(d.binary("xor", first, d.load(type_, d.offset(base, size_of(type_)))))


def store_ahead_of_load(d, type_):
    base = d.parameter(ptr)
    d.store(d.binary("add", d.load(type_, base), 1), d.offset(base, d.index(64)))


def iterations_that_overlap(d, type_):
    source = d.parameter(ptr)
    sink = d.offset(source, d.index(16))

    def body(counter, _):
        at = d.binary("mul", counter, size_of(type_))
        d.store(d.binary("add", d.load(type_, d.offset(source, at)), 1), d.offset(sink, at))

    repeat(d, 100, body)


def load_that_the_loop_changes(d, type_):
    base = d.parameter(ptr)
    repeat(d, 11, lambda *_: d.store(d.binary("mul", d.load(type_, base), 3), base))


def two_inserts_into_one_vector(d, type_):
    x, count = d.load(type_), type_.count
    once = d.insert(x, d.scalar(type_.element), d.index(count))
    for _ in range(2):
        d.output(d.insert(once, d.scalar(type_.element), d.index(count)))


def mask_that_is_just_needed(d, type_, op, operand):
    """The largest result is 8."""
    d.output(d.binary("and", d.binary(op, d.load(type_), operand), 7))


def nearly_an_average(d, type_, rounding):
    x, y = (d.resize(d.load(type_), 16) for _ in range(2))
    d.output(d.binary("lshr", d.binary("add", d.binary("add", x, y), rounding), 1))


def mask_made_in_a_wide_loop(d, type_):
    def body(counter, total):
        bits = d.load(i64, d.offset(masks, counter, i64))
        return d.binary("add", total, d.resize(d.bitcast(bits, type_.of(i1)), 64))

    masks = d.parameter(ptr, "noalias")
    d.output(repeat(d, 5, body, d.load(type_)))


def types(element, *counts):
    return [vector(count, element) for count in counts]


RAGGED = [*types(i8, 3, 7, 21), *types(i32, 3, 7)]
HAZARDS = [
    (ragged_reduction, RAGGED[::2], "add mul and xor smin smax umin".split()),
    (ragged_division, types(i32, 3, 6), ["udiv", "srem"]),
    (ragged_masked_copy, RAGGED, ["store", "compressstore"]),
    (ragged_aligned_copy, [*RAGGED, *types(i32, 11, 1001)]),
    (insert_and_truncate, types(i16, 5, 40)),
    (store_between_loads, types(i32, 3, 16, 600), [4, 12, 64]),
    (store_ahead_of_load, types(i32, 24, 1001)),
    (iterations_that_overlap, types(i8, 3, 4)),
    (load_that_the_loop_changes, types(i32, 4)),
    (two_inserts_into_one_vector, types(i32, 100)),
    (mask_that_is_just_needed, types(i8, 64), ["urem"], [9]),
    (mask_that_is_just_needed, types(i8, 64), ["llvm.umin", "and"], [8]),
    (nearly_an_average, types(i8, 32), [0, 1, 2]),
    (mask_made_in_a_wide_loop, types(i64, 64)),
]


@cache
def batch():
    programs = {}
    for write, *choices in HAZARDS:
        for arguments in product(*choices):
            title = " ".join(map(str, (write.__name__, *arguments)))
            d = Draft(title, random.Random(title), 0, ())
            write(d, *arguments)
            programs[title] = str(
                Program(f'"{title}"', tuple(d.parameters), ()).with_lines(d.lines)
            )
    return Batch(programs, cases=4)


@pytest.mark.parametrize("subject", ["sse2", "avx512", "neon", "generic128", "big-endian"])
def test_hazards_are_avoided(subject):
    require(subject)
    wrong = [str(each) for each in batch().check(subject) if each.status is not Status.SAME]
    assert not wrong, "\n".join(wrong)
