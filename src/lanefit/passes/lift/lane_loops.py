"""A loop over the lanes of a vector, `for (i = 0; i < N; i++) r[i] = f(a[i], b[i])`.

That is how C says what its vectors have no operator for. The loop is run here, with its counter
known and all else symbolic. If every lane then has the same expression, that replaces the loop.
"""

from lanefit.analysis.flow import Flow
from lanefit.analysis.induction import CountedLoop, counted_loop
from lanefit.ir import build, edit, traits
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction, Value
from lanefit.passes.layout.webs import vector_types
from lanefit.passes.lift.chains import Columns
from lanefit.passes.normalize.folding import folded

_MOST_STEPS = 1 << 14
_LANE_ACCESSES = ("extractelement", "insertelement")


def lift_lane_loops(function: Function) -> bool:
    """Returns whether there were any."""
    inserts = (inst for inst in function.instructions() if inst.op == "insertelement")
    if not (blocks := {inst.block for inst in inserts if number(inst.operands[2]) is None}):
        return False
    flow, users = Flow(function), function.users()
    loops = [
        counted_loop(each, flow, function.data_layout)
        for each in sorted(flow.loops, key=lambda each: flow.position[each.header])
        if each.header in blocks
    ]
    return any([_replace(loop, users) for loop in loops if loop])  # noqa: C419 - tries each


def _replace(loop: CountedLoop, users: dict[Value, list[Instruction]]) -> bool:
    block = loop.block
    body = [inst for inst in block.instructions[len(block.phis()) : -1] if inst.op != "#dbg"]
    if len(loop.others) != 1 or not loop.tests_next or loop.known_trips * len(body) > _MOST_STEPS:
        return False
    (phi,) = loop.others
    if not (chain := _insert_chain(phi, body)) or chain[-1] not in phi.operands:
        return False
    for inst in (*block.phis(), *body):
        is_scalar_work = traits.is_pure(inst) and not vector_types(inst)
        if not (is_scalar_work or inst.op in ("phi", "extractelement") or inst in chain):
            return False
        if inst is not chain[-1] and any(user.block is not block for user in users.get(inst, ())):
            return False
    lanes = _run(loop, body, chain)
    if not lanes or not (whole := Columns(every_lane_runs=True).vector_of(lanes)):
        return False
    jump, block.instructions = block.terminator, []
    chain[-1].replacement = edit.place(whole, block, chain[-1])
    edit.place(build.jump(loop.exit), block, jump)
    return True


def _insert_chain(phi: Instruction, body: list[Instruction]) -> list[Instruction]:
    """The phi and the inserts that go on from it, if nothing reads an earlier link."""
    chain = [phi]
    for inst in body:
        if inst.op in _LANE_ACCESSES and inst.operands[0] in chain[:-1]:
            return []
        if inst.op == "insertelement" and inst.operands[0] is chain[-1]:
            chain.append(inst)
    return chain if len(chain) > 1 and phi.type.count > 1 else []


def _run(
    loop: CountedLoop, body: list[Instruction], chain: list[Instruction]
) -> list[Value] | None:
    """The scalar that ends up in each lane, if every lane gets one."""
    phi = chain[0]
    start = next(each for each in phi.operands if each is not chain[-1]).resolved()
    values = {each: counter.start.resolved() for each, counter in loop.counters.items()}
    lanes: dict[int, Value] = {}
    for _ in range(loop.known_trips):
        for inst in body:
            operands = [values.get(each) or each.resolved() for each in inst.operands]
            if inst.op not in _LANE_ACCESSES or inst.operands[0] not in chain:
                copy = inst.remade(inst.type, operands)
                values[inst] = folded(copy) or copy
            elif (lane := number(operands[-1])) is None or lane >= phi.type.count:
                return None
            elif inst.op == "insertelement":
                lanes[lane] = operands[1]
            else:
                values[inst] = lanes.get(lane) or build.extract(start, lane)
        values |= {each: values[counter.following] for each, counter in loop.counters.items()}
    return [lanes[n] for n in sorted(lanes)] if len(lanes) == phi.type.count else None
