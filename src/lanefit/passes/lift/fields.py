"""Takes a bit field from the narrow lanes that a wide word was put together from.

(a << 16 | b << 8 | c) >> 12 & 63   =   (a << 4 | b >> 4) & 63
"""

from functools import reduce

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build
from lanefit.ir.constants import lane_numbers, number
from lanefit.ir.types import i8, vector
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_MOST_PARTS = 8  # the bytes of an i64
_JOINS = ("or", "add")
Part = tuple[Value, int]  # unsigned lanes, and how far left they are shifted


@RULES.on("and", "trunc")
def field_from_its_parts(inst: Instruction, context: Rewriter) -> Value | None:
    word, start = inst.operands[0], 0
    mask = number(inst.operands[1]) if inst.op == "and" else (1 << inst.type.bits) - 1
    if not inst.type.count or not mask:
        return None
    if word.op == "lshr" and (shift := number(word.operands[1])):
        word, start = word.operands[0], shift
    if word.op not in _JOINS or not (parts := _parts_of(word)):
        return None
    bits, length = max(lanes.type.bits for lanes, _ in parts), mask.bit_length()
    if not 8 <= bits < word.type.bits or length > bits:
        return None
    moved = []
    for lanes, place in parts:
        if start - lanes.type.bits < place < start + length:
            x = build.resize(lanes, bits)
            moved.append(x << place - start if place >= start else x >> start - place)
    if not moved:
        return None
    return build.resize(reduce(Value.__or__, moved) & mask, inst.type.bits)


@RULES.on("icmp")
def mask_from_its_bits(inst: Instruction, context: Rewriter) -> Value | None:
    """Each lane tests the next bit of some bytes. The mask can then be made at any width."""
    tested, count = inst.operands[0], inst.type.count
    if inst.predicate not in ("eq", "ne") or number(inst.operands[1]) != 0 or tested.op != "and":
        return None
    if count < 16 or count % 8 or context.data_layout.big_endian:
        return None
    for lanes, bits in (tested.operands, tested.operands[::-1]):
        copies = lanes.operands[0] if lanes.op in ("zext", "sext") else lanes
        if (
            copies.op == "shufflevector"
            and copies.operands[0].type is vector(count // 8, i8)
            and copies.indices == tuple(n // 8 for n in range(count))
            and list(lane_numbers(bits) or ()) == [1 << n % 8 for n in range(count)]
        ):
            mask = build.bitcast(build.freeze(copies.operands[0]), inst.type)
            return mask if inst.predicate == "ne" else ~mask
    return None


def _parts_of(word: Value) -> list[Part] | None:
    """The extended lanes that a word is the `or` of, if nothing is shifted out or carried."""
    parts, work, adds = list[Part](), [(word, 0)], False
    while work and len(parts) + len(work) <= _MOST_PARTS:
        value, place = work.pop()
        if value.op in _JOINS:
            adds |= value.op == "add"
            work += [(each, place) for each in value.operands]
        elif value.op == "zext":
            inner = value.operands[0]
            is_word_too = inner.op in (*_JOINS, "shl") and inner.type.bits > 8
            if not (is_word_too and (inside := _parts_of(inner))):
                inside = [(inner, 0)]
            parts += [(lanes, place + inner_place) for lanes, inner_place in inside]
        elif value.op == "shl" and (shift := number(value.operands[1])) is not None:
            if unsigned_range(value.operands[0])[1].bit_length() + shift > value.type.bits:
                return None
            work.append((value.operands[0], place + shift))
        else:
            return None
    return None if work or (adds and _overlap(parts)) else parts


def _overlap(parts: list[Part]) -> bool:
    masks = [(1 << unsigned_range(x)[1].bit_length()) - 1 << place for x, place in parts]
    return sum(masks) != reduce(int.__or__, masks)
