"""Turns `while (test) body` into `if (test) do body while (test)`, which later steps know."""

from lanefit.analysis.flow import Flow, Loop
from lanefit.ir import edit, opcodes, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.loops import toolkit
from lanefit.targets.target import RestrictedTarget, Target

_LONGEST_HEADER = 8  # instructions that are copied


def rotate_loops(function: Function, target: Target) -> None:
    """Each is left with a chain of blocks, which the next step merges."""
    if isinstance(target, RestrictedTarget) or function.is_optimized_for_size:
        return  # a shader's control flow must keep its structure
    flow, additions = Flow(function), dict[Block, list[Block]]()
    loops = [loop for loop in flow.loops if _tests_at_the_top(loop)]
    loops = [] if function.module.takes_block_addresses else loops
    users = function.users() if loops else {}
    for loop in loops:
        additions[loop.header] = _rotate(loop, users)
        for outer in (each for each in flow.loops if loop.header in each and each is not loop):
            for block in additions[loop.header]:
                outer.append(block)
    edit.insert_blocks(function, additions)


def _tests_at_the_top(loop: Loop) -> bool:
    header, exits = loop.header, loop.exits()
    if len(loop.blocks) < 2 or len(exits) != 1 or exits[0][0] is not header or not header.phis():
        return False
    work = [each for each in header.instructions[len(header.phis()) : -1] if each.op != "#dbg"]
    sources = header.phis()[0].incoming
    is_plain = all(each.terminator.op == "br" for each in (header, *sources))
    is_plain &= all(
        each.instructions[len(each.phis())].op not in opcodes.PADS for each in (header, exits[0][1])
    )
    is_short = len(work) <= _LONGEST_HEADER and all(map(traits.is_pure, work))
    latches = toolkit.edges_into(loop, from_inside=True)
    return is_plain and is_short and len(sources) == 2 and len(latches) == 1


def _rotate(loop: Loop, users: toolkit.Users) -> list[Block]:
    """The header is copied ahead of the loop and to its end. Each of its values then comes to the
    body, and to the exit, through a phi.
    """
    header, jump = loop.header, loop.header.terminator
    values = [each for each in header.instructions[:-1] if each.op != "#dbg"]
    phis, sources = header.phis(), header.phis()[0].incoming
    inside, outside = sorted(header.successors(), key=lambda block: block not in loop)
    top, after = toolkit.Junction("top", values), toolkit.Junction("after", values)
    for junction, successor in ((top, inside), (after, outside)):
        junction.block.append(_jump_like(jump, [successor]))
        junction.block.take_over_from(header)
    for value, in_body, later in zip(values, top.values, after.values, strict=True):
        for user in dict.fromkeys(users.get(value, ())):
            if user.block is header and user.op != "phi":
                continue
            assert user.block
            places = user.incoming or [user.block] * len(user.operands)
            for position, place in enumerate(places):
                if user.operands[position] is value:
                    new = in_body if place in loop or place is top.block else later
                    user.operands[position] = new
                    users.setdefault(new, []).append(user)
    tests = [Block("test"), Block("test")]
    for source, block in zip(sources, tests, strict=True):
        given = dict[Value, Value](zip(phis, toolkit.values_from(header, source), strict=True))
        copies = toolkit.copy_instructions(values[len(phis) :], given, block)
        brought = [copies[each] for each in values]
        ways: dict[Value, Value] = {
            inside: top.bring(block, brought),
            outside: after.bring(block, brought),
        }
        block.append(
            _jump_like(jump, [copies.get(each) or ways.get(each, each) for each in jump.operands])
        )
        edit.redirect(source, header, block)
    for inst in (
        *tests[0].instructions,
        *tests[1].instructions,
        *top.block.phis(),
        *after.block.phis(),
    ):
        for operand in inst.operands:
            users.setdefault(operand, []).append(inst)
    header.instructions = []
    header.append(Instruction("unreachable", jump.type))
    return [*tests, top.block, after.block]


def _jump_like(jump: Instruction, operands: list[Value]) -> Instruction:
    made = jump.remade(jump.type, operands)
    made.metadata = jump.metadata if len(operands) > 1 else made.metadata
    return made
