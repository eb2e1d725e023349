"""Finds the blocks of a loop that a wide step cannot do, and may seldom have to.

`if (a[i] == key) report(i)` is widened as a search. When a lane wants such a *detour*, the scalar
loop takes over for a while, and for longer each time that the wide steps have got nowhere.
"""

from lanefit.analysis.flow import Flow, Loop
from lanefit.ir import traits
from lanefit.ir.module import Module
from lanefit.ir.values import Block
from lanefit.passes.widen.flatten import obstacle
from lanefit.passes.widen.graph import operands_first
from lanefit.passes.widen.library import compared_bytes


def find_detours(module: Module, loop: Loop, flow: Flow) -> set[Block]:
    """Nothing, if every way round the loop has an obstacle."""
    if len(loop.blocks) == 1 or not all(_is_plain(each, loop, flow) for each in loop.blocks):
        return set()
    blocked = [each for each in loop.blocks if _is_blocked(each, loop, module)]
    if not blocked or any(map(_classifies_characters, blocked)):
        return set()

    def onward(block: Block) -> list[Block]:
        return [each for each in block.successors() if each in loop and each is not loop.header]

    def backward(block: Block) -> list[Block]:
        return [] if block is loop.header else flow.predecessors[block]

    # A store on the way, such as that of an append, is likely to be as rare as the call.
    related = {*operands_first(blocked, onward), *operands_first(blocked, backward)}
    latches = [each for each in loop.blocks if loop.header in each.successors()]
    avoided = set(blocked)
    for block in (each for each in loop.blocks if each in related):
        has_store = any(each.op in traits.WRITES for each in block.instructions)
        if has_store and not all(flow.dominates(block, each) for each in latches):
            avoided.add(block)
    for block in reversed(loop.blocks):
        if block not in latches and avoided.issuperset(onward(block)):
            avoided.add(block)
    return set() if loop.header in avoided else avoided


def _is_blocked(block: Block, loop: Loop, module: Module) -> bool:
    """A comparison of bytes behind a cheaper test is seldom needed."""
    return any(
        obstacle(each, module) or (block is not loop.header and compared_bytes(each, module))
        for each in block.instructions
    )


def _classifies_characters(block: Block) -> bool:
    """glibc's `isalpha` and `tolower` make a call for their table, and are not seldom needed."""
    return any(
        getattr(each.callee, "text", "").startswith("@__ctype_") for each in block.instructions
    )


def _is_plain(block: Block, loop: Loop, flow: Flow) -> bool:
    """Whether it leads only onward, by a branch or a call."""
    inner = (each for each in block.successors() if each in loop and each is not loop.header)
    is_onward = all(flow.position[each] > flow.position[block] for each in inner)
    return is_onward and block.terminator.op in ("br", "switch", "invoke")
