"""How many iterations of a scalar loop to do at once."""

from __future__ import annotations

from fractions import Fraction
from math import ceil, gcd

from lanefit.analysis.cost import fitted_bits, lane_bits
from lanefit.analysis.memory import accessed_value
from lanefit.ir import portable, traits
from lanefit.ir.types import floor_power_of_two, i1, i64
from lanefit.ir.values import Instruction
from lanefit.passes.expand import math
from lanefit.passes.widen import choices, extremes, folds, skips
from lanefit.passes.widen.body import UNLIMITED, Body
from lanefit.passes.widen.emit import Plan
from lanefit.passes.widen.entry import PAGE
from lanefit.passes.widen.exact_sums import ExactSum
from lanefit.passes.widen.graph import DeclinedError
from lanefit.passes.widen.periods import LONGEST_PERIOD
from lanefit.passes.widen.polynomials import Horner

_MOST_WORK = 600  # registers that a step computes, before lanes are narrowed
_MOST_TRAFFIC = 16  # registers that a step loads and stores
_LEAST_TRAFFIC = 4  # likewise; with less, the loop's own instructions take a tenth or more
_WIDEST_UNROLLED = 64  # iterations; a longer step would leave too many loops to the scalar one
_LONGEST_FILLED = 8  # bytes of stride
_SHORT_STEP = 48  # registers; a copy of such a step costs little code
_WORD_OF_LANES = 64  # as mask bits; a staged store spreads one mispredicted branch over them
_TESTED_LANES = 32  # likewise where the store is only slow
_MOST_STATE = 8  # registers that a loop carries, which is half of what x86 has
_LONG_BODY = 64  # values; a longer one has too many alive to fill a register with each channel
_MANY_SCALARS = 48
_MOST_ROWS = 4  # of a block, few of which have less
_ROWS_TOGETHER = 8
_SHORT_TABLE = 64  # entries; a few lanes of a longer one are cheaper to look up one by one
_SHORT_LOOP = 8  # iterations that the narrow stage takes at once
_BLOCK_WIDTHS = 32, 16, 8, 4  # the usual lengths of short rows; two of them get a stage


def plan_for(
    body: Body, data: list[Instruction], *, serves_short_loops: bool, is_row: bool
) -> Plan:
    """A second, narrow stage serves if it leaves nothing over, or LLVM's version is much worse."""
    is_staged, kinds, trips = _is_staged(body, data), body.carried.values(), body.most_trips()
    is_tested = body.may_skip and skips.has_slow_store(body)
    least = _WORD_OF_LANES if is_staged else _TESTED_LANES if is_tested else 1
    width = _width(body, data, least=least, is_row=is_row)
    is_search = bool(body.exits) and not (body.stores or body.carried)
    is_once = body.period > 1 or body.overwrites_input or bool(body.doubts or body.flat.doubts)
    is_once |= bool(body.exits or body.paged) and not is_search
    repeats = not is_once and all(each.is_idempotent for each in kinds)
    widths = [width]
    if body.flat.nests:  # each iteration that is left over costs much, and so does each copy
        narrow = max(width // 4, body.target.register_bits // _widest_state(body), body.period)
        narrow = min(narrow, _SHORT_LOOP) if body.columns else narrow
        widths += [narrow] * (narrow < width and trips > width)
        return Plan(tuple(map(Fraction, widths)), repeats and width > 1)
    if trips < UNLIMITED and not (repeats and is_search):
        rest = 0 if repeats else floor_power_of_two(trips % width or 1)
        widths += [rest] * (rest >= max(4, body.period))
        repeats &= trips % width != 0
    elif (serves_short_loops or repeats or is_row) and not (body.exits or body.paged):
        ratio = 2 if repeats else 4  # where a last step overlaps, no scalar iterations are left
        narrow = max(_SHORT_LOOP, width // 8) if width >= ratio * _SHORT_LOOP else _SHORT_LOOP // 2
        is_cheap = all(each.count <= _SHORT_TABLE for each in body.tables.values())
        is_cheap &= not is_staged
        if is_cheap and is_row:
            usual = _BLOCK_WIDTHS[-2:] if serves_short_loops else _BLOCK_WIDTHS[:-1]
            widths += [each for each in usual if body.period <= each < width][:2]
        elif is_cheap and body.period <= narrow <= width // 2 and width > _SHORT_LOOP:
            widths.append(narrow)
    # A window with a short gap after it is loaded fastest together with that gap.
    gaps = (each for each in data if each.op == "load" and each in body.windows)
    body.fills_gaps |= any(
        body.size(each) < body.windows[each].stream.stride <= _LONGEST_FILLED
        and body.may_fill(each)
        for each in gaps
    )
    is_short = width * _work(data, body) <= _SHORT_STEP
    return Plan(tuple(map(Fraction, widths)), repeats and width > 1, is_short)


def _work(data: list[Instruction], body: Body) -> float:
    """The registers that one iteration computes, before lanes are narrowed."""
    computed = (inst.type for inst in data if inst.type.bits and inst.type.element is not i1)
    return sum(map(fitted_bits, computed)) / body.target.register_bits


def _is_staged(body: Body, data: list[Instruction]) -> bool:
    """Whether it has a masked store that the machine lacks, which goes through the stack."""
    for store in (each for each in data if each.op == "store" and each in body.windows):
        window = body.windows[store]
        op = traits.COMPRESS_STORE if window.stream.cursor else traits.MASKED_STORE
        if window.guard and not body.target.has(op, store.operands[0].type):
            return body.target.stages_accesses
    return False


def _states(body: Body) -> list[int]:
    """The bits of each lane that the inner loops carry."""
    phis = (phi for nest in body.flat.nests.values() for phi in nest.phis)
    varying = [each for each in phis if each not in body.uniform]
    return [lane_bits(each.type) for each in varying or body.inner_data()] or [8]


def _widest_state(body: Body) -> int:
    return max(_states(body))


def _width_for_nests(body: Body) -> int:
    """Several registers hide the latency of a chain, but lanes that diverge wait for each other."""
    register, nests = body.target.register_bits, body.flat.nests.values()
    registers = 2 if any(each.diverges for each in nests) else 4
    width = register // _widest_state(body)
    while registers > 1 and 2 * width * sum(_states(body)) <= _MOST_STATE * register:
        width, registers = 2 * width, registers // 2
    return width


def _width(body: Body, data: list[Instruction], *, least: int, is_row: bool) -> int:
    """Enough iterations to fill the registers of every type that goes to or from memory."""
    register, work = body.target.register_bits, _work(data, body)
    memory = [accessed_value(inst).type for inst in data if inst in body.windows]
    traffic = sum(map(fitted_bits, memory)) / register
    types = [*memory, *(inst.type for inst in data if inst.op == "extractelement")]
    built = (inst.type.element for inst in data if inst.op == portable.BUILD)
    types += built if len(data) < _LONG_BODY else ()
    types = types or [inst.type for inst in data if inst.type.bits > 1]
    width = max(
        (register // gcd(fitted_bits(each), register) for each in types), default=register // 8
    )
    kinds = list(body.carried.values())
    # Each of these has a cost for a step, or a latency, that more lanes spread.
    if any(isinstance(each, choices.Choice) for each in kinds):
        most = 4 * width if body.target.is_coprocessor else max(width, _WORD_OF_LANES)
        width = min(4 * width, most)
    chained = [
        k
        for k in kinds
        if isinstance(k, (Horner, extremes.FloatExtreme))
        or (isinstance(k, folds.Reduction) and k.phi.type.is_float)
    ]
    registers = 4 if len(chained) <= 2 else 2 if len(chained) <= 4 else 1
    width = max([width, *(registers * register // lane_bits(each.phi.type) for each in chained)])
    # The chains of a math function are so long that four must run side by side.
    long = (each for each in data if math.is_inlined(each.op, each.type, each.flags, body.target))
    width = max(width, least, *(4 * register // fitted_bits(each.type) for each in long))
    # Sums of narrower lanes are folded into fewer registers, but those of 64 bits are not.
    sums = (each for each in kinds if isinstance(each, (folds.Reduction, ExactSum)))
    state = sum(64 for each in sums if each.inputs()[0].type is i64)
    while (
        width * traffic < _LEAST_TRAFFIC
        and width * work <= _SHORT_STEP
        and 2 * width * state <= _MOST_STATE * register
        and width < _WIDEST_UNROLLED // (1 + is_row)
    ):
        width *= 2
    while width > _SHORT_LOOP and width * state > 2 * _MOST_STATE * register:
        width //= 2
    # Scalars that would not pack must fill a register too, however much a step then moves.
    scalars = sum(not inst.type.count for inst in data if inst.op != "extractelement")
    most_traffic = _MOST_TRAFFIC * (3 if scalars > _MANY_SCALARS and width <= 16 else 1)
    # A row that is reduced is soon one register, and several rows share their last shuffles.
    if any(each.op in traits.REDUCTIONS and each not in body.apart for each in data):
        most_traffic = max(most_traffic, min(3 * _MOST_TRAFFIC, ceil(_ROWS_TOGETHER * traffic)))
    width = max(_width_for_nests(body) if body.flat.nests else width, body.period)
    within_a_page = (PAGE // 4 // abs(each.stride) for each in body.paged if each.stride)
    most = _MOST_ROWS if any(each.pitch for each in body.streams) else 128
    most = min(most, body.most_trips(), body.most_iterations, *within_a_page)
    block = body.period if body.period > LONGEST_PERIOD else 1  # it is rather sliced than declined
    while width > block and (width * work > _MOST_WORK or width * traffic > most_traffic):
        width //= 2
    while width > max(1, most):
        width //= 2
    if (
        most < 2
        or width < body.period
        or width * max([8, *map(fitted_bits, types), *_states(body)]) < min(register // 2, 64)
    ):
        raise DeclinedError("it has too few iterations")
    return width
