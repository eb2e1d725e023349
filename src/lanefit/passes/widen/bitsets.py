"""Reads a set of bits by bytes, whatever words it is kept in, so that it has a short period.

words[i / 64] >> i % 64 & 1   =   bytes[i / 8] >> i % 8 & 1
"""

from collections.abc import Iterator

from lanefit.ir import build
from lanefit.ir.constants import number, zero
from lanefit.ir.types import i8, is_power_of_two
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.loops.toolkit import Users
from lanefit.passes.widen.body import Body

_EXTENSIONS = ("zext", "sext")


def read_by_bytes(body: Body, users: Users) -> None:
    flat = body.flat
    if body.layout.big_endian or flat.is_unrolled or flat.turns > 1:
        return
    for order, load in enumerate(flat.events):
        if not (isinstance(load, Instruction) and load in flat.originals and not load.replacement):
            continue
        word = flat.originals[load]
        if not (counter := _divided_counter(word)) or not (tests := _uses(word, users)):
            continue
        if not all(x in flat.copies and _tests_one_bit(x, word, counter, users) for x in tests):
            continue
        place = flat.copies.get(counter, counter).resolved()
        if body.evolution.step(body.evolution.of(place)) != 1:
            continue
        base, index = word.operands[0].operands
        address = build.offset(flat.copies.get(base, base), _in_bytes(index, place, word.type.bits))
        flat.events[order] = byte = load.remade(i8, [address])
        flat.guards[byte], flat.originals[byte], byte.align = flat.guards[load], word, 1
        is_set = build.compare("ne", byte & Number(i8, 1) << build.resize(place & 7, 8), 0)
        load.replacement = zero(load.type)
        for test in (flat.copies[each] for each in tests):
            assert isinstance(test, Instruction)
            test.replacement = build.resize(is_set, test.type.bits)


def _divided_counter(load: Instruction) -> Value | None:
    """The `i` of `words[i / 64]`. The quotient may be extended, or cut to its low bits."""
    address, bits = load.operands[-1], load.type.bits
    if load.op != "load" or load.type.count or not load.type.is_int or bits not in (16, 32, 64):
        return None
    if address.op != "getelementptr" or len(address.operands) != 2:
        return None
    assert isinstance(address, Instruction)
    index = address.operands[1]
    is_cut = index.op == "and" and is_power_of_two((number(index.operands[1]) or 2) + 1)
    index = index.operands[0] if is_cut or index.op in _EXTENSIONS else index
    is_quotient = index.op == "lshr" and number(index.operands[1]) == bits.bit_length() - 1
    return index.operands[0] if is_quotient and address.subject is load.type else None


def _in_bytes(index: Value, place: Value, word_bits: int) -> Value:
    byte = build.resize(place >> 3, index.type.bits)
    mask = number(index.operands[1]) if index.op == "and" else None
    return byte if mask is None else byte & (mask + 1) * word_bits // 8 - 1


def _tests_one_bit(use: Instruction, word: Value, counter: Value, users: Users) -> bool:
    """Whether only the lowest bit of `word >> n` counts, or only whether `word & 1 << n` is 0."""
    if use.op == "lshr" and use.operands[0] is word:
        shift, is_test = use.operands[1], all(_takes_lowest_bit(use, users))
    elif use.op == "and":
        bit = use.operands[use.operands[0] is word]
        if bit.op != "shl" or number(bit.operands[0]) != 1:
            return False
        shift = bit.operands[1]
        is_test = all(
            each.op == "icmp" and each.predicate in ("eq", "ne") and number(each.operands[1]) == 0
            for each in _uses(use, users)
        )
    else:
        return False
    remainder = _uncast(shift)
    is_remainder = remainder.op == "and" and number(remainder.operands[1]) == word.type.bits - 1
    return is_test and is_remainder and _uncast(remainder.operands[0]) is _uncast(counter)


def _takes_lowest_bit(value: Value, users: Users) -> Iterator[bool]:
    for use in _uses(value, users):
        if use.op == "trunc" and use.type.bits > 1:
            yield from _takes_lowest_bit(use, users)
        else:
            yield use.op == "trunc" or (use.op == "and" and number(use.operands[1]) == 1)


def _uncast(value: Value) -> Value:
    """A value with the same lowest byte."""
    while (
        value.op in (*_EXTENSIONS, "trunc")
        and min(value.type.bits, value.operands[0].type.bits) >= 8
    ):
        value = value.operands[0]
    return value


def _uses(value: Value, users: Users) -> list[Instruction]:
    return [each for each in users.get(value, ()) if each.op != "#dbg"]
