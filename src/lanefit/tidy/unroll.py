"""Spends fewer instructions on the control of short loops."""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import CountedLoop, counted_loop
from lanefit.intrinsics import traits
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.targets.target import Target

_LONGEST_UNROLLED_BODY = 48  # vector instructions
_MOST_COPIES = 8


def tighten_loops(function: Function, target: Target) -> None:
    if not target.fuses_loops or function.is_optimized_for_size:
        return
    flow = Flow(function)
    users = function.users() if flow.loops else {}
    for natural in sorted(flow.loops, key=lambda each: flow.position[each.header]):
        loop = counted_loop(natural, flow, function.data_layout)
        if loop and loop.tests_next and any(inst.type.count for inst in loop.block.instructions):
            latest = _unroll(loop)
            for user in {user for first in latest for user in users.get(first, ())}:
                if user.block is not loop.block:
                    user.operands = [latest.get(each, each) for each in user.operands]
            _count_down(loop)
    if flow.loops:
        remove_dead_code(function)


def _unroll(loop: CountedLoop) -> dict[Value, Value]:
    """Copies the body a number of times that divides the trips. Returns each value's last copy."""
    block, trips = loop.block, loop.known_trips
    phis = block.phis()
    body = [inst for inst in block.instructions[len(phis) : -1] if inst.op != "#dbg"]
    size = sum(bool(inst.type.count) or inst.op == "store" for inst in body)
    most = min(_MOST_COPIES, _LONGEST_UNROLLED_BODY // max(1, size))
    copies = max((n for n in range(1, most + 1) if trips % n == 0), default=1)
    if not trips or copies == 1 or not all(map(_can_copy, body)):
        return {}
    jump, inside = block.instructions.pop(), [phi.incoming.index(block) for phi in phis]
    latest: dict[Value, Value] = {}
    for _ in range(copies - 1):
        carried = [phi.operands[n] for phi, n in zip(phis, inside, strict=True)]
        latest = {phi: latest.get(value, value) for phi, value in zip(phis, carried, strict=True)}
        for inst in body:
            latest[inst] = copy = block.append(inst.clone())
            copy.operands = [latest.get(each, each) for each in inst.operands]
            copy.metadata = tuple(item for item in inst.metadata if item[0] in ("dbg", "tbaa"))
    for phi, n in zip(phis, inside, strict=True):
        phi.operands[n] = latest.get(phi.operands[n], phi.operands[n])
    jump.operands[0] = latest.get(jump.operands[0], jump.operands[0])
    block.append(jump)
    return latest


def _can_copy(inst: Instruction) -> bool:
    is_ours = inst.template is None and inst.op != "alloca"
    return is_ours or traits.is_pure(inst) or inst.op in traits.READS or inst.op in traits.WRITES


def _count_down(loop: CountedLoop) -> None:
    """A test for equality lets LLVM drop the counter and test an address, or count to zero."""
    counter, jump = loop.tested, loop.block.terminator
    if (
        loop.relation == "ne"
        or counter.step != 1
        or isinstance(loop.bound, Number)
        or not counter.start.type.is_int
    ):
        return
    larger = build.smax if loop.relation[0] == "s" else build.umax
    # One past the start is the first value that is tested.
    end = edit.place_at(larger(loop.bound, counter.start + 1), loop.entering, -1, jump)
    ways: list[Block] = [loop.block, loop.exit]
    test = edit.place_at(build.compare("ne", counter.following, end), loop.block, -1, jump)
    is_swapped = jump.operands[1] is not loop.block
    jump.operands = [test, *ways]
    if is_swapped:
        jump.metadata = tuple(item for item in jump.metadata if item[0] != "prof")
