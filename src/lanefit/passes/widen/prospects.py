"""What can be told of a loop's gain before any form of it is fitted."""

from __future__ import annotations

import os
import re

from lanefit.analysis.evolution import ITERATION
from lanefit.analysis.memory import accessed_value, base_and_distance
from lanefit.ir import opcodes, portable, traits
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand import math
from lanefit.passes.widen import choices, folds, recurrences
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import DeclinedError, Exit, is_inside, operands_first, sources

WIDENS_ALL = bool(os.environ.get("LANEFIT_WIDEN_ALL"))  # for tests: whether it pays or not
# The system may turn on Arm's memory tags there, whatever the program was built with.
_TAGS_ITS_HEAP = re.compile(r"(aarch64|arm64).*-android")
_LONGEST_RECORD = 16  # bytes of stride; a search through longer ones gains nothing
_MOST_SPARSE_LOADS = 4  # in an inner loop; each is done a lane at a time
_A_GATHER = 1.2  # cycles a lane, with its index, by the cost model at its best
_FEW_TRIPS, _LONG_ROW = 8, 16  # iterations; lanes
_NO_WORK = ("load", "store", "phi", "zext", "sext", "trunc", "extractelement", portable.BUILD)
_WORK_BESIDE_A_CHAIN = 6  # values for each of a serial chain's; with fewer, the chain sets the pace


def check_prospects(body: Body, data: list[Instruction]) -> None:
    """Declines at once what is not worth the time that fitting takes."""
    for inst in (*data, *body.inner_data()):
        is_inlined = math.is_inlined(inst.op, inst.type, inst.flags, body.target)
        if (inst.op in traits.LIBRARY_MATH or inst.op == portable.ERF) and not (
            is_inlined or body.target.has(inst.op, inst.type)
        ):
            raise DeclinedError(f"{inst.op.partition('.')[2]} has no vector form under these flags")
    if _TAGS_ITS_HEAP.match(body.function.module.triple) and _may_read_another_object(body):
        raise DeclinedError("it would read ahead, which a heap with memory tags forbids")
    if WIDENS_ALL:
        return
    if reason := _for_scalars(body, data) or _for_inner_loops(body):
        raise DeclinedError(reason)
    if not _is_beyond_llvm(body) and (_is_plain(body, data) or _is_packed_already(body, data)):
        raise DeclinedError("LLVM's vectorizer does it as well")


def _for_scalars(body: Body, data: list[Instruction]) -> str:
    """Why the scalar loop is likely to be as fast, if it is."""
    serial = [each for each in body.carried.values() if isinstance(each, recurrences.Serial)]
    lanes = (max(1, x.type.count) for x in data if x.op not in ("load", "extractelement"))
    if serial and sum(lanes) < _WORK_BESIDE_A_CHAIN * len(serial[0].cycle) and not body.flat.nests:
        return "each iteration needs the result of the one before"
    is_sparse = any(abs(each.stride) > _LONGEST_RECORD for each in body.streams)
    if body.flat.avoided and (is_sparse or not body.bounds or _may_always_call(body)):
        return "it makes a call, and is no search through an array"
    if body.exits and not (body.windows or any(each.op in opcodes.DIVISIONS for each in data)):
        return "it reads no array, and is likely to end soon"
    if any(_is_fixed(each, body) for each in body.exits):
        return "it has too few iterations"
    is_scattered = body.stores and all(_is_done_in_runs(each, body) for each in body.stores)
    is_idle = sum(each.op not in _NO_WORK for each in data) <= len(body.stores)
    if is_scattered and is_idle and not (body.exits or body.carried):
        return "it only stores with gaps, which vectors do no faster"
    return ""


def _may_always_call(body: Body) -> bool:
    """A detour that no data decides on is a mode of the loop, unless a stored length does."""
    exits = (each for each in body.flat.events if isinstance(each, Exit))
    ways = (
        [each.condition, each.guard.value]
        for each in exits
        if each.destination in body.flat.avoided and not (body.tallies and each in body.counted)
    )
    return any(
        not any(x.op == "load" and not body.is_invariant(x) for x in sources(each)) for each in ways
    )


def _is_fixed(test: Value, body: Body) -> bool:
    """Whether it only depends on constants and on what the loop has made of them."""

    def operands_of(value: Value) -> list[Value]:
        operands = body.flat.phis.get(value, value.operands) if is_inside(value) else ()
        return [each.resolved() for each in operands]

    return not body.flat.nests and all(
        isinstance(each, Number) or (is_inside(each) and each.op != "load")
        for each in operands_first([test.resolved()], operands_of)
    )


def _is_packed_already(body: Body, data: list[Instruction]) -> bool:
    """LLVM writes out a few iterations in full, and makes vectors of the long rows in each."""
    rows = [accessed_value(each).type.count for each in body.stores]
    is_lanewise = not (body.tables or body.gathers or any(x.op in traits.REDUCTIONS for x in data))
    return is_lanewise and body.most_trips() <= _FEW_TRIPS and min(rows, default=0) >= _LONG_ROW


def _for_inner_loops(body: Body) -> str:
    for nest in body.flat.nests.values():
        loads = (each for each in nest.pinned if each in body.gathers)
        sparse = sum(not _is_dense(each, body) for each in loads)
        if sparse > (0 if nest.most_trips else _MOST_SPARSE_LOADS):
            return "its inner loop reads a row, and is better widened by itself"
    return ""


def _is_done_in_runs(store: Instruction, body: Body) -> bool:
    window = body.windows[store]
    has_gaps = body.size(store) < abs(window.stream.stride)
    return has_gaps and not (window.guard or body.target.mask_registers)


def _is_dense(load: Instruction, body: Body) -> bool:
    """Whether the lanes of an inner loop's load lie side by side, or at one place."""
    address = body.gathers[load]
    stride = address.factor_of(ITERATION).number
    return not body.varying(address) and stride is not None and abs(stride) <= 4 * body.size(load)


def _may_read_another_object(body: Body) -> bool:
    has_whole_tables = all(each.is_readable for each in body.tables.values())
    return any(each.is_read_ahead for each in body.streams) or not has_whole_tables


def gathering_cycles(body: Body) -> float:
    """The least that an iteration takes for the loads whose addresses depend on data."""
    inner = {each for nest in body.flat.nests.values() for each in nest.pinned}
    return _A_GATHER * sum(
        bool(body.varying(at)) for x, at in body.gathers.items() if x not in inner
    )


def _is_beyond_llvm(body: Body) -> bool:
    """Whether the loop has a shape that neither of LLVM's vectorizers takes."""
    flat = body.flat
    has_stride = set(body.evolution.guesses.values()) - {1}  # LLVM only guesses at a stride of 1
    features = flat.nests, flat.doubts, flat.lifetimes, body.watched, body.tallies, has_stride
    return body.restarts or any(features) or _has_tangled_rows(body)


def _has_tangled_rows(body: Body) -> bool:
    """LLVM forgets `restrict` for a pointer that an outer loop advances too, as in `*y++ = ...`.

    A loop of a few iterations gets no test for overlap, so its rows stay scalar.
    """
    loads_a_row = any(x.op == "load" and x.type.count >= _LONG_ROW for x in body.windows)
    stores_rows = min((accessed_value(x).type.count for x in body.stores), default=0) >= _LONG_ROW
    if not (loads_a_row and stores_rows and body.most_trips() <= _FEW_TRIPS):
        return False
    pointers = (each for each in body.flat.loop.header.phis() if each.type.is_pointer)
    starts = (base_and_distance(each.value_from(body.flat.entering))[0] for each in pointers)
    return any(each.op == "phi" for each in starts)


def llvm_may_vectorize(body: Body) -> bool:
    """By its loop vectorizer, or by packing scalars within an iteration."""
    data = body.data()
    if _is_beyond_llvm(body) or any(inst.op in math.FUNCTIONS for inst in data):
        return False
    if any(accessed_value(inst).type.count >= 8 for inst in data):
        return True
    known = folds.Reduction, choices.Choice, recurrences.Reloaded, recurrences.Previous
    return not body.tables and all(isinstance(each, known) for each in body.carried.values())


def _is_plain(body: Body, data: list[Instruction]) -> bool:
    """Whole arrays in order, in lanes of one width, with operations that the machine has."""
    if (
        len(body.flat.loop.blocks) > 1
        or body.tables
        or body.premises
        or body.may_give_up
        or any(each.op in traits.OVERFLOWING for each in body.flat.loop.header.instructions)
    ):
        return False
    for kind in body.carried.values():
        if not isinstance(kind, folds.Reduction) or kind.following.resolved().op == "select":
            return False
    for access, window in body.windows.items():
        assert isinstance(access, Instruction)
        if (
            window.guard
            or window.stream.pitch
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
    return len(widths) == 1 and not is_hard and not body.target.is_coprocessor
