"""How many iterations of a scalar loop to do at once, and whether LLVM does as well by itself."""

from __future__ import annotations

import os
from fractions import Fraction
from math import gcd

from lanefit.analysis.memory import accessed_value
from lanefit.ir import opcodes, portable, traits
from lanefit.ir.types import Type, ceil_power_of_two, floor_power_of_two, i1
from lanefit.ir.values import Instruction, Number
from lanefit.passes.expand import math
from lanefit.passes.widen import choices, folds, recurrences
from lanefit.passes.widen.body import UNLIMITED, Body
from lanefit.passes.widen.emit import Plan
from lanefit.passes.widen.flatten import DeclinedError

WIDENS_ALL = bool(os.environ.get("LANEFIT_WIDEN_ALL"))  # for tests: whether it pays or not
_MOST_WORK = 600  # registers that a step computes, before lanes are narrowed
_MOST_TRAFFIC = 16  # registers that a step loads and stores
_SHORT_STEP = 48  # registers; a copy of such a step costs little code
_SHORT_LOOP = 8  # iterations that the narrow stage takes at once


def _lane_bits(type_: Type) -> int:
    return max(8, ceil_power_of_two(type_.bits))


def _bits(type_: Type) -> int:
    return max(1, type_.count) * _lane_bits(type_)


def known_trips(body: Body) -> int:
    """The most iterations that the loop can have, if its bounds say."""
    counts = [UNLIMITED]
    for bound in body.bounds:
        step = body.evolution.step(bound.moving) or 1
        gap = (bound.limit - bound.moving.without([0])).number
        if gap is not None and gap * step >= 0:
            counts.append(
                -(-gap // step)
                + bound.is_last
                + bound.relation.endswith("e") * (bound.relation != "ne")
            )
    return min(counts)


def check_prospects(body: Body, data: list[Instruction]) -> None:
    """Declines at once what is not worth the time that fitting takes."""
    for inst in data:
        is_inlined = math.is_inlined(inst.op, inst.type, inst.flags, body.target)
        if (inst.op in traits.LIBRARY_MATH or inst.op == portable.ERF) and not (
            is_inlined or body.target.has(inst.op, inst.type)
        ):
            raise DeclinedError(
                f"{inst.op.removeprefix('llvm.')} has no vector form under these flags"
            )
    if WIDENS_ALL:
        return
    kinds = dict.fromkeys(body.carried.values())
    serial = [each for each in kinds if isinstance(each, recurrences.Serial)]
    work = sum(
        max(1, inst.type.count) for inst in data if inst.op not in ("load", "extractelement")
    )
    if serial and work < 6 * len(serial[0].cycle):
        raise DeclinedError("each iteration needs the result of the one before")
    if _is_plain(body, data):
        raise DeclinedError("LLVM's vectorizer does it as well")


def _is_plain(body: Body, data: list[Instruction]) -> bool:
    """Whole arrays in order, in lanes of one width, with operations that the machine has."""
    if body.exits or body.tables or body.premises:
        return False
    if not all(isinstance(each, folds.Reduction) for each in body.carried.values()):
        return False
    for access, window in body.windows.items():
        assert isinstance(access, Instruction)
        if (
            window.guard
            or accessed_value(access).type.count
            or body.size(access) != abs(window.stream.stride)
        ):
            return False
    widths = {accessed_value(inst).type.bits for inst in data} - {1}
    is_hard = any(
        (
            inst.op in opcodes.DIVISIONS
            and (inst.type.bits > 32 or not isinstance(inst.operands[1], Number))
        )
        or (inst.op in traits.LIBRARY_MATH and not body.target.has(inst.op, inst.type))
        or inst.op in (portable.ERF, "llvm.fptosi.sat", "llvm.fptoui.sat")
        for inst in data
    )
    return len(widths) == 1 and not is_hard and body.target.register_bits <= 512


def plan_for(body: Body, data: list[Instruction]) -> Plan:
    target, register = body.target, body.target.register_bits
    memory = [accessed_value(inst).type for inst in data if inst in body.windows]
    computed = [inst.type for inst in data if inst.type.bits and inst.type.element is not i1]
    work = sum(map(_bits, computed)) / register
    traffic = sum(map(_bits, memory)) / register
    apart = (inst.type for inst in data if inst.op == "extractelement")
    types = [*memory, *apart] or computed
    width = max((register // gcd(_bits(each), register) for each in types), default=register // 8)
    kinds = list(body.carried.values())
    # Each of these has a cost for a step, or a latency, that more lanes spread.
    if any(isinstance(each, choices.Choice) for each in kinds):
        width *= 4
    elif any(isinstance(each, folds.Horner) or each.phi.type.is_float for each in kinds):
        width = max(width, 4 * register // max(_lane_bits(each.phi.type) for each in kinds))
    elif body.exits or any(each.op in math.FUNCTIONS for each in data):
        width *= 2 if width * traffic <= 2 else 1
    most = min(known_trips(body), body.most_iterations, 128)
    while width > 1 and (
        width * work > _MOST_WORK or width * traffic > _MOST_TRAFFIC or width > most
    ):
        width //= 2
    if most < 2 or width * max(map(_bits, types), default=8) < min(register // 2, 64):
        raise DeclinedError("it has too few iterations")
    repeats = not (body.overwrites_input or body.restarts or body.doubts) and all(
        k.is_idempotent for k in kinds
    )
    widths, trips = [width], known_trips(body)
    if trips < UNLIMITED:
        rest = 0 if repeats else floor_power_of_two(trips % width or 1)
        widths += [rest] * (rest >= 4)
        repeats &= trips % width != 0
    elif width >= 4 * _SHORT_LOOP and not body.restarts and target.register_bits > 128:
        widths.append(max(_SHORT_LOOP, width // 8))
    return Plan(tuple(map(Fraction, widths)), repeats and width > 1, width * work <= _SHORT_STEP)
