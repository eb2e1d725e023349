"""Fits the lane-wise operations whose result is laid out unlike their operands."""

from functools import partial

from lanefit.ir import build, portable
from lanefit.ir.constants import zero
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit import widths
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted, Lane
from lanefit.passes.layout.layout import Order, piece_type

HANDLERS = Handlers()


def _layout_at(inst: Instruction, fitter: Fitter) -> widths.LayoutAt | None:
    """None unless both sides are integers in vector registers."""
    if i1 in (inst.type.element, inst.operands[0].type.element) or not fitter.layouts.of(inst).bits:
        return None
    return partial(fitter.layouts.at, inst, inst.type.count)


@HANDLERS.on("zext", "sext", portable.ANY_EXTEND)
def extend(inst: Instruction, fitter: Fitter) -> Result | None:
    if inst.op == portable.ANY_EXTEND:
        inst.op = "zext"
    if not (layout_at := _layout_at(inst, fitter)):
        return None
    source, bits = fitter.fitted(inst.operands[0]), inst.type.bits
    wants_halves = bits == 64 and fitter.target.multiplies_halves
    if wants_halves and any(each.op == "mul" for each in fitter.users(inst)):
        source = widths.in_registers(fitter, source, layout_at(source.type.bits))
    if fitter.layouts.order(inst) is Order.NATURAL or fitter.data_layout.big_endian:
        return widths.extend(fitter, source, layout_at, bits, inst.op)
    return widths.extend_in_place(fitter, source, layout_at, bits, signed=inst.op == "sext")


@HANDLERS.on("trunc")
def truncate(inst: Instruction, fitter: Fitter) -> Result | None:
    layout_at = _layout_at(inst, fitter)
    if not layout_at or len(fitter.layouts.of(inst).groups) == 1:
        return None
    return widths.truncate(fitter, fitter.fitted(inst.operands[0]), layout_at, inst.type.bits)


@HANDLERS.on(portable.HIGH_HALF)
def high_half(inst: Instruction, fitter: Fitter) -> Result | None:
    if not (layout_at := _layout_at(inst, fitter)):
        return None
    return widths.truncate(
        fitter, fitter.fitted(inst.operands[0]), layout_at, inst.type.bits, high=True
    )


@HANDLERS.on(portable.NARROW)
def saturate(inst: Instruction, fitter: Fitter) -> Result | None:
    if not (layout_at := _layout_at(inst, fitter)):
        return None
    return widths.saturate(fitter, fitter.fitted(inst.operands[0]), layout_at, inst.predicate)


@HANDLERS.on(portable.DOT)
def dot(inst: Instruction, fitter: Fitter) -> Result:
    """Each instruction takes as many terms as narrow lanes fit in a wide one, side by side."""
    layout, narrow = fitter.layouts.of(inst), inst.operands[0].type
    ways = inst.type.bits // narrow.bits
    nothing: Lane = Number(narrow.element, 0), 0
    sums: list[Value] = [zero(piece_type(inst.type.element, group)) for group in layout.groups]
    for start in range(0, len(inst.operands), 2 * ways):
        sides = []
        for side in (0, 1):
            terms = [fitter.fitted(each) for each in inst.operands[start + side :: 2][:ways]]
            columns = [term.wants(layout.groups) for term in terms]
            # A missing term is anything times zero.
            filler = [[(nothing,) * len(g) for g in layout.groups] if side else columns[-1]]
            rows = zip(*columns, *filler * (ways - len(terms)), strict=True)
            wants = [
                tuple(lane for lanes in zip(*row, strict=True) for lane in lanes) for row in rows
            ]
            sides.append(fitter.gather(wants, narrow.element))
        sums = [
            fitter.emit(
                build.portable(portable.PAIR_DOT, total.type, total, x, y, kind=inst.predicate)
            )
            for total, x, y in zip(sums, *sides, strict=True)
        ]
    return Fitted(inst.type, layout, sums)
