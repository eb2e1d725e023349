"""Changes of lane width. In dealt order they are work inside words, and can share an instruction.

bytes       0 1 2 3 4 5 6 7
even half   0   2   4   6
odd half    1   3   5   7
"""

from collections.abc import Iterator
from functools import partial

from lanefit.ir import build, portable
from lanefit.ir.constants import number
from lanefit.ir.types import i1, integer, vector
from lanefit.ir.values import Instruction, Value
from lanefit.passes.fit import widths
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.layout.layout import Group, Order
from lanefit.targets.hvx.unit import LETTERS, PieceRules, Unit, half_of

HANDLERS, RULES = Handlers(), PieceRules()
DEAL = "hvx.deal"  # (piece): its even or odd lanes, extended as the kind says
MERGE = "hvx.merge"  # (even, odd): narrower lanes; a kind and `indices` are those of a NARROW


def _lanes_name(bits: int, *, signed: bool) -> str:
    """As in the instructions' names: `h` for signed halfwords, `ub` for unsigned bytes."""
    return LETTERS[bits] if signed else f"u{LETTERS[bits]}"


def _is_dealt(inst: Instruction, fitter: Fitter) -> bool:
    widths_ = inst.type.bits, inst.operands[0].type.bits
    in_registers = inst.type.count > 1 and all(bits in LETTERS for bits in widths_)
    return in_registers and fitter.layouts.order(inst) is Order.DEALT


def _sides(group: Group, bits: int, fitter: Fitter) -> Iterator[int | None]:
    """The halves that a narrow piece is widened into; None if it stays one piece."""
    if len(group) <= fitter.policy.lanes_per_piece(2 * bits):
        yield None
    else:
        yield from (side for side in (0, 1) if max(group[side::2]) >= 0)


@HANDLERS.on("zext", "sext", portable.ANY_EXTEND)
def extend_dealt(inst: Instruction, fitter: Fitter) -> Result | None:
    if not _is_dealt(inst, fitter):
        return None
    layout_at = partial(fitter.layouts.at, inst, inst.type.count)
    op, bits = "sext" if inst.op == "sext" else "zext", inst.operands[0].type.bits
    pieces = fitter.take(inst.operands[0], layout_at(bits))
    while bits < inst.type.bits:
        wide = integer(2 * bits)
        pieces = [
            fitter.emit(
                build.cast(op, piece, wide)
                if side is None
                else Instruction(
                    DEAL, vector(len(group) // 2, wide), [piece], predicate=op, indices=(side,)
                )
            )
            for group, piece in zip(layout_at(bits).groups, pieces, strict=True)
            for side in _sides(group, bits, fitter)
        ]
        bits *= 2
    return Fitted(inst.type, layout_at(bits), pieces)


@HANDLERS.on("trunc", portable.NARROW)
def narrow_dealt(inst: Instruction, fitter: Fitter) -> Result | None:
    if not _is_dealt(inst, fitter):
        return None
    layout_at, bits = partial(fitter.layouts.at, inst, inst.type.count), inst.operands[0].type.bits
    pieces = fitter.take(inst.operands[0], layout_at(bits))
    while bits > inst.type.bits:
        bits //= 2
        waiting, merged = iter(pieces), []
        for group in layout_at(bits).groups:
            sides = list(_sides(group, bits, fitter))
            halves = [next(waiting) for _ in sides]
            narrow = inst.remade(vector(len(group), integer(bits)), halves)
            if sides != [None]:
                narrow.op, narrow.flags, narrow.operands = MERGE, (), [halves[0], halves[-1]]
            merged.append(fitter.emit(narrow))
        pieces = merged
    return Fitted(inst.type, layout_at(bits), pieces)


def _shifted(narrow: Instruction, x: Value) -> Value:
    """What a NARROW with a shift in its `indices` saturates."""
    shift, rounds = narrow.indices
    rounded = x + (1 << shift - 1) if rounds else x
    return rounded.combine("ashr" if narrow.predicate[0] == "s" else "lshr", shift)


@HANDLERS.on(portable.NARROW)
def shift_then_narrow(inst: Instruction, fitter: Fitter) -> Result | None:
    """The instructions that keep lanes in order do not shift."""
    if not inst.indices:
        return None
    (x,), layout = inst.operands, fitter.layouts.of(inst)
    pieces = [fitter.emit(_shifted(inst, piece)) for piece in fitter.take(x, layout)]
    layout_at = partial(fitter.layouts.at, inst, inst.type.count)
    return widths.saturate(fitter, Fitted(x.type, layout, pieces), layout_at, inst.predicate)


def dealt(unit: Unit, register: Value, bits: int, *, signed: bool) -> Value:
    """The pair of a register's even and odd lanes, extended."""
    return unit.pair(f"v{'s' if signed else 'z'}{LETTERS[bits]}", register)


def merged(unit: Unit, even: Value, odd: Value, bits: int, *, high: bool = False) -> Value:
    """The low or high halves of the lanes of two registers, in turn."""
    names = ("vshuffeb", "vshuffob") if bits == 8 else ("vshufeh", "vshufoh")
    return unit.vector(names[high], odd, even)


@RULES.selects(DEAL)
def deal(inst: Instruction, unit: Unit) -> Value:
    (x,) = inst.operands
    pair = dealt(unit, unit.register(x), x.type.bits, signed=inst.predicate == "sext")
    return unit.piece(unit.half(pair, *inst.indices), inst.type)


@RULES.selects("zext", "sext", portable.ANY_EXTEND)
def unpack(inst: Instruction, unit: Unit) -> Value | None:
    (x,), bits = inst.operands, inst.operands[0].type.bits
    if x.type.element is i1 or inst.type.bits > 32:
        return None
    if inst.type.bits > 2 * bits:
        return build.cast(inst.op, build.cast(inst.op, x, integer(2 * bits)), inst.type.element)
    source = unit.register(x)
    is_upper = source.predicate == "vror" and number(source.operands[1]) == unit.size // 2
    name = f"vunpack{_lanes_name(bits, signed=inst.op == 'sext')}"
    pair = unit.pair(name, source.operands[0] if is_upper else source)
    return unit.piece(unit.half(pair, is_upper), inst.type)


@RULES.selects("trunc")
def keep_low_parts(inst: Instruction, unit: Unit) -> Value | None:
    if inst.type.element is i1:
        return None
    (x,) = inst.operands
    return build.every(build.as_lanes(x, inst.type.element), x.type.bits // inst.type.bits)


def _shift_behind(register: Value, bits: int) -> tuple[Value, int]:
    if register.predicate in (f"vasr{LETTERS[bits]}", f"vlsr{LETTERS[bits]}"):
        return register.operands[0], number(register.operands[1]) or 0
    return register, 0


def _truncated(unit: Unit, even: Value, odd: Value, bits: int) -> Value:
    (low, shift), (high, other) = _shift_behind(even, 2 * bits), _shift_behind(odd, 2 * bits)
    if shift == other == bits:
        return merged(unit, low, high, bits, high=True)
    if 0 < shift == other < bits == 16:
        return unit.vector("vasrwh", high, low, shift)
    return merged(unit, even, odd, bits)


@RULES.selects(MERGE)
def merge(inst: Instruction, unit: Unit) -> Value:
    (even, odd), bits, kind = map(unit.register, inst.operands), inst.type.bits, inst.predicate
    if not kind:
        return unit.piece(_truncated(unit, even, odd, bits), inst.type)
    shift, rounds = inst.indices or (0, 0)
    source, result = (
        _lanes_name(width, signed=sign == "s")
        for sign, width in zip(kind, (2 * bits, bits), strict=True)
    )
    products = even.operands[0] if half_of(even) and odd.operands == even.operands else even
    is_product = products.predicate == "vmpyhv" and (even.predicate, odd.predicate) == ("lo", "hi")
    if is_product and (kind, shift, rounds) == ("ss", 15, 1):
        narrow = unit.vector("vmpyhvsrs", *products.operands)
    elif shift == bits and rounds:
        narrow = unit.vector(f"vround{source}{result}", odd, even)
    elif shift == bits:
        narrow = merged(unit, even, odd, bits, high=True)
    elif not shift and source + result in ("hub", "wh", "uwuh"):
        narrow = unit.vector(f"vsat{source}{result}", odd, even)
    else:
        narrow = unit.vector(
            f"vasr{source}{result}{'rndsat' if rounds else 'sat'}", odd, even, shift
        )
    return unit.piece(narrow, inst.type)


@RULES.selects(portable.PACK, portable.NARROW)
def pack(inst: Instruction, unit: Unit) -> Value | None:
    pieces, bits, kind = list(inst.operands), inst.type.bits, inst.predicate
    if bits > 16:
        return None
    if inst.indices:
        pieces = [_shifted(inst, *pieces)]
    if kind == "uu":  # no pack reads unsigned lanes
        pieces = [build.umin(each, (1 << bits) - 1) for each in pieces]
    result = _lanes_name(bits, signed=kind[1] == "s")
    return unit.apply(f"vpack{LETTERS[2 * bits]}{result}_sat", inst.type, pieces[-1], pieces[0])


@RULES.selects(portable.PACK)
def pack_doublewords(inst: Instruction, unit: Unit) -> Value:
    half = inst.operands[0].type.with_bits(32)
    return build.concat(
        *(
            build.portable(portable.NARROW, half, each, kind=inst.predicate)
            for each in inst.operands
        )
    )
