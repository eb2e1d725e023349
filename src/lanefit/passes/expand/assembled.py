"""Lanes that are put together from loaded bytes, by shifts and masks, are one shuffle of the bytes.

`a[3 * i + 1] >> 4 | a[3 * i + 2] << 4` is two neighbouring bytes, shifted down by four. Taking each
byte out for itself, widening it and joining the two costs several times as much.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from lanefit.analysis.memory import address_of
from lanefit.ir import build, portable
from lanefit.ir.constants import lane_numbers, numbers
from lanefit.ir.types import i8, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.normalize.shapes import Pick, picks_of, shuffle_of
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_JOINS = ("or", "add", "xor")  # which agree where no bit is set in both operands
_DEEPEST, _MOST_LANES = 10, 256


class _Field(NamedTuple):
    """`(byte << shift) & mask`, where a negative shift is to the right."""

    load: Value
    byte: int
    shift: int
    mask: int

    def moved(self, distance: int, kept: int) -> "_Field":
        mask = self.mask << distance if distance >= 0 else self.mask >> -distance
        return _Field(self.load, self.byte, self.shift + distance, mask & kept)


Lanes = list[list[_Field]]  # the fields that make up each lane


class _Reader:
    def __init__(self) -> None:
        self._known: dict[Value, Lanes | None] = {}
        self.shuffles = 0
        self.computes = False

    def lanes(self, x: Value, depth: int = _DEEPEST) -> Lanes | None:
        if x not in self._known:
            usual = x.type.is_int and x.type.bits % 8 == 0 and 0 < x.type.count <= 8 * _MOST_LANES
            self._known[x] = self._read(x, depth - 1) if usual and depth else None
        return self._known[x]

    def _read(self, x: Value, depth: int) -> Lanes | None:
        bits, count = x.type.bits, x.type.count
        if isinstance(x, Number):
            return None if x.value else [[]] * count
        if x.op == "load":
            return [
                [_Field(x, lane * bits // 8 + n, 8 * n, 0xFF << 8 * n) for n in range(bits // 8)]
                for lane in range(count)
            ]
        if x.op == "shufflevector":
            return self._shuffled(x, depth)
        read = self._READERS.get(x.op)
        first = self.lanes(x.operands[0], depth) if read else None
        return read(self, x, first, depth) if read and first else None

    def _shuffled(self, x: Value, depth: int) -> Lanes | None:
        self.shuffles += 1
        lanes: Lanes = []
        for pick in picks_of(x):
            if not (source := self.lanes(pick[0], depth) if pick else None) or not pick:
                return None
            lanes.append(source[pick[1]])
        return lanes

    def _resized(self, x: Value, first: Lanes, depth: int) -> Lanes:
        kept = (1 << x.type.bits) - 1
        return [_set(field.moved(0, kept) for field in lane) for lane in first]

    def _regrouped(self, x: Value, first: Lanes, depth: int) -> Lanes | None:
        narrow, ratio = x.operands[0].type.bits, len(first) // x.type.count
        if ratio * narrow != x.type.bits:
            return None
        return [
            [field.moved(n * narrow, -1) for n in range(ratio) for field in first[start + n]]
            for start in range(0, len(first), ratio)
        ]

    def _with_constant(self, x: Value, first: Lanes, depth: int) -> Lanes | None:
        constants, kept = lane_numbers(x.operands[1]), (1 << x.type.bits) - 1
        if not constants or (x.op != "and" and max(constants) >= x.type.bits):
            return None
        self.computes = True
        lanes = []
        for lane, constant in zip(first, constants, strict=True):
            distance = {"and": 0, "shl": constant, "lshr": -constant}[x.op]
            mask = constant if x.op == "and" else kept
            lanes.append(_set(field.moved(distance, mask) for field in lane))
        return lanes

    def _joined(self, x: Value, first: Lanes, depth: int) -> Lanes | None:
        if not (second := self.lanes(x.operands[1], depth)):
            return None
        pairs = list(zip(first, second, strict=True))
        return None if any(_mask(a) & _mask(b) for a, b in pairs) else [a + b for a, b in pairs]

    _READERS: dict[str, Callable[["_Reader", Value, Lanes, int], Lanes | None]] = {  # noqa: RUF012
        **dict.fromkeys(("zext", "trunc", portable.ANY_EXTEND), _resized),
        **dict.fromkeys(("and", "shl", "lshr"), _with_constant),
        **dict.fromkeys(_JOINS, _joined),
        "bitcast": _regrouped,
    }


def _set(fields: Iterable[_Field]) -> list[_Field]:
    return [field for field in fields if field.mask]


def _mask(lane: list[_Field]) -> int:
    return sum(field.mask for field in lane)


def _applies(inst: Instruction, context: Rewriter) -> bool:
    has_byte_shuffles = context.target.shuffles.in_block.get(8, 2) < 2
    is_usual = 4 <= inst.type.count <= _MOST_LANES and not context.data_layout.big_endian
    return has_byte_shuffles and is_usual


@RULES.on("trunc")
def without_widening(inst: Instruction, context: Rewriter) -> Value | None:
    """A byte that is cut from such a lane needs no wider lanes at all."""
    reader = _Reader()
    lanes = reader.lanes(inst) if inst.type.bits == 8 and _applies(inst, context) else None
    if not (lanes and lanes[0] and reader.computes and reader.shuffles):
        return None
    if len({tuple(field._replace(byte=0) for field in lane) for lane in lanes}) > 1:
        return None
    parts = []
    for n, (load, _, shift, mask) in enumerate(lanes[0]):
        channel = build.shuffle(build.as_lanes(load, i8), (lane[n].byte for lane in lanes))
        parts.append((channel << shift if shift >= 0 else channel >> -shift) & mask)
    return build.tree(Value.__or__, parts)


@RULES.on(*_JOINS, "shufflevector")
def as_one_shuffle(inst: Instruction, context: Rewriter) -> Value | None:
    type_, reader = inst.type, _Reader()
    if not (_applies(inst, context) and type_.bits in (16, 32, 64)):
        return None
    lanes = reader.lanes(inst)
    is_join = inst.op != "shufflevector"
    if not (lanes and reader.computes and reader.shuffles > (not is_join)):
        return None
    loads = {field.load for lane in lanes for field in lane}
    addresses = (address_of(load.operands[0], context.data_layout) for load in loads)
    arrays = {(address.base, address.terms) for address in addresses}
    if len(arrays) != 1 or not (is_join or any(len(lane) > 1 for lane in lanes)):
        return None
    data, size = {load: build.as_lanes(load, i8) for load in loads}, type_.bits // 8
    zeros = Number(vector(2, i8), 0)
    picks: list[Pick] = [(zeros, 0)] * (size * type_.count)
    shifts = [-lane[0].shift % 8 if lane else 0 for lane in lanes]
    whole_bytes = []
    for start, lane, shift in zip(range(0, len(picks), size), lanes, shifts, strict=True):
        places = {field.shift + shift: (data[field.load], field.byte) for field in lane}
        if len(places) < len(lane) or any(at % 8 or not 0 <= at < type_.bits for at in places):
            return None
        for at, pick in places.items():
            picks[start + at // 8] = pick
        whole_bytes.append(sum(0xFF << at for at in places) >> shift)
    result = build.bitcast(shuffle_of(picks, zeros), type_) >> numbers(type_.element, shifts)
    masks = list(map(_mask, lanes))
    return result if masks == whole_bytes else result & numbers(type_.element, masks)
