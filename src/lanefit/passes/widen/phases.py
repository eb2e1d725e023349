"""Loops whose iterations take turns, as in `bits[i / 8] |= bit << i % 8` or `i % 3 == 0`.

One round of turns is written out as one iteration. In it, each remainder of the counter is a
constant, and each quotient is a counter of its own.
"""

from __future__ import annotations

from math import gcd, lcm
from typing import NamedTuple

from lanefit.analysis.flow import Loop
from lanefit.analysis.induction import counter_of
from lanefit.ir import build
from lanefit.ir.constants import number, signed_number
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import i1, is_power_of_two, ptr
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.widen.bitsets import StandIns
from lanefit.passes.widen.graph import Flat

_LONGEST_ROUND, _LONGEST_WRITTEN_OUT = 12, 400  # iterations; instructions
_LARGEST_GROUP = 8
_LARGEST_FACTOR = 64  # as in the place of a packed field, `i * 5 / 8`
_REMAINDERS, _QUOTIENTS = ("urem", "srem", "and"), ("udiv", "sdiv", "lshr", "ashr")
_SIGNED = ("srem", "sdiv", "ashr", "sext")


def _divisor(inst: Value) -> int:
    """The small constant that it divides by, or else 0."""
    if inst.op == "trunc":
        return 2 if inst.type is i1 else 0
    if inst.op not in (*_REMAINDERS, *_QUOTIENTS) or (by := number(inst.operands[1])) is None:
        return 0
    if inst.op in ("and", "lshr", "ashr"):
        by = by + 1 if inst.op == "and" else 1 << min(by, _LONGEST_ROUND)
        by *= is_power_of_two(by)
    return by if 1 < by <= _LONGEST_ROUND else 0


def _swapped_within(inst: Value) -> int:
    """For `i ^ 3`, as in a memory of the other byte order, the size of a group; or else 0."""
    flipped = number(inst.operands[1]) or 0 if inst.op == "xor" else 0
    return 1 << flipped.bit_length() if 0 < flipped < _LARGEST_GROUP else 0


def _is_cut(inst: Value) -> bool:
    """LLVM writes the extension of an `int` index as a mask on a wider counter."""
    return inst.op == "and" and number(inst.operands[1]) == (1 << 32) - 1


def _counts_up(phi: Instruction, loop: Loop, layout: DataLayout) -> int | None:
    """The first value of a counter that goes up by one from a small natural number."""
    counter = counter_of(phi, loop, layout) if phi.type.bits >= 32 and phi.type.is_int else None
    first = signed_number(counter.start) if counter and counter.step == 1 else None
    return first if first is not None and 0 <= first < 1 << 30 else None


def ring_length(phi: Instruction, loop: Loop) -> int:
    """For a phi like `k` in `if (++k == 8) k = 0`, that constant; or else 0."""
    edges = list(zip(phi.operands, phi.incoming, strict=True))
    if not phi.type.is_int or any(number(x) != 0 for x, source in edges if source not in loop):
        return 0
    for inst in (each for block in loop.blocks for each in block.instructions):
        if inst.op == "icmp":
            x, end = inst.operands
            is_next = x.op == "add" and list(x.operands) == [phi, Number(phi.type, 1)]
            resets = (y for x, source in edges if source in loop for y in x.operands)
            if (is_next or x is phi) and 0 in map(number, resets):
                length = (number(end) or 0) + (x is phi) + (inst.predicate[1:] == "gt")
                return length if 1 < length <= _LONGEST_ROUND else 0
    return 0


def _factor(inst: Value) -> int:
    """The small constant that it multiplies by, or else 0."""
    by = number(inst.operands[1]) if inst.op in ("mul", "shl") else None
    by = 1 << min(by, 8) if by and inst.op == "shl" else by
    return by if by and by < _LARGEST_FACTOR else 0


def round_length(loop: Loop, layout: DataLayout, stand_ins: StandIns) -> int:
    """1 unless the turns keep the loop from being widened as it is."""
    phis = loop.header.phis()
    steps: dict[Value, int] = {x: 1 for x in phis if _counts_up(x, loop, layout) is not None}
    own = (inst for block in loop.blocks for inst in block.instructions)
    instructions = [each for inst in own for each in stand_ins.get(inst, [inst])]
    lengths = [length for each in phis if (length := ring_length(each, loop))]
    slow, cyclic, is_needed = set[Value](), set[Value](), bool(lengths)
    for inst in instructions:
        if inst.operands and (step := steps.get(inst.operands[0])):
            if by := _divisor(inst):
                lengths.append(by // gcd(by, step))
                (slow if inst.op in _QUOTIENTS else cyclic).add(inst)
                is_needed |= not is_power_of_two(by) or step % by > 1
            elif group := _swapped_within(inst):
                lengths.append(group // gcd(group, step))
                is_needed = True
            elif inst.op in ("trunc", "zext", "sext", "add") or _factor(inst) or _is_cut(inst):
                steps[inst] = step * (_factor(inst) or 1)
        if inst.op in ("getelementptr", "zext", "sext", "and") and not slow.isdisjoint(
            inst.operands
        ):
            slow.add(inst)
        if (
            inst.op == "icmp"
            and inst.operands[0] in cyclic
            and number(inst.operands[1]) is not None
        ):
            cyclic.add(inst)
        is_needed |= inst.op == "store" and inst.operands[1] in slow
        is_needed |= inst.op in ("br", "switch") and inst.operands[0] in cyclic
    length = lcm(*lengths)
    is_short = length <= _LONGEST_ROUND and length * len(instructions) <= _LONGEST_WRITTEN_OUT
    return length if is_needed and is_short else 1


class _Counted(NamedTuple):
    first: int  # its value in the first round
    step: int  # from one round to the next
    signs: str  # the readings in which it is the whole count, and not only its low bits


class Phases:
    """Knows the values that are a counter plus a constant, while a round is flattened."""

    def __init__(self, flat: Flat, layout: DataLayout) -> None:
        self._rounds = build.phi(layout.index_type(ptr))
        flat.phis[self._rounds] = Number(self._rounds.type, 0), self._rounds + 1
        self._counted = {
            flat.copies[phi]: _Counted(
                first, flat.turns, _signs(phi.value_from(_latch(phi, flat.loop)), "su")
            )
            for phi in flat.loop.header.phis()
            if (first := _counts_up(phi, flat.loop, layout)) is not None
        }

    def simplified(self, inst: Instruction) -> Value | None:
        if not (inst.operands and (known := self._counted.get(inst.operands[0]))):
            return None
        first, step, signs = known
        is_whole = ("s" if inst.op in _SIGNED else "u") in signs
        if (by := _divisor(inst)) and step % by == 0:
            if inst.op in ("and", "trunc") or (is_whole and inst.op in _REMAINDERS):
                return Number(inst.type, first % by)
            if is_whole:
                return build.resize(self._rounds * (step // by) + first // by, inst.type.bits)
        elif (group := _swapped_within(inst)) and step % group == 0:
            return inst.operands[0] + ((first ^ (number(inst.operands[1]) or 0)) - first)
        elif inst.op == "add" and (term := signed_number(inst.operands[1])) is not None:
            signs = _signs(inst, signs) * (first + term >= 0)
            self._counted[inst] = _Counted(first + term, step, signs)
        elif factor := _factor(inst):
            self._counted[inst] = _Counted(first * factor, step * factor, _signs(inst, signs))
        elif inst.op in ("zext", "sext"):
            self._counted[inst] = _Counted(first, step, "su" * is_whole)
        elif _is_cut(inst):
            self._counted[inst] = _Counted(first, step, "")
        elif inst.op == "trunc" and inst.type.bits >= 8:
            self._counted[inst] = _Counted(first, step, _signs(inst, signs))
        return None


def _latch(phi: Instruction, loop: Loop) -> Block:
    return next(each for each in phi.incoming if each in loop)


def _signs(inst: Value, given: str) -> str:
    """The readings in which it does not wrap. No loop runs for long enough to wrap 64 bits."""
    if inst.type.bits == 64 or ("nsw" in inst.flags and "s" in given):
        return given
    return "u" if "nuw" in inst.flags and "u" in given else ""
