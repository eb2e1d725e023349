"""Sums of products and of differences on NEON, with and without its dot products."""

from collections.abc import Sequence
from functools import reduce

from lanefit.ir import build, portable
from lanefit.ir.types import i16, integer, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.fit.reductions import each_lane_once, factor_pieces
from lanefit.passes.select.common import extended_halves
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.neon.intrinsics import call

HANDLERS, RULES = Handlers(), Rules()

_DOTS = {"uu": ("udot", "dotprod"), "ss": ("sdot", "dotprod"), "us": ("usdot", "i8mm")}
# In registers of bytes. A run ends in a few instructions, and 128 pairs of bytes fill an i16.
_SHORTEST_RUN, _LONGEST_RUN = 4, 128


def _pair_sums(x: Value, *, signed: bool) -> Value:
    return call(
        "saddlp" if signed else "uaddlp", vector(x.type.count // 2, integer(2 * x.type.bits)), x
    )


@RULES.on(portable.ACCUMULATE)
def accumulate(inst: Instruction, context: Rewriter) -> Value:
    (sums, x, y), kind = inst.operands, inst.predicate
    if kind == portable.DIFFERENCES:
        x = x if y == Number(y.type, 0) else call("uabd", x.type, x, y)
        if x.type.bits == 16:
            return sums + _pair_sums(x, signed=False)
        if "dotprod" not in context.target.extensions:
            return sums + _pair_sums(_pair_sums(x, signed=False), signed=False)
        y, kind = Number(x.type, 1), "uu"
    name, feature = _DOTS[kind]
    if x.type.bits == 8 and feature in context.target.extensions:
        return call(name, sums.type, sums, x, y)
    if kind == "us" and "dotprod" in context.target.extensions:  # x is (x - 128) + 64 + 64
        for part in (x ^ 0x80, Number(x.type, 64), Number(x.type, 64)):
            sums = call("sdot", sums.type, sums, part, y)
        return sums
    halves = (
        extended_halves(each, signed=sign == "s") for each, sign in zip((x, y), kind, strict=True)
    )
    for product in map(Value.__mul__, *halves):
        sums += _pair_sums(product, signed=kind != "uu") if product.type.element is i16 else product
    return sums


def _runs(pieces: Sequence[Value], chains: int) -> list[Sequence[Value]]:
    """Up to so many chains of bytes, each long enough to pay and too short to overflow an i16."""
    count = max(min(chains, len(pieces) // _SHORTEST_RUN), -(-len(pieces) // _LONGEST_RUN))
    return [pieces[n::count] for n in range(count)]


def _sum_of_run(run: Sequence[Value], *, signed: bool) -> Value:
    """Bytes go into i16 lanes with one instruction a register, and only the sum is widened."""
    words = (
        _pair_sums(each, signed=signed)
        if each.type.count == 16
        else build.resize(each, 16, signed=signed)
        for each in run
    )
    return _pair_sums(reduce(Value.__add__, words), signed=signed)


def _has_many_bytes(inst: Instruction, kind: str, fitter: Fitter) -> bool:
    x, is_full = inst.operands[1], len(fitter.layouts.of(inst).groups[0]) == 4
    return inst.predicate == kind and x.type.bits == 8 and x.type.count > 16 and is_full


@HANDLERS.on(portable.ACCUMULATE)
def differences_in_runs(inst: Instruction, fitter: Fitter) -> Result | None:
    has_dots = "dotprod" in fitter.target.extensions
    if has_dots or not _has_many_bytes(inst, portable.DIFFERENCES, fitter):
        return None
    (sums, x, y), layout = inst.operands, fitter.layouts.of(inst)
    own = fitter.policy.natural(x.type.count, 8)
    pieces = fitter.take(x, own)
    if y != Number(y.type, 0):
        pairs = zip(pieces, fitter.take(y, own), strict=True)
        pieces = [one.combine(portable.ABSOLUTE_DIFFERENCE, other) for one, other in pairs]
    totals = list(fitter.take(sums, layout))
    for n, run in enumerate(_runs(each_lane_once(pieces, own, "add"), len(totals))):
        totals[n % len(totals)] += _sum_of_run(run, signed=False)
    return Fitted(inst.type, layout, list(map(fitter.emit, totals)))


@HANDLERS.on(portable.ACCUMULATE)
def mixed_signs_in_runs(inst: Instruction, fitter: Fitter) -> Result | None:
    """x * y is (x - 128) * y + 128 * y, and the second terms are scaled once for a whole run."""
    extensions, layout = fitter.target.extensions, fitter.layouts.of(inst)
    if "i8mm" in extensions or not _has_many_bytes(inst, "us", fitter):
        return None
    if inst.operands[1].type.count < 16 * _SHORTEST_RUN:
        return None
    totals, pairs = list(fitter.take(inst.operands[0], layout)), factor_pieces(inst, fitter)

    def dot(sums: Value, x: Value, y: Value) -> Value:
        return build.portable(portable.ACCUMULATE, sums.type, sums, x, y, kind="ss")

    for n, (x, y) in enumerate(pairs):
        totals[n % len(totals)] = fitter.emit(dot(totals[n % len(totals)], x ^ 0x80, y))
    for n, run in enumerate(_runs([y for _, y in pairs], min(2, len(totals)))):
        excess: Value = Number(totals[0].type, 0)
        if "dotprod" in extensions:
            excess = reduce(lambda sums, y: dot(sums, y, Number(y.type, 1)), run, excess)
        else:
            excess = _sum_of_run(run, signed=True)
        totals[n % len(totals)] += excess << 7
    return Fitted(inst.type, layout, list(map(fitter.emit, totals)))
