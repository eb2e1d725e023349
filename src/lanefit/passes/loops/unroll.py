"""Spends fewer instructions on the control of short loops."""

from collections.abc import Iterable

from lanefit.analysis.cost import is_part_of_its_user
from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import CountedLoop, counted_loop
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.loops import toolkit
from lanefit.targets.target import Target

_MOST_COPIES, _MOST_WRITTEN_OUT = 8, 32
_TINY_BODY, _TINY_COPIES = 8, 4  # a loop this short is worth a second one for what is left over
Copies = dict[Value, Value]


def tighten_loops(function: Function, target: Target) -> None:
    if not target.fuses_loops or function.is_optimized_for_size:
        return
    flow, additions = Flow(function), dict[Block, list[Block]]()
    users = function.users() if flow.loops else {}
    for natural in sorted(flow.loops, key=lambda each: flow.position[each.header]):
        loop = counted_loop(natural, flow, function.data_layout)
        if not (loop and loop.tests_next and (size := _size(loop))):
            continue
        _count_down(loop)
        if not all(map(_can_copy, body_of(loop))):
            continue
        if loop.known_trips:
            size -= sum(is_part_of_its_user(inst, target) for inst in body_of(loop))
            latest = _unroll_in_place(loop, target.longest_unrolled_body // max(1, size))
            for user in {user for first in latest for user in users.get(first, ())}:
                if user.block is not loop.block:
                    user.operands = [latest.get(each, each) for each in user.operands]
        elif size <= _TINY_BODY and target.parallel_chains > 1 and loop.entering not in additions:
            additions[loop.entering], _ = copy_ahead(loop, _TINY_COPIES)
    if flow.loops:
        edit.insert_blocks(function, additions)
        remove_dead_code(function)


def count_loops_down(function: Function) -> None:
    """The part of `tighten_loops` that copies nothing, for vectors that are not fitted."""
    flow = Flow(function)
    for natural in flow.loops:
        loop = counted_loop(natural, flow, function.data_layout)
        if loop and loop.tests_next and _size(loop):
            _count_down(loop)
    remove_dead_code(function)


def body_of(loop: CountedLoop) -> list[Instruction]:
    return [inst for inst in loop.block.instructions[:-1] if inst.op not in ("#dbg", "phi")]


def _size(loop: CountedLoop) -> int:
    """0 for a loop without vectors."""
    body = body_of(loop)
    vectors = sum(bool(inst.type.count) for inst in body)
    return vectors and vectors + sum(inst.op == "store" for inst in body)


def _can_copy(inst: Instruction) -> bool:
    is_ours = inst.template is None and inst.op != "alloca"
    return is_ours or traits.is_pure(inst) or inst.op in traits.READS or inst.op in traits.WRITES


def _carried(loop: CountedLoop, latest: Copies) -> Copies:
    """What each phi holds in the iteration after the one that `latest` is a copy of."""
    updates = {phi: loop.following(phi) for phi in loop.block.phis()}
    return {phi: latest.get(update, update) for phi, update in updates.items()}


def _unroll_in_place(loop: CountedLoop, most: int) -> Copies:
    """Makes up to so many copies of the body. Returns each value's last copy."""
    block, body, latest, trips = loop.block, body_of(loop), Copies(), loop.known_trips
    copies = trips if trips <= min(most, _MOST_WRITTEN_OUT) else _copies_for(trips, most)
    if trips % copies and len(loop.entering.successors()) > 1:
        return latest
    _peel(loop, trips % copies)
    jump = block.instructions.pop()
    for _ in range(copies - 1):
        latest = toolkit.copy_instructions(body, _carried(loop, latest), block)
    for phi, value in _carried(loop, latest).items():
        assert isinstance(phi, Instruction)
        phi.operands[phi.incoming.index(block)] = value
    jump.operands[0] = latest.get(jump.operands[0], jump.operands[0])
    block.append(jump)
    if copies == trips:
        jump.operands, jump.metadata = [loop.exit], tuple(x for x in jump.metadata if x[0] == "dbg")
        for phi in block.phis():
            phi.replacement = phi.value_from(loop.entering)
    return latest


def _copies_for(trips: int, most: int) -> int:
    """The fewest trips round the loop, for the least code: what is left over counts as well."""
    most = max(1, min(most, _MOST_COPIES))
    return max(n for n in range(1, most + 1) if n + trips % n <= most + 1)


def _peel(loop: CountedLoop, count: int) -> None:
    """Does the first iterations ahead of the loop."""
    phis, jump = loop.block.phis(), loop.entering.instructions.pop()
    carried = Copies(zip(phis, toolkit.values_from(loop.block, loop.entering), strict=True))
    for _ in range(count):
        carried = _carried(loop, toolkit.copy_instructions(body_of(loop), carried, loop.entering))
    loop.entering.append(jump)
    for phi in phis:
        phi.operands[phi.incoming.index(loop.entering)] = carried[phi]


def copy_ahead(loop: CountedLoop, count: int) -> tuple[list[Block], Copies]:
    """A loop of so many copies of the body goes first. Returns its blocks, and the last copy.

    The original does at least the last iteration, so what follows it needs no change.
    """
    choose, origin, phis = Block("choose"), loop.block.terminator, loop.block.phis()
    rounds: Value = loop.least_trips().combine("llvm.usub.sat", 1).combine("udiv", count)
    if loop.known_trips:
        rounds = Number(rounds.type, (loop.known_trips - 1) // count)
    unrolled = toolkit.Junction("unrolled", [rounds, *phis])

    def go_on(source: Block, left: Value, values: Iterable[Value]) -> None:
        again = unrolled.bring(source, [left, *values])
        edit.place(build.branch(build.compare("ne", left, 0), again, loop.block), source, origin)

    edit.redirect(loop.entering, loop.block, choose)
    firsts = toolkit.values_from(loop.block, loop.entering)
    go_on(choose, edit.place(rounds, choose, origin), firsts)
    choose.take_over_from(loop.entering)
    left, *starts = unrolled.values
    carried, latest = Copies(zip(phis, starts, strict=True)), Copies()
    for _ in range(count):
        latest = toolkit.copy_instructions(body_of(loop), carried, unrolled.block)
        carried = _carried(loop, latest)
    go_on(unrolled.block, edit.place(left - 1, unrolled.block, origin), carried.values())
    toolkit.add_edge(loop.block, unrolled.block, carried.values())
    return [choose, unrolled.block], latest


def _count_down(loop: CountedLoop) -> None:
    """A test for equality lets LLVM drop the counter and test an address, or count to zero."""
    counter, jump = loop.tested, loop.block.terminator
    if loop.relation == "ne" or counter.step != 1 or not counter.start.type.is_int:
        return
    larger = build.smax if loop.relation[0] == "s" else build.umax
    # One past the start is the first value that is tested.
    end = loop.bound if loop.known_trips else larger(loop.bound, counter.start + 1)
    end = edit.place_at(end, loop.entering, -1, jump)
    test = edit.place_at(build.compare("ne", counter.following, end), loop.block, -1, jump)
    if jump.operands[1] is not loop.block:
        jump.metadata = tuple(item for item in jump.metadata if item[0] != "prof")
    jump.operands = [test, loop.block, loop.exit]
