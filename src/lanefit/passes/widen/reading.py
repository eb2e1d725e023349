"""Reads a loop into a `Body`, or says why it cannot be widened."""

from lanefit.analysis.memory import accessed_value
from lanefit.ir import portable, traits
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Value
from lanefit.passes.loops.toolkit import Users
from lanefit.passes.normalize.folding import evaluated
from lanefit.passes.widen import (
    borders,
    choices,
    columns,
    cycles,
    emission,
    extremes,
    flags,
    folds,
    last_places,
    nests,
    periods,
    rankings,
    recurrences,
    rings,
    running,
    segments,
    streams,
    tallies,
)
from lanefit.passes.widen.body import Body, is_safe_division
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.exact_sums import read_exact_sum, read_modular_sum
from lanefit.passes.widen.fields import promote_fields
from lanefit.passes.widen.forks import split_by_index, split_by_pointer
from lanefit.passes.widen.graph import FALSE, DeclinedError, Flat, operands_first, sources
from lanefit.passes.widen.pointers import take_as_integers
from lanefit.passes.widen.polynomials import read_horner
from lanefit.passes.widen.rereads import choose_among_loaded
from lanefit.passes.widen.scratch import dissolve_scratch
from lanefit.passes.widen.shadows import add_shadows
from lanefit.passes.widen.strides import assume_full_strides
from lanefit.passes.widen.windows import find_windows
from lanefit.targets.target import Target

_MOVES = ("shufflevector", "extractelement", "insertelement", portable.SPLAT, portable.BUILD)


def read_body(function: Function, target: Target, flat: Flat, users: Users) -> Body:
    body = Body(function, target, flat)
    dissolve_scratch(body, users)
    if not flat.has_columns:
        promote_fields(body)
    recurrences.find_unchanged(body)
    streams.hoist_loads(body)
    take_as_integers(body)
    for nest in flat.nests.values():
        nests.count_iterations(body, nest)
    body.evolution.find_counters()
    assume_full_strides(body)
    split_by_pointer(body)
    streams.guess_strides(body)
    for counter in body.evolution.counters:
        body.rely_on(body.evolution.of(counter))
    borders.assume_interior(body)
    rings.assume_no_wrap(body)
    cycles.find_cycles(body)
    choose_among_loaded(body)
    split_by_index(body)
    if not flat.has_columns:
        tallies.find_tallies(body)
        add_shadows(body)
    _read_phis(body)
    for kind in body.carried.values():
        if isinstance(kind, folds.Fold) and kind.op == "add" and not kind.phi.type.count:
            emission.join_appends(body, kind)
    streams.read_events(body)
    nests.read_nests(body)
    if flat.has_columns:
        columns.read_columns(body)
    streams.find_overlaps(body)
    find_windows(body)
    _settle_phis(body)
    periods.find_remainders(body)
    data = body.data()
    if not data:
        raise DeclinedError("it computes nothing in lanes")
    _check_order(data, body)
    inner = body.inner_data()
    if any(each.type.count for each in (*inner, *body.uniform)):
        raise DeclinedError("an inner loop has vectors of its own")
    for inst in (*data, *inner):
        _check_lanes(inst, body)
    _check_premises(body)
    if flat.has_columns:
        columns.check_that_steps_finish(body)
    for value in operands_first(body.tests if body.exits else (), body.inputs):
        if value in body.flat.guards and value.op[0] == "s" and not is_safe_division(value):
            raise DeclinedError("an exit depends on a signed division")
    # A first value that stands for "none yet" may fail a test that each later one passes.
    body.has_borders |= FALSE in map(evaluated, body.requirements)
    return body


def _read_phis(body: Body) -> None:
    flat, carried = body.flat, body.carried
    waiting = [
        phi for phi in flat.phis if phi not in body.evolution.counters and phi not in carried
    ]
    while found := next(filter(None, (recurrences.reload(body, phi) for phi in waiting)), None):
        carried[found.phi] = found
        waiting.remove(found.phi)
    serial, uses = _sort_phis(body, waiting)
    if serial and (still := rankings.hold_still(body, waiting, serial)):
        serial, uses = _sort_phis(body, [each for each in waiting if each not in still])
    for phi in list(serial):  # a search for the next change is faster, where there is one
        if not _is_entangled(phi, uses) and (kind := segments.read_sum(body, phi)):
            carried[phi] = kind
            serial.remove(phi)
    if serial:
        between = (each for phi in serial for each in uses[phi] if each not in serial)
        if not set(serial).isdisjoint(operands_first(between, uses.__getitem__)):
            raise DeclinedError("each iteration needs the result of the one before")
        recurrences.run_serially(body, serial)


def _sort_phis(body: Body, waiting: list[Value]) -> tuple[list[Value], dict[Value, list[Value]]]:
    """Returns those of no known kind, and for each phi those that its next value depends on."""
    flat, carried = body.flat, body.carried
    chosen = {phi: each for phi in waiting if (each := choices.read_choice(body, phi))}
    chosen = {phi: each for phi, each in chosen.items() if choices.is_decided(each, chosen)}
    placed = {c.contest.best for c in chosen.values() if c.contest and c.contest.best is not c.phi}
    uses = {
        phi: [each for each in sources([flat.phis[phi][1]]) if each in waiting] for phi in waiting
    }
    serial = []
    for phi in waiting:
        choice = chosen.get(phi)
        if _is_entangled(phi, uses):
            serial.append(phi)
        elif phi not in uses[phi] and phi.type.bits and not phi.type.count:
            carried[phi] = recurrences.Previous(body, phi)
        elif phi not in placed and (fold := _fold(body, phi, choice)):
            carried[phi] = fold
        elif kind := choice or read_horner(body, phi) or flags.read_flag(body, phi):
            carried[phi] = kind
        else:
            serial.append(phi)
    return serial, uses


def _is_entangled(phi: Value, uses: dict[Value, list[Value]]) -> bool:
    """Whether it depends on itself by way of another phi."""
    return phi in operands_first((x for x in uses[phi] if x is not phi), uses.__getitem__)


def _fold(body: Body, phi: Value, choice: choices.Choice | None) -> Carried | None:
    extreme = choice and extremes.as_extreme(body, choice)
    found = extreme or folds.read_fold(body, phi) or segments.read_peak(body, phi)
    return found or read_exact_sum(body, phi) or read_modular_sum(body, phi)


def _settle_phis(body: Body) -> None:
    """What a fold is depends on what else uses it."""
    for kind in body.carried.values():
        if isinstance(kind, choices.Choice):
            kind.settle()
    used, cursors = set[Value](body.data()), {each.cursor for each in body.streams}
    for phi, kind in list(body.carried.items()):
        if phi in used and not kind.has_lanes:
            body.carried[phi] = body.carried[kind.following.resolved()] = running.with_lanes(kind)
        elif isinstance(kind, choices.Choice) and last_places.fits_in_lanes(kind):
            body.carried[phi] = last_places.LastPlace(kind)
        if not isinstance(kind, folds.Fold):
            continue
        if phi in cursors or phi.type.is_pointer:
            body.carried[phi] = folds.Cursor(kind)
        elif phi in used:
            body.carried[phi] = body.carried[kind.following.resolved()] = folds.Scan(kind)
        else:
            body.carried[phi] = reduction = folds.Reduction(kind)
            reduction.flags = kind.flags


def _check_order(data: list[Instruction], body: Body) -> None:
    """The guard of a load is one of its inputs, and may close a cycle."""
    waiting = set[Value](data)
    for inst in data:
        if not waiting.isdisjoint(body.inputs(inst)):
            raise DeclinedError("whether a load happens depends on what it loads")
        waiting.remove(inst)


def _check_premises(body: Body) -> None:
    for premise in body.premises:
        for atom in body.evolution.changing(premise.value):
            if not isinstance(body.carried.get(body.evolution.atoms[atom]), folds.Cursor):
                raise DeclinedError("an index depends on an earlier iteration")


def _check_lanes(inst: Instruction, body: Body) -> None:
    value = accessed_value(inst)
    types = [each.type for each in (value, *([] if inst in body.carried else body.inputs(inst)))]
    for type_ in types:
        if not 0 < type_.bits <= 64:
            raise DeclinedError(f"it computes with {type_}")
    if inst.op == "phi" or traits.touches_memory(inst):
        return
    if inst.op in ("extractelement", "insertelement"):
        index = number(inst.operands[-1])
        is_possible = index is not None and index < inst.operands[0].type.count
    elif inst.op == "bitcast":
        is_possible = all(type_.element is not i1 for type_ in types)
    elif inst.op in traits.REDUCTIONS:
        is_possible = inst.type is not i1
    elif inst.op == portable.LOOKUP:
        is_possible = body.is_invariant(inst.operands[1])
    else:
        kept = (each for n, each in enumerate(inst.operands) if traits.stays_scalar(inst, n))
        is_possible = inst.op in _MOVES or (
            traits.is_lanewise(inst)
            and "div.fix" not in inst.op
            and all(map(body.is_invariant, kept))
        )
    if not is_possible:
        raise DeclinedError(f"it has {inst.op}, which does not go into lanes")
